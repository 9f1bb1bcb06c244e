//! A node's slices in a temporary directory, and ways to write to them and read them back.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_plan::{ExecutionPlan, collect_partitioned};
use slipher_common::Result;
use slipher_common::ids::{ColumnId, Epoch, QueryId, SliceId};
use slipher_common::spec::{Report, ScanSpec, SegmentRead, WriteReport, WriteSpec};
use slipher_common::stream::task_context;
use slipher_common::table::{Column, ColumnSource, SegmentFile, schema_of};
use slipher_common::types::SqlType;

use super::write::WriteExec;
use crate::slice::{Disk, Slice};

pub struct Node {
    pub slices: Vec<Arc<Slice>>,
    pub columns: Vec<Column>,
    memory_bytes: usize,
    queries: AtomicU64,
    _dir: tempfile::TempDir,
}

impl Node {
    /// With one table, of `columns`.
    pub fn new(slices: u16, memory_bytes: usize, columns: &[(&str, SqlType)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let disk = Arc::new(Disk::open(dir.path()).unwrap());
        let slice = |id: u16| {
            let slice = Slice::new(SliceId(id), Arc::clone(&disk), Arc::new(|_| Ok(())));
            slice.resize_cache(memory_bytes / 4);
            slice
        };
        let column = |(id, &(name, sql_type)): (u32, &(&str, SqlType))| Column {
            id: ColumnId(id),
            name: name.into(),
            sql_type,
            not_null: false,
        };
        Self {
            slices: (0..slices).map(slice).collect(),
            columns: (1..).zip(columns).map(column).collect(),
            memory_bytes,
            queries: AtomicU64::new(0),
            _dir: dir,
        }
    }

    pub fn batch(&self, arrays: Vec<arrow::array::ArrayRef>) -> RecordBatch {
        RecordBatch::try_new(Arc::new(schema_of(&self.columns)), arrays).unwrap()
    }

    pub async fn write(
        &self,
        input: &[Vec<RecordBatch>],
        sort_key: &[usize],
        replicated: bool,
    ) -> Result<Vec<WriteReport>> {
        let spec = WriteSpec {
            table_name: "t".into(),
            epoch: Epoch(1),
            query: QueryId(self.queries.fetch_add(1, Ordering::Relaxed)),
            columns: self.columns.clone(),
            encodings: vec![None; self.columns.len()],
            sort_key: sort_key.to_vec(),
            is_interleaved: false,
            has_origins: false,
            replicated,
            deletes: None,
        };
        let plan = WriteExec::try_new(source(input), spec, self.slices.clone(), Arc::default())?;
        let runtime = RuntimeEnvBuilder::new().with_memory_limit(self.memory_bytes, 1.0);
        let context = task_context(Default::default(), runtime.build_arc()?);
        let output = collect_partitioned(Arc::new(plan), context).await?;
        let output = concat_batches(&WriteReport::schema(), output.iter().flatten())?;
        let reports = output.column(0).as_binary::<i32>().iter();
        Ok(reports
            .map(|bytes| postcard::from_bytes(bytes.unwrap()).unwrap())
            .collect())
    }

    /// Reads every column of all that `reports` name.
    pub fn scan_spec(&self, reports: &[WriteReport]) -> ScanSpec {
        let stored = |column: &Column| ColumnSource::Stored(column.id);
        ScanSpec {
            table_name: "t".into(),
            columns: self.columns.clone(),
            output: (0..self.columns.len()).collect(),
            key_filters: Vec::new(),
            sources: vec![self.columns.iter().map(stored).collect()],
            reads: reports
                .iter()
                .map(|report| (report.slice, report.files.iter().map(whole).collect()))
                .collect(),
        }
    }
}

pub fn whole(file: &SegmentFile) -> SegmentRead {
    SegmentRead {
        file: *file,
        deletes: Vec::new(),
        is_inverted: false,
        position: 0,
        sources: 0,
        part: 0,
        parts: 1,
    }
}

pub fn source(partitions: &[Vec<RecordBatch>]) -> Arc<dyn ExecutionPlan> {
    let schema = partitions.iter().flatten().next().unwrap().schema();
    MemorySourceConfig::try_new_exec(partitions, schema, None).unwrap()
}

/// All of a plan's rows, in the order of its partitions.
pub async fn run(plan: Arc<dyn ExecutionPlan>) -> Result<RecordBatch> {
    let partitions = collect_partitioned(Arc::clone(&plan), Arc::default()).await?;
    Ok(concat_batches(&plan.schema(), partitions.iter().flatten())?)
}
