//! Values that the leader works out while it binds: settings, and the arguments of EXECUTE.

use arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::create_physical_expr;
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};
use slipher_functions::cast::{CastKind, can_cast};
use slipher_functions::{Family, digits, is_helper};
use sqlparser::ast::{self, SelectItem, SetExpr};

use super::unify::exactly;
use super::value::{TEXT, Typed};
use super::{Typer, calls, catalog, has_subquery};
use crate::resolve::names::last_part;
use crate::{BoundArguments, Context, Parameters, Settings};

const SET_CONFIG: &str = "set_config";

/// Converts the arguments of an EXECUTE to the `types` of the prepared statement's parameters.
pub fn bind_arguments(
    context: &Context,
    arguments: &[ast::Expr],
    types: &[SqlType],
) -> Result<BoundArguments> {
    let mut typer = Typer::new(context);
    let values = arguments
        .iter()
        .zip(types)
        .zip(1..)
        .map(|((expr, &to), number)| {
            let value = typer.constant(expr)?;
            if !can_cast(&value.sql_type.arrow_type(), to, CastKind::Assignment) {
                let message = format!(
                    "parameter ${number} of type {} cannot be coerced to the expected type {to}",
                    value.type_name()
                );
                return Err(SqlError::new(SqlState::DatatypeMismatch, message)
                    .hint("You will need to rewrite or cast the expression."));
            }
            let value = as_parameter(value, to)?;
            Ok((value.sql_type, evaluate(value.expr, "EXECUTE")?))
        });
    Ok(BoundArguments {
        values: values.collect::<Result<_>>()?,
        parameter_types: typer.parameter_types(),
    })
}

/// A parameter is like a literal: it is never cut or rounded to a length or a scale.
fn as_parameter(value: Typed, to: SqlType) -> Result<Typed> {
    match Family::of(to) {
        Family::Text => value.coerce(TEXT),
        Family::Decimal => {
            let value = value.beside(to)?;
            match (digits(value.sql_type), value.family()) {
                (Some((precision, scale)), _) => {
                    value.coerce(SqlType::Decimal { precision, scale })
                }
                (None, Family::Float | Family::Text) if !value.is_untyped() => {
                    match string(value, "EXECUTE")?.as_deref().map(Typed::quoted) {
                        // Digits that no DECIMAL holds are read as a float again.
                        Some(text) if text.clone().beside(to)?.family() == Family::Float => {
                            text.coerce(to)
                        }
                        text => as_parameter(text.unwrap_or_else(Typed::null), to),
                    }
                }
                (None, _) => value.coerce(to),
            }
        }
        _ => value.cast(to, CastKind::Assignment),
    }
}

/// `user` names what needs the value, in errors.
fn evaluate(expr: Expr, user: &str) -> Result<ScalarValue> {
    if let Expr::Literal(value, _) = expr {
        return Ok(value);
    }
    if has_subquery(&expr) || expr.any_column_refs() || expr.contains_outer() {
        return Err(SqlError::unsupported(format_args!(
            "an argument of {user} that is not a constant"
        )));
    }
    let expr = ExprSimplifier::new(SimplifyContext::builder().build()).simplify(expr)?;
    let (props, planning) = (ExecutionProps::new(), PhysicalPlanningContext::default());
    let expr = create_physical_expr(&expr, &DFSchema::empty(), &props, &planning)?;
    let one_row = RecordBatch::try_new_with_options(
        DFSchema::empty().inner().clone(),
        Vec::new(),
        &RecordBatchOptions::new().with_row_count(Some(1)),
    )?;
    Ok(ScalarValue::try_from_array(
        &expr.evaluate(&one_row)?.into_array(1)?,
        0,
    )?)
}

/// Since 1970. A timestamp that names no zone is in the session's.
pub fn instant_micros(context: &Context, text: &str) -> Result<i64> {
    super::clock::set(context);
    micros(Typed::quoted(text).coerce(SqlType::TimestampTz)?)
}

/// The length of an interval.
pub fn duration_micros(text: &str) -> Result<i64> {
    let epoch = Typed::new(
        lit(ScalarValue::TimestampMicrosecond(Some(0), None)),
        SqlType::Timestamp,
    );
    let interval = Typed::quoted(text).coerce(SqlType::Interval)?;
    micros(super::operators::binary(
        epoch,
        &ast::BinaryOperator::Plus,
        interval,
    )?)
}

