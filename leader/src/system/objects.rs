//! The system tables that list a database's relations and their columns.

use slipher_common::types::SqlType;
use slipher_functions::digits;

use super::Viewer;
use super::values::{Values, integers, names, remarks};
use crate::catalog::{Kind, Schema, TableColumn, TableDefinition};

fn relations<'a>(viewer: &Viewer<'a>) -> Vec<(&'a Schema, &'a TableDefinition)> {
    let relations = viewer.relations().into_iter();
    relations
        .map(|(schema, table)| (schema, &table.definition))
        .collect()
}

fn identifying<'a>(
    viewer: &Viewer,
    rows: impl Iterator<Item = (&'a Schema, &'a TableDefinition)> + Clone,
) -> Vec<Values> {
    vec![
        names(
            "table_catalog",
            rows.clone().map(|_| &*viewer.database.name),
        ),
        names(
            "table_schema",
            rows.clone().map(|(schema, _)| &*schema.name),
        ),
        names("table_name", rows.map(|(_, table)| &*table.name)),
    ]
}

pub fn svv_tables(viewer: &Viewer) -> Vec<Values> {
    let rows = relations(viewer);
    let kind = |(schema, table): &(&Schema, &TableDefinition)| match table.kind {
        Kind::View | Kind::MaterializedView => "VIEW",
        Kind::Table if schema.temporary => "LOCAL TEMPORARY",
        Kind::Table => "BASE TABLE",
    };
    let mut columns = identifying(viewer, rows.iter().copied());
    columns.push(names("table_type", rows.iter().map(kind)));
    columns.push(remarks(
        "remarks",
        rows.iter().map(|(_, table)| table.comment.as_deref()),
    ));
    columns
}

pub fn svv_columns(viewer: &Viewer) -> Vec<Values> {
    let rows: Vec<(_, u32, &TableColumn)> = (relations(viewer).into_iter())
        .flat_map(|relation| {
            (1..)
                .zip(&relation.1.columns)
                .map(move |(place, entry)| (relation, place, entry))
        })
        .collect();
    let entries = || rows.iter().map(|row| row.2);
    let by_type = |name, value: fn(SqlType) -> Option<u32>| {
        integers(name, entries().map(|entry| value(entry.column.sql_type)))
    };
    let type_names: Vec<_> = entries()
        .map(|entry| type_name(entry.column.sql_type))
        .collect();
    let mut columns = identifying(viewer, rows.iter().map(|row| row.0));
    columns.extend([
        names("column_name", entries().map(|entry| &*entry.column.name)),
        integers("ordinal_position", rows.iter().map(|row| row.1)),
        remarks(
            "column_default",
            entries().map(|entry| entry.default.as_deref()),
        ),
        names(
            "is_nullable",
            entries().map(|entry| if entry.column.not_null { "NO" } else { "YES" }),
        ),
        names("data_type", type_names.iter().map(String::as_str)),
        by_type("character_maximum_length", length),
        by_type("numeric_precision", |sql_type| Some(precision(sql_type)?.0)),
        by_type("numeric_precision_radix", |sql_type| {
            Some(precision(sql_type)?.1)
        }),
        by_type("numeric_scale", |sql_type| Some(digits(sql_type)?.1.into())),
        by_type("datetime_precision", |sql_type| {
            matches!(
                sql_type,
                SqlType::Time | SqlType::TimeTz | SqlType::Timestamp | SqlType::TimestampTz
            )
            .then_some(6)
        }),
    ]);
    let unused = [
        "interval_type",
        "interval_precision",
        "character_set_catalog",
        "character_set_schema",
        "character_set_name",
        "collation_catalog",
        "collation_schema",
        "collation_name",
        "domain_name",
    ];
    columns.extend(unused.map(|name| remarks(name, entries().map(|_| None))));
    columns.push(remarks(
        "remarks",
        entries().map(|entry| entry.comment.as_deref()),
    ));
    columns
}

/// Without its length or precision.
pub(super) fn type_name(sql_type: SqlType) -> String {
    let full = sql_type.to_string();
    full.split('(').next().unwrap_or_default().to_owned()
}

pub(super) fn length(sql_type: SqlType) -> Option<u32> {
    match sql_type {
        SqlType::Char(bytes) | SqlType::Varchar(bytes) | SqlType::Varbyte(bytes) => Some(bytes),
        _ => None,
    }
}

/// In digits of the radix that comes with it.
fn precision(sql_type: SqlType) -> Option<(u32, u32)> {
    match sql_type {
        SqlType::SmallInt => Some((16, 2)),
        SqlType::Integer => Some((32, 2)),
        SqlType::BigInt => Some((64, 2)),
        SqlType::Real => Some((24, 2)),
        SqlType::Double => Some((53, 2)),
        SqlType::Decimal { precision, .. } => Some((precision.into(), 10)),
        _ => None,
    }
}
