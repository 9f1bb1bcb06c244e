//! The clauses of aggregate and window calls that `SqlToRel` would refuse or get wrong.
//!
//! A named window is written out wherever it is used. The keys of WITHIN GROUP become marked
//! arguments, after the others.

use std::collections::HashMap;
use std::ops::ControlFlow;

use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident,
    NamedWindowDefinition, NamedWindowExpr, OrderBy, Query, Select, Value, VisitMut, VisitorMut,
    WindowFrame, WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType,
};

use super::expressions::Calls;
use super::pending::Op;
use super::prepare::refuse;
use crate::limits::{MAX_COPIED_NODES, too_complex};
use crate::walk;

fn invalid(message: impl Into<String>) -> SqlError {
    SqlError::new(SqlState::WindowingError, message)
}

fn undefined(name: &Ident) -> SqlError {
    let message = format!("window \"{}\" does not exist", name.value);
    SqlError::new(SqlState::UndefinedObject, message)
}

/// Writes out the windows that `select` defines, counting the copied expressions in `copied`.
pub(super) fn write_out(
    select: &mut Select,
    order_by: Option<&mut OrderBy>,
    copied: &mut usize,
) -> Result<()> {
    if select.named_window.is_empty() {
        return Ok(());
    }
    let mut named = Named {
        windows: HashMap::new(),
        subqueries_entered: 0,
        copied,
    };
    for NamedWindowDefinition(name, window) in std::mem::take(&mut select.named_window) {
        let window = match window {
            NamedWindowExpr::NamedWindow(other) => named.copy(&other)?,
            NamedWindowExpr::WindowSpec(window) => named.extend(window)?,
        };
        if named.windows.insert(name.value.clone(), window).is_some() {
            return Err(invalid(format!(
                "window \"{}\" is already defined",
                name.value
            )));
        }
    }
    named.apply_to(select)?;
    order_by.map_or(Ok(()), |order_by| named.apply_to(order_by))
}

struct Named<'a> {
    windows: HashMap<String, WindowSpec>,
    subqueries_entered: usize,
    copied: &'a mut usize,
}

impl Named<'_> {
    fn apply_to(&mut self, tree: &mut impl VisitMut) -> Result<()> {
        walk::edit(tree, self).break_value().map_or(Ok(()), Err)
    }

    fn copy(&mut self, name: &Ident) -> Result<WindowSpec> {
        let window = self
            .windows
            .get(&name.value)
            .ok_or_else(|| undefined(name))?;
        let refusal = walk::find_in_expressions(window, |expr| {
            *self.copied += 1;
            match expr {
                _ if *self.copied > MAX_COPIED_NODES => Some(too_complex()),
                Expr::Function(Function {
                    over:
                        Some(
                            WindowType::NamedWindow(inner)
                            | WindowType::WindowSpec(WindowSpec {
                                window_name: Some(inner),
                                ..
                            }),
                        ),
                    ..
                }) if self.windows.contains_key(&inner.value) => Some(invalid(
                    "window functions are not allowed in window definitions",
                )),
                _ => None,
            }
        });
        refusal.map_or_else(|| Ok(window.clone()), Err)
    }

    /// Gives a window the clauses of the one that it starts by naming.
    fn extend(&mut self, mut window: WindowSpec) -> Result<WindowSpec> {
        let Some(name) = window.window_name.take() else {
            return Ok(window);
        };
        let base = self.copy(&name)?;
        let name = name.value;
        if !window.partition_by.is_empty() {
            return Err(invalid(format!(
                "cannot override PARTITION BY clause of window \"{name}\""
            )));
        }
        if !window.order_by.is_empty() && !base.order_by.is_empty() {
            return Err(invalid(format!(
                "cannot override ORDER BY clause of window \"{name}\""
            )));
        }
        if base.window_frame.is_some() {
            return Err(invalid(format!(
                "cannot copy window \"{name}\" because it has a frame clause"
            )));
        }
        window.partition_by = base.partition_by;
        window.order_by.extend(base.order_by);
        Ok(window)
    }
}

