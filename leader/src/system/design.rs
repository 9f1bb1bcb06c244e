//! The system tables that show how each table is designed, and what has come of that.

use std::sync::Arc;

use datafusion::logical_expr::TableSource;
use slipher_common::Result;
use slipher_common::encoding::ColumnEncoding;
use slipher_common::types::SqlType;
use slipher_sql::Context;

use super::blocks::{COLUMN_BYTES, over_blocks};
use super::storage::{Share, shares_of};
use super::values::{
    Values, bigints, booleans, integers, names, ratios, remarks, signed, timestamps,
};
use super::{Listed, Viewer};
use crate::catalog::{Distribution, Kind, Schema, SortStyle, Table, TableColumn, TableDefinition};

pub(super) struct ListedColumn<'a> {
    pub schema: &'a Schema,
    pub table: &'a TableDefinition,
    pub position: u32,
    pub entry: &'a TableColumn,
}

pub(super) fn columns_of<'a>(relations: &[Listed<'a>]) -> Vec<ListedColumn<'a>> {
    let columns = relations.iter().flat_map(|&(schema, table)| {
        let table = &table.definition;
        ((0..).zip(&table.columns)).map(move |(position, entry)| ListedColumn {
            schema,
            table,
            position,
            entry,
        })
    });
    columns.collect()
}

pub(super) fn encoding_name(entry: &TableColumn) -> &'static str {
    ColumnEncoding::catalog_name(entry.encoding)
}

pub fn pg_table_def(viewer: &Viewer) -> Vec<Values> {
    let mut relations = viewer.relations();
    relations
        .retain(|(schema, _)| viewer.search_path.contains(&schema.id) && schema.external.is_none());
    let columns = columns_of(&relations);
    let all = || columns.iter();
    let types = Vec::from_iter(all().map(|it| it.entry.column.sql_type.to_string()));
    let encoding = |it: &ListedColumn| match it.table.kind {
        Kind::View | Kind::External => "none",
        Kind::Table | Kind::MaterializedView => encoding_name(it.entry),
    };
    vec![
        names("schemaname", all().map(|it| &*it.schema.name)),
        names("tablename", all().map(|it| &*it.table.name)),
        names("column", all().map(|it| &*it.entry.column.name)),
        names("type", types.iter().map(String::as_str)),
        names("encoding", all().map(encoding)),
        booleans(
            "distkey",
            all().map(|it| it.table.distribution == Distribution::Key(it.entry.column.id)),
        ),
        signed(
            "sortkey",
            all().map(|it| it.table.place_in_sort_key(it.entry.column.id)),
        ),
        booleans("notnull", all().map(|it| it.entry.column.not_null)),
    ]
}

fn dist_style(table: &Table) -> String {
    match table.definition.distribution {
        Distribution::Even => "EVEN".to_owned(),
        Distribution::Key(column) => format!("KEY({})", table.definition.names(&[column]).concat()),
        Distribution::All => "ALL".to_owned(),
        Distribution::Auto if table.is_replicated() => "AUTO(ALL)".to_owned(),
        Distribution::Auto => "AUTO(EVEN)".to_owned(),
    }
}

fn sort_key(table: &TableDefinition) -> Option<String> {
    match (table.sort_style, table.names(&table.sort_key).first()) {
        (SortStyle::Interleaved, _) => Some("INTERLEAVED".to_owned()),
        (SortStyle::Compound, first) => first.map(|&name| name.to_owned()),
        (SortStyle::Auto, Some(name)) => Some(format!("AUTO(SORTKEY({name}))")),
        (SortStyle::Auto, None) => Some("AUTO(SORTKEY)".to_owned()),
    }
}

fn encoded(table: &TableDefinition) -> &'static str {
    let all_have = |encoding| table.columns.iter().all(|entry| entry.encoding == encoding);
    match (all_have(None), all_have(Some(ColumnEncoding::Raw))) {
        (true, _) => "Y, AUTO(ENCODE)",
        (false, true) => "N",
        (false, false) => "Y",
    }
}

fn max_varchar(table: &TableDefinition) -> u32 {
    let lengths = table
        .columns
        .iter()
        .filter_map(|entry| match entry.column.sql_type {
            SqlType::Varchar(bytes) => Some(bytes),
            _ => None,
        });
    lengths.max().unwrap_or(0)
}

