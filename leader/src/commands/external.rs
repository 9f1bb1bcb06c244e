//! External tables: their DDL, and the listing of their files before a query.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use datafusion::logical_expr::TableScan;
use futures::{StreamExt, TryStreamExt, stream};
use slipher_common::load::{ExternalFormat, LoadReport};
use slipher_common::text::format::TextWriter;
use slipher_common::types::SqlType;
use slipher_common::unload::NULL_PARTITION;
use slipher_common::{Result, SqlError, SqlState};
use slipher_functions::cast::{CastKind, cast_array};
use slipher_sql::statement::{CreateExternalTable, ExternalChange, PartitionValues, TableName};

use super::Command;
use super::names::expect_kind;
use super::tables::{add_new_column, invalid};
use crate::catalog::{
    Change, Distribution, External, Kind, LockMode, Need, Partition, PrincipalId, Table,
    TableColumn, TableDefinition,
};
use crate::plan::{ExternalScan, Planner};

const LISTINGS_IN_FLIGHT: usize = 16;

impl Command {
    pub(super) fn create_external_table(&mut self, create: &CreateExternalTable) -> Result<()> {
        let Some(mut table) = self.begin_table(&create.table)? else {
            return Ok(());
        };
        for (name, sql_type) in create.columns.iter().chain(&create.partition_columns) {
            add_new_column(&mut table, TableColumn::new(name, *sql_type))?;
        }
        if create
            .partition_columns
            .iter()
            .any(|(_, sql_type)| matches!(sql_type, SqlType::Super | SqlType::Varbyte(_)))
        {
            return Err(invalid("a partition column cannot be SUPER or VARBYTE"));
        }
        check_format(&create.format)?;
        let schema = self.scope.names.snapshot.schemas.get(&table.schema);
        let schema = schema.and_then(|schema| schema.external.as_ref());
        table.external = Some(Arc::new(External {
            location: self.readable_files().checked_location(&create.location)?,
            access: schema
                .map(|schema| schema.access.clone())
                .unwrap_or_default(),
            format: create.format.clone(),
            partition_columns: create.partition_columns.len(),
        }));
        (table.kind, table.distribution) = (Kind::External, Distribution::Even);
        self.apply(Change::PutTable(table))
    }

    pub(super) async fn alter_external(
        &mut self,
        name: &TableName,
        change: &ExternalChange,
    ) -> Result<()> {
        let table = self
            .lock(name, Need::ALTER, |_| LockMode::Exclusive)
            .await?;
        let mut next = table.definition.next_version();
        let Some(external) = next.external.as_mut().map(Arc::make_mut) else {
            return expect_kind(&table, Kind::External);
        };
        match change {
            ExternalChange::AddPartitions {
                partitions,
                if_not_exists,
            } => {
                return partitions.iter().try_for_each(|(values, location)| {
                    self.set_partition(&table, values, Some(location), true, *if_not_exists)
                });
            }
            ExternalChange::MovePartition(values, location) => {
                return self.set_partition(&table, values, Some(location), false, false);
            }
            ExternalChange::DropPartition { values, if_exists } => {
                return self.set_partition(&table, values, None, false, *if_exists);
            }
            ExternalChange::Location(location) => {
                external.location = self.new_location(&table, location)?
            }
            ExternalChange::Properties(given) => external.format.properties.extend(given.clone()),
        }
        check_format(&external.format)?;
        self.apply(Change::PutTable(next))
    }

    /// It will be read with the owner's roles, so another user must have the role to choose it.
    fn new_location(&self, table: &Table, location: &str) -> Result<String> {
        let (rights, files) = (&self.scope.names.rights, self.readable_files());
        if !rights.has_on(&table.definition, Need::OWNERSHIP) {
            files.check_role("the roles of an external table's owner")?;
        }
        files.checked_location(location)
    }

