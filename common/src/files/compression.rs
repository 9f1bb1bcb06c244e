//! Compressed files, read and written as streams.

use std::io;
use std::pin::Pin;

use async_compression::tokio::{bufread, write};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::io::{ReaderStream, StreamReader};

use crate::load::failed_at;
use crate::{Result, SqlError, SqlState};

const BLOCK_BYTES: usize = 512 << 10;

pub(super) type Sink = Pin<Box<dyn AsyncWrite + Send>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Compression {
    Gzip,
    Bzip2,
    Zstd,
}

impl Compression {
    pub const ALL: [Self; 3] = [Self::Gzip, Self::Bzip2, Self::Zstd];

    /// As an option spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Bzip2 => "bzip2",
            Self::Zstd => "zstd",
        }
    }

    pub fn suffix(self) -> &'static str {
        match self {
            Self::Gzip => ".gz",
            Self::Bzip2 => ".bz2",
            Self::Zstd => ".zst",
        }
    }

    /// The contents of the file `name`, which may be several archives end to end.
    pub fn decode(
        self,
        name: &str,
        blocks: BoxStream<'static, Result<Bytes>>,
    ) -> BoxStream<'static, Result<Bytes>> {
        let input = StreamReader::new(blocks.map_err(io::Error::other));
        macro_rules! of_all_members {
            ($decoder:ident) => {{
                let mut decoder = bufread::$decoder::new(input);
                decoder.multiple_members(true);
                Box::pin(decoder)
            }};
        }
        let decoder: Pin<Box<dyn AsyncRead + Send>> = match self {
            Self::Gzip => of_all_members!(GzipDecoder),
            Self::Bzip2 => of_all_members!(BzDecoder),
            Self::Zstd => of_all_members!(ZstdDecoder),
        };
        let name = name.to_owned();
        let explain = move |cause: io::Error| {
            cause.downcast::<SqlError>().unwrap_or_else(|cause| {
                let fact = match cause.kind() {
                    io::ErrorKind::UnexpectedEof => "is cut short",
                    _ => "is not valid",
                };
                let error = SqlError::new(
                    SqlState::BadCopyFileFormat,
                    format!("the {} data {fact}", self.name()),
                )
                .detail(format!("The decoder says: {cause}."))
                .hint("Every file that the COPY reads must be whole, and compressed in that way.");
                failed_at(&name, error)
            })
        };
        ReaderStream::with_capacity(decoder, BLOCK_BYTES)
            .map_err(explain)
            .boxed()
    }

    pub(super) fn encode(self, out: Sink) -> Sink {
        match self {
            Self::Gzip => Box::pin(write::GzipEncoder::new(out)),
            Self::Bzip2 => Box::pin(write::BzEncoder::new(out)),
            Self::Zstd => Box::pin(write::ZstdEncoder::new(out)),
        }
    }
}
