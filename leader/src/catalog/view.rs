//! The query of a view, and what its names meant when it was made.
//!
//! A view is bound again from its text each time that it is read. With its bindings in the place
//! of the catalog, it follows renamed tables and columns, and `*` does not grow.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use slipher_common::ids::{ColumnId, TableId};
use slipher_common::lexicon::Lexicon;
use slipher_common::table::Column;
use xxhash_rust::xxh3::xxh3_64;

use super::definition::{Kind, TableDefinition};
use super::namespace::DatabaseId;
use super::snapshot::Snapshot;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredQuery {
    /// As it was written.
    pub text: String,
    #[serde(flatten)]
    pub lexicon: Lexicon,
    /// That of the session which wrote it. A name that gives no database means this one.
    pub database: DatabaseId,
    /// Where its functions are looked for.
    pub search_path: Vec<String>,
    /// The greatest OID that a function had when it was written. It calls a later one only if that
    /// is its owner's or a superuser's.
    pub newest_function: u32,
    pub tables: Tables,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Tables {
    Bound(Vec<Binding>),
    /// WITH NO SCHEMA BINDING. `column_names` are those that the statement listed.
    Late {
        column_names: Vec<String>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binding {
    /// The parts of the name in the text.
    pub written: Vec<String>,
    pub relation: TableId,
    /// All that the relation had then.
    pub columns: Vec<Column>,
    /// Those that the query reads. They must keep their types; the rest may go.
    pub used: Vec<ColumnId>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Freshness {
    /// AUTO REFRESH.
    pub is_automatic: bool,
    /// What [`Snapshot::changes_beneath`] was when the view was last filled.
    pub seen_changes: u64,
}

impl Freshness {
    /// For a view that has lost its rows.
    pub fn spoil(&mut self) {
        self.seen_changes = u64::MAX;
    }
}

impl Snapshot {
    /// A digest that differs after each change to what `view` reads, directly or through plain views.
    pub fn changes_beneath(&self, view: &TableDefinition) -> u64 {
        let (mut waiting, mut seen, mut changes) = (vec![view], BTreeSet::new(), Vec::new());
        while let Some(view) = waiting.pop() {
            let read = view
                .bindings()
                .iter()
                .filter(|binding| seen.insert(binding.relation));
            for relation in read.filter_map(|binding| self.tables.get(&binding.relation)) {
                changes.extend([relation.definition.id.0.into(), relation.writes]);
                if relation.definition.kind == Kind::View {
                    changes.push(relation.definition.version.into());
                    waiting.push(&relation.definition);
                }
            }
        }
        xxh3_64(&Vec::from_iter(
            changes.into_iter().flat_map(u64::to_le_bytes),
        ))
    }

    pub fn is_stale(&self, view: &TableDefinition) -> bool {
        view.kind == Kind::MaterializedView
            && view.freshness.seen_changes != self.changes_beneath(view)
    }
}

impl StoredQuery {
    pub fn bindings(&self) -> &[Binding] {
        match &self.tables {
            Tables::Bound(bindings) => bindings,
            Tables::Late { .. } => &[],
        }
    }
}

impl TableDefinition {
    pub fn bindings(&self) -> &[Binding] {
        self.query.as_deref().map_or(&[], StoredQuery::bindings)
    }

    /// A column that this view reads and that `table` lacks, or has with another type.
    pub fn misses_in(&self, table: &Self) -> Option<&Column> {
        let is_kept = |column: &Column| {
            let now = table.position(column.id);
            now.is_some_and(|at| table.columns[at].column.sql_type == column.sql_type)
        };
        let bindings = self
            .bindings()
            .iter()
            .filter(|binding| binding.relation == table.id);
        bindings
            .flat_map(|binding| {
                binding
                    .columns
                    .iter()
                    .filter(|column| binding.used.contains(&column.id))
            })
            .find(|column| !is_kept(column))
    }
}
