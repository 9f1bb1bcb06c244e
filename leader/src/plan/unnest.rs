//! Unnesting, which leaves each item on the slice that has its row.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use slipher_common::unnest::Unnest;
use slipher_transport::plan::{Spec, SpecExec};

use super::{Host, Label, Placed, Planner, Request};

impl Planner<'_> {
    pub(super) fn unnest(
        &mut self,
        plan: &LogicalPlan,
        unnest: &Unnest,
        request: &Request,
    ) -> Result<Placed> {
        let (passed, input) = (unnest.passed(), unnest.input.schema());
        let spec = Spec::Unnest {
            source: input.index_of_column(&unnest.source)?,
            iteration: unnest.iteration,
        };
        let schema = Arc::clone(plan.schema().inner());
        let placed = self.place(&unnest.input, request.through(&passed, input))?;
        let placed = Placed {
            location: placed.location.through(&passed, input),
            host: Host::ComputeNode,
            ..placed
        }
        .then(|exec| Ok(Arc::new(SpecExec::over(exec, spec, schema))))?;
        let title = match unnest.iteration.of_object {
            true => "Unpivot",
            false => "Unnest",
        };
        Ok(self.step(placed, plan, 1, Label::new(title)))
    }
}
