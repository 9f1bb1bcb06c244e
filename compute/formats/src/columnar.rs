//! Parquet. Columns map by position.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, new_empty_array};
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use bytes::Bytes;
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use parquet::arrow::ParquetRecordBatchStreamBuilder;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::basic::Type as PhysicalType;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use slipher_common::files::FileReader;
use slipher_common::load::{FileRead, Rejection, failed_at};
use slipher_common::table::{Column, schema_of};
use slipher_common::{Result, SqlError, SqlState};

use crate::assign::assign;
use crate::text::error_code;
use crate::{Batches, LoadLog, batch_rows, showing};

/// Most footers fit, so they take one request.
const FOOTER_GUESS_BYTES: usize = 64 << 10;

pub async fn read_piece(
    file: FileReader,
    piece: Range<u64>,
    columns: Vec<Column>,
    log: Arc<LoadLog>,
) -> Result<Batches> {
    let (name, size) = (file.name().to_owned(), file.size());
    let mut source = Source(file);
    let metadata = source.metadata().await;
    let metadata = metadata.map_err(|error| unreadable(&name, error))?;
    check_schema(&name, metadata.schema(), &columns)?;

    let groups = metadata.metadata().row_groups();
    let group_bytes = Vec::from_iter(groups.iter().map(|group| group.compressed_size()));
    let chosen = groups_in(&group_bytes, size, &piece);
    let rows_before = groups[..chosen.start].iter().map(|group| group.num_rows());
    let rows = groups[chosen.clone()].iter().map(|group| group.num_rows());
    let lines = rows.fold(0, i64::saturating_add).cast_unsigned();
    log.end(FileRead {
        lines,
        ..log.begin(&name, &piece, size)
    });
    let mut converter = Converter {
        name: name.clone(),
        schema: schema_of(&columns).into(),
        next_row: rows_before.fold(1, i64::saturating_add),
        columns,
    };
    let batches = ParquetRecordBatchStreamBuilder::new_with_metadata(source, metadata)
        .with_row_groups(chosen.collect())
        .with_batch_size(batch_rows(converter.columns.len()))
        .build()
        .map_err(|error| unreadable(&name, error))?;
    let batches = batches
        .map(move |batch| converter.convert(&batch.map_err(|error| unreadable(&name, error))?))
        .map_err(move |error| log.fatal(error));
    Ok(batches.boxed())
}

/// The row groups whose middle lies in `piece`. It goes by their sizes, not their stated
/// offsets, so that each is in exactly one piece whatever a writer put in the footer.
fn groups_in(group_bytes: &[i64], file_size: u64, piece: &Range<u64>) -> Range<usize> {
    let mut start = 0u64;
    let middles = Vec::from_iter(group_bytes.iter().map(|&bytes| {
        let bytes = u64::try_from(bytes).unwrap_or(0);
        let middle = start.saturating_add(bytes / 2);
        start = start.saturating_add(bytes);
        middle.min(file_size.saturating_sub(1))
    }));
    let before = |position| middles.partition_point(|&middle| middle < position);
    before(piece.start)..before(piece.end)
}

fn check_schema(name: &str, schema: &Schema, columns: &[Column]) -> Result<()> {
    const BY_POSITION: &str = "Columns map by position. List the table's in the file's order.";
    if schema.fields().len() != columns.len() {
        let (found, expected) = (schema.fields().len(), columns.len());
        let message = format!("expected {expected} columns, found {found}");
        let error = SqlError::new(SqlState::BadCopyFileFormat, message);
        return Err(failed_at(name, error.hint(BY_POSITION)));
    }
    for (field, column) in schema.fields().iter().zip(columns) {
        assign(&new_empty_array(field.data_type()), column).map_err(|error| {
            let detail = format!("The file's column there is \"{}\".", field.name());
            let place = format!("{name}, column \"{}\"", column.name);
            failed_at(place, error.detail(detail).hint(BY_POSITION))
        })?;
    }
    Ok(())
}

struct Converter {
    name: String,
    columns: Vec<Column>,
    schema: SchemaRef,
    /// The file's rows count from 1.
    next_row: i64,
}

