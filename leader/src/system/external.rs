//! The `svv_external_*` tables. They speak of formats and types in Hive's words, as Spectrum does.

use std::collections::BTreeMap;

use serde_json::json;
use slipher_common::load::{Credentials, ExternalLayout};
use slipher_common::types::SqlType;

use super::Viewer;
use super::values::{Values, integers, names, written};
use crate::catalog::{External, ExternalSchema, Schema, Table};

/// The `eskind` of a schema that is FROM DATA CATALOG.
const DATA_CATALOG: u32 = 1;

type ListedTable<'a> = (&'a Schema, &'a Table, &'a External);

fn external_schemas<'a>(viewer: &Viewer<'a>) -> Vec<(&'a Schema, &'a ExternalSchema)> {
    let schemas = viewer
        .snapshot
        .schemas
        .values()
        .filter(|schema| viewer.is_in_reach(schema) && viewer.rights.may_use(schema.id.0));
    schemas
        .filter_map(|schema| Some((schema, schema.external.as_ref()?)))
        .collect()
}

fn external_tables<'a>(viewer: &Viewer<'a>) -> Vec<ListedTable<'a>> {
    let relations = viewer.relations().into_iter();
    relations
        .filter_map(|(schema, table)| {
            Some((schema, &**table, table.definition.external.as_deref()?))
        })
        .collect()
}

pub fn schemas(viewer: &Viewer) -> Vec<Values> {
    let all = external_schemas(viewer);
    let options = all.iter().map(|(_, external)| {
        let mut options = json!({});
        if let Credentials::Role(role) = &external.access.credentials {
            options["IAM_ROLE"] = json!(role);
        }
        if let Some(region) = &external.access.region {
            options["REGION"] = json!(region);
        }
        options
    });
    vec![
        integers("esoid", all.iter().map(|it| it.0.id.0)),
        integers("eskind", all.iter().map(|_| DATA_CATALOG)),
        names("schemaname", all.iter().map(|it| &*it.0.name)),
        integers(
            "esowner",
            all.iter()
                .map(|it| viewer.rights.access.owner_of(it.0.id.0).0),
        ),
        written("databasename", all.iter().map(|it| &it.1.database)),
        written("esoptions", options),
    ]
}

pub fn databases(viewer: &Viewer) -> Vec<Values> {
    let mut all = external_schemas(viewer);
    all.sort_by_key(|it| &it.1.database);
    all.dedup_by_key(|it| &it.1.database);
    vec![
        integers("eskind", all.iter().map(|_| DATA_CATALOG)),
        written("databasename", all.iter().map(|it| &it.1.database)),
    ]
}

fn identifying<'a>(rows: impl Iterator<Item = &'a ListedTable<'a>> + Clone) -> Vec<Values> {
    vec![
        names("schemaname", rows.clone().map(|it| &*it.0.name)),
        names("tablename", rows.map(|it| &*it.1.definition.name)),
    ]
}

fn formats<'a>(rows: impl Iterator<Item = &'a External> + Clone) -> [Values; 6] {
    let classes = |at: usize| rows.clone().map(move |it| classes_of(it.format.layout)[at]);
    let serde_parameters = rows
        .clone()
        .map(|it| json!(serde_properties(it.format.layout)));
    [
        written("input_format", classes(0)),
        written("output_format", classes(1)),
        written("serialization_lib", classes(2)),
        written("serde_parameters", serde_parameters),
        integers("compressed", rows.clone().map(|_| 0_u32)),
        written(
            "parameters",
            rows.clone().map(|it| json!(it.format.properties)),
        ),
    ]
}

pub(super) fn serde_properties(layout: ExternalLayout) -> BTreeMap<&'static str, String> {
    let properties = match layout {
        ExternalLayout::Delimited {
            delimiter,
            escapes: false,
        } => vec![("field.delim", delimiter)],
        ExternalLayout::Delimited {
            delimiter,
            escapes: true,
        } => vec![("field.delim", delimiter), ("escape.delim", b'\\')],
        ExternalLayout::Csv { delimiter, quote } => {
            vec![("separatorChar", delimiter), ("quoteChar", quote)]
        }
        ExternalLayout::Json | ExternalLayout::Avro | ExternalLayout::Parquet => Vec::new(),
    };
    properties
        .into_iter()
        .map(|(name, byte)| (name, char::from(byte).to_string()))
        .collect()
}

/// Those for input, for output and for rows.
pub(super) fn classes_of(layout: ExternalLayout) -> [&'static str; 3] {
    let text = |rows| {
        [
            "org.apache.hadoop.mapred.TextInputFormat",
            "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
            rows,
        ]
    };
    match layout {
        ExternalLayout::Delimited { .. } => {
            text("org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe")
        }
        ExternalLayout::Csv { .. } => text("org.apache.hadoop.hive.serde2.OpenCSVSerde"),
        ExternalLayout::Json => text("org.openx.data.jsonserde.JsonSerDe"),
        ExternalLayout::Avro => [
            "org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat",
            "org.apache.hadoop.hive.ql.io.avro.AvroContainerOutputFormat",
            "org.apache.hadoop.hive.serde2.avro.AvroSerDe",
        ],
        ExternalLayout::Parquet => [
            "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
            "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
            "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
        ],
    }
}

pub fn tables(viewer: &Viewer) -> Vec<Values> {
    let all = external_tables(viewer);
    let mut columns = identifying(all.iter());
    columns.push(names("tabletype", all.iter().map(|_| "TABLE")));
    columns.push(written("location", all.iter().map(|it| &it.2.location)));
    columns.extend(formats(all.iter().map(|it| it.2)));
    columns
}

pub fn partitions(viewer: &Viewer) -> Vec<Values> {
    let tables = external_tables(viewer);
    let all = Vec::from_iter(
        tables
            .iter()
            .flat_map(|table| table.1.partitions.iter().map(move |it| (table, it))),
    );
    let mut columns = identifying(all.iter().map(|it| it.0));
    columns.push(written("values", all.iter().map(|(_, (key, _))| key)));
    columns.push(written(
        "location",
        all.iter().map(|(_, (_, it))| &it.location),
    ));
    columns.extend(formats(all.iter().map(|it| it.0.2)));
    columns
}

pub fn columns(viewer: &Viewer) -> Vec<Values> {
    let tables = external_tables(viewer);
    let all = tables.iter().flat_map(|table| {
        (1..)
            .zip(&table.1.definition.columns)
            .map(move |(place, entry)| (table, place, &entry.column))
    });
    let all: Vec<(_, u32, _)> = all.collect();
    let part_keys = all.iter().map(|(table, place, _)| {
        place.saturating_sub(table.1.definition.split_columns().0.len() as u32)
    });
    let mut columns = identifying(all.iter().map(|it| it.0));
    columns.extend([
        names("columnname", all.iter().map(|it| &*it.2.name)),
        written(
            "external_type",
            all.iter().map(|it| hive_type(it.2.sql_type)),
        ),
        integers("columnnum", all.iter().map(|it| it.1)),
        integers("part_key", part_keys),
        names("is_nullable", all.iter().map(|_| "true")),
    ]);
    columns
}

fn hive_type(sql_type: SqlType) -> String {
    match sql_type {
        SqlType::Integer => "int".to_owned(),
        SqlType::Real => "float".to_owned(),
        SqlType::Double => "double".to_owned(),
        SqlType::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
        SqlType::Char(bytes) => format!("char({bytes})"),
        SqlType::Varchar(bytes) => format!("varchar({bytes})"),
        SqlType::Timestamp => "timestamp".to_owned(),
        other => other.to_string(),
    }
}
