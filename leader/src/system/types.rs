//! Types and words, as PostgreSQL's catalog knows them.

use slipher_common::lexicon::RESERVED_WORDS;
use slipher_common::types::{SqlType, oid};
use slipher_sql::limits::MAX_ARRAY_ROWS;

use super::Viewer;
use super::values::{Values, integers, names, signed};

struct Type {
    oid: u32,
    name: &'static str,
    /// As FORMAT_TYPE gives it.
    sql_name: &'static str,
    /// In bytes, or negative if it varies.
    size: i16,
    category: &'static str,
    /// The OID of its array type, or 0.
    array: u32,
}

const fn of(
    oid: u32,
    name: &'static str,
    sql_name: &'static str,
    size: i16,
    category: &'static str,
    array: u32,
) -> Type {
    Type {
        oid,
        name,
        sql_name,
        size,
        category,
        array,
    }
}

#[rustfmt::skip]
const TYPES: &[Type] = &[
    of(oid::BOOL, "bool", "boolean", 1, "B", 1000),
    of(oid::BYTEA, "bytea", "bytea", -1, "U", 1001),
    of(oid::LETTER, "char", "\"char\"", 1, "S", 1002),
    of(oid::NAME, "name", "name", 128, "S", 1003),
    of(oid::INT8, "int8", "bigint", 8, "N", 1016),
    of(oid::INT2, "int2", "smallint", 2, "N", 1005),
    of(oid::INT4, "int4", "integer", 4, "N", 1007),
    of(24, "regproc", "regproc", 4, "N", 0),
    of(oid::TEXT, "text", "text", -1, "S", 1009),
    of(oid::OID, "oid", "oid", 4, "N", 1028),
    of(oid::FLOAT4, "float4", "real", 4, "N", 1021),
    of(oid::FLOAT8, "float8", "double precision", 8, "N", 1022),
    of(oid::UNKNOWN, "unknown", "unknown", -2, "X", 0),
    of(oid::BPCHAR, "bpchar", "character", -1, "S", 1014),
    of(oid::VARCHAR, "varchar", "character varying", -1, "S", 1015),
    of(oid::DATE, "date", "date", 4, "D", 1182),
    of(oid::TIME, "time", "time without time zone", 8, "D", 1183),
    of(oid::TIMESTAMP, "timestamp", "timestamp without time zone", 8, "D", 1115),
    of(oid::TIMESTAMPTZ, "timestamptz", "timestamp with time zone", 8, "D", 1185),
    of(oid::INTERVAL, "interval", "interval", 16, "T", 1187),
    of(oid::TIMETZ, "timetz", "time with time zone", 12, "D", 1270),
    of(oid::NUMERIC, "numeric", "numeric", -1, "N", 1231),
    of(2205, "regclass", "regclass", 4, "N", 0),
    of(2206, "regtype", "regtype", 4, "N", 0),
    of(2279, "trigger", "trigger", 4, "P", 0),
    of(oid::SUPER, "super", "super", -1, "U", 0),
    of(oid::VARBYTE, "varbyte", "binary varying", -1, "U", 0),
];

pub fn type_named(name: &str) -> Option<u32> {
    Some(TYPES.iter().find(|known| known.name == name)?.oid)
}

/// Without its length or precision.
pub fn type_name(sql_type: SqlType) -> String {
    let full = sql_type.to_string();
    full.split('(').next().unwrap_or_default().to_owned()
}

/// The inverse of [`SqlType::identity`].
pub fn format_type(id: u32, modifier: i64) -> String {
    let Some(known) = TYPES
        .iter()
        .find(|known| known.oid == id || (known.array == id && id != 0))
    else {
        return if id == 0 { "-" } else { "???" }.to_owned();
    };
    let size = match (known.oid, modifier - 4) {
        (oid::NUMERIC, digits @ 0..) => format!("({},{})", digits >> 16, digits & 0xffff),
        (oid::BPCHAR | oid::VARCHAR | oid::VARBYTE, bytes @ 0..) => format!("({bytes})"),
        _ => String::new(),
    };
    format!(
        "{}{size}{}",
        known.sql_name,
        if known.oid == id { "" } else { "[]" }
    )
}

pub fn types(_: &Viewer) -> Vec<Values> {
    vec![
        integers("id", TYPES.iter().map(|it| it.oid)),
        names("name", TYPES.iter().map(|it| it.name)),
        signed("size", TYPES.iter().map(|it| it.size)),
        names("category", TYPES.iter().map(|it| it.category)),
        integers("array_id", TYPES.iter().map(|it| it.array)),
    ]
}

/// An array is expanded by a join with these.
pub fn positions(_: &Viewer) -> Vec<Values> {
    vec![integers("position", 1..=MAX_ARRAY_ROWS as u32)]
}

pub fn keywords(_: &Viewer) -> Vec<Values> {
    let words = || RESERVED_WORDS.split(' ');
    vec![
        names("word", words()),
        names("catcode", words().map(|_| "R")),
        names("catdesc", words().map(|_| "reserved")),
    ]
}
