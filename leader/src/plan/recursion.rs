//! Places the rounds of a recursive query, and shared rows, which are one round.
//!
//! A stage runs once, so each round is a plan of its own. Its rows stay on the nodes that made
//! them, and only their count comes back to the leader.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::{LogicalPlan, TableSource};
use slipher_common::ids::QueryId;
use slipher_optimizer::{SharedId, optimize};
use slipher_sql::{Recursion, RecursionId, Rounds};
use slipher_transport::plan::{Spec, SpecExec};

use super::{Explainer, Host, Location, Placed, Plan, Planner, Reach, Request};
use crate::cluster::Hold;

/// Rows that the nodes keep while a statement runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Held {
    Recursion(RecursionId),
    Shared(SharedId),
}

/// What the nodes hold of one recursion.
#[derive(Clone, Copy, Default)]
pub(super) struct Saved {
    held_as: QueryId,
    rounds: u32,
    /// Otherwise the rows are all on the first node.
    last_is_spread: bool,
    any_is_spread: bool,
}

impl Planner<'_> {
    /// Keeps a recursion's rows on the nodes for as long as the finished plan lives.
    pub fn keep(&mut self, hold: Hold) {
        self.holds.push(hold);
    }

    /// The id under which the nodes keep `rows`, once their first round has run.
    pub fn held_as(&self, rows: Held) -> Option<QueryId> {
        self.recursions.get(&rows).map(|saved| saved.held_as)
    }

    /// The plan that adds the rows of `term` to a recursion, and yields numbers that add up to
    /// their count. It must run before anything else is planned.
    pub fn round(&mut self, recursion: Held, held_as: QueryId, term: &LogicalPlan) -> Result<Plan> {
        let placed = self.place(term, Request::default())?;
        let is_spread = placed.location != Location::OnePlace;
        let saved = self.recursions.entry(recursion).or_insert(Saved {
            held_as,
            ..Saved::default()
        });
        let spec = Spec::SaveRound {
            recursion: held_as,
            round: saved.rounds,
        };
        saved.rounds += 1;
        saved.last_is_spread = is_spread;
        saved.any_is_spread |= is_spread;

        let counts = Arc::new(Schema::new(vec![Field::new(
            "rows",
            DataType::UInt64,
            false,
        )]));
        let placed = Placed {
            host: Host::ComputeNode,
            location: placed.location.mixed(),
            ..placed
        }
        .then(|exec| Ok(Arc::new(SpecExec::over(exec, spec, counts))))?;
        let exec = self.deliver(placed)?;
        let next = Explainer::new(true).after_stages(self.stages);
        let steps = std::mem::replace(&mut self.explainer, next)
            .finish(&exec)?
            .into();
        let (holds, reads_external) = (Vec::new(), !self.listings.is_empty());
        Ok(Plan {
            exec,
            steps,
            holds,
            reads_external,
        })
    }

    pub(super) fn read_rounds(&self, rounds: &Rounds) -> Result<Placed> {
        self.read_held(
            Held::Recursion(rounds.id),
            rounds.last_only,
            rounds.schema(),
        )
    }

    pub(super) fn read_held(
        &self,
        rows: Held,
        last_only: bool,
        schema: SchemaRef,
    ) -> Result<Placed> {
        let saved = match self.recursions.get(&rows) {
            Some(saved) => *saved,
            None if self.only_explains() => Saved::default(),
            None => return Err(internal_datafusion_err!("{rows:?} has not run")),
        };
        let (first, is_spread) = if last_only {
            (saved.rounds.saturating_sub(1), saved.last_is_spread)
        } else {
            (0, saved.any_is_spread)
        };
        let spec = Spec::ReadRounds {
            recursion: saved.held_as,
            rounds: first..saved.rounds,
        };
        let partitions = if is_spread { self.map.partitions } else { 1 };
        Ok(Placed {
            exec: Arc::new(SpecExec::leaf(spec, schema, partitions)),
            location: if is_spread {
                Location::Scattered
            } else {
                Location::OnePlace
            },
            host: Host::ComputeNode,
            reach: Reach::default(),
        })
    }

    /// Adds a step for each term of `recursion`, and says how many that is. Rounds are plans
    /// of their own, so EXPLAIN ANALYZE gets none.
    pub(super) fn explain_terms(&mut self, recursion: Option<&Recursion>) -> Result<usize> {
        let terms = recursion.filter(|_| self.only_explains());
        let terms: Vec<_> = terms
            .into_iter()
            .flat_map(|terms| [&terms.first, &terms.next])
            .collect();
        for &term in &terms {
            self.place(&optimize(term.clone())?, Request::default())?;
        }
        Ok(terms.len())
    }

    pub fn only_explains(&self) -> bool {
        !self.explainer.measures()
    }
}
