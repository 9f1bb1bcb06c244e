//! SELECT and EXPLAIN.

use std::pin::pin;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::displayable;
use futures::{StreamExt, TryStreamExt, stream};
use slipher_common::ids::QueryId;
use slipher_common::types::{ResultColumn, SqlType};
use slipher_common::{Result, SqlError};
use slipher_memory::{compact, value_bytes};
use slipher_optimizer::{optimize, share_twins};
use slipher_sql::statement::Statement;
use slipher_sql::{LeaderFunction, Parameters, bind_query};
use slipher_transport::Batches;
use sqlparser::ast;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::results::{Answer, Question, RESULT_CACHE};
use super::{Command, text_column};
use crate::cluster::{Execution, StdinFeeds, runs_on_nodes};
use crate::plan::{Plan, Planner, Purpose};
use crate::workload::{MAX_SHORT_TIME, check_signals};

/// The nodes are told to pause when the client has not taken a batch for this long.
const PAUSE_AFTER: Duration = Duration::from_millis(20);
/// Where another node could take over, a result is held back until it has this size or this age, so
/// that a small one can be computed again. The age is enough to notice a frozen node.
const HELD_BYTES: usize = 1 << 20;
const HELD_TIME: Duration = Duration::from_secs(10);

pub type Arguments<'a> = &'a [(SqlType, ScalarValue)];

pub fn plan_column() -> ResultColumn {
    text_column("QUERY PLAN")
}

/// Shared rows are held by the nodes, where the leader's functions cannot follow.
fn shared_twins(plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    if LeaderFunction::is_in(plan)? {
        Ok(None)
    } else {
        share_twins(plan)
    }
}

