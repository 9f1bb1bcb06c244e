use proptest::prelude::*;
use slipher_common::Result;
use slipher_common::load::records::MAX_ROW_BYTES;
use slipher_common::load::{Dialect, FileFormat, JsonMapping, JsonPath, TextFormat};
use slipher_common::table::Column;
use slipher_common::types::SqlType::{self, *};

use crate::testing::{columns, load_file, load_stdin, seeded};

const MONEY: SqlType = Decimal {
    precision: 5,
    scale: 2,
};

fn pipes() -> TextFormat {
    TextFormat::default()
}

fn csv() -> TextFormat {
    TextFormat {
        delimiter: b',',
        quote: Some(b'"'),
        ..pipes()
    }
}

fn with_header(format: TextFormat) -> TextFormat {
    TextFormat {
        header_lines: 1,
        ..format
    }
}

/// Loads the content as one piece, as three and from STDIN, which must all agree.
fn load(content: impl AsRef<[u8]>, format: &TextFormat, columns: &[Column]) -> Result<Vec<String>> {
    let (content, file_format) = (content.as_ref(), FileFormat::from(format.clone()));
    let whole = load_file(content, &file_format, columns, &[]);
    let third = content.len() as u64 / 3;
    let split = load_file(content, &file_format, columns, &[third, 2 * third]);
    let stdin = load_stdin(content, format, columns);
    let outcome = |result: Result<_>| result.map_err(|e| e.message.replace("STDIN", "input"));
    assert_eq!(outcome(split), outcome(whole.clone()));
    assert_eq!(outcome(stdin), outcome(whole.clone()));
    whole
}

#[test]
fn every_type_loads() {
    for (sql_type, field, expected) in [
        (Boolean, "yes", "true"),
        (SmallInt, "-32768", "-32768"),
        (Integer, " +7 ", "7"),
        (BigInt, "9223372036854775807", "9223372036854775807"),
        (MONEY, "7.468", "7.46"),
        (MONEY, "-17", "-17.00"),
        (MONEY, "-0.05", "-0.05"),
        (Real, "1.5e0", "1.5"),
        (Double, "-0.0", "-0.0"),
        (Char(3), " a    ", " a"),
        (Varchar(4), "é     ", "é  "),
        (
            Varchar(30),
            "\"quoted\\t\" and long",
            "\"quoted\\t\" and long",
        ),
        (Varbyte(2), "0aFF", "0aff"),
        (Date, "2024-02-29", "2024-02-29"),
        (Date, "2024-2-9 10:00:00", "2024-02-09"),
        (Time, "14:05:09.25", "14:05:09.250"),
        (TimeTz, "14:05:09-05", "19:05:09"),
        (Timestamp, "2025-03-12 14:05:09-05", "2025-03-12T14:05:09"),
        (
            Timestamp,
            "1969-12-31 23:59:59.5",
            "1969-12-31T23:59:59.500",
        ),
        (
            TimestampTz,
            "2025-03-12 14:05:09-05",
            "2025-03-12T19:05:09Z",
        ),
    ] {
        let content = format!("{field}|padding\n");
        let rows = load(content, &pipes(), &columns(&[sql_type, Varchar(9)]));
        assert_eq!(rows.unwrap(), [format!("{expected};padding")]);
    }
}

#[test]
fn empty_and_blank_fields_are_null_except_in_strings() {
    let columns = columns(&[Integer, Varchar(5), Char(5)]);
    let rows = load("\\N|\\N|\\N\n||\n  |  |  \n", &pipes(), &columns);
    assert_eq!(rows.unwrap(), ["NULL;NULL;NULL", "NULL;;", "NULL;  ;"]);
    for (null_text, expected) in [("", "-1;NULL;\\N"), ("-1", "NULL;;\\N")] {
        let null_text = null_text.to_owned();
        let rows = load(
            "-1||\\N\n",
            &TextFormat {
                null_text,
                ..pipes()
            },
            &columns,
        );
        assert_eq!(rows.unwrap(), [expected]);
    }
}

#[test]
fn ordinary_variations_load_as_a_clean_file_does() {
    let columns = columns(&[Integer, Varchar(5)]);
    for content in [
        "1|x\n2|y",
        "\u{feff}1|x\n2|y\n",
        "1|x\r\n2|y\r\n\r\n",
        "1|x\n2|y\n\n\n\n\n\n\n\n\n\n\n\n",
        "1|x|\n2|y|\r\n",
    ] {
        assert_eq!(load(content, &pipes(), &columns).unwrap(), ["1;x", "2;y"]);
    }
    for content in ["", "a|b", "a|b\n\n"] {
        assert_eq!(load(content, &with_header(pipes()), &columns), Ok(vec![]));
    }
    let one_column = load("1\n\n2\n\n", &pipes(), &columns[..1]);
    assert_eq!(one_column.unwrap(), ["1", "NULL", "2", "NULL"]);
}

