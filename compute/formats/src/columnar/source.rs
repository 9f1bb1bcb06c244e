//! Lets the Parquet library read one of our files, and turns its failures into our errors.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use bytes::Bytes;
use futures::future::{BoxFuture, try_join_all};
use futures::{FutureExt, TryFutureExt};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::basic::{ConvertedType, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::schema::types::{SchemaDescriptor, Type};
use slipher_common::files::FileReader;
use slipher_common::load::failed_at;
use slipher_common::{Result, SqlError, SqlState};

/// Most footers fit, so they take one request.
const FOOTER_GUESS_BYTES: usize = 64 << 10;

pub struct Source(pub FileReader);

impl Source {
    /// The file's metadata, with the Arrow types to decode its columns into. A string column
    /// that `is_unchecked` is decoded as bytes.
    pub async fn metadata(
        &mut self,
        is_unchecked: impl Fn(usize) -> bool,
    ) -> Result<ArrowReaderMetadata, ParquetError> {
        let mut stored = ArrowReaderMetadata::load_async(self, ArrowReaderOptions::new()).await?;
        let root = stored.parquet_schema().root_schema();
        let mut types = root.get_fields().to_vec();
        for (_, stored) in types
            .iter_mut()
            .enumerate()
            .filter(|(at, _)| is_unchecked(*at))
        {
            let info = stored.get_basic_info();
            if info.converted_type() == ConvertedType::UTF8 {
                let bytes = Type::primitive_type_builder(info.name(), PhysicalType::BYTE_ARRAY);
                *stored = bytes.with_repetition(info.repetition()).build()?.into();
            }
        }
        if types != root.get_fields() {
            let root = Type::group_type_builder(root.name())
                .with_fields(types)
                .build()?;
            let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
            let options = options.with_parquet_schema(SchemaDescriptor::new(root.into()).into());
            stored = ArrowReaderMetadata::load_async(self, options).await?;
        }
        let stored_types = stored.parquet_schema().root_schema().get_fields();
        let fields = stored.schema().fields().iter().zip(stored_types);
        let fields = fields.map(|(field, stored)| -> FieldRef {
            let is_int96 =
                stored.is_primitive() && stored.get_physical_type() == PhysicalType::INT96;
            let data_type = match field.data_type() {
                DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
                DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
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

/// The library panics at some kinds of damage.
pub fn decoded<T>(name: &str, outcome: std::thread::Result<Result<T, ParquetError>>) -> Result<T> {
    let damaged = |_| Err(ParquetError::General("its data is damaged".to_owned()));
    outcome
        .unwrap_or_else(damaged)
        .map_err(|error| unreadable(name, error))
}

pub fn unreadable(name: &str, error: ParquetError) -> SqlError {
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
