//! COPY. The leader only lists the files, or passes on what the client sends; slices parse.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use slipher_common::load::{
    CopySource, Dialect, FileFormat, JsonMapping, JsonPath, LoadInput, LoadSpec, S3Access,
    StdinSplitter,
};
use slipher_common::{Result, SqlError, SqlState, table};
use slipher_optimizer::optimize_constant;
use slipher_protocol::{Response, Severity};
use slipher_sql::bind_copy;
use slipher_sql::statement::{CompUpdate, Copy};
use slipher_transport::TaskInput;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::Command;
use crate::catalog::{AUTO_ALL_BYTES, Distribution, Table};
use crate::cluster::{Execution, StdinFeeds};
use crate::plan::{Purpose, relation_of};
use crate::workload::Transfer;

const CLIENT_MESSAGES_IN_FLIGHT: usize = 16;
const CHUNKS_IN_FLIGHT: usize = 2;
/// A guess, for DISTSTYLE AUTO.
const COMPRESSION_RATIO: u64 = 4;
const SEE_ERRORS: &str = "Check 'stl_load_errors' system table for details.";

/// How the input's fields become rows of the table.
struct Mapping {
    table: Arc<Table>,
    /// The column for each field.
    loaded: Vec<table::Column>,
    /// For each of the table's columns, a loaded one or its default.
    row: Vec<Expr>,
    /// The positions of the IDENTITY columns that are not loaded.
    generated: Vec<usize>,
}

impl Command {
    pub async fn copy(mut self, copy: &Copy) -> Result<Response> {
        self.note_transfer(Transfer::Copy, 0);
        let (table, samples) = self.table_to_load(copy).await?;
        let mapping = self.map_columns(&table, copy)?;
        let comp_update = copy.comp_update.filter(|_| samples);
        let format = self.completed_format(copy, mapping.loaded.len()).await?;
        let spec = |input| LoadSpec {
            max_errors: copy.max_errors,
            discards_rows: copy.no_load,
            ..LoadSpec::new(
                &table.definition.name,
                mapping.loaded.clone(),
                format.clone(),
                input,
            )
        };
        match (&copy.source, &format) {
            (
                CopySource::Location {
                    location,
                    access,
                    is_manifest,
                },
                _,
            ) => {
                let folders = &self.warehouse.files;
                let files = match is_manifest {
                    true => folders.list_manifest(location, access).await?,
                    false => folders.list(location, access).await?,
                };
                let bytes = files.iter().map(|file| file.size).sum();
                let slices = self.scope.names.map.slices();
                let spec = spec(LoadInput::shared(
                    folders.clone(),
                    access.clone(),
                    &files,
                    &format,
                    &slices,
                ));
                let tag = self.load(&mapping, spec, bytes, StdinFeeds::new()).await?;
                self.after_load(&mapping, comp_update).await?;
                Ok(Response::Done { tag })
            }
            (CopySource::Stdin, FileFormat::Text(format)) => {
                let (data, received) = mpsc::channel(CLIENT_MESSAGES_IN_FLIGHT);
                let (spec, splitter) = (spec(LoadInput::Stdin), StdinSplitter::new(format));
                Ok(Response::CopyIn {
                    columns: mapping.loaded.len(),
                    data,
                    done: self
                        .load_stdin(mapping, spec, splitter, comp_update, received)
                        .boxed(),
                })
            }
            (CopySource::Stdin, FileFormat::Parquet) => {
                Err(SqlError::unsupported("Parquet from STDIN"))
            }
        }
    }

    /// The statement's format, with the session's zone and the paths of any jsonpaths file.
    async fn completed_format(&self, copy: &Copy, columns: usize) -> Result<FileFormat> {
        #[derive(Deserialize)]
        struct PathsFile {
            jsonpaths: Vec<String>,
        }

        let FileFormat::Text(mut format) = copy.format.clone() else {
            return Ok(FileFormat::Parquet);
        };
        format.values.zone = self.scope.zone;
        if let Dialect::Json(JsonMapping::File(location)) = &format.dialect {
            let access = match &copy.source {
                CopySource::Location { access, .. } => access,
                CopySource::Stdin => &S3Access::default(),
            };
            let file: PathsFile = self
                .warehouse
                .files
                .read_document(location, access, "jsonpaths file")
                .await?;
            let paths = file.jsonpaths.iter().map(|path| JsonPath::parse(path));
            format.dialect = Dialect::Json(JsonMapping::Paths(paths.collect::<Result<_>>()?));
        }
        match &format.dialect {
            Dialect::FixedWidth(widths) => check_count("FIXEDWIDTH", widths.len(), columns)?,
            Dialect::Json(JsonMapping::Paths(paths)) => {
                check_count("the JSON mapping", paths.len(), columns)?
            }
            Dialect::Json(_) | Dialect::Plain | Dialect::Marked { .. } => {}
        }
        Ok(FileFormat::Text(format))
    }

    fn map_columns(&self, table: &Arc<Table>, copy: &Copy) -> Result<Mapping> {
        let targets = bind_copy(&self.scope.plain_binder(), &relation_of(table), copy)?;
        let columns = &table.definition.columns;
        let mut row: Vec<_> = (columns.iter())
            .map(|entry| Expr::Column(Column::new_unqualified(&entry.column.name)))
            .collect();
        for (position, default) in targets.defaults {
            row[position] = optimize_constant(default)?;
        }
        Ok(Mapping {
            table: Arc::clone(table),
            loaded: targets
                .loaded
                .iter()
                .map(|&at| columns[at].column.clone())
                .collect(),
            row,
            generated: targets.generated,
        })
    }

