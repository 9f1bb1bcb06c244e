//! Aggregates that need their rows: those with DISTINCT, lists and percentiles.
//!
//! The rows of all groups share a few arrays, so a group costs no allocation of its own. They are
//! put in order of group once, when a result is asked for. A partial state is a list for each
//! argument.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, UInt32Array, UInt64Array, new_empty_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, concat, filter, take};
use arrow::datatypes::{DataType, Field, Schema, UInt32Type};
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use slipher_common::checkpoint::{checkpoint, stoppable_rows};
use slipher_common::{SqlError, SqlState};
use slipher_memory::without_unused_strings;

use super::Aggregate;
use super::groups::passing;
use super::total::column;

/// The memory that an array's own rows take, however much its buffers hold for others.
pub fn bytes_used(array: &ArrayRef) -> usize {
    let views = size_of::<u128>() * array.len();
    match array.data_type() {
        DataType::Utf8View => views + array.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => views + array.as_binary_view().total_buffer_bytes_used(),
        _ => array.to_data().get_slice_memory_size().unwrap_or_default(),
    }
}

/// The type of an argument in a partial state. Any list of views would carry all lists' strings
/// through a shuffle.
pub fn item_type(argument: &DataType) -> DataType {
    match argument {
        DataType::Utf8View => DataType::LargeUtf8,
        DataType::BinaryView => DataType::LargeBinary,
        other => other.clone(),
    }
}

/// A set of rows.
pub struct Seen(Box<dyn GroupValues>);

impl Seen {
    pub fn new(model: &[ArrayRef]) -> Result<Self> {
        let field = |column: &ArrayRef| Field::new("", column.data_type().clone(), true);
        let schema = Arc::new(Schema::new(Vec::from_iter(model.iter().map(field))));
        new_group_values(schema, &GroupOrdering::None).map(Self)
    }

    /// Adds rows, and tells which of them it did not have yet.
    pub fn insert(&mut self, columns: &[ArrayRef]) -> Result<BooleanArray> {
        let (known, mut ids) = (self.0.len(), Vec::new());
        self.0.intern(columns, &mut ids)?;
        let mut unmet = vec![true; self.0.len() - known];
        let is_new = |id: usize| id >= known && std::mem::take(&mut unmet[id - known]);
        Ok(Vec::from_iter(ids.into_iter().map(is_new)).into())
    }
}

pub struct Collector {
    aggregate: Aggregate,
    types: Vec<DataType>,
    distinct: bool,
    group_count: usize,
    /// Rows as they came: the number of their group, then the arguments.
    chunks: Vec<Vec<ArrayRef>>,
    seen: Option<Seen>,
    /// Takes the place of `chunks` while groups are being emitted.
    arranged: Option<Arranged>,
    bytes: usize,
}

struct Arranged {
    columns: Vec<ArrayRef>,
    /// Where each group starts, and where the last one ends.
    offsets: Vec<usize>,
    emitted: usize,
}

impl Arranged {
    /// The rows of the next groups, and each one's range among them.
    fn next(&mut self, groups: usize) -> (Vec<ArrayRef>, Vec<Range<usize>>) {
        let offsets = &self.offsets[self.emitted..=self.emitted + groups];
        self.emitted += groups;
        let (start, end) = (offsets[0], offsets[groups]);
        let columns = self.columns.iter().map(|all| all.slice(start, end - start));
        let ranges = offsets.windows(2).map(|at| at[0] - start..at[1] - start);
        (columns.collect(), ranges.collect())
    }
}

impl Collector {
    pub fn new(aggregate: Aggregate, types: Vec<DataType>, distinct: bool) -> Self {
        Self {
            aggregate,
            types,
            distinct,
            group_count: 0,
            chunks: Vec::new(),
            seen: None,
            arranged: None,
            bytes: 0,
        }
    }

    /// Groups that were left over by an emission go back among the chunks before rows are added.
    fn reopen(&mut self, group_count: usize) -> Result<()> {
        if let Some(mut arranged) = self.arranged.take() {
            self.bytes = 0;
            let (columns, ranges) = arranged.next(self.group_count);
            let groups = ranges.into_iter().enumerate();
            let groups = groups.flat_map(|(group, rows)| rows.map(move |_| group));
            self.add(groups, &columns, None)?;
        }
        self.group_count = group_count;
        Ok(())
    }

