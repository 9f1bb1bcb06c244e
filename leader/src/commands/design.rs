//! How a table's rows are spread, sorted and encoded, and the ALTER that changes it.
//!
//! The rows are first rewritten under no lock. The switch then waits for the open writers, keeps
//! new ones out, and converts what they have added or deleted meanwhile.

use std::sync::Arc;

use slipher_common::ids::ColumnId;
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};
use slipher_sql::limits::{MAX_INTERLEAVED_COLUMNS, MAX_SORT_KEY_COLUMNS};
use slipher_sql::statement::{ColumnRef, DesignChange, DistStyle, SortKey, TableName};

use super::Command;
use super::names::expect_kind;
use super::rewrite::Draft;
use super::tables::{column_ids, invalid};
use crate::catalog::{
    Change, Distribution, Kind, Layout, LockMode, Need, Replaced, Rewrite, Segments, SortStyle,
    Table, TableDefinition, changed_meanwhile,
};

impl Command {
    pub(super) async fn redesign(
        &mut self,
        name: &TableName,
        changes: &[DesignChange],
    ) -> Result<()> {
        let id = expect_rows(self.scope.names.relation(name, Need::ALTER)?)?
            .definition
            .id;
        let _rewriting = self.warehouse.rewriters.enter(id);
        let (before, _files) = (self.newest(id)?, self.transaction.newest_base());
        let mut wanted = changed(&before.definition, changes)?;
        let mut early = None;
        if bump_design(&before.definition, &mut wanted) {
            let layout = self.layout_under(&before, &wanted);
            early = Some(self.draft(&before, &wanted, layout, true).await?);
        }
        self.job.leave_slot();
        let locked = self
            .lock(name, Need::ALTER, |_| LockMode::Exclusive)
            .await?;
        let locked = &expect_rows(&locked)?.definition;
        let early =
            early.filter(|_| (locked.id, locked.version) == (id, before.definition.version));
        self.switch_design(changed(locked, changes)?, early).await
    }

    /// Gives a table its next version, under its exclusive lock. `early` was written for that.
    pub(super) async fn switch_design(
        &mut self,
        mut wanted: TableDefinition,
        early: Option<Draft>,
    ) -> Result<()> {
        let now = self.newest(wanted.id)?;
        if now.definition.version + 1 != wanted.version {
            return Err(changed_meanwhile(format_args!("table \"{}\"", wanted.name)));
        }
        if !bump_design(&now.definition, &mut wanted) {
            return self.apply(Change::PutTable(wanted));
        }
        (wanted.skewed_keys).extend(now.skewed_key(self.scope.names.map.slice_count()));
        let layout = early
            .as_ref()
            .map_or_else(|| self.layout_under(&now, &wanted), |early| early.layout);
        let is_done = |key: &_| {
            early
                .iter()
                .any(|early| early.moves.inputs.contains_key(key))
        };
        let rest = Arc::new(now.part(|key| !is_done(key)));
        let late = self.draft(&rest, &wanted, layout, true).await?;
        let (mut added, mut moves) = (Segments::new(), Vec::new());
        for draft in early.into_iter().chain([late]) {
            added.extend(self.catch_up(&draft, &now).await?);
            moves.push(draft.moves);
        }
        let rewrite = Rewrite {
            table: wanted.id,
            replaced: Replaced::Table(now.stats.clone()),
            added,
            moves,
        };
        self.apply(Change::PutTable(wanted))?;
        self.apply(Change::Rewrite(rewrite))
    }

    fn layout_under(&self, table: &Table, wanted: &TableDefinition) -> Layout {
        let slices = self.scope.names.map.slice_count();
        match table.definition.distribution == wanted.distribution {
            true => table.layout_for(0, slices),
            false => Table::empty(wanted.clone(), 0).layout_for(table.stored_bytes(), slices),
        }
    }
}

/// Fails for a relation that stores none.
pub(super) fn expect_rows(table: &Table) -> Result<&Table> {
    match table.definition.kind {
        Kind::Table | Kind::MaterializedView => Ok(table),
        Kind::View | Kind::External => expect_kind(table, Kind::Table).map(|()| table),
    }
}

fn changed(table: &TableDefinition, changes: &[DesignChange]) -> Result<TableDefinition> {
    let mut table = table.next_version();
    for change in changes {
        match change {
            DesignChange::Distribution(style) => set_distribution(&mut table, style)?,
            DesignChange::SortKey(key) => set_sort_key(&mut table, key)?,
            DesignChange::Encoding(name, encoding) => {
                let position = table.position_named(name)?;
                let entry = &mut table.columns[position];
                let checked = encoding.map(|named| named.check(name, entry.column.sql_type));
                entry.encoding = checked.transpose()?;
            }
            DesignChange::EncodeAuto => table
                .columns
                .iter_mut()
                .for_each(|entry| entry.encoding = None),
        }
    }
    Ok(table)
}

/// Gives `new` the next design, and returns true, if rows that were stored for `old` do not suit it.
fn bump_design(old: &TableDefinition, new: &mut TableDefinition) -> bool {
    let has_order = new.sort_key.is_empty()
        || (old.sort_key == new.sort_key && old.is_interleaved() == new.is_interleaved());
    let mut columns = old.columns.iter().zip(&new.columns);
    let differs = !has_order
        || old.distribution != new.distribution
        || columns.any(|(old, new)| old.encoding != new.encoding);
    new.design = old.design + u32::from(differs);
    differs
}

pub(super) fn set_distribution(table: &mut TableDefinition, style: &DistStyle) -> Result<()> {
    table.distribution = match style {
        DistStyle::Auto => Distribution::Auto,
        DistStyle::Even => Distribution::Even,
        DistStyle::All => Distribution::All,
        DistStyle::Key(column) => {
            Distribution::Key(key_columns(table, std::slice::from_ref(column), "DISTKEY")?[0])
        }
    };
    Ok(())
}

pub(super) fn set_sort_key(table: &mut TableDefinition, key: &SortKey) -> Result<()> {
    let (style, columns, limit, what) = match key {
        SortKey::Auto => {
            // It keeps the columns that it has.
            table.sort_style = SortStyle::Auto;
            return Ok(());
        }
        SortKey::Compound(columns) => (
            SortStyle::Compound,
            columns,
            MAX_SORT_KEY_COLUMNS,
            "sort keys",
        ),
        SortKey::Interleaved(columns) => (
            SortStyle::Interleaved,
            columns,
            MAX_INTERLEAVED_COLUMNS,
            "interleaved sort keys",
        ),
    };
    if columns.len() > limit {
        let message = format!("{what} can have at most {limit} columns");
        return Err(SqlError::new(SqlState::TooManyColumns, message));
    }
    (table.sort_style, table.sort_key) = (style, key_columns(table, columns, "SORTKEY")?);
    Ok(())
}

fn key_columns(
    table: &TableDefinition,
    columns: &[ColumnRef],
    role: &str,
) -> Result<Vec<ColumnId>> {
    let ids = column_ids(table, columns, role)?;
    let is_super = |at: usize| table.columns[at].column.sql_type == SqlType::Super;
    match table.positions(&ids).into_iter().any(is_super) {
        true => Err(invalid("a SUPER column cannot be a DISTKEY or a SORTKEY")),
        false => Ok(ids),
    }
}
