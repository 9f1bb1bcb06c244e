//! Parquet. A COPY's columns map by position, and an external table's by name.

mod convert;
mod source;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::Schema;
use futures::{FutureExt, StreamExt, TryStreamExt};
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use slipher_common::files::FileReader;
use slipher_common::load::{FileRead, ParquetFormat, RowShape, failed_at};
use slipher_common::table::Column;
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};

use self::convert::Converter;
use self::source::{Source, decoded, unreadable};
use crate::assign::{assign, serialized};
use crate::{Batches, LoadLog, Projection, batch_rows, is_same_name};

pub async fn read_piece(
    file: FileReader,
    piece: Range<u64>,
    format: ParquetFormat,
    projection: Projection,
    log: Arc<LoadLog>,
) -> Result<Batches> {
    let (name, size) = (file.name().to_owned(), file.size());
    let mut source = Source(file);
    let metadata = source.metadata(|position| {
        let sql_type = projection
            .columns
            .get(position)
            .map(|column| column.sql_type);
        format.replacement.is_some() && matches!(sql_type, Some(SqlType::Varchar(_)))
    });
    let metadata = AssertUnwindSafe(metadata).catch_unwind().await;
    let metadata = decoded(&name, metadata)?;
    let sources = find_columns(&name, metadata.schema(), format, &projection)?;
    let mut roots = Vec::from_iter(sources.iter().flatten().copied());
    roots.sort_unstable();
    roots.dedup();
    let mask = ProjectionMask::roots(metadata.parquet_schema(), roots.iter().copied());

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
        sources: Vec::from_iter(
            sources
                .iter()
                .map(|source| roots.binary_search(source.as_ref()?).ok()),
        ),
        format,
        log: Arc::clone(&log),
        next_row: rows_before.fold(1, i64::saturating_add),
        projection,
    };
    let batches = ParquetRecordBatchStreamBuilder::new_with_metadata(source, metadata)
        .with_row_groups(chosen.collect())
        .with_projection(mask)
        .with_batch_size(batch_rows(converter.sources.len()))
        .build()
        .map_err(|error| unreadable(&name, error))?;
    let batches = AssertUnwindSafe(batches)
        .catch_unwind()
        .map(move |batch| converter.convert(&decoded(&name, batch)?))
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

/// For each wanted column, its position in the file, if it is there.
fn find_columns(
    name: &str,
    schema: &Schema,
    ParquetFormat {
        shape, serializes, ..
    }: ParquetFormat,
    projection: &Projection,
) -> Result<Vec<Option<usize>>> {
    let (fields, expected) = (schema.fields(), projection.columns.len());
    let (fits, hint) = match shape {
        RowShape::Loose => (
            true,
            "Columns map by name. Give the table's the type that the file has.",
        ),
        _ => (
            fields.len() == expected || (shape == RowShape::Filled && fields.len() < expected),
            "Columns map by position. List the table's in the file's order. FILLRECORD accepts a file that lacks the last ones.",
        ),
    };
    if !fits {
        let message = format!("expected {expected} columns, found {}", fields.len());
        let error = SqlError::new(SqlState::BadCopyFileFormat, message);
        return Err(failed_at(name, error.hint(hint)));
    }
    let find = |(position, column): (usize, &Column)| {
        let source = match shape {
            RowShape::Loose => (fields.find(&column.name).map(|(at, _)| at)).or_else(|| {
                fields
                    .iter()
                    .position(|field| is_same_name(field.name(), &column.name))
            }),
            RowShape::Exact | RowShape::Filled => Some(position).filter(|&at| at < fields.len()),
        };
        if let Some(field) = source.map(|at| &fields[at]) {
            let (values, is_nested) = (
                new_empty_array(field.data_type()),
                field.data_type().is_nested(),
            );
            let values = if is_nested && serializes {
                serialized(&values)
            } else {
                Ok(values)
            };
            let hint = if is_nested && !serializes {
                "SERIALIZETOJSON loads them into a SUPER or a VARCHAR column."
            } else {
                hint
            };
            values
                .and_then(|values| assign(&values, column))
                .map_err(|error| {
                    let detail = format!("The file's column there is \"{}\".", field.name());
                    let place = format!("{name}, column \"{}\"", column.name);
                    failed_at(place, error.detail(detail).hint(hint))
                })?;
        }
        Ok(source)
    };
    projection.wanted().map(find).collect()
}
