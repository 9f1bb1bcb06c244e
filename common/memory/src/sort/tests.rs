//! In any memory and with any limit, the rows are those of Arrow's sort.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringViewArray};
use arrow::compute::{SortOptions, concat_batches};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::{SortExec, sort_batch};
use datafusion::prelude::SessionConfig;
use futures::TryStreamExt;
use slipher_common::stream::task_context;

use super::bounded_sort;
use crate::{Budget, Holder, Share, Usage};

const ROWS: usize = 12_000;
const MB: usize = 1 << 20;

/// 6 MB, of which only `id` has no repeats.
fn table() -> RecordBatch {
    let ids = || (0..ROWS as i64).map(|n| n * 7919 % ROWS as i64);
    let floats = [Some(f64::NAN), Some(-1.5), None, Some(2.0), Some(0.0)];
    let few = Float64Array::from_iter(ids().map(|id| floats[id as usize % floats.len()]));
    let texts = ids().map(|id| (id % 11 != 0).then(|| format!("{:500}", id % 97)));
    let columns: [(_, ArrayRef); 3] = [
        ("few", Arc::new(few)),
        ("text", Arc::new(StringViewArray::from_iter(texts))),
        ("id", Arc::new(Int64Array::from_iter_values(ids()))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

async fn sorts(budget: usize, options: SortOptions, fetch: Option<usize>) -> Arc<Usage> {
    let (rows, scratch) = (table(), tempfile::tempdir().unwrap());
    let key = |name| PhysicalSortExpr::new(col(name, &rows.schema()).unwrap(), options);
    let ordering = LexOrdering::new(["few", "text", "id"].map(key)).unwrap();
    let batches = (0..ROWS).step_by(200).map(|first| rows.slice(first, 200));
    let input = MemorySourceConfig::try_new_exec(&[batches.collect()], rows.schema(), None);
    let plan = SortExec::new(ordering.clone(), input.unwrap()).with_fetch(fetch);
    let plan: Arc<dyn ExecutionPlan> = Arc::new(plan);

    let share = Share {
        budget: Budget::open(budget, vec![scratch.path().to_owned()]).unwrap(),
        queue: 6,
        percent: 100,
    };
    let usage = Arc::new(Usage::default());
    let runtime = share.workspace(Holder::Slice, 0, Arc::clone(&usage));
    let context = task_context(
        share.clone().apply_to(SessionConfig::new()),
        runtime.unwrap(),
    );
    let sorted = bounded_sort(&plan, 0, context).unwrap();
    let sorted: Vec<_> = sorted.try_collect().await.unwrap();
    let sorted = concat_batches(&rows.schema(), &sorted).unwrap();
    let expected = sort_batch(&rows, &ordering, fetch).unwrap();
    assert!(sorted == expected, "{budget} {options} {fetch:?}");
    assert_eq!(share.budget.held_bytes(), 0);
    usage
}

#[tokio::test]
async fn every_order_and_limit_gives_the_same_rows_in_any_memory() {
    for (descending, nulls_first) in [(false, false), (false, true), (true, false), (true, true)] {
        for fetch in [None, Some(1), Some(150), Some(2500), Some(ROWS + 1)] {
            for budget in [MB, 256 * MB] {
                sorts(budget, SortOptions::new(descending, nulls_first), fetch).await;
            }
        }
    }
}

#[tokio::test]
async fn many_runs_are_merged_within_the_budget() {
    let usage = sorts(MB, SortOptions::default(), None).await;
    assert!(
        usage.spilled_bytes() > 12 * MB as u64,
        "one pass was enough"
    );
    assert!(usage.peak_bytes() < MB as u64 / 2);
}

#[tokio::test]
async fn the_first_rows_pin_no_strings_but_their_own() {
    let usage = sorts(4 * MB, SortOptions::default(), Some(100)).await;
    assert_eq!(usage.spilled_bytes(), 0);
}
