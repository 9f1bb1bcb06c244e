use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, Date32Array, Decimal128Array, Float64Array, Int64Array, ListArray,
    RecordBatch, StringArray, UInt64Array,
};
use arrow::datatypes::Int64Type;
use parquet::arrow::ArrowWriter;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use slipher_common::Result;
use slipher_common::load::{FileFormat, ParquetFormat};
use slipher_common::table::Column;
use slipher_common::types::SqlType::{self, BigInt, Char, Date, Integer, SmallInt, Timestamp};

use crate::testing::{columns, load_file};

fn parquet() -> FileFormat {
    FileFormat::Parquet(ParquetFormat::default())
}

/// The ids from 32,700 to 32,799 and a name for each, in row groups of 16.
fn file() -> Vec<u8> {
    let ids = Int64Array::from_iter_values(32_700..32_800);
    let names = StringArray::from_iter((0..100).map(|row| (row != 40).then_some("ab ")));
    let arrays: [(_, ArrayRef); 2] = [("id", Arc::new(ids)), ("name", Arc::new(names))];
    let batch = RecordBatch::try_from_iter(arrays).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(16));
    let writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build()));
    let mut writer = writer.unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn any_split_reads_each_row_group_once() {
    let (file, columns) = (file(), columns(&[Integer, Char(2)]));
    let name = |row| if row == 40 { "NULL" } else { "ab" };
    let expected = Vec::from_iter((0..100).map(|row| format!("{};{}", 32_700 + row, name(row))));
    for cut in (1..file.len() as u64 / 2).step_by(97) {
        let rows = load_file(&file, &parquet(), &columns, &[cut, 2 * cut]);
        assert_eq!(rows.unwrap(), expected);
    }
}

#[test]
fn nested_values_load_as_json_if_asked() {
    let lists =
        ListArray::from_iter_primitive::<Int64Type, _, _>([Some(vec![Some(1), None]), None]);
    let batch = RecordBatch::try_from_iter([("a", Arc::new(lists) as ArrayRef)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let (file, columns) = (
        writer.into_inner().unwrap(),
        columns(&[SqlType::Varchar(9)]),
    );
    let format = FileFormat::Parquet(ParquetFormat {
        serializes: true,
        ..ParquetFormat::default()
    });
    assert_eq!(
        load_file(&file, &format, &columns, &[]).unwrap(),
        ["[1,null]", "NULL"]
    );
    let hint = load_file(&file, &parquet(), &columns, &[])
        .unwrap_err()
        .hint;
    assert!(hint.unwrap().contains("SERIALIZETOJSON"));
}

#[test]
fn errors_name_the_row_and_the_column() {
    let error = |columns: &[Column]| load_file(&file(), &parquet(), columns, &[500]).unwrap_err();
    let overflow = error(&columns(&[SmallInt, Char(2)]));
    assert_eq!(overflow.state.code(), "22003");
    assert!(overflow.message.contains("input, row 69, column \"a\""));
    assert!(overflow.message.contains("32768"));

    let mut not_null = columns(&[Integer, Char(2)]);
    not_null[1].not_null = true;
    assert!(error(&not_null).message.contains("row 41, column \"b\""));
    assert_eq!(error(&columns(&[Integer])).state.code(), "22P04");
    assert_eq!(error(&columns(&[Date, Char(2)])).state.code(), "42846");
    let text = load_file(b"1|2\n", &parquet(), &not_null, &[]).unwrap_err();
    assert_eq!(text.state.code(), "22P04");
}

fn load_one(array: impl Array + 'static, to: SqlType) -> Result<Vec<String>> {
    let batch = RecordBatch::try_from_iter([("v", Arc::new(array) as ArrayRef)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    load_file(
        &writer.into_inner().unwrap(),
        &parquet(),
        &columns(&[to]),
        &[],
    )
}

#[test]
fn values_load_as_their_text_would() {
    let money = SqlType::Decimal {
        precision: 5,
        scale: 2,
    };
    let floats = |values: [f64; 2]| Float64Array::from(values.to_vec());
    let strings = |values: [&str; 2]| StringArray::from(values.to_vec());
    let thousandths = |values: [i128; 2]| {
        Decimal128Array::from(values.to_vec())
            .with_precision_and_scale(9, 3)
            .unwrap()
    };
    for rows in [
        load_one(thousandths([-7468, 290]), money),
        load_one(floats([-7.468, 0.29]), money),
        load_one(strings(["-7.468", "0.29"]), money),
    ] {
        assert_eq!(rows.unwrap(), ["-7.46", "0.29"]);
    }
    for (rows, code) in [
        (load_one(thousandths([1000, 1700]), Integer), "22P02"),
        (load_one(floats([1.0, -1.7]), Integer), "22P02"),
        (load_one(strings(["1", "1.7"]), Integer), "22P02"),
        (load_one(thousandths([0, 1_000_000]), money), "22003"),
        (load_one(strings(["a", "a\0b"]), Char(3)), "22021"),
    ] {
        let error = rows.unwrap_err();
        assert_eq!(error.state.code(), code);
        assert!(error.message.contains("row 2"), "{error:?}");
    }
}

#[test]
fn errors_do_not_speak_of_arrow() {
    let list = ListArray::from_iter_primitive::<Int64Type, _, _>([Some([Some(1)])]);
    for rows in [
        load_one(list, Integer),
        load_one(Date32Array::from(vec![i32::MAX]), Date),
        load_one(UInt64Array::from(vec![u64::MAX]), BigInt),
    ] {
        let error = format!("{:?}", rows.unwrap_err());
        let leaks = ["Int64", "Date32", "Cast error"];
        assert!(!leaks.iter().any(|leak| error.contains(leak)), "{error}");
    }
}

#[test]
fn int96_timestamps_reach_the_year_9999() {
    const JULIAN_DAY: u32 = 5_373_484;
    let schema = parse_message_type("message m { required int96 at; }").unwrap();
    let writer = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default());
    let mut writer = writer.unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let values = [Int96::from(vec![0, 0, JULIAN_DAY])];
    let written = column.typed::<Int96Type>().write_batch(&values, None, None);
    written.unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let file = writer.into_inner().unwrap();
    let rows = load_file(&file, &parquet(), &columns(&[Timestamp]), &[]);
    assert_eq!(rows.unwrap(), ["9999-12-31T00:00:00"]);
}
