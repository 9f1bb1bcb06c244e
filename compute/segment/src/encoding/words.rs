//! TEXT255 and TEXT32K: a code of one or two bytes for each of a block's first distinct words.
//!
//! A word runs up to and includes the next blank or punctuation mark, so text is its words end to
//! end. Words that came too late for a code are stored as they are, after one that says so.

use std::collections::HashMap;

use super::input::{Input, Parsed, ensure};
use super::{write_count, write_varint};

const ONE_BYTE_WORDS: usize = 245;
const DICTIONARY_BYTES: usize = 32 << 10;

pub fn encode(values: &[&[u8]], code_bytes: usize, out: &mut Vec<u8>) {
    let max_words = if code_bytes == 1 {
        ONE_BYTE_WORDS
    } else {
        DICTIONARY_BYTES
    };
    let (mut known, mut dictionary) = (HashMap::new(), Vec::new());
    let (mut stream, mut uncoded) = (Vec::new(), Vec::new());
    let flush = |uncoded: &mut Vec<u8>, stream: &mut Vec<u8>| {
        if !uncoded.is_empty() {
            stream.extend_from_slice(&u16::MAX.to_le_bytes()[..code_bytes]);
            write_varint(uncoded.len(), stream);
            stream.append(uncoded);
        }
    };
    let ends_word = |byte: &u8| byte.is_ascii() && !byte.is_ascii_alphanumeric();
    for word in values
        .iter()
        .flat_map(|value| value.split_inclusive(ends_word))
    {
        let mut code = known.get(word).copied();
        let has_room = known.len() < max_words && dictionary.len() + word.len() < DICTIONARY_BYTES;
        if code.is_none() && has_room {
            known.insert(word, *code.insert(known.len() as u16));
            write_varint(word.len(), &mut dictionary);
            dictionary.extend_from_slice(word);
        }
        match code {
            Some(code) => {
                flush(&mut uncoded, &mut stream);
                stream.extend_from_slice(&code.to_le_bytes()[..code_bytes]);
            }
            None => uncoded.extend_from_slice(word),
        }
    }
    flush(&mut uncoded, &mut stream);
    out.push(code_bytes as u8);
    write_count(known.len(), out);
    out.extend(dictionary);
    out.extend(stream);
}

/// The strings end to end, which must come to `text_bytes`.
pub fn parse<'a>(input: &mut Input<'a>, text_bytes: usize) -> Parsed<Vec<u8>> {
    let is_wide = input.u8()? != 1;
    let spelt = |input: &mut Input<'a>| input.varint(text_bytes).and_then(|size| input.bytes(size));
    let words = (0..input.count(DICTIONARY_BYTES)?).map(|_| spelt(input));
    let words = words.collect::<Parsed<Vec<_>>>()?;
    let mut text = Vec::new();
    while text.len() < text_bytes {
        let code = match is_wide {
            true => u16::from_le_bytes(input.array()?),
            false => input.u8()?.into(),
        };
        text.extend_from_slice(match words.get(usize::from(code)) {
            Some(word) => word,
            None => spelt(input)?,
        });
    }
    ensure(text.len() == text_bytes, "words do not add up")?;
    text.shrink_to_fit();
    Ok(text)
}
