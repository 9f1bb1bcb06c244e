//! What depends on the session's time zone and on the present moment.
//!
//! Both go into the plan as literals. Any two values that meet may call for a cast that needs
//! them, so rather than pass through every type rule they wait in a thread-local: each
//! [`super::Typer`] sets it, and binds its statement without leaving the thread.

use std::cell::Cell;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator, ScalarUDF, lit};
use slipher_common::text::parse;
use slipher_common::types::{MICROS_PER_DAY, SqlType, UTC};
use slipher_common::zone::Zone;
use slipher_common::{Result, SqlError};
use slipher_functions::{Family, parameter_types};
use sqlparser::ast::BinaryOperator;

use super::calls::call;
use super::operators::{binary, sign};
use super::value::{Origin, Typed};
use crate::Context;

thread_local! {
    /// The session's zone, and when its transaction began.
    static CLOCK: Cell<(Zone, i64)> = const { Cell::new((Zone::UTC, 0)) };
}

pub(super) fn set(context: &Context) {
    CLOCK.set((context.zone, context.transaction_start_micros));
}

fn zone() -> Zone {
    CLOCK.get().0
}

fn zone_name() -> Typed {
    Typed::text(&zone().to_string())
}

pub(super) fn instant(micros: i64) -> Typed {
    let value = ScalarValue::TimestampMicrosecond(Some(micros), Some(UTC.into()));
    Typed::new(lit(value), SqlType::TimestampTz)
}

/// When the transaction began.
pub(super) fn now() -> Typed {
    instant(CLOCK.get().1)
}

fn text_of(value: &Typed) -> Option<&str> {
    value.expr.as_literal()?.try_as_str()?
}

/// The value of `'now'`, `'today'`, `'tomorrow'` or `'yesterday'`.
fn relative(value: &Typed) -> Option<Result<Typed>> {
    let word = text_of(value)?.trim_ascii();
    if word.eq_ignore_ascii_case("now") {
        return Some(Ok(now()));
    }
    let mut days = (-1..).zip(["yesterday", "today", "tomorrow"]);
    let (days, _) = days.find(|(_, name)| word.eq_ignore_ascii_case(name))?;
    let plus = BinaryOperator::Plus;
    let today = now().coerce(SqlType::Date);
    Some(today.and_then(|today| binary(today, &plus, Typed::integer(days))))
}

/// Does the part of a cast that depends on the clock. What is left of it does not.
pub(super) fn begin_cast(value: Typed, to: SqlType) -> Result<Typed> {
    use Family as F;
    use SqlType::{Date, Time, TimeTz, Timestamp, TimestampTz};
    if matches!(Family::of(to), F::Date | F::Time | F::Timestamp)
        && let Some(moment) = relative(&value)
    {
        return moment?.coerce(to);
    }
    // A time of day has no date, so it takes the offset of the present.
    let offset = || zone().offset_at(CLOCK.get().1);
    match (value.sql_type, to) {
        _ if zone() == Zone::UTC => Ok(value),
        (TimestampTz, Date | Time | Timestamp) => call("timezone", vec![zone_name(), value]),
        (Date | Timestamp, TimestampTz) => call("timezone", vec![zone_name(), value]),
        (TimestampTz, _) if Family::of(to) == F::Text => {
            call("timestamptz_out", vec![value, zone_name()])
        }
        (_, TimestampTz) if value.family() == F::Text => match text_of(&value) {
            Some(text) if value.is_untyped() => {
                Ok(instant(parse::timestamptz(text.as_bytes(), zone())?))
            }
            _ => call("timestamptz_in", vec![value, zone_name()]),
        },
        (Timestamp, TimeTz) => value.coerce(TimestampTz),
        (Time, TimeTz) => {
            let offset = Typed::quoted(&offset().to_string()).coerce(SqlType::Interval)?;
            binary(value, &BinaryOperator::Minus, offset)
        }
        (_, TimeTz) if value.family() == F::Text => {
            if let Some(text) = text_of(&value).filter(|_| value.is_untyped()) {
                parse::timetz(text.as_bytes(), offset())?;
            }
            call("timetz_in", vec![value, Typed::integer(offset())])
        }
        _ => Ok(value),
    }
}

