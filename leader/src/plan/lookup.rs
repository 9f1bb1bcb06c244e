//! Finds the slices that a filter on the distribution key leaves.

use std::collections::BTreeSet;

use datafusion::common::DFSchema;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use slipher_common::distribution::slices_of;
use slipher_common::ids::SliceId;

use super::location::hashed_column;

/// `None` stands for all.
type Slices = Option<BTreeSet<SliceId>>;

pub struct DistKey<'a> {
    pub schema: &'a DFSchema,
    pub position: usize,
    pub slice_count: u16,
}

impl DistKey<'_> {
    /// The slices that can hold a row for which all `filters` are true.
    pub fn slices_for<'e>(&self, filters: impl IntoIterator<Item = &'e Expr>) -> Slices {
        let each = filters.into_iter().filter_map(|it| self.slices_where(it));
        each.reduce(|these, those| &these & &those)
    }

    fn slices_where(&self, filter: &Expr) -> Slices {
        match filter {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::And => self.slices_for([&**left, &**right]),
                Operator::Or => Some(&self.slices_where(left)? | &self.slices_where(right)?),
                Operator::Eq => (self.slices_with(left, [&**right]))
                    .or_else(|| self.slices_with(right, [&**left])),
                _ => None,
            },
            Expr::InList(test) if !test.negated => self.slices_with(&test.expr, &test.list),
            _ => None,
        }
    }

    fn slices_with<'e>(&self, key: &Expr, values: impl IntoIterator<Item = &'e Expr>) -> Slices {
        hashed_column(key, self.schema).filter(|&column| column == self.position)?;
        let slice_of = |value: &Expr| {
            let value = value.as_literal()?.to_array().ok()?;
            slices_of(&[value], 1, self.slice_count.into()).ok()?.pop()
        };
        values.into_iter().map(slice_of).collect()
    }
}
