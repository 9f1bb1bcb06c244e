//! Opens a segment and reads its blocks, trusting no byte until its checksum matches.

use std::fs::File;
use std::io::ErrorKind;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use prost::Message;
use slipher_common::ids::{ColumnId, FileId};
use slipher_common::table::{Column, SegmentFile};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError};
use xxhash_rust::xxh3::xxh3_64;

use super::compressor::inflate;
use super::index::{BlockEntry, ColumnEntry, FOOTER_BYTES, FORMAT_VERSION, Index, Kind, MAGIC};
use super::{Block, Bounds, MAX_ZONE_ROWS, OrderKey};
use crate::encoding::input::{Damaged, Input, Parsed, ensure};

/// A segment's index. It keeps no file open.
pub struct Segment {
    file: SegmentFile,
    path: PathBuf,
    /// The first row of each zone, then the row count.
    zone_starts: Vec<usize>,
    columns: Vec<StoredColumn>,
}

struct StoredColumn {
    id: ColumnId,
    kind: u32,
    blocks: Vec<BlockEntry>,
    /// The first zone of each block, then the zone count.
    block_starts: Vec<usize>,
    bounds: Vec<Bounds>,
}

impl Segment {
    /// Fails unless the file at `path` is the one that `file` describes.
    pub fn open(path: PathBuf, file: SegmentFile) -> Result<Self> {
        let stored = Stored::open(&path, file.id)?;
        Self::parse(stored, path, file).map_err(|damage| damage.in_file(file.id))
    }

    fn parse(stored: Stored, path: PathBuf, file: SegmentFile) -> Parsed<Self> {
        ensure(
            stored.bytes == file.bytes,
            "its size is not the one committed",
        )?;
        ensure(
            stored.checksum == file.checksum,
            "its checksum is not the one committed",
        )?;
        let index = stored.index;
        let fits = |&rows: &u32| (1..=MAX_ZONE_ROWS).contains(&(rows as usize));
        ensure(
            index.zone_rows.iter().all(fits),
            "a zone's size is out of range",
        )?;
        let zones = index.zone_rows.len();
        let zone_starts = starts(index.zone_rows.into_iter());
        ensure(
            zone_starts[zones] as u64 == file.rows,
            "its row count is not the one committed",
        )?;
        let column = |entry: ColumnEntry| {
            let block_starts = starts(entry.blocks.iter().map(|block| block.zones));
            let complete = block_starts.last() == Some(&zones) && entry.zones.len() == zones;
            ensure(complete, "a column's zones do not add up")?;
            Ok(StoredColumn {
                id: ColumnId(entry.id),
                kind: entry.kind,
                blocks: entry.blocks,
                block_starts,
                bounds: entry.zones.iter().map(Bounds::from).collect(),
            })
        };
        let columns = index
            .columns
            .into_iter()
            .map(column)
            .collect::<Parsed<_>>()?;
        Ok(Self {
            file,
            path,
            zone_starts,
            columns,
        })
    }

    pub fn zones(&self) -> usize {
        self.zone_starts.len() - 1
    }

    /// The positions in the segment of a zone's rows.
    pub fn zone_rows(&self, zone: usize) -> Range<usize> {
        self.zone_starts[zone]..self.zone_starts[zone + 1]
    }

    /// Fails unless the segment has a column of this id and type.
    pub fn column(self: &Arc<Self>, column: &Column) -> Result<ColumnIndex> {
        let kind = Kind::of(column.sql_type);
        let position = self
            .columns
            .iter()
            .position(|stored| stored.id == column.id && stored.kind == kind as u32);
        let position = position.ok_or_else(|| {
            let detail = format!(
                "Column \"{}\" of type {} is not in it.",
                column.name, column.sql_type
            );
            Damaged("it lacks a column")
                .in_file(self.file.id)
                .detail(detail)
        })?;
        Ok(ColumnIndex {
            segment: Arc::clone(self),
            position,
            kind,
            sql_type: column.sql_type,
        })
    }

    pub fn memory_bytes(&self) -> usize {
        let column = |column: &StoredColumn| {
            size_of::<StoredColumn>()
                + size_of_val(&column.blocks[..])
                + size_of_val(&column.bounds[..])
        };
        size_of::<Self>() + self.columns.iter().map(column).sum::<usize>()
    }
}

/// A file whose index agrees with its footer.
struct Stored {
    handle: File,
    bytes: u64,
    checksum: u64,
    index: Index,
}

