//! Gives decoded batches their columns' types, and finds the row of a value that does not fit.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray, new_null_array};
use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use slipher_common::load::{ParquetFormat, Rejection, failed_at};
use slipher_common::table::Column;
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};
use slipher_functions::cast::{CastKind, cast_array};
use slipher_functions::sql_type;

use crate::assign::{assign, serialized};
use crate::text::error_code;
use crate::utf8::{invalid_utf8, mend};
use crate::{LoadLog, Projection, batch_of, showing};

pub struct Converter {
    pub name: String,
    pub format: ParquetFormat,
    pub projection: Projection,
    /// For each wanted column, its position in a decoded batch.
    pub sources: Vec<Option<usize>>,
    /// The file's rows count from 1.
    pub next_row: i64,
    pub log: Arc<LoadLog>,
}

impl Converter {
    pub fn convert(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (mut arrays, mut mended_rows) = (Vec::new(), BTreeMap::new());
        for ((_, column), source) in self.projection.wanted().zip(&self.sources) {
            let array = match *source {
                Some(at) => self.adjust(batch.column(at), column, &mut mended_rows)?,
                None => new_null_array(&DataType::Null, batch.num_rows()),
            };
            arrays
                .push(assign(&array, column).map_err(|error| self.locate(&array, column, error))?);
        }
        for (row, column) in mended_rows {
            if self.log.count_replacement() {
                self.log
                    .list_replacement(self.rejection(row, column, &invalid_utf8()));
            }
        }
        self.next_row = self.next_row.saturating_add(batch.num_rows() as i64);
        batch_of(&self.projection.schema, arrays, batch.num_rows())
    }

    /// Replaces invalid characters and cuts long strings, as far as the format says to.
    fn adjust<'a>(
        &self,
        array: &ArrayRef,
        column: &'a Column,
        mended_rows: &mut BTreeMap<usize, &'a Column>,
    ) -> Result<ArrayRef> {
        let ParquetFormat {
            replacement,
            truncates,
            ..
        } = self.format;
        let array = &match array.data_type().is_nested() {
            true => serialized(array).map_err(|error| failed_at(&self.name, error))?,
            false => Arc::clone(array),
        };
        match (sql_type(array.data_type()), column.sql_type) {
            (_, SqlType::Varchar(_))
                if replacement.is_some()
                    && let Some(values) = array.as_binary_view_opt() =>
            {
                let texts = values.iter().enumerate().map(|(row, value)| {
                    let text = mend(value?, replacement);
                    if Some(text.as_bytes()) != value {
                        mended_rows.entry(row).or_insert(column);
                    }
                    Some(text)
                });
                Ok(Arc::new(StringViewArray::from_iter(texts)))
            }
            (Some(SqlType::Varchar(_)), SqlType::Char(_) | SqlType::Varchar(_)) if truncates => {
                cast_array(array, column.sql_type, CastKind::Explicit)
                    .map_err(|error| self.locate(array, column, error))
            }
            _ => Ok(Arc::clone(array)),
        }
    }

    fn rejection(&self, row: usize, column: &Column, error: &SqlError) -> Rejection {
        Rejection {
            file: self.name.clone(),
            line: self.next_row.saturating_add(row as i64).cast_unsigned(),
            column: Some((column.name.clone(), column.sql_type)),
            code: error_code(error.state, column.sql_type),
            reason: error.message.clone(),
            ..Rejection::default()
        }
    }

    #[cold]
    fn locate(&self, array: &ArrayRef, column: &Column, whole: SqlError) -> SqlError {
        let fails = |row| Some((row, assign(&array.slice(row, 1), column).err()?));
        let Some((row, error)) = (0..array.len()).find_map(fails) else {
            return failed_at(&self.name, whole);
        };
        let error = error.detail(format!("The column's type is {}.", column.sql_type));
        // A date far out of range has no text, and is not shown.
        let value = ArrayFormatter::try_new(array, &FormatOptions::new())
            .and_then(|values| values.value(row).try_to_string());
        let rejection = Rejection {
            raw_value: Rejection::raw(value.as_deref().unwrap_or_default().as_bytes()),
            ..self.rejection(row, column, &error)
        };
        let row = rejection.line;
        let error = SqlError {
            rejection: Some(Box::new(rejection)),
            ..error
        };
        let error = match value {
            Ok(value) if error.state != SqlState::NotNullViolation => {
                showing(value.as_bytes(), error)
            }
            _ => error,
        };
        let place = format!("{}, row {row}, column \"{}\"", self.name, column.name);
        failed_at(place, error)
    }
}
