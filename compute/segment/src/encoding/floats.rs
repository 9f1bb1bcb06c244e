//! ALP: floats that began as decimals are stored as the integers that give them back exactly.
//!
//! The few that no integer gives back are patched in afterwards. Floats that do not suit ALP
//! are stored as a stream of their bits.

use alp::{ALPFloat, Exponents};

use super::input::{Input, Parsed, ensure};
use super::integers::{self, Integers};
use super::patches::Patches;
use super::{Encoding, Rows};

pub trait Float: ALPFloat + Copy {
    fn from_stored_bits(bits: i64) -> Self;
    fn widen(digits: Self::ALPInt) -> i64;
    fn narrow(digits: i64) -> Self::ALPInt;
}

impl Float for f32 {
    fn from_stored_bits(bits: i64) -> Self {
        Self::from_bits(bits as u32)
    }

    fn widen(digits: i32) -> i64 {
        digits.into()
    }

    fn narrow(digits: i64) -> i32 {
        digits as i32
    }
}

impl Float for f64 {
    fn from_stored_bits(bits: i64) -> Self {
        Self::from_bits(bits as u64)
    }

    fn widen(digits: i64) -> i64 {
        digits
    }

    fn narrow(digits: i64) -> i64 {
        digits
    }
}

pub fn encode<F: Float>(bits: &[i64], out: &mut Vec<u8>) {
    let values: Vec<F> = bits.iter().map(|&bits| F::from_stored_bits(bits)).collect();
    let (exponents, digits, patched_rows, ..) = alp::encode(&values, None);
    if patched_rows.len() <= values.len() / 4 {
        let start = out.len();
        Encoding::Alp.write(out);
        out.extend([exponents.e, exponents.f]);
        integers::encode(&digits.into_iter().map(F::widen).collect::<Vec<_>>(), out);
        Patches::encode(
            &Vec::from_iter(patched_rows.iter().map(|&row| row as i64)),
            bits,
            out,
        );
        if out.len() - start < size_of_val(&values[..]) {
            return;
        }
        out.truncate(start);
    }
    integers::encode(bits, out);
}

pub enum Floats {
    Bits(Integers),
    Alp {
        exponents: Exponents,
        digits: Integers,
        patches: Patches,
    },
}

impl Floats {
    pub fn parse<F: Float>(input: &mut Input, rows: usize) -> Parsed<Self> {
        if Encoding::peek(input)? != Encoding::Alp {
            return Ok(Self::Bits(Integers::parse(input, rows)?));
        }
        let [_, e, f] = input.array()?;
        ensure(e.max(f) <= F::MAX_EXPONENT, "an exponent is out of range")?;
        let digits = Integers::parse(input, rows)?;
        let patches = Patches::parse(input, rows)?;
        Ok(Self::Alp {
            exponents: Exponents { e, f },
            digits,
            patches,
        })
    }

    pub fn memory_bytes(&self) -> usize {
        match self {
            Self::Bits(bits) => bits.memory_bytes(),
            Self::Alp {
                digits, patches, ..
            } => digits.memory_bytes() + patches.memory_bytes(),
        }
    }

    pub fn collect<F: Float>(&self, rows: Rows) -> Vec<F> {
        match self {
            Self::Bits(bits) => bits.collect(rows, F::from_stored_bits),
            Self::Alp {
                exponents,
                digits,
                patches,
            } => {
                let mut values = digits.collect(rows, |digits| {
                    F::decode_single(F::narrow(digits), *exponents)
                });
                patches.apply(rows, &mut values, F::from_stored_bits);
                values
            }
        }
    }
}
