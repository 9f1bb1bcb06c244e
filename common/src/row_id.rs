//! Names a stored row within one statement, so that UPDATE, DELETE and MERGE can be queries.

use crate::ids::{ColumnId, SliceId};
use crate::table::Column;
use crate::types::SqlType;
use crate::{Result, SqlError};

const ROW_BITS: u32 = 26;
const SEGMENT_BITS: u32 = 22;
const EVERY_NODE: u16 = u16::MAX;

/// A BIGINT that packs the row's slice, its segment's place in the table, and its place there.
/// The rows of a segment have consecutive ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowId(pub i64);

impl RowId {
    /// No table has a column of this id, and a scan that asks for it gets row ids.
    pub const COLUMN: ColumnId = ColumnId(u32::MAX);
    /// Longer than any identifier, so no statement can name it.
    pub const COLUMN_NAME: &str = concat!(
        "row id of the table that this statement changes, which is hidden from the statement ",
        "itself by a name that is too long for it to spell"
    );

    pub fn column() -> Column {
        Column {
            id: Self::COLUMN,
            name: Self::COLUMN_NAME.to_owned(),
            sql_type: SqlType::BigInt,
            not_null: true,
        }
    }

    /// Where a rewrite notes the id that each row had before.
    pub fn origin_column() -> Column {
        Column {
            id: ColumnId(0),
            name: "origin".to_owned(),
            ..Self::column()
        }
    }

    /// The id of the first of a segment's `rows`. `slice` is `None` if every node holds it.
    pub fn first(slice: Option<SliceId>, segment: u32, rows: u64) -> Result<Self> {
        if segment >> SEGMENT_BITS != 0 || rows >> ROW_BITS != 0 {
            return Err(SqlError::internal("a row has no room for its id"));
        }
        let slice = i64::from(slice.map_or(EVERY_NODE, |slice| slice.0));
        Ok(Self(
            (slice << SEGMENT_BITS | i64::from(segment)) << ROW_BITS,
        ))
    }

    pub fn slice(self) -> Option<SliceId> {
        let slice = (self.0 >> (SEGMENT_BITS + ROW_BITS)) as u16;
        (slice != EVERY_NODE).then_some(SliceId(slice))
    }

    pub fn segment(self) -> u32 {
        (self.0 >> ROW_BITS) as u32 % (1 << SEGMENT_BITS)
    }

    pub fn row(self) -> u32 {
        self.0 as u32 % (1 << ROW_BITS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_survive_at_their_limits() {
        let (segment, rows) = ((1 << SEGMENT_BITS) - 1, (1 << ROW_BITS) - 1);
        for slice in [None, Some(SliceId(0)), Some(SliceId(32_767))] {
            let last = RowId(RowId::first(slice, segment, rows).unwrap().0 + rows as i64 - 1);
            assert_eq!(
                (last.slice(), last.segment(), u64::from(last.row())),
                (slice, segment, rows - 1)
            );
        }
        assert!(RowId::first(None, segment + 1, 1).is_err());
    }
}