impl Stored {
    fn open(path: &Path, file: FileId) -> Result<Self> {
        let damaged = |damage: Damaged| damage.in_file(file);
        let unreadable = |cause| read_error(file, cause);
        let handle = File::open(path).map_err(unreadable)?;
        let bytes = handle.metadata().map_err(unreadable)?.len();
        let read_before = |end: u64, length: usize| {
            let start = end
                .checked_sub(length as u64)
                .ok_or(damaged(Damaged("it is too short")))?;
            read_at(&handle, start, length).map_err(unreadable)
        };
        let (index_bytes, checksum) =
            parse_footer(&read_before(bytes, FOOTER_BYTES)?).map_err(damaged)?;
        let index = read_before(bytes - FOOTER_BYTES as u64, index_bytes)?;
        ensure(xxh3_64(&index) == checksum, "its index fails its checksum").map_err(damaged)?;
        let index =
            Index::decode(&*index).map_err(|_| damaged(Damaged("its index is malformed")))?;
        Ok(Self {
            handle,
            bytes,
            checksum,
            index,
        })
    }
}

pub fn verify_segment(path: &Path, file: FileId) -> Result<()> {
    let Stored { handle, index, .. } = Stored::open(path, file)?;
    for &entry in index.columns.iter().flat_map(|column| &column.blocks) {
        read_block(&handle, entry, file)?;
    }
    Ok(())
}

/// One column's part of a segment's index.
pub struct ColumnIndex {
    segment: Arc<Segment>,
    position: usize,
    kind: Kind,
    sql_type: SqlType,
}

impl ColumnIndex {
    fn stored(&self) -> &StoredColumn {
        &self.segment.columns[self.position]
    }

    pub fn file(&self) -> SegmentFile {
        self.segment.file
    }

    /// The column's id in the file, and the type that it decodes to.
    pub fn column(&self) -> (ColumnId, SqlType) {
        (self.stored().id, self.sql_type)
    }

    pub fn bounds(&self, zone: usize) -> &Bounds {
        &self.stored().bounds[zone]
    }

    pub fn blocks(&self) -> &[BlockEntry] {
        &self.stored().blocks
    }

    /// The block that holds a zone, and the zone's rows within it.
    pub fn locate(&self, zone: usize) -> (usize, Range<usize>) {
        let block = self
            .stored()
            .block_starts
            .partition_point(|&start| start <= zone)
            - 1;
        let (first, rows) = (self.block_rows(block).start, self.segment.zone_rows(zone));
        (block, rows.start - first..rows.end - first)
    }

    /// The least and greatest value of a block, unless all are NULL.
    pub fn block_range(&self, block: usize) -> Option<(OrderKey, OrderKey)> {
        let StoredColumn {
            block_starts,
            bounds,
            ..
        } = self.stored();
        let zones = &bounds[block_starts[block]..block_starts[block + 1]];
        let ranges = zones.iter().filter_map(|zone| zone.range);
        ranges.reduce(|all, zone| (all.0.min(zone.0), all.1.max(zone.1)))
    }

    pub fn block_rows(&self, block: usize) -> Range<usize> {
        let start = |block: usize| self.segment.zone_starts[self.stored().block_starts[block]];
        start(block)..start(block + 1)
    }

    /// Reads a block from the disk.
    pub fn read_block(&self, block: usize) -> Result<Block> {
        let (entry, file) = (self.stored().blocks[block], self.segment.file.id);
        let handle = File::open(&self.segment.path).map_err(|cause| read_error(file, cause))?;
        let stored = read_block(&handle, entry, file)?;
        let rows = self.block_rows(block).len();
        inflate(stored, entry)
            .and_then(|bytes| {
                Block::parse(&bytes, rows, self.kind, self.sql_type.arrow_type(), file)
            })
            .map_err(|damage| damage.in_file(file))
    }
}

fn read_block(handle: &File, entry: BlockEntry, file: FileId) -> Result<Vec<u8>> {
    let stored = read_at(handle, entry.offset, entry.stored_bytes as usize)
        .map_err(|cause| read_error(file, cause))?;
    ensure(
        xxh3_64(&stored) == entry.checksum,
        "a block fails its checksum",
    )
    .map_err(|damage| damage.in_file(file))?;
    Ok(stored)
}

/// Returns the index's length and checksum.
fn parse_footer(footer: &[u8]) -> Parsed<(usize, u64)> {
    let mut input = Input(footer);
    let index_bytes = input.count(usize::MAX)?;
    let version = u32::from_le_bytes(input.array()?);
    let checksum = u64::from_le_bytes(input.array()?);
    ensure(input.array()? == MAGIC, "it does not end as a segment does")?;
    ensure(version == FORMAT_VERSION, "its format version is unknown")?;
    Ok((index_bytes, checksum))
}

fn starts(sizes: impl Iterator<Item = u32>) -> Vec<usize> {
    let mut starts = vec![0];
    starts.extend(sizes.scan(0, |end, size| {
        *end += size as usize;
        Some(*end)
    }));
    starts
}

pub fn read_at(handle: &File, offset: u64, length: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    handle.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

pub fn read_error(file: FileId, cause: std::io::Error) -> SqlError {
    match cause.kind() {
        ErrorKind::UnexpectedEof => Damaged("it is too short").in_file(file),
        _ => SqlError::io(format_args!("read segment file \"{file}\""), cause),
    }
}
