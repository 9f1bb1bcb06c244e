//! Loads bytes as a file or as STDIN, and shows the rows as text.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::{TryStreamExt, stream};
use proptest::test_runner::{Config, RngSeed};
use slipher_common::Result;
use slipher_common::files::FileAccess;
use slipher_common::ids::{ColumnId, SliceId};
use slipher_common::load::{
    FileFormat, LoadInput, LoadSpec, Piece, S3Access, StdinSplitter, TextFormat,
};
use slipher_common::table::{Column, schema_of};
use slipher_common::types::SqlType;

use crate::{LoadLog, read_chunks, read_files};

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Nullable columns named a, b, c and so on.
pub fn columns(types: &[SqlType]) -> Vec<Column> {
    let column = |(name, &sql_type): (char, _)| Column {
        id: ColumnId(name.into()),
        name: name.into(),
        sql_type,
        not_null: false,
    };
    ('a'..).zip(types).map(column).collect()
}

/// Reads a file named `input` in pieces that start at 0 and at each of the ascending `cuts`.
pub fn load_file(
    content: &[u8],
    format: &FileFormat,
    columns: &[Column],
    cuts: &[u64],
) -> Result<Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("input"), content).unwrap();
    let access = FileAccess {
        import_dir: Some(folder.path().into()),
        ..FileAccess::default()
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    runtime.unwrap().block_on(async {
        let s3 = S3Access::default();
        let file = access.list("input", &s3).await?.remove(0);
        let cuts = if format.can_split() { cuts } else { &[] };
        let bounds = [&[0], cuts, &[file.size]].concat();
        let pieces = bounds.windows(2).map(|bounds| Piece {
            bytes: bounds[0]..bounds[1],
            ..Piece::whole(file.clone())
        });
        let pieces = vec![(SliceId(0), pieces.collect())];
        let input = LoadInput::Files { access, s3, pieces };
        let spec = LoadSpec::new("t", columns.to_vec(), format.clone(), input);
        let log = LoadLog::new(&spec, SliceId(0));
        let batches = read_files(Arc::new(spec), log)?;
        Ok(show(batches.try_collect().await?, columns))
    })
}

pub fn load_stdin(content: &[u8], format: &TextFormat, columns: &[Column]) -> Result<Vec<String>> {
    let mut splitter = StdinSplitter::new(format);
    let mut chunks = Vec::new();
    for message in content.chunks(8192) {
        chunks.extend(splitter.push(message)?);
    }
    chunks.extend(splitter.finish()?);
    let spec = LoadSpec::new(
        "t",
        columns.to_vec(),
        format.clone().into(),
        LoadInput::Stdin,
    );
    let batches = read_chunks(
        &spec,
        stream::iter(chunks.into_iter().map(Ok)),
        LoadLog::new(&spec, SliceId(0)),
    )?;
    let batches = futures::executor::block_on(batches.try_collect())?;
    Ok(show(batches, columns))
}

/// Each row's values, between semicolons.
fn show(batches: Vec<RecordBatch>, columns: &[Column]) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for batch in batches {
        assert_eq!(*batch.schema(), schema_of(columns));
        assert!((1..=8192).contains(&batch.num_rows()));
        let arrays = batch.columns().iter();
        let arrays = Vec::from_iter(arrays.map(|a| ArrayFormatter::try_new(a, &options).unwrap()));
        rows.extend((0..batch.num_rows()).map(|row| {
            Vec::from_iter(arrays.iter().map(|array| array.value(row).to_string())).join(";")
        }));
    }
    rows
}
