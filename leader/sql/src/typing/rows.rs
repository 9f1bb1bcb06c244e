//! A typed plan and its columns, and the steps that only rearrange those.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{
    EmptyRelation, Expr, LogicalPlan, Projection, SubqueryAlias, Values,
};
use slipher_common::{Result, SqlError};

use super::has_subquery;
use super::value::Typed;

#[derive(Clone)]
pub(crate) struct Rows {
    pub plan: LogicalPlan,
    /// Expressions over the fields of `plan`, one for each column that SQL sees.
    pub columns: Vec<Typed>,
}

/// Hands out the names of one operator's outputs, which DataFusion needs to be distinct.
#[derive(Default)]
pub(super) struct Names(HashSet<String>);

impl Names {
    /// Returns whether the name was free.
    pub(super) fn take(&mut self, name: &str) -> bool {
        self.0.insert(name.to_owned())
    }

    pub(super) fn fresh(&mut self, wanted: &str) -> String {
        if self.take(wanted) {
            return wanted.to_owned();
        }
        let mut numbered = (self.0.len()..).map(|number| format!("{wanted}_{number}"));
        numbered.find(|name| self.take(name)).unwrap_or_default()
    }
}

impl Rows {
    /// The fields of `plan`, as values of the kinds of `models`.
    pub(super) fn new<'a>(plan: LogicalPlan, models: impl IntoIterator<Item = &'a Typed>) -> Self {
        let fields = plan.schema().columns().into_iter().map(Expr::Column);
        let columns = fields
            .zip(models)
            .map(|(field, model)| model.with_expr(field))
            .collect();
        Self { plan, columns }
    }

    /// A table of constants, given column by column, each of one type.
    pub(crate) fn values(columns: Vec<Vec<Typed>>, names: Vec<String>) -> Result<Self> {
        let height = columns.first().map_or(0, Vec::len);
        if height == 1 {
            let schema = Arc::clone(DFSchema::empty_ref());
            let plan = LogicalPlan::EmptyRelation(EmptyRelation {
                produce_one_row: true,
                schema,
            });
            return Self {
                plan,
                columns: Vec::new(),
            }
            .project_as(columns.into_iter().flatten().collect(), names);
        }
        let models: Vec<_> = columns
            .iter()
            .map(|cells| super::unify::one_of(Expr::default(), cells))
            .collect();
        let mut rows = vec![Vec::new(); height];
        for column in columns {
            for (row, cell) in rows.iter_mut().zip(column) {
                refuse_subquery(&cell)?;
                row.push(cell.expr);
            }
        }
        let fields = names.into_iter().zip(&models);
        let fields =
            fields.map(|(name, model)| Field::new(name, model.sql_type.arrow_type(), true));
        let schema = Arc::new(DFSchema::from_unqualified_fields(
            fields.collect(),
            Default::default(),
        )?);
        Ok(Self::new(
            LogicalPlan::Values(Values {
                schema,
                values: rows,
            }),
            &models,
        ))
    }

    /// The same rows, from a plan whose fields are exactly the columns.
    pub(crate) fn aligned(mut self) -> Result<Self> {
        if self.yields(&self.columns) {
            return Ok(self);
        }
        let columns = std::mem::take(&mut self.columns);
        self.project(columns, std::iter::repeat("expr"))
    }

    pub(super) fn yields(&self, values: &[Typed]) -> bool {
        let schema = self.plan.schema();
        let is_field =
            |(value, field): (&Typed, _)| value.expr.try_as_col() == Some(&Column::from(field));
        values.len() == schema.fields().len() && values.iter().zip(schema.iter()).all(is_field)
    }

    /// Plain columns keep their names, so that plans show those. The rest are named after `hints`.
    pub(super) fn project<'a>(
        self,
        mut values: Vec<Typed>,
        hints: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self> {
        let mut names = Names::default();
        let mut keeps_name = |value: &Typed| {
            value
                .expr
                .try_as_col()
                .is_some_and(|column| names.take(&column.name))
        };
        let kept: Vec<_> = values.iter().map(&mut keeps_name).collect();
        let exprs =
            values.iter_mut().zip(kept).zip(hints).map(
                |((value, kept), hint)| match std::mem::take(&mut value.expr) {
                    expr if kept => expr,
                    expr => expr.alias(names.fresh(hint)),
                },
            );
        let projection = Projection::try_new(exprs.collect(), Arc::new(self.plan))?;
        Ok(Self::new(LogicalPlan::Projection(projection), &values))
    }

    /// `names` must be distinct.
    pub(crate) fn project_as(self, mut values: Vec<Typed>, names: Vec<String>) -> Result<Self> {
        let exprs = values
            .iter_mut()
            .zip(names)
            .map(|(value, name)| std::mem::take(&mut value.expr).alias(name));
        let projection = Projection::try_new(exprs.collect(), Arc::new(self.plan))?;
        Ok(Self::new(LogicalPlan::Projection(projection), &values))
    }

    pub(super) fn alias(self, name: &str) -> Result<Self> {
        let Self { plan, columns } = self.aligned()?;
        let name = datafusion::common::TableReference::bare(name);
        let input = match plan {
            LogicalPlan::TableScan(ref scan) if scan.table_name == name => {
                return Ok(Self { plan, columns });
            }
            LogicalPlan::SubqueryAlias(inner) => inner.input,
            other => Arc::new(other),
        };
        Ok(Self::new(
            LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(input, name)?),
            &columns,
        ))
    }
}

pub(super) fn refuse_subquery(cell: &Typed) -> Result<()> {
    match has_subquery(&cell.expr) {
        true => Err(SqlError::unsupported(
            "a subquery in VALUES of several rows",
        )),
        false => Ok(()),
    }
}
