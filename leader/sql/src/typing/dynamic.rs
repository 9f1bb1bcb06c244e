//! Operators and functions with a SUPER operand, whose type is known only row by row.
//!
//! The other operands become SUPER too, unless they are dates or times, which it cannot hold. Then
//! it is the SUPER operand that is cast. Each entry point yields `None` if no operand is SUPER.

use datafusion::logical_expr::{AggregateUDF, Case, Expr, Operator, binary_expr};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};
use slipher_functions::Family;
use slipher_functions::dynamic::{NAVIGATE, super_aggregate};

use super::calls::{call, no_function};
use super::operators::compare;
use super::set_calls::SetCall;
use super::unify;
use super::value::{Origin, Typed};

fn is_super(value: &Typed) -> bool {
    value.sql_type == SqlType::Super
}

/// Whether a SUPER value can hold values of this type.
pub(super) fn holds(sql_type: SqlType) -> bool {
    let family = Family::of(sql_type);
    family.is_number() || matches!(family, Family::Boolean | Family::Text | Family::Super)
}

fn is_dynamic(left: &Typed, right: &Typed) -> bool {
    (is_super(left) || is_super(right)) && holds(left.sql_type) && holds(right.sql_type)
}

/// A parameter is taken for a string, as a quoted literal is, rather than for JSON.
fn to_super(value: Typed) -> Result<Typed> {
    match value.origin {
        Origin::Parameter(_) => value.into_text()?.coerce(SqlType::Super),
        _ => value.coerce(SqlType::Super),
    }
}

/// [`unify::comparable`]: values of different dynamic types are unequal.
pub(super) fn comparable(values: &[Typed], operator: &str) -> Option<Result<Vec<Expr>>> {
    values.iter().find(|value| is_super(value))?;
    let values = values.iter().cloned();
    let Some(other) = values.clone().find(|value| !holds(value.sql_type)) else {
        return Some(
            values
                .map(|value| Ok(to_super(value)?.canonical().expr))
                .collect(),
        );
    };
    // As a DATE, a string would lose its time of day.
    let to = if other.sql_type == SqlType::Date {
        SqlType::Timestamp
    } else {
        other.sql_type
    };
    let values = values.map(|value| {
        if is_super(&value) {
            value.coerce(to)
        } else {
            Ok(value)
        }
    });
    Some(
        values
            .collect::<Result<_>>()
            .and_then(|values| unify::comparable(values, operator)),
    )
}

/// `<` and its like, which are NULL for values of different dynamic types.
pub(super) fn order(left: &Typed, op: Operator, right: &Typed) -> Option<Result<Typed>> {
    use Operator::{Gt, GtEq, Lt, LtEq};
    (is_dynamic(left, right) && matches!(op, Lt | LtEq | Gt | GtEq)).then(|| {
        let (left, right) = (to_super(left.clone())?, to_super(right.clone())?);
        let left = call("super_key", vec![left, right.clone()])?;
        Ok(Typed::boolean(binary_expr(
            left.expr,
            op,
            right.canonical().expr,
        )))
    })
}

pub(super) fn between(
    value: &Typed,
    negated: bool,
    low: &Typed,
    high: &Typed,
) -> Option<Result<Typed>> {
    [value, low, high].into_iter().any(is_super).then(|| {
        let bound = |op, bound: &Typed| compare(value.clone(), op, bound.clone());
        let within = bound(Operator::GtEq, low)?
            .expr
            .and(bound(Operator::LtEq, high)?.expr);
        Ok(Typed::boolean(if negated {
            Expr::Not(Box::new(within))
        } else {
            within
        }))
    })
}

pub(super) fn calculate(left: &Typed, op: Operator, right: &Typed) -> Option<Result<Typed>> {
    let name = match op {
        Operator::Plus => "super_add",
        Operator::Minus => "super_subtract",
        Operator::Multiply => "super_multiply",
        Operator::Divide => "super_divide",
        _ => "super_mod",
    };
    let operand = |value: &Typed| match value.origin {
        Origin::Parameter(_) => value.clone().coerce(SqlType::Double),
        _ => Ok(value.clone()),
    };
    is_dynamic(left, right).then(|| call(name, vec![operand(left)?, operand(right)?]))
}

pub(super) fn sign(value: &Typed, minus: bool) -> Option<Result<Typed>> {
    calculate(
        value,
        Operator::Multiply,
        &Typed::integer(if minus { -1 } else { 1 }),
    )
}

/// The functions that return SUPER for SUPER. Any other casts its argument to what it takes.
pub(super) fn function(name: &str, args: &[Typed]) -> Option<Result<Typed>> {
    let dynamic = || {
        let result = call(&format!("super_{name}"), args.to_vec());
        result.map_err(|_| no_function(name, args))
    };
    Some(match (name, args) {
        (NAVIGATE, [value, steps @ ..]) => navigate(value, steps),
        _ if !args.iter().any(is_super) => return None,
        ("abs" | "ceil" | "ceiling" | "floor" | "round" | "trunc", [value, ..])
            if is_super(value) =>
        {
            dynamic()
        }
        ("mod" | "greatest" | "least", _) => dynamic(),
        ("nullif", [value, other]) => nullif(value, other),
        _ => return None,
    })
}

fn navigate(value: &Typed, steps: &[Typed]) -> Result<Typed> {
    let mismatch = |message| Err(SqlError::new(SqlState::DatatypeMismatch, message));
    if !is_super(value) {
        return mismatch(format!(
            "only a SUPER value can be navigated, not type {}",
            value.type_name()
        ));
    }
    let mut args = vec![value.clone()];
    for step in steps {
        args.push(match (&step.origin, step.family()) {
            (Origin::Parameter(_), _) => to_super(step.clone().coerce(SqlType::Integer)?)?,
            (_, Family::Integer | Family::Text | Family::Super) => to_super(step.clone())?,
            _ => {
                return mismatch(format!(
                    "a subscript must be an integer or a string, not type {}",
                    step.type_name()
                ));
            }
        });
    }
    call(NAVIGATE, args)
}

fn nullif(value: &Typed, other: &Typed) -> Result<Typed> {
    let value = if value.is_untyped() {
        to_super(value.clone())?
    } else {
        value.clone()
    };
    let differs = compare(value.clone(), Operator::Eq, other.clone())?
        .expr
        .is_not_true();
    let kept = (Box::new(differs), Box::new(value.expr.clone()));
    Ok(value.with_expr(Expr::Case(Case::new(None, vec![kept], None))))
}

pub(super) fn aggregate(
    name: &str,
    args: &[Typed],
    distinct: bool,
) -> Option<Result<SetCall<AggregateUDF>>> {
    let [value] = args else { return None };
    let function = super_aggregate(name).filter(|_| is_super(value))?;
    if distinct && matches!(name, "sum" | "avg") {
        let error = SqlError::unsupported(format_args!("DISTINCT in {name} of SUPER values"));
        return Some(Err(error.hint("Cast the values to a numeric type.")));
    }
    Some(Ok(SetCall {
        function,
        args: vec![value.expr.clone()],
        distinct: false,
        result: value.with_expr(Expr::default()),
    }))
}
