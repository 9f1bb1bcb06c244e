//! The segment file.
//!
//! ```text
//! block ... block | index | index length: u32 | version: u32 | index checksum: u64 | magic
//! ```
//!
//! The catalog holds the index's checksum and the index holds each block's, so every byte that
//! is read is vouched for by the commit that named the file.

mod block;
mod bounds;
mod column;
mod compressor;
mod index;
mod measure;
mod reader;
mod shape;
mod writer;

pub use block::Block;
pub use bounds::{Bounds, OrderKey};
pub use index::BlockEntry;
pub use measure::{statistics, trial_sizes};
pub use reader::{ColumnIndex, Segment};
pub(crate) use reader::{read_at, read_error, verify_segment};
pub use writer::SegmentWriter;
#[cfg(test)]
pub use {compressor::inflate, index::Kind};

pub const MAX_ZONE_ROWS: usize = 8192;
/// Only a block that holds one value, itself larger, exceeds this.
pub const MAX_BLOCK_BYTES: usize = 1 << 20;

/// What a block's values may add up to before encoding. The rest is room for headers.
const RAW_BLOCK_BYTES: usize = MAX_BLOCK_BYTES - (32 << 10);
/// More than a string's length and validity take to store.
const STRING_OVERHEAD_BYTES: usize = 4;
