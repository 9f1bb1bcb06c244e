//! Sums of small exact values in a few groups, which need neither 128 bits nor a check for overflow.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Int16Type, Int32Type, Int64Type};

pub const FEW_GROUPS: usize = 64;
/// Each addition to a group would wait for the one before. So each group has this many sums.
const LANES: usize = 4;
/// With the sign.
const VALUE_BITS: u32 = 48;
const MAX_ROWS: usize = 1 << (i64::BITS - VALUE_BITS);

/// For each group, its sum and its number of rows.
type Sums = [(i64, i64); FEW_GROUPS];

/// `None` if the values are too large or of another type. They must have no NULL, and `groups`
/// must be below [`FEW_GROUPS`].
pub fn sums(array: &ArrayRef, groups: &[usize]) -> Option<Sums> {
    match array.data_type() {
        _ if array.len() > MAX_ROWS => None,
        DataType::Int16 => sums_of(array.as_primitive::<Int16Type>().values(), groups),
        DataType::Int32 => sums_of(array.as_primitive::<Int32Type>().values(), groups),
        DataType::Int64 => sums_of(array.as_primitive::<Int64Type>().values(), groups),
        DataType::Decimal128(..) => {
            sums_of(array.as_primitive::<Decimal128Type>().values(), groups)
        }
        _ => None,
    }
}

fn sums_of<T: Copy + Into<i128>>(values: &[T], groups: &[usize]) -> Option<Sums> {
    let mut lanes: [Sums; LANES] = [[(0, 0); FEW_GROUPS]; LANES];
    let mut bits = 0;
    let mut add = |values: &[T], groups: &[usize]| {
        for ((lane, &value), group) in lanes.iter_mut().zip(values).zip(groups) {
            let (value, (sum, rows)): (i128, _) = (value.into(), &mut lane[group % FEW_GROUPS]);
            bits |= value.wrapping_add(1 << (VALUE_BITS - 1));
            (*sum, *rows) = (sum.wrapping_add(value as i64), *rows + 1);
        }
    };
    let (values, last_values) = values.as_chunks::<LANES>();
    let (groups, last_groups) = groups.as_chunks::<LANES>();
    for (values, groups) in values.iter().zip(groups) {
        add(values, groups);
    }
    add(last_values, last_groups);
    let of_group = |group: usize| {
        let parts = lanes.iter().map(|lane| lane[group]);
        parts.fold((0, 0), |all, part| (all.0 + part.0, all.1 + part.1))
    };
    (bits >> VALUE_BITS == 0).then(|| std::array::from_fn(of_group))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Decimal128Array;

    use super::*;

    fn sums_in(values: Vec<i128>, groups: usize) -> Option<Sums> {
        let groups = Vec::from_iter((0..values.len()).map(|row| row % groups));
        sums(&(Arc::new(Decimal128Array::from(values)) as _), &groups)
    }

    #[test]
    fn every_row_counts_in_its_group() {
        let found = sums_in(vec![1, 20, 300, -4, 50, 600, 7], 3).unwrap();
        assert_eq!(found[..4], [(4, 3), (70, 2), (900, 2), (0, 0)]);
    }

    #[test]
    fn gives_up_where_64_bits_might_not_do() {
        let limit = 1_i128 << 47;
        let first = |value, rows| sums_in(vec![value; rows], 1).map(|found| found[0].0);
        assert_eq!(first(-limit, 65_536), Some(i64::MIN));
        assert_eq!(first(limit - 1, 65_536), Some(i64::MAX - 65_535));
        assert_eq!(first(-limit, 65_537), None);
        for value in [limit, -limit - 1, 1 << 64, i128::MIN, i128::MAX] {
            assert_eq!(first(value, 5), None);
        }
    }
}
