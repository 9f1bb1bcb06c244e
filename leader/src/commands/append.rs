//! ALTER TABLE APPEND: one table takes over another's segments, and no file is touched.

use std::collections::HashMap;
use std::sync::Arc;

use slipher_common::access::Privileges;
use slipher_common::ids::ColumnId;
use slipher_common::table::{ColumnSource, Constant};
use slipher_common::{Result, SqlError, SqlState};
use slipher_sql::statement::Append;

use super::Command;
use super::alter::no_filling;
use super::tables::invalid;
use super::write::append_lock;
use crate::catalog::{
    Change, Distribution, Layout, LockMode, Need, Segment, StoredColumns, TableColumn,
    TableDefinition, TableStats, TableWrite,
};

/// Where a column of the target gets its values.
enum Origin<'a> {
    Column(&'a TableColumn),
    Filled(Constant),
}

impl Command {
    pub(super) async fn append(&mut self, append: &Append) -> Result<()> {
        let source = self
            .lock_table(
                &append.source,
                Need::Every(Privileges::SELECT | Privileges::DELETE),
                |_| LockMode::Exclusive,
            )
            .await?;
        let target = self
            .lock_table(&append.target, Need::INSERT, append_lock)
            .await?;
        // All of the source is cleared, so all of it must move, even rows newer than the snapshot.
        let source = self.newest(source.definition.id)?;
        let (from, to) = (&source.definition, &target.definition);
        if from.id == to.id
            || [from, to]
                .iter()
                .any(|table| self.scope.names.snapshot.is_temporary(table.schema))
        {
            return Err(invalid("APPEND needs two different permanent tables"));
        }
        check_placement(from, to)?;
        let origins = self.origins(append, from, to)?;

        let is_alike = |(entry, (_, origin)): (&TableColumn, &(_, Origin))| match origin {
            Origin::Column(given) => given.encoding == entry.encoding,
            Origin::Filled(_) => true,
        };
        let suits = from.is_interleaved() == to.is_interleaved()
            && to.columns.iter().zip(&origins).all(is_alike);
        let mut known = HashMap::new();
        let added = source.segments.values().map(|segment| {
            let columns = known.entry(&segment.columns).or_insert_with(|| {
                let sources = origins.iter().map(|(id, origin)| match origin {
                    Origin::Column(entry) => (*id, segment.columns.source(entry)),
                    Origin::Filled(value) => (*id, ColumnSource::Constant(value.clone())),
                });
                let moved = sources.filter(|(id, source)| *source != ColumnSource::Stored(*id));
                StoredColumns {
                    next_column: to.next_column,
                    moved: Some(Arc::new(moved.collect())),
                }
            });
            let layout = match (segment.layout, to.distribution) {
                (Layout::Key { slices, .. }, Distribution::Key(column)) => {
                    Layout::Key { column, slices }
                }
                (other, _) => other,
            };
            Segment {
                columns: columns.clone(),
                layout,
                design: (suits && segment.design == Some(from.design)).then_some(to.design),
                ..segment.clone()
            }
        });
        let mut stats = TableStats::new();
        for (id, origin) in &origins {
            let (known, constant) = match origin {
                Origin::Column(entry) => (source.stats.get(&entry.column.id), &entry.backfill),
                Origin::Filled(value) => (None, value),
            };
            let column = stats
                .entry(*id)
                .or_insert(known.cloned().unwrap_or_default());
            column.trailing_blanks |= !constant.is_null();
        }
        let write = TableWrite {
            table: to.id,
            version: to.version,
            query: self.query,
            deleted: Vec::new(),
            added: added.collect(),
            stats,
        };
        self.apply(Change::Clear(from.id))?;
        self.apply(Change::Write(write))?;
        for key in to.enforced_keys() {
            self.check_key(&self.newest(to.id)?, key, |segment| segment.0 == self.query)
                .await?;
        }
        Ok(())
    }

    fn origins<'a>(
        &self,
        append: &Append,
        from: &'a TableDefinition,
        to: &TableDefinition,
    ) -> Result<Vec<(ColumnId, Origin<'a>)>> {
        let mismatch = |column: &TableColumn, what: &str| {
            SqlError::new(
                SqlState::DatatypeMismatch,
                format!("column \"{}\" {what}", column.column.name),
            )
        };
        let extra = from
            .columns
            .iter()
            .find(|entry| to.find_column(&entry.column.name).is_none());
        if let Some(extra) = extra.filter(|_| !append.ignore_extra) {
            return Err(mismatch(extra, "is only in the source table")
                .hint("Add IGNOREEXTRA to leave it out."));
        }
        let origin = |entry: &TableColumn| match from
            .find_column(&entry.column.name)
            .map(|at| &from.columns[at])
        {
            Some(given) if given.identity.is_some() && entry.identity.is_some() => {
                Err(mismatch(entry, "is an IDENTITY column of both tables"))
            }
            Some(given)
                if (given.column.sql_type, given.column.not_null)
                    != (entry.column.sql_type, entry.column.not_null) =>
            {
                Err(mismatch(
                    entry,
                    "differs between the tables in its type or in NOT NULL",
                ))
            }
            Some(given) => Ok(Origin::Column(given)),
            None if !append.fill_target => Err(mismatch(entry, "is only in the target table")
                .hint("Add FILLTARGET to give it its default.")),
            None if entry.identity.is_some() => {
                Err(SqlError::unsupported("FILLTARGET for an IDENTITY column"))
            }
            None => match self.filling(entry)? {
                value if value.is_null() && entry.column.not_null => {
                    Err(no_filling(&entry.column.name))
                }
                value => Ok(Origin::Filled(value)),
            },
        };
        to.columns
            .iter()
            .map(|entry| Ok((entry.column.id, origin(entry)?)))
            .collect()
    }
}

fn check_placement(from: &TableDefinition, to: &TableDefinition) -> Result<()> {
    let is_alike = match (from.distribution, to.distribution) {
        (Distribution::Key(source), Distribution::Key(target)) => {
            from.names(&[source]) == to.names(&[target])
        }
        // A table under either can read segments of every layout.
        (Distribution::Auto | Distribution::Even, Distribution::Auto | Distribution::Even) => true,
        (source, target) => source == target,
    };
    match is_alike && from.names(&from.sort_key) == to.names(&to.sort_key) {
        true => Ok(()),
        false => Err(invalid(
            "APPEND needs tables with the same distribution and sort key",
        )),
    }
}
