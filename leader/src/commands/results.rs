//! The result cache.
//!
//! A result is filed under its optimized plan, in which views, SQL functions, parameters, settings
//! and the clock have all been written out, and under the very versions of the tables that it read.
//! So nothing has to be invalidated: after any change, the question is a different one.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use parking_lot::Mutex;
use slipher_common::Result;
use slipher_common::source::Relation;
use slipher_common::table::Column;
use slipher_memory::compact;
use slipher_optimizer::Shared;
use slipher_sql::LeaderFunction;

use crate::catalog::{Snapshot, Table};
use crate::plan::Storage;

pub const RESULT_CACHE: &str = "enable_result_cache_for_session";

const MAX_BYTES: usize = 256 << 20;
const MAX_RESULTS: usize = 1000;
/// No result may take more than one in this many of the cache's bytes.
const MIN_RESULTS: usize = 16;
/// Roughly what a node of a plan or of an expression takes, with its share of the schemas.
const NODE_BYTES: usize = 512;

pub struct ResultCache {
    capacity: usize,
    shelf: Mutex<Shelf>,
}

#[derive(Default)]
struct Shelf {
    /// By the hash of the plan, each with the time of its last use.
    answers: HashMap<u64, (u64, Answer)>,
    clock: u64,
}

/// All that a result depends on.
pub struct Question {
    plan: LogicalPlan,
    hash: u64,
    /// For each scan. In a view, a name can mean another column than it does in the table.
    reads: Vec<(Arc<Table>, Vec<Column>)>,
    bytes: usize,
}

/// A question, with as much of its result as has come.
pub struct Answer {
    question: Question,
    batches: Vec<RecordBatch>,
    bytes: usize,
}

impl Question {
    /// `None` unless `plan` reads stored tables and nothing else, and calls nothing volatile.
    pub fn of(plan: &LogicalPlan) -> Result<Option<Self>> {
        let (mut reads, mut bytes) = (Vec::new(), 0);
        let is_unrepeatable = plan.exists(|node| {
            bytes += NODE_BYTES;
            if let LogicalPlan::TableScan(scan) = node {
                let Some(relation) = Relation::of(scan) else {
                    return Ok(true);
                };
                let Storage::Table(table) = Storage::of(relation)? else {
                    return Ok(true);
                };
                let columns = relation.columns.iter().map(|entry| entry.column.clone());
                reads.push((Arc::clone(table), columns.collect()));
                bytes += NODE_BYTES * relation.columns.len();
            }
            let mut is_volatile = false;
            node.apply_expressions(|expr| {
                is_volatile |= expr.is_volatile() || LeaderFunction::is_within(expr);
                expr.apply(|part| {
                    bytes += NODE_BYTES;
                    if let Expr::Literal(value, _) = part {
                        bytes += value.size();
                    }
                    Ok(TreeNodeRecursion::Continue)
                })
            })?;
            Ok(is_volatile || Shared::of(node).is_some())
        })?;
        if is_unrepeatable || reads.is_empty() {
            return Ok(None);
        }
        let mut hasher = DefaultHasher::new();
        plan.hash(&mut hasher);
        Ok(Some(Self {
            plan: plan.clone(),
            hash: hasher.finish(),
            reads,
            bytes,
        }))
    }

    fn is_same_as(&self, other: &Self) -> bool {
        let mut reads = self.reads.iter().zip(&other.reads);
        reads.all(|(ours, theirs)| Arc::ptr_eq(&ours.0, &theirs.0) && ours.1 == theirs.1)
            && self.plan == other.plan
    }

    fn is_about(&self, snapshot: &Snapshot) -> bool {
        self.reads.iter().all(|(table, _)| {
            let current = snapshot.tables.get(&table.definition.id);
            current.is_some_and(|current| Arc::ptr_eq(current, table))
        })
    }

    pub fn begin_answer(self) -> Answer {
        Answer {
            batches: Vec::new(),
            bytes: self.bytes,
            question: self,
        }
    }
}

impl ResultCache {
    pub fn new(available_bytes: usize) -> Self {
        Self {
            capacity: available_bytes.min(MAX_BYTES),
            shelf: Mutex::default(),
        }
    }

    pub fn get(&self, question: &Question) -> Option<Vec<RecordBatch>> {
        let shelf = &mut *self.shelf.lock();
        let (last_use, answer) = shelf.answers.get_mut(&question.hash)?;
        answer.question.is_same_as(question).then(|| {
            shelf.clock += 1;
            *last_use = shelf.clock;
            answer.batches.clone()
        })
    }

    /// Adds `batch` to an answer, or gives the answer up if it would be too large to keep.
    pub fn extend(&self, answer: &mut Option<Answer>, batch: &RecordBatch) -> Result<()> {
        if let Some(answer) = answer {
            let batch = compact(batch)?;
            answer.bytes += batch.get_array_memory_size();
            answer.batches.push(batch);
        }
        answer.take_if(|answer| !self.has_room_for(answer));
        Ok(())
    }

    fn has_room_for(&self, answer: &Answer) -> bool {
        answer.bytes <= self.capacity / MIN_RESULTS
    }

    /// Keeps a complete answer, and forgets those whose tables are no longer as in `latest`.
    pub fn put(&self, answer: Answer, latest: &Snapshot) {
        if !self.has_room_for(&answer) || !answer.question.is_about(latest) {
            return;
        }
        let Shelf { answers, clock } = &mut *self.shelf.lock();
        *clock += 1;
        answers.retain(|_, (_, kept)| kept.question.is_about(latest));
        answers.insert(answer.question.hash, (*clock, answer));
        let mut bytes: usize = answers.values().map(|(_, kept)| kept.bytes).sum();
        while (bytes > self.capacity || answers.len() > MAX_RESULTS)
            && let Some((&oldest, _)) = answers.iter().min_by_key(|(_, (last_use, _))| last_use)
        {
            bytes -= answers.remove(&oldest).map_or(0, |(_, kept)| kept.bytes);
        }
    }
}
