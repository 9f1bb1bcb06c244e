//! The general compressors. They go on top of a block's encoding, and are undone before it is cached.

use lzokay::compress::{Dict, compress_no_alloc, compress_worst_size};
use slipher_common::encoding::ColumnEncoding;
use slipher_common::{Result, SqlError};

use super::index::{BlockEntry, Kind};
use crate::encoding::input::{Damaged, Parsed};

const ZSTD_LEVEL: i32 = 3;
const ZSTD_SAMPLE_BYTES: usize = 8192;
/// A smaller block has too little to gain.
const ZSTD_MIN_BYTES: usize = 2048;

pub struct Compressor {
    zstd: zstd::bulk::Compressor<'static>,
    lzo: Option<Box<Dict>>,
}

impl Compressor {
    pub fn new() -> Result<Self> {
        Ok(Self {
            zstd: zstd::bulk::Compressor::new(ZSTD_LEVEL).map_err(SqlError::internal)?,
            lzo: None,
        })
    }

    /// `None` if the block is to be stored as it is.
    pub fn deflate(
        &mut self,
        encoded: &[u8],
        kind: Kind,
        encoding: Option<ColumnEncoding>,
    ) -> Result<Option<Vec<u8>>> {
        match encoding {
            None => self.zstd_if_it_pays(encoded, kind),
            Some(ColumnEncoding::Zstd) => self.zstd(encoded, 0),
            Some(ColumnEncoding::Lzo) => self.lzo(encoded),
            Some(_) => Ok(None),
        }
    }

    /// It slows loads and cold reads, so it must save two fifths, or one fifth of strings, which are
    /// slow to read anyway. A sample, which has less to repeat, must first save half as much.
    fn zstd_if_it_pays(&mut self, encoded: &[u8], kind: Kind) -> Result<Option<Vec<u8>>> {
        let percent = match kind {
            Kind::Text | Kind::Binary => 20,
            _ => 40,
        };
        let middle = encoded.len() / 2;
        match encoded.get(middle..middle + ZSTD_SAMPLE_BYTES) {
            _ if encoded.len() < ZSTD_MIN_BYTES => Ok(None),
            Some(sample) if self.zstd(sample, percent / 2)?.is_none() => Ok(None),
            _ => self.zstd(encoded, percent),
        }
    }

    /// `None` unless it saves more than `percent`.
    fn zstd(&mut self, bytes: &[u8], percent: usize) -> Result<Option<Vec<u8>>> {
        let deflated = self.zstd.compress(bytes).map_err(SqlError::internal)?;
        Ok((deflated.len() * 100 < bytes.len() * (100 - percent)).then_some(deflated))
    }

    fn lzo(&mut self, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
        let dictionary = (self.lzo).get_or_insert_with(|| Box::new(const { Dict::new_const() }));
        let mut deflated = vec![0; compress_worst_size(bytes.len())];
        let size = compress_no_alloc(bytes, &mut deflated, dictionary)
            .map_err(|cause| SqlError::internal(format_args!("LZO failed: {cause:?}")))?;
        deflated.truncate(size);
        Ok((size < bytes.len()).then_some(deflated))
    }
}

pub fn inflate(stored: Vec<u8>, entry: BlockEntry) -> Parsed<Vec<u8>> {
    let Some(size) = entry.inflated_bytes.map(|size| size as usize) else {
        return Ok(stored);
    };
    let inflated = if entry.is_lzo {
        let mut bytes = vec![0; size];
        let written = lzokay::decompress::decompress(&stored, &mut bytes);
        (written.ok() == Some(size)).then_some(bytes)
    } else {
        zstd::bulk::decompress(&stored, size).ok()
    };
    inflated.ok_or(Damaged("a block does not decompress"))
}
