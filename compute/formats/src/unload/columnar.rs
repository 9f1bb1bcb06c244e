//! Writes rows as Parquet. SUPER values and intervals, which it has no type for, go as text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use slipher_common::types::SqlType;
use slipher_common::unload::UnloadSpec;
use slipher_common::{Result, SqlError};

use super::text::text_of;

pub struct ParquetEncoder {
    writer: ArrowWriter<Vec<u8>>,
    schema: SchemaRef,
}

fn goes_as_text(sql_type: SqlType) -> bool {
    matches!(
        sql_type,
        SqlType::Super | SqlType::Interval | SqlType::IntervalTo(_)
    )
}

impl ParquetEncoder {
    pub fn new(spec: &UnloadSpec, row_group_bytes: u64) -> Result<Self> {
        let fields = spec.written.iter().map(|&position| {
            let (name, sql_type) = &spec.columns[position];
            Field::new(
                name,
                if goes_as_text(*sql_type) {
                    DataType::Utf8View
                } else {
                    sql_type.arrow_type()
                },
                true,
            )
        });
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_bytes(Some(row_group_bytes as usize));
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let writer = ArrowWriter::try_new_with_options(Vec::new(), Arc::clone(&schema), options);
        Ok(Self {
            writer: writer.map_err(SqlError::internal)?,
            schema,
        })
    }

    /// Returns the bytes of any row group that the rows complete.
    pub fn encode(&mut self, spec: &UnloadSpec, rows: &RecordBatch) -> Result<Vec<u8>> {
        let column = |&position: &usize| -> Result<ArrayRef> {
            let (array, sql_type) = (rows.column(position), spec.columns[position].1);
            if !goes_as_text(sql_type) {
                return Ok(cast(array, &sql_type.arrow_type())?);
            }
            let writer = text_of(spec, rows, position)?;
            let text = |row| {
                let mut text = Vec::new();
                writer.write(row, &mut text);
                String::from_utf8_lossy(&text).into_owned()
            };
            Ok(Arc::new(StringViewArray::from_iter(
                (0..array.len()).map(|row| array.is_valid(row).then(|| text(row))),
            )))
        };
        let batch = RecordBatch::try_new(
            Arc::clone(&self.schema),
            spec.written.iter().map(column).collect::<Result<_>>()?,
        )?;
        self.writer.write(&batch).map_err(SqlError::internal)?;
        Ok(std::mem::take(self.writer.inner_mut()))
    }

    /// Roughly, the size of the file if it ended now.
    pub fn bytes(&self) -> u64 {
        (self.writer.bytes_written() + self.writer.in_progress_size()) as u64
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        self.writer.into_inner().map_err(SqlError::internal)
    }
}
