//! Seeded round trips of every type and encoding, and what damage does to them.

mod named;

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryViewArray, BooleanArray, Decimal128Array, Float64Array, Int64Array,
    RecordBatch, StringViewArray, UInt32Array,
};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use slipher_common::encoding::ColumnEncoding;
use slipher_common::ids::{ColumnId, FileId};
use slipher_common::stats::ColumnStats;
use slipher_common::table::{Column, SegmentFile};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlState};

use crate::segment::{Kind, inflate};
use crate::*;

const NAME: &str = "1-2-3-4.seg";
const TEXT: SqlType = SqlType::Varchar(65535);
const WIDE: SqlType = SqlType::Decimal {
    precision: 38,
    scale: 2,
};

fn file_id() -> FileId {
    NAME.parse().unwrap()
}

/// A segment of one column.
struct Stored {
    column: Column,
    bytes: Vec<u8>,
    file: SegmentFile,
    stats: ColumnStats,
    dir: tempfile::TempDir,
}

impl Stored {
    fn new(sql_type: SqlType, array: &ArrayRef, order: Option<Vec<u32>>) -> Self {
        Self::encoded(sql_type, None, array, order)
    }

    fn encoded(
        sql_type: SqlType,
        encoding: Option<ColumnEncoding>,
        array: &ArrayRef,
        order: Option<Vec<u32>>,
    ) -> Self {
        let column = Column {
            id: ColumnId(7),
            name: "c".into(),
            sql_type,
            not_null: false,
        };
        let batch = RecordBatch::try_from_iter([("c", array.clone())]).unwrap();
        let cut = array.len() / 3;
        let batches = [batch.slice(0, cut), batch.slice(cut, array.len() - cut)];
        let mut bytes = Vec::new();
        let mut writer =
            SegmentWriter::new(&mut bytes, file_id(), &batches, order, MAX_ZONE_ROWS).unwrap();
        let stats = writer.write_column(0, &column, encoding).unwrap();
        let file = writer.finish().unwrap();
        Self {
            column,
            bytes,
            file,
            stats,
            dir: tempfile::tempdir().unwrap(),
        }
    }

    fn open(&self) -> Result<(Arc<Segment>, ColumnIndex)> {
        let path = self.dir.path().join(NAME);
        std::fs::write(&path, &self.bytes).unwrap();
        let segment = Arc::new(Segment::open(path, self.file)?);
        let index = segment.column(&self.column)?;
        Ok((segment, index))
    }

    /// Checks every zone, whole and in parts, and returns the first block's encoding.
    fn assert_holds(&self, expected: &ArrayRef, rng: &mut StdRng) -> Encoding {
        let (segment, index) = self.open().unwrap();
        assert_eq!(self.file.rows as usize, expected.len());
        assert_eq!(self.stats.nulls as usize, expected.null_count());
        assert!(
            index
                .blocks()
                .iter()
                .all(|block| block.stored_bytes as usize <= MAX_BLOCK_BYTES)
        );
        let blocks: Vec<_> = (0..index.blocks().len())
            .map(|block| index.read_block(block).unwrap())
            .collect();
        for zone in 0..segment.zones() {
            let (block, rows) = index.locate(zone);
            let whole = expected.slice(segment.zone_rows(zone).start, rows.len());
            assert_eq!(
                &blocks[block].read(Rows::all(rows.clone())).unwrap(),
                &whole
            );
            assert_eq!(index.bounds(zone).nulls as usize, whole.null_count());
            for share in [0.0, 0.005, 0.2] {
                let picked: Vec<u32> = (0..rows.len() as u32)
                    .filter(|_| rng.random_bool(share))
                    .collect();
                let found = blocks[block]
                    .read(Rows::new(rows.clone(), Some(&picked)))
                    .unwrap();
                assert_eq!(
                    &found,
                    &take(&whole, &UInt32Array::from(picked), None).unwrap()
                );
            }
        }
        blocks[0].encoding()
    }
}

fn words(rng: &mut StdRng, count: usize) -> String {
    let words = [
        "quick ", "ledger ", "größe ", "pending ", "of ", "parcel ", "x", "overdue ",
    ];
    (0..count).map(|_| *words.choose(rng).unwrap()).collect()
}