impl VisitorMut for Named<'_> {
    type Break = SqlError;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<SqlError> {
        self.subqueries_entered += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<SqlError> {
        self.subqueries_entered -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<SqlError> {
        if let (0, Expr::Function(Function { over, .. })) = (self.subqueries_entered, expr) {
            let window = match over.take() {
                None => return ControlFlow::Continue(()),
                Some(WindowType::NamedWindow(name)) => self.copy(&name),
                Some(WindowType::WindowSpec(window)) => self.extend(window),
            };
            match window {
                Ok(window) => *over = Some(WindowType::WindowSpec(window)),
                Err(error) => return ControlFlow::Break(error),
            }
        }
        ControlFlow::Continue(())
    }
}

/// Checks a call's window, once named ones have been written out.
pub(super) fn check(window: &WindowType) -> Result<()> {
    match window {
        WindowType::NamedWindow(name)
        | WindowType::WindowSpec(WindowSpec {
            window_name: Some(name),
            ..
        }) => Err(undefined(name)),
        WindowType::WindowSpec(window) => window.window_frame.iter().try_for_each(check_frame),
    }
}

fn check_frame(frame: &WindowFrame) -> Result<()> {
    use WindowFrameBound::{CurrentRow, Following, Preceding};
    refuse(&[(frame.units == WindowFrameUnits::Groups, "a GROUPS frame")])?;
    let (start, end) = (
        &frame.start_bound,
        frame.end_bound.as_ref().unwrap_or(&CurrentRow),
    );
    for bound in [start, end] {
        let (Preceding(Some(offset)) | Following(Some(offset))) = bound else {
            continue;
        };
        let is_range = frame.units == WindowFrameUnits::Range;
        refuse(&[(is_range, "a RANGE frame with an offset")])?;
        let is_count = matches!(&**offset, Expr::Value(literal)
            if matches!(&literal.value, Value::Number(digits, _) if digits.parse::<i64>().is_ok()));
        if !is_count {
            return Err(invalid(
                "a frame's offset must be a whole number of rows, and not negative",
            ));
        }
    }
    match (start, end) {
        (Following(None), _) => Err(invalid("frame start cannot be UNBOUNDED FOLLOWING")),
        (_, Preceding(None)) => Err(invalid("frame end cannot be UNBOUNDED PRECEDING")),
        (Following(_), CurrentRow | Preceding(_)) | (CurrentRow, Preceding(_)) => {
            Err(invalid("a frame cannot end before it starts"))
        }
        _ => Ok(()),
    }
}

/// Moves the keys of WITHIN GROUP, or of an ORDER BY among the arguments, after the arguments.
pub(super) fn mark_sort_keys(function: &mut Function, calls: &mut Calls) -> Result<()> {
    let FunctionArguments::List(list) = &mut function.args else {
        return Ok(());
    };
    let mut keys = std::mem::take(&mut function.within_group);
    let is_order = |clause: &mut _| matches!(clause, FunctionArgumentClause::OrderBy(_));
    if let Some(FunctionArgumentClause::OrderBy(inner)) = list.clauses.pop_if(is_order) {
        if !keys.is_empty() {
            let message = "cannot use multiple ORDER BY clauses with WITHIN GROUP";
            return Err(SqlError::new(SqlState::SyntaxError, message));
        }
        keys = inner;
    }
    let name = super::names::last_part(&function.name);
    if !keys.is_empty() && slipher_functions::aggregate_function(name).is_none() {
        let message =
            format!("WITHIN GROUP or ORDER BY specified, but {name} is not an aggregate function");
        return Err(SqlError::new(SqlState::WrongObjectType, message));
    }
    for key in keys {
        let descending = key.options.asc == Some(false);
        let marker = Op::SortKey {
            descending,
            nulls_first: key.options.nulls_first.unwrap_or(descending),
        };
        let marked = calls.call(marker, [key.expr]);
        list.args
            .push(FunctionArg::Unnamed(FunctionArgExpr::Expr(marked)));
    }
    Ok(())
}