impl Converter {
    fn convert(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let pairs = batch.columns().iter().zip(&self.columns);
        let arrays = pairs.map(|(array, column)| {
            assign(array, column).map_err(|error| self.locate(array, column, error))
        });
        let arrays = arrays.collect::<Result<_>>()?;
        self.next_row = self.next_row.saturating_add(batch.num_rows() as i64);
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), arrays)?)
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
        let row = self.next_row.saturating_add(row as i64);
        let rejection = Rejection {
            file: self.name.clone(),
            line: row.cast_unsigned(),
            column: Some((column.name.clone(), column.sql_type)),
            raw_value: Rejection::raw(value.as_deref().unwrap_or_default().as_bytes()),
            code: error_code(error.state, column.sql_type),
            reason: error.message.clone(),
            ..Rejection::default()
        };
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

fn unreadable(name: &str, error: ParquetError) -> SqlError {
    if let ParquetError::External(cause) = &error
        && let Some(ours) = cause.downcast_ref::<SqlError>()
    {
        return ours.clone();
    }
    let error = SqlError::new(SqlState::BadCopyFileFormat, "not a valid Parquet file")
        .detail(error.to_string())
        .hint("Every file under the prefix is read as Parquet.");
    failed_at(name, error)
}

struct Source(FileReader);

impl Source {
    /// The file's metadata, with the Arrow types to decode its columns into.
    async fn metadata(&mut self) -> Result<ArrowReaderMetadata, ParquetError> {
        let stored = ArrowReaderMetadata::load_async(self, ArrowReaderOptions::new()).await?;
        let stored_types = stored.parquet_schema().root_schema().get_fields();
        let fields = stored.schema().fields().iter().zip(stored_types);
        let fields = fields.map(|(field, stored)| -> FieldRef {
            let is_int96 =
                stored.is_primitive() && stored.get_physical_type() == PhysicalType::INT96;
            let data_type = match field.data_type() {
                DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
                // In the default nanoseconds, years past 2262 wrap around without an error.
                DataType::Timestamp(_, zone) if is_int96 => {
                    DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
                }
                other => other.clone(),
            };
            field.as_ref().clone().with_data_type(data_type).into()
        });
        let schema = Schema::new(Vec::from_iter(fields));
        let options = ArrowReaderOptions::new().with_schema(schema.into());
        ArrowReaderMetadata::try_new(Arc::clone(stored.metadata()), options)
    }

    fn read(&self, range: Range<u64>) -> impl Future<Output = Result<Bytes, ParquetError>> {
        let read = self.0.read(range);
        read.map_err(|error| ParquetError::External(Box::new(error)))
    }
}

impl AsyncFileReader for Source {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        self.read(range).boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        const READS_IN_FLIGHT: usize = 16;
        async move {
            let mut chunks = Vec::with_capacity(ranges.len());
            for ranges in ranges.chunks(READS_IN_FLIGHT) {
                let reads = Vec::from_iter(ranges.iter().map(|range| self.read(range.clone())));
                chunks.extend(try_join_all(reads).await?);
            }
            Ok(chunks)
        }
        .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        let size = self.0.size();
        ParquetMetaDataReader::new()
            .with_arrow_reader_options(options)
            .with_prefetch_hint(Some(FOOTER_GUESS_BYTES))
            .load_and_finish(self, size)
            .map_ok(Arc::new)
            .boxed()
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{
        Date32Array, Decimal128Array, Float64Array, Int64Array, ListArray, StringArray, UInt64Array,
    };
    use arrow::datatypes::Int64Type;
    use parquet::arrow::ArrowWriter;
    use parquet::data_type::{Int96, Int96Type};
    use parquet::file::properties::WriterProperties;
    use parquet::file::writer::SerializedFileWriter;
    use parquet::schema::parser::parse_message_type;
    use slipher_common::load::FileFormat::Parquet;
    use slipher_common::types::SqlType::{self, BigInt, Char, Date, Integer, SmallInt, Timestamp};

    use super::*;
    use crate::testing::{columns, load_file};

