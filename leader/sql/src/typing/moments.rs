//! The date and time functions whose arguments must first be brought to certain types.

use slipher_common::Result;
use slipher_common::types::SqlType;
use slipher_functions::Family;
use sqlparser::ast::BinaryOperator;

use super::operators::binary;
use super::value::Typed;
use super::{calls, clock, unify};

/// Takes the arguments and makes the call, if it is one of these.
pub(super) fn call(name: &str, args: &mut Vec<Typed>) -> Option<Result<Typed>> {
    let has_date = |value: &Typed| matches!(value.family(), Family::Date | Family::Timestamp);
    let build: fn(&str, Vec<Typed>) -> Result<Typed> = match (name, &args[..]) {
        ("date", [_]) => date,
        ("trunc", [value]) if has_date(value) => date,
        ("age", [_] | [_, _]) => age,
        ("overlaps", [_, _, _, _]) => overlaps,
        (_, [_, _]) if compared_types(name).is_some() => compare,
        _ => return None,
    };
    Some(build(name, std::mem::take(args)))
}

fn date(_: &str, args: Vec<Typed>) -> Result<Typed> {
    let [value] = unify::exactly(args)?;
    value.coerce(SqlType::Date)
}

/// With one argument, the age at the start of today.
fn age(name: &str, mut args: Vec<Typed>) -> Result<Typed> {
    if args.len() == 1 {
        args.insert(0, clock::now().coerce(SqlType::Date)?);
    }
    let args = args.into_iter().map(|arg| arg.coerce(SqlType::Timestamp));
    calls::call(name, args.collect::<Result<_>>()?)
}

/// Each period is two endpoints, or a start and a length.
fn overlaps(name: &str, mut args: Vec<Typed>) -> Result<Typed> {
    for end in [1, 3] {
        if args[end].sql_type == SqlType::Interval {
            args[end] = binary(
                args[end - 1].clone(),
                &BinaryOperator::Plus,
                args[end].clone(),
            )?;
        }
    }
    calls::call(name, unify::results(args, "OVERLAPS")?)
}

/// Those that a name such as `date_cmp` or `date_cmp_timestamptz` spells out.
fn compared_types(name: &str) -> Option<[SqlType; 2]> {
    let named = |word| match word {
        "date" => Some(SqlType::Date),
        "timestamp" => Some(SqlType::Timestamp),
        "timestamptz" => Some(SqlType::TimestampTz),
        "interval" => Some(SqlType::Interval),
        _ => None,
    };
    slipher_functions::scalar_function(name)?;
    Some(match name.split_once("_cmp")? {
        (both, "") => [named(both)?; 2],
        (left, right) => [named(left)?, named(right.strip_prefix('_')?)?],
    })
}

fn compare(name: &str, args: Vec<Typed>) -> Result<Typed> {
    let typed = args
        .into_iter()
        .zip(compared_types(name).into_iter().flatten());
    let args = typed.map(|(arg, to)| arg.coerce(to));
    calls::call(name, unify::results(args.collect::<Result<_>>()?, name)?)
}
