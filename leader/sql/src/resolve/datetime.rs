//! Rewrites the syntax that only dates, times and intervals have as plain casts and calls.

use slipher_common::{Result, SqlError, SqlState};
use slipher_functions::is_date_part;
use sqlparser::ast::{
    BinaryOperator, CastKind, DataType, DateTimeField, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArguments, Ident, Interval, IntervalFields, Value,
};

use super::expressions::{arguments_of, call_helper};
use super::names::last_part;
use crate::syntax::{call_named, number, string, take};

/// The functions that may be told how many digits of a second to give.
const CLOCKS: &[&str] = &[
    "current_time",
    "current_timestamp",
    "localtime",
    "localtimestamp",
];

pub(super) fn rewrite(expr: &mut Expr) -> Result<()> {
    match expr {
        Expr::Interval(interval) => *expr = interval_cast(interval)?,
        Expr::Cast { data_type, .. }
        | Expr::Convert {
            data_type: Some(data_type),
            ..
        } => {
            if let Some(places) = take_precision(data_type) {
                *expr = call_helper("round_seconds", [take(expr), places]);
            }
        }
        Expr::TypedString(literal) => {
            if let Some(places) = take_precision(&mut literal.data_type) {
                *expr = call_helper("round_seconds", [take(expr), places]);
            }
        }
        Expr::BinaryOp {
            left,
            op: BinaryOperator::Overlaps,
            right,
        } => match (take(left), take(right)) {
            (Expr::Tuple(left), Expr::Tuple(right)) if left.len() == 2 && right.len() == 2 => {
                *expr = call_helper("overlaps", left.into_iter().chain(right));
            }
            _ => return Err(syntax("each side of OVERLAPS must be a pair of values")),
        },
        Expr::Function(function) => {
            quote_truncated_part(function);
            let name = last_part(&function.name);
            let has_one =
                matches!(&function.args, FunctionArguments::List(list) if list.args.len() == 1);
            if let Some(name) = CLOCKS.iter().find(|&&clock| has_one && clock == name)
                && let Some(places) = arguments_of(expr, name)
            {
                *expr = call_helper("round_seconds", [call(name, [])].into_iter().chain(places));
            }
        }
        _ => {}
    }
    Ok(())
}

fn call(name: &str, args: impl IntoIterator<Item = Expr>) -> Expr {
    call_named(Ident::new(name), args)
}

fn syntax(message: &str) -> SqlError {
    SqlError::new(SqlState::SyntaxError, message)
}

fn take_precision(data_type: &mut DataType) -> Option<Expr> {
    let (DataType::Time(places, _) | DataType::Timestamp(places, _)) = data_type else {
        return None;
    };
    places.take().map(number)
}

/// DATE_TRUNC may take its part from a column, so a bare word is a part only if it names one.
fn quote_truncated_part(function: &mut Function) {
    if last_part(&function.name) == "date_trunc"
        && let FunctionArguments::List(list) = &mut function.args
        && let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(arg))) = list.args.first_mut()
        && let Expr::Identifier(word) = arg
        && word.quote_style.is_none()
        && is_date_part(&word.value)
    {
        *arg = string(word.value.clone());
    }
}

/// `INTERVAL '1 2:03' DAY TO MINUTE` is `'1 2:03'::INTERVAL DAY TO MINUTE`.
fn interval_cast(interval: &Interval) -> Result<Expr> {
    use DateTimeField as D;
    use IntervalFields as I;
    let text = match interval.value.as_ref() {
        Expr::Value(literal) => match &literal.value {
            Value::SingleQuotedString(text) | Value::Number(text, _) => Some(text.trim_ascii()),
            _ => None,
        },
        _ => None,
    };
    let mut text = text
        .ok_or_else(|| syntax("INTERVAL must be followed by a string"))?
        .to_owned();
    let fields = match (&interval.leading_field, &interval.last_field) {
        (None, _) => None,
        (Some(D::Year), None) => Some(I::Year),
        (Some(D::Month), None) | (Some(D::Year), Some(D::Month)) => Some(I::Month),
        (Some(D::Day), None) => Some(I::Day),
        (Some(D::Hour), None) | (Some(D::Day), Some(D::Hour)) => Some(I::Hour),
        (Some(D::Minute), None) | (Some(D::Day | D::Hour), Some(D::Minute)) => Some(I::Minute),
        (Some(D::Second), None) | (Some(D::Day | D::Hour), Some(D::Second)) => Some(I::Second),
        (Some(D::Minute), Some(D::Second)) => {
            if let Some((minutes, seconds)) = text.split_once(':')
                && minutes.parse::<i64>().is_ok()
                && !seconds.contains(':')
            {
                let sign = if minutes.starts_with('-') { "-" } else { "" };
                text = format!("{minutes} minute {sign}{seconds} second");
            }
            Some(I::Second)
        }
        // A unit that is no field, such as WEEK or DAYS.
        (Some(unit), None) => {
            text = format!("{text} {unit}");
            None
        }
        _ => return Err(syntax("the fields of this INTERVAL do not make a range")),
    };
    // `sqlparser` takes the lone number of `SECOND (3)` for the leading field's.
    let leading =
        (interval.leading_precision).filter(|_| interval.leading_field == Some(D::Second));
    Ok(Expr::Cast {
        kind: CastKind::Cast,
        expr: Box::new(string(text)),
        data_type: DataType::Interval {
            fields,
            precision: interval.fractional_seconds_precision.or(leading),
        },
        array: false,
        format: None,
    })
}
