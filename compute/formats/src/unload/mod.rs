//! One slice's part of an UNLOAD: its rows go to files, by their partition's folder.

mod columnar;
mod text;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use arrow::array::{Array, RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use slipher_common::Result;
use slipher_common::files::NewFile;
use slipher_common::ids::SliceId;
use slipher_common::unload::{NULL_PARTITION, UnloadFormat, UnloadSpec, UnloadedFile};

use self::columnar::ParquetEncoder;
use self::text::{text_of, write_header, write_rows};

/// Rows mostly come sorted by their folders. Otherwise a folder gets more files.
const MAX_OPEN_FILES: usize = 4;
/// A file's size is checked after this many rows.
const ROWS_PER_WRITE: usize = 512;
/// What a partition's name or value may not have as it is, so that it stays one folder.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b' ');

pub struct Unloader {
    spec: Arc<UnloadSpec>,
    slice: SliceId,
    /// The one that was opened first comes first.
    open: VecDeque<OpenFile>,
    /// By folder.
    file_counts: HashMap<String, u32>,
    finished: Vec<UnloadedFile>,
}

struct OpenFile {
    folder: String,
    name: String,
    out: NewFile,
    parquet: Option<ParquetEncoder>,
    rows: u64,
}

impl Unloader {
    pub fn new(spec: Arc<UnloadSpec>, slice: SliceId) -> Self {
        Self {
            spec,
            slice,
            open: VecDeque::new(),
            file_counts: HashMap::new(),
            finished: Vec::new(),
        }
    }

    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for (folder, rows) in self.by_folder(batch)? {
            for start in (0..rows.num_rows()).step_by(ROWS_PER_WRITE) {
                let count = ROWS_PER_WRITE.min(rows.num_rows() - start);
                self.write_in(&folder, &rows.slice(start, count)).await?;
            }
        }
        Ok(())
    }

    /// With no rows, a slice still leaves a file, unless that would be of JSON or in no partition.
    pub async fn finish(mut self) -> Result<Vec<UnloadedFile>> {
        let spec = &self.spec;
        if self.file_counts.is_empty()
            && spec.partition_by.is_empty()
            && spec.layout.format != UnloadFormat::Json
        {
            self.create("").await?;
        }
        while !self.open.is_empty() {
            self.close(0).await?;
        }
        Ok(self.finished)
    }

    fn by_folder(&self, batch: &RecordBatch) -> Result<Vec<(String, RecordBatch)>> {
        let spec = &self.spec;
        if spec.partition_by.is_empty() {
            return Ok(vec![(String::new(), batch.clone())]);
        }
        let (mut folders, mut value) = (vec![String::new(); batch.num_rows()], Vec::new());
        for &position in &spec.partition_by {
            let (array, text) = (batch.column(position), text_of(spec, batch, position)?);
            let nulls = array.logical_nulls();
            for (row, folder) in folders.iter_mut().enumerate() {
                value.clear();
                match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    true => value.extend(NULL_PARTITION.as_bytes()),
                    false => text.write(row, &mut value),
                }
                folder.extend(percent_encode(spec.columns[position].0.as_bytes(), ESCAPED));
                folder.push('=');
                folder.extend(percent_encode(&value, ESCAPED));
                folder.push('/');
            }
        }
        let mut rows: BTreeMap<String, Vec<u32>> = BTreeMap::new();
        (0..)
            .zip(folders)
            .for_each(|(row, folder)| rows.entry(folder).or_default().push(row));
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|(_, rows)| rows[0]);
        let taken =
            |(folder, rows)| Ok((folder, take_record_batch(batch, &UInt32Array::from(rows))?));
        rows.into_iter().map(taken).collect()
    }

    async fn write_in(&mut self, folder: &str, rows: &RecordBatch) -> Result<()> {
        let spec = Arc::clone(&self.spec);
        let mut text = Vec::new();
        if !matches!(spec.layout.format, UnloadFormat::Parquet { .. }) {
            write_rows(&spec, rows, &mut text)?;
        }
        let mut place = self.open.iter().position(|file| file.folder == folder);
        if let Some(full) = place
            .take_if(|at| self.open[*at].bytes() + text.len() as u64 > spec.layout.max_file_bytes)
        {
            self.close(full).await?;
        }
        let place = match place {
            Some(place) => place,
            None => self.create(folder).await?,
        };
        let file = &mut self.open[place];
        if let Some(parquet) = &mut file.parquet {
            text = parquet.encode(&spec, rows)?;
        }
        file.rows += rows.num_rows() as u64;
        file.out.write(&text).await
    }

    /// Returns its place among the open ones.
    async fn create(&mut self, folder: &str) -> Result<usize> {
        if self.open.len() == MAX_OPEN_FILES {
            self.close(0).await?;
        }
        let (spec, count) = (
            &self.spec,
            self.file_counts.entry(folder.to_owned()).or_default(),
        );
        let suffix = &spec.layout.suffix;
        let name = match spec.layout.is_parallel {
            true => format!("{folder}{:04}_part_{count:02}{suffix}", self.slice.0),
            false => format!("{folder}{count:03}{suffix}"),
        };
        *count += 1;
        let mut out = spec
            .destination
            .create(&name, spec.layout.compression)
            .await?;
        let mut parquet = None;
        match &spec.layout.format {
            UnloadFormat::Text(layout) if layout.has_header => {
                out.write(&write_header(spec, layout)?).await?
            }
            UnloadFormat::Text(_) | UnloadFormat::Json => {}
            &UnloadFormat::Parquet { row_group_bytes } => {
                parquet = Some(ParquetEncoder::new(spec, row_group_bytes)?)
            }
        }
        self.open.push_back(OpenFile {
            folder: folder.to_owned(),
            name,
            out,
            parquet,
            rows: 0,
        });
        Ok(self.open.len() - 1)
    }

    async fn close(&mut self, place: usize) -> Result<()> {
        if let Some(OpenFile {
            name,
            mut out,
            parquet,
            rows,
            ..
        }) = self.open.remove(place)
        {
            if let Some(parquet) = parquet {
                out.write(&parquet.finish()?).await?;
            }
            let bytes = out.finish().await?;
            self.finished.push(UnloadedFile { name, bytes, rows });
        }
        Ok(())
    }
}

impl OpenFile {
    fn bytes(&self) -> u64 {
        self.parquet
            .as_ref()
            .map_or(self.out.bytes(), ParquetEncoder::bytes)
    }
}
