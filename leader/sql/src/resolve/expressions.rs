//! Rewrites expressions as calls of pending operations.
//!
//! What `SqlToRel` plans without looking at types stays as it is: CASE, IN, BETWEEN, LIKE, IS,
//! subqueries and plain literals.

use std::collections::HashMap;

use slipher_common::text::parse::excerpt;
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast::{
    BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident, UnaryOperator, Value,
};

use super::names::{last_part, trim_function};
use super::pending::Op;
use super::prepare::refuse;
use super::windows;
use crate::data_type::{CatalogType, sql_type};
use crate::limits::MAX_PARAMETERS;
use crate::statement::TableName;
use crate::syntax::{call_named, number, string, take};

/// Functions that may be called without parentheses, and that `sqlparser` takes for columns.
const BARE_FUNCTIONS: &[&str] = &[
    "current_catalog",
    "current_schema",
    "current_user",
    "current_user_id",
    "session_user",
    "sysdate",
    "user",
];

/// Functions whose first argument is a datepart, which needs no quotes.
const DATEPART_FUNCTIONS: &[&str] = &[
    "date_add",
    "date_diff",
    "date_part",
    "dateadd",
    "datediff",
    "datepart",
    "pgdate_part",
];

/// Begins the name in a call of a helper. No statement can hold it.
const HELPER_MARK: char = '\0';

pub(super) fn call_helper(name: &str, args: impl IntoIterator<Item = Expr>) -> Expr {
    call_named(Ident::new(format!("{HELPER_MARK}{name}")), args)
}

/// Takes the arguments out of `expr`, if it is a call of `name`.
pub(super) fn arguments_of(expr: &mut Expr, name: &str) -> Option<Vec<Expr>> {
    match expr {
        Expr::Function(Function {
            name: called,
            args: FunctionArguments::List(list),
            ..
        }) if last_part(called) == name => {
            let args = list.args.iter_mut().map(|arg| match arg {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => Some(arg),
                _ => None,
            });
            let args: Vec<_> = args.collect::<Option<_>>()?;
            Some(args.into_iter().map(take).collect())
        }
        _ => None,
    }
}

/// The part of the work that needs an expression's operands as they were written.
pub(super) fn before_operands(expr: &mut Expr) -> Result<()> {
    let feature = match expr {
        Expr::Identifier(name) if name.quote_style.is_none() => {
            if BARE_FUNCTIONS.contains(&name.value.as_str()) {
                *expr = call_named(name.clone(), []);
            } else if name.value == "default" {
                let message = "DEFAULT is allowed only as a whole value of an INSERT";
                return Err(SqlError::new(SqlState::SyntaxError, message));
            }
            return Ok(());
        }
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr: operand,
        } => {
            // The sign belongs to the literal, or the least INTEGER would be a BIGINT.
            if let Expr::Value(literal) = &**operand
                && let Value::Number(digits, _) = &literal.value
            {
                *expr = number(format!("-{digits}"));
            }
            return Ok(());
        }
        Expr::Function(function) if last_part(&function.name) == "collate" => {
            let args = arguments_of(expr, "collate").unwrap_or_default();
            let Ok([value, Expr::Value(name)]) = <[Expr; 2]>::try_from(args) else {
                let message = "COLLATE takes a string and the quoted name of a collation";
                return Err(SqlError::new(SqlState::SyntaxError, message));
            };
            *expr = Expr::Nested(Box::new(value));
            return check_collation(&name.into_string().unwrap_or_default());
        }
        Expr::Function(function) => return check_call(function),
        Expr::Cast {
            kind: CastKind::SafeCast,
            ..
        } => "SAFE_CAST",
        Expr::Convert { is_try: true, .. } => "TRY_CONVERT",
        Expr::Cast {
            format: Some(_), ..
        }
        | Expr::Cast { array: true, .. } => "CAST with FORMAT or ARRAY",
        Expr::Convert { styles, .. } if !styles.is_empty() => "CONVERT with a style",
        Expr::AnyOp { right, .. } | Expr::AllOp { right, .. }
            if !matches!(**right, Expr::Subquery(_)) =>
        {
            "this comparison with ANY or ALL of an array"
        }
        Expr::Like { any: true, .. } | Expr::ILike { any: true, .. } => "LIKE ANY",
        Expr::Collate { collation, .. } => return check_collation(last_part(collation)),
        Expr::Tuple(_) => "a row value outside a comparison with rows or IN",
        Expr::Array(_) => "an array",
        Expr::CompoundFieldAccess { .. } => return super::paths::plain_steps(expr),
        Expr::OuterJoin(_) => "the outer join operator (+)",
        _ => return Ok(()),
    };
    Err(SqlError::unsupported(feature))
}

