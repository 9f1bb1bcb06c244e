//! Aggregates that drive DataFusion's tables and accumulators themselves.

mod bounded;
mod few;
mod groups;
mod repeats;

pub use self::bounded::{bounded_aggregate, can_bound_aggregate};
pub use self::few::{aggregate_repeats, can_aggregate_repeats};
