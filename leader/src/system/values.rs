//! Builds a system table column by column.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Decimal128Array, Int32Array, Int64Array, RecordBatch, StringViewArray,
    TimestampMicrosecondArray,
};
use slipher_common::Result;
use slipher_common::ids::ColumnId;
use slipher_common::source::{Relation, RelationColumn};
use slipher_common::table::{Column, schema_of};
use slipher_common::types::{MAX_VARCHAR_BYTES, SqlType};
use slipher_sql::limits::MAX_IDENTIFIER_BYTES;

use crate::plan::Storage;

/// One column of a system table.
pub struct Values {
    name: &'static str,
    sql_type: SqlType,
    array: ArrayRef,
}

pub fn integers(name: &'static str, values: impl Iterator<Item: Into<Option<u32>>>) -> Values {
    let array = Arc::new(Int32Array::from_iter(
        values.map(|value| value.into().map(u32::cast_signed)),
    ));
    Values {
        name,
        sql_type: SqlType::Integer,
        array,
    }
}

pub fn signed(name: &'static str, values: impl Iterator<Item: Into<i32>>) -> Values {
    integers(name, values.map(|value| value.into().cast_unsigned()))
}

pub fn bigints(name: &'static str, values: impl Iterator<Item = u64>) -> Values {
    optional_bigints(name, values.map(Some))
}

pub fn optional_bigints(name: &'static str, values: impl Iterator<Item = Option<u64>>) -> Values {
    let array = Arc::new(Int64Array::from_iter(
        values.map(|value| value.map(u64::cast_signed)),
    ));
    Values {
        name,
        sql_type: SqlType::BigInt,
        array,
    }
}

/// Each is the first number over the second, to two places, or NULL if the second is zero.
pub fn ratios(name: &'static str, values: impl Iterator<Item = (u64, u64)>) -> Values {
    let sql_type = SqlType::Decimal {
        precision: 19,
        scale: 2,
    };
    let hundredths = |(part, whole): (u64, u64)| {
        (200 * i128::from(part) + i128::from(whole)).checked_div(2 * i128::from(whole))
    };
    let array = Decimal128Array::from_iter(values.map(hundredths));
    Values {
        name,
        sql_type,
        array: Arc::new(array.with_data_type(sql_type.arrow_type())),
    }
}

/// From microseconds since 1970, in UTC.
pub fn timestamps(name: &'static str, values: impl Iterator<Item: Into<Option<i64>>>) -> Values {
    Values {
        name,
        sql_type: SqlType::Timestamp,
        array: Arc::new(TimestampMicrosecondArray::from_iter(values.map(Into::into))),
    }
}

pub fn booleans(name: &'static str, values: impl Iterator<Item = bool>) -> Values {
    Values {
        name,
        sql_type: SqlType::Boolean,
        array: Arc::new(BooleanArray::from_iter(values.map(Some))),
    }
}

pub fn texts(
    name: &'static str,
    sql_type: SqlType,
    values: impl Iterator<Item = Option<impl AsRef<str>>>,
) -> Values {
    let array = Arc::new(StringViewArray::from_iter(values));
    Values {
        name,
        sql_type,
        array,
    }
}

pub fn names(name: &'static str, values: impl Iterator<Item: AsRef<str>>) -> Values {
    texts(
        name,
        SqlType::Varchar(MAX_IDENTIFIER_BYTES as u32),
        values.map(Some),
    )
}

pub fn remarks(
    name: &'static str,
    values: impl Iterator<Item = Option<impl AsRef<str>>>,
) -> Values {
    texts(name, SqlType::Varchar(MAX_VARCHAR_BYTES), values)
}

pub fn written(name: &'static str, values: impl Iterator<Item: ToString>) -> Values {
    remarks(name, values.map(|value| Some(value.to_string())))
}

pub fn assemble(name: &str, values: Vec<Values>) -> Result<Relation> {
    let columns: Vec<_> = (0..)
        .zip(&values)
        .map(|(id, values)| RelationColumn {
            column: Column {
                id: ColumnId(id),
                name: values.name.to_owned(),
                sql_type: values.sql_type,
                not_null: false,
            },
            default: None,
            generated: None,
            nulls: 0,
            range: None,
            distinct: values.array.len() as f64,
            trailing_blanks: matches!(values.sql_type, SqlType::Varchar(_)),
        })
        .collect();
    let schema = Arc::new(schema_of(columns.iter().map(|entry| &entry.column)));
    let arrays = values.into_iter().map(|values| values.array).collect();
    let rows = RecordBatch::try_new(Arc::clone(&schema), arrays)?;
    Ok(Relation {
        name: name.to_owned(),
        columns,
        rows: rows.num_rows() as u64,
        dist_key: None,
        is_spread: false,
        replicated: false,
        sort_key: Vec::new(),
        schema,
        storage: Arc::new(Storage::Rows(rows)),
    })
}
