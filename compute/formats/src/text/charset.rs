//! ENCODING: turns UTF-16 and Latin-1 into UTF-8.

use bytes::Bytes;
use encoding_rs::{DecoderResult, Encoding, UTF_16BE, UTF_16LE, mem};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use slipher_common::load::{Charset, failed_at};
use slipher_common::{Result, SqlError, SqlState};

type Blocks = BoxStream<'static, Result<Bytes>>;

pub fn to_utf8(charset: Charset, name: &str, blocks: Blocks) -> Blocks {
    let named = match charset {
        Charset::Utf8 => return blocks,
        Charset::Latin1 => {
            return blocks
                .map_ok(|block| mem::decode_latin1(&block).into_owned().into())
                .boxed();
        }
        Charset::Utf16 => None,
        Charset::Utf16Le => Some(UTF_16LE),
        Charset::Utf16Be => Some(UTF_16BE),
    };
    let (name, mut decoder) = (name.to_owned(), None);
    let invalid = move |message: &str, hint: &str| {
        failed_at(
            &name,
            SqlError::new(SqlState::CharacterNotInRepertoire, message).hint(hint),
        )
    };
    let decode = move |block: Result<Option<Bytes>>| {
        let block = block?;
        let bytes = block.as_deref().unwrap_or_default();
        let decoder = match (
            &mut decoder,
            named.or(Encoding::for_bom(bytes).map(|(marked, _)| marked)),
        ) {
            (Some(decoder), _) => decoder,
            (None, _) if bytes.is_empty() => return Ok(Bytes::new()),
            (none, Some(encoding)) => none.insert(encoding.new_decoder()),
            (None, None) => {
                return Err(invalid(
                    "the input has no byte-order mark",
                    "Use ENCODING UTF16LE or UTF16BE.",
                ));
            }
        };
        let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
        let mut text = String::with_capacity(room.unwrap_or(0));
        match decoder
            .decode_to_string_without_replacement(bytes, &mut text, block.is_none())
            .0
        {
            DecoderResult::InputEmpty => Ok(text.into()),
            _ => Err(invalid(
                "the input is not valid UTF-16",
                "Check the ENCODING, and that the file is whole.",
            )),
        }
    };
    blocks
        .map_ok(Some)
        .chain(stream::iter([Ok(None)]))
        .map(decode)
        .boxed()
}
