//! Repeats each row for each item of a SUPER array or object.
//!
//! One value may have millions of items, and a wide row is copied for each. So a batch is worked
//! through in pieces of bounded size, and a piece may end inside a value.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Int64Builder, LargeBinaryBuilder, RecordBatch, StringViewBuilder,
    UInt64Array,
};
use arrow::compute::take_arrays;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt, stream};
use slipher_common::json::{Items, Json, Kind};
use slipher_common::stream::{StreamExec, unordered};
use slipher_common::unnest::Iteration;
use slipher_transport::malformed;

const PIECE_ROWS: usize = 8192;
const PIECE_BYTES: usize = 4 << 20;

pub fn unnest(
    input: Arc<dyn ExecutionPlan>,
    source: usize,
    iteration: Iteration,
    schema: SchemaRef,
) -> Arc<dyn ExecutionPlan> {
    let partitions = input.properties().partitioning.partition_count();
    let properties = unordered(Arc::clone(&schema), partitions);
    StreamExec::over("Unnest", input, properties, move |_, batches| {
        let schema = Arc::clone(&schema);
        let pieces = batches.map_ok(move |batch| {
            let cursor = Cursor {
                batch,
                source,
                iteration,
                schema: Arc::clone(&schema),
                row: 0,
                index: 0,
                bytes_left: None,
            };
            stream::try_unfold(cursor, |mut cursor| async move {
                // Nothing else here ever waits, and a cancel can only land on a wait.
                tokio::task::yield_now().await;
                let piece = cursor.next_piece();
                piece.map(|piece| piece.map(|piece| (piece, cursor)))
            })
        });
        pieces.try_flatten().boxed()
    })
}

struct Cursor {
    batch: RecordBatch,
    source: usize,
    iteration: Iteration,
    schema: SchemaRef,
    /// The next item.
    row: usize,
    index: i64,
    /// How much of the row's items is unread, once it has been begun.
    bytes_left: Option<usize>,
}

impl Cursor {
    fn next_piece(&mut self) -> Result<Option<RecordBatch>> {
        let mut passed = self.batch.columns().to_vec();
        let values = (self.source < passed.len()).then(|| passed.remove(self.source));
        let values = values
            .as_ref()
            .and_then(|values| values.as_binary_opt::<i64>());
        let values = values.ok_or_else(|| malformed("plan"))?;
        // Strings are views, so only SUPER values take room for each copy.
        let copied = passed
            .iter()
            .filter_map(|column| column.as_binary_opt::<i64>());
        let copied: Vec<_> = copied.collect();
        let of_object = self.iteration.of_object;
        let kind = if of_object { Kind::Object } else { Kind::Array };

        let (mut rows, mut bytes) = (Vec::new(), 0);
        let mut found = LargeBinaryBuilder::new();
        let (mut names, mut indexes) = (StringViewBuilder::new(), Int64Builder::new());
        while self.row < values.len() && rows.len() < PIECE_ROWS && bytes < PIECE_BYTES {
            let row = self.row;
            let value = values.is_valid(row).then(|| Json(values.value(row)));
            let Items(all) = value.unwrap_or(Json::NULL).items(kind);
            let mut items = Items(&all[all.len() - self.bytes_left.unwrap_or(all.len())..]);
            let name = of_object.then(|| items.next()?.as_string()).flatten();
            let item = items.next();
            if item.is_some() || (self.index == 0 && self.iteration.keeps_empty) {
                rows.push(row as u64);
                bytes += copied
                    .iter()
                    .map(|column| column.value(row).len())
                    .sum::<usize>();
                found.append_option(item.and_then(Json::unless_null));
                match of_object {
                    true => names.append_option(name),
                    false => indexes.append_option(item.map(|_| self.index)),
                }
            }
            (self.row, self.index, self.bytes_left) = match item {
                Some(_) => (row, self.index + 1, Some(items.0.len())),
                None => (row + 1, 0, None),
            };
        }
        if rows.is_empty() {
            return Ok(None);
        }
        let keys: ArrayRef = match of_object {
            true => Arc::new(names.finish()),
            false => Arc::new(indexes.finish()),
        };
        let mut columns = take_arrays(&passed, &UInt64Array::from(rows), None)?;
        columns.extend([Arc::new(found.finish()), keys]);
        Ok(Some(RecordBatch::try_new(
            Arc::clone(&self.schema),
            columns,
        )?))
    }
}
