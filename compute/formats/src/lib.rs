//! The files that COPY loads and UNLOAD writes.
//!
//! One slice's share of a load becomes a stream of batches that have the spec's
//! schema. Bad rows go to its [`LoadLog`], which says when they are too many.

mod assign;
mod avro;
mod columnar;
#[cfg(test)]
mod fuzz;
mod log;
#[cfg(test)]
mod testing;
mod text;
mod unload;
mod utf8;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringViewArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use slipher_common::files::Opener;
use slipher_common::load::{Chunk, FileFormat, LoadInput, LoadSpec, Piece};
use slipher_common::table::{Column, schema_of};
use slipher_common::{Result, SqlError, SqlState};
use slipher_functions::cast::{CastKind, cast_array};

pub use self::log::LoadLog;
pub use self::unload::Unloader;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The columns that an input's fields map to, and those of them that are wanted.
#[derive(Clone)]
struct Projection {
    columns: Vec<Column>,
    read: Vec<usize>,
    schema: SchemaRef,
}

impl Projection {
    fn of(spec: &LoadSpec) -> Self {
        Self {
            columns: spec.columns.clone(),
            read: spec.read.clone(),
            schema: schema_of(spec.read.iter().map(|&position| &spec.columns[position])).into(),
        }
    }

    fn wanted(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.read
            .iter()
            .map(|&position| (position, &self.columns[position]))
    }
}

/// There may be no `arrays`.
fn batch_of(schema: &SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(schema),
        arrays,
        &options,
    )?)
}

/// The rows in the log's slice's pieces of the spec's files.
pub fn read_files(spec: Arc<LoadSpec>, log: Arc<LoadLog>) -> Result<Batches> {
    let slice = log.slice();
    let LoadInput::Files { access, s3, pieces } = &spec.input else {
        return Err(SqlError::internal("a load from STDIN has no files"));
    };
    if pieces.iter().all(|(owner, _)| *owner != slice) {
        return Err(SqlError::internal(format!(
            "slice {slice} is not in the load"
        )));
    }
    let opener = Opener::new(access.clone(), s3.clone());
    let streams = stream::try_unfold((opener, 0), move |(mut opener, done)| {
        let (spec, log) = (Arc::clone(&spec), Arc::clone(&log));
        async move {
            log.end_piece();
            let Some(piece) = spec.pieces_of(slice).get(done).filter(|_| !log.is_full()) else {
                return Ok(None);
            };
            let file = opener.open(&piece.file).await?;
            log.begin_piece(file.clone(), piece.size());
            let (bytes, columns) = (piece.bytes.clone(), Projection::of(&spec));
            let batches = match &*spec.format.of_file(&piece.file.name) {
                FileFormat::Text(format) => {
                    text::read_piece(file, bytes, format, columns, log).await?
                }
                FileFormat::Parquet(format) => {
                    columnar::read_piece(file, bytes, *format, columns, log).await?
                }
            };
            Ok::<_, SqlError>(Some((
                with_constants(batches, &spec, piece)?,
                (opener, done + 1),
            )))
        }
    });
    Ok(streams.try_flatten().boxed())
}

fn with_constants(batches: Batches, spec: &LoadSpec, piece: &Piece) -> Result<Batches> {
    let value = |(text, column): (&Option<String>, &Column)| {
        let text: ArrayRef = Arc::new(StringViewArray::from_iter([text.as_deref()]));
        cast_array(&text, column.sql_type, CastKind::Assignment)
    };
    let values = piece.constants.iter().zip(&spec.constants).map(value);
    let (values, schema) = (values.collect::<Result<Vec<_>>>()?, spec.schema().into());
    if values.is_empty() {
        return Ok(batches);
    }
    let widen = move |batch: Result<RecordBatch>| {
        let (_, mut arrays, rows) = batch?.into_parts();
        for value in &values {
            arrays.push(take(value, &UInt32Array::from_value(0, rows), None)?);
        }
        batch_of(&schema, arrays, rows)
    };
    Ok(batches.map(widen).boxed())
}

/// The rows in the chunks of a COPY FROM STDIN that were dealt to one slice.
pub fn read_chunks(
    spec: &LoadSpec,
    chunks: impl Stream<Item = Result<Chunk>> + Send + 'static,
    log: Arc<LoadLog>,
) -> Result<Batches> {
    match &spec.format {
        FileFormat::Text(format) => {
            Ok(text::read_chunks(chunks, format, Projection::of(spec), log))
        }
        FileFormat::Parquet(_) => Err(SqlError::unsupported("COPY of Parquet from STDIN")),
    }
}

/// The rows in a full batch: fewer for a wide table, whose batches would otherwise be huge.
fn batch_rows(columns: usize) -> usize {
    const MAX_ROWS: usize = 8192;
    const MAX_VALUES: usize = 1 << 20;
    (MAX_VALUES / columns.max(1)).clamp(1, MAX_ROWS)
}

/// In any case.
fn is_same_name(a: &str, b: &str) -> bool {
    (a.chars().flat_map(char::to_lowercase)).eq(b.chars().flat_map(char::to_lowercase))
}

#[cold]
fn null_violation(column: &Column) -> SqlError {
    let message = format!(
        "null value in column \"{}\" violates not-null constraint",
        column.name
    );
    SqlError::new(SqlState::NotNullViolation, message)
}

/// Clients would take the NUL for the string's end.
#[cold]
fn nul_in_string() -> SqlError {
    let message = "a string cannot hold the byte 0x00";
    SqlError::new(SqlState::CharacterNotInRepertoire, message)
        .hint("Remove the NUL bytes, or if the text is UTF-16, add ENCODING UTF16.")
}

/// Adds the value to an error's message, unless the message shows it already.
#[cold]
fn showing(value: &[u8], mut error: SqlError) -> SqlError {
    let quoted = format!("\"{}\"", slipher_common::text::parse::excerpt(value));
    if !error.message.contains(&quoted) {
        error.message = format!("{}: {quoted}", error.message);
    }
    error
}
