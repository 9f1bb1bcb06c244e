//! Aggregates over whole partitions that are at hand.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, UInt32Array};
use arrow::compute::nullif;
use arrow::datatypes::Float64Type;
use slipher_common::Result;
use slipher_common::checkpoint::stoppable_rows;
use slipher_common::types::SqlType;

use super::frame::{Frame, Layout};
use crate::aggregate::{Aggregate, Seen, pick};
use crate::cast::convert;
use crate::types::{decimal, sql_type};

pub fn aggregate(
    function: &Aggregate,
    args: &[ArrayRef],
    frame: Frame,
    layout: Layout,
) -> Result<ArrayRef> {
    match frame.is_whole() {
        true => by_partition(function, args, layout),
        false => function.over(args, &frame.ranges(layout)),
    }
}

fn by_partition(function: &Aggregate, args: &[ArrayRef], layout: Layout) -> Result<ArrayRef> {
    let results = function.over(args, &Vec::from_iter(layout.partitions()))?;
    pick(&results, partition_numbers(layout).map(Some))
}

fn partition_numbers(layout: Layout) -> impl Iterator<Item = usize> {
    let partitions = layout.partitions().enumerate();
    stoppable_rows(partitions.flat_map(|(number, rows)| std::iter::repeat_n(number, rows.len())))
}

/// Turns the first argument to NULL wherever its partition has had the same arguments before.
pub fn without_repeats(args: &[ArrayRef], layout: Layout) -> Result<Vec<ArrayRef>> {
    let partitions = partition_numbers(layout).map(|number| number as u32);
    let partitions: ArrayRef = Arc::new(UInt32Array::from(Vec::from_iter(partitions)));
    let rows = [&[partitions], args].concat();
    let repeats = arrow::compute::not(&Seen::new(&rows)?.insert(&rows)?)?;
    let mut args = args.to_vec();
    if let Some(first) = args.first_mut() {
        *first = nullif(first, &repeats)?;
    }
    Ok(args)
}

pub fn ratio_to_report(values: &ArrayRef, layout: Layout) -> Result<ArrayRef> {
    ratios(
        values,
        &by_partition(&Aggregate::Sum, &[addends(values)?], layout)?,
    )
}

/// A sum of BIGINTs may not be one.
pub fn addends(values: &ArrayRef) -> Result<ArrayRef> {
    Ok(match sql_type(values.data_type()) {
        Some(SqlType::BigInt) => convert(values, decimal(20, 0))?,
        _ => Arc::clone(values),
    })
}

/// NULL where the sum is zero.
pub fn ratios(values: &ArrayRef, sums: &ArrayRef) -> Result<ArrayRef> {
    let sides = [
        convert(values, SqlType::Double)?,
        convert(sums, SqlType::Double)?,
    ];
    let [values, sums] = [0, 1].map(|at| sides[at].as_primitive::<Float64Type>());
    let ratios = values.iter().zip(sums);
    let ratios = ratios.map(|(value, sum)| Some(value? / sum.filter(|&sum| sum != 0.0)?));
    Ok(Arc::new(Float64Array::from_iter(ratios)))
}
