//! Finds the function that a call means, and writes out those that users have made.
//!
//! A call of a SQL function becomes its body, with the arguments in place of `$1`, `$2` and so
//! on. So it costs nothing at run time, and compute nodes know nothing of it.

use std::cmp::Reverse;
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::{Expr, LogicalPlan};
use slipher_common::function::{SqlFunction, same_kind, signature};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};
use slipher_functions::cast::{CastKind, can_cast};
use slipher_functions::{
    Family, aggregate_function_names, scalar_function_names, window_function_names,
};

use super::expr::Scope;
use super::value::Typed;
use super::{Typer, calls, has_subquery};
use crate::limits::{MAX_FUNCTION_NESTING, MAX_INLINED_DEPTH, MAX_INLINED_NODES, too_complex};
use crate::parser::parse_expression;
use crate::statement::TableName;
use crate::{Catalog, Context, resolve};

/// Functions that the binder itself provides, for the sake of errors.
const OWN_NAMES: &str = "bool current_catalog current_database current_date current_schema \
    current_setting current_time current_timestamp current_user date decode float4 float8 getdate \
    int2 int4 int8 localtime localtimestamp now nvl2 pg_backend_pid pg_cancel_backend \
    pg_last_copy_count pg_last_copy_id pg_last_unload_count pg_last_unload_id \
    pg_terminate_backend session_user set_config sysdate text timeofday user version";

/// Redshift's functions that Slipher lacks, besides the spatial and sketch ones.
const MISSING: &str = "array_distinct array_except array_intersection array_positions array_sort \
    array_union arrays_overlap checksum farmfingerprint64 lower_attribute_names object_transform \
    text_to_int_alt text_to_numeric_alt upper_attribute_names";

/// The calls that are being written out.
#[derive(Default)]
pub(super) struct Inlining {
    /// The arguments of each, innermost last.
    calls: Vec<Vec<Argument>>,
    /// That of their bodies, together.
    depth: usize,
    /// The parts of expressions that the statement has gained so far.
    nodes: usize,
    has_begun: bool,
}

struct Argument {
    value: Typed,
    nodes: usize,
    is_volatile: bool,
    is_used: bool,
}

fn builtin_names() -> impl Iterator<Item = String> {
    let registered = [
        scalar_function_names(),
        aggregate_function_names(),
        window_function_names(),
    ];
    (registered.into_iter().flatten()).chain(OWN_NAMES.split(' ').map(str::to_owned))
}

pub(crate) fn is_builtin(name: &str) -> bool {
    builtin_names().any(|known| known == name)
}

/// Improves the error for a call that suits no built-in function, where no user's has the name.
fn explained(error: SqlError, name: &str, catalog: &dyn Catalog) -> SqlError {
    for (prefix, kind) in [("st_", "spatial"), ("h3_", "spatial"), ("hll", "sketch")] {
        if name.starts_with(prefix) {
            return SqlError::unsupported(format_args!("the {kind} function {name}"));
        }
    }
    if MISSING.split(' ').any(|missing| missing == name) {
        return SqlError::unsupported(format_args!("the function {name}"));
    }
    match is_builtin(name) {
        true if error.hint.is_some() => error,
        true => error.hint("Check the number of arguments, or add explicit type casts."),
        false => error.suggest(name, builtin_names().chain(catalog.function_names())),
    }
}

/// Fails if no function has this name, whatever its arguments.
pub(crate) fn check_function_name(catalog: &dyn Catalog, name: &str) -> Result<()> {
    let is_leaders = (0..=4).any(|count| catalog.leader_function(name, count).is_some());
    if is_builtin(name) || is_leaders || !catalog.functions(&TableName::bare(name))?.is_empty() {
        return Ok(());
    }
    let message = format!("function {name} does not exist");
    let error = SqlError::new(SqlState::UndefinedFunction, message);
    Err(explained(error, name, catalog))
}

/// Fails if no call of the function could be bound.
pub fn check_function(context: &Context, function: &SqlFunction) -> Result<()> {
    let null = |&sql_type| Typed::null().coerce(sql_type);
    let args = function
        .parameters
        .iter()
        .map(null)
        .collect::<Result<_>>()?;
    match has_subquery(&Typer::new(context).inline(function, args)?.expr) {
        true => Err(SqlError::unsupported("a subquery in a SQL function")),
        false => Ok(()),
    }
}

