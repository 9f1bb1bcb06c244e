//! Unary and binary operators, and LIKE.

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Like, Operator, binary_expr, lit};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};
use slipher_functions::Family;
use slipher_functions::arithmetic::{arithmetic, negate, result_type};
use slipher_functions::with_backslash_escapes;
use sqlparser::ast::BinaryOperator;

use super::strings::{concatenate, like_operands, matches};
use super::unify::{self, comparable_pair, exactly, no_operator};
use super::value::{TEXT, Typed};
use super::{calls, clock};

pub(super) fn binary(left: Typed, op: &BinaryOperator, right: Typed) -> Result<Typed> {
    use BinaryOperator as B;
    use Operator as O;
    let strings = left.family() == Family::Text && right.family() == Family::Text;
    let texts = strings
        && [&left, &right]
            .iter()
            .any(|side| side.field().data_type().is_string());
    let bytes = left.family() == Family::Bytes || right.family() == Family::Bytes;
    match op {
        B::And => logical(left, O::And, right),
        B::Or => logical(left, O::Or, right),
        B::Eq => compare(left, O::Eq, right),
        B::NotEq => compare(left, O::NotEq, right),
        B::Lt => compare(left, O::Lt, right),
        B::LtEq => compare(left, O::LtEq, right),
        B::Gt => compare(left, O::Gt, right),
        B::GtEq => compare(left, O::GtEq, right),
        B::Plus if texts || bytes => concatenate(left, right),
        B::StringConcat => concatenate(left, right),
        B::Plus => calculate(left, O::Plus, right),
        B::Minus => calculate(left, O::Minus, right),
        B::Multiply => calculate(left, O::Multiply, right),
        B::Divide => calculate(left, O::Divide, right),
        B::Modulo => calculate(left, O::Modulo, right),
        // `sqlparser` calls `^` an exclusive or.
        B::BitwiseXor => calls::scalar("power", vec![left, right]),
        B::BitwiseAnd if bytes => calls::call("varbyte_and", vec![left, right]),
        B::BitwiseOr if bytes => calls::call("varbyte_or", vec![left, right]),
        B::PGBitwiseXor if bytes => calls::call("varbyte_xor", vec![left, right]),
        B::BitwiseAnd => bitwise(left, O::BitwiseAnd, right),
        B::BitwiseOr => bitwise(left, O::BitwiseOr, right),
        B::PGBitwiseXor => bitwise(left, O::BitwiseXor, right),
        B::PGBitwiseShiftLeft | B::PGBitwiseShiftRight => shift(left, op, right),
        B::PGRegexMatch | B::PGRegexIMatch | B::PGRegexNotMatch | B::PGRegexNotIMatch => {
            let negated = matches!(op, B::PGRegexNotMatch | B::PGRegexNotIMatch);
            let any_case = matches!(op, B::PGRegexIMatch | B::PGRegexNotIMatch);
            matches(left, right, negated, any_case)
        }
        B::PGLikeMatch | B::PGILikeMatch | B::PGNotLikeMatch | B::PGNotILikeMatch => {
            let negated = matches!(op, B::PGNotLikeMatch | B::PGNotILikeMatch);
            like(
                left,
                right,
                None,
                negated,
                matches!(op, B::PGILikeMatch | B::PGNotILikeMatch),
            )
        }
        other => Err(SqlError::unsupported(format_args!("the operator {other}"))),
    }
}

/// A value where `clause` needs true or false.
pub(super) fn condition(value: Typed, clause: &str) -> Result<Expr> {
    if !value.is_untyped()
        && !matches!(
            value.family(),
            Family::Boolean | Family::Integer | Family::Super
        )
    {
        let message = format!(
            "argument of {clause} must be type boolean, not type {}",
            value.type_name()
        );
        return Err(SqlError::new(SqlState::DatatypeMismatch, message));
    }
    Ok(value.coerce(SqlType::Boolean)?.expr)
}

fn logical(left: Typed, op: Operator, right: Typed) -> Result<Typed> {
    let name = if op == Operator::And { "AND" } else { "OR" };
    Ok(Typed::boolean(binary_expr(
        condition(left, name)?,
        op,
        condition(right, name)?,
    )))
}

pub(super) fn compare(left: Typed, op: Operator, right: Typed) -> Result<Typed> {
    if let Some(result) = super::dynamic::order(&left, op, &right) {
        return result;
    }
    let left = clock::date_bound(&right, op.swap().unwrap_or(op), left);
    let right = clock::date_bound(&left, op, right);
    let (left, right) = comparable_pair(left, &op.to_string(), right)?;
    Ok(Typed::boolean(binary_expr(left, op, right)))
}

pub(super) fn sign(value: Typed, minus: bool) -> Result<Typed> {
    if let Some(result) = super::dynamic::sign(&value, minus) {
        return result;
    }
    let value = match value.is_untyped() {
        true => value.coerce(SqlType::Integer)?,
        false => value,
    };
    if minus {
        return Typed::call(vec![value], |args| {
            args.into_iter().map(negate).next().unwrap_or_default()
        });
    }
    match value.family().is_number() || value.family() == Family::Interval {
        true => Ok(value),
        false => Err(no_operator("", "+", &value.type_name())),
    }
}

