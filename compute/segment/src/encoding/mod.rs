//! Turns runs of values into bytes and back.
//!
//! Nearly everything reduces to a stream of 64-bit integers: dates, decimals, floats after ALP,
//! dictionary codes, string lengths. Each stream starts with the tag of its [`Encoding`].
//! Parsing a stream checks everything that reading it relies on, so reads need no checks.

pub mod classic;
pub mod dictionary;
pub mod floats;
pub mod fsst;
pub mod input;
pub mod integers;
mod packed;
mod patches;
mod rows;
pub mod strings;
mod words;

use input::{Damaged, Input, Parsed};
pub use rows::Rows;

/// The numbers are stored, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    Plain = 0,
    BitPacked = 1,
    FrameOfReference = 2,
    Delta = 3,
    Dictionary = 4,
    RunLength = 5,
    Fsst = 6,
    Alp = 7,
    /// Decimals past 64 bits, as a stream of low halves and one of high halves.
    Halves = 8,
    /// Packed, but for a few outliers.
    Patched = 9,
    // The rest are used only for a column that names them.
    Fixed = 10,
    ByteDictionary = 11,
    Mostly = 12,
    Steps = 13,
    Repeats = 14,
    Words = 15,
}

impl Encoding {
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        out.push(self as u8);
    }

    pub(crate) fn parse(input: &mut Input) -> Parsed<Self> {
        Ok(match input.u8()? {
            0 => Self::Plain,
            1 => Self::BitPacked,
            2 => Self::FrameOfReference,
            3 => Self::Delta,
            4 => Self::Dictionary,
            5 => Self::RunLength,
            6 => Self::Fsst,
            7 => Self::Alp,
            8 => Self::Halves,
            9 => Self::Patched,
            10 => Self::Fixed,
            11 => Self::ByteDictionary,
            12 => Self::Mostly,
            13 => Self::Steps,
            14 => Self::Repeats,
            15 => Self::Words,
            _ => return Err(Damaged("a block has an unknown encoding")),
        })
    }

    pub(crate) fn is_classic(self) -> bool {
        self as u8 >= Self::Fixed as u8
    }

    /// The encoding of the next stream, which is left unread.
    pub(crate) fn peek(input: &Input) -> Parsed<Self> {
        Self::parse(&mut input.clone())
    }
}

const MISPLACED: Damaged = Damaged("a block's encoding does not suit its type");

fn write_count(count: usize, out: &mut Vec<u8>) {
    out.extend((count as u32).to_le_bytes());
}

/// In seven bits to the byte.
fn write_varint(value: usize, out: &mut Vec<u8>) {
    // A vector always has room.
    let _ = prost::encode_length_delimiter(value, out);
}