    /// The ids from 32,700 to 32,799 and a name for each, in row groups of 16.
    fn file() -> Vec<u8> {
        let ids = Int64Array::from_iter_values(32_700..32_800);
        let names = StringArray::from_iter((0..100).map(|row| (row != 40).then_some("ab ")));
        let arrays: [(_, ArrayRef); 2] = [("id", Arc::new(ids)), ("name", Arc::new(names))];
        let batch = RecordBatch::try_from_iter(arrays).unwrap();
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some(16));
        let writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build()));
        let mut writer = writer.unwrap();
        writer.write(&batch).unwrap();
        writer.into_inner().unwrap()
    }

    #[test]
    fn any_split_reads_each_row_group_once() {
        let (file, columns) = (file(), columns(&[Integer, Char(2)]));
        let name = |row| if row == 40 { "NULL" } else { "ab" };
        let expected =
            Vec::from_iter((0..100).map(|row| format!("{};{}", 32_700 + row, name(row))));
        for cut in (1..file.len() as u64 / 2).step_by(97) {
            let rows = load_file(&file, &Parquet, &columns, &[cut, 2 * cut]);
            assert_eq!(rows.unwrap(), expected);
        }
    }

    #[test]
    fn errors_name_the_row_and_the_column() {
        let error = |columns: &[Column]| load_file(&file(), &Parquet, columns, &[500]).unwrap_err();
        let overflow = error(&columns(&[SmallInt, Char(2)]));
        assert_eq!(overflow.state.code(), "22003");
        assert!(overflow.message.contains("input, row 69, column \"a\""));
        assert!(overflow.message.contains("32768"));

        let mut not_null = columns(&[Integer, Char(2)]);
        not_null[1].not_null = true;
        assert!(error(&not_null).message.contains("row 41, column \"b\""));
        assert_eq!(error(&columns(&[Integer])).state.code(), "22P04");
        assert_eq!(error(&columns(&[Date, Char(2)])).state.code(), "42846");
        let text = load_file(b"1|2\n", &Parquet, &not_null, &[]).unwrap_err();
        assert_eq!(text.state.code(), "22P04");
    }

    fn load_one(array: impl Array + 'static, to: SqlType) -> Result<Vec<String>> {
        let batch = RecordBatch::try_from_iter([("v", Arc::new(array) as ArrayRef)]).unwrap();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        load_file(
            &writer.into_inner().unwrap(),
            &Parquet,
            &columns(&[to]),
            &[],
        )
    }

    #[test]
    fn values_load_as_their_text_would() {
        let money = SqlType::Decimal {
            precision: 5,
            scale: 2,
        };
        let floats = |values: [f64; 2]| Float64Array::from(values.to_vec());
        let strings = |values: [&str; 2]| StringArray::from(values.to_vec());
        let thousandths = |values: [i128; 2]| {
            Decimal128Array::from(values.to_vec())
                .with_precision_and_scale(9, 3)
                .unwrap()
        };
        for rows in [
            load_one(thousandths([-7468, 290]), money),
            load_one(floats([-7.468, 0.29]), money),
            load_one(strings(["-7.468", "0.29"]), money),
        ] {
            assert_eq!(rows.unwrap(), ["-7.46", "0.29"]);
        }
        for (rows, code) in [
            (load_one(thousandths([1000, 1700]), Integer), "22P02"),
            (load_one(floats([1.0, -1.7]), Integer), "22P02"),
            (load_one(strings(["1", "1.7"]), Integer), "22P02"),
            (load_one(thousandths([0, 1_000_000]), money), "22003"),
            (load_one(strings(["a", "a\0b"]), Char(3)), "22021"),
        ] {
            let error = rows.unwrap_err();
            assert_eq!(error.state.code(), code);
            assert!(error.message.contains("row 2"), "{error:?}");
        }
    }

    #[test]
    fn errors_do_not_speak_of_arrow() {
        let list = ListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(1)])]);
        for rows in [
            load_one(list, Integer),
            load_one(Date32Array::from(vec![i32::MAX]), Date),
            load_one(UInt64Array::from(vec![u64::MAX]), BigInt),
        ] {
            let error = format!("{:?}", rows.unwrap_err());
            let leaks = ["Int64", "Date32", "Cast error"];
            assert!(!leaks.iter().any(|leak| error.contains(leak)), "{error}");
        }
    }

    #[test]
    fn int96_timestamps_reach_the_year_9999() {
        const JULIAN_DAY: u32 = 5_373_484;
        let schema = parse_message_type("message m { required int96 at; }").unwrap();
        let writer = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default());
        let mut writer = writer.unwrap();
        let mut group = writer.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        let values = [Int96::from(vec![0, 0, JULIAN_DAY])];
        let written = column.typed::<Int96Type>().write_batch(&values, None, None);
        written.unwrap();
        column.close().unwrap();
        group.close().unwrap();
        let file = writer.into_inner().unwrap();
        let rows = load_file(&file, &Parquet, &columns(&[Timestamp]), &[]);
        assert_eq!(rows.unwrap(), ["9999-12-31T00:00:00"]);
    }
}
