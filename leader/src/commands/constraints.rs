//! The definitions of primary, unique and foreign keys.

use slipher_common::access::Privileges;
use slipher_common::ids::ColumnId;
use slipher_common::{Result, SqlError, SqlState};
use slipher_sql::limits::MAX_IDENTIFIER_BYTES;
use slipher_sql::statement::{ColumnRef, KeyConstraint, KeyRole, TableName};

use super::Command;
use super::tables::{column_ids, invalid};
use crate::catalog::{Key, KeyKind, Need, TableDefinition};

impl Command {
    /// A further key for `table`, which need not exist yet.
    pub(super) fn key(&self, key: &KeyConstraint, table: &TableDefinition) -> Result<Key> {
        let named: Vec<_> = key.columns.iter().cloned().map(ColumnRef::Name).collect();
        let columns = column_ids(table, &named, "key")?;
        let (kind, suffix) = match &key.role {
            KeyRole::Primary if table.keys.iter().any(|key| key.kind == KeyKind::Primary) => {
                return Err(invalid("a table can have only one PRIMARY KEY"));
            }
            KeyRole::Primary => (KeyKind::Primary, "pkey".to_owned()),
            KeyRole::Unique => (KeyKind::Unique, format!("{}_key", key.columns.join("_"))),
            KeyRole::Foreign(parent, referenced) => (
                self.reference(table, columns.len(), parent, referenced)?,
                format!("{}_fkey", key.columns.join("_")),
            ),
        };
        let is_taken = |name: &String| table.keys.iter().any(|key| key.name == *name);
        let name = match &key.name {
            Some(name) if is_taken(name) => {
                let message = format!(
                    "constraint \"{name}\" of relation \"{}\" already exists",
                    table.name
                );
                return Err(SqlError::new(SqlState::DuplicateObject, message));
            }
            Some(name) => name.clone(),
            None => {
                // Room is left for the number that tells namesakes apart.
                let mut stem = format!("{}_{suffix}", table.name);
                stem.truncate(stem.floor_char_boundary(MAX_IDENTIFIER_BYTES - 8));
                let numbered = (1..).map(|number| format!("{stem}{number}"));
                [stem.clone()]
                    .into_iter()
                    .chain(numbered)
                    .find(|name| !is_taken(name))
                    .unwrap_or_default()
            }
        };
        Ok(Key {
            id: self.warehouse.catalog.new_oid(),
            name,
            columns,
            kind,
            enforced: key.enforced,
            comment: None,
        })
    }

    fn reference(
        &self,
        table: &TableDefinition,
        width: usize,
        parent: &TableName,
        referenced: &[String],
    ) -> Result<KeyKind> {
        let names = &self.scope.names;
        let is_itself =
            parent.table == table.name && names.schemas(parent)?.contains(&table.schema);
        let parent = if is_itself {
            table
        } else {
            &names
                .table(parent, Need::Every(Privileges::REFERENCES))?
                .definition
        };
        if names.snapshot.is_temporary(parent.schema) && !names.snapshot.is_temporary(table.schema)
        {
            return Err(invalid(
                "a permanent table cannot reference a temporary one",
            ));
        }
        if !referenced.is_empty() && referenced.len() != width {
            return Err(invalid(
                "number of referencing and referenced columns for foreign key disagree",
            ));
        }
        let referenced = referenced_columns(parent, referenced)?;
        if referenced.len() != width {
            let message = "a foreign key and the key it references differ in length";
            return Err(SqlError::new(SqlState::InvalidForeignKey, message));
        }
        Ok(KeyKind::Foreign {
            table: parent.id,
            referenced,
        })
    }
}

/// The columns of `parent` with these `names`, or its primary key if there are none.
fn referenced_columns(parent: &TableDefinition, names: &[String]) -> Result<Vec<ColumnId>> {
    if !names.is_empty() {
        return names.iter().map(|name| parent.column_id(name)).collect();
    }
    let primary = parent.keys.iter().find(|key| key.kind == KeyKind::Primary);
    primary.map(|key| key.columns.clone()).ok_or_else(|| {
        let message = format!(
            "there is no primary key for referenced table \"{}\"",
            parent.name
        );
        SqlError::new(SqlState::InvalidForeignKey, message)
    })
}