    /// Returns the command tag.
    async fn load(
        &self,
        mapping: &Mapping,
        spec: LoadSpec,
        bytes: u64,
        stdin: StdinFeeds,
    ) -> Result<String> {
        let (table, max_errors) = (&mapping.table.definition, spec.max_errors);
        let is_compressed =
            matches!(&spec.format, FileFormat::Text(text) if text.compression.is_some());
        let bytes = bytes.saturating_mul(if is_compressed { COMPRESSION_RATIO } else { 1 });
        let write = self.begin_write(&mapping.table, bytes, mapping.generated.clone());
        let plan = self
            .planner(Purpose::Run)
            .copy(spec, &mapping.row, &self.target(&write))?;
        let Execution {
            batches, profiler, ..
        } = self.start(&plan, stdin).await?;
        let outcome = self.finish_write(write, batches).await;
        let mut report = profiler.take_load()?;
        let rejected = report.rejected_rows;
        let outcome = match (outcome, report.first_error.take()) {
            (Err(error), _) if error.rejection.is_some() => {
                report.reject(error.clone());
                Err(with_pointer(error, "The load failed."))
            }
            (Ok(_), Some(first)) if rejected >= max_errors => {
                let cause = format!(
                    "The load failed, as MAXERROR is {max_errors} and this is one of {rejected} or more bad rows."
                );
                Err(with_pointer(first, &cause))
            }
            (outcome, _) => outcome,
        };
        self.job.note_load(table.id, report);
        let rows = outcome?.added;
        self.note_transfer(Transfer::Copy, rows);
        let tell = |what: String| {
            let message = format!("Load into table '{}' completed, {what}", table.name);
            (self.notices).send(
                Severity::Info,
                SqlError::new(SqlState::SuccessfulCompletion, message),
            );
        };
        tell(format!("{rows} record(s) loaded successfully."));
        if rejected > 0 {
            tell(format!(
                "{rejected} record(s) could not be loaded. {SEE_ERRORS}"
            ));
        }
        Ok(format!("COPY {rows}"))
    }

    async fn after_load(
        &mut self,
        mapping: &Mapping,
        comp_update: Option<CompUpdate>,
    ) -> Result<()> {
        match comp_update {
            Some(CompUpdate::Sample { rows, .. }) => {
                self.encode_by_sample(mapping.table.definition.id, rows)
                    .await
            }
            Some(CompUpdate::Preset) | None => Ok(()),
        }
    }

    async fn load_stdin(
        mut self,
        mapping: Mapping,
        spec: LoadSpec,
        splitter: StdinSplitter,
        comp_update: Option<CompUpdate>,
        mut received: mpsc::Receiver<Result<Bytes>>,
    ) -> Result<String> {
        // DISTSTYLE AUTO needs to know whether the load is small before any of it is placed.
        let mut head = Vec::new();
        if mapping.table.definition.distribution == Distribution::Auto {
            while head.len() as u64 <= AUTO_ALL_BYTES
                && let Some(data) = received.recv().await
            {
                head.extend_from_slice(&data?);
            }
        }
        let bytes = head.len() as u64;
        let rest = stream::unfold(received, |mut received| async {
            Some((self.wait_for_client(received.recv()).await?, received))
        });
        let data = stream::iter([Ok(head.into())]).chain(rest).boxed();

        let (mut senders, mut feeds) = (Vec::new(), StdinFeeds::new());
        for node in self.scope.names.map.nodes.iter() {
            let (sender, receiver) = mpsc::channel(CHUNKS_IN_FLIGHT);
            senders.push(sender);
            feeds.insert(node.id, ReceiverStream::new(receiver).boxed());
        }
        let dealing = deal(data, splitter, senders, spec.format.can_split());
        let (tag, ()) = tokio::try_join!(self.load(&mapping, spec, bytes, feeds), dealing)?;
        self.after_load(&mapping, comp_update).await?;
        Ok(tag)
    }
}

pub(super) fn check_count(what: &str, fields: usize, columns: usize) -> Result<()> {
    if fields == columns {
        return Ok(());
    }
    let message = format!("{what} has {fields} field(s), and there are {columns} column(s)");
    Err(SqlError::new(SqlState::InvalidParameterValue, message))
}

fn with_pointer(mut error: SqlError, cause: &str) -> SqlError {
    let before = error
        .detail
        .take()
        .map(|detail| detail + "\n")
        .unwrap_or_default();
    error.detail(format!("{before}{cause} {SEE_ERRORS}"))
}

/// Cuts the client's bytes into chunks of whole records, and deals them to the nodes in turn.
/// Without `take_turns`, the first node gets all.
async fn deal(
    mut data: impl Stream<Item = Result<Bytes>> + Unpin,
    mut splitter: StdinSplitter,
    mut nodes: Vec<mpsc::Sender<TaskInput>>,
    take_turns: bool,
) -> Result<()> {
    /// A client may send its whole file as one message.
    const PIECE_BYTES: usize = 256 << 10;
    // A node that has hung up has failed, and the load reports why.
    while let Some(bytes) = data.try_next().await? {
        for piece in bytes.chunks(PIECE_BYTES) {
            if let Some(chunk) = splitter.push(piece)? {
                let _ = nodes[0].send(TaskInput::Chunk(chunk)).await;
                nodes.rotate_left(take_turns.into());
            }
        }
    }
    if let Some(chunk) = splitter.finish()? {
        let _ = nodes[0].send(TaskInput::Chunk(chunk)).await;
    }
    for node in nodes {
        let _ = node.send(TaskInput::EndOfChunks).await;
    }
    Ok(())
}
