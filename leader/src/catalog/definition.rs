//! What CREATE and ALTER say of a relation.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use slipher_common::encoding::ColumnEncoding;
use slipher_common::ids::{ColumnId, SequenceId, TableId};
use slipher_common::table::{Column, Constant, Generated, Progression};
use slipher_common::{Result, SqlError, SqlState};

use super::external::External;
use super::namespace::SchemaId;
use super::view::{Freshness, StoredQuery};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableDefinition {
    pub id: TableId,
    /// Counts the changes to it. One made from an older version is a conflict.
    pub version: u32,
    /// Rows that were written for a version before this one may break a rule that came since, so
    /// their commit is a conflict.
    pub oldest_writable: u32,
    pub schema: SchemaId,
    pub name: String,
    pub kind: Kind,
    /// That of a view of either kind.
    pub query: Option<Arc<StoredQuery>>,
    pub external: Option<Arc<External>>,
    /// A late-binding view has none.
    pub columns: Vec<TableColumn>,
    /// No column has had this id or a greater one.
    pub next_column: ColumnId,
    pub distribution: Distribution,
    /// The columns that have proved a skewed DISTKEY.
    pub skewed_keys: BTreeSet<ColumnId>,
    pub sort_key: Vec<ColumnId>,
    pub sort_style: SortStyle,
    /// Counts the changes to how its rows are spread, sorted or encoded.
    pub design: u32,
    pub keys: Vec<Key>,
    pub backup: bool,
    /// Only a materialized view has any use for it.
    pub freshness: Freshness,
    pub comment: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Table,
    View,
    MaterializedView,
    External,
}

impl Kind {
    pub fn with_article(self) -> String {
        format!("{} {self}", if self == Self::External { "an" } else { "a" })
    }

