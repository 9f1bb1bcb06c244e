//! Delete bitmaps: which rows of a segment are gone.
//!
//! One statement's bitmaps on one slice share a file, so that they share a sync. Each is a format
//! version and then a Roaring bitmap in its portable form. The catalog holds its place and checksum.
//! The file ends with a checksum of all that comes before, so a copy can be checked by itself.

use std::fs::File;
use std::path::Path;

pub use roaring::RoaringBitmap as RowSet;
use slipher_common::ids::FileId;
use slipher_common::table::DeleteBitmap;
use slipher_common::{Result, SqlError};
use xxhash_rust::xxh3::xxh3_64;

use crate::encoding::input::{Damaged, Input, Parsed, ensure};
use crate::segment::{read_at, read_error};

const FORMAT_VERSION: u32 = 1;

/// Adds `rows` to `contents`, the bytes of `file`. Equal sets give equal bytes.
pub fn append_deletes(
    mut rows: RowSet,
    file: FileId,
    contents: &mut Vec<u8>,
) -> Result<DeleteBitmap> {
    let offset = contents.len();
    rows.remove_run_compression();
    rows.optimize();
    contents.extend(FORMAT_VERSION.to_le_bytes());
    rows.serialize_into(&mut *contents)
        .map_err(SqlError::internal)?;
    Ok(DeleteBitmap {
        file,
        offset: offset as u64,
        bytes: (contents.len() - offset) as u32,
        checksum: xxh3_64(&contents[offset..]),
    })
}

/// Ends the file.
pub fn seal_deletes(contents: &mut Vec<u8>) {
    contents.extend(xxh3_64(contents).to_le_bytes());
}

pub(crate) fn verify_deletes(path: &Path, file: FileId) -> Result<()> {
    let contents = std::fs::read(path).map_err(|cause| read_error(file, cause))?;
    let is_whole = (contents.split_last_chunk())
        .is_some_and(|(bitmaps, seal)| xxh3_64(bitmaps) == u64::from_le_bytes(*seal));
    ensure(is_whole, "it fails its checksum").map_err(|damage| damage.in_file(file))
}

pub fn read_deletes(path: &Path, bitmap: DeleteBitmap) -> Result<RowSet> {
    let stored = File::open(path)
        .and_then(|handle| read_at(&handle, bitmap.offset, bitmap.bytes as usize))
        .map_err(|cause| read_error(bitmap.file, cause))?;
    parse(&stored, bitmap.checksum).map_err(|damage| damage.in_file(bitmap.file))
}

fn parse(stored: &[u8], checksum: u64) -> Parsed<RowSet> {
    ensure(xxh3_64(stored) == checksum, "a bitmap fails its checksum")?;
    let mut input = Input(stored);
    let version = u32::from_le_bytes(input.array()?);
    ensure(version == FORMAT_VERSION, "its format version is unknown")?;
    RowSet::deserialize_from(input.0).map_err(|_| Damaged("a bitmap is malformed"))
}
