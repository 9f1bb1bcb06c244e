//! Damages well-formed files at random, and loads them. Whatever the bytes, a load must end in rows
//! or in an error that is not an internal one, and splitting the file must change neither.
//!
//! `SLIPHER_FUZZ_CASES` sets how many files are tried for each format.

use std::sync::Arc;

use apache_avro::types::Value;
use apache_avro::{Codec, Schema, Writer};
use arrow::array::{ArrayRef, Date32Array, Int32Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::TestRunner;
use slipher_common::SqlState;
use slipher_common::load::{
    Charset, DateFormat, Dialect, FileFormat, JsonMapping, JsonPath, ParquetFormat, RowShape,
    TextFormat,
};
use slipher_common::text::parse::DatePattern;
use slipher_common::types::SqlType::{Date, Integer, Varchar};

use crate::testing::{columns, load_file, load_stdin, seeded};

/// What means something to one of the parsers.
const TOKENS: &[&[u8]] = &[
    b"\n",
    b"\r",
    b"\r\n",
    b"\"",
    b"'",
    b"\\",
    b",",
    b"|",
    b" ",
    b"\\N",
    b"\0",
    b"\xff",
    b"\xc3",
    b"\xef\xbb\xbf",
    b"{",
    b"}",
    b"[",
    b"]",
    b":",
    b"-",
    b"e",
    b"\\u",
    b"\\ud800",
    b"99999999999999999999",
    b"\x7f",
    b"\xfe\xff\xff\xff\x0f",
];

/// Where, how many bytes go, and what takes their place.
type Damage = (Index, usize, Vec<u8>);

fn damage() -> impl Strategy<Value = Damage> {
    let token = select(TOKENS).prop_map(<[u8]>::to_vec);
    prop_oneof![
        (any::<Index>(), 0..3_usize, token),
        (
            any::<Index>(),
            Just(1),
            any::<u8>().prop_map(|byte| vec![byte])
        ),
        (any::<Index>(), 1..40_usize, Just(Vec::new())),
    ]
}

fn fuzz(seed: &[u8], format: impl Into<FileFormat>) {
    let (format, columns) = (format.into(), columns(&[Integer, Varchar(12), Date]));
    assert_eq!(load_file(seed, &format, &columns, &[]).unwrap().len(), 3);
    let cases = std::env::var("SLIPHER_FUZZ_CASES").map_or(300, |cases| cases.parse().unwrap());
    let inputs = (prop::collection::vec(damage(), 1..4), any::<Index>());
    let outcome = TestRunner::new(seeded(cases)).run(&inputs, |(damages, cut)| {
        let mut bytes = seed.to_vec();
        for (place, length, replacement) in damages {
            let start = place.index(bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + length), replacement);
        }
        let mut outcomes = vec![load_file(&bytes, &format, &columns, &[])];
        if bytes.len() > 1 {
            outcomes.push(load_file(
                &bytes,
                &format,
                &columns,
                &[1 + cut.index(bytes.len() - 1) as u64],
            ));
        }
        if let FileFormat::Text(format) = &format {
            outcomes.push(load_stdin(&bytes, format, &columns));
        }
        for outcome in &outcomes {
            let shown = bytes.escape_ascii();
            prop_assert!(
                !matches!(outcome, Err(error) if error.state == SqlState::InternalError),
                "{outcome:?} for {shown}"
            );
            prop_assert_eq!(
                outcome.as_ref().ok(),
                outcomes[0].as_ref().ok(),
                "{}",
                shown
            );
        }
        Ok(())
    });
    outcome.unwrap();
}

fn in_dialect(dialect: Dialect) -> TextFormat {
    TextFormat {
        dialect,
        ..TextFormat::default()
    }
}

fn by_name() -> TextFormat {
    in_dialect(Dialect::Json(JsonMapping::ByName { ignores_case: true }))
}

const PIPES: &str = "1|één|2024-02-29\n-2|\\N|\n3||0001-01-01\n";

#[test]
fn delimited_text() {
    fuzz(PIPES.as_bytes(), TextFormat::default());
}