    pub fn has_segments(self) -> bool {
        match self {
            Self::Table | Self::MaterializedView => true,
            Self::View | Self::External => false,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TableColumn {
    pub column: Column,
    /// The SQL text of the DEFAULT expression.
    pub default: Option<String>,
    pub identity: Option<Identity>,
    /// Its value in the rows that were written before it was added.
    pub backfill: Constant,
    /// `None` leaves the choice to each block.
    pub encoding: Option<ColumnEncoding>,
    pub comment: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub generated: Generated,
    pub values: Progression,
    pub sequence: SequenceId,
}

/// The DISTSTYLE that the user asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Distribution {
    Auto,
    Even,
    Key(ColumnId),
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SortStyle {
    /// It sorts as a compound key does.
    Auto,
    Compound,
    Interleaved,
}

/// A constraint. No plan relies on one, so a key that does not hold changes no answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Key {
    /// Its OID, and that of the index which the system tables show for it.
    pub id: u32,
    pub name: String,
    pub columns: Vec<ColumnId>,
    pub kind: KeyKind,
    /// Whether writes are checked against it. A foreign key never is.
    pub enforced: bool,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeyKind {
    Primary,
    Unique,
    Foreign {
        table: TableId,
        referenced: Vec<ColumnId>,
    },
}

impl TableDefinition {
    /// A table with no columns yet.
    pub fn new(id: TableId, schema: SchemaId, name: &str) -> Self {
        Self {
            id,
            version: 0,
            oldest_writable: 0,
            schema,
            name: name.to_owned(),
            kind: Kind::Table,
            query: None,
            external: None,
            columns: Vec::new(),
            next_column: ColumnId(0),
            distribution: Distribution::Auto,
            skewed_keys: BTreeSet::new(),
            sort_key: Vec::new(),
            sort_style: SortStyle::Auto,
            design: 0,
            keys: Vec::new(),
            backup: true,
            freshness: Freshness::default(),
            comment: None,
        }
    }

    /// A copy to change and then put in this one's place.
    pub fn next_version(&self) -> Self {
        Self {
            version: self.version + 1,
            ..self.clone()
        }
    }

    /// Gives the column a new id.
    pub fn add_column(&mut self, mut entry: TableColumn) -> Result<ColumnId> {
        self.check_column_name(&entry.column.name)?;
        let id = self.next_column;
        entry.column.id = id;
        self.next_column.0 += 1;
        self.columns.push(entry);
        Ok(id)
    }

    /// Checks that no column has this name.
    pub fn check_column_name(&self, name: &str) -> Result<()> {
        if self.find_column(name).is_some() {
            let message = format!(
                "column \"{name}\" of relation \"{}\" already exists",
                self.name
            );
            return Err(SqlError::new(SqlState::DuplicateColumn, message));
        }
        Ok(())
    }

    pub fn find_column(&self, name: &str) -> Option<usize> {
        self.columns
            .iter()
            .position(|entry| entry.column.name == name)
    }

    pub fn position_named(&self, name: &str) -> Result<usize> {
        self.find_column(name).ok_or_else(|| {
            let message = format!(
                "column \"{name}\" of relation \"{}\" does not exist",
                self.name
            );
            let known = self.columns.iter().map(|entry| &entry.column.name);
            SqlError::new(SqlState::UndefinedColumn, message).suggest(name, known)
        })
    }

    pub fn column_id(&self, name: &str) -> Result<ColumnId> {
        Ok(self.columns[self.position_named(name)?].column.id)
    }

    pub fn names(&self, ids: &[ColumnId]) -> Vec<&str> {
        self.positions(ids)
            .into_iter()
            .map(|at| &*self.columns[at].column.name)
            .collect()
    }

    pub fn key_named(&self, name: &str) -> Result<usize> {
        self.keys
            .iter()
            .position(|key| key.name == name)
            .ok_or_else(|| {
                let message = format!(
                    "constraint \"{name}\" of relation \"{}\" does not exist",
                    self.name
                );
                SqlError::new(SqlState::UndefinedObject, message)
                    .suggest(name, self.keys.iter().map(|key| &key.name))
            })
    }

    pub fn position(&self, id: ColumnId) -> Option<usize> {
        self.columns.iter().position(|entry| entry.column.id == id)
    }

    pub fn positions(&self, ids: &[ColumnId]) -> Vec<usize> {
        ids.iter().filter_map(|&id| self.position(id)).collect()
    }

    /// As the system tables number them, from 1.
    pub fn places(&self, ids: &[ColumnId]) -> Vec<u32> {
        self.positions(ids)
            .into_iter()
            .map(|at| at as u32 + 1)
            .collect()
    }

    /// From 1, or 0 if it has none. Those of an interleaved key alternate in sign.
    pub fn place_in_sort_key(&self, column: ColumnId) -> i32 {
        let place = (1..)
            .zip(&self.sort_key)
            .find(|(_, id)| **id == column)
            .map_or(0, |(place, _)| place);
        if self.is_interleaved() && place % 2 == 1 {
            -place
        } else {
            place
        }
    }

    pub fn column_ids(&self) -> Vec<ColumnId> {
        self.columns.iter().map(|entry| entry.column.id).collect()
    }

    pub fn is_interleaved(&self) -> bool {
        self.sort_style == SortStyle::Interleaved
    }

    pub fn enforced_keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.iter().filter(|key| key.enforced)
    }
}

impl TableColumn {
    /// With no default, for [`TableDefinition::add_column`].
    pub fn new(name: &str, sql_type: slipher_common::types::SqlType) -> Self {
        Self {
            column: Column {
                id: ColumnId(0),
                name: name.to_owned(),
                sql_type,
                not_null: false,
            },
            default: None,
            identity: None,
            backfill: Constant::default(),
            encoding: None,
            comment: None,
        }
    }
}

impl Key {
    /// Whether the system tables show an index for it.
    pub fn has_index(&self) -> bool {
        matches!(self.kind, KeyKind::Primary | KeyKind::Unique)
    }

    /// If it is a foreign key to `parent`, the columns that it references there.
    pub fn references(&self, parent: TableId) -> Option<&[ColumnId]> {
        match &self.kind {
            KeyKind::Foreign { table, referenced } if *table == parent => Some(referenced),
            _ => None,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Table => "table",
            Self::View => "view",
            Self::MaterializedView => "materialized view",
            Self::External => "external table",
        })
    }
}
