//! Memory budgets, spill files, and the operators that DataFusion cannot keep within a budget.
//!
//! A process has a [`Budget`], and each query a [`Share`] of it. Every operator that holds rows
//! runs in a workspace of its own, which DataFusion sees as its memory pool and its disk. An
//! operator that is refused memory spills, or fails with SQLSTATE 53200 if it cannot.

mod aggregate;
mod batch;
mod buckets;
mod budget;
mod fanout;
mod join;
mod sort;
mod spill;
mod store;
mod workspace;

pub use self::aggregate::{
    aggregate_repeats, bounded_aggregate, can_aggregate_repeats, can_bound_aggregate,
};
pub use self::batch::{compact, value_bytes, without_unused_strings};
pub use self::budget::{Budget, PlanningMemory, Share};
pub use self::fanout::Fanout;
pub use self::join::BoundedJoin;
pub use self::sort::bounded_sort;
pub use self::store::{Store, Stored};
pub use self::workspace::{Holder, Usage};
