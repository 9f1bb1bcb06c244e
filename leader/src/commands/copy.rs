//! COPY. The leader only lists the files, or passes on what the client sends; slices parse.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use slipher_common::files::InputFile;
use slipher_common::load::{
    CopySource, Dialect, FileFormat, JsonMapping, JsonPath, LoadInput, LoadSpec, Piece, S3Access,
    StdinSplitter,
};
use slipher_common::{Result, SqlError, SqlState, table};
use slipher_optimizer::optimize_constant;
use slipher_protocol::{Response, Severity};
use slipher_sql::statement::{CompUpdate, Copy};
use slipher_sql::{Transfer, bind_copy};
use slipher_transport::TaskInput;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::Command;
use crate::catalog::{AUTO_ALL_BYTES, Distribution, JobId, Table};
use crate::cluster::{Execution, StdinFeeds};
use crate::plan::{Purpose, relation_of};

const CLIENT_MESSAGES_IN_FLIGHT: usize = 16;
const CHUNKS_IN_FLIGHT: usize = 2;
/// A guess, for DISTSTYLE AUTO.
const COMPRESSION_RATIO: u64 = 4;
const SEE_ERRORS: &str = "Check 'stl_load_errors' system table for details.";

/// How the input's fields become rows of the table.
struct Mapping {
    table: Arc<Table>,
    /// For each of the table's columns, a loaded one or its default.
    row: Vec<Expr>,
    /// The positions of the IDENTITY columns that are not loaded.
    generated: Vec<usize>,
}

/// A COPY whose table is locked, and whose options have been checked against it.
pub(super) struct Load {
    mapping: Mapping,
    /// Its input is STDIN, until files are found for it.
    spec: LoadSpec,
    comp_update: Option<CompUpdate>,
    pub job: Option<JobId>,
}

impl Command {
    pub async fn copy(mut self, copy: &Copy) -> Result<Response> {
        self.note_transfer(Transfer::Copy, 0);
        let load = self.prepare_load(copy).await?;
        match (&copy.source, &load.spec.format) {
            (
                CopySource::Location {
                    location,
                    access,
                    is_manifest,
                },
                _,
            ) => {
                let files = match is_manifest {
                    true => {
                        self.readable_files()
                            .list_manifest(location, access)
                            .await?
                    }
                    false => self.readable_files().list(location, access).await?,
                };
                self.load_files(load, access, files)
                    .await
                    .map(Response::done)
            }
            (CopySource::Stdin, FileFormat::Text(format)) => {
                let (data, received) = mpsc::channel(CLIENT_MESSAGES_IN_FLIGHT);
                let (columns, splitter) = (load.spec.columns.len(), StdinSplitter::new(format));
                let done = self.load_stdin(load, splitter, received).boxed();
                Ok(Response::CopyIn {
                    columns,
                    data,
                    done,
                })
            }
            (CopySource::Stdin, FileFormat::Parquet(_)) => {
                Err(SqlError::unsupported("Parquet from STDIN"))
            }
        }
    }

    pub(super) async fn prepare_load(&mut self, copy: &Copy) -> Result<Load> {
        let (table, samples) = self.table_to_load(copy).await?;
        let (mapping, columns) = self.map_columns(&table, copy)?;
        let format = self.completed_format(copy, columns.len()).await?;
        let spec = LoadSpec {
            max_errors: copy.max_errors,
            discards_rows: copy.no_load,
            owner: Some((self.job.query(), self.scope.process_id)),
            ..LoadSpec::new(&table.definition.name, columns, format, LoadInput::Stdin)
        };
        let comp_update = copy.comp_update.filter(|_| samples);
        Ok(Load {
            mapping,
            spec,
            comp_update,
            job: None,
        })
    }

    /// Returns the command tag.
    pub(super) async fn load_files(
        &mut self,
        mut load: Load,
        access: &S3Access,
        files: Vec<InputFile>,
    ) -> Result<String> {
        let bytes = files.iter().map(|file| file.size).sum();
        load.spec.input = LoadInput::shared(
            self.warehouse.files.clone(),
            access.clone(),
            files.into_iter().map(Piece::whole),
            &load.spec.format,
            &self.scope.names.map.slices(),
        );
        let tag = self.load(&load, bytes, StdinFeeds::new()).await?;
        self.after_load(&load).await.map(|()| tag)
    }

