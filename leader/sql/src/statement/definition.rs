//! The statements that create, alter and drop things.

use std::fmt;

use slipher_common::encoding::ColumnEncoding;
use slipher_common::function::SqlFunction;
use slipher_common::lexicon::Lexicon;
use slipher_common::load::S3Access;
use slipher_common::table::{Generated, Progression};
use slipher_common::types::SqlType;
use sqlparser::ast;

use super::{CreateExternalTable, ExternalChange, TableName};

#[derive(Clone, Debug)]
pub enum Ddl {
    CreateTable(CreateTable),
    CloneTable {
        table: NewTable,
        source: TableName,
        /// The text of a timestamp.
        as_of: Option<String>,
    },
    /// Also ALTER VIEW and ALTER MATERIALIZED VIEW.
    AlterTable(TableName, Alteration),
    /// The forms of ALTER TABLE that change how rows are stored.
    Redesign(TableName, Vec<DesignChange>),
    Append(Append),
    Truncate(Vec<TableName>),
    CreateView(CreateView),
    CreateMaterializedView {
        table: NewTable,
        query: ViewQuery,
        auto_refresh: bool,
    },
    Refresh(TableName),
    DropRelations(RelationKind, Removal<TableName>),
    CreateSchema {
        name: String,
        if_not_exists: bool,
        owner: Option<String>,
    },
    CreateExternalSchema {
        name: String,
        if_not_exists: bool,
        database: String,
        access: S3Access,
    },
    CreateExternalTable(CreateExternalTable),
    AlterExternal(TableName, ExternalChange),
    AlterSchema(String, Properties),
    DropSchemas(Removal<String>),
    CreateDatabase(String, Properties),
    AlterDatabase(String, Properties),
    DropDatabases(Removal<String>),
    CreateFunction(CreateFunction),
    DropFunction {
        function: FunctionName,
        if_exists: bool,
    },
    /// No text removes the comment.
    Comment(Commented, Option<String>),
}

impl Ddl {
    /// Whether its transaction commits as soon as it has run.
    pub fn commits(&self) -> bool {
        matches!(self, Self::Truncate(_)) || self.runs_alone().is_some()
    }

