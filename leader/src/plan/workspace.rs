//! Gives each operator that holds rows memory and disk of its own, put down to its step.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::{ProjectionExec, try_embed_projection};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use slipher_memory::Holder;
use slipher_transport::plan::{Spec, SpecExec, Workspace};

use super::{Exec, Planner};

impl Planner<'_> {
    /// For an operator of the next step.
    pub(super) fn with_workspace(&self, operator: impl ExecutionPlan) -> Exec {
        let operator: Exec = Arc::new(operator);
        let holder = match operator.output_partitioning().partition_count() {
            1 => Holder::Node,
            _ => Holder::Slice,
        };
        self.held_by(holder, operator)
    }

    pub(super) fn held_by(&self, holder: Holder, operator: Exec) -> Exec {
        let step = self.explainer.next_step();
        let spec = Spec::Workspace(Workspace { holder, step });
        Arc::new(SpecExec::passing_on(operator, spec))
    }

    /// Lets a join spill. `exec` is the join, or a projection of it.
    pub(super) fn bounded_join(&self, holder: Holder, exec: Exec) -> Result<Exec> {
        let step = self.explainer.next_step();
        // Spilling changes the order of the rows, so nothing that is known of them is passed on.
        let bounded = |join: &Exec| -> Exec {
            let spec = Spec::Join(Workspace { holder, step });
            Arc::new(SpecExec::over(Arc::clone(join), spec, join.schema()))
        };
        let exec = fused(&exec)?.unwrap_or(exec);
        let Some(projection) = exec.downcast_ref::<ProjectionExec>() else {
            return Ok(bounded(&exec));
        };
        let (exprs, join) = (projection.expr().to_vec(), bounded(projection.input()));
        Ok(Arc::new(ProjectionExec::try_new(exprs, join)?))
    }
}

/// A join copies every column that it outputs, so tell it which ones its projection needs.
fn fused(exec: &Exec) -> Result<Option<Exec>> {
    match exec.downcast_ref::<ProjectionExec>() {
        Some(projection) if let Some(join) = projection.input().downcast_ref::<HashJoinExec>() => {
            try_embed_projection(projection, join)
        }
        _ => Ok(None),
    }
}