    fn add(
        &mut self,
        groups: impl Iterator<Item = usize>,
        args: &[ArrayRef],
        wanted: Option<NullBuffer>,
    ) -> Result<()> {
        let groups = stoppable_rows(groups).map(|group| group as u32);
        let groups = UInt32Array::from(Vec::from_iter(groups));
        let mut chunk = [&[Arc::new(groups) as ArrayRef], args].concat();
        let only = |chunk: &[ArrayRef], rows: &BooleanArray| {
            let columns = chunk.iter().map(|column| filter(column, rows));
            columns.collect::<std::result::Result<Vec<_>, _>>()
        };
        if let Some(wanted) = NullBuffer::union(wanted.as_ref(), column(args, 0)?.nulls()) {
            chunk = only(&chunk, &wanted.into_inner().into())?;
        }
        if self.distinct {
            let seen = match &mut self.seen {
                Some(seen) => seen,
                none => none.insert(Seen::new(&chunk)?),
            };
            chunk = only(&chunk, &seen.insert(&chunk)?)?;
        }
        let chunk: Vec<_> = chunk.iter().map(without_unused_strings).collect();
        self.bytes += chunk.iter().map(bytes_used).sum::<usize>();
        self.chunks.push(chunk);
        Ok(())
    }

    /// A counting sort, which keeps each group's rows in the order that they came in.
    fn arrange(&mut self) -> Result<Arranged> {
        self.seen = None;
        let chunks = std::mem::take(&mut self.chunks);
        let groups = || {
            let columns = chunks.iter().map(|chunk| &chunk[0]);
            stoppable_rows(
                columns.flat_map(|groups| groups.as_primitive::<UInt32Type>().values().iter()),
            )
        };
        let mut offsets = vec![0; self.group_count + 1];
        groups().for_each(|&group| offsets[group as usize + 1] += 1);
        (1..offsets.len()).for_each(|group| offsets[group] += offsets[group - 1]);
        let order = (!groups().is_sorted()).then(|| {
            let (mut order, mut next) = (vec![0; offsets[self.group_count]], offsets.clone());
            for (row, &group) in (0_u64..).zip(groups()) {
                order[next[group as usize]] = row;
                next[group as usize] += 1;
            }
            UInt64Array::from(order)
        });
        let columns = self.types.iter().enumerate().map(|(arg, data_type)| {
            checkpoint();
            let pieces: Vec<_> = chunks.iter().map(|chunk| &*chunk[arg + 1]).collect();
            Ok(match &order {
                _ if pieces.is_empty() => new_empty_array(data_type),
                None => concat(&pieces)?,
                Some(order) => take(&concat(&pieces)?, order, None)?,
            })
        });
        Ok(Arranged {
            columns: columns.collect::<Result<_>>()?,
            offsets,
            emitted: 0,
        })
    }

    fn emit(&mut self, emit: EmitTo) -> Result<(Vec<ArrayRef>, Vec<Range<usize>>)> {
        let mut arranged = match self.arranged.take() {
            Some(arranged) => arranged,
            None => self.arrange()?,
        };
        let groups = match emit {
            EmitTo::All => self.group_count,
            EmitTo::First(groups) => groups,
        };
        let rows = arranged.next(groups);
        self.group_count -= groups;
        match self.group_count {
            0 => self.bytes = 0,
            _ => self.arranged = Some(arranged),
        }
        Ok(rows)
    }
}

impl GroupsAccumulator for Collector {
    fn update_batch(
        &mut self,
        args: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.reopen(group_count)?;
        self.add(groups.iter().copied(), args, passing(filter))
    }

    fn merge_batch(
        &mut self,
        state: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.reopen(group_count)?;
        let items = |(lists, data_type): (&ArrayRef, &DataType)| {
            let lists = lists.as_list::<i32>();
            let offsets = lists.value_offsets();
            let (start, end) = (offsets[0] as usize, offsets[lists.len()] as usize);
            Ok(cast(&lists.values().slice(start, end - start), data_type)?)
        };
        let items = state.iter().zip(&self.types).map(items);
        let items = items.collect::<Result<Vec<_>>>()?;
        let lengths = column(state, 0)?.as_list::<i32>().offsets().lengths();
        let groups = groups.iter().zip(lengths);
        let groups = groups.flat_map(|(&group, rows)| std::iter::repeat_n(group, rows));
        self.add(groups, &items, None)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let (columns, ranges) = self.emit(emit)?;
        if i32::try_from(column(&columns, 0)?.len()).is_err() {
            let message = format!("{} has too many rows on one slice", self.aggregate.name());
            return Err(SqlError::new(SqlState::ProgramLimitExceeded, message).into());
        }
        let offsets = OffsetBuffer::from_lengths(ranges.iter().map(|rows| rows.len()));
        let lists = columns.into_iter().map(|items| {
            let items = cast(&items, &item_type(items.data_type()))?;
            let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
            Ok(Arc::new(ListArray::try_new(item, offsets.clone(), items, None)?) as ArrayRef)
        });
        lists.collect()
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let (columns, ranges) = self.emit(emit)?;
        Ok(self.aggregate.over(&columns, &ranges)?)
    }

    fn convert_to_state(
        &self,
        args: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let mut singles = Self::new(self.aggregate.clone(), self.types.clone(), false);
        singles.group_count = column(args, 0)?.len();
        singles.add(0..singles.group_count, args, passing(filter))?;
        singles.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.bytes + self.seen.as_ref().map_or(0, |seen| seen.0.size())
    }
}
