//! The tree of a plan's steps, with their costs and what was measured, for EXPLAIN and the history.

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use datafusion::common::{Result, internal_datafusion_err};
use serde::{Deserialize, Serialize};
use slipher_proto::Profile;
use slipher_transport::plan::{Spec, SpecExec};

use super::usage::Use;
use super::{Exec, Label};
use crate::cluster::stages;

/// Costs are only for comparing steps: this much for each row that a step reads or yields.
const COST_PER_ROW: f64 = 0.01;
const COST_PER_STORED_ROW: f64 = 0.0025;
const MAX_RECORDED_DETAIL_CHARS: usize = 120;

pub struct Step {
    id: u32,
    label: Label,
    rows: f64,
    row_bytes: f64,
    /// Before the first row, and in all. Both include the inputs'.
    cost: (f64, f64),
    /// The stages whose rows this step receives.
    stages: Range<u32>,
    /// The one that it runs in, counting from 1. The leader's is 0.
    stage: u32,
    inputs: Vec<Step>,
}

/// Builds the tree of steps from the leaves up.
pub struct Explainer {
    measures: bool,
    /// The steps that are not yet another's input.
    open: Vec<Step>,
    steps: u32,
    stages: u32,
}

impl Explainer {
    pub fn new(measures: bool) -> Self {
        Self {
            measures,
            open: Vec::new(),
            steps: 0,
            stages: 0,
        }
    }

    pub fn measures(&self) -> bool {
        self.measures
    }

    pub fn next_step(&self) -> u32 {
        self.steps
    }

    /// Leaves the first `stages` out of every step.
    pub fn after_stages(self, stages: u32) -> Self {
        Self { stages, ..self }
    }

    /// `stages` counts the stages cut so far. Returns `exec`, metered if steps are measured.
    pub fn push(
        &mut self,
        label: Label,
        inputs: usize,
        (rows, row_bytes): (f64, f64),
        stages: u32,
        exec: Exec,
    ) -> Exec {
        let mut inputs = self.open.split_off(self.open.len().saturating_sub(inputs));
        if label.swaps_inputs {
            inputs.reverse();
        }
        let own_cost = (inputs.iter().map(|input| input.rows).sum::<f64>() + rows) * COST_PER_ROW
            + label.stored_rows.unwrap_or(0.0) * COST_PER_STORED_ROW;
        let input_cost: f64 = inputs.iter().map(|input| input.cost.1).sum();
        let blocks = matches!(
            &*label.title,
            "Hash" | "Sort" | "Aggregate" | "HashAggregate"
        );
        let first_row_cost = if blocks {
            input_cost
        } else {
            inputs.iter().map(|input| input.cost.0).sum()
        };
        let id = self.steps;
        self.steps += 1;
        self.open.push(Step {
            id,
            label,
            rows,
            row_bytes,
            cost: (first_row_cost + 0.0, input_cost + own_cost),
            stages: std::mem::replace(&mut self.stages, stages)..stages,
            stage: 0,
            inputs,
        });
        if self.measures {
            Arc::new(SpecExec::passing_on(exec, Spec::Meter { step: id }))
        } else {
            exec
        }
    }

    /// `whole` is the finished plan, in which the steps' meters show their stages.
    pub fn finish(mut self, whole: &Exec) -> Result<Step> {
        let mut last =
            (self.open.pop()).ok_or_else(|| internal_datafusion_err!("a plan has no step"))?;
        let (mut stages, mut operators) = (HashMap::new(), vec![(whole, 0)]);
        while let Some((operator, stage)) = operators.pop() {
            if let Some(&Spec::Meter { step }) =
                operator.downcast_ref().map(|it: &SpecExec| &*it.spec)
            {
                stages.insert(step, stage);
            }
            let beneath = stages::read_by(operator).map_or(stage, |number| number + 1);
            operators.extend(
                operator
                    .children()
                    .into_iter()
                    .map(|input| (input, beneath)),
            );
        }
        let mut steps = vec![&mut last];
        while let Some(step) = steps.pop() {
            step.stage = stages.get(&step.id).copied().unwrap_or_default();
            steps.extend(&mut step.inputs);
        }
        Ok(last)
    }
}

