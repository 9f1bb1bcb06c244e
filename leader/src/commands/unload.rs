//! UNLOAD. The slices write the rows; the leader looks after the prefix, and writes the manifest.

use std::collections::HashSet;

use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use serde_json::{Value, json};
use slipher_common::files::{Destination, SNAPSHOT_SUFFIX};
use slipher_common::spec::Report;
use slipher_common::types::{ResultColumn, SqlType};
use slipher_common::unload::{TextLayout, TextStyle, UnloadFormat, UnloadSpec, UnloadedFile};
use slipher_common::{Result, SqlError, SqlState};
use slipher_optimizer::share_twins;
use slipher_protocol::{Response, Severity};
use slipher_sql::Transfer;
use slipher_sql::statement::{ExistingFiles, ManifestForm, Unload};
use slipher_transport::membership::RELEASE;

use super::Command;
use super::copy::check_count;
use super::tables::renamed;
use crate::catalog::PrincipalId;
use crate::cluster::StdinFeeds;
use crate::plan::Purpose;
use crate::system::type_name;
use crate::workload::check_signals;

const MANIFEST: &str = "manifest";

impl Command {
    pub(super) async fn unload(&mut self, unload: &Unload) -> Result<Response> {
        self.note_transfer(Transfer::Unload, 0);
        let (rows, columns) = self
            .optimize_query(&unload.query, &[])
            .map_err(SqlError::unplaced)?;
        check_signals(&rows, true)?;
        let mut location = unload.location.clone();
        if !unload.partition_by.is_empty() && !location.is_empty() && !location.ends_with('/') {
            location.push('/');
        }
        let folders =
            (self.scope.names.rights).files(&self.warehouse.files, PrincipalId::FILE_WRITER);
        let destination =
            folders.destination(&location, &unload.access, unload.encryption.clone())?;
        let spec = self.unload_spec(unload, &columns, destination.clone())?;
        let written = Vec::from_iter(spec.written.iter().map(|&position| &columns[position]));
        if spec.layout.suffix.ends_with(SNAPSHOT_SUFFIX) {
            let message = format!("only a snapshot's files can end in {SNAPSHOT_SUFFIX}");
            return Err(SqlError::new(SqlState::InvalidParameterValue, message));
        }
        let existing = destination.list().await?;
        if let Some(name) = existing
            .first()
            .filter(|_| unload.existing == ExistingFiles::Refuse)
        {
            let message = format!(
                "the destination is not empty: \"{}\" exists",
                destination.url(name)
            );
            return Err(SqlError::new(SqlState::DuplicateFile, message)
                .hint("Use another prefix, ALLOWOVERWRITE or CLEANPATH."));
        }

        let (rows, mut attempts) = (share_twins(&rows)?.unwrap_or(rows), 0);
        let mut files = loop {
            match self
                .write_parts(&rows, &spec, unload.query.order_by.is_some())
                .await
            {
                Ok(files) => break files,
                Err(error) => self.start_over(error, &mut attempts).await?,
            }
        };
        if attempts > 0 {
            // An earlier attempt may have made parts that this one has not.
            let mut left = outdated(destination.list().await?, &files, false);
            let known = HashSet::<_>::from_iter(&existing);
            left.retain(|name| !known.contains(name) && is_part(name, &spec));
            destination.remove(&left).await?;
        }
        self.job.leave_slot();
        files.sort_by(|a, b| (a.name.len(), &a.name).cmp(&(b.name.len(), &b.name)));

        if unload.existing == ExistingFiles::Remove {
            let mut left = outdated(existing, &files, !unload.partition_by.is_empty());
            left.retain(|name| !destination.url(name).ends_with(SNAPSHOT_SUFFIX));
            destination.remove(&left).await?;
        }
        if let Some(form) = unload.manifest {
            let has_header =
                matches!(&unload.layout.format, UnloadFormat::Text(layout) if layout.has_header);
            let manifest = manifest(form, &destination, &files, &written, has_header);
            let mut file = destination.create(MANIFEST, None).await?;
            file.write(format!("{manifest:#}\n").as_bytes()).await?;
            file.finish().await?;
        }
        let rows = files.iter().map(|file| file.rows).sum();
        self.note_transfer(Transfer::Unload, rows);
        let message = format!("UNLOAD completed, {rows} record(s) unloaded successfully.");
        self.tell(Severity::Info, message);
        Ok(Response::done("UNLOAD"))
    }

    async fn write_parts(
        &self,
        rows: &LogicalPlan,
        spec: &UnloadSpec,
        is_ordered: bool,
    ) -> Result<Vec<UnloadedFile>> {
        let mut planner = self.planner(Purpose::Run);
        self.run_ahead(&mut planner, rows).await?;
        let plan = planner.unload(rows, spec.clone(), is_ordered)?;
        let (mut files, mut reports) = (
            Vec::new(),
            self.start(&plan, StdinFeeds::new()).await?.batches,
        );
        while let Some(batch) = reports.try_next().await? {
            files.extend(UnloadedFile::from_batch(&batch)?);
        }
        Ok(files)
    }