/// Columns of every type, each shaped for the encoding beside it.
fn samples(rows: usize, null_share: f64, rng: &mut StdRng) -> Vec<(SqlType, Encoding, ArrayRef)> {
    use Encoding::*;
    use SqlType::*;
    let valid: Vec<bool> = (0..rows).map(|_| !rng.random_bool(null_share)).collect();
    macro_rules! sample {
        ($sql_type:expr, $encoding:expr, $array:ty, |$row:pat_param| $value:expr) => {{
            let values = (0..rows as i64)
                .zip(&valid)
                .map(|($row, valid)| valid.then(|| $value));
            let array: $array = values.collect();
            let array: ArrayRef = match $sql_type.arrow_type() {
                DataType::Decimal128(..) => {
                    let data = array
                        .into_data()
                        .into_builder()
                        .data_type($sql_type.arrow_type());
                    arrow::array::make_array(data.build().unwrap())
                }
                data_type => cast(&array, &data_type).unwrap(),
            };
            ($sql_type, $encoding, array)
        }};
    }
    let huge = 10i128.pow(38) - 1;
    let odd = [
        f64::NAN,
        f64::INFINITY,
        f64::NEG_INFINITY,
        -0.0,
        f64::MAX,
        f64::MIN_POSITIVE,
    ];
    let money = Decimal {
        precision: 15,
        scale: 2,
    };
    vec![
        sample!(Boolean, BitPacked, BooleanArray, |_| rng.random::<bool>()),
        sample!(SmallInt, FrameOfReference, Int64Array, |_| i64::from(
            rng.random::<i16>()
        )),
        sample!(Integer, FrameOfReference, Int64Array, |_| i64::from(
            rng.random::<i32>()
        )),
        sample!(
            BigInt,
            Patched,
            Int64Array,
            |_| match rng.random_range(0..100) {
                0 => rng.random(),
                _ => rng.random_range(-9000..9000i64),
            }
        ),
        sample!(Date, RunLength, Int64Array, |row| row / 300 - 5),
        sample!(BigInt, Plain, Int64Array, |_| rng.random::<i64>()),
        sample!(BigInt, Dictionary, Int64Array, |_| *[
            i64::MIN,
            -1,
            0,
            i64::MAX
        ]
        .choose(rng)
        .unwrap()),
        sample!(BigInt, Delta, Int64Array, |row| (i64::MAX - 9999)
            .wrapping_add(row * 1000)),
        sample!(Time, BitPacked, Int64Array, |_| rng
            .random_range(0..86_400_000_000i64)),
        sample!(TimeTz, RunLength, Int64Array, |row| row / 100 * 777),
        sample!(Timestamp, Delta, Int64Array, |row| row * 60_000_000
            + rng.random_range(0..9)),
        sample!(TimestampTz, FrameOfReference, Int64Array, |_| rng
            .random_range(-1i64 << 50..1 << 50)),
        sample!(money, FrameOfReference, Decimal128Array, |_| rng
            .random_range(-99_999..99_999i128)),
        sample!(WIDE, Halves, Decimal128Array, |row| [
            huge,
            -huge,
            row.into()
        ][row as usize % 3]),
        sample!(Real, Alp, Float64Array, |_| f64::from(
            rng.random_range(0..9999)
        ) / 4.0),
        sample!(Double, Alp, Float64Array, |row| match row % 50 {
            0 => *odd.choose(rng).unwrap(),
            _ => f64::from(rng.random_range(-99_999..99_999)) / 100.0,
        }),
        sample!(Double, FrameOfReference, Float64Array, |_| rng
            .random_range(1e200..2e200)),
        sample!(Char(40), Dictionary, StringViewArray, |row| words(
            rng,
            row as usize % 3
        )),
        sample!(TEXT, Fsst, StringViewArray, |row| words(rng, 6)
            + &row.to_string()),
        sample!(Varbyte(99), Plain, BinaryViewArray, |row| rng
            .random::<[u8; 20]>()[row as usize % 20..]
            .to_vec()),
    ]
}

#[test]
fn every_type_and_encoding_round_trips() {
    let rng = &mut StdRng::seed_from_u64(1);
    let mut seen = HashSet::new();
    for (sql_type, encoding, array) in samples(9 * 1024, 0.0, rng) {
        let found = Stored::new(sql_type, &array, None).assert_holds(&array, rng);
        assert_eq!(found, encoding, "{sql_type}");
        seen.insert(found as u8);
    }
    assert_eq!(seen, (0..=9).collect());
}

#[test]
fn nulls_odd_sizes_and_reordering_round_trip() {
    let rng = &mut StdRng::seed_from_u64(2);
    for (rows, null_share) in [
        (1, 0.0),
        (2, 1.0),
        (70, 0.5),
        (1025, 0.01),
        (1500, 1.0),
        (8200, 0.3),
    ] {
        for (sql_type, _, array) in samples(rows, null_share, rng) {
            Stored::new(sql_type, &array, None).assert_holds(&array, rng);
            let mut order: Vec<u32> = (0..rows as u32).collect();
            order.shuffle(rng);
            let ordered = take(&array, &UInt32Array::from(order.clone()), None).unwrap();
            let stored = Stored::new(sql_type, &array, Some(order));
            stored.assert_holds(&ordered, rng);
            // The bytes depend on the rows alone, not on how they arrived.
            assert!(
                stored.bytes == Stored::new(sql_type, &ordered, None).bytes,
                "{sql_type}"
            );
        }
    }
}

