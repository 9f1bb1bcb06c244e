//! The system tables that show blocks. Only the nodes know those, so each is a query that joins
//! their list to what the catalog says.

use std::sync::Arc;

use datafusion::logical_expr::TableSource;
use slipher_common::Result;
use slipher_common::spec::BLOCK_COLUMNS;
use slipher_sql::{Context, Derived, bind_over};

use super::design::{columns_of, encoding_name};
use super::values::{Values, assemble, bigints, integers, names};
use super::{Listed, Viewer};
use crate::plan::Storage;

/// The columns that `stv_blocklist` and `svv_diskusage` share, around `extended_limits`. A block
/// never changes, and is on disk from the start.
const PLACE: &str = "slice::INT AS slice, col::INT AS col, tbl::INT AS tbl, blocknum::INT AS blocknum, num_values::INT AS num_values";
const STATE: &str = "minvalue, maxvalue, file_offset::INT AS sb_pos, 0 AS pinned, 1 AS on_disk, 0 AS modified, \
    0 AS hdr_modified, unsorted::INT AS unsorted, 0 AS tombstone, 0 AS preferred_diskno, is_temporary AS temporary, \
    0 AS newblock";

/// Binds `sql`, in which `blocks` are those of `tables`, and `known` has the given columns.
pub(super) fn over_blocks(
    binder: &Context,
    sql: &str,
    tables: &[Listed],
    known: Vec<Values>,
) -> Result<Arc<dyn TableSource>> {
    let columns = BLOCK_COLUMNS.map(|name| bigints(name, std::iter::empty()));
    let mut blocks = assemble("blocks", columns.into())?;
    let segments = tables.iter().flat_map(|(_, table)| table.segments.values());
    blocks.rows = segments.map(|segment| u64::from(segment.file.blocks)).sum();
    let tables = tables.iter().map(|(_, table)| Arc::clone(table));
    blocks.storage = Arc::new(Storage::Blocks(tables.collect()));
    let known = Arc::new(assemble("catalog", known)?);
    derived(
        binder,
        sql,
        &[("blocks", Arc::new(blocks)), ("known", known)],
    )
}

/// A system table that is a query over `sources`.
pub(super) fn derived(
    binder: &Context,
    sql: &str,
    sources: &[(&str, Arc<dyn TableSource>)],
) -> Result<Arc<dyn TableSource>> {
    let bound = bind_over(binder, sql, sources)?;
    let names = Vec::from_iter(bound.columns.iter().map(|column| column.name.clone()));
    Ok(Arc::new(Derived::new(bound, names)))
}

fn of_all_tables(viewer: &Viewer, binder: &Context, columns: &str) -> Result<Arc<dyn TableSource>> {
    let tables = Vec::from_iter(
        viewer
            .all_relations()
            .filter(|(_, table)| !table.segments.is_empty() && viewer.may_read(table)),
    );
    let all = || tables.iter();
    let known = vec![
        integers("id", all().map(|(_, table)| table.definition.id.0)),
        integers("db_id", all().map(|(schema, _)| schema.database.0)),
        names("name", all().map(|(_, table)| &*table.definition.name)),
        integers(
            "is_temporary",
            all().map(|(schema, _)| u32::from(schema.temporary)),
        ),
    ];
    over_blocks(
        binder,
        &format!("SELECT {columns} FROM blocks JOIN known ON tbl = id"),
        &tables,
        known,
    )
}

pub fn stv_blocklist(viewer: &Viewer, binder: &Context) -> Result<Arc<dyn TableSource>> {
    of_all_tables(
        viewer,
        binder,
        &format!("{PLACE}, 0 AS extended_limits, {STATE}, 0 AS num_readers, 0 AS flags"),
    )
}

pub fn svv_diskusage(viewer: &Viewer, binder: &Context) -> Result<Arc<dyn TableSource>> {
    of_all_tables(viewer, binder, &format!("db_id, name, {PLACE}, {STATE}"))
}

/// Of one copy. Slice 0 has one of each block that every node holds.
pub(super) const COLUMN_BYTES: &str = "SELECT tbl, col, sum(raw_bytes) AS raw_bytes, sum(stored_bytes) AS stored_bytes \
    FROM blocks WHERE shared = 0 OR slice = 0 GROUP BY tbl, col";

pub fn sys_column_storage(viewer: &Viewer, binder: &Context) -> Result<Arc<dyn TableSource>> {
    let tables = viewer.tables();
    let columns = columns_of(&tables);
    let all = || columns.iter();
    let known = vec![
        integers("id", all().map(|it| it.table.id.0)),
        integers("place", all().map(|it| it.position)),
        names("schema_name", all().map(|it| &*it.schema.name)),
        names("table_name", all().map(|it| &*it.table.name)),
        names("column_name", all().map(|it| &*it.entry.column.name)),
        names("encoding", all().map(|it| encoding_name(it.entry))),
    ];
    let sql = format!(
        "SELECT schema_name, table_name, column_name, encoding, coalesce(sizes.raw_bytes, 0) AS raw_bytes, \
         coalesce(sizes.stored_bytes, 0) AS stored_bytes \
         FROM known LEFT JOIN ({COLUMN_BYTES}) sizes ON tbl = id AND col = place"
    );
    over_blocks(binder, &sql, &tables, known)
}