impl Typer<'_> {
    /// A call by a bare name. A built-in function that takes the arguments comes first.
    pub(super) fn function(&mut self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        let overloads = self.context.catalog.functions(&TableName::bare(name))?;
        let spare = (!overloads.is_empty()).then(|| args.clone());
        match (self.builtin(name, args), spare) {
            (Err(error), Some(args)) if error.state == SqlState::UndefinedFunction => {
                self.overloaded(name, &overloads, args)
            }
            (Err(error), None) if error.state == SqlState::UndefinedFunction => {
                Err(explained(error, name, self.context.catalog))
            }
            (outcome, _) => outcome,
        }
    }

    pub(super) fn qualified_function(
        &mut self,
        name: &TableName,
        args: Vec<Typed>,
    ) -> Result<Typed> {
        let overloads = self.context.catalog.functions(name)?;
        self.overloaded(&name.to_string(), &overloads, args)
    }

    fn overloaded(
        &mut self,
        name: &str,
        overloads: &[Arc<SqlFunction>],
        args: Vec<Typed>,
    ) -> Result<Typed> {
        let fits = overloads
            .iter()
            .filter_map(|function| Some((fit(function, &args)?, function)));
        let mut fits: Vec<_> = fits.collect();
        fits.sort_by_key(|&(fit, _)| Reverse(fit));
        match fits[..] {
            [] => {
                let known = overloads
                    .iter()
                    .map(|known| signature(&known.name, &known.parameters));
                let known = known.collect::<Vec<_>>().join(" or ");
                Err(SqlError {
                    hint: (!known.is_empty()).then(|| format!("Did you mean {known}?")),
                    ..calls::no_function(name, &args)
                })
            }
            [(best, _), (next, _), ..] if best == next => {
                let types: Vec<_> = args.iter().map(Typed::type_name).collect();
                let message = format!("function {name}({}) is not unique", types.join(", "));
                Err(SqlError::new(SqlState::AmbiguousFunction, message)
                    .hint("You may need to add explicit type casts."))
            }
            [(_, function), ..] => {
                self.context.catalog.check_call(function)?;
                self.inline(function, args)
            }
        }
    }

    fn inline(&mut self, function: &SqlFunction, args: Vec<Typed>) -> Result<Typed> {
        let arguments = args
            .into_iter()
            .zip(&function.parameters)
            .map(|(arg, &to)| {
                let value = arg.coerce(to)?;
                Ok(Argument {
                    nodes: size(&value.expr).0,
                    is_volatile: is_volatile(&value.expr),
                    is_used: false,
                    value,
                })
            });
        let arguments = arguments.collect::<Result<_>>()?;
        let before = (self.inlining.depth, self.inlining.nodes);
        self.inlining.has_begun = true;
        self.inlining.calls.push(arguments);
        let value = self.body(function);
        self.inlining.calls.pop();
        self.inlining.depth = before.0;

        let value = value.map_err(|error| in_body(error, function))?;
        if size(&value.expr).1 > MAX_INLINED_DEPTH {
            return Err(too_complex());
        }
        if self.inlining.calls.is_empty() && value.expr.as_literal().is_some() {
            self.inlining.nodes = before.1;
        }
        Ok(value)
    }

    fn body(&mut self, function: &SqlFunction) -> Result<Typed> {
        if self.inlining.calls.len() > MAX_FUNCTION_NESTING {
            let message =
                format!("SQL functions call one another more than {MAX_FUNCTION_NESTING} deep");
            return Err(SqlError::new(SqlState::StatementTooComplex, message)
                .hint("A SQL function cannot call itself, even through another."));
        }
        let body = resolve::expression(self.context.catalog, &parse_expression(&function.body)?)?;
        let (nodes, depth) = size(&body);
        self.inlining.depth += depth;
        self.inlining.grow(nodes)?;

        let (value, returns) = (self.expr(&body, &Scope::empty())?, function.returns);
        if !can_cast(&value.sql_type.arrow_type(), returns, CastKind::Assignment) {
            let message = format!("return type mismatch in function declared to return {returns}");
            return Err(SqlError::new(SqlState::InvalidFunctionDefinition, message)
                .detail(format!("Actual return type is {}.", value.type_name())));
        }
        value.coerce(returns)
    }

    pub(crate) fn has_called_sql_function(&self) -> bool {
        self.inlining.has_begun
    }
}