    /// With no `location`, drops it. With `may_skip`, to be wrong about `is_new` is only a notice.
    fn set_partition(
        &mut self,
        table: &Table,
        given: &PartitionValues,
        location: Option<&String>,
        is_new: bool,
        may_skip: bool,
    ) -> Result<()> {
        let values = values_of(&table.definition, given)?;
        let key = Partition::key(&values);
        let current = self.scope.names.snapshot.tables.get(&table.definition.id);
        if current.is_some_and(|it| it.partitions.contains_key(&key)) == is_new {
            let error = match is_new {
                true => SqlError::new(
                    SqlState::DuplicateObject,
                    format!("partition {key} already exists"),
                ),
                false => SqlError::new(
                    SqlState::UndefinedObject,
                    format!("partition {key} does not exist"),
                ),
            };
            return may_skip
                .then(|| self.skip(format!("{error}, skipping")))
                .ok_or(error);
        }
        let location = location
            .map(|it| self.new_location(table, it))
            .transpose()?;
        let partition = location.map(|location| Partition { values, location });
        self.apply(Change::SetPartition {
            table: table.definition.id,
            key,
            partition,
        })
    }

    /// Tells `planner` of the files that `scan` reads, if it is of an external table.
    pub(super) async fn list_external(
        &self,
        planner: &mut Planner<'_>,
        scan: &TableScan,
    ) -> Result<()> {
        let Some(source) = ExternalScan::of(scan) else {
            return Ok(());
        };
        // A table reads what its owner may, whoever asks.
        let owner = self
            .scope
            .names
            .rights
            .of_owner(source.table.definition.id.0)?;
        let folders = &owner.files(&self.warehouse.files, PrincipalId::FILE_READER);
        let listings =
            stream::iter(planner.unlisted(&source)?).map(|(location, access)| async move {
                let files = folders.list_location(&location, &access).await?;
                Ok::<_, SqlError>((location, files))
            });
        let listings: Vec<_> = listings
            .buffer_unordered(LISTINGS_IN_FLIGHT)
            .try_collect()
            .await?;
        planner.note_listings(&source, listings);
        Ok(())
    }
}

fn check_format(format: &ExternalFormat) -> Result<()> {
    format.rows().and(format.to_file_format()).map(drop)
}

/// In the order of the table's partition columns.
fn values_of(table: &TableDefinition, given: &PartitionValues) -> Result<Vec<Option<String>>> {
    let columns = Vec::from_iter(table.split_columns().1.iter().map(|entry| &entry.column));
    let mismatch = || {
        let names = Vec::from_iter(columns.iter().map(|column| &*column.name)).join(", ");
        let message = format!(
            "a partition of \"{}\" needs one value for each of its partition columns",
            table.name
        );
        SqlError::new(SqlState::InvalidParameterValue, message)
            .detail(format!("They are ({names})."))
    };
    if given.len() != columns.len() {
        return Err(mismatch());
    }
    let values = columns.iter().map(|column| {
        let (_, text) = given
            .iter()
            .find(|(name, _)| *name == column.name)
            .ok_or_else(mismatch)?;
        if text == NULL_PARTITION {
            return Ok(None);
        }
        let text: ArrayRef = Arc::new(StringViewArray::from_iter_values([text]));
        let (value, mut spelling) = (
            cast_array(&text, column.sql_type, CastKind::Assignment)?,
            Vec::new(),
        );
        TextWriter::new(&value, column.sql_type)?.write(0, &mut spelling);
        Ok(Some(String::from_utf8_lossy(&spelling).into_owned()))
    });
    values.collect()
}

/// As in Spectrum, a value that cannot be read fails no query. But the user hears of it.
pub(super) fn warning_of(report: &LoadReport) -> Option<SqlError> {
    let first = report.replacements.first()?;
    let message = format!(
        "{} row(s) of an external table had a value that could not be read as it is",
        report.replaced_rows
    );
    let column = first.column.as_ref().map_or("", |(name, _)| name);
    let detail = format!(
        "One is in \"{}\", column \"{column}\": {}.",
        first.file, first.reason
    );
    Some(SqlError::new(SqlState::Warning, message).detail(detail))
}
