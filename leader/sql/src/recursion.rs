//! A recursive WITH query, as the sources of scans.
//!
//! It reads no outer column, so to the query around it it is just a table, filled beforehand.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::SchemaRef;
use datafusion::logical_expr::{LogicalPlan, TableScan, TableSource};

/// Tells apart the recursive queries of a statement and of the views that it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RecursionId(u64);

impl RecursionId {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// The rows of `first`, and of `next` run again and again until it yields none.
pub struct Recursion {
    pub rows: Rounds,
    pub first: LogicalPlan,
    pub next: LogicalPlan,
}

/// Rows that a recursion has so far.
#[derive(Clone)]
pub struct Rounds {
    pub id: RecursionId,
    pub name: String,
    /// Otherwise those of every round.
    pub last_only: bool,
    pub(crate) schema: SchemaRef,
}

impl Recursion {
    pub fn of(scan: &TableScan) -> Option<&Self> {
        (scan.source.as_ref() as &dyn Any).downcast_ref()
    }
}

impl Rounds {
    /// What `scan` reads, if it is of a recursion, from inside or outside.
    pub fn of(scan: &TableScan) -> Option<&Self> {
        Self::so_far(scan).or_else(|| Recursion::of(scan).map(|recursion| &recursion.rows))
    }

    /// What `scan` reads, if it is within the recursive term.
    pub fn so_far(scan: &TableScan) -> Option<&Self> {
        (scan.source.as_ref() as &dyn Any).downcast_ref()
    }
}

impl TableSource for Recursion {
    fn schema(&self) -> SchemaRef {
        self.rows.schema()
    }
}

impl TableSource for Rounds {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
