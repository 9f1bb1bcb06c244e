//! What a COPY has to say of its input, for the system tables.

use serde::{Deserialize, Serialize};

use crate::SqlError;
use crate::ids::SliceId;

/// A report lists at most this many rejected rows, as many replacements, and this many pieces of files.
const MAX_REJECTIONS: usize = 1000;
const MAX_FILES: usize = 10_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LoadReport {
    pub files: Vec<FileRead>,
    pub rejections: Vec<Rejection>,
    /// Those that are not listed too.
    pub rejected_rows: u64,
    pub first_error: Option<SqlError>,
    /// Rows that were kept with something else in the place of what could not be read.
    pub replacements: Vec<Rejection>,
    pub replaced_rows: u64,
    /// The id of the COPY JOB that ran it, or 0.
    pub job: u32,
}

/// How far one slice has come with a COPY.
#[derive(Clone, Debug, Default)]
pub struct LoadProgress {
    pub files: u64,
    pub files_done: u64,
    pub current_file: String,
    /// Of the slice's part of that file, and how many of them have been read.
    pub current_bytes: [u64; 2],
    /// As they are stored. Those of STDIN are not known beforehand.
    pub bytes: u64,
    pub bytes_done: u64,
    /// After decompression.
    pub text_bytes: u64,
    pub rows: u64,
}

/// The BIGINT columns in which the nodes list their loads. The current file's name follows.
pub const PROGRESS_COLUMNS: [&str; 13] = [
    "session",
    "query",
    "slice",
    "bytes_to_load",
    "bytes_loaded",
    "bytes_to_load_compressed",
    "bytes_loaded_compressed",
    "lines",
    "num_files",
    "num_files_complete",
    "pct_complete",
    "current_file_bytes",
    "current_file_bytes_loaded",
];

/// What one slice has read of one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileRead {
    pub slice: SliceId,
    pub name: String,
    pub format: String,
    pub offset: u64,
    pub is_partial: bool,
    pub lines: u64,
    pub errors: u64,
}

/// A row that could not be loaded, or not as it was.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    pub slice: SliceId,
    pub file: String,
    pub line: u64,
    /// Its name and type.
    pub column: Option<(String, crate::types::SqlType)>,
    /// Of the value in the line, in bytes.
    pub position: u32,
    pub raw_line: String,
    pub raw_value: String,
    /// As Redshift numbers the cause.
    pub code: u32,
    pub reason: String,
}

impl Rejection {
    /// The start of some input, as text that any client can take.
    pub fn raw(text: &[u8]) -> String {
        const MAX_BYTES: usize = 1024;
        let mut text = String::from_utf8_lossy(&text[..text.len().min(MAX_BYTES + 3)])
            .replace('\0', "\u{fffd}");
        text.truncate(text.floor_char_boundary(MAX_BYTES));
        text
    }
}

impl LoadReport {
    pub fn reject(&mut self, mut error: SqlError) {
        self.merge(Self {
            rejections: Vec::from_iter(error.rejection.take().map(|rejection| *rejection)),
            rejected_rows: 1,
            first_error: Some(error),
            ..Self::default()
        });
    }

    pub fn add_file(&mut self, file: FileRead) {
        let has_room = self.files.len() < MAX_FILES;
        match self.files.last_mut() {
            // The chunks of a client's data.
            Some(last) if last.name == super::STDIN_NAME && last.slice == file.slice => {
                last.lines += file.lines;
                last.errors += file.errors;
            }
            _ if has_room => self.files.push(file),
            _ => {}
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.files.into_iter().for_each(|file| self.add_file(file));
        let room = MAX_REJECTIONS - self.rejections.len();
        self.rejections
            .extend(other.rejections.into_iter().take(room));
        let room = MAX_REJECTIONS - self.replacements.len();
        (self.replacements).extend(other.replacements.into_iter().take(room));
        self.replaced_rows += other.replaced_rows;
        self.rejected_rows += other.rejected_rows;
        self.first_error = self.first_error.take().or(other.first_error);
    }
}
