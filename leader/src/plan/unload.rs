//! Places an UNLOAD: a query whose rows go to files on the slices where they end up.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlanProperties;
use slipher_common::Result;
use slipher_common::spec::Report;
use slipher_common::unload::{UnloadSpec, UnloadedFile};
use slipher_transport::plan::{Spec, SpecExec};

use super::order::ascending;
use super::{Host, Label, Location, Placed, Plan, Planner, Request};

impl Planner<'_> {
    /// With `is_ordered`, the rows keep their order. Otherwise they are sorted by their partitions,
    /// so that each gets few files.
    pub fn unload(
        mut self,
        rows: &LogicalPlan,
        spec: UnloadSpec,
        is_ordered: bool,
    ) -> Result<Plan> {
        let mut placed = self.place(rows, Request::default())?;
        let partitions = placed.exec.output_partitioning().partition_count();
        let partition_by = spec.partition_by.iter().copied();
        let key = ascending(rows, partition_by.filter(|_| !is_ordered));
        if !spec.layout.is_parallel || placed.location == Location::OnePlace {
            placed = self.sort_all(rows, placed.working(), &key, rows, None)?;
        } else {
            // A file is named for its slice, so no slice may have two partitions.
            if partitions != self.map.partitions {
                placed = self.redistribute(placed, Vec::new())?;
            }
            placed = self.sort_slices(placed, &key, rows)?;
        }
        placed.location = placed.location.mixed();
        let files = Placed {
            host: Host::ComputeNode,
            ..placed
        }
        .then(|exec| {
            Ok(Arc::new(SpecExec::over(
                exec,
                Spec::Unload(spec),
                UnloadedFile::schema(),
            )))
        })?;
        let files = self.step(files, rows, 1, Label::new("Unload"));
        Ok(self.finish(files)?)
    }
}
