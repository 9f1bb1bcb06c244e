//! Reads little-endian fields from bytes that may be damaged.

use slipher_common::ids::FileId;
use slipher_common::{SqlError, SqlState};

/// What is wrong with some stored bytes.
#[derive(Clone, Copy, Debug)]
pub struct Damaged(pub &'static str);

impl Damaged {
    pub fn in_file(self, file: FileId) -> SqlError {
        let message = format!("segment file \"{file}\" is damaged: {}", self.0);
        SqlError::new(SqlState::DataCorrupted, message)
    }
}

pub type Parsed<T> = Result<T, Damaged>;

pub fn ensure(holds: bool, otherwise: &'static str) -> Parsed<()> {
    holds.then_some(()).ok_or(Damaged(otherwise))
}

const ENDS_EARLY: Damaged = Damaged("its data ends early");

#[derive(Clone)]
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn bytes(&mut self, count: usize) -> Parsed<&'a [u8]> {
        self.0.split_off(..count).ok_or(ENDS_EARLY)
    }

    pub fn array<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        self.bytes(N)?.try_into().map_err(|_| ENDS_EARLY)
    }

    pub fn u8(&mut self) -> Parsed<u8> {
        self.array().map(u8::from_le_bytes)
    }

    /// A stored count, which may not exceed `limit`.
    pub fn count(&mut self, limit: usize) -> Parsed<usize> {
        let count = u32::from_le_bytes(self.array()?) as usize;
        ensure(count <= limit, "a count is out of range")?;
        Ok(count)
    }

    /// As [`Self::count`], in seven bits to the byte.
    pub fn varint(&mut self, limit: usize) -> Parsed<usize> {
        let count = prost::decode_length_delimiter(&mut self.0).map_err(|_| ENDS_EARLY)?;
        ensure(count <= limit, "a count is out of range")?;
        Ok(count)
    }

    pub fn values<T, const N: usize>(
        &mut self,
        count: usize,
        from_bytes: impl Fn([u8; N]) -> T,
    ) -> Parsed<Vec<T>> {
        let (values, _) = self.bytes(count.saturating_mul(N))?.as_chunks();
        Ok(values.iter().map(|&bytes| from_bytes(bytes)).collect())
    }
}
