//! The second half of binding: rebuilds a resolved plan with Redshift's types.
//!
//! It goes from the scans up, and matches columns by position. Beside each expression it keeps
//! what Arrow has no place for: the length of a string, the zone of a time, whether a literal
//! has a type yet, and whether a string may end in a blank. None of that is left in the plan.

mod calls;
mod catalog;
mod changes;
mod clock;
mod conditional;
mod dynamic;
mod expr;
mod functions;
mod grouping;
mod grouping_sets;
mod literal_rows;
mod moments;
mod operators;
mod recursion;
mod row_values;
mod rows;
mod session;
mod set_calls;
mod sets;
mod sort_columns;
mod strings;
mod unify;
mod unnesting;
mod value;
mod with_queries;

use std::any::Any;
use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::common::{NullEquality, ScalarValue, TableReference};
use datafusion::logical_expr::{
    Distinct, Expr, Filter, Join, JoinConstraint, JoinType, Limit, LogicalPlan, LogicalPlanBuilder,
    Projection, Sort, TableScan, lit,
};
use slipher_common::checkpoint::checkpoint;
use slipher_common::source::Relation;
use slipher_common::types::{ResultColumn, SqlType};
use slipher_common::{Result, SqlError, SqlState};
use slipher_functions::Family;
use sqlparser::ast;

pub(crate) use self::changes::Branch;
pub(crate) use self::expr::has_subquery;
use self::expr::{Scope, parameter_value};
pub use self::functions::check_function;
pub(crate) use self::functions::{check_function_name, is_builtin};
pub(crate) use self::literal_rows::LiteralRows;
use self::operators::condition;
pub(crate) use self::rows::Rows;
pub use self::session::{bind_arguments, duration_micros, instant_micros};
pub(crate) use self::value::Typed;
use self::value::{Origin, TEXT};
use crate::resolve::names::unlabelled;
use crate::resolve::pending::PendingSeries;
use crate::{BoundQuery, Context, Derived, Parameters, Series, resolve};

/// Runs `build`, and again if that inferred a parameter's type, so that every use has it.
pub(crate) fn bind(
    context: &Context,
    build: impl Fn(&mut Typer) -> Result<(Vec<ResultColumn>, Rows)>,
) -> Result<BoundQuery> {
    let mut typer = Typer::new(context);
    let mut built = build(&mut typer)?;
    let parameter_types = typer.parameter_types();
    if typer.inferred {
        typer.recursions = Default::default();
        typer.varying_queries.clear();
        built = build(&mut typer)?;
    }
    let (columns, rows) = built;
    Ok(BoundQuery {
        trailing_blanks: rows.columns.iter().map(|value| value.blanks).collect(),
        plan: rows.plan,
        columns,
        parameter_types,
        oid_parameters: typer.oid_parameters,
    })
}

pub(crate) struct Typer<'a> {
    context: &'a Context<'a>,
    parameters: Vec<Rc<OnceCell<SqlType>>>,
    /// Whether a parameter was met before its type was known.
    inferred: bool,
    oid_parameters: Vec<usize>,
    /// The scopes of the queries that the current one is a subquery of, innermost last.
    enclosing: Vec<Scope>,
    recursions: recursion::Recursions,
    varying_queries: with_queries::VaryingQueries,
    inlining: functions::Inlining,
    /// How many more calls of SET_CONFIG the statement may make.
    settings_allowed: usize,
}

impl<'a> Typer<'a> {
    pub(crate) fn new(context: &'a Context<'a>) -> Self {
        clock::set(context);
        let slot =
            |known: Option<SqlType>| Rc::new(known.map_or_else(OnceCell::new, OnceCell::from));
        let parameters = match context.parameters {
            Parameters::Declared(types) => types.iter().copied().map(slot).collect(),
            Parameters::Bound(values) => {
                values.iter().map(|(known, _)| slot(Some(*known))).collect()
            }
        };
        Self {
            context,
            parameters,
            inferred: false,
            oid_parameters: Vec::new(),
            enclosing: Vec::new(),
            recursions: Default::default(),
            varying_queries: Vec::new(),
            inlining: Default::default(),
            settings_allowed: 0,
        }
    }

