//! The names of result columns.
//!
//! SQL lets names repeat, as in `SELECT a, a`, and DataFusion does not. So each select item gets
//! a label, which is its name and its position. Where a query becomes a table, the names return.

use sqlparser::ast::{DataType, Expr, ObjectName, Select, SelectItem, TrimWhereField, Value};

use crate::data_type;
use crate::statement::TableName;

const SEPARATOR: char = '\u{1f}';

pub(super) fn label(name: &str, position: usize) -> String {
    format!("{name}{SEPARATOR}{position}")
}

/// The name in a label. Any other text is a name as it stands.
pub(crate) fn unlabelled(label: &str) -> &str {
    label.split(SEPARATOR).next().unwrap_or(label)
}

/// The label of each item, or `None` for a wildcard.
pub(super) fn labels(select: &Select) -> Vec<Option<String>> {
    let name = |item: &SelectItem, position| match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(label(&alias.value, position)),
        SelectItem::UnnamedExpr(expr) => Some(label(implied(expr).unwrap_or("?column?"), position)),
        _ => None,
    };
    select
        .projection
        .iter()
        .zip(1..)
        .map(|(item, position)| name(item, position))
        .collect()
}

pub(crate) fn last_part(name: &ObjectName) -> &str {
    name.0
        .last()
        .and_then(|part| part.as_ident())
        .map_or("", |ident| &ident.value)
}

pub(crate) fn name_of(name: &ObjectName) -> TableName {
    table_name(
        name.0
            .iter()
            .filter_map(|part| Some(part.as_ident()?.value.as_str())),
    )
}

pub(super) fn table_name<'a>(parts: impl DoubleEndedIterator<Item = &'a str>) -> TableName {
    let mut parts = parts.rev().map(str::to_owned);
    TableName {
        table: parts.next().unwrap_or_default(),
        schema: parts.next(),
        database: parts.next(),
    }
}

/// The name of an item that has no alias.
fn implied(expr: &Expr) -> Option<&str> {
    inherited(expr).or(match expr {
        Expr::Nested(inner) => return implied(inner),
        Expr::Cast { data_type, .. }
        | Expr::Convert {
            data_type: Some(data_type),
            ..
        } => type_name(data_type),
        Expr::TypedString(literal) => type_name(&literal.data_type),
        Expr::Interval(_) => Some("interval"),
        Expr::Array(_) => Some("array"),
        Expr::Case { .. } => Some("case"),
        Expr::Value(value) if matches!(value.value, Value::Boolean(_)) => Some("bool"),
        _ => None,
    })
}

/// The name of a column or a function, which shows through casts.
fn inherited(expr: &Expr) -> Option<&str> {
    Some(match expr {
        Expr::Nested(inner)
        | Expr::Cast { expr: inner, .. }
        | Expr::Convert { expr: inner, .. } => {
            return inherited(inner);
        }
        Expr::Identifier(name) if name.value == "sysdate" && name.quote_style.is_none() => {
            "timestamp"
        }
        Expr::Identifier(name) => &name.value,
        Expr::CompoundIdentifier(parts) => &parts.last()?.value,
        Expr::CompoundFieldAccess { .. } | Expr::JsonAccess { .. } => {
            return super::paths::last_attribute(expr).unwrap_or_else(inherited);
        }
        Expr::Function(function) => match last_part(&function.name) {
            "approximate count" => "count",
            "current_date" => "date",
            "current_time" => "timetz",
            "current_timestamp" => "timestamptz",
            "localtime" => "time",
            "localtimestamp" => "timestamp",
            "dateadd" => "date_add",
            "datediff" => "date_diff",
            "date_part" | "datepart" => "pgdate_part",
            "decode" => "case",
            "isnull" | "nvl" => "coalesce",
            name => name,
        },
        Expr::Extract { .. } => "date_part",
        Expr::AtTimeZone { .. } => "timezone",
        Expr::Ceil { .. } => "ceil",
        Expr::Floor { .. } => "floor",
        Expr::Position { .. } => "position",
        Expr::Substring {
            shorthand: true, ..
        } => "substr",
        Expr::Substring { .. } => "substring",
        Expr::Trim { trim_where, .. } => trim_function(*trim_where),
        _ => return None,
    })
}

pub(super) fn trim_function(side: Option<TrimWhereField>) -> &'static str {
    match side {
        Some(TrimWhereField::Leading) => "ltrim",
        Some(TrimWhereField::Trailing) => "rtrim",
        Some(TrimWhereField::Both) | None => "btrim",
    }
}

fn type_name(data_type: &DataType) -> Option<&str> {
    match data_type {
        DataType::Text => Some("text"),
        DataType::Regclass => Some("regclass"),
        DataType::Custom(name, _) if data_type::CatalogType::of(data_type).is_some() => {
            Some(last_part(name))
        }
        other => data_type::sql_type(other).ok().map(data_type::short_name),
    }
}
