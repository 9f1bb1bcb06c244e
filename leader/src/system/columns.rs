//! The tables of `pg_internal` that list columns and keys.

use slipher_common::array::Array;
use slipher_common::encoding::ColumnEncoding;
use slipher_common::table::Generated;
use slipher_common::types::SqlType;
use slipher_functions::digits;

use super::Viewer;
use super::design::{ListedColumn, columns_of};
use super::types::type_name;
use super::values::{Values, booleans, integers, names, remarks, signed, written};
use crate::catalog::{Distribution, Key, KeyKind, TableColumn, TableDefinition, Tables};

/// Redshift's `attencodingtype` for each. `None` leaves the choice to each block.
pub const ENCODINGS: [(u32, Option<ColumnEncoding>); 14] = [
    (0, Some(ColumnEncoding::Raw)),
    (1, Some(ColumnEncoding::ByteDict)),
    (2, Some(ColumnEncoding::Delta)),
    (3, Some(ColumnEncoding::Lzo)),
    (4, Some(ColumnEncoding::RunLength)),
    (5, Some(ColumnEncoding::Delta32k)),
    (7, Some(ColumnEncoding::Text255)),
    (15, Some(ColumnEncoding::Mostly8)),
    (16, Some(ColumnEncoding::Mostly16)),
    (17, Some(ColumnEncoding::Mostly32)),
    (18, Some(ColumnEncoding::Text32k)),
    (19, Some(ColumnEncoding::Zstd)),
    (20, Some(ColumnEncoding::Az64)),
    (21, None),
];

pub fn declared(viewer: &Viewer) -> Vec<Values> {
    described(viewer, &columns_of(&viewer.listed_relations()))
}

/// Those that the late-binding views of the session's database have as things stand.
pub fn late(viewer: &Viewer) -> Vec<Values> {
    let views = viewer.relations().into_iter().filter_map(|(schema, view)| {
        let is_late = matches!(
            view.definition.query.as_deref()?.tables,
            Tables::Late { .. }
        );
        let bound = is_late.then(|| (viewer.bind_late)(&view.definition))??;
        let entries = bound
            .columns
            .iter()
            .map(|column| TableColumn::new(&column.name, column.sql_type));
        Some((schema, &view.definition, Vec::from_iter(entries)))
    });
    let views = Vec::from_iter(views);
    let columns = views.iter().flat_map(|&(schema, table, ref entries)| {
        (0..)
            .zip(entries)
            .map(move |(position, entry)| ListedColumn {
                schema,
                table,
                position,
                entry,
            })
    });
    described(viewer, &Vec::from_iter(columns))
}

fn described(viewer: &Viewer, columns: &[ListedColumn]) -> Vec<Values> {
    let all = || columns.iter();
    let types = || all().map(|it| it.entry.column.sql_type);
    let encoding = |it: &ListedColumn| {
        let known = ENCODINGS
            .iter()
            .find(|known| known.1 == it.entry.encoding && it.table.kind.has_segments());
        known.map_or(0, |known| known.0)
    };
    let has_fraction = |it| {
        matches!(
            it,
            SqlType::Time | SqlType::TimeTz | SqlType::Timestamp | SqlType::TimestampTz
        )
    };
    let mut values = Vec::from(viewer.places(all().map(|it| it.schema)));
    values.extend([
        integers("relation_id", all().map(|it| it.table.id.0)),
        names("table_name", all().map(|it| &it.table.name)),
        booleans("is_external", all().map(|it| it.table.external.is_some())),
        booleans(
            "is_accessible",
            all().map(|it| viewer.has_any_right(it.table)),
        ),
        integers("place", all().map(|it| it.position + 1)),
        names("column_name", all().map(|it| &it.entry.column.name)),
        integers("type_id", types().map(|it| it.identity().0)),
        signed("type_size", types().map(|it| it.identity().1)),
        signed("type_modifier", types().map(|it| it.identity().2)),
        names("type_name", types().map(type_name)),
        written("full_type", types()),
        integers("max_length", types().map(length)),
        integers("digits", types().map(|it| Some(precision(it)?.0))),
        integers("radix", types().map(|it| Some(precision(it)?.1))),
        integers("scale", types().map(|it| Some(u32::from(digits(it)?.1)))),
        integers(
            "second_digits",
            types().map(|it| has_fraction(it).then_some(6)),
        ),
        booleans("not_null", all().map(|it| it.entry.column.not_null)),
        remarks("column_default", all().map(default_text)),
        integers("encoding", all().map(encoding)),
        booleans(
            "is_dist_key",
            all().map(|it| it.table.distribution == Distribution::Key(it.entry.column.id)),
        ),
        signed(
            "sort_place",
            all().map(|it| it.table.place_in_sort_key(it.entry.column.id)),
        ),
        remarks("column_remarks", all().map(|it| it.entry.comment.as_ref())),
    ]);
    values
}