/// What was measured of a step, on all nodes together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub step: u32,
    /// The step that reads its rows.
    pub parent: Option<u32>,
    pub stage: u32,
    pub label: String,
    /// The beginning of its conditions and keys.
    pub detail: String,
    pub moved_bytes: u64,
    pub rows: u64,
    /// By the estimated width of a row.
    pub bytes: u64,
    /// Of the slowest slice, inputs included.
    pub micros: u64,
    pub peak_bytes: u64,
    pub spilled_bytes: u64,
    pub skips_zones: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Use>,
}

impl Step {
    /// Roughly how many rows the plan must handle. A LIMIT stops what does not block before it.
    pub fn work(&self) -> f64 {
        let (first, total) = self.cost;
        (if self.label.title == "Limit" {
            first
        } else {
            total
        }) / COST_PER_ROW
    }

    /// This step and those beneath it, in the order in which they were planned.
    pub fn summaries(&self, profile: &Profile) -> Vec<Summary> {
        let (mut summaries, mut pending) = (Vec::new(), vec![(self, None)]);
        while let Some((step, parent)) = pending.pop() {
            summaries.push(step.summary(parent, profile));
            pending.extend(step.inputs.iter().map(|input| (input, Some(step.id))));
        }
        summaries.sort_by_key(|summary| summary.step);
        summaries
    }

    fn summary(&self, parent: Option<u32>, profile: &Profile) -> Summary {
        let actual = profile.steps.get(&self.id).copied().unwrap_or_default();
        Summary {
            step: self.id,
            parent,
            stage: self.stage,
            label: self.label.title.clone(),
            detail: self
                .label
                .details
                .join("; ")
                .chars()
                .take(MAX_RECORDED_DETAIL_CHARS)
                .collect(),
            moved_bytes: self.over_stages(&profile.moved_bytes),
            rows: actual.rows,
            bytes: (actual.rows as f64 * self.row_bytes) as u64,
            micros: actual.nanos / 1000,
            peak_bytes: actual.peak_bytes,
            spilled_bytes: actual.spilled_bytes + self.over_stages(&profile.spilled_bytes),
            skips_zones: actual.zones_skipped > 0,
            usage: (self.label.usage.as_ref()).map(|usage| {
                usage.measured(actual, self.over_stages(&profile.moved_bytes), profile)
            }),
        }
    }

    fn over_stages(&self, bytes: &HashMap<u32, u64>) -> u64 {
        self.stages
            .clone()
            .filter_map(|stage| bytes.get(&stage))
            .sum()
    }

    /// The lines of QUERY PLAN, with what was measured if there is a `profile`.
    pub fn lines(&self, profile: Option<&Profile>) -> Vec<String> {
        let mut lines = Vec::new();
        self.write(0, profile, &mut lines);
        lines
    }

    fn write(&self, depth: usize, profile: Option<&Profile>, lines: &mut Vec<String>) {
        let Self {
            label,
            rows,
            row_bytes,
            cost: (first, total),
            ..
        } = self;
        let margin = match depth {
            0 => String::new(),
            _ => format!("{:1$}->  ", "", depth * 6 - 4),
        };
        let mut line = format!(
            "{margin}XN {}  (cost={first:.2}..{total:.2} rows={rows:.0} width={row_bytes:.0})",
            label.title
        );
        let mut details = label.details.clone();
        if let Some(profile) = profile {
            let actual = profile.steps.get(&self.id).copied().unwrap_or_default();
            let millis = actual.nanos as f64 / 1e6;
            // Writing to a string cannot fail.
            let _ = write!(line, " (actual rows={} time={millis:.2} ms)", actual.rows);
            if label.stored_rows.is_some() {
                details.push(format!(
                    "Zones: {} read, {} skipped",
                    actual.zones_read, actual.zones_skipped
                ));
            }
            if label.shows_moved_bytes || !self.stages.is_empty() {
                details.push(format!(
                    "Moved: {} bytes",
                    self.over_stages(&profile.moved_bytes)
                ));
            }
            if let spilled @ 1.. = self.summary(None, profile).spilled_bytes {
                details.push(format!("Spilled: {spilled} bytes"));
            }
        }
        lines.push(line);
        lines.extend(
            details
                .iter()
                .map(|detail| format!("{:1$}{detail}", "", depth * 6 + 2)),
        );
        for input in &self.inputs {
            input.write(depth + 1, profile, lines);
        }
    }
}
