//! What one slice has read of a load, and the rows that it has rejected.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use slipher_common::files::FileReader;
use slipher_common::ids::SliceId;
use slipher_common::load::{
    Dialect, FileFormat, FileRead, LoadProgress, LoadReport, LoadSpec, Piece, Rejection,
};
use slipher_common::{Result, SqlError};

const MAX_LISTED_REPLACEMENTS: usize = 100;

pub struct LoadLog {
    slice: SliceId,
    format: &'static str,
    max_errors: u64,
    report: Mutex<LoadReport>,
    /// Without the piece that is being read, which is there with its size.
    progress: Mutex<(LoadProgress, Option<(FileReader, u64)>)>,
}

impl LoadLog {
    pub fn new(spec: &LoadSpec, slice: SliceId) -> Arc<Self> {
        let pieces = spec.pieces_of(slice);
        let progress = LoadProgress {
            files: pieces.len() as u64,
            bytes: pieces.iter().map(Piece::size).sum(),
            ..LoadProgress::default()
        };
        Arc::new(Self {
            slice,
            format: match &spec.format {
                FileFormat::Text(text) if text.is_avro => "Avro",
                FileFormat::Text(text) if matches!(text.dialect, Dialect::Json(_)) => "Json",
                FileFormat::Text(_) => "Text",
                FileFormat::Parquet(_) => "Parquet",
            },
            max_errors: spec.max_errors,
            report: Mutex::default(),
            progress: Mutex::new((progress, None)),
        })
    }

    pub fn take_report(&self) -> LoadReport {
        std::mem::take(&mut self.report.lock())
    }

    pub fn slice(&self) -> SliceId {
        self.slice
    }

    pub fn progress(&self) -> LoadProgress {
        let (mut progress, piece) = self.progress.lock().clone();
        if let Some((file, bytes)) = piece {
            // Finding where a piece's rows begin reads some bytes that are not its own.
            progress.current_bytes = [bytes, file.bytes_read().min(bytes)];
            progress.bytes_done += progress.current_bytes[1];
            progress.current_file = file.name().to_owned();
        }
        progress
    }

    pub fn count_rows(&self, rows: usize) {
        self.progress.lock().0.rows += rows as u64;
    }

    pub(crate) fn count_text(&self, bytes: usize) {
        self.progress.lock().0.text_bytes += bytes as u64;
    }

    pub(crate) fn begin_piece(&self, file: FileReader, bytes: u64) {
        self.progress.lock().1 = Some((file, bytes));
    }

    pub(crate) fn end_piece(&self) {
        let (progress, piece) = &mut *self.progress.lock();
        if let Some((_, bytes)) = piece.take() {
            progress.files_done += 1;
            progress.bytes_done += bytes;
        }
    }

    /// Counts a row that is kept with a replacement, and returns whether to list it too.
    pub(crate) fn count_replacement(&self) -> bool {
        let mut report = self.report.lock();
        report.replaced_rows += 1;
        report.replacements.len() < MAX_LISTED_REPLACEMENTS
    }

    pub(crate) fn list_replacement(&self, row: Rejection) {
        let slice = self.slice;
        self.report
            .lock()
            .replacements
            .push(Rejection { slice, ..row });
    }

    /// Then the load is sure to fail. The slice stops reading, but ends as usual, so that its report
    /// reaches the leader.
    pub(crate) fn is_full(&self) -> bool {
        self.report.lock().rejected_rows >= self.max_errors
    }

    /// Fails if the load can spare no row at all.
    pub(crate) fn reject(&self, error: SqlError) -> Result<()> {
        if self.max_errors <= 1 {
            return Err(self.fatal(error));
        }
        self.report.lock().reject(self.fatal(error));
        Ok(())
    }

    /// The error for a row that cannot be passed over.
    pub(crate) fn fatal(&self, mut error: SqlError) -> SqlError {
        error
            .rejection
            .iter_mut()
            .for_each(|row| row.slice = self.slice);
        error
    }

    /// A record of a piece of a file, for the reader to fill in.
    pub(crate) fn begin(&self, name: &str, piece: &Range<u64>, size: u64) -> FileRead {
        FileRead {
            slice: self.slice,
            name: name.to_owned(),
            format: self.format.to_owned(),
            offset: piece.start,
            is_partial: *piece != (0..size),
            lines: 0,
            errors: 0,
        }
    }

    pub(crate) fn end(&self, file: FileRead) {
        self.report.lock().add_file(file);
    }
}