#[test]
fn every_bit_width_round_trips() {
    let rng = &mut StdRng::seed_from_u64(3);
    let values = (0..=64u32)
        .cycle()
        .take(130)
        .flat_map(|width| [width; 1024]);
    let values = values.map(|width| rng.random::<i64>().checked_shr(64 - width).unwrap_or(5));
    let array: ArrayRef = Arc::new(Int64Array::from_iter_values(values));
    let stored = Stored::new(SqlType::BigInt, &array, None);
    assert_eq!(stored.file.blocks, 2);
    stored.assert_holds(&array, rng);
}

#[test]
fn long_strings_shorten_zones_so_that_blocks_fit() {
    let rng = &mut StdRng::seed_from_u64(4);
    let mut noise = vec![0; 70_000];
    rng.fill(&mut noise[..]);
    let long: ArrayRef = Arc::new(BinaryViewArray::from_iter_values(
        (0..40).map(|row| &noise[row..row + 65535]),
    ));
    let stored = Stored::new(SqlType::Varbyte(65535), &long, None);
    assert_eq!(stored.open().unwrap().0.zones(), 3);
    stored.assert_holds(&long, rng);

    // A short zone leaves the other columns' zones out of step with their chunks.
    let mut columns = samples(3000, 0.1, rng);
    let padding = BinaryViewArray::from_iter_values((0..3000).map(|_| &noise[..900]));
    columns.push((
        SqlType::Varbyte(900),
        Encoding::Dictionary,
        Arc::new(padding),
    ));
    let batches =
        [
            RecordBatch::try_from_iter(columns.iter().map(|(.., array)| ("c", array.clone())))
                .unwrap(),
        ];
    for (position, (sql_type, _, array)) in columns.iter().enumerate() {
        let mut stored = Stored::new(*sql_type, &array.slice(0, 1), None);
        stored.bytes.clear();
        let mut writer =
            SegmentWriter::new(&mut stored.bytes, file_id(), &batches, None, MAX_ZONE_ROWS)
                .unwrap();
        stored.stats = writer.write_column(position, &stored.column, None).unwrap();
        stored.file = writer.finish().unwrap();
        assert_eq!(stored.open().unwrap().0.zones(), 3);
        stored.assert_holds(array, rng);
    }
}

#[test]
fn zstd_is_used_only_where_it_wins_by_a_lot() {
    let rng = &mut StdRng::seed_from_u64(5);
    let noise: Vec<i64> = (0..8192).map(|_| rng.random()).collect();
    for (period, deflated) in [(8192, false), (5000, true)] {
        let values = (0..40_000).map(|row| {
            if deflated {
                noise[row % period] << 40
            } else {
                rng.random()
            }
        });
        let array: ArrayRef = Arc::new(Int64Array::from_iter_values(values));
        let stored = Stored::new(SqlType::BigInt, &array, None);
        assert_eq!(
            stored.open().unwrap().1.blocks()[0]
                .inflated_bytes
                .is_some(),
            deflated
        );
        stored.assert_holds(&array, rng);
    }
}

#[test]
fn bounds_and_statistics_follow_sql_comparison() {
    let floats: ArrayRef = Arc::new(Float64Array::from(vec![
        None,
        Some(-f64::NAN),
        Some(-0.0),
        Some(0.0),
        Some(2.5),
    ]));
    let stored = Stored::new(SqlType::Double, &floats, None);
    let range = (OrderKey::of_float(0.0), OrderKey::of_float(f64::NAN));
    assert_eq!(stored.open().unwrap().1.bounds(0).range, Some(range));
    assert_eq!(stored.stats.range, Some((0.0, 2.5)));
    assert_eq!(stored.stats.distinct.estimate().round(), 3.0);

    let text: ArrayRef = Arc::new(StringViewArray::from(vec![
        Some("b  "),
        None,
        Some("b"),
        Some("b\t"),
    ]));
    let stored = Stored::new(TEXT, &text, None);
    let range = Some((OrderKey::of_bytes(b"b"), OrderKey::of_bytes(b"b\t")));
    assert_eq!(
        *stored.open().unwrap().1.bounds(0),
        Bounds {
            range,
            nulls: 1,
            trailing_blanks: true
        }
    );
    assert!(stored.stats.trailing_blanks);
    assert_eq!(stored.stats.distinct.estimate().round(), 2.0);

    let cents = Decimal128Array::from_iter_values(-150..19_850).with_data_type(WIDE.arrow_type());
    let stats = Stored::new(WIDE, &(Arc::new(cents) as _), None).stats;
    assert_eq!(stats.range, Some((-1.5, 198.49)));
    assert!((18_000.0..22_000.0).contains(&stats.distinct.estimate()));
}