/// Every string is compared by its bytes, so a collation that says so changes nothing.
fn check_collation(name: &str) -> Result<()> {
    match name.to_ascii_uppercase().as_str() {
        "CASE_SENSITIVE" | "CS" | "DEFAULT" | "C" => Ok(()),
        other => Err(SqlError::unsupported(format_args!("COLLATE {other}"))),
    }
}

fn check_call(function: &mut Function) -> Result<()> {
    refuse(&[
        (
            function.parameters != FunctionArguments::None,
            "a second list of arguments",
        ),
        (
            matches!(function.args, FunctionArguments::Subquery(_)),
            "an array",
        ),
    ])?;
    function.over.iter().try_for_each(windows::check)?;
    let name = last_part(&function.name);
    let FunctionArguments::List(list) = &mut function.args else {
        return Ok(());
    };
    let is_known = |clause: &_| {
        use FunctionArgumentClause::{IgnoreOrRespectNulls, OrderBy};
        matches!(clause, IgnoreOrRespectNulls(_) | OrderBy(_))
    };
    refuse(&[(
        !list.clauses.iter().all(is_known),
        "a clause such as LIMIT among a function's arguments",
    )])?;
    for (position, arg) in list.args.iter_mut().enumerate() {
        match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => {
                if let (0, Expr::Identifier(part)) = (position, &arg)
                    && DATEPART_FUNCTIONS.contains(&name)
                {
                    *arg = string(part.value.clone());
                }
            }
            FunctionArg::Unnamed(star @ FunctionArgExpr::Wildcard)
                if matches!(name, "count" | "approximate count")
                    && list.duplicate_treatment.is_none() =>
            {
                *star = FunctionArgExpr::Expr(number(1));
            }
            FunctionArg::Unnamed(_) => {
                return Err(SqlError::unsupported(
                    "* as an argument, other than in count(*),",
                ));
            }
            _ => return Err(SqlError::unsupported("a named argument")),
        }
    }
    Ok(())
}

/// The operations that the rewritten tree calls, by the names that it calls them.
#[derive(Default)]
pub(super) struct Calls(pub(super) HashMap<String, Op>);

impl Calls {
    fn name(&mut self, op: Op) -> Ident {
        let name = op.name();
        self.0.insert(name.clone(), op);
        Ident::with_quote('"', name)
    }

    pub(super) fn call(&mut self, op: Op, args: impl IntoIterator<Item = Expr>) -> Expr {
        call_named(self.name(op), args)
    }

    fn function(&mut self, name: &str, args: impl IntoIterator<Item = Expr>) -> Expr {
        self.call(Op::Function(name.to_owned()), args)
    }

    pub(super) fn hide(&mut self, expr: &mut Expr) {
        *expr = self.call(Op::Opaque, [take(expr)]);
    }

