//! The loops that functions are built from.
//!
//! A constant argument is an array of one value, which stands for every row. The fast loops,
//! [`map`] and [`zip`], run over NULL rows too and gather failures in a flag, so they have no
//! branch and the compiler can vectorise them. Only a batch that raises the flag is read again,
//! to see whether the culprit was a real value or the garbage under a NULL.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{ColumnarValue, ReturnFieldArgs};
use slipher_common::Result;

/// Runs `kernel` on the arguments of a call. Constant arguments give a constant.
pub fn evaluate(
    args: &[ColumnarValue],
    kernel: impl FnOnce(&[ArrayRef]) -> Result<ArrayRef>,
) -> datafusion::error::Result<ColumnarValue> {
    let arrays = args.iter().map(|arg| arg.to_array(1));
    let result = kernel(&arrays.collect::<Result<Vec<_>, _>>()?)?;
    let is_constant = |arg| matches!(arg, &ColumnarValue::Scalar(_));
    Ok(if args.iter().all(is_constant) {
        ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?)
    } else {
        ColumnarValue::Array(result)
    })
}

pub fn argument_types(args: &ReturnFieldArgs) -> Vec<DataType> {
    let fields = args.arg_fields.iter();
    fields.map(|field| field.data_type().clone()).collect()
}

/// The result of a function that is NULL only when one of its arguments is, or is a SUPER value
/// of the wrong dynamic type.
pub fn strict_field(name: &str, data_type: DataType, args: &ReturnFieldArgs) -> FieldRef {
    let nullable = |field: &FieldRef| {
        field.is_nullable() || matches!(field.data_type(), DataType::Null | DataType::LargeBinary)
    };
    let nullable = args.arg_fields.iter().any(nullable);
    Arc::new(Field::new(name, data_type, nullable))
}

/// The number of rows that arguments of these lengths stand for.
pub fn row_count(lengths: impl IntoIterator<Item = usize>) -> usize {
    lengths.into_iter().find(|&rows| rows != 1).unwrap_or(1)
}

/// Where an argument of this length holds its value for `row`.
#[inline]
pub fn position(length: usize, row: usize) -> usize {
    if length == 1 { 0 } else { row }
}

/// The rows in which any of the arguments is NULL.
pub fn any_null<'a>(
    args: impl IntoIterator<Item = &'a dyn Array>,
    rows: usize,
) -> Option<NullBuffer> {
    let mut nulls = None;
    for arg in args.into_iter().filter(|arg| arg.null_count() > 0) {
        if arg.len() != rows {
            return Some(NullBuffer::new_null(rows));
        }
        nulls = NullBuffer::union(nulls.as_ref(), arg.nulls());
    }
    nulls
}

#[inline]
pub fn is_valid(nulls: Option<&NullBuffer>, row: usize) -> bool {
    nulls.is_none_or(|nulls| nulls.is_valid(row))
}

#[inline]
fn fill<T>(results: impl Iterator<Item = (T, bool)>) -> (Vec<T>, bool) {
    let mut any_failed = false;
    let values = Vec::from_iter(results.map(|(value, failed)| {
        any_failed |= failed;
        value
    }));
    (values, any_failed)
}

/// Applies `op`, which returns a value and whether it failed, and must not panic on any input.
/// `None` if it failed on a row that is not NULL.
pub fn map<A: ArrowPrimitiveType, O: ArrowPrimitiveType>(
    array: &PrimitiveArray<A>,
    op: impl Fn(A::Native) -> (O::Native, bool),
) -> Option<PrimitiveArray<O>> {
    let (values, suspect) = fill(array.values().iter().map(|&a| op(a)));
    let failed = suspect && array.iter().flatten().any(|a| op(a).1);
    (!failed).then(|| PrimitiveArray::new(values.into(), array.nulls().cloned()))
}

/// [`map`] for two arguments.
pub fn zip<T: ArrowPrimitiveType>(
    left: &PrimitiveArray<T>,
    right: &PrimitiveArray<T>,
    op: impl Fn(T::Native, T::Native) -> (T::Native, bool),
) -> Option<PrimitiveArray<T>> {
    let rows = row_count([left.len(), right.len()]);
    let nulls = any_null([left as &dyn Array, right], rows);
    let (left, right) = (&left.values()[..], &right.values()[..]);
    let (values, suspect) = match (left, right) {
        (&[a], _) => fill(right.iter().map(|&b| op(a, b))),
        (_, &[b]) => fill(left.iter().map(|&a| op(a, b))),
        _ => fill(left.iter().zip(right).map(|(&a, &b)| op(a, b))),
    };
    let fails = |row| {
        let (a, b) = (position(left.len(), row), position(right.len(), row));
        is_valid(nulls.as_ref(), row) && op(left[a], right[b]).1
    };
    let failed = suspect && (0..rows).any(fails);
    (!failed).then(|| PrimitiveArray::new(values.into(), nulls))
}

/// Applies `op` to the rows that are not NULL, for work that branches anyway.
pub fn try_zip<A: ArrowPrimitiveType, B: ArrowPrimitiveType, O: ArrowPrimitiveType>(
    left: &PrimitiveArray<A>,
    right: &PrimitiveArray<B>,
    op: impl Fn(A::Native, B::Native) -> Result<O::Native>,
) -> Result<PrimitiveArray<O>> {
    let rows = row_count([left.len(), right.len()]);
    let nulls = any_null([left as &dyn Array, right], rows);
    let (left, right) = (left.values(), right.values());
    let mut values = vec![O::Native::default(); rows];
    for (row, slot) in values.iter_mut().enumerate() {
        if is_valid(nulls.as_ref(), row) {
            let (a, b) = (position(left.len(), row), position(right.len(), row));
            *slot = op(left[a], right[b])?;
        }
    }
    Ok(PrimitiveArray::new(values.into(), nulls))
}
