//! Immutable column files and their encodings.
//!
//! A *segment* holds some rows of one table, column by column. Its rows are cut into *zones*,
//! the unit of skipping and decoding, which line up across columns. A *block*, the unit of
//! encoding, checksumming and caching, holds a few whole zones of one column.

mod deletes;
mod encoding;
mod segment;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use deletes::{RowSet, append_deletes, read_deletes, seal_deletes};
pub use encoding::{Encoding, Rows};
pub use segment::{
    Block, BlockEntry, Bounds, ColumnIndex, MAX_BLOCK_BYTES, MAX_ZONE_ROWS, OrderKey, Segment,
    SegmentWriter, statistics, trial_sizes,
};
use slipher_common::Result;
use slipher_common::ids::{FileId, FileKind};

/// Checks every byte of the file at `path` against the file's own checksums.
pub fn verify(path: &Path, file: FileId) -> Result<()> {
    match file.kind {
        FileKind::Segment => segment::verify_segment(path, file),
        FileKind::Deletes => deletes::verify_deletes(path, file),
    }
}