    /// A parameter whose type nothing has asked for is a string.
    fn parameter_types(&self) -> Vec<SqlType> {
        let slots = self.parameters.iter();
        slots.map(|known| *known.get_or_init(|| TEXT)).collect()
    }

    fn parameter(&mut self, index: usize) -> Result<Typed> {
        if let Some(argument) = self.inlining.argument(index) {
            return argument;
        }
        if let Parameters::Bound(values) = self.context.parameters {
            let (sql_type, value) = values.get(index).ok_or_else(|| no_parameter(index))?;
            return Ok(parameter_value(*sql_type, value.clone()));
        }
        self.parameters
            .resize_with(self.parameters.len().max(index + 1), Rc::default);
        let slot = &self.parameters[index];
        self.inferred |= slot.get().is_none();
        let sql_type = slot.get().copied().unwrap_or(TEXT);
        let value = parameter_value(sql_type, ScalarValue::try_new_null(&sql_type.arrow_type())?);
        Ok(match slot.get() {
            Some(_) => value,
            None => Typed {
                origin: Origin::Parameter(Rc::clone(slot)),
                ..value
            },
        })
    }

    /// Binds an expression that has no columns to refer to.
    pub(crate) fn constant(&mut self, expr: &ast::Expr) -> Result<Typed> {
        // An INSERT may hold a great many literals, and those need no resolving.
        if let ast::Expr::Value(literal) = expr {
            match &literal.value {
                ast::Value::Number(text, _) => return Typed::number(text),
                ast::Value::SingleQuotedString(text) => return Ok(Typed::quoted(text)),
                ast::Value::Null => return Ok(Typed::null()),
                _ => {}
            }
        }
        self.expr(
            &resolve::expression(self.context.catalog, expr)?,
            &Scope::empty(),
        )
    }

    /// Recurses for every level of a plan, so it does little else.
    pub(crate) fn plan(&mut self, plan: &LogicalPlan) -> Result<Rows> {
        checkpoint();
        if let LogicalPlan::SubqueryAlias(alias) = plan
            && let Some(marker) = resolve::recursion::Marker::of(alias.alias.table())
        {
            return self.marked(marker, alias);
        }
        match (plan, plan.inputs().as_slice()) {
            (LogicalPlan::SubqueryAlias(alias), _) => self.aliased(alias),
            (LogicalPlan::Union(_), _) => self.union(plan),
            (LogicalPlan::Sort(_), [input]) => self.sort(plan, input),
            (LogicalPlan::Join(join), _) => match join.join_type {
                JoinType::LeftSemi | JoinType::LeftAnti => self.intersect_or_except(join),
                _ => self.join(join),
            },
            (_, [input]) => self
                .plan(input)
                .and_then(|rows| self.step(plan, input, rows)),
            _ => self.source(plan),
        }
    }

