//! DECODE, NVL2 and TRY_CAST. Like a CASE, none fails over a value that it does not return.

use datafusion::logical_expr::{Case, Expr};
use slipher_common::Result;
use slipher_common::types::SqlType;
use slipher_functions::cast::{CastKind, cast};
use slipher_functions::{Family, scalar_call, scalar_function};

use super::calls::no_function;
use super::expr::build_case;
use super::unify::comparable;
use super::value::{Origin, Typed};

pub(super) fn decode(args: Vec<Typed>) -> Result<Typed> {
    let (Some(first_match), [_, _, _, ..]) = (scalar_function("first_match"), &args[..]) else {
        return Err(no_function("decode", &args));
    };
    let branches = (args.len() - 1) / 2;
    let (mut compared, mut results) = (Vec::new(), Vec::new());
    for (position, arg) in args.into_iter().enumerate() {
        match position == 0 || (position % 2 == 1 && position < 2 * branches) {
            true => compared.push(arg),
            false => results.push(arg),
        }
    }
    let is_never_null = |value: &Typed| {
        value
            .expr
            .as_literal()
            .is_some_and(|value| !value.is_null())
    };
    if !compared[1..].iter().all(is_never_null) {
        // A CASE matches NULL with nothing, so it is given the number of the branch instead.
        let branch = scalar_call(first_match, comparable(compared, "=")?);
        let numbers = (1..=branches as i64).map(Typed::integer);
        compared = Vec::from_iter(
            [Typed::new(branch, SqlType::Integer)]
                .into_iter()
                .chain(numbers),
        );
    }
    compared.rotate_left(1);
    build_case(compared, results, branches)
}

pub(super) fn nvl2(args: Vec<Typed>) -> Result<Typed> {
    let [tested, present, absent] =
        <[Typed; 3]>::try_from(args).map_err(|args| no_function("nvl2", &args))?;
    let is_string = |value: &Typed| {
        value.family() == Family::Text
            && !matches!(value.origin, Origin::Null | Origin::Parameter(_))
    };
    // Between a string and a number, the first decides the type.
    let results = if is_string(&present) && absent.family().is_number() {
        vec![present.into_text()?, absent.into_text()?]
    } else if present.family().is_number() && is_string(&absent) && !absent.is_untyped() {
        let absent = absent.coerce(present.sql_type)?;
        vec![present, absent]
    } else {
        vec![present, absent]
    };
    build_case(vec![Typed::boolean(tested.expr.is_not_null())], results, 1)
}

pub(super) fn try_cast(value: Typed, to: SqlType) -> Result<Typed> {
    if value.family() != Family::Text || to != SqlType::TimestampTz {
        return value.cast(to, CastKind::Try);
    }
    // The session's zone takes the place of the cast, which then only tells if the string is valid.
    let text = value.into_text()?;
    let is_valid = cast(text.expr.clone(), to, CastKind::Try).is_not_null();
    let moment = text.coerce(to)?;
    if moment.expr.as_literal().is_some() {
        return Ok(moment);
    }
    let branch = (Box::new(is_valid), Box::new(moment.expr));
    Ok(Typed::new(
        Expr::Case(Case::new(None, vec![branch], None)),
        to,
    ))
}
