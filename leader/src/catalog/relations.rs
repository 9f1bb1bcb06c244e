//! Creates, alters and drops the relations of a snapshot, and keeps their references whole.

use std::fmt::Display;
use std::sync::Arc;

use slipher_common::ids::TableId;
use slipher_common::{Result, SqlError, SqlState};

use super::change::changed_meanwhile;
use super::definition::{KeyKind, TableDefinition};
use super::namespace::{SchemaId, check_follows};
use super::snapshot::Snapshot;
use super::table::Table;

impl Snapshot {
    pub fn table(&self, schema: SchemaId, name: &str) -> Option<&Arc<Table>> {
        (self.tables.values())
            .find(|table| table.definition.schema == schema && table.definition.name == name)
    }

    pub fn definitions(&self) -> impl Iterator<Item = &TableDefinition> {
        self.tables.values().map(|table| &table.definition)
    }

    pub fn relations_in(&self, schema: SchemaId) -> Vec<TableId> {
        (self
            .definitions()
            .filter(|table| table.schema == schema)
            .map(|table| table.id))
        .collect()
    }

    /// Checks that the relation `id` may have this name.
    pub fn check_name(&self, id: TableId, schema: SchemaId, name: &str) -> Result<()> {
        if !self.schemas.contains_key(&schema) {
            return Err(changed_meanwhile(format_args!("the schema of \"{name}\"")));
        }
        if (self.table(schema, name)).is_some_and(|other| other.definition.id != id) {
            let message = format!("relation \"{name}\" already exists");
            return Err(SqlError::new(SqlState::DuplicateTable, message));
        }
        Ok(())
    }

    pub(super) fn put_table(&mut self, definition: &TableDefinition) -> Result<()> {
        let TableDefinition { id, name, .. } = definition;
        let stored = self.tables.get(id).map(|table| table.definition.version);
        check_follows(stored, definition.version, name)?;
        self.check_name(*id, definition.schema, name)?;
        self.check_schema_suits(definition)?;
        if !self.has_all_needed_by(definition) {
            return Err(changed_meanwhile(format_args!(
                "a relation that \"{name}\" refers to"
            )));
        }
        let sequences = definition.columns.iter().filter_map(|entry| entry.identity);
        sequences.for_each(|identity| self.note_oid(identity.sequence.0));
        definition.keys.iter().for_each(|key| self.note_oid(key.id));
        if stored.is_some() {
            self.check_dependents(definition)?;
            return self.change_table(*id, |table, now| {
                table.redefine(definition.clone(), now);
                Ok(())
            });
        }
        self.note_oid(id.0);
        let table = Table::empty(definition.clone(), self.committed_micros);
        self.tables.insert(*id, Arc::new(table));
        Ok(())
    }

    fn check_schema_suits(&self, table: &TableDefinition) -> Result<()> {
        let schema = self.schemas.get(&table.schema);
        let message = match (
            schema.is_some_and(|it| it.external.is_some()),
            table.external.is_some(),
        ) {
            (true, false) => "an external schema can hold only external tables",
            (false, true) => "an external table must be in an external schema",
            _ => return Ok(()),
        };
        Err(SqlError::new(SqlState::WrongObjectType, message))
    }

    fn has_all_needed_by(&self, definition: &TableDefinition) -> bool {
        let find = |id| self.tables.get(id).map(|table| &table.definition);
        let mut parents = definition.keys.iter().filter_map(|key| match &key.kind {
            KeyKind::Foreign { table, referenced } if *table != definition.id => {
                Some((table, referenced))
            }
            _ => None,
        });
        parents.all(|(id, columns)| {
            find(id).is_some_and(|parent| parent.positions(columns).len() == columns.len())
        }) && (definition.bindings().iter()).all(|binding| {
            find(&binding.relation).is_some_and(|read| definition.misses_in(read).is_none())
        })
    }

    /// Checks that a table's next version has the columns that other relations need.
    fn check_dependents(&self, table: &TableDefinition) -> Result<()> {
        for other in self.definitions().filter(|other| other.id != table.id) {
            let mut referenced = other
                .keys
                .iter()
                .filter_map(|key| key.references(table.id))
                .flatten();
            if other.misses_in(table).is_some()
                || referenced.any(|&id| table.position(id).is_none())
            {
                let message = format!(
                    "cannot drop or alter a column of \"{}\" because other objects depend on it",
                    table.name
                );
                return Err(SqlError::new(SqlState::DependentObjectsStillExist, message)
                    .detail(format!(
                        "The {} \"{}\" depends on it.",
                        other.kind, other.name
                    ))
                    .hint("Drop that first, or use DROP COLUMN ... CASCADE."));
            }
        }
        Ok(())
    }

    /// Gives `change` the table and the time of the commit.
    pub(super) fn change_table(
        &mut self,
        id: TableId,
        change: impl FnOnce(&mut Table, i64) -> Result<()>,
    ) -> Result<()> {
        let table = (self.tables.get_mut(&id))
            .ok_or_else(|| changed_meanwhile("a table that this transaction changes"))?;
        let table = Arc::make_mut(table);
        change(table, self.committed_micros)?;
        if (self.schemas.get(&table.definition.schema)).is_some_and(|schema| schema.temporary) {
            table.history.forget(self.committed_micros);
        }
        Ok(())
    }

    /// What depends on them is found as the change commits, so nothing is left dangling. For the
    /// same reason one that is gone already is no conflict.
    pub(super) fn drop_relations(&mut self, ids: &[TableId], cascade: bool) -> Result<()> {
        let mut dropped: Vec<_> = ids.iter().filter_map(|id| self.tables.remove(id)).collect();
        while let Some(parent) = dropped.pop() {
            let parent = &parent.definition;
            self.access.forget(parent.id.0);
            let dependents = self.definitions().filter(|other| {
                other
                    .bindings()
                    .iter()
                    .any(|binding| binding.relation == parent.id)
                    || other
                        .keys
                        .iter()
                        .any(|key| key.references(parent.id).is_some())
            });
            for mut other in dependents
                .map(TableDefinition::next_version)
                .collect::<Vec<_>>()
            {
                if !cascade {
                    return Err(depended_on(parent.kind, &parent.name).detail(format!(
                        "The {} \"{}\" depends on it.",
                        other.kind, other.name
                    )));
                }
                if other.query.is_some() {
                    dropped.extend(self.tables.remove(&other.id));
                    continue;
                }
                other.keys.retain(|key| key.references(parent.id).is_none());
                self.change_table(other.id, |table, now| {
                    table.redefine(other, now);
                    Ok(())
                })?;
            }
        }
        Ok(())
    }
}

pub fn depended_on(kind: impl Display, name: &str) -> SqlError {
    let message = format!("cannot drop {kind} \"{name}\" because other objects depend on it");
    SqlError::new(SqlState::DependentObjectsStillExist, message)
        .hint("Use DROP ... CASCADE to drop the dependent objects too.")
}