/// The sum or the difference, if one operand is a TIMESTAMPTZ and the zone bears on it.
pub(super) fn calculate(left: &Typed, op: Operator, right: &Typed) -> Option<Result<Typed>> {
    use SqlType::{Date, Interval, Timestamp, TimestampTz};
    let add = |at: &Typed, span: Result<Typed>| {
        call(
            "timestamptz_pl_interval",
            vec![at.clone(), span?, zone_name()],
        )
    };
    let subtract = || {
        let [left, right] = [left, right].map(|side| side.clone().coerce(TimestampTz));
        binary(left?, &BinaryOperator::Minus, right?)
    };
    Some(match (left.sql_type, op, right.sql_type) {
        _ if zone() == Zone::UTC => return None,
        (TimestampTz, Operator::Plus, Interval) => add(left, Ok(right.clone())),
        (Interval, Operator::Plus, TimestampTz) => add(right, Ok(left.clone())),
        (TimestampTz, Operator::Minus, Interval) => add(left, sign(right.clone(), true)),
        (TimestampTz, Operator::Minus, Date | Timestamp)
        | (Date | Timestamp, Operator::Minus, TimestampTz) => subtract(),
        _ => return None,
    })
}

/// Gives a function its arguments as the session sees them.
pub(super) fn arguments(function: &ScalarUDF, mut args: Vec<Typed>) -> Result<Vec<Typed>> {
    use SqlType::{Interval, TimeTz, Timestamp, TimestampTz};
    let name = function.name();
    match (name, &mut args[..]) {
        ("convert_timezone", [_, _]) => args.insert(0, Typed::text("UTC")),
        ("timezone", [zone, moment]) => {
            // Read as text, an offset counts west, and an interval counts east.
            if zone.sql_type == Interval {
                *zone = sign(zone.clone(), true)?;
            }
            if matches!(moment.family(), Family::Text | Family::Date) {
                *moment = moment.clone().coerce(TimestampTz)?;
            }
        }
        ("to_char", [value, _]) if value.family() == Family::Text => {
            let number = text_of(value).and_then(|text| Typed::number(text.trim_ascii()).ok());
            *value = (value.clone().coerce(Timestamp)).or_else(|error| number.ok_or(error))?;
        }
        ("extract" | "date_part", [_, value]) if value.is_untyped() => {
            *value = value.clone().coerce(Timestamp)?;
        }
        ("date_diff", [_, time, text] | [_, text, time])
            if time.family() == Family::Time && text.family() == Family::Text =>
        {
            *text = text.clone().coerce(time.sql_type)?;
        }
        ("to_number", [_, format]) if format.expr.as_literal().is_none() => {
            let feature = "TO_NUMBER with a format that is not a constant";
            return Err(SqlError::unsupported(feature));
        }
        _ => {}
    }
    let Some(wanted) = parameter_types(function, args.iter().map(Typed::field)) else {
        return Ok(args);
    };
    let takes_zone = matches!(name, "extract" | "date_part" | "date_trunc" | "to_char");
    #[rustfmt::skip]
    let takes_local = matches!(name, "add_months" | "convert_timezone" | "date_add" | "date_diff"
        | "date_part_year" | "last_day" | "months_between" | "next_day");
    let convert = |(arg, wanted): (Typed, SqlType)| match (arg.sql_type, Family::of(wanted)) {
        (TimeTz | TimestampTz, Family::Text) => arg.into_text(),
        (TimestampTz, _) if takes_local => arg.coerce(Timestamp),
        (_, Family::Timestamp) if matches!(arg.origin, Origin::Quoted) => arg.coerce(wanted),
        _ => Ok(arg),
    };
    let mut args = (args.into_iter().zip(wanted).map(convert)).collect::<Result<Vec<_>>>()?;
    if takes_zone && args.iter().any(|arg| arg.sql_type == TimestampTz) {
        args.push(zone_name());
    }
    Ok(args)
}

/// A TIMESTAMPTZ constant as a TIMESTAMP, if every local time compares with the two alike.
pub(super) fn local_constant(value: &Typed) -> Option<Typed> {
    match value.expr.as_literal()? {
        ScalarValue::TimestampMicrosecond(Some(at), Some(_)) if !zone().is_steady_at(*at) => None,
        _ => value.clone().coerce(SqlType::Timestamp).ok(),
    }
}

/// Where `subject op bound` orders a DATE and a constant timestamp, the date that draws the same
/// line. That leaves a column bare, which is what lets a scan skip zones.
pub(super) fn date_bound(subject: &Typed, op: Operator, bound: Typed) -> Typed {
    let rounds_up = match op {
        _ if (subject.family(), bound.family()) != (Family::Date, Family::Timestamp) => {
            return bound;
        }
        Operator::Lt | Operator::GtEq => true,
        Operator::Gt | Operator::LtEq => false,
        _ => return bound,
    };
    match local_constant(&bound).map(|local| local.expr) {
        Some(Expr::Literal(ScalarValue::TimestampMicrosecond(Some(at), _), _)) => {
            let is_past_midnight = at.rem_euclid(MICROS_PER_DAY) != 0;
            let day = at.div_euclid(MICROS_PER_DAY) + i64::from(rounds_up && is_past_midnight);
            Typed::new(lit(ScalarValue::Date32(Some(day as i32))), SqlType::Date)
        }
        _ => bound,
    }
}