/// Tools find an IDENTITY column by Redshift's spelling of its default.
fn default_text(it: &ListedColumn) -> Option<String> {
    let identity = it.entry.identity.map(|identity| {
        let function = match identity.generated {
            Generated::Always => "\"identity\"",
            Generated::ByDefault => "default_identity",
        };
        format!(
            "{function}({}, {}, '{},{}'::text)",
            it.table.id.0, it.position, identity.values.seed, identity.values.step
        )
    });
    identity.or_else(|| it.entry.default.clone())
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

struct ListedKey<'a> {
    table: &'a TableDefinition,
    key: &'a Key,
    /// For a foreign key, the table that it references and the places of the columns there.
    parent: Option<(&'a TableDefinition, Vec<u32>)>,
}

/// Those of the session's database.
fn listed_keys<'a>(viewer: &Viewer<'a>) -> Vec<ListedKey<'a>> {
    let parent = |key: &Key| {
        let KeyKind::Foreign { table, referenced } = &key.kind else {
            return None;
        };
        let parent = &viewer.snapshot.tables.get(table)?.definition;
        Some((parent, parent.places(referenced)))
    };
    let tables = viewer
        .all_relations()
        .filter(|(schema, _)| viewer.is_in_reach(schema))
        .map(|it| &it.1.definition);
    tables
        .flat_map(|table| {
            table.keys.iter().map(move |key| ListedKey {
                table,
                key,
                parent: parent(key),
            })
        })
        .collect()
}

pub fn keys(viewer: &Viewer) -> Vec<Values> {
    let keys = listed_keys(viewer);
    let all = || keys.iter();
    let kinds = all().map(|it| match it.key.kind {
        KeyKind::Primary => "p",
        KeyKind::Unique => "u",
        KeyKind::Foreign { .. } => "f",
    });
    let places = || all().map(|it| it.table.places(&it.key.columns));
    let parent_key = |it: &ListedKey| {
        let (parent, places) = it.parent.as_ref()?;
        let has_the_columns = |key: &&Key| {
            key.columns.len() == places.len()
                && parent
                    .places(&key.columns)
                    .iter()
                    .all(|place| places.contains(place))
        };
        Some(
            parent
                .keys
                .iter()
                .filter(|key| key.has_index())
                .find(has_the_columns)?
                .id,
        )
    };
    vec![
        integers("key_id", all().map(|it| it.key.id)),
        integers("relation_id", all().map(|it| it.table.id.0)),
        integers("key_schema_id", all().map(|it| it.table.schema.0)),
        names("key_name", all().map(|it| &it.key.name)),
        names("key_kind", kinds),
        integers("width", all().map(|it| it.key.columns.len() as u32)),
        written("places", places().map(Array::text_of)),
        written(
            "place_vector",
            places().map(|it| Vec::from_iter(it.iter().map(u32::to_string)).join(" ")),
        ),
        integers(
            "parent_id",
            all().map(|it| Some(it.parent.as_ref()?.0.id.0)),
        ),
        integers("parent_key_id", all().map(parent_key)),
        remarks(
            "parent_places",
            all().map(|it| Some(Array::text_of(&it.parent.as_ref()?.1))),
        ),
        remarks("key_remarks", all().map(|it| it.key.comment.as_ref())),
    ]
}

pub fn of_keys(viewer: &Viewer) -> Vec<Values> {
    let keys = listed_keys(viewer);
    let rows = Vec::from_iter(keys.iter().flat_map(|it| {
        (0..)
            .zip(it.table.names(&it.key.columns))
            .map(move |(at, name)| (it, at, name))
    }));
    let parent_columns = rows.iter().map(|&(it, at, _): &(_, usize, _)| {
        let (parent, places) = it.parent.as_ref()?;
        Some(
            &parent
                .columns
                .get(*places.get(at)? as usize - 1)?
                .column
                .name,
        )
    });
    vec![
        integers("key_id", rows.iter().map(|row| row.0.key.id)),
        integers("place_in_key", rows.iter().map(|row| row.1 as u32 + 1)),
        names("column_name", rows.iter().map(|row| row.2)),
        remarks("parent_column", parent_columns),
    ]
}