    /// The statement's format, with the session's zone and the paths of any jsonpaths file.
    async fn completed_format(&self, copy: &Copy, columns: usize) -> Result<FileFormat> {
        #[derive(Deserialize)]
        struct PathsFile {
            jsonpaths: Vec<String>,
        }

        let FileFormat::Text(mut format) = copy.format.clone() else {
            return Ok(copy.format.clone());
        };
        format.values.zone = self.scope.zone;
        if let Dialect::Json(JsonMapping::File(location)) = &format.dialect {
            let access = match &copy.source {
                CopySource::Location { access, .. } => access,
                CopySource::Stdin => &S3Access::default(),
            };
            let file: PathsFile = self
                .readable_files()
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

    /// Also returns the column for each field.
    fn map_columns(
        &self,
        table: &Arc<Table>,
        copy: &Copy,
    ) -> Result<(Mapping, Vec<table::Column>)> {
        let targets = bind_copy(&self.scope.plain_binder(), &relation_of(table), copy)?;
        let columns = &table.definition.columns;
        let mut row: Vec<_> = (columns.iter())
            .map(|entry| Expr::Column(Column::new_unqualified(&entry.column.name)))
            .collect();
        for (position, default) in targets.defaults {
            row[position] = optimize_constant(default)?;
        }
        let loaded = targets.loaded.iter().map(|&at| columns[at].column.clone());
        let mapping = Mapping {
            table: Arc::clone(table),
            row,
            generated: targets.generated,
        };
        Ok((mapping, loaded.collect()))
    }

    /// Returns the command tag.
    async fn load(&self, load: &Load, bytes: u64, stdin: StdinFeeds) -> Result<String> {
        let Load {
            mapping, spec, job, ..
        } = load;
        let (table, max_errors) = (&mapping.table.definition, spec.max_errors);
        let is_compressed = spec.format.is_compressed();
        let bytes = bytes.saturating_mul(if is_compressed { COMPRESSION_RATIO } else { 1 });
        let write = self.begin_write(&mapping.table, bytes, mapping.generated.clone());
        let plan =
            self.planner(Purpose::Run)
                .copy(spec.clone(), &mapping.row, &self.target(&write))?;
        let Execution {
            batches, profiler, ..
        } = self.start(&plan, stdin).await?;
        let outcome = self.finish_write(write, batches).await;
        let mut report = profiler.take_load()?;
        report.job = job.map_or(0, |job| job.0);
        let (rejected, replaced) = (report.rejected_rows, report.replaced_rows);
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
            self.tell(Severity::Info, message);
        };
        tell(format!("{rows} record(s) loaded successfully."));
        if rejected > 0 {
            tell(format!(
                "{rejected} record(s) could not be loaded. {SEE_ERRORS}"
            ));
        }
        if replaced > 0 {
            tell(format!(
                "{replaced} record(s) were loaded with replacements made for ACCEPTINVCHARS. Check 'stl_replacements' system table for details."
            ));
        }
        Ok(format!("COPY {rows}"))
    }

    async fn after_load(&mut self, load: &Load) -> Result<()> {
        match load.comp_update {
            Some(CompUpdate::Sample { rows, .. }) => {
                self.encode_by_sample(load.mapping.table.definition.id, rows)
                    .await
            }
            Some(CompUpdate::Preset) | None => Ok(()),
        }
    }

    async fn load_stdin(
        mut self,
        load: Load,
        splitter: StdinSplitter,
        mut received: mpsc::Receiver<Result<Bytes>>,
    ) -> Result<String> {
        // DISTSTYLE AUTO needs to know whether the load is small before any of it is placed.
        let mut head = Vec::new();
        if load.mapping.table.definition.distribution == Distribution::Auto {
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
        let dealing = deal(data, splitter, senders, load.spec.format.can_split());
        let (tag, ()) = tokio::try_join!(self.load(&load, bytes, feeds), dealing)?;
        self.after_load(&load).await?;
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