#[test]
fn text_with_every_leniency() {
    let mut format = TextFormat {
        shape: RowShape::Filled,
        ignores_blank_lines: true,
        ..TextFormat::default()
    };
    let rules = &mut format.values;
    (
        rules.truncates,
        rules.trims_blanks,
        rules.accepts_any_date,
        rules.replacement,
    ) = (true, true, true, Some(b'?'));
    rules.dates = DateFormat::Pattern(DatePattern::parse("DD MON YYYY").unwrap());
    fuzz(
        "1|ééééééééé|29 Feb 2024\n\n2\n3|x  |soon\n".as_bytes(),
        format,
    );
}

#[test]
fn csv() {
    let format = TextFormat {
        delimiter: b',',
        quote: Some(b'"'),
        header_lines: 1,
        ..TextFormat::default()
    };
    fuzz(
        b"a,\"b\",c\r\n1,\"x,\"\"y\n\",2024-02-29\r\n\"2\",,\r\n3,\"\",2024-03-01",
        format,
    );
}

#[test]
fn escapes_and_quotes() {
    fuzz(
        b"1|'a|b'|2024-02-29\n2|\"a\\\"\\\n\"|\\N\n3|a\\|b|\n",
        in_dialect(Dialect::Marked {
            escapes: true,
            removes_quotes: true,
        }),
    );
    fuzz(
        b"1|'a|b'|2024-02-29\n2|\"a'\"|\\N\n3|b|\n",
        in_dialect(Dialect::Marked {
            escapes: false,
            removes_quotes: true,
        }),
    );
}

#[test]
fn fixed_widths() {
    fuzz(
        " 1één2024-02-29\n22             \n 3abc2024-03-01\n".as_bytes(),
        in_dialect(Dialect::FixedWidth(vec![2, 3, 10])),
    );
}

#[test]
fn utf_16() {
    let bytes = Vec::from_iter(
        format!("\u{feff}{PIPES}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes),
    );
    fuzz(
        &bytes,
        TextFormat {
            charset: Charset::Utf16,
            ..TextFormat::default()
        },
    );
}

#[test]
fn json() {
    let seed = br#"{"A": 1, "b": "\u00e9\"}", "c": "2024-02-29"} {"a": null,
        "b": [1, {}]}
        {"x": {"a": [true, 1e3]}}"#;
    fuzz(seed, by_name());
    let paths = ["$.A", "$['b']", "$.x.c"].map(|path| JsonPath::parse(path).unwrap());
    fuzz(
        seed,
        in_dialect(Dialect::Json(JsonMapping::Paths(paths.into()))),
    );
}

#[test]
fn avro() {
    let schema = r#"{"type": "record", "name": "r", "fields": [
        {"name": "a", "type": ["null", "int"]},
        {"name": "b", "type": {"type": "array", "items": "string"}},
        {"name": "c", "type": {"type": "int", "logicalType": "date"}}]}"#;
    let schema = Schema::parse_str(schema).unwrap();
    for codec in [
        Codec::Null,
        Codec::Deflate(Default::default()),
        Codec::Snappy,
    ] {
        let mut writer = Writer::builder()
            .schema(&schema)
            .writer(Vec::new())
            .codec(codec)
            .marker([7; 16])
            .build()
            .unwrap();
        for number in 0..3 {
            let values = [
                Value::Union(1, Box::new(number.into())),
                Value::Array(vec!["é".into()]),
                Value::Date(number),
            ];
            writer
                .append_value(Value::Record(
                    ["a", "b", "c"]
                        .map(String::from)
                        .into_iter()
                        .zip(values)
                        .collect(),
                ))
                .unwrap();
            writer.flush().unwrap();
        }
        fuzz(
            &writer.into_inner().unwrap(),
            TextFormat {
                is_avro: true,
                ..by_name()
            },
        );
    }
}

#[test]
fn parquet() {
    let batch = RecordBatch::try_from_iter([
        (
            "a",
            Arc::new(Int32Array::from(vec![Some(1), None, Some(3)])) as ArrayRef,
        ),
        ("b", Arc::new(StringArray::from(vec!["één", "", "één"]))),
        ("c", Arc::new(Date32Array::from(vec![0, 19_782, -1]))),
    ])
    .unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    fuzz(
        &writer.into_inner().unwrap(),
        FileFormat::Parquet(ParquetFormat::default()),
    );
}
