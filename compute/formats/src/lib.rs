//! The files that COPY loads and UNLOAD writes.
//!
//! One slice's share of a load becomes a stream of batches that have the schema of the spec's
//! columns. Bad rows go to its [`LoadLog`], which says when they are too many.

mod assign;
mod columnar;
mod log;
#[cfg(test)]
mod testing;
mod text;
mod unload;

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use slipher_common::files::Opener;
use slipher_common::load::{Chunk, FileFormat, LoadInput, LoadSpec};
use slipher_common::table::Column;
use slipher_common::{Result, SqlError, SqlState};

pub use self::log::LoadLog;
pub use self::unload::Unloader;

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// The rows in the log's slice's pieces of the spec's files.
pub fn read_files(spec: Arc<LoadSpec>, log: Arc<LoadLog>) -> Result<Batches> {
    let slice = log.slice();
    let LoadInput::Files { access, s3, pieces } = &spec.input else {
        return Err(SqlError::internal("a load from STDIN has no files"));
    };
    let share = pieces.iter().find(|(owner, _)| *owner == slice);
    let (_, pieces) =
        share.ok_or_else(|| SqlError::internal(format!("slice {slice} is not in the load")))?;
    let opener = Opener::new(access.clone(), s3.clone());
    let state = (opener, pieces.clone().into_iter());
    let streams = stream::try_unfold(state, move |(mut opener, mut pieces)| {
        let (spec, log) = (Arc::clone(&spec), Arc::clone(&log));
        async move {
            let Some(piece) = pieces.next().filter(|_| !log.is_full()) else {
                return Ok(None);
            };
            let file = opener.open(&piece.file).await?;
            let columns = spec.columns.clone();
            let batches = match &spec.format {
                FileFormat::Text(format) => {
                    text::read_piece(file, piece.bytes, format, columns, log).await?
                }
                FileFormat::Parquet => {
                    columnar::read_piece(file, piece.bytes, columns, log).await?
                }
            };
            Ok::<_, SqlError>(Some((batches, (opener, pieces))))
        }
    });
    Ok(streams.try_flatten().boxed())
}

/// The rows in the chunks of a COPY FROM STDIN that were dealt to one slice.
pub fn read_chunks(
    spec: &LoadSpec,
    chunks: impl Stream<Item = Result<Chunk>> + Send + 'static,
    log: Arc<LoadLog>,
) -> Result<Batches> {
    match &spec.format {
        FileFormat::Text(format) => {
            Ok(text::read_chunks(chunks, format, spec.columns.clone(), log))
        }
        FileFormat::Parquet => Err(SqlError::unsupported("COPY of Parquet from STDIN")),
    }
}

/// The rows in a full batch: fewer for a wide table, whose batches would otherwise be huge.
fn batch_rows(columns: usize) -> usize {
    const MAX_ROWS: usize = 8192;
    const MAX_VALUES: usize = 1 << 20;
    (MAX_VALUES / columns.max(1)).clamp(1, MAX_ROWS)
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
