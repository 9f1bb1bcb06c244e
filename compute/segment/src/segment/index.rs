//! The stored form of a segment's index.
//!
//! It is a protobuf message, so a field can be added without a new format version. Columns go by
//! id and rows have fixed positions, which is all that a delete bitmap needs.

use slipher_common::types::SqlType;

pub const MAGIC: [u8; 8] = *b"SLIPHSEG";
pub const FORMAT_VERSION: u32 = 1;
pub const FOOTER_BYTES: usize = 24;

#[derive(prost::Message)]
pub struct Index {
    #[prost(uint32, repeated, tag = "1")]
    pub zone_rows: Vec<u32>,
    #[prost(message, repeated, tag = "2")]
    pub columns: Vec<ColumnEntry>,
}

#[derive(prost::Message)]
pub struct ColumnEntry {
    #[prost(uint32, tag = "1")]
    pub id: u32,
    /// A [`Kind`].
    #[prost(uint32, tag = "2")]
    pub kind: u32,
    #[prost(message, repeated, tag = "3")]
    pub blocks: Vec<BlockEntry>,
    #[prost(message, repeated, tag = "4")]
    pub zones: Vec<ZoneEntry>,
}

/// Where a block is, and what it holds.
#[derive(Clone, Copy, prost::Message)]
pub struct BlockEntry {
    #[prost(uint64, tag = "1")]
    pub offset: u64,
    #[prost(uint32, tag = "2")]
    pub stored_bytes: u32,
    /// Of the stored bytes.
    #[prost(fixed64, tag = "3")]
    pub checksum: u64,
    #[prost(uint32, tag = "4")]
    pub zones: u32,
    /// If a compressor was applied on top of the encoding, the size that undoing it gives.
    #[prost(uint32, optional, tag = "5")]
    pub inflated_bytes: Option<u32>,
    /// The size of the values with no encoding.
    #[prost(uint64, tag = "6")]
    pub raw_bytes: u64,
    /// Whether that compressor is LZO rather than ZSTD.
    #[prost(bool, tag = "7")]
    pub is_lzo: bool,
}

/// The bounds are 128-bit keys, in halves.
#[derive(prost::Message)]
pub struct ZoneEntry {
    #[prost(sint64, tag = "1")]
    pub min_low: i64,
    #[prost(sint64, tag = "2")]
    pub min_high: i64,
    #[prost(sint64, tag = "3")]
    pub max_low: i64,
    #[prost(sint64, tag = "4")]
    pub max_high: i64,
    #[prost(uint32, tag = "5")]
    pub nulls: u32,
    #[prost(bool, tag = "6")]
    pub trailing_blanks: bool,
}

/// How a type is stored. The numbers are stored too, so they never change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Boolean = 1,
    Int16 = 2,
    Int32 = 3,
    Int64 = 4,
    Decimal = 5,
    Float32 = 6,
    Float64 = 7,
    Text = 8,
    Binary = 9,
    /// Packed into integers as wide as a decimal's.
    Interval = 10,
}

impl Kind {
    pub fn of(sql_type: SqlType) -> Self {
        match sql_type {
            SqlType::Boolean => Self::Boolean,
            SqlType::SmallInt => Self::Int16,
            SqlType::Integer | SqlType::Date => Self::Int32,
            SqlType::BigInt
            | SqlType::Time
            | SqlType::TimeTz
            | SqlType::Timestamp
            | SqlType::TimestampTz => Self::Int64,
            SqlType::Decimal { .. } => Self::Decimal,
            SqlType::Real => Self::Float32,
            SqlType::Double => Self::Float64,
            SqlType::Char(_) | SqlType::Varchar(_) => Self::Text,
            SqlType::Varbyte(_) | SqlType::Super => Self::Binary,
            SqlType::Interval | SqlType::IntervalTo(_) => Self::Interval,
        }
    }
}

pub fn split(value: i128) -> (i64, i64) {
    (value as i64, (value >> 64) as i64)
}

pub fn join(low: i64, high: i64) -> i128 {
    (i128::from(high) << 64) | i128::from(low as u64)
}