    pub(super) fn runs_alone(&self) -> Option<&'static str> {
        match self {
            Self::Append(_) => Some("ALTER TABLE APPEND"),
            Self::AlterTable(_, Alteration::ColumnType(..)) => Some("ALTER TABLE ALTER COLUMN"),
            Self::CreateExternalTable(_) => Some("CREATE EXTERNAL TABLE"),
            Self::AlterExternal(..) => Some("ALTER EXTERNAL TABLE"),
            Self::CreateDatabase(..) => Some("CREATE DATABASE"),
            Self::DropDatabases(_) => Some("DROP DATABASE"),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelationKind {
    Table,
    View,
    MaterializedView,
}

/// What every form of CREATE TABLE says. `None` stands for a clause that is left out.
#[derive(Clone, Debug)]
pub struct NewTable {
    pub name: TableName,
    pub temporary: bool,
    pub if_not_exists: bool,
    pub dist_style: Option<DistStyle>,
    pub sort_key: Option<SortKey>,
    pub backup: Option<bool>,
}

impl NewTable {
    pub fn named(name: TableName, temporary: bool) -> Self {
        Self {
            name,
            temporary,
            if_not_exists: false,
            dist_style: None,
            sort_key: None,
            backup: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DistStyle {
    Auto,
    Even,
    Key(ColumnRef),
    All,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum SortKey {
    #[default]
    Auto,
    /// With no columns, SORTKEY NONE.
    Compound(Vec<ColumnRef>),
    Interleaved(Vec<ColumnRef>),
}

#[derive(Clone, Debug)]
pub enum DesignChange {
    Distribution(DistStyle),
    SortKey(SortKey),
    /// No encoding stands for AUTO.
    Encoding(String, Option<ColumnEncoding>),
    /// For every column.
    EncodeAuto,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnRef {
    Name(String),
    /// Counts from 1.
    Ordinal(usize),
}

impl ColumnRef {
    pub fn position_among<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Option<usize> {
        (1..).zip(names).position(|(place, name)| match self {
            Self::Name(wanted) => wanted == name,
            Self::Ordinal(wanted) => *wanted == place,
        })
    }
}

impl fmt::Display for ColumnRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "\"{name}\""),
            Self::Ordinal(place) => write!(f, "{place}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct CreateTable {
    pub table: NewTable,
    pub columns: Vec<ColumnDef>,
    pub likes: Vec<Like>,
    pub keys: Vec<KeyConstraint>,
}

#[derive(Clone, Debug)]
pub struct CreateTableAs {
    pub table: NewTable,
    /// For the first of the query's columns.
    pub column_names: Vec<String>,
    pub query: Box<ast::Query>,
}

#[derive(Clone, Debug)]
pub struct ColumnDef {
    pub name: String,
    pub sql_type: SqlType,
    pub not_null: bool,
    /// The SQL text of the DEFAULT expression.
    pub default: Option<String>,
    pub identity: Option<(Generated, Progression)>,
    pub encoding: Option<ColumnEncoding>,
}

#[derive(Clone, Debug)]
pub struct Like {
    /// How many of the statement's own columns come before it.
    pub after: usize,
    pub parent: TableName,
    pub with_defaults: bool,
}

#[derive(Clone, Debug)]
pub struct KeyConstraint {
    pub name: Option<String>,
    pub columns: Vec<String>,
    pub role: KeyRole,
    pub enforced: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyRole {
    Primary,
    Unique,
    /// A table and its columns, or none for its primary key.
    Foreign(TableName, Vec<String>),
}

#[derive(Clone, Debug)]
pub enum Alteration {
    Rename(String),
    Owner(String),
    AutoRefresh(bool),
    AddColumn(ColumnDef),
    RenameColumn { from: String, to: String },
    ColumnType(String, SqlType),
    DropColumn { name: String, cascade: bool },
    AddKey(KeyConstraint),
    DropKey { name: String, cascade: bool },
}

#[derive(Clone, Debug)]
pub struct Append {
    pub target: TableName,
    pub source: TableName,
    pub ignore_extra: bool,
    pub fill_target: bool,
}

#[derive(Clone, Debug)]
pub struct CreateView {
    pub name: TableName,
    pub or_replace: bool,
    pub temporary: bool,
    pub late_binding: bool,
    pub query: ViewQuery,
}

#[derive(Clone, Debug)]
pub struct ViewQuery {
    /// For the first of the query's columns.
    pub column_names: Vec<String>,
    /// As it was written. It has been parsed without error.
    pub text: String,
    pub lexicon: Lexicon,
}

/// The clauses of a DROP.
#[derive(Clone, Debug)]
pub struct Removal<Name> {
    pub names: Vec<Name>,
    pub if_exists: bool,
    pub cascade: bool,
}

/// What a statement sets for a schema or a database.
#[derive(Clone, Debug, Default)]
pub struct Properties {
    pub name: Option<String>,
    pub owner: Option<String>,
    /// The text of an interval.
    pub retention: Option<String>,
    /// `Some(None)` for UNLIMITED.
    pub connection_limit: Option<Option<u32>>,
}

#[derive(Clone, Debug)]
pub enum Commented {
    Relation(TableName),
    Column(TableName, String),
    Key(TableName, String),
    Schema(String),
    Database(String),
}

#[derive(Clone, Debug)]
pub struct CreateFunction {
    pub name: TableName,
    pub or_replace: bool,
    pub function: SqlFunction,
}

#[derive(Clone, Debug)]
pub struct FunctionName {
    pub name: TableName,
    /// `None` if the name alone must tell which function is meant.
    pub parameters: Option<Vec<SqlType>>,
}
