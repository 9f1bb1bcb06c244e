//! The statements that Slipher runs. Every name in one is already folded.

mod access;
mod definition;
mod external;
mod modification;
mod operations;

use std::fmt;

use slipher_common::types::SqlType;
use slipher_common::unload::StdoutLayout;
use slipher_common::{SqlError, SqlState};
use sqlparser::ast;

pub use self::access::*;
pub use self::definition::*;
pub use self::external::*;
pub use self::modification::*;
pub use self::operations::*;

#[derive(Clone, Debug)]
pub enum Statement {
    Query(Box<ast::Query>),
    Insert(Insert),
    Modify(Box<Modify>),
    Copy(Copy),
    CopyJob(JobCommand),
    CopyOut(Box<ast::Query>, StdoutLayout),
    Unload(Box<Unload>),
    /// Also SELECT INTO.
    CreateTableAs(CreateTableAs),
    Ddl(Box<Ddl>),
    Access(Box<AccessCommand>),
    Analyze(Analyze),
    AnalyzeCompression(AnalyzeCompression),
    Vacuum(Vacuum),
    Operation(Box<Operation>),
    Lock(Vec<TableName>),
    Declare {
        cursor: String,
        query: Box<ast::Query>,
    },
    Fetch {
        cursor: String,
        rows: usize,
    },
    /// With no name, CLOSE ALL.
    Close {
        cursor: Option<String>,
    },
    Explain {
        /// One that PREPARE takes, or an EXECUTE.
        statement: Box<Statement>,
        analyze: bool,
        verbose: bool,
    },
    Begin {
        read_only: bool,
    },
    Commit,
    Rollback,
    /// SET, or with no value RESET and SET .. TO DEFAULT.
    Set {
        name: String,
        value: Option<String>,
        /// Whether it lasts only until the transaction ends.
        local: bool,
    },
    Show {
        name: String,
    },
    /// SET SESSION AUTHORIZATION. With no user, the one that logged in.
    Become {
        user: Option<String>,
        local: bool,
    },
    /// SHOW TABLE, and its like for other kinds of relation.
    ShowDefinition(TableName),
    Cancel {
        process_id: i32,
        /// For the client whose statement it is.
        message: Option<String>,
    },
    Prepare(Prepare),
    Execute(Execute),
    /// With no name, DEALLOCATE ALL.
    Deallocate {
        name: Option<String>,
    },
}

impl Statement {
    /// Its name, if it cannot be part of a transaction block.
    pub fn runs_alone(&self) -> Option<&'static str> {
        match self {
            Self::Ddl(ddl) => ddl.runs_alone(),
            Self::Vacuum(_) => Some("VACUUM"),
            Self::Operation(operation) => operation.runs_alone().then(|| operation.tag()),
            _ => None,
        }
    }

    /// An EXECUTE does not itself: it is the prepared statement that may.
    pub fn writes(&self) -> bool {
        match self {
            Self::Insert(_)
            | Self::Modify(_)
            | Self::Copy(_)
            | Self::CopyJob(_)
            | Self::CreateTableAs(_)
            | Self::Ddl(_)
            | Self::Access(_)
            | Self::Vacuum(_) => true,
            Self::Operation(operation) => !operation.is_listing(),
            Self::Explain {
                statement, analyze, ..
            } => *analyze && statement.writes(),
            Self::Query(_)
            | Self::CopyOut(..)
            | Self::Unload(_)
            | Self::Analyze(_)
            | Self::AnalyzeCompression(_)
            | Self::Lock(_)
            | Self::Declare { .. }
            | Self::Fetch { .. }
            | Self::Close { .. }
            | Self::Begin { .. }
            | Self::Commit
            | Self::Rollback
            | Self::Set { .. }
            | Self::Show { .. }
            | Self::Become { .. }
            | Self::ShowDefinition(_)
            | Self::Cancel { .. }
            | Self::Prepare(_)
            | Self::Execute(_)
            | Self::Deallocate { .. } => false,
        }
    }
}

/// The name of a table, or of anything else that a schema holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableName {
    pub database: Option<String>,
    pub schema: Option<String>,
    pub table: String,
}

impl TableName {
    pub fn bare(name: &str) -> Self {
        Self {
            database: None,
            schema: None,
            table: name.to_owned(),
        }
    }

    pub fn not_found(&self) -> SqlError {
        SqlError::new(
            SqlState::UndefinedTable,
            format!("relation \"{self}\" does not exist"),
        )
    }

    /// As it was written.
    pub fn parts(&self) -> impl Iterator<Item = &String> {
        self.database
            .iter()
            .chain(&self.schema)
            .chain([&self.table])
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut qualifiers = self.database.iter().chain(&self.schema);
        qualifiers.try_for_each(|part| write!(f, "{part}."))?;
        f.write_str(&self.table)
    }
}

#[derive(Clone, Debug)]
pub struct Analyze {
    /// With none, every table of the database.
    pub table: Option<TableName>,
    /// With none, all.
    pub columns: Vec<String>,
    pub verbose: bool,
}

#[derive(Clone, Debug)]
pub struct AnalyzeCompression {
    /// As in [`Analyze`].
    pub table: Option<TableName>,
    pub columns: Vec<String>,
    /// Over all slices.
    pub sample_rows: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Vacuum {
    pub form: VacuumForm,
    /// With none, every table of the database.
    pub table: Option<TableName>,
    /// How much of a table must be sorted, or not deleted, to be left as it is.
    pub percent: u8,
    pub boost: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VacuumForm {
    Full,
    SortOnly,
    DeleteOnly,
    Reindex,
    Recluster,
}

#[derive(Clone, Debug)]
pub struct Prepare {
    pub name: String,
    /// Those of the first parameters. The rest are inferred.
    pub types: Vec<SqlType>,
    /// A query, or a write that has one: not a COPY.
    pub statement: Box<Statement>,
}

#[derive(Clone, Debug)]
pub struct Execute {
    pub name: String,
    pub arguments: Vec<ast::Expr>,
}