pub fn svv_table_info(viewer: &Viewer, binder: &Context) -> Result<Arc<dyn TableSource>> {
    let mut listed = viewer.tables();
    listed.retain(|(_, table)| !table.segments.is_empty());
    let tables = || listed.iter().map(|(_, table)| &***table);
    let definitions = || tables().map(|table| &table.definition);
    let shares = Vec::from_iter(tables().map(|table| shares_of(table, viewer.map)));
    let styles = Vec::from_iter(tables().map(dist_style));
    let keys = Vec::from_iter(definitions().map(sort_key));
    let leading = |table: &TableDefinition| table.position(*table.sort_key.first()?);
    let unsorted = |table: &Table| match table.definition.sort_key[..] {
        [] => (0, 0),
        _ => (
            100 * table.unsorted_rows(&table.arrangement()),
            table.stored_rows(),
        ),
    };
    // An empty slice counts as one with a hundredth of the fullest's rows.
    let skew = |table: &Table| match (
        table.definition.distribution,
        table.extremes(viewer.map.slice_count()),
    ) {
        (Distribution::Key(_), (_, 0)) => (100, 1),
        (Distribution::Key(_), rows) => rows,
        _ => (0, 0),
    };
    let total = |name, of: fn(&Share) -> u64| {
        bigints(name, shares.iter().map(|it| it.iter().map(of).sum()))
    };
    let disk_bytes = viewer.cluster.disk_bytes();
    let known = vec![
        names("database", tables().map(|_| &*viewer.database.name)),
        names("schema", listed.iter().map(|(schema, _)| &*schema.name)),
        integers("table_id", definitions().map(|table| table.id.0)),
        names("table", definitions().map(|table| &*table.name)),
        names("encoded", definitions().map(encoded)),
        remarks("diststyle", styles.iter().map(|style| Some(&**style))),
        remarks("sortkey1", keys.iter().map(Option::as_deref)),
        integers("max_varchar", definitions().map(max_varchar)),
        remarks(
            "sortkey1_enc",
            definitions().map(|table| Some(encoding_name(&table.columns[leading(table)?]))),
        ),
        integers(
            "sortkey_num",
            definitions().map(|table| table.sort_key.len() as u32),
        ),
        total("size", |share| share.blocks),
        total("table_bytes", |share| share.bytes),
        ratios("unsorted", tables().map(unsorted)),
        ratios(
            "stats_off",
            tables().map(|table| (100 * table.stale_rows, table.rows() + table.stale_rows)),
        ),
        bigints("tbl_rows", tables().map(Table::stored_rows)),
        ratios("skew_rows", tables().map(skew)),
        bigints("estimated_visible_rows", tables().map(Table::rows)),
        timestamps("create_time", tables().map(|table| table.created_micros)),
        integers(
            "key_place",
            definitions().map(|table| leading(table).map(|at| at as u32)),
        ),
    ];
    let sql = format!(
        r#"SELECT "database", "schema", table_id, "table", encoded, diststyle, sortkey1, max_varchar,
            sortkey1_enc, sortkey_num, size,
            (100 * table_bytes::FLOAT8 / nullif({disk_bytes}, 0))::DECIMAL(10,4) AS pct_used, 0::BIGINT AS "empty", unsorted,
            stats_off, tbl_rows, key_skew AS skew_sortkey1, skew_rows, estimated_visible_rows,
            NULL::VARCHAR AS risk_event, NULL::DECIMAL(12,2) AS vacuum_sort_benefit, create_time
        FROM known LEFT JOIN (
            SELECT tbl, (max(CASE WHEN col <> key_place THEN stored_bytes END)::FLOAT8
                / max(CASE WHEN col = key_place THEN stored_bytes END))::DECIMAL(19,2) AS key_skew
            FROM ({COLUMN_BYTES}) sizes JOIN known ON tbl = table_id GROUP BY tbl
        ) skews ON tbl = table_id"#
    );
    listed.retain(|(_, table)| !table.definition.sort_key.is_empty());
    over_blocks(binder, &sql, &listed, known)
}
