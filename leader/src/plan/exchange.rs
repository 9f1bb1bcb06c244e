//! Moves rows. On a cluster of one node nothing crosses a network, so no stage is cut.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use slipher_memory::Holder;
use slipher_transport::plan::{Spec, SpecExec};

use super::{Exec, Host, Location, Placed, Planner};
use crate::cluster::stages::{self, Exchange};

const TOKEN_COLUMN: &str = "slice token";

/// Merges a task's partitions, in no order.
pub fn coalesce(exec: Exec) -> Result<Exec> {
    Ok(match exec.output_partitioning().partition_count() {
        1 => exec,
        _ => Arc::new(CoalescePartitionsExec::new(exec)),
    })
}

/// Keeps the columns at `positions`.
pub fn select(exec: Exec, positions: impl IntoIterator<Item = usize>) -> Result<Exec> {
    let schema = exec.schema();
    let columns = positions.into_iter().map(|position| {
        let name = schema.field(position).name();
        (
            Arc::new(Column::new(name, position)) as Arc<dyn PhysicalExpr>,
            name.clone(),
        )
    });
    Ok(Arc::new(ProjectionExec::try_new(
        columns.collect::<Vec<_>>(),
        exec,
    )?))
}

impl Planner<'_> {
    pub(super) fn has_one_node(&self) -> bool {
        self.map.nodes.len() == 1
    }

    /// Sends each row to the slice that `key` hashes to or, with no key, to each slice in turn.
    /// Only the caller knows which columns the key is, so the location given is `Scattered`.
    pub(super) fn redistribute(
        &mut self,
        placed: Placed,
        key: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Placed> {
        let tokens = self.map.tokens.clone();
        self.shuffle(placed, Spec::Route { tokens }, key)
    }

    /// Sends each row to the slice that holds the stored row whose id is in its first column.
    pub(super) fn send_to_owners(&mut self, placed: Placed) -> Result<Placed> {
        let route = Spec::RouteToOwners {
            tokens: self.map.tokens.clone(),
            first_slices: self.map.first_slices(),
        };
        self.shuffle(placed, route, Vec::new())
    }

    fn shuffle(
        &mut self,
        mut placed: Placed,
        route: Spec,
        key: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Placed> {
        if self.map.slice_count() == 1 {
            placed = placed.then(coalesce)?;
        } else {
            let width = placed.exec.schema().fields().len();
            placed = placed.then(|exec| self.deal(exec, route, key))?;
            placed = if self.has_one_node() {
                placed.then(|exec| Ok(self.held_by(Holder::Exchange, exec)))?
            } else {
                self.cut(placed, Exchange::Shuffle)?
            };
            placed = placed.then(|exec| select(exec, 0..width))?;
        }
        Ok(Placed {
            location: Location::Scattered,
            host: Host::ComputeNode,
            ..placed
        })
    }

    fn deal(&self, exec: Exec, route: Spec, key: Vec<Arc<dyn PhysicalExpr>>) -> Result<Exec> {
        let mut fields = exec.schema().fields().to_vec();
        let token = Arc::new(Column::new(TOKEN_COLUMN, fields.len()));
        fields.push(Field::new(TOKEN_COLUMN, DataType::UInt32, false).into());
        let routed = SpecExec::over(exec, route, Schema::new(fields).into()).with_exprs(key);
        let partitioning = Partitioning::Hash(vec![token], self.map.partitions);
        Ok(Arc::new(RepartitionExec::try_new(
            Arc::new(routed),
            partitioning,
        )?))
    }

    /// Gives every node all the rows.
    pub(super) fn broadcast(&mut self, mut placed: Placed) -> Result<Placed> {
        if !self.has_one_node() {
            placed = self.cut(placed, Exchange::Broadcast)?;
        }
        Ok(Placed {
            location: Location::EveryNode,
            host: Host::ComputeNode,
            ..placed
        })
    }

    /// Brings all rows into one partition, in no order.
    pub(super) fn gather(&mut self, placed: Placed) -> Result<Placed> {
        let placed = placed.then(coalesce)?;
        self.gather_nodes(placed)?.then(coalesce)
    }

    /// Brings all partitions into one task, each still in its own order.
    pub(super) fn gather_nodes(&mut self, mut placed: Placed) -> Result<Placed> {
        if placed.location != Location::OnePlace && !self.has_one_node() {
            placed = self.cut(placed, Exchange::Gather)?;
            placed.host = Host::Merger;
        }
        Ok(Placed {
            location: Location::OnePlace,
            ..placed
        })
    }

    /// The part of the plan that the leader runs.
    pub(super) fn deliver(&mut self, placed: Placed) -> Result<Exec> {
        let placed = self.gather(placed)?;
        Ok(match placed.host {
            Host::Anyone | Host::Merger => placed.exec,
            Host::ComputeNode => self.cut(placed, Exchange::Gather)?.exec,
        })
    }

    pub(super) fn bring_to_leader(&mut self, placed: Placed) -> Result<Placed> {
        let host = placed.host.min(Host::Merger);
        Ok(Placed {
            exec: self.deliver(placed)?,
            location: Location::OnePlace,
            host,
            reach: Default::default(),
        })
    }

    fn cut(&mut self, mut placed: Placed, exchange: Exchange) -> Result<Placed> {
        let tasks = match placed.location {
            // One node's copy is all the rows.
            Location::OnePlace | Location::EveryNode => 1,
            _ if stages::sole_node(&placed.exec, &self.map.nodes).is_some() => 1,
            Location::Hashed(_) | Location::Scattered => self.map.nodes.len(),
        };
        let number = self.stages;
        self.stages += 1;
        placed.reach.cross_nodes();
        placed.then(|exec| stages::cut(exec, exchange, tasks, self.query, number))
    }
}