impl Inlining {
    /// What a parameter stands for, if it is in the body of a function.
    pub(super) fn argument(&mut self, index: usize) -> Option<Result<Typed>> {
        let Some(argument) = self.calls.last_mut()?.get_mut(index) else {
            return Some(Err(super::no_parameter(index)));
        };
        if std::mem::replace(&mut argument.is_used, true) && argument.is_volatile {
            let feature = "a volatile argument that a SQL function uses more than once";
            let hint = "Compute the argument in a subquery in FROM, and pass its column.";
            return Some(Err(SqlError::unsupported(feature).hint(hint)));
        }
        let (value, nodes) = (argument.value.clone(), argument.nodes);
        Some(self.grow(nodes).map(|()| value))
    }

    fn grow(&mut self, nodes: usize) -> Result<()> {
        self.nodes += nodes;
        match self.nodes > MAX_INLINED_NODES || self.depth > MAX_INLINED_DEPTH {
            true => Err(too_complex()),
            false => Ok(()),
        }
    }
}

fn in_body(mut error: SqlError, function: &SqlFunction) -> SqlError {
    let name = signature(&function.name, &function.parameters);
    (error.detail).get_or_insert_with(|| format!("It is in the body of {name}."));
    if error.state == SqlState::UndefinedColumn {
        error = error.hint("A SQL function refers to its arguments as $1, $2 and so on.");
    }
    error.unplaced()
}

/// How well arguments suit a function, by PostgreSQL's rules. The fields are in order of weight.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    /// Arguments that lose nothing on their way in.
    lossless: usize,
    exact: usize,
    /// Literals with no type that are taken as strings.
    as_text: usize,
    /// Other conversions to the widest type of a kind.
    preferred: usize,
}

fn fit(function: &SqlFunction, args: &[Typed]) -> Option<Fit> {
    use SqlType::{Double, TimestampTz};
    if function.parameters.len() != args.len() {
        return None;
    }
    let mut fit = Fit::default();
    for (arg, &to) in args.iter().zip(&function.parameters) {
        let exact = !arg.is_untyped() && same_kind(arg.sql_type, to);
        let converts = arg.sql_type != SqlType::Boolean
            && can_cast(&arg.sql_type.arrow_type(), to, CastKind::Assignment);
        if !exact && !converts {
            return None;
        }
        fit.lossless += usize::from(exact || arg.is_untyped() || widens(arg.sql_type, to));
        fit.exact += usize::from(exact);
        fit.as_text += usize::from(arg.is_untyped() && Family::of(to) == Family::Text);
        fit.preferred += usize::from(!exact && matches!(to, Double | TimestampTz));
    }
    Some(fit)
}

fn widens(from: SqlType, to: SqlType) -> bool {
    use SqlType::*;
    let decimal = Decimal {
        precision: 1,
        scale: 0,
    };
    let ladders: [&[SqlType]; 3] = [
        &[SmallInt, Integer, BigInt, decimal, Real, Double],
        &[Date, Timestamp, TimestampTz],
        &[Time, TimeTz],
    ];
    ladders.iter().any(|ladder| {
        let mut above = ladder.iter().skip_while(|&&rung| !same_kind(rung, from));
        above.any(|&rung| same_kind(rung, to))
    })
}

/// The number of an expression's parts, and its depth.
fn size(expr: &Expr) -> (usize, usize) {
    let (mut nodes, mut deepest, mut waiting) = (0, 0, vec![(expr, 1)]);
    while let Some((expr, depth)) = waiting.pop() {
        (nodes, deepest) = (nodes + 1, deepest.max(depth));
        let _ = expr.apply_children(|child| {
            waiting.push((child, depth + 1));
            Ok(TreeNodeRecursion::Continue)
        });
    }
    (nodes, deepest)
}

/// Unlike [`Expr::is_volatile`], looks into subqueries.
fn is_volatile(expr: &Expr) -> bool {
    let in_plan = |plan: &LogicalPlan| Ok(plan.expressions().iter().any(is_volatile));
    let found = expr.exists(|expr| match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => subquery.subquery.exists(in_plan),
        _ => Ok(expr.is_volatile_node()),
    });
    found.unwrap_or(true)
}
