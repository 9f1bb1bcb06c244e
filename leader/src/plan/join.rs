//! Places joins. The left input is the build side, held in memory if it fits; the right one streams past.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{DFSchema, NullEquality, Result, internal_err};
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, Projection};
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode};
use slipher_common::ids::KeyFilterId;
use slipher_common::source::Relation;
use slipher_memory::Holder;
use slipher_transport::plan::{Spec, SpecExec};

use super::exchange::coalesce;
use super::key_filters::{Wanted, key_column};
use super::location::hashed_column;
use super::scan::is_replicated;
use super::strategy::{self, Side, Strategy, tracks_build, tracks_probe};
use super::{Exec, Host, Label, Location, Placed, Planner, Request};

/// A join with its key split by side.
struct Shape<'a> {
    join: &'a Join,
    build_key: Vec<Expr>,
    probe_key: Vec<Expr>,
    build_schema: &'a DFSchema,
    probe_schema: &'a DFSchema,
}

impl<'a> Shape<'a> {
    fn new(join: &'a Join) -> Self {
        let (build_key, probe_key) = join.on.iter().cloned().unzip();
        Self {
            join,
            build_key,
            probe_key,
            build_schema: join.left.schema(),
            probe_schema: join.right.schema(),
        }
    }

    /// Where each side's columns begin in the output, if its rows are all real ones and not
    /// padding of NULLs.
    fn preserved_offsets(&self) -> (Option<usize>, Option<usize>) {
        let build_width = self.build_schema.fields().len();
        match self.join.join_type {
            JoinType::Inner => (Some(0), Some(build_width)),
            JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => {
                (Some(0), None)
            }
            JoinType::Right => (None, Some(build_width)),
            JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => (None, Some(0)),
            JoinType::Full => (None, None),
        }
    }

    /// Pairs of build and probe columns that are equal wherever the sides match.
    fn equal_columns(
        &self,
        column_of: fn(&Expr, &DFSchema) -> Option<usize>,
    ) -> Vec<(usize, usize)> {
        let pair = |(build, probe): &(Expr, Expr)| {
            Some((
                column_of(build, self.build_schema)?,
                column_of(probe, self.probe_schema)?,
            ))
        };
        self.join.on.iter().filter_map(pair).collect()
    }

    /// Passes the filters wanted of the join's output on to the sides that supply it.
    fn requests(&self, request: &Request) -> (Request, Request) {
        let (build_offset, probe_offset) = self.preserved_offsets();
        let own = |offset: Option<usize>, schema: &DFSchema| {
            request.moved(|column| {
                column
                    .checked_sub(offset?)
                    .filter(|&at| at < schema.fields().len())
            })
        };
        let mut build = own(build_offset, self.build_schema);
        let mut probe = own(probe_offset, self.probe_schema);
        // A build row can match only probe rows with its key. The other way round needs nothing,
        // as the build side's own filter then passes the narrowing on.
        let pairs = self.equal_columns(key_column);
        let via_key = probe.moved(|column| {
            pairs
                .iter()
                .find(|pair| pair.1 == column)
                .map(|pair| pair.0)
        });
        build.key_filters.extend(via_key.key_filters);
        if !request.on_every_node {
            let join_type = self.join.join_type;
            build.on_every_node = !tracks_build(join_type) && is_replicated(&self.join.left);
            probe.on_every_node =
                !build.on_every_node && !tracks_probe(join_type) && is_replicated(&self.join.right);
        }
        (build, probe)
    }

    /// Where the output is, given the sides that have stayed on their slices.
    fn location(&self, build: Option<&Location>, probe: &Location) -> Location {
        let (build_offset, probe_offset) = self.preserved_offsets();
        let candidates = [
            probe_offset.map(|offset| probe.shifted(offset)),
            build
                .zip(build_offset)
                .map(|(build, offset)| build.shifted(offset)),
        ];
        let hashed = candidates
            .into_iter()
            .flatten()
            .find(|at| matches!(at, Location::Hashed(_)));
        let Some(Location::Hashed(mut parts)) = hashed else {
            return probe.mixed();
        };
        if let (Some(_), Some(offset)) = (build_offset, probe_offset) {
            for (build, probe) in self.equal_columns(hashed_column) {
                let pair = [build, probe + offset];
                for part in parts
                    .iter_mut()
                    .filter(|part| pair.iter().any(|at| part.contains(at)))
                {
                    part.extend(pair);
                }
            }
        }
        Location::Hashed(parts)
    }
}