    /// Rewrites an expression whose operands have been rewritten.
    pub(super) fn lower(&mut self, expr: Expr) -> Result<Expr> {
        const PLAIN: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        Ok(match expr {
            Expr::Nested(inner) | Expr::Collate { expr: inner, .. } => *inner,
            Expr::Value(literal) => self.literal(literal.value)?,
            Expr::JsonAccess { value, path } => super::paths::navigation(self, *value, path),
            Expr::TypedString(literal) => self.call(
                Op::Cast(sql_type(&literal.data_type)?),
                [Expr::Value(literal.value)],
            ),
            Expr::Cast {
                kind: CastKind::TryCast,
                expr,
                data_type,
                ..
            } => self.call(Op::TryCast(sql_type(&data_type)?), [*expr]),
            Expr::Cast {
                expr, data_type, ..
            } if let Some(to) = CatalogType::of(&data_type) => {
                self.call(Op::CatalogCast(to), [*expr])
            }
            Expr::Cast {
                expr, data_type, ..
            }
            | Expr::Convert {
                expr,
                data_type: Some(data_type),
                ..
            } => self.call(Op::Cast(sql_type(&data_type)?), [*expr]),
            Expr::AtTimeZone {
                timestamp,
                time_zone,
            } => self.function("timezone", [*time_zone, *timestamp]),
            Expr::UnaryOp {
                op: UnaryOperator::Plus,
                expr,
            } => self.call(Op::Plus, [*expr]),
            Expr::UnaryOp {
                op: UnaryOperator::Minus,
                expr,
            } => self.call(Op::Minus, [*expr]),
            Expr::UnaryOp {
                op: UnaryOperator::Not,
                expr,
            } => self.call(Op::Not, [*expr]),
            Expr::UnaryOp { op, expr } => match op {
                UnaryOperator::PGAbs => self.function("abs", [*expr]),
                UnaryOperator::PGSquareRoot => self.function("sqrt", [*expr]),
                UnaryOperator::PGCubeRoot => self.function("cbrt", [*expr]),
                UnaryOperator::BitwiseNot => self.call(Op::Complement, [*expr]),
                _ => return Err(SqlError::unsupported(format_args!("the operator {op}"))),
            },
            Expr::SimilarTo {
                negated,
                expr,
                pattern,
                escape_char,
            } => {
                let escape = escape_char.map_or_else(|| string("\\"), Expr::Value);
                let regex = self.call(Op::Helper("similar_escape".to_owned()), [*pattern, escape]);
                let op = match negated {
                    true => BinaryOperator::PGRegexNotMatch,
                    false => BinaryOperator::PGRegexMatch,
                };
                self.call(Op::Binary(op), [*expr, regex])
            }
            Expr::IsDistinctFrom(left, right) => {
                self.call(Op::DistinctFrom { negated: false }, [*left, *right])
            }
            Expr::IsNotDistinctFrom(left, right) => {
                self.call(Op::DistinctFrom { negated: true }, [*left, *right])
            }
            Expr::AnyOp {
                left,
                compare_op: BinaryOperator::Eq,
                right,
                ..
            } => in_subquery(left, *right, false)?,
            Expr::AllOp {
                left,
                compare_op: BinaryOperator::NotEq,
                right,
            } => in_subquery(left, *right, true)?,
            Expr::Extract { field, expr, .. } => {
                let part = field.to_string().trim_matches('\'').to_lowercase();
                self.function("extract", [string(part), *expr])
            }
            Expr::Ceil { expr, field } if field == PLAIN => self.function("ceil", [*expr]),
            Expr::Floor { expr, field } if field == PLAIN => self.function("floor", [*expr]),
            Expr::Position { expr, r#in } => self.function("strpos", [*r#in, *expr]),
            Expr::Substring {
                expr,
                substring_from,
                substring_for,
                ..
            } => {
                let start = substring_from.map_or_else(|| number(1), |start| *start);
                self.function(
                    "substring",
                    [*expr, start]
                        .into_iter()
                        .chain(substring_for.map(|length| *length)),
                )
            }
            Expr::Trim {
                trim_where,
                trim_what,
                expr,
                trim_characters,
            } => {
                let characters = trim_what
                    .map(|what| *what)
                    .into_iter()
                    .chain(trim_characters.unwrap_or_default());
                self.function(
                    trim_function(trim_where),
                    [*expr].into_iter().chain(characters),
                )
            }
            // Identifiers are in lower case, so only an earlier rewrite can have made this call.
            Expr::Function(ref function) if self.0.contains_key(last_part(&function.name)) => expr,
            Expr::Function(mut function) => {
                windows::mark_sort_keys(&mut function, self)?;
                function.name = self.name(classify(&function)?).into();
                Expr::Function(function)
            }
            Expr::BinaryOp { .. }
            | Expr::Case { .. }
            | Expr::InList { .. }
            | Expr::Between { .. }
            | Expr::Like { .. }
            | Expr::ILike { .. }
            | Expr::IsNull(_)
            | Expr::IsNotNull(_)
            | Expr::IsTrue(_)
            | Expr::IsNotTrue(_)
            | Expr::IsFalse(_)
            | Expr::IsNotFalse(_)
            | Expr::IsUnknown(_)
            | Expr::IsNotUnknown(_)
            | Expr::Subquery(_)
            | Expr::Exists { .. }
            | Expr::InSubquery { .. }
            | Expr::AnyOp { .. }
            | Expr::AllOp { .. } => expr,
            Expr::Overlay { .. } => return Err(SqlError::unsupported("OVERLAY")),
            Expr::RLike { .. } => return Err(SqlError::unsupported("RLIKE")),
            _ => return Err(SqlError::unsupported("this kind of expression")),
        })
    }

    fn literal(&mut self, value: Value) -> Result<Expr> {
        Ok(match value {
            Value::Number(text, _) if text.parse::<i64>().is_err() => {
                self.call(Op::Number(text), [])
            }
            Value::Placeholder(name) => match name.strip_prefix('$').map(str::parse) {
                Some(Ok(number @ 1..=MAX_PARAMETERS)) => self.call(Op::Parameter(number - 1), []),
                _ => {
                    let message = format!("there is no parameter {}", excerpt(name.as_bytes()));
                    return Err(SqlError::new(SqlState::UndefinedParameter, message));
                }
            },
            Value::Number(..) | Value::SingleQuotedString(_) | Value::Boolean(_) | Value::Null => {
                Expr::value(value)
            }
            _ => {
                return Err(SqlError::unsupported(
                    "a bit, hexadecimal or Unicode string literal",
                ));
            }
        })
    }
}

fn in_subquery(expr: Box<Expr>, right: Expr, negated: bool) -> Result<Expr> {
    match right {
        Expr::Subquery(subquery) => Ok(Expr::InSubquery {
            expr,
            subquery,
            negated,
        }),
        _ => Err(SqlError::internal("ANY or ALL without a subquery")),
    }
}

fn classify(function: &Function) -> Result<Op> {
    let name = last_part(&function.name).to_owned();
    let parts = function.name.0.iter().rev().skip(1);
    let mut qualifiers = parts.filter_map(|part| Some(part.as_ident()?.value.clone()));
    let schema = qualifiers.next().filter(|schema| schema != "pg_catalog");
    let (distinct, clauses) = match &function.args {
        FunctionArguments::List(list) => {
            (list.duplicate_treatment.is_some(), !list.clauses.is_empty())
        }
        _ => (false, false),
    };
    let misuse = |message| Err(SqlError::new(SqlState::WrongObjectType, message));
    if schema.is_some() {
        if distinct || clauses || function.over.is_some() || function.filter.is_some() {
            return misuse(format!(
                "function {} is not an aggregate or window function",
                function.name
            ));
        }
        Ok(Op::QualifiedFunction(TableName {
            database: qualifiers.next(),
            schema,
            table: name,
        }))
    } else if let Some(helper) = name.strip_prefix(HELPER_MARK) {
        Ok(Op::Helper(helper.to_owned()))
    } else if function.over.is_some() {
        Ok(Op::Window(name))
    } else if slipher_functions::window_function(&name).is_some() {
        misuse(format!("window function {name} requires an OVER clause"))
    } else if clauses || function.null_treatment.is_some() {
        misuse(format!("{name} cannot take IGNORE NULLS or RESPECT NULLS"))
    } else if matches!(&*name, "grouping" | "grouping_id") && !distinct && function.filter.is_none()
    {
        Ok(Op::Grouping)
    } else if slipher_functions::aggregate_function(&name).is_some() {
        Ok(Op::Aggregate(name))
    } else if distinct || function.filter.is_some() {
        misuse(format!(
            "DISTINCT or FILTER specified, but {name} is not an aggregate function"
        ))
    } else {
        Ok(Op::Function(name))
    }
}