fn calculate(left: Typed, op: Operator, right: Typed) -> Result<Typed> {
    if let Some(result) = super::dynamic::calculate(&left, op, &right) {
        return result;
    }
    let exists = |left: SqlType, right: SqlType| {
        result_type(op, &left.arrow_type(), &right.arrow_type()).is_ok()
    };
    let left = read_string(left, op, &right)?;
    let right = read_string(right, op, &left)?;
    let (left, right) = match (left.is_untyped(), right.is_untyped()) {
        (false, false) => (left, right),
        (true, true) => (
            left.coerce(SqlType::Integer)?,
            right.coerce(SqlType::Integer)?,
        ),
        (true, false) => (
            guess(left, right.sql_type, |guess| exists(guess, right.sql_type))?,
            right,
        ),
        (false, true) => {
            let right = guess(right, left.sql_type, |guess| exists(left.sql_type, guess))?;
            (left, right)
        }
    };
    if let Some(result) = clock::calculate(&left, op, &right) {
        return result;
    }
    let zoned = left.sql_type == SqlType::TimeTz || right.sql_type == SqlType::TimeTz;
    let mut result = Typed::call(vec![left, right], |args| {
        args.into_iter()
            .reduce(|left, right| arithmetic(op, left, right))
            .unwrap_or_default()
    })?;
    if zoned && result.sql_type == SqlType::Time {
        result.sql_type = SqlType::TimeTz;
    }
    if zoned && result.sql_type == SqlType::Timestamp {
        return calls::call("timezone", vec![Typed::text("UTC"), result]);
    }
    Ok(result)
}

/// Gives a string that is no literal the type that `op` has use for beside `other`.
fn read_string(operand: Typed, op: Operator, other: &Typed) -> Result<Typed> {
    if operand.is_untyped() || operand.family() != Family::Text {
        return Ok(operand);
    }
    let to = match (other.family(), op) {
        (Family::Integer, _) if other.sql_type == SqlType::SmallInt => SqlType::Integer,
        (Family::Integer, _)
        | (Family::Date | Family::Time | Family::Timestamp, Operator::Minus) => other.sql_type,
        (Family::Interval, Operator::Plus | Operator::Minus) => SqlType::Timestamp,
        (Family::Decimal | Family::Float | Family::Text | Family::Interval, _) => SqlType::Double,
        _ => return Ok(operand),
    };
    operand.coerce(to)
}

/// Gives an untyped operand the other's type or, where that will not do, a type that goes with it:
/// in `d - '7'` it is days, and in `t + '1 hour'` an interval.
fn guess(operand: Typed, other: SqlType, usable: impl Fn(SqlType) -> bool) -> Result<Typed> {
    let operand = operand.beside(other)?;
    if !operand.is_untyped() {
        return Ok(operand);
    }
    let guesses: &[SqlType] = match Family::of(other) {
        Family::Date => &[other, SqlType::Integer, SqlType::Interval],
        Family::Time | Family::Timestamp | Family::Interval => {
            &[other, SqlType::Interval, SqlType::Double]
        }
        _ => &[other],
    };
    let mut first_error = None;
    for &guess in guesses.iter().filter(|&&guess| usable(guess)) {
        match operand.clone().coerce(guess) {
            Ok(value) => return Ok(value),
            Err(error) => drop(first_error.get_or_insert(error)),
        }
    }
    first_error.map_or(Ok(operand), Err)
}

fn bitwise(left: Typed, op: Operator, right: Typed) -> Result<Typed> {
    let integer = |value: &Typed| value.family() == Family::Integer;
    let accepts =
        |value: &Typed, other: &Typed| integer(value) || (value.is_untyped() && integer(other));
    if !accepts(&left, &right) || !accepts(&right, &left) {
        let symbol = if op == Operator::BitwiseXor {
            "#".to_owned()
        } else {
            op.to_string()
        };
        return Err(no_operator(&left.type_name(), &symbol, &right.type_name()));
    }
    let [left, right] = exactly(unify::results(vec![left, right], "operand")?)?;
    if op == Operator::BitwiseXor {
        return calls::call("integer_xor", vec![left, right]);
    }
    Ok(Typed::new(
        binary_expr(left.expr, op, right.expr),
        left.sql_type,
    ))
}

fn shift(left: Typed, op: &BinaryOperator, right: Typed) -> Result<Typed> {
    let accepts = |value: &Typed| value.family() == Family::Integer || value.is_untyped();
    if !accepts(&left) || !accepts(&right) {
        return Err(no_operator(
            &left.type_name(),
            &op.to_string(),
            &right.type_name(),
        ));
    }
    let left = sign(left, false)?;
    match op {
        BinaryOperator::PGBitwiseShiftLeft => calls::scalar("shift_left", vec![left, right]),
        _ => calls::scalar("shift_right", vec![left, right]),
    }
}

/// `~`, which flips every bit.
pub(super) fn complement(value: Typed) -> Result<Typed> {
    match value.family() {
        Family::Bytes => calls::call("varbyte_not", vec![value]),
        family if family == Family::Integer || value.is_untyped() => {
            let ones = Typed::new(lit(-1_i16), SqlType::SmallInt);
            bitwise(sign(value, false)?, Operator::BitwiseXor, ones)
        }
        _ => Err(no_operator("", "~", &value.type_name())),
    }
}

pub(super) fn like(
    value: Typed,
    pattern: Typed,
    escape: Option<char>,
    negated: bool,
    any_case: bool,
) -> Result<Typed> {
    let pattern = match (pattern.into_text()?.expr, escape.unwrap_or('\\')) {
        (Expr::Literal(ScalarValue::Utf8View(Some(text)), _), escape) => {
            Typed::text(&with_backslash_escapes(&text, escape)?).expr
        }
        (pattern, '\\') => pattern,
        (pattern, escape) => {
            calls::call(
                "like_escape",
                vec![Typed::new(pattern, TEXT), Typed::text(&escape.to_string())],
            )?
            .expr
        }
    };
    let (value, pattern, any_case) = like_operands(value, Typed::new(pattern, TEXT), any_case)?;
    let like = Like::new(
        negated,
        Box::new(value.expr),
        Box::new(pattern.expr),
        None,
        any_case,
    );
    Ok(Typed::boolean(Expr::Like(like)))
}
