//! A table that starts as a copy of another's definition and references: CLONE, and RESTORE TABLE.

use std::sync::Arc;

use slipher_common::Result;
use slipher_sql::statement::{NewTable, TableName};

use super::Command;
use crate::catalog::{Change, KeyKind, Need, Snapshot, Table, TableDefinition, TableWrite};

impl Command {
    /// Shares the source's files. Each table's deletes are its own.
    pub(super) async fn clone_table(
        &mut self,
        new: &NewTable,
        source: &TableName,
        as_of: Option<&str>,
    ) -> Result<()> {
        let mut source = Arc::clone(self.scope.names.table(source, Need::SELECT)?);
        if let Some(time) = as_of {
            source = self.scope.as_of(&source, time)?;
        }
        match self.begin_table(new)? {
            Some(clone) => self.fill_clone(clone, &source, None).await,
            None => Ok(()),
        }
    }

    /// Creates a table that has only its name so far. With `backup`, that is where `source` is from.
    pub(super) async fn fill_clone(
        &mut self,
        TableDefinition {
            id, schema, name, ..
        }: TableDefinition,
        source: &Table,
        backup: Option<&Snapshot>,
    ) -> Result<()> {
        let mut clone = TableDefinition {
            id,
            schema,
            name,
            version: 0,
            oldest_writable: 0,
            ..source.definition.clone()
        };
        clone
            .keys
            .retain(|key| !matches!(key.kind, KeyKind::Foreign { .. }));
        for key in &mut clone.keys {
            key.id = self.warehouse.catalog.new_oid();
        }
        for identity in clone
            .columns
            .iter_mut()
            .filter_map(|entry| entry.identity.as_mut())
        {
            let catalog = &self.warehouse.catalog;
            let drawn = match backup {
                Some(backup) => backup
                    .sequences
                    .get(&identity.sequence)
                    .copied()
                    .unwrap_or(0),
                None => catalog.draw(identity.sequence, 0).await?,
            };
            identity.sequence = catalog.sequence_after(drawn).await?;
        }
        self.apply(Change::PutTable(clone))?;
        self.apply(Change::Write(TableWrite {
            table: id,
            version: 0,
            query: self.query,
            deleted: Vec::new(),
            added: source.segments.values().cloned().collect(),
            stats: source.stats.clone(),
        }))
    }
}