    fn unload_spec(
        &self,
        unload: &Unload,
        columns: &[ResultColumn],
        destination: Destination,
    ) -> Result<UnloadSpec> {
        let position = |name: &String| {
            columns
                .iter()
                .position(|column| column.name == *name)
                .ok_or_else(|| {
                    let message = format!("column \"{name}\" named in PARTITION BY does not exist");
                    SqlError::new(SqlState::UndefinedColumn, message)
                        .suggest(name, columns.iter().map(|column| &column.name))
                })
        };
        let partition_by = unload
            .partition_by
            .iter()
            .map(position)
            .collect::<Result<Vec<_>>>()?;
        let written = Vec::from_iter(
            (0..columns.len()).filter(|at| unload.includes_partition || !partition_by.contains(at)),
        );
        let is_super = |&at: &usize| columns[at].sql_type == SqlType::Super;
        if written.is_empty() || partition_by.iter().any(is_super) {
            let message =
                "PARTITION BY must leave a column for the files, and cannot name a SUPER column";
            return Err(SqlError::new(SqlState::InvalidParameterValue, message));
        }
        match &unload.layout.format {
            UnloadFormat::Text(TextLayout {
                style: TextStyle::FixedWidth(widths),
                ..
            }) => check_count("FIXEDWIDTH", widths.len(), written.len())?,
            UnloadFormat::Text(_) => {}
            UnloadFormat::Json | UnloadFormat::Parquet { .. } => {
                _ = renamed(columns.to_vec(), &[])?
            }
        }
        Ok(UnloadSpec {
            destination,
            layout: unload.layout.clone(),
            columns: columns
                .iter()
                .map(|column| (column.name.clone(), column.sql_type))
                .collect(),
            partition_by,
            written,
            zone: self.scope.zone,
        })
    }
}

/// What CLEANPATH removes. It does so last, so that an UNLOAD that fails has removed nothing.
fn outdated(
    mut existing: Vec<String>,
    files: &[UnloadedFile],
    is_partitioned: bool,
) -> Vec<String> {
    fn folder(name: &str) -> &str {
        name.rsplit_once('/').map_or("", |(folder, _)| folder)
    }
    let names = HashSet::<_>::from_iter(files.iter().map(|file| &*file.name));
    let folders = HashSet::<_>::from_iter(files.iter().map(|file| folder(&file.name)));
    existing.retain(|name| {
        !names.contains(&**name) && (!is_partitioned || folders.contains(folder(name)))
    });
    existing
}

/// Whether a file is named as the slices name theirs.
fn is_part(name: &str, spec: &UnloadSpec) -> bool {
    let last = name.rsplit_once('/').map_or(name, |(_, last)| last);
    let stem = last.strip_suffix(&spec.layout.suffix).unwrap_or_default();
    !stem.is_empty()
        && stem
            .replacen("_part_", "", 1)
            .bytes()
            .all(|byte| byte.is_ascii_digit())
}

fn manifest(
    form: ManifestForm,
    destination: &Destination,
    files: &[UnloadedFile],
    columns: &[&ResultColumn],
    has_header: bool,
) -> Value {
    let records = |file: &UnloadedFile| file.rows + u64::from(has_header);
    let entry = |file: &UnloadedFile| {
        let meta = match form {
            ManifestForm::Short => json!({"content_length": file.bytes}),
            ManifestForm::Verbose => {
                json!({"content_length": file.bytes, "record_count": records(file)})
            }
        };
        json!({"url": destination.url(&file.name), "meta": meta})
    };
    let entries = Vec::from_iter(files.iter().map(entry));
    if form == ManifestForm::Short {
        return json!({"entries": entries});
    }
    let element = |column: &&ResultColumn| {
        let base = type_name(column.sql_type);
        let sql_type = match column.sql_type {
            SqlType::Char(length) | SqlType::Varchar(length) => {
                json!({"base": base, "max_length": length})
            }
            SqlType::Decimal { precision, scale } => {
                json!({"base": base, "precision": precision, "scale": scale})
            }
            _ => json!({"base": base}),
        };
        json!({"name": column.name, "type": sql_type})
    };
    json!({
        "entries": entries,
        "schema": {"elements": Vec::from_iter(columns.iter().map(element))},
        "meta": {
            "content_length": files.iter().map(|file| file.bytes).sum::<u64>(),
            "record_count": files.iter().map(records).sum::<u64>(),
        },
        "author": {"name": "Slipher", "version": RELEASE},
    })
}
