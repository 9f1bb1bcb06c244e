//! A stored table as a plan sees it: a relation to bind, and then files for each slice to read.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::{Result, internal_datafusion_err};
use slipher_common::ids::{ColumnId, SliceId};
use slipher_common::row_id::RowId;
use slipher_common::source::{Relation, RelationColumn};
use slipher_common::spec::{BlocksSpec, ScanSpec, SegmentRead};
use slipher_common::stats::ColumnStats;
use slipher_common::table::{Column, ColumnSource, Constant, schema_of};
use slipher_common::types::SqlType;

use crate::catalog::{Distribution, External, StoredColumns, Table, TableColumn};
use crate::cluster::SliceMap;

/// What is in [`Relation::storage`].
pub enum Storage {
    Table(Arc<Table>),
    /// A table's deleted rows alone. A segment that counts some and has no bitmap has lost them all.
    Deleted(Arc<Table>),
    /// The blocks of these tables, which the nodes list.
    Blocks(Vec<Arc<Table>>),
    /// The loads that are running, which the nodes list.
    Loads,
    External(Arc<Table>, Arc<External>),
    /// A system table, made on the leader.
    Rows(RecordBatch),
}

impl Storage {
    pub fn of(relation: &Relation) -> Result<&Self> {
        (relation.storage.downcast_ref())
            .ok_or_else(|| internal_datafusion_err!("{} has no storage", relation.name))
    }
}

/// A table as the binder and the optimizer see it.
pub fn relation_of(table: &Arc<Table>) -> Relation {
    relation_as(table, &table.definition.columns)
}

/// The same with other `entries` for its columns. Any whose id the table lacks is NULL.
pub fn relation_as(table: &Arc<Table>, entries: &[TableColumn]) -> Relation {
    let definition = &table.definition;
    let position = |id: &ColumnId| entries.iter().position(|entry| entry.column.id == *id);
    let (rows, no_stats) = (table.rows(), ColumnStats::default());
    let columns = entries.iter().map(|entry| {
        let stats = table.stats.get(&entry.column.id).unwrap_or(&no_stats);
        RelationColumn {
            column: entry.column.clone(),
            default: entry.default.clone(),
            generated: entry.identity.map(|identity| identity.generated),
            nulls: stats.nulls,
            range: stats.range,
            distinct: stats.distinct.estimate().min(rows as f64),
            trailing_blanks: stats.trailing_blanks || !entry.backfill.is_null(),
        }
    });
    let relation = Relation {
        name: definition.name.clone(),
        columns: columns.collect(),
        rows,
        dist_key: match definition.distribution {
            Distribution::Key(column) => position(&column),
            Distribution::Auto | Distribution::Even | Distribution::All => None,
        },
        replicated: table.is_replicated(),
        is_spread: true,
        sort_key: match definition.is_interleaved() {
            true => Vec::new(),
            false => definition.sort_key.iter().map_while(position).collect(),
        },
        schema: schema_of(entries.iter().map(|entry| &entry.column)).into(),
        storage: Arc::new(Storage::Table(Arc::clone(table))),
    };
    match &definition.external {
        Some(external) => as_external(relation, table, external),
        None => relation,
    }
}

/// Nothing is known of the files. Unless its owner says otherwise, the table is taken to be large,
/// so that joins stream it.
fn as_external(mut relation: Relation, table: &Arc<Table>, external: &Arc<External>) -> Relation {
    const ROWS: u64 = 100_000_000;
    const DISTINCT_VALUES: u64 = 1000;
    relation.rows = external.format.rows().ok().flatten().unwrap_or(ROWS).max(1);
    for entry in &mut relation.columns {
        entry.distinct = relation.rows.min(DISTINCT_VALUES) as f64;
        entry.trailing_blanks = matches!(entry.column.sql_type, SqlType::Varchar(_));
    }
    relation.storage = Arc::new(Storage::External(Arc::clone(table), Arc::clone(external)));
    relation
}

