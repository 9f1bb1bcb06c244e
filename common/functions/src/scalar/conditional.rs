//! Functions that choose among their arguments.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Datum, Int32Array, Scalar};
use arrow::compute::kernels::cmp;
use arrow::datatypes::{Decimal128Type, IntervalMonthDayNanoType};
use datafusion::common::ScalarValue;
use slipher_common::types::SqlType;
use slipher_common::{Result, interval};

use super::Param::Any;
use super::{Builtin, Call};
use crate::arithmetic::{Op, Operation};
use crate::blanks;
use crate::cast::convert;
use crate::kernel::position;
use crate::types::Family;

pub const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["first_match"], &[Any, Any], first_match)
        .helper()
        .variadic()
        .returns(SqlType::Integer)
        .handles_nulls(),
    Builtin::new(&["first_present"], &[Any, Any], first_present)
        .helper()
        .variadic()
        .returns_by(|args| Some(args.types[0]))
        .handles_nulls(),
    Builtin::new(&["nullif"], &[Any, Any], nullif)
        .returns_by(|args| compared_as(args.types[0], args.types[1]).map(|_| args.types[0]))
        .handles_nulls(),
];

/// An argument as Arrow's comparisons take it.
fn operand(arg: ArrayRef) -> Box<dyn Datum> {
    match arg.len() {
        1 => Box::new(Scalar::new(arg)),
        _ => Box::new(arg),
    }
}

/// For DECODE: which of the other arguments, from 1, is the first not distinct from the first.
fn first_match(call: &Call) -> Result<ArrayRef> {
    let value = operand(call.arg(0).clone());
    let mut found = vec![0; call.rows];
    for (number, candidate) in call.args.iter().enumerate().skip(1).rev() {
        let candidate = operand(convert(candidate, call.types[0])?);
        let same = cmp::not_distinct(&*value, &*candidate)?;
        for (row, found) in found.iter_mut().enumerate() {
            if same.value(position(same.len(), row)) {
                *found = number as i32;
            }
        }
    }
    Ok(Arc::new(Int32Array::from(found)))
}

/// COALESCE of arguments that have one type, each evaluated once.
fn first_present(call: &Call) -> Result<ArrayRef> {
    let mut found = first_for_each_row(call)?;
    for next in &call.args[1..] {
        let missing = arrow::compute::is_null(&found)?;
        found = arrow::compute::kernels::zip::zip(&missing, &*operand(next.clone()), &found)?;
    }
    Ok(found)
}

fn first_for_each_row(call: &Call) -> Result<ArrayRef> {
    Ok(match call.arg(0) {
        column if column.len() == call.rows => column.clone(),
        constant => ScalarValue::try_from_array(constant, 0)?.to_array_of_size(call.rows)?,
    })
}

/// The type in which two values are compared.
fn compared_as(left: SqlType, right: SqlType) -> Option<SqlType> {
    use Family as F;
    match (Family::of(left), Family::of(right)) {
        (a, b) if a.is_number() && b.is_number() => {
            // A remainder has the narrowest type that holds both.
            let remainder = Operation::resolve(Op::Modulo, &left.arrow_type(), &right.arrow_type());
            Some(remainder.ok()?.result)
        }
        (F::Text, _) | (F::Date, F::Timestamp) => Some(right),
        (_, F::Text) | (F::Timestamp, F::Date) => Some(left),
        (a, b) => (a == b).then_some(left),
    }
}

fn nullif(call: &Call) -> Result<ArrayRef> {
    let common = compared_as(call.types[0], call.types[1]).unwrap_or(call.result);
    let comparable = |arg| {
        let arg = convert(arg, common)?;
        match Family::of(common) {
            Family::Text => blanks::trim(&arg),
            // Arrow tells -0 from 0, and adding zero makes them one.
            Family::Float => Op::Add.apply(&arg, &ScalarValue::from(0_f32).to_array()?),
            Family::Interval
                if let Some(spans) = arg.as_primitive_opt::<IntervalMonthDayNanoType>() =>
            {
                Ok(Arc::new(spans.unary::<_, Decimal128Type>(interval::length)) as ArrayRef)
            }
            _ => Ok(arg),
        }
    };
    let values = first_for_each_row(call)?;
    let (left, right) = (comparable(&values)?, comparable(call.arg(1))?);
    let equal = cmp::eq(&left, &*operand(right))?;
    Ok(arrow::compute::nullif(&values, &equal)?)
}
