//! Pairs each hash join with the scans whose rows its build keys can rule out.
//!
//! A join offers its filters to its probe side before either side has been placed. Afterwards it
//! publishes those that a scan has taken up.

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, ExprSchemable};
use slipher_common::ids::KeyFilterId;
use slipher_common::spec::KeyFilterSource;

use super::Request;
use super::location::hashed_column;

/// A join above will discard any row whose value in `column` is not among its build keys.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub id: KeyFilterId,
    pub column: usize,
    /// The number of keys, if the build side is a whole table and so it is known.
    pub known_keys: Option<f64>,
}

/// The filters that the scans beneath an operator have taken up.
#[derive(Default)]
pub struct Reach {
    taken: Vec<KeyFilterId>,
    /// Taken by a scan whose rows have changed nodes since.
    across_nodes: Vec<KeyFilterId>,
}

impl Reach {
    pub fn of_scan(taken: Vec<KeyFilterId>) -> Self {
        Self {
            taken,
            across_nodes: Vec::new(),
        }
    }

    pub fn extend(&mut self, other: Self) {
        self.taken.extend(other.taken);
        self.across_nodes.extend(other.across_nodes);
    }

    pub fn cross_nodes(&mut self) {
        self.across_nodes.clone_from(&self.taken);
    }

    /// How a join should publish filter `id`, if a scan wants it. A node's own share of the build
    /// side can filter only the rows that will be joined on that node.
    pub fn source(
        &self,
        (id, column): (KeyFilterId, usize),
        node_has_all_keys: bool,
    ) -> Option<KeyFilterSource> {
        self.taken.contains(&id).then(|| KeyFilterSource {
            id,
            column,
            is_shared: !node_has_all_keys && self.across_nodes.contains(&id),
        })
    }
}

/// The integer or date column of `input` that has the value of `expr`.
pub fn key_column(expr: &Expr, input: &DFSchema) -> Option<usize> {
    use arrow::datatypes::DataType::{Date32, Int16, Int32, Int64};
    let column = hashed_column(expr, input)?;
    let filterable = |data_type| matches!(data_type, Int16 | Int32 | Int64 | Date32);
    let types = [
        expr.get_type(input).ok()?,
        input.field(column).data_type().clone(),
    ];
    types.into_iter().all(filterable).then_some(column)
}

impl Request {
    /// The same request, put to the input of an operator whose first columns are `exprs`.
    pub(super) fn through(&self, exprs: &[Expr], input: &DFSchema) -> Self {
        self.moved(|column| key_column(exprs.get(column)?, input))
    }

    /// The same request with its columns renumbered, less the filters that have no column.
    pub(super) fn moved(&self, position: impl Fn(usize) -> Option<usize>) -> Self {
        let moved = |wanted: &Wanted| {
            Some(Wanted {
                column: position(wanted.column)?,
                ..*wanted
            })
        };
        Self {
            on_every_node: self.on_every_node,
            key_filters: self.key_filters.iter().filter_map(moved).collect(),
        }
    }
}
