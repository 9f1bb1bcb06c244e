//! Turns DISTINCT aggregates into two groupings: on their arguments first, and then on the keys.
//!
//! That spreads the removal of duplicates over all slices, and needs no set of values for each
//! group, which could not spill.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Column, DFSchema, JoinType, Result};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Values, lit, when};
use slipher_functions::aggregate::Aggregate;

use super::Normalizer;
use crate::build;
use crate::exprs::named;

/// Each row is repeated for each argument, so with many that would cost more than it saves.
const MAX_ARGUMENTS: usize = 16;

/// A named call of one argument.
struct Call<'a> {
    name: Column,
    function: &'a AggregateFunction,
    argument: &'a Expr,
}

impl<'a> Call<'a> {
    fn of(call: &'a Expr) -> Option<Self> {
        let Expr::Alias(alias) = call else {
            return None;
        };
        let Expr::AggregateFunction(function) = alias.expr.as_ref() else {
            return None;
        };
        let params = &function.params;
        let [argument] = params.args.as_slice() else {
            return None;
        };
        let is_simple =
            params.filter.is_none() && params.order_by.is_empty() && !argument.is_volatile();
        (is_simple && (params.distinct || Aggregate::of(&function.func).is_some())).then(|| Self {
            name: Column::new(alias.relation.clone(), &alias.name),
            function,
            argument,
        })
    }

    fn is_distinct(&self) -> bool {
        self.function.params.distinct
    }

    /// The same function of all the values of `argument`.
    fn over(&self, argument: Expr) -> Expr {
        let mut function = self.function.clone();
        (function.params.distinct, function.params.args) = (false, vec![argument]);
        Expr::AggregateFunction(function)
    }
}

impl Normalizer<'_> {
    /// `columns` names the `keys` and then the `calls`, and is kept up to date.
    pub(super) fn grouped(
        &mut self,
        mut input: LogicalPlan,
        mut keys: Vec<Expr>,
        calls: Vec<Expr>,
        columns: &mut [Column],
    ) -> Result<LogicalPlan> {
        let simple: Option<Vec<_>> = calls.iter().map(Call::of).collect();
        let simple = simple.unwrap_or_default();
        let mut arguments = Vec::new();
        for call in simple.iter().filter(|call| call.is_distinct()) {
            if !arguments.contains(&call.argument) {
                arguments.push(call.argument);
            }
        }
        let copies = arguments.len() + usize::from(!simple.iter().all(Call::is_distinct));
        let varies = copies > 1 && keys.iter().any(Expr::is_volatile);
        if varies || !(1..=MAX_ARGUMENTS).contains(&arguments.len()) {
            return build::aggregate(input, keys, calls);
        }

        // Each argument is NULL but in its own copy of a row, and the other calls share the last.
        let (schema, copy) = (Arc::clone(input.schema()), self.names.column("copy"));
        if copies > 1 {
            input = build::join(input, numbers(&copy, copies)?, JoinType::Inner, Vec::new())?;
        }
        let only_in = |number: usize, argument: &Expr| match copies {
            1 => Ok(argument.clone()),
            _ => when(
                Expr::Column(copy.clone()).eq(lit(number as i32)),
                argument.clone(),
            )
            .end(),
        };
        let mut outer_keys = Vec::new();
        for column in &mut columns[..keys.len()] {
            let inner = std::mem::replace(column, self.names.column(&column.name));
            outer_keys.push(named(Expr::Column(inner), column));
        }
        let values = Vec::from_iter(arguments.iter().map(|it| self.names.column_for(it)));
        for (number, (argument, value)) in arguments.iter().zip(&values).enumerate() {
            keys.push(named(only_in(number, argument)?, value));
        }

        let (mut inner_calls, mut outer_calls, mut counts) = (Vec::new(), Vec::new(), Vec::new());
        for (call, column) in simple.iter().zip(&mut columns[outer_keys.len()..]) {
            let number = arguments.iter().position(|&it| it == call.argument);
            if let Some(number) = number.filter(|_| call.is_distinct()) {
                let value = Expr::Column(values[number].clone());
                outer_calls.push(named(call.over(value), &call.name));
                continue;
            }
            // One group of each key has the result, and the others have NULL or a count of 0.
            let result = self.names.column(&call.name.name);
            inner_calls.push(named(
                call.over(only_in(copies - 1, call.argument)?),
                &result,
            ));
            let greatest = Aggregate::Max.udf(&call.over(call.argument.clone()).get_type(&schema)?);
            outer_calls.push(named(greatest.call(vec![Expr::Column(result)]), &call.name));
            if !call.function.func.is_nullable() {
                // With no key there is a row even for no input.
                *column = self.names.column(&call.name.name);
                let count = Expr::Column(call.name.clone());
                counts.push(named(
                    when(count.clone().is_null(), lit(0_i64)).otherwise(count)?,
                    column,
                ));
            }
        }
        let inner = build::aggregate(input, keys, inner_calls)?;
        let outer = build::aggregate(inner, outer_keys, outer_calls)?;
        match counts.is_empty() {
            true => Ok(outer),
            false => build::extend(outer, counts),
        }
    }
}

/// The rows 0 to `count - 1`.
fn numbers(name: &Column, count: usize) -> Result<LogicalPlan> {
    let schema = Schema::new(vec![Field::new(&name.name, DataType::Int32, false)]);
    Ok(LogicalPlan::Values(Values {
        schema: Arc::new(DFSchema::try_from(schema)?),
        values: (0..count as i32).map(|number| vec![lit(number)]).collect(),
    }))
}