#[test]
fn keys_order_as_their_values_do() {
    let floats = [
        f64::NEG_INFINITY,
        -1.0,
        -1e-320,
        0.0,
        1e-320,
        f64::MAX,
        f64::INFINITY,
        f64::NAN,
    ];
    assert!(floats.map(OrderKey::of_float).is_sorted_by(|a, b| a < b));
    let rng = &mut StdRng::seed_from_u64(6);
    let mut string = || {
        let tail: Vec<u8> = (0..rng.random_range(0..6))
            .map(|_| *[0, 1, 255].choose(rng).unwrap())
            .collect();
        [vec![0; rng.random_range(0..2) * 13], tail].concat()
    };
    for _ in 0..5000 {
        let (a, b) = (string(), string());
        let (key_a, key_b) = (OrderKey::of_bytes(&a), OrderKey::of_bytes(&b));
        assert!(key_a.cmp(&key_b) == a.cmp(&b) || (key_a == key_b && !OrderKey::is_exact_for(&a)));
        assert!(!a.starts_with(&b) || key_a <= OrderKey::last_with_prefix(&b));
    }
}

#[test]
fn any_damage_to_a_file_is_an_error_that_names_it() {
    let array: ArrayRef = Arc::new(Int64Array::from_iter_values(0..10));
    let mut stored = Stored::new(SqlType::BigInt, &array, None);
    let assert_damaged = |stored: &Stored| {
        let error = stored
            .open()
            .and_then(|(_, index)| index.read_block(0))
            .err()
            .unwrap();
        assert_eq!(error.state, SqlState::DataCorrupted);
        assert!(error.message.contains(NAME), "{error}");
    };
    let (sound, file) = (stored.bytes.clone(), stored.file);
    for position in 0..sound.len() {
        stored.bytes = sound[..position].to_vec();
        assert_damaged(&stored);
        stored.bytes = sound.clone();
        stored.bytes[position] ^= 1 << (position % 8);
        assert_damaged(&stored);
    }
    stored.bytes = sound;
    for other in [
        SegmentFile { rows: 9, ..file },
        SegmentFile {
            checksum: 1,
            ..file
        },
    ] {
        stored.file = other;
        assert_damaged(&stored);
    }
    stored.file = file;
    stored.column.sql_type = TEXT;
    assert_damaged(&stored);
    let missing = Segment::open(stored.dir.path().join("gone"), file)
        .err()
        .unwrap();
    assert_eq!(missing.state, SqlState::UndefinedFile);
}

/// The parsers' own checks, which matter if a block was wrong before it got its checksum.
#[test]
fn a_block_that_parses_gives_all_its_rows() {
    const ROWS: usize = 1024;
    let rng = &mut StdRng::seed_from_u64(7);
    let cases = samples(ROWS, 0.0, rng)
        .into_iter()
        .flat_map(|(sql_type, _, array)| {
            let encodings = ColumnEncoding::all_for(sql_type).map(Some).chain([None]);
            encodings
                .map(move |encoding| (sql_type, Stored::encoded(sql_type, encoding, &array, None)))
        });
    for (sql_type, stored) in cases {
        let entry = stored.open().unwrap().1.blocks()[0];
        let on_disk = stored.bytes[..entry.stored_bytes as usize].to_vec();
        let sound = inflate(on_disk.clone(), entry).unwrap();
        if entry.inflated_bytes.is_some() {
            for _ in 0..20 {
                let at = rng.random_range(0..on_disk.len());
                assert!(inflate(on_disk[..at].to_vec(), entry).is_err() || at == 0);
                let mut bytes = on_disk.clone();
                bytes[at] = rng.random();
                assert!(inflate(bytes, entry).map_or(0, |bytes| bytes.len()) <= sound.len());
            }
        }
        let kind = Kind::of(sql_type);
        let parse =
            |bytes: &[u8]| Block::parse(bytes, ROWS, kind, sql_type.arrow_type(), file_id());
        for attempt in 0..80 {
            assert!(parse(&sound[..rng.random_range(0..sound.len())]).is_err());
            let mut bytes = sound.clone();
            let position = if attempt < 40 {
                attempt
            } else {
                rng.random_range(0..bytes.len())
            };
            bytes[position % sound.len()] = rng.random();
            match parse(&bytes).map(|block| block.read(Rows::all(0..ROWS))) {
                Ok(Ok(array)) => assert_eq!(array.len(), ROWS),
                Ok(Err(error)) => assert_eq!(error.state, SqlState::DataCorrupted),
                Err(damage) => assert_eq!(damage.in_file(file_id()).state, SqlState::DataCorrupted),
            }
        }
    }
}
