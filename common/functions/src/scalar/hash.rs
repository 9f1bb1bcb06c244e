//! Digests and checksums.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use crc::{CRC_32_ISCSI, Crc, Table};
use datafusion::functions::crypto;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use slipher_common::Result;
use slipher_common::types::{MICROS_PER_DAY, SqlType};

use super::Param::{Any, Integer, Text};
use super::{Builtin, Call, Planned};
use crate::kernel::position;
use crate::types::Family;

const FNV_OFFSET_BASIS: i64 = 0xcbf2_9ce4_8422_2325_u64 as i64;
const FNV_PRIME: i64 = 0x100_0000_01b3;
/// From 1970 to 2000, from which Redshift counts.
const EPOCH_DAYS: i64 = 10_957;

#[rustfmt::skip]
pub const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["crc32"], &[Text], crc32),
    Builtin::new(&["fnv_hash"], &[Any, Integer], fnv_hash).optional(1).returns_by(fnv_type),
    Builtin::new(&["md5"], &[Text], |call| call.delegate(crypto::md5())),
    Builtin::new(&["sha1", "func_sha1", "sha"], &[Text], sha1),
    Builtin::new(&["sha2"], &[Text, Integer], sha2),
];

/// Redshift's has Castagnoli's polynomial, not the one of zip files.
fn crc32(call: &Call) -> Result<ArrayRef> {
    static CRC: Crc<u32, Table<16>> = Crc::<u32, Table<16>>::new(&CRC_32_ISCSI);
    let texts = call.texts(0);
    call.strings(|row| Ok(format!("{:08x}", CRC.checksum(texts(row).as_bytes()))))
}

fn sha1(call: &Call) -> Result<ArrayRef> {
    let texts = call.texts(0);
    call.strings(|row| Ok(hex::encode(Sha1::digest(texts(row)))))
}

fn sha2(call: &Call) -> Result<ArrayRef> {
    let (texts, bits) = (call.texts(0), call.integers(1));
    call.strings(|row| {
        Ok(match bits(row) {
            224 => hex::encode(Sha224::digest(texts(row))),
            0 | 256 => hex::encode(Sha256::digest(texts(row))),
            384 => hex::encode(Sha384::digest(texts(row))),
            512 => hex::encode(Sha512::digest(texts(row))),
            _ => String::new(),
        })
    })
}

fn fnv_type(args: &Planned) -> Option<SqlType> {
    let is_basic = !matches!(Family::of(args.types[0]), Family::Interval | Family::Super);
    is_basic.then_some(SqlType::BigInt)
}

/// Hashes the bytes in which Redshift holds a value: little-endian, at its type's width.
fn fnv_hash(call: &Call) -> Result<ArrayRef> {
    let (values, seeds) = (call.arg(0), call.integers_or(1, FNV_OFFSET_BASIS));
    let hash = |row, bytes: &[u8]| {
        let step = |hash: i64, &byte: &u8| (hash ^ i64::from(byte)).wrapping_mul(FNV_PRIME);
        Ok(bytes.iter().fold(seeds(row), step))
    };
    let at = |row| position(values.len(), row);
    let hashes = |value: &dyn Fn(usize) -> Result<i64>| -> Result<ArrayRef> {
        Ok(Arc::new(call.primitives::<Int64Type>(value)?))
    };
    let fixed = |values: &ArrayRef, kept: usize| {
        let data = values.to_data();
        let width = values.data_type().primitive_width().unwrap_or(kept);
        let bytes = &data.buffers()[0][data.offset() * width..];
        hashes(&|row| hash(row, &bytes[at(row) * width..][..kept.min(width)]))
    };
    match (Family::of(call.types[0]), call.types[0]) {
        (Family::Text, _) => {
            let texts = call.texts(0);
            hashes(&|row| hash(row, texts(row).as_bytes()))
        }
        (Family::Bytes, _) => {
            let bytes = call.bytes(0);
            hashes(&|row| hash(row, bytes(row)))
        }
        (Family::Boolean, _) => {
            hashes(&|row| hash(row, &[values.as_boolean().value(at(row)).into()]))
        }
        (Family::Date, _) => {
            let moments = call.moments(0)?;
            let days = |row| (moments(row) / MICROS_PER_DAY - EPOCH_DAYS) as i32;
            hashes(&|row| hash(row, &days(row).to_le_bytes()))
        }
        (Family::Timestamp, _) => {
            let moments = call.moments(0)?;
            let micros = |row| moments(row).wrapping_sub(EPOCH_DAYS * MICROS_PER_DAY);
            hashes(&|row| hash(row, &micros(row).to_le_bytes()))
        }
        (
            _,
            SqlType::Decimal {
                precision: 20.., ..
            },
        ) => fixed(values, size_of::<i128>()),
        _ => fixed(values, size_of::<i64>()),
    }
}
