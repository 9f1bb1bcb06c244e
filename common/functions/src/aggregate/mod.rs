//! Aggregate functions, with Redshift's result types and overflow as an error.
//!
//! An [`Aggregate`] names a function and its constants. It runs in one of two ways: as a UDF that
//! DataFusion feeds group by group, or [`over`](Aggregate::over) ranges of rows that are all at
//! hand, such as a window's frames or the groups that a [`collect::Collector`] has arranged.

mod collect;
mod estimate;
mod fold;
mod groups;
mod list;
mod moments;
mod percentile;
mod ranges;
mod small;
mod sum;
#[cfg(test)]
mod tests;
mod total;
mod udf;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::{bool_and_or, count, min_max};
use datafusion::logical_expr::AggregateUDF;
use serde::{Deserialize, Serialize};
use slipher_common::Result;

pub(crate) use self::collect::{Seen, bytes_used};
pub use self::list::List;
pub use self::moments::Statistic;
pub use self::percentile::{Fraction, Percentile};
pub(crate) use self::ranges::{Frames, State, pick};
use self::sum::{Kind, Spec};
use self::udf::Ours;
use crate::types::no_such_function;

/// Each skips the rows in which its first argument is NULL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Aggregate {
    Count,
    /// The number of distinct values, by HyperLogLog.
    ApproximateCount,
    /// BIGINT for integers, DECIMAL(38, s) for decimals, DOUBLE PRECISION for floats.
    Sum,
    /// With the types of `Sum`. An exact average is cut off at its scale, not rounded.
    Avg,
    Min,
    Max,
    BitAnd,
    BitOr,
    Statistic(Statistic),
    List(List),
    Percentile(Percentile),
}

impl Aggregate {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::ApproximateCount => "approximate count",
            Self::Sum => "sum",
            Self::Avg => "avg",
            Self::Min => "min",
            Self::Max => "max",
            Self::BitAnd => "bit_and",
            Self::BitOr => "bit_or",
            Self::Statistic(statistic) => statistic.name(),
            Self::List(_) => "listagg",
            Self::Percentile(Percentile { discrete: true, .. }) => "percentile_disc",
            Self::Percentile(_) => "percentile_cont",
        }
    }

    /// The UDF for a first argument of this type: DataFusion's, wherever that is right.
    pub fn udf(self, input: &DataType) -> Arc<AggregateUDF> {
        // DataFusion's order has no place for NaN, and compares intervals field by field.
        let is_ordered = !input.is_floating() && !matches!(input, DataType::Interval(_));
        match (&self, input) {
            (Self::Count, _) => count::count_udaf(),
            (Self::Min, DataType::Boolean) => bool_and_or::bool_and_udaf(),
            (Self::Max, DataType::Boolean) => bool_and_or::bool_or_udaf(),
            (Self::Min, _) if is_ordered => min_max::min_udaf(),
            (Self::Max, _) if is_ordered => min_max::max_udaf(),
            _ => self.own_udf(),
        }
    }

    pub fn own_udf(self) -> Arc<AggregateUDF> {
        Arc::new(Ours::new(self).into())
    }

    /// The inverse of [`Self::udf`].
    pub fn of(function: &AggregateUDF) -> Option<Self> {
        match (Self::of_own(function), function.name()) {
            (Some(ours), _) => Some(ours.clone()),
            (None, "count") => Some(Self::Count),
            (None, "min" | "bool_and") => Some(Self::Min),
            (None, "max" | "bool_or") => Some(Self::Max),
            (None, _) => None,
        }
    }

    pub(crate) fn of_own(function: &AggregateUDF) -> Option<&Self> {
        Some(&function.inner().downcast_ref::<Ours>()?.aggregate)
    }

    /// Whether nothing smaller than a group's rows can stand for them.
    pub fn needs_all_rows(&self) -> bool {
        matches!(self, Self::List(_) | Self::Percentile(_))
    }

    pub fn result_type(&self, args: &[DataType]) -> Result<DataType> {
        let result = args.first().and_then(|input| match self {
            Self::Count | Self::ApproximateCount => Some(DataType::Int64),
            Self::Sum | Self::Avg => Some(self.sum(input).ok()?.result.arrow_type()),
            Self::Min | Self::Max => Some(input.clone()),
            Self::BitAnd | Self::BitOr => input.is_signed_integer().then(|| input.clone()),
            Self::Statistic(_) => Some(DataType::Float64),
            Self::List(_) => Some(DataType::Utf8View),
            Self::Percentile(percentile) => percentile.result_type(input),
        });
        result.ok_or_else(|| no_such_function(self.name(), args))
    }

    /// For SUM and AVG.
    fn sum(&self, input: &DataType) -> Result<Spec> {
        let kind = match self {
            Self::Avg => Kind::Avg,
            _ => Kind::Sum,
        };
        let refused = || no_such_function(self.name(), std::slice::from_ref(input));
        Spec::new(kind, input).ok_or_else(refused)
    }
}
