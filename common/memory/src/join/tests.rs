//! Each way of spilling gives the rows of DataFusion's join in unlimited memory.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use arrow::datatypes::Schema;
use arrow::row::{RowConverter, SortField};
use datafusion::common::{JoinType, NullEquality};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::{ExecutionPlanProperties, collect};
use futures::{TryStreamExt, stream};

use super::in_memory::LARGE_TABLE_ROWS;
use super::{BoundedJoin, Exec};
use crate::{Budget, Holder, Share, Usage};

const JOIN_TYPES: [JoinType; 10] = [
    JoinType::Inner,
    JoinType::Left,
    JoinType::Right,
    JoinType::Full,
    JoinType::LeftSemi,
    JoinType::RightSemi,
    JoinType::LeftAnti,
    JoinType::RightAnti,
    JoinType::LeftMark,
    JoinType::RightMark,
];

/// `rows` rows of a key, a number and `width` bytes of text, dealt among `partitions`.
fn table(rows: i64, partitions: usize, width: usize, key: fn(i64) -> Option<i64>) -> Exec {
    let batch = |first: i64| {
        let numbers = first..(first + 100).min(rows);
        let texts = numbers.clone().map(|number| format!("{number:width$}"));
        let columns: [(_, ArrayRef, _); 3] = [
            (
                "key",
                Arc::new(Int64Array::from_iter(numbers.clone().map(key))),
                true,
            ),
            (
                "number",
                Arc::new(Int64Array::from_iter_values(numbers)),
                false,
            ),
            (
                "text",
                Arc::new(StringViewArray::from_iter_values(texts)),
                false,
            ),
        ];
        RecordBatch::try_from_iter_with_nullable(columns).unwrap()
    };
    let mut dealt = vec![Vec::new(); partitions];
    for (turn, first) in (0..rows).step_by(100).enumerate() {
        dealt[turn % partitions].push(batch(first));
    }
    MemorySourceConfig::try_new_exec(&dealt, batch(0).schema(), None).unwrap()
}

/// Compares the build side's number with the probe side's.
fn numbers_are(operator: Operator, build: &Exec) -> JoinFilter {
    let number = |at| Arc::new(Column::new("number", at));
    let field = build.schema().field(1).clone();
    JoinFilter::new(
        Arc::new(BinaryExpr::new(number(0), operator, number(1))),
        JoinFilter::build_column_indices(vec![1], vec![1]),
        Arc::new(Schema::new(vec![field.clone(), field])),
    )
}

fn hash_join(build: Exec, probe: Exec, join_type: JoinType) -> HashJoinExecBuilder {
    let key = || Arc::new(Column::new("key", 0)) as _;
    HashJoinExecBuilder::new(build, probe, vec![(key(), key())], join_type)
        .with_partition_mode(PartitionMode::CollectLeft)
}

fn sorted_rows(plan: &Exec, batches: &[RecordBatch]) -> Vec<Vec<u8>> {
    let schema = plan.schema();
    let fields = schema.fields().iter();
    let fields = fields.map(|field| SortField::new(field.data_type().clone()));
    let converter = RowConverter::new(fields.collect()).unwrap();
    let mut all = Vec::new();
    for batch in batches {
        let rows = converter.convert_columns(batch.columns()).unwrap();
        all.extend(rows.iter().map(|row| row.data().to_vec()));
    }
    all.sort();
    all
}

async fn check(plan: Exec) {
    let dir = tempfile::tempdir().unwrap();
    let share = Share {
        budget: Budget::open(0, vec![dir.path().join("spill")]).unwrap(),
        queue: 0,
        percent: 100,
    };
    let usage = Arc::new(Usage::default());
    let join = BoundedJoin::of(&plan).unwrap();
    let partitions = (0..plan.output_partitioning().partition_count()).map(|partition| {
        let runtime = share.workspace(Holder::Slice, partition, Arc::clone(&usage));
        let context = TaskContext::default().with_runtime(runtime.unwrap());
        join.execute(partition, Arc::new(context)).unwrap()
    });
    let spilled: Vec<_> = stream::select_all(partitions).try_collect().await.unwrap();
    let expected = collect(Arc::clone(&plan), Arc::default()).await.unwrap();
    assert!(
        sorted_rows(&plan, &spilled) == sorted_rows(&plan, &expected),
        "{plan:?}"
    );
    assert!(usage.spilled_bytes() > 0);
    assert_eq!(dir.path().join("spill").read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn buckets_are_divided_until_they_fit() {
    for join_type in JOIN_TYPES {
        let build = table(5000, 1, 1000, |row| (row % 50 != 0).then_some(row / 2));
        let probe = table(1500, 3, 20, |row| (row % 500 != 0).then_some(row * 3));
        let join = hash_join(build, probe, join_type).with_null_equality(match join_type {
            JoinType::Inner | JoinType::RightAnti => NullEquality::NullEqualsNull,
            _ => NullEquality::NullEqualsNothing,
        });
        check(join.build_exec().unwrap()).await;
    }
}

#[tokio::test]
async fn one_key_may_hold_more_rows_than_fit() {
    for join_type in JOIN_TYPES {
        let build = table(2000, 1, 1000, |row| {
            Some(if row % 2 == 0 { 7 } else { row })
        });
        let probe = table(400, 2, 20, |row| Some(if row % 40 == 0 { 7 } else { row }));
        let filter = numbers_are(Operator::Lt, &build);
        let join = hash_join(build, probe, join_type).with_filter(Some(filter));
        check(join.with_projection(Some(vec![2, 1])).build_exec().unwrap()).await;
    }
}

#[tokio::test]
async fn a_join_with_no_key_is_done_in_blocks() {
    for join_type in JOIN_TYPES {
        let (build, probe) = (table(500, 1, 1000, Some), table(600, 2, 1000, Some));
        let filter = Some(numbers_are(Operator::Eq, &build));
        let join = NestedLoopJoinExec::try_new(build, probe, filter, &join_type, None);
        check(Arc::new(join.unwrap())).await;
    }
}

#[tokio::test]
async fn a_table_that_is_built_aside_gives_the_same_rows() {
    let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..LARGE_TABLE_ROWS as i64));
    let batch = RecordBatch::try_from_iter([("key", numbers)]).unwrap();
    let build = MemorySourceConfig::try_new_exec(&[vec![batch.clone()]], batch.schema(), None);
    let build: Exec = build.unwrap();
    // Half of the probe rows have a match.
    let probe = table(600, 2, 1, |row| Some(row - 300));
    for (join_type, expected) in [
        (JoinType::Inner, 300),
        (JoinType::Full, LARGE_TABLE_ROWS + 300),
        (JoinType::LeftAnti, LARGE_TABLE_ROWS - 300),
        (JoinType::RightAnti, 300),
    ] {
        let plan = hash_join(Arc::clone(&build), Arc::clone(&probe), join_type).build_exec();
        let join = BoundedJoin::of(&plan.unwrap()).unwrap();
        let partitions = [0, 1].map(|partition| join.execute(partition, Arc::default()).unwrap());
        let batches: Vec<_> = stream::select_all(partitions).try_collect().await.unwrap();
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        assert_eq!(rows, expected, "{join_type}");
    }
}
