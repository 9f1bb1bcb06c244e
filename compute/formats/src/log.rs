//! What one slice has read of a load, and the rows that it has rejected.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use slipher_common::ids::SliceId;
use slipher_common::load::{Dialect, FileFormat, FileRead, LoadReport, LoadSpec};
use slipher_common::{Result, SqlError};

pub struct LoadLog {
    slice: SliceId,
    format: &'static str,
    max_errors: u64,
    report: Mutex<LoadReport>,
}

impl LoadLog {
    pub fn new(spec: &LoadSpec, slice: SliceId) -> Arc<Self> {
        Arc::new(Self {
            slice,
            format: match &spec.format {
                FileFormat::Text(text) if matches!(text.dialect, Dialect::Json(_)) => "Json",
                FileFormat::Text(_) => "Text",
                FileFormat::Parquet => "Parquet",
            },
            max_errors: spec.max_errors,
            report: Mutex::default(),
        })
    }

    pub fn take_report(&self) -> LoadReport {
        std::mem::take(&mut self.report.lock())
    }

    pub(crate) fn slice(&self) -> SliceId {
        self.slice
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