impl Command {
    pub(super) fn planner(&self, purpose: Purpose) -> Planner<'_> {
        Planner::new(
            &self.scope.names.map,
            &self.warehouse.files,
            self.query,
            purpose,
        )
    }

    /// For a plan that is not the statement's own, and so runs under another id.
    pub(super) fn planner_as(&self, query: QueryId) -> Planner<'_> {
        Planner::new(
            &self.scope.names.map,
            &self.warehouse.files,
            query,
            Purpose::Run,
        )
    }

    pub(super) fn optimize_query(
        &self,
        query: &ast::Query,
        arguments: Arguments<'_>,
    ) -> Result<(LogicalPlan, Vec<ResultColumn>)> {
        let bound = bind_query(&self.scope.binder(Parameters::Bound(arguments)), query)?;
        fail::fail_point!("plan-query");
        let optimized = optimize(bound.plan)?;
        check_signals(&optimized, false)?;
        Ok((optimized, bound.columns))
    }

    async fn plan_query(&self, optimized: &LogicalPlan, purpose: Purpose) -> Result<Plan> {
        let mut planner = self.planner(purpose);
        self.run_ahead(&mut planner, optimized).await?;
        planner.query(optimized)
    }

    /// The query runs in a task of its own, one batch ahead of the client. That keeps the command,
    /// as the rows may be read after the transaction has ended, and still need its files.
    pub async fn select(
        self,
        query: &ast::Query,
        arguments: Arguments<'_>,
    ) -> Result<(Vec<ResultColumn>, Batches)> {
        let (optimized, columns) = self.optimize_query(query, arguments)?;
        let question = match self.scope.settings.get(RESULT_CACHE)? == "on" {
            true => Question::of(&optimized)?,
            false => None,
        };
        if let Some(known) = (question.as_ref()).and_then(|it| self.warehouse.results.get(it)) {
            self.job.answer_from_cache();
            let batches = stream::iter(known).map(Ok).boxed();
            return Ok((columns, batches));
        }
        let plan = self.plan_query(&optimized, Purpose::Run).await?;
        let (sender, receiver) = mpsc::channel(1);
        let answer = question.map(Question::begin_answer);
        let sending = (self.send_rows(plan, optimized, answer, sender)).in_current_span();
        let sending = AbortOnDropHandle::new(tokio::spawn(sending));
        let ending = stream::once(sending).filter_map(|outcome| {
            let outcome = outcome.map_err(|failure| match failure.try_into_panic() {
                Ok(panic) => SqlError::panicked(&*panic),
                Err(failure) => SqlError::internal(failure),
            });
            std::future::ready(outcome.flatten().err().map(Err))
        });
        let batches = ReceiverStream::new(receiver).map(Ok).chain(ending).boxed();
        Ok((columns, batches))
    }

    async fn send_rows(
        mut self,
        mut plan: Plan,
        optimized: LogicalPlan,
        mut answer: Option<Answer>,
        client: mpsc::Sender<RecordBatch>,
    ) -> Result<()> {
        let (mut begun, mut attempts) = (self.begin_rows(&mut plan, &optimized).await, 0);
        let mut execution = loop {
            match begun {
                Ok(execution) => break execution,
                Err(error) => self.start_over(error, &mut attempts).await?,
            }
            plan.holds.clear();
            begun = async {
                plan = self.plan_query(&optimized, Purpose::Run).await?;
                self.begin_rows(&mut plan, &optimized).await
            }
            .await;
        };
        while let Some(batch) = execution.batches.try_next().await? {
            self.warehouse.results.extend(&mut answer, &batch)?;
            let mut sending = pin!(client.send(batch));
            if timeout(PAUSE_AFTER, &mut sending).await.is_err() {
                execution.paused.send_replace(true);
                // A client that leaves aborts this task.
                let _ = self.wait_for_client(sending).await;
                execution.paused.send_replace(false);
            }
        }
        self.job.leave_slot();
        if let Some(answer) = answer {
            (self.warehouse.results).put(answer, &self.warehouse.catalog.latest());
        }
        Ok(())
    }

    /// Runs the query for as long as it can still begin again. `plan` is the one that runs by then.
    async fn begin_rows(&mut self, plan: &mut Plan, optimized: &LogicalPlan) -> Result<Execution> {
        let seems_short = plan.holds.is_empty() && !plan.is_large() && runs_on_nodes(&plan.exec)?;
        let is_short = seems_short && self.job.admit_as_short().await?;
        let limit = if is_short {
            MAX_SHORT_TIME
        } else {
            Duration::MAX
        };
        // Shared rows are computed as they are planned, so that had to wait for the slot.
        let shared = shared_twins(optimized)?;
        let beginning = async {
            if let Some(shared) = &shared {
                *plan = self.plan_query(shared, Purpose::Run).await?;
            }
            self.first_rows(plan).await
        };
        let (mut execution, first) = match timeout(limit, beginning).await {
            Ok(begun) => begun?,
            // The estimate was wrong. No row has gone out, so the query can begin again in its queue.
            Err(_) => {
                plan.holds.clear();
                self.job.leave_slot();
                self.query = self.warehouse.catalog.new_query_id().await?;
                *plan =
                    (self.plan_query(shared.as_ref().unwrap_or(optimized), Purpose::Run)).await?;
                self.first_rows(plan).await?
            }
        };
        let mut rest = execution.batches;
        let (mut is_over, mut held) = (first.is_none(), Vec::from_iter(first));
        if self.warehouse.cluster.can_fail_over() {
            let mut bytes: usize = held.iter().map(value_bytes).sum();
            let holding = async {
                while !is_over && bytes < HELD_BYTES {
                    let next = rest.try_next().await?;
                    (is_over, bytes) =
                        (next.is_none(), bytes + next.as_ref().map_or(0, value_bytes));
                    held.extend(next.as_ref().map(compact).transpose()?);
                }
                Ok::<_, SqlError>(())
            };
            timeout(HELD_TIME, holding).await.unwrap_or(Ok(()))?;
        }
        let rest = stream::iter((!is_over).then_some(rest)).flatten();
        execution.batches = stream::iter(held).map(Ok).chain(rest).boxed();
        Ok(execution)
    }

    async fn first_rows(&self, plan: &Plan) -> Result<(Execution, Option<RecordBatch>)> {
        let mut execution = self.start(plan, StdinFeeds::new()).await?;
        let first = execution.batches.try_next().await?;
        Ok((execution, first))
    }

    /// The lines of QUERY PLAN. With `analyze` the statement runs, and a write writes.
    pub async fn explain(
        mut self,
        statement: &Statement,
        arguments: Arguments<'_>,
        analyze: bool,
        verbose: bool,
    ) -> Result<Vec<String>> {
        let purpose = if analyze {
            Purpose::Run
        } else {
            Purpose::Explain
        };
        let started = Instant::now();
        let (plan, write) = match statement {
            Statement::Query(query) => {
                let (optimized, _) = self.optimize_query(query, arguments)?;
                let shared = shared_twins(&optimized)?.unwrap_or(optimized);
                (self.plan_query(&shared, purpose).await?, None)
            }
            _ => match self.plan_write(statement, arguments, purpose).await? {
                Some((plan, write)) => (plan, Some(write)),
                None => return Ok(Vec::new()),
            },
        };
        let planning = started.elapsed();
        let mut profile = None;
        if analyze {
            let Execution {
                batches, profiler, ..
            } = self.start(&plan, StdinFeeds::new()).await?;
            match write {
                Some(write) => _ = self.conclude(write, batches).await?,
                None => batches.try_for_each(|_| std::future::ready(Ok(()))).await?,
            }
            profile = Some(profiler.profile());
        }
        let mut lines = plan.steps.lines(profile.as_ref());
        if analyze {
            for (phase, time) in [
                ("Planning", planning),
                ("Execution", started.elapsed() - planning),
            ] {
                lines.push(format!("{phase} time: {:.2} ms", time.as_secs_f64() * 1e3));
            }
        }
        if verbose {
            let operators = displayable(&*plan.exec).indent(false).to_string();
            lines.push(String::new());
            lines.extend(operators.lines().map(str::to_owned));
        }
        Ok(lines)
    }
}
