//! COPY. The leader only lists the files, or passes on what the client sends; slices parse.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use slipher_common::load::{CopySource, FileFormat, LoadSpec, StdinSplitter, TextFormat};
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
use crate::cluster::StdinFeeds;
use crate::plan::{Purpose, relation_of};

const CLIENT_MESSAGES_IN_FLIGHT: usize = 16;
const CHUNKS_IN_FLIGHT: usize = 2;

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
        let (table, samples) = self.table_to_load(copy).await?;
        let mapping = self.map_columns(&table, copy)?;
        let comp_update = copy.comp_update.filter(|_| samples);
        let mut format = copy.format.clone();
        if let FileFormat::Text(text) = &mut format {
            text.zone = self.scope.zone;
        }
        match (&copy.source, format) {
            (CopySource::Location { location, access }, format) => {
                let files = self.warehouse.files.list(location, access).await?;
                let bytes = files.iter().map(|file| file.size).sum();
                let spec = LoadSpec::for_files(
                    &mapping.table.definition.name,
                    mapping.loaded.clone(),
                    format,
                    self.warehouse.files.clone(),
                    access.clone(),
                    files,
                    &self.scope.names.map.slices(),
                );
                let tag = self.load(&mapping, spec, bytes, StdinFeeds::new()).await?;
                self.after_load(&mapping, comp_update).await?;
                Ok(Response::Done { tag })
            }
            (CopySource::Stdin, FileFormat::Text(format)) => {
                let (data, received) = mpsc::channel(CLIENT_MESSAGES_IN_FLIGHT);
                Ok(Response::CopyIn {
                    columns: mapping.loaded.len(),
                    data,
                    done: self
                        .load_stdin(mapping, format, comp_update, received)
                        .boxed(),
                })
            }
            (CopySource::Stdin, FileFormat::Parquet) => {
                Err(SqlError::unsupported("Parquet from STDIN"))
            }
        }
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
        let write = self.begin_write(&mapping.table, bytes, mapping.generated.clone());
        let plan = self
            .planner(Purpose::Run)
            .copy(spec, &mapping.row, &self.target(&write))?;
        let reports = self.start(&plan, stdin).await?.batches;
        let rows = self.finish_write(write, reports).await?.added;
        let table = &mapping.table.definition.name;
        let message =
            format!("Load into table '{table}' completed, {rows} record(s) loaded successfully.");
        self.notices.send(
            Severity::Info,
            SqlError::new(SqlState::SuccessfulCompletion, message),
        );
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
        format: TextFormat,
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
        let dealing = deal(data, StdinSplitter::new(&format), senders);
        let name = &mapping.table.definition.name;
        let spec = LoadSpec::for_stdin(name, mapping.loaded.clone(), FileFormat::Text(format));
        let (tag, ()) = tokio::try_join!(self.load(&mapping, spec, bytes, feeds), dealing)?;
        self.after_load(&mapping, comp_update).await?;
        Ok(tag)
    }
}

/// Cuts the client's bytes into chunks of whole records, and deals them to the nodes in turn.
async fn deal(
    mut data: impl Stream<Item = Result<Bytes>> + Unpin,
    mut splitter: StdinSplitter,
    mut nodes: Vec<mpsc::Sender<TaskInput>>,
) -> Result<()> {
    /// A client may send its whole file as one message.
    const PIECE_BYTES: usize = 256 << 10;
    // A node that has hung up has failed, and the load reports why.
    while let Some(bytes) = data.try_next().await? {
        for piece in bytes.chunks(PIECE_BYTES) {
            if let Some(chunk) = splitter.push(piece)? {
                let _ = nodes[0].send(TaskInput::Chunk(chunk)).await;
                nodes.rotate_left(1);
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