#[test]
fn csv_quotes_only_whole_fields() {
    let content = "\"it's\n \"1\" ,\"a,\"\"é\"\"\r\nb\"\r\n2,5\" disk\n\"\",\"\"\n";
    let rows = load(
        content,
        &with_header(csv()),
        &columns(&[Integer, Varchar(20)]),
    );
    assert_eq!(rows.unwrap(), ["1;a,\"é\"\r\nb", "2;5\" disk", "NULL;"]);
}

#[test]
fn a_bad_row_is_named_with_its_likely_cause() {
    let mut columns = columns(&[MONEY, Varchar(3), Date]);
    columns[0].not_null = true;
    let check = |format: &TextFormat, content: &[u8], code: &str, place: &str, hint: &str| {
        let error = load(content, format, &columns).unwrap_err();
        let place = format!("could not load input{place}");
        assert_eq!(error.state.code(), code, "{error:?}");
        assert!(error.message.starts_with(&place), "{error:?}");
        assert!(error.hint.unwrap_or_default().contains(hint), "{hint}");
    };
    let line_1 = |content: &[u8], code, column: &str, hint| {
        let place = format!(", line 1, column \"{column}\"");
        check(&pipes(), content, code, &place, hint);
    };
    line_1(b"price|b|c\n", "22P02", "a", "IGNOREHEADER 1");
    line_1(b"Sales\n", "22P04", "b", "title");
    line_1(b"1;x;\n", "22P04", "b", "DELIMITER ';'");
    line_1(b"1\tx\t\n", "22P04", "b", "DELIMITER '\\t'");
    line_1(b"1,5|x|\n", "22P02", "a", "decimal comma");
    line_1(b"\"1\"|x|\n", "22P02", "a", "CSV");
    line_1(b"1|x|03/04/2025\n", "22007", "c", "day and month");
    line_1(b"1|x|2025-02-29\n", "22008", "c", "");
    line_1(b"1|x|NULL\n", "22007", "c", "NULL AS 'NULL'");
    line_1("1|éé|\n".as_bytes(), "22001", "b", "has 4");
    line_1(b"1|\xe9|\n", "22021", "b", "UTF-8");
    line_1(b"1|a\0b|\n", "22021", "b", "NUL");
    line_1(b"1|x|2025/03/12\n", "22007", "c", "hyphens");
    line_1(b"1|x|12 Mar 2025\n", "22007", "c", "hyphens");
    line_1(b"1|x|45728\n", "22007", "c", "serial");
    line_1(b"Price|Name|Day\n", "22P02", "a", "IGNOREHEADER 1");
    line_1(b"Sales in 2025||\n", "22P02", "a", "title");
    line_1(b"|x|\n", "23502", "a", "");
    line_1(b"1|x|?\n?|\xe9|\n1\n", "22007", "c", "");

    let overflow = ", line 3, column \"a\": numeric field overflow: \"1000.00\"";
    check(&csv(), b"1,\"x\ny\",\n1000.00,x,\n", "22003", overflow, "");
    check(&csv(), b"1,x,\n\n1,x,\n", "22P04", ", line 2", "blank");
    check(&csv(), b"1,x,,,\n", "22P04", ", line 1: extra data", "");
    check(
        &csv(),
        b"1,x,\n1,\"x,\n",
        "22P04",
        ", line 2: unterminated",
        "QUOTE",
    );
    check(
        &csv(),
        b"1,\"x\"y,\n",
        "22P04",
        ", line 1: text follows",
        "doubled",
    );
    check(
        &csv(),
        b"\x1f\x8b\x08",
        "22P04",
        ": the input is compressed",
        "GZIP",
    );
    check(
        &csv(),
        b"\xff\xfe1\0",
        "22P04",
        ": the input is UTF-16",
        "ENCODING UTF16",
    );
    check(
        &with_header(csv()),
        b"a,b,c\r1,x,\r",
        "22P04",
        ": the input",
        "CRLF",
    );
}

#[test]
fn a_line_of_data_is_not_called_a_header() {
    let columns = columns(&[Integer, Varchar(9), Date]);
    for line in [
        "oops|x|2025-03-12",
        "oops|x|",
        "Infinity|x|",
        "Ann|1|2025-03-12",
        "a|x|2025-03-12",
        "17",
    ] {
        let hint = load(line, &pipes(), &columns).unwrap_err().hint;
        assert!(!hint.unwrap_or_default().contains("IGNOREHEADER"), "{line}");
    }
}

#[test]
fn a_line_number_is_exact_deep_in_a_file() {
    let rows = "1,\"two\nlines, and enough text to make the file long\"\n".repeat(30_000);
    let columns = columns(&[Integer, Varchar(50)]);
    let error = load(format!("a,b\n{rows}x,y\n"), &with_header(csv()), &columns).unwrap_err();
    let expected = "could not load input, line 60002, column \"a\": \
                    invalid input syntax for type integer: \"x\"";
    assert_eq!(error.message, expected);
}

