//! The encodings that a column can name: that they give every value back, and in how many bytes.

use slipher_common::interval::{self, IntervalField};

use super::*;

fn round_trip(sql_type: SqlType, encoding: ColumnEncoding, array: &ArrayRef) -> Stored {
    let stored = Stored::encoded(sql_type, Some(encoding), array, None);
    stored.assert_holds(array, &mut StdRng::seed_from_u64(0));
    stored
}

fn bytes_per_row(sql_type: SqlType, encoding: ColumnEncoding, array: &ArrayRef) -> f64 {
    round_trip(sql_type, encoding, array).file.bytes as f64 / array.len() as f64
}

#[test]
fn each_round_trips_for_every_type_that_it_suits() {
    let rng = &mut StdRng::seed_from_u64(11);
    for (rows, null_share) in [(1, 0.0), (3, 1.0), (255, 0.0), (257, 0.0), (1500, 0.2)] {
        let spans = (0..rows).map(|_| {
            let span = interval::from_parts(0, rng.random_range(-1 << 55..1 << 55));
            span.filter(|_| !rng.random_bool(null_share))
        });
        let spans: ArrayRef = Arc::new(arrow::array::IntervalMonthDayNanoArray::from_iter(spans));
        let columns = samples(rows, null_share, rng).into_iter();
        let columns = columns.map(|(sql_type, _, array)| (sql_type, array));
        for (sql_type, array) in
            columns.chain([(SqlType::IntervalTo(IntervalField::SECOND), spans)])
        {
            let expected = Stored::new(sql_type, &array, None).stats;
            for encoding in ColumnEncoding::all_for(sql_type) {
                let stats = round_trip(sql_type, encoding, &array).stats;
                assert!(stats == expected, "{sql_type} {encoding}");
            }
        }
    }
}

#[test]
fn values_and_steps_at_the_edge_of_each_width_round_trip() {
    let rng = &mut StdRng::seed_from_u64(12);
    for (sql_type, limit) in [
        (SqlType::SmallInt, 1 << 15),
        (SqlType::Integer, 1 << 31),
        (SqlType::BigInt, 1 << 63),
        (WIDE, 10i128.pow(38) - 1),
    ] {
        let powers = [0, 1 << 7, 1 << 15, 1 << 31, 1 << 63, limit];
        let edges = powers.map(|power| [-power - 1, -power, -power + 1, power - 1, power]);
        let mut value = 0i128;
        let values = (0..3000).map(|_| {
            let base = if rng.random() { value } else { 0 };
            let edge = *edges.as_flattened().choose(rng).unwrap();
            value = base.saturating_add(edge).clamp(-limit, limit - 1);
            value
        });
        let array: ArrayRef = match sql_type {
            WIDE => Arc::new(
                Decimal128Array::from_iter_values(values).with_data_type(WIDE.arrow_type()),
            ),
            _ => {
                let array = Int64Array::from_iter_values(values.map(|value| value as i64));
                cast(&array, &sql_type.arrow_type()).unwrap()
            }
        };
        for encoding in ColumnEncoding::all_for(sql_type) {
            round_trip(sql_type, encoding, &array);
        }
    }
}

#[test]
fn numbers_take_the_bytes_that_their_method_gives() {
    use ColumnEncoding::*;
    type ValueOfRow = fn(i64) -> i64;
    let cases: [(_, ValueOfRow, f64); 12] = [
        (Raw, |_| 0, 8.0),
        (Delta, |row| row * 127, 1.0),
        (Delta, |row| row * 128, 9.0),
        (Delta32k, |row| row * -32_767, 2.0),
        (ByteDict, |row| (row % 256) << 40, 1.1),
        // The 255 first values have codes.
        (ByteDict, |row| (row % 510) << 40, 5.1),
        (Mostly8, |row| if row % 4 == 0 { 1000 } else { -127 }, 3.0),
        (Mostly16, |row| row % 30_000, 2.0),
        (Mostly32, |row| row * 1000, 4.0),
        (RunLength, |row| row / 5000, 0.0),
        (RunLength, |row| row, 9.0),
        (Az64, |row| row * 1_000_000 + row % 2, 0.25),
    ];
    for (encoding, value, expected) in cases {
        let array: ArrayRef = Arc::new(Int64Array::from_iter_values((0..20_000).map(value)));
        let found = bytes_per_row(SqlType::BigInt, encoding, &array);
        assert!(
            (found - expected).abs() < 0.05,
            "{encoding}: {found}, not {expected}"
        );
    }
}

#[test]
fn words_have_codes_until_their_dictionary_is_full() {
    use ColumnEncoding::*;
    let rng = &mut StdRng::seed_from_u64(13);
    // Ten words of nine bytes, so all lengths are equal and take no room.
    let mut text = |vocabulary: u32| -> ArrayRef {
        let mut word = |_| format!("word{:04} ", rng.random_range(0..vocabulary));
        let rows = (0..8000).map(|_| String::from_iter((0..10).map(&mut word)));
        Arc::new(StringViewArray::from_iter_values(rows))
    };
    let (few, some, many) = (text(245), text(3000), text(9999));
    for (encoding, array, expected) in [
        (Raw, &few, 90.0..90.1),
        (Text255, &few, 10.0..10.5),
        (Text255, &some, 83.0..87.0),
        (Text32k, &some, 23.5..24.0),
        (Text32k, &many, 70.0..82.0),
        (Lzo, &few, 20.0..45.0),
        (Zstd, &few, 10.0..25.0),
    ] {
        let found = bytes_per_row(TEXT, encoding, array);
        assert!(expected.contains(&found), "{encoding}: {found}");
    }
}

#[test]
fn rows_that_an_encoding_swells_still_fit_their_blocks() {
    let rng = &mut StdRng::seed_from_u64(14);
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(
        (0..130_000).map(|_| rng.random()),
    ));
    let marks = (0..130_000).map(|_| format!("{:x},,,", rng.random::<u16>()));
    let marks: ArrayRef = Arc::new(StringViewArray::from_iter_values(marks));
    round_trip(SqlType::BigInt, ColumnEncoding::Mostly32, &numbers);
    round_trip(TEXT, ColumnEncoding::Text32k, &marks);
    round_trip(TEXT, ColumnEncoding::ByteDict, &marks);
}