    fn source(&mut self, plan: &LogicalPlan) -> Result<Rows> {
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            LogicalPlan::Values(values) => self.values(values),
            LogicalPlan::EmptyRelation(_) => Ok(Rows {
                plan: plan.clone(),
                columns: Vec::new(),
            }),
            _ => Err(unexpected(plan)),
        }
    }

    /// Types an operator with one input, given that input both as resolved and as typed.
    fn step(&mut self, plan: &LogicalPlan, input: &LogicalPlan, rows: Rows) -> Result<Rows> {
        let plan = match plan {
            LogicalPlan::Projection(projection) => return self.projection(projection, rows),
            LogicalPlan::Aggregate(aggregate) if grouping_sets::applies_to(aggregate) => {
                return self.grouping_sets(aggregate, rows);
            }
            LogicalPlan::Aggregate(aggregate) => return self.aggregate(aggregate, rows),
            LogicalPlan::Window(window) => return self.window(window, rows),
            LogicalPlan::Distinct(Distinct::All(_)) => return grouping::distinct(rows),
            LogicalPlan::Filter(filter) => {
                let clause = if matches!(input, LogicalPlan::Aggregate(_)) {
                    "HAVING"
                } else {
                    "WHERE"
                };
                let predicate = condition(
                    self.expr(&filter.predicate, &Scope::of(input, &rows))?,
                    clause,
                )?;
                LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(rows.plan))?)
            }
            LogicalPlan::Sort(sort) => {
                let expr = self.sort_keys(&sort.expr, &Scope::of(input, &rows))?;
                LogicalPlan::Sort(Sort {
                    expr,
                    input: Arc::new(rows.plan),
                    fetch: None,
                })
            }
            LogicalPlan::Limit(limit) => {
                let skip = self.row_count(limit.skip.as_deref(), "OFFSET")?;
                match (skip, self.row_count(limit.fetch.as_deref(), "LIMIT")?) {
                    (None, None) => rows.plan,
                    (skip, fetch) => LogicalPlan::Limit(Limit {
                        skip,
                        fetch,
                        input: Arc::new(rows.plan),
                    }),
                }
            }
            _ => return Err(unexpected(plan)),
        };
        Ok(Rows {
            plan,
            columns: rows.columns,
        })
    }

    fn scan(&mut self, scan: &TableScan) -> Result<Rows> {
        if let Some(PendingSeries(args)) = (scan.source.as_ref() as &dyn Any).downcast_ref() {
            return self.series(args);
        }
        if let Some(Derived { query, .. }) = Derived::of(scan) {
            let columns = query
                .columns
                .iter()
                .zip(&query.trailing_blanks)
                .take(scan.projected_schema.fields().len());
            let models = columns.map(|(column, &blanks)| Typed {
                blanks,
                ..Typed::new(Expr::default(), column.sql_type).in_guise(column.guise)
            });
            return Ok(Rows::new(query.plan.clone(), &models.collect::<Vec<_>>()));
        }
        let table = Relation::of(scan).ok_or_else(|| SqlError::internal("a scan has no table"))?;
        let models = table.columns.iter().map(|column| {
            let mut model = Typed::new(Expr::default(), column.column.sql_type);
            model.blanks &= column.trailing_blanks;
            model
        });
        let name = TableReference::bare(table.name.as_str());
        let plan = match scan.table_name == name {
            true => LogicalPlan::TableScan(scan.clone()),
            false => LogicalPlanBuilder::scan(name, Arc::clone(&scan.source), None)?.build()?,
        };
        Ok(Rows::new(plan, &models.collect::<Vec<_>>()))
    }

    fn series(&mut self, args: &[Expr]) -> Result<Rows> {
        if args.iter().any(Expr::any_column_refs) {
            return Err(SqlError::unsupported(
                "a column as an argument of generate_series",
            ));
        }
        let args = self.exprs(args, &Scope::empty())?;
        let integers = args
            .iter()
            .all(|arg| arg.is_untyped() || arg.family() == Family::Integer);
        if !integers || !(2..=3).contains(&args.len()) {
            return Err(calls::no_function(Series::NAME, &args));
        }
        let bound = |arg: Typed| match arg.origin {
            Origin::Parameter(_) => constant_integer(arg.coerce(SqlType::Integer)?, Series::NAME),
            _ => constant_integer(arg, Series::NAME),
        };
        let wide = args.iter().any(|arg| arg.sql_type == SqlType::BigInt);
        let series = match args.into_iter().map(bound).collect::<Result<Vec<_>>>()?[..] {
            [_, _, Some(0)] => {
                return Err(SqlError::new(
                    SqlState::InvalidParameterValue,
                    "step size cannot equal zero",
                ));
            }
            [Some(start), Some(stop)] => Series {
                start,
                stop,
                step: 1,
            },
            [Some(start), Some(stop), Some(step)] => Series { start, stop, step },
            // With a NULL there are no rows.
            _ => Series {
                start: 1,
                stop: 0,
                step: 1,
            },
        };
        let plan = LogicalPlanBuilder::scan(Series::NAME, Arc::new(series), None)?.build()?;
        let mut rows = Rows::new(plan, [&Typed::new(Expr::default(), series.sql_type())]);
        // The type follows the arguments' types, so that a parameter's value cannot change it.
        if wide {
            let widened = rows
                .columns
                .into_iter()
                .map(|column| column.coerce(SqlType::BigInt));
            rows.columns = widened.collect::<Result<_>>()?;
        }
        Ok(rows)
    }

    fn projection(&mut self, projection: &Projection, rows: Rows) -> Result<Rows> {
        let columns = self.exprs(&projection.expr, &Scope::of(&projection.input, &rows))?;
        let needless = match (&*projection.input, &rows.plan) {
            // The columns that USING merges wait until they are used, to leave joins side by side.
            (LogicalPlan::Join(join), _) if join.join_constraint == JoinConstraint::Using => true,
            (
                _,
                LogicalPlan::Projection(_)
                | LogicalPlan::SubqueryAlias(_)
                | LogicalPlan::Sort(_)
                | LogicalPlan::Limit(_),
            ) => rows.yields(&columns),
            _ => false,
        };
        match needless {
            true => Ok(Rows {
                plan: rows.plan,
                columns,
            }),
            false => rows.project(
                columns,
                projection
                    .schema
                    .fields()
                    .iter()
                    .map(|field| unlabelled(field.name())),
            ),
        }
    }

    fn join(&mut self, join: &Join) -> Result<Rows> {
        if let Some(items) = resolve::unnesting::PendingItems::of(&join.right) {
            return self.unnest(join, items);
        }
        let (left, right) = (self.plan(&join.left)?, self.plan(&join.right)?);
        self.join_rows(join, left, right)
    }

    fn join_rows(&mut self, join: &Join, left: Rows, right: Rows) -> Result<Rows> {
        let mut typed = Join::try_new(
            Arc::new(left.plan),
            Arc::new(right.plan),
            Vec::new(),
            None,
            join.join_type,
            JoinConstraint::On,
            NullEquality::NullEqualsNothing,
            false,
        )?;
        let mut columns = left.columns;
        columns.extend(right.columns);
        let scope = Scope {
            resolved: Arc::clone(&join.schema),
            columns,
            typed: Arc::clone(&typed.schema),
        };
        if let Some(filter) = &join.filter {
            typed.filter = Some(condition(self.expr(filter, &scope)?, "JOIN/ON")?);
        }
        Ok(Rows {
            plan: LogicalPlan::Join(typed),
            columns: scope.columns,
        })
    }

    /// `None` for NULL, which is as if the clause were not there.
    fn row_count(&mut self, count: Option<&Expr>, clause: &str) -> Result<Option<Box<Expr>>> {
        let Some(count) = count else {
            return Ok(None);
        };
        match constant_integer(self.expr(count, &Scope::empty())?, clause)? {
            Some(..0) => Err(SqlError::new(
                SqlState::InvalidRowCountInLimitClause,
                format!("{clause} must not be negative"),
            )),
            count => Ok(count.map(|count| Box::new(lit(count)))),
        }
    }
}

fn no_parameter(index: usize) -> SqlError {
    let message = format!("there is no parameter ${}", index + 1);
    SqlError::new(SqlState::UndefinedParameter, message)
}

fn constant_integer(value: Typed, user: &str) -> Result<Option<i64>> {
    match value
        .cast(
            SqlType::BigInt,
            slipher_functions::cast::CastKind::Assignment,
        )?
        .expr
    {
        Expr::Literal(ScalarValue::Int64(number), _) => Ok(number),
        _ => Err(SqlError::unsupported(format_args!(
            "an argument of {user} that is not a constant"
        ))),
    }
}

fn unexpected(plan: &LogicalPlan) -> SqlError {
    SqlError::internal(format_args!("cannot type the operator {}", plan.display()))
}