/// The same, with [`RowId::column`] after the table's own.
pub fn relation_with_row_ids(table: &Arc<Table>) -> Relation {
    let mut relation = relation_of(table);
    relation.columns.push(RelationColumn {
        column: RowId::column(),
        default: None,
        generated: None,
        nulls: 0,
        range: None,
        distinct: relation.rows as f64,
        trailing_blanks: false,
    });
    relation.schema = schema_of(relation.columns.iter().map(|entry| &entry.column)).into();
    relation
}

/// The fields of a [`ScanSpec`] that name files.
pub struct Reads {
    pub sources: Vec<Vec<ColumnSource>>,
    pub reads: Vec<(SliceId, Vec<SegmentRead>)>,
}

impl Reads {
    /// Shares out a table's segments. One that every node holds is split among each node's slices
    /// if every node wants it, and otherwise among all slices, so that it is read once.
    pub fn of(table: &Table, columns: &[Column], map: &SliceMap, on_every_node: bool) -> Self {
        let teams: Vec<Vec<SliceId>> = if on_every_node {
            map.nodes.iter().map(|node| node.slices.clone()).collect()
        } else {
            vec![map.slices()]
        };
        let entries: HashMap<_, &TableColumn> = (table.definition.columns.iter())
            .map(|entry| (entry.column.id, entry))
            .collect();
        let source = |stored: &StoredColumns, column: &Column| match entries.get(&column.id) {
            Some(entry) => stored.source(entry),
            None if column.id == RowId::COLUMN => ColumnSource::Stored(column.id),
            None => ColumnSource::Constant(Constant::default()),
        };
        let (mut sources, mut known) = (Vec::new(), HashMap::new());
        let mut reads: BTreeMap<SliceId, Vec<SegmentRead>> = BTreeMap::new();
        for (position, segment) in (0..).zip(table.segments.values()) {
            let stored = &segment.columns;
            let sources = *known.entry(stored).or_insert_with(|| {
                sources.push(
                    columns
                        .iter()
                        .map(|column| source(stored, column))
                        .collect(),
                );
                sources.len() as u32 - 1
            });
            let mut share = |team: &[SliceId]| {
                for (part, &slice) in (0..).zip(team) {
                    reads.entry(slice).or_default().push(SegmentRead {
                        file: segment.file,
                        deletes: segment.deletes.clone(),
                        is_inverted: false,
                        position,
                        sources,
                        part,
                        parts: team.len() as u16,
                    });
                }
            };
            match segment.file.id.slice {
                Some(slice) => share(&[slice.among(map.slice_count())]),
                None => teams.iter().for_each(|team| share(team)),
            }
        }
        Self {
            sources,
            reads: reads.into_iter().collect(),
        }
    }

    /// For [`Storage::Deleted`].
    pub fn invert(&mut self, table: &Table) {
        let deleted = Vec::from_iter(table.segments.values().map(|segment| segment.deleted_rows));
        for (_, reads) in &mut self.reads {
            reads.retain(|read| deleted[read.position as usize] > 0);
            reads
                .iter_mut()
                .for_each(|read| read.is_inverted = !read.deletes.is_empty());
        }
    }
}

/// A node's copy of a segment that every node holds is listed by its first slice.
pub fn blocks_of(table: &Table, map: &SliceMap) -> BlocksSpec {
    let definition = &table.definition;
    let columns = Vec::from_iter(definition.columns.iter().map(|entry| entry.column.clone()));
    let Reads { sources, reads } = Reads::of(table, &columns, map, true);
    let unsorted = table.arrangement().unsorted;
    let is_unsorted = |key| definition.sort_key.is_empty() || unsorted.contains(key);
    BlocksSpec {
        table: definition.id,
        scan: ScanSpec {
            table_name: definition.name.clone(),
            columns,
            output: Vec::new(),
            key_filters: Vec::new(),
            sources,
            reads,
        },
        unsorted: table.segments.keys().map(is_unsorted).collect(),
    }
}
