//! The system tables that show slices and what they hold.

use slipher_common::ids::SliceId;
use slipher_common::types::SqlType;

use super::Viewer;
use super::values::{Values, bigints, integers, names, texts};
use crate::catalog::{Distribution, Table};
use crate::cluster::SliceMap;

pub fn stv_slices(Viewer { map, .. }: &Viewer) -> Vec<Values> {
    let rows: Vec<_> = (map.nodes.iter())
        .flat_map(|node| {
            (0_u32..)
                .zip(&node.slices)
                .map(|(local, slice)| (node.id, slice, local))
        })
        .collect();
    vec![
        integers("node", rows.iter().map(|row| u32::from(row.0.0))),
        integers("slice", rows.iter().map(|row| u32::from(row.1.0))),
        integers("localslice", rows.iter().map(|row| row.2)),
        texts("type", SqlType::Char(1), rows.iter().map(|_| Some("D"))),
    ]
}

/// One table on one slice.
pub(super) struct Share<'a> {
    table: &'a Table,
    slice: SliceId,
    /// Deleted ones too.
    rows: u64,
    sorted_rows: u64,
    pub blocks: u64,
    pub bytes: u64,
    has_deletes: bool,
}

/// One for each slice. A node's copy of a DISTSTYLE ALL segment shows on its first slice.
pub(super) fn shares_of<'a>(table: &'a Table, map: &SliceMap) -> Vec<Share<'a>> {
    let empty = |slice| Share {
        table,
        slice,
        rows: 0,
        sorted_rows: 0,
        blocks: 0,
        bytes: 0,
        has_deletes: false,
    };
    let mut shares = Vec::from_iter(map.slices().into_iter().map(empty));
    let (first_slices, unsorted) = (map.first_slices(), table.arrangement().unsorted);
    for (key, segment) in &table.segments {
        let is_sorted = !table.definition.sort_key.is_empty() && !unsorted.contains(key);
        for slice in segment
            .file
            .id
            .slice
            .as_ref()
            .map_or(&first_slices[..], std::slice::from_ref)
        {
            let share = &mut shares[usize::from(slice.among(map.slice_count()).0)];
            share.rows += segment.file.rows;
            share.sorted_rows += if is_sorted { segment.file.rows } else { 0 };
            share.blocks += u64::from(segment.file.blocks);
            share.bytes += segment.file.bytes;
            share.has_deletes |= segment.deleted_rows > 0;
        }
    }
    shares
}

pub fn stv_tbl_perm(viewer: &Viewer) -> Vec<Values> {
    let Viewer { snapshot, map, .. } = viewer;
    let tables = snapshot
        .tables
        .values()
        .filter(|table| table.definition.kind.has_segments() && viewer.may_read(table));
    let shares = Vec::from_iter(tables.flat_map(|table| shares_of(table, map)));
    let shares = || shares.iter();
    let schema = |share: &Share| snapshot.schemas.get(&share.table.definition.schema);
    let database = |share: &Share| schema(share).map_or(0, |schema| schema.database.0);
    let is_temporary = |share: &Share| schema(share).is_some_and(|schema| schema.temporary);
    vec![
        integers("slice", shares().map(|share| u32::from(share.slice.0))),
        integers("id", shares().map(|share| share.table.definition.id.0)),
        names("name", shares().map(|share| &*share.table.definition.name)),
        bigints("rows", shares().map(|share| share.rows)),
        bigints("sorted_rows", shares().map(|share| share.sorted_rows)),
        integers("temp", shares().map(|share| u32::from(is_temporary(share)))),
        integers("db_id", shares().map(database)),
        integers("insert_pristine", shares().map(|_| 0_u32)),
        integers(
            "delete_pristine",
            shares().map(|share| u32::from(!share.has_deletes)),
        ),
        integers(
            "backup",
            shares().map(|share| u32::from(share.table.definition.backup)),
        ),
        integers(
            "dist_style",
            shares().map(|share| dist_style_code(share.table)),
        ),
        bigints("block_count", shares().map(|share| share.blocks)),
    ]
}

pub(super) fn dist_style_code(table: &Table) -> u32 {
    match table.definition.distribution {
        Distribution::Even => 0,
        Distribution::Key(_) => 1,
        Distribution::All => 8,
        Distribution::Auto if table.is_replicated() => 10,
        Distribution::Auto => 11,
    }
}
