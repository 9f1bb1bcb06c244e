//! The scan of an external table: the partitions that its filters leave, and their files.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringViewArray};
use datafusion::common::{DFSchema, Result, internal_datafusion_err};
use datafusion::logical_expr::TableScan;
use slipher_common::files::InputFile;
use slipher_common::load::{LoadInput, LoadSpec, Piece, S3Access};
use slipher_common::source::Relation;
use slipher_common::table::schema_of;
use slipher_functions::cast::{CastKind, cast_array};
use slipher_transport::plan::{Spec, SpecExec};

use super::{Label, Placed, Planner, Storage};
use crate::catalog::{External, Partition, Table};

pub struct ExternalScan<'a> {
    pub scan: &'a TableScan,
    /// In a view, its columns may not be the table's.
    pub relation: &'a Relation,
    pub table: &'a Table,
    pub external: &'a External,
}

impl<'a> ExternalScan<'a> {
    pub fn of(scan: &'a TableScan) -> Option<Self> {
        let relation = Relation::of(scan)?;
        let Ok(Storage::External(table, external)) = Storage::of(relation) else {
            return None;
        };
        Some(Self {
            scan,
            relation,
            table,
            external,
        })
    }

    /// Where the relation's column is among the table's.
    fn position(&self, column: usize) -> Option<usize> {
        self.table
            .definition
            .position(self.relation.columns[column].column.id)
    }

    /// That of the table's columns at `positions`, as the scan's filters name them.
    fn schema_at(&self, positions: impl IntoIterator<Item = usize>) -> Result<DFSchema> {
        let columns = positions.into_iter().filter_map(|position| {
            let id = self.table.definition.columns[position].column.id;
            self.relation
                .columns
                .iter()
                .map(|entry| &entry.column)
                .find(|column| column.id == id)
        });
        DFSchema::try_from_qualified_schema(self.scan.table_name.clone(), &schema_of(columns))
    }
}

impl Planner<'_> {
    /// The locations that must be listed before `scan` can be placed.
    pub fn unlisted(&self, source: &ExternalScan) -> Result<Vec<(String, S3Access)>> {
        let locations = self.partitions(source)?.into_iter().map(|it| it.location);
        let unlisted = locations.filter(|location| self.listing(source, location).is_none());
        Ok(unlisted
            .map(|location| (location, source.external.access.clone()))
            .collect())
    }

    pub fn note_listings(
        &mut self,
        source: &ExternalScan,
        listings: Vec<(String, Vec<InputFile>)>,
    ) {
        let known = self.listings.entry(source.table.definition.id);
        known.or_default().extend(listings);
    }

    fn listing(&self, source: &ExternalScan, location: &str) -> Option<&Vec<InputFile>> {
        self.listings
            .get(&source.table.definition.id)?
            .get(location)
    }

    /// Those that may hold a wanted row. A table without partition columns is one partition.
    fn partitions(&self, source: &ExternalScan) -> Result<Vec<Partition>> {
        let (stored, keys) = source.table.definition.split_columns();
        if keys.is_empty() {
            return Ok(vec![Partition {
                values: Vec::new(),
                location: source.external.location.clone(),
            }]);
        }
        let all = || source.table.partitions.values();
        let values = keys.iter().enumerate().map(|(at, key)| {
            let texts: ArrayRef = Arc::new(StringViewArray::from_iter(
                all().map(|it| it.values[at].as_deref()),
            ));
            cast_array(&texts, key.column.sql_type, CastKind::Assignment)
        });
        let schema = source.schema_at(stored.len()..stored.len() + keys.len())?;
        let values = RecordBatch::try_new(
            Arc::clone(schema.inner()),
            values.collect::<Result<_, _>>()?,
        )?;
        let mut is_kept = vec![true; values.num_rows()];
        for filter in &source.scan.filters {
            if !filter.is_volatile()
                && filter
                    .column_refs()
                    .iter()
                    .all(|column| schema.has_column(column))
            {
                let passes = self
                    .expr(filter, &schema)?
                    .evaluate(&values)?
                    .into_array(is_kept.len())?;
                (is_kept.iter_mut().zip(passes.as_boolean()))
                    .for_each(|(is_kept, passes)| *is_kept &= passes == Some(true));
            }
        }
        Ok(all()
            .zip(is_kept)
            .filter(|(_, is_kept)| *is_kept)
            .map(|(it, _)| it.clone())
            .collect())
    }

    /// `output` has positions in `schema`, which is the relation's.
    pub(super) fn scan_external(
        &self,
        source: &ExternalScan,
        schema: &DFSchema,
        output: &[usize],
    ) -> Result<(Placed, Label)> {
        let ExternalScan {
            scan,
            table,
            external,
            ..
        } = source;
        let position = |column| {
            source
                .position(column)
                .ok_or_else(|| internal_datafusion_err!("a column of {} is gone", scan.table_name))
        };
        let filtered = scan.filters.iter().flat_map(|filter| filter.column_refs());
        let filtered = filtered
            .map(|column| schema.index_of_column(column))
            .collect::<Result<Vec<_>>>()?;
        let needed = output
            .iter()
            .chain(&filtered)
            .map(|&column| position(column));
        let needed = Vec::from_iter(needed.collect::<Result<BTreeSet<_>>>()?);
        let (columns, stored) = (
            &table.definition.columns,
            table.definition.split_columns().0,
        );
        let (read, constants) = needed.split_at(needed.partition_point(|&at| at < stored.len()));

        let (partitions, mut pieces) = (self.partitions(source)?, Vec::new());
        for partition in partitions.iter().filter(|_| !self.only_explains()) {
            let files = self.listing(source, &partition.location);
            let files = files.ok_or_else(|| {
                internal_datafusion_err!("{} has not been listed", scan.table_name)
            })?;
            let values = Vec::from_iter(
                constants
                    .iter()
                    .map(|at| partition.values[at - stored.len()].clone()),
            );
            pieces.extend(files.iter().map(|file| Piece {
                constants: values.clone(),
                ..Piece::whole(file.clone())
            }));
        }
        let format = external.format.to_file_format()?;
        let input = LoadInput::shared(
            self.folders.clone(),
            external.access.clone(),
            pieces,
            &format,
            &self.map.slices(),
        );
        let stored = stored.iter().map(|entry| entry.column.clone());
        let spec = LoadSpec {
            read: read.to_vec(),
            constants: constants
                .iter()
                .map(|&at| columns[at].column.clone())
                .collect(),
            ..LoadSpec::new(&table.definition.name, stored.collect(), format, input)
        };
        let fields = Arc::new(spec.schema());
        let rows = Placed::on_slices(Arc::new(SpecExec::leaf(
            Spec::Load(spec),
            fields,
            self.map.partitions,
        )));

        let output = output.iter().map(|&column| {
            position(column).map(|wanted| needed.partition_point(|&at| at < wanted))
        });
        let rows = self.narrow(
            rows,
            scan,
            &source.schema_at(needed.iter().copied())?,
            output.collect::<Result<_>>()?,
        )?;
        let mut title = format!("S3 Seq Scan on {}", table.definition.name);
        if external.partition_columns > 0 {
            title += &format!(
                " ({} of {} partitions)",
                partitions.len(),
                table.partitions.len()
            );
        }
        Ok((rows, Label::new(title)))
    }
}