impl Planner<'_> {
    /// `then` is the projection that reads the join, if one does.
    pub(super) fn join(
        &mut self,
        plan: &LogicalPlan,
        join: &Join,
        request: &Request,
        then: Option<&Projection>,
    ) -> Result<Placed> {
        if join.null_aware {
            // One NULL on any slice changes such a join's whole result.
            return internal_err!("the optimizer left a null-aware join");
        }
        let shape = Shape::new(join);
        let (build_request, mut probe_request) = shape.requests(request);
        let offered = self.offer_key_filters(&shape, &mut probe_request);
        let probe = self.place(&join.right, probe_request)?;
        let mut build = self.place(&join.left, build_request)?;
        if !join.on.is_empty() {
            build = self.step(build, &join.left, 1, Label::new("Hash"));
        }

        let strategy = self.choose_strategy(&shape, &build, &probe);
        let (mut build, mut probe) = self.move_sides(&shape, &strategy, build, probe)?;
        let by_slice = matches!(
            strategy,
            Strategy::CoLocated | Strategy::Redistribute { .. }
        );
        let location = if by_slice {
            shape.location(Some(&build.location), &probe.location)
        } else if probe.location == Location::EveryNode {
            build.location.mixed()
        } else {
            shape.location(None, &probe.location)
        };

        let has_all_keys = self.has_one_node() || build.location == Location::EveryNode;
        let published: Vec<_> = (offered.into_iter())
            .filter_map(|offer| probe.reach.source(offer, has_all_keys))
            .collect();
        if !published.is_empty() {
            let spec = Spec::BuildKeyFilters(published);
            build = build.then(|exec| Ok(Arc::new(SpecExec::passing_on(exec, spec))))?;
        }
        // A join that rejects its pairs can work through them for minutes, even with no table.
        if (join.on.is_empty() || join.filter.is_some()) && !self.needs_leader {
            probe.host = Host::ComputeNode;
        }
        let exec = self.join_operator(&shape, by_slice, build.exec, probe.exec)?;
        let mut reach = build.reach;
        reach.extend(probe.reach);
        let mut placed = Placed {
            exec,
            location,
            host: build.host.max(probe.host),
            reach,
        }
        .working();
        if let Some(projection) = then {
            placed = self.project(placed, &projection.expr, &join.schema, &projection.schema)?;
        }
        let holder = if by_slice {
            Holder::Slice
        } else {
            Holder::Node
        };
        placed = placed.then(|exec| self.bounded_join(holder, exec))?;
        Ok(self.step(placed, plan, 2, Label::join(join, &strategy)))
    }

    /// Adds this join's filters to `probe`, and returns the build column of each.
    fn offer_key_filters(
        &mut self,
        shape: &Shape,
        probe: &mut Request,
    ) -> Vec<(KeyFilterId, usize)> {
        let join = shape.join;
        let keeps_unmatched_probe_rows =
            tracks_probe(join.join_type) && join.join_type != JoinType::RightSemi;
        if keeps_unmatched_probe_rows || join.null_equality == NullEquality::NullEqualsNull {
            return Vec::new();
        }
        let known_keys = whole_table_rows(&join.left);
        let offer = |(build_column, column)| {
            let id = KeyFilterId(self.key_filters);
            self.key_filters += 1;
            probe.key_filters.push(Wanted {
                id,
                column,
                known_keys,
            });
            (id, build_column)
        };
        shape
            .equal_columns(key_column)
            .into_iter()
            .map(offer)
            .collect()
    }

    fn choose_strategy(&mut self, shape: &Shape, build: &Placed, probe: &Placed) -> Strategy {
        let build = Side {
            location: &build.location,
            hashed_on: build
                .location
                .key_within(&shape.build_key, shape.build_schema),
            estimate: self.estimator.estimate(&shape.join.left),
        };
        let probe = Side {
            location: &probe.location,
            hashed_on: probe
                .location
                .key_within(&shape.probe_key, shape.probe_schema),
            estimate: self.estimator.estimate(&shape.join.right),
        };
        strategy::choose(
            shape.join.join_type,
            shape.join.on.len(),
            &build,
            &probe,
            self.map.nodes.len(),
        )
    }

    fn move_sides(
        &mut self,
        shape: &Shape,
        strategy: &Strategy,
        mut build: Placed,
        mut probe: Placed,
    ) -> Result<(Placed, Placed)> {
        match strategy {
            Strategy::CoLocated | Strategy::Replicated => {}
            Strategy::BroadcastBuild => build = self.broadcast(build.then(coalesce)?)?,
            Strategy::BroadcastProbe => probe = self.broadcast(probe)?,
            Strategy::Gather => (build, probe) = (self.gather(build)?, self.gather(probe)?),
            Strategy::Redistribute {
                key,
                build: moves_build,
                probe: moves_probe,
            } => {
                if *moves_build {
                    let key: Vec<_> = key.iter().map(|&at| &shape.build_key[at]).collect();
                    build = self.hash_on(build, &key, shape.build_schema)?;
                }
                if *moves_probe {
                    let key: Vec<_> = key.iter().map(|&at| &shape.probe_key[at]).collect();
                    probe = self.hash_on(probe, &key, shape.probe_schema)?;
                }
            }
        }
        Ok((build, probe))
    }

    pub(super) fn hash_on(
        &mut self,
        placed: Placed,
        key: &[&Expr],
        schema: &DFSchema,
    ) -> Result<Placed> {
        let placed = self.redistribute(placed, self.exprs(key.iter().copied(), schema)?)?;
        Ok(Placed {
            location: Location::hashed_on(key.iter().copied(), schema),
            ..placed
        })
    }

    fn join_operator(
        &self,
        shape: &Shape,
        by_slice: bool,
        build: Exec,
        probe: Exec,
    ) -> Result<Exec> {
        let join = shape.join;
        let filter = join
            .filter
            .as_ref()
            .map(|filter| self.join_filter(filter, shape, &build, &probe));
        let filter = filter.transpose()?;
        let (mode, build) = if by_slice {
            (PartitionMode::Partitioned, build)
        } else {
            (PartitionMode::CollectLeft, coalesce(build)?)
        };
        if join.on.is_empty() {
            return Ok(Arc::new(NestedLoopJoinExec::try_new(
                build,
                probe,
                filter,
                &join.join_type,
                None,
            )?));
        }
        let build_key = self.exprs(&shape.build_key, shape.build_schema)?;
        let probe_key = self.exprs(&shape.probe_key, shape.probe_schema)?;
        HashJoinExecBuilder::new(
            build,
            probe,
            build_key.into_iter().zip(probe_key).collect(),
            join.join_type,
        )
        .with_filter(filter)
        .with_partition_mode(mode)
        .with_null_equality(join.null_equality)
        .build_exec()
    }

    /// A join filter reads a batch of only the columns that it names, the build side's first.
    fn join_filter(
        &self,
        filter: &Expr,
        shape: &Shape,
        build: &Exec,
        probe: &Exec,
    ) -> Result<JoinFilter> {
        let named = filter.column_refs();
        let (mut logical, mut physical) = (Vec::new(), Vec::new());
        let [build, probe] =
            [(shape.build_schema, build), (shape.probe_schema, probe)].map(|(schema, exec)| {
                let mut positions: Vec<_> = named
                    .iter()
                    .filter_map(|column| schema.maybe_index_of_column(column))
                    .collect();
                positions.sort_unstable();
                for &position in &positions {
                    let (qualifier, field) = schema.qualified_field(position);
                    logical.push((qualifier.cloned(), Arc::clone(field)));
                    physical.push(exec.schema().field(position).clone());
                }
                positions
            });
        let expr = self.expr(
            filter,
            &DFSchema::new_with_metadata(logical, Default::default())?,
        )?;
        let columns = JoinFilter::build_column_indices(build, probe);
        Ok(JoinFilter::new(
            expr,
            columns,
            Arc::new(Schema::new(physical)),
        ))
    }
}

/// Hides what is known of the order and the constants of `exec`.
pub(super) fn opaque(exec: Exec) -> Result<Exec> {
    let schema = exec.schema();
    Ok(Arc::new(SpecExec::over(exec, Spec::Opaque, schema)))
}

fn whole_table_rows(plan: &LogicalPlan) -> Option<f64> {
    match plan {
        LogicalPlan::Projection(projection) => whole_table_rows(&projection.input),
        LogicalPlan::TableScan(scan) if scan.filters.is_empty() => {
            Some(Relation::of(scan)?.rows as f64)
        }
        _ => None,
    }
}