fn micros(timestamp: Typed) -> Result<i64> {
    match evaluate(timestamp.expr, "a timestamp")? {
        ScalarValue::TimestampMicrosecond(Some(micros), _) => Ok(micros),
        _ => Err(SqlError::internal("a timestamp has no value")),
    }
}

fn string(value: Typed, user: &str) -> Result<Option<String>> {
    let value = evaluate(value.into_text()?.expr, user)?;
    Ok(value.try_as_str().flatten().map(str::to_owned))
}

fn flag(value: Typed, user: &str) -> Result<Option<bool>> {
    Ok(
        match evaluate(value.coerce(SqlType::Boolean)?.expr, user)? {
            ScalarValue::Boolean(flag) => flag,
            _ => None,
        },
    )
}

fn text(value: Option<impl Into<String>>) -> Typed {
    Typed::new(lit(ScalarValue::Utf8View(value.map(Into::into))), TEXT)
}

impl Typer<'_> {
    /// SET_CONFIG acts as it is bound, which is right only where it would run exactly once: as a
    /// whole item of a query that is nothing but its select list.
    pub(crate) fn allow_settings_in(&mut self, query: &ast::Query) {
        self.settings_allowed = match &*query.body {
            SetExpr::Select(select)
                if select.from.is_empty()
                    && (select.selection.is_none() && select.having.is_none())
                    && (query.limit_clause.is_none()
                        && query.fetch.is_none()
                        && select.top.is_none()) =>
            {
                let sets = |item: &&SelectItem| {
                    matches!(item, SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }
                        if matches!(expr, ast::Expr::Function(call) if last_part(&call.name) == SET_CONFIG))
                };
                select.projection.iter().filter(sets).count()
            }
            _ => 0,
        };
    }

    pub(super) fn builtin(&mut self, name: &str, args: Vec<Typed>) -> Result<Typed> {
        match (name, args.len(), self.context.settings) {
            _ if is_helper(name) => Err(calls::no_function(name, &args)),
            ("current_schema", 0, _) => Ok(text(self.context.catalog.current_schema())),
            ("current_setting", 1 | 2, Some(settings)) => current_setting(settings, args),
            (SET_CONFIG, 3, Some(settings)) => self.set_config(settings, args),
            (_, count, _)
                if let Some(function) = self.context.catalog.leader_function(name, count) =>
            {
                catalog::call(function, args)
            }
            _ if let Some(result) = catalog::array_function(name, &args) => result,
            (_, 0, _) => calls::session_value(self.context, name)
                .unwrap_or_else(|| calls::scalar(name, args)),
            _ => calls::scalar(name, args),
        }
    }

    fn set_config(&mut self, settings: &dyn Settings, args: Vec<Typed>) -> Result<Typed> {
        self.settings_allowed = self.settings_allowed.checked_sub(1).ok_or_else(|| {
            SqlError::unsupported("SET_CONFIG inside an expression or over rows")
                .hint("Call it by itself, as in SELECT set_config('name', 'value', false).")
        })?;
        let [name, value, local] = exactly(args)?;
        let (name, value) = (string(name, "SET_CONFIG")?, string(value, "SET_CONFIG")?);
        let local = flag(local, "SET_CONFIG")?.unwrap_or(false);
        match (self.context.parameters, name) {
            (Parameters::Declared(_), _) => Ok(text(None::<String>)),
            (Parameters::Bound(_), None) => Err(SqlError::new(
                SqlState::InvalidParameterValue,
                "SET_CONFIG needs the name of a parameter",
            )),
            (Parameters::Bound(_), Some(name)) => {
                settings.set(&name, value.as_deref(), local)?;
                Ok(text(settings.get(&name).ok()))
            }
        }
    }
}

/// Redshift's second argument is `error_if_missing`, the opposite of PostgreSQL's.
fn current_setting(settings: &dyn Settings, mut args: Vec<Typed>) -> Result<Typed> {
    const NAME: &str = "CURRENT_SETTING";
    let must_exist = match args.split_off(1).pop() {
        Some(given) => flag(given, NAME)?,
        None => Some(true),
    };
    let [name] = exactly(args)?;
    Ok(text(match (string(name, NAME)?, must_exist) {
        (Some(name), Some(true)) => Some(settings.get(&name)?),
        (Some(name), Some(false)) => settings.get(&name).ok(),
        _ => None,
    }))
}