#[test]
fn an_endless_row_is_refused() {
    let columns = columns(&[Integer, Varchar(5)]);
    let filler = "x".repeat(MAX_ROW_BYTES + (1 << 20));
    for (opening, code) in [("", "54000"), ("\"", "22P04")] {
        let error = load(format!("1,a\n2,{opening}{filler}"), &csv(), &columns).unwrap_err();
        assert_eq!(error.state.code(), code);
        assert!(error.message.contains("line 2:"));
    }
}

/// A value, and one of the ways to write it in CSV.
fn csv_field() -> impl Strategy<Value = (String, String)> {
    let quoted = ("[a,\"\n\ré ]{0,12}", " ?").prop_map(|(value, padding)| {
        let written = format!("{padding}\"{}\"{padding}", value.replace('"', "\"\""));
        (value, written)
    });
    let bare = "( ?[ab][a\" ]{0,6})?".prop_map(|value| (value.clone(), value));
    prop_oneof![quoted, bare]
}

fn load_in_pieces(content: &str, cuts: &[prop::sample::Index]) -> Result<Vec<String>> {
    let mut cuts = Vec::from_iter(cuts.iter().map(|cut| cut.index(content.len() + 1) as u64));
    cuts.sort_unstable();
    let columns = columns(&[Varchar(99), Varchar(99)]);
    load_file(content.as_bytes(), &csv().into(), &columns, &cuts)
}

proptest! {
    #![proptest_config(seeded(30))]

    /// The rows repeat until pieces start further in than the first window reaches.
    #[test]
    fn any_split_gives_the_rows_that_were_written(
        rows in prop::collection::vec((csv_field(), csv_field(), "\r?\n"), 1..6),
        cuts in prop::collection::vec(any::<prop::sample::Index>(), 1..5),
    ) {
        let written: String = rows.iter().map(|(a, b, end)| format!("{},{}{end}", a.1, b.1)).collect();
        let repeats = 100_000 / written.len();
        let expected = Vec::from_iter(rows.iter().map(|(a, b, _)| format!("{};{}", a.0, b.0)));
        let loaded = load_in_pieces(&written.repeat(repeats), &cuts).unwrap();
        prop_assert!(loaded == vec![expected; repeats].concat());
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_text_gives_the_same_outcome_however_it_is_split(
        content in "([a \"\n]{0,3},[a \"\r]{0,3}\n){0,4}[a,\"\n]{0,3}",
        cuts in prop::collection::vec(any::<prop::sample::Index>(), 1..4),
    ) {
        let outcome = |cuts| load_in_pieces(&content, cuts).map_err(|error| error.message);
        prop_assert_eq!(outcome(&cuts), outcome(&[]));
    }
}

fn every_dialect() -> impl Strategy<Value = TextFormat> {
    let marked = |escapes, removes_quotes| Dialect::Marked {
        escapes,
        removes_quotes,
    };
    let paths = ["$.a[0]", "$[1].b"].map(|path| JsonPath::parse(path).unwrap());
    let dialects = vec![
        Dialect::Plain,
        marked(true, false),
        marked(false, true),
        marked(true, true),
        Dialect::FixedWidth(vec![2, 3]),
        Dialect::Json(JsonMapping::ByName { ignores_case: true }),
        Dialect::Json(JsonMapping::Paths(paths.into())),
    ];
    (prop::sample::select(dialects), any::<[bool; 3]>()).prop_map(
        |(dialect, [fills, skips, mends])| {
            let mut format = TextFormat {
                dialect,
                shape: if fills {
                    slipher_common::load::RowShape::Filled
                } else {
                    Default::default()
                },
                ignores_blank_lines: skips,
                ..pipes()
            };
            format.values.replacement = mends.then_some(b'^');
            format
        },
    )
}

proptest! {
    #![proptest_config(seeded(1500))]

    /// `load` checks that the ways of reading agree, and nothing may panic.
    #[test]
    fn any_bytes_give_rows_or_an_error_in_every_dialect(
        format in every_dialect(),
        parts in prop::collection::vec(prop::sample::select(vec![
            &b"|"[..], b"\n", b"\r\n", b"\\", b"\"", b"'", b"\\N", b"ab", b" ", b"\xc3", b"\xa9", b"{", b"}",
            b"[", b"]", b",", b"{\"a\":[\"x\"]}", b"{\"B\":", b"\"\\ud800\"", b"x|y\n",
        ]), 0..12),
    ) {
        if let Err(error) = load(parts.concat(), &format, &columns(&[Varchar(9), Varchar(9)])) {
            prop_assert!(error.state.code().starts_with("22"), "{error:?}");
        }
    }
}
