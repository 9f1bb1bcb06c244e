//! Scans, checked against DataFusion's evaluation of the same filter on the unstored rows.

use std::sync::Arc;

use arrow::array::{
    AsArray, BooleanArray, Decimal128Array, Float64Array, Int32Array, Int64Array, RecordBatch,
    StringViewArray,
};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Int32Type};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, cast, col, lit, not};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use futures::{FutureExt, StreamExt};
use slipher_common::ids::{KeyFilterId, QueryId, SliceId};
use slipher_common::spec::{KeyFilterSource, KeyFilterUse, ScanSpec, metric};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlState};
use slipher_functions::blanks::without_trailing_blanks;
use slipher_functions::cast::{CastKind, cast as our_cast};
use slipher_transport::peers::Peers;

use super::ScanExec;
use crate::operators::key_filter::{Courier, KeyFilterBuildExec, KeyFilters};
use crate::operators::testing::{Node, run, source};

const ZONE: i32 = 8192;
/// Three zones.
const ROWS: i32 = 2 * ZONE + 500;
const WIDE: SqlType = SqlType::Decimal {
    precision: 38,
    scale: 0,
};

struct Table {
    node: Node,
    rows: RecordBatch,
    spec: ScanSpec,
    key_filters: Arc<KeyFilters>,
}

impl Table {
    async fn new() -> Self {
        let text = SqlType::Varchar(40);
        let columns = [
            ("id", SqlType::Integer),
            ("digit", SqlType::BigInt),
            ("tag", text),
            ("name", text),
            ("ratio", SqlType::Double),
            ("wide", WIDE),
            ("late", SqlType::Boolean),
        ];
        let node = Node::new(1, 1 << 30, &columns);
        let ids = || 0..ROWS;
        let tags = [
            ["a", "a ", "a\t"],
            ["b", "c", "a long tag, past the bounds"],
            ["z"; 3],
        ];
        let tag = |id: i32| (id % 11 != 0).then_some(tags[(id / ZONE) as usize][id as usize % 3]);
        let ratios = [[-0.0, 0.0], [-1.5, 2.0], [7.0, f64::NAN]];
        let wide = ids().map(|id| i128::from(id) << 70);
        let rows = node.batch(vec![
            Arc::new(Int32Array::from_iter_values(ids())),
            Arc::new(Int64Array::from_iter(ids().map(|id| {
                (id % 7 != 0 && id < 2 * ZONE).then_some(i64::from(id % 10))
            }))),
            Arc::new(StringViewArray::from_iter(ids().map(tag))),
            Arc::new(StringViewArray::from_iter_values(
                ids().map(|id| format!("{} shares a long start {id}", id / ZONE)),
            )),
            Arc::new(Float64Array::from_iter_values(
                ids().map(|id| ratios[(id / ZONE) as usize][id as usize % 2]),
            )),
            Arc::new(Decimal128Array::from_iter_values(wide).with_data_type(WIDE.arrow_type())),
            Arc::new(BooleanArray::from_iter(ids().map(|id| Some(id > ZONE + 9)))),
        ]);
        let spec = node.scan_spec(
            &node
                .write(&[vec![rows.clone()]], &[0], false)
                .await
                .unwrap(),
        );
        Self {
            node,
            rows,
            spec,
            key_filters: Arc::default(),
        }
    }

    fn compile(&self, filter: Expr) -> Arc<dyn PhysicalExpr> {
        let schema = DFSchema::try_from(self.rows.schema()).unwrap();
        SessionContext::new()
            .create_physical_expr(filter, &schema)
            .unwrap()
    }

    fn plan(&self, filters: Vec<Arc<dyn PhysicalExpr>>) -> Arc<ScanExec> {
        let (slices, key_filters) = (self.node.slices.clone(), Arc::clone(&self.key_filters));
        Arc::new(ScanExec::try_new(self.spec.clone(), filters, slices, 2, key_filters).unwrap())
    }

    /// The rows, and how many zones were read.
    async fn scan(&self, filters: Vec<Arc<dyn PhysicalExpr>>) -> Result<(RecordBatch, usize)> {
        let plan = self.plan(filters);
        let rows = run(plan.clone()).await?;
        let count = |name| {
            plan.metrics()
                .unwrap()
                .sum_by_name(name)
                .unwrap()
                .as_usize()
        };
        assert_eq!(count(metric::ZONES_READ) + count(metric::ZONES_SKIPPED), 3);
        Ok((rows, count(metric::ZONES_READ)))
    }

    /// Starts a new query, in which a join on `column` has `keys` in two partitions.
    fn join(&mut self, column: usize, keys: Vec<Option<i64>>) -> Arc<KeyFilterBuildExec> {
        let id = KeyFilterId(1);
        self.key_filters = Arc::default();
        self.spec.key_filters = vec![KeyFilterUse { id, column }];
        self.spec.output = vec![0];
        let keys =
            RecordBatch::try_from_iter([("key", Arc::new(Int64Array::from(keys)) as _)]).unwrap();
        let half = keys.num_rows() / 2;
        let input = source(&[
            vec![keys.slice(0, half)],
            vec![keys.slice(half, keys.num_rows() - half)],
        ]);
        let source = KeyFilterSource {
            id,
            column: 0,
            is_shared: false,
        };
        let courier = Courier {
            query: QueryId(1),
            tasks: 1,
            peers: Peers::local(),
            nodes: Arc::new([]),
        };
        Arc::new(
            KeyFilterBuildExec::try_new(
                input,
                vec![source],
                Arc::clone(&self.key_filters),
                courier,
            )
            .unwrap(),
        )
    }

    async fn joined_ids(&mut self, column: usize, keys: Vec<Option<i64>>) -> (Vec<i32>, usize) {
        let count = keys.len();
        assert_eq!(
            run(self.join(column, keys)).await.unwrap().num_rows(),
            count
        );
        let (rows, zones) = self.scan(Vec::new()).await.unwrap();
        (
            rows.column(0).as_primitive::<Int32Type>().values().to_vec(),
            zones,
        )
    }
}

fn text(value: &str) -> Expr {
    lit(ScalarValue::Utf8View(Some(value.into())))
}

#[tokio::test]
async fn filters_are_exact_and_skip_what_the_bounds_rule_out() {
    let table = Table::new().await;
    let (id, digit, tag, name, ratio) = (
        || col("id"),
        || col("digit"),
        || col("tag"),
        || col("name"),
        || col("ratio"),
    );
    let trimmed = || without_trailing_blanks(tag());
    let cases = [
        (id().gt_eq(lit(ZONE)).and(id().lt(lit(2 * ZONE))), 1),
        (lit(ZONE).gt(id()), 1),
        (id().lt_eq(lit(ZONE)), 2),
        (id().gt(lit(9)).and(id().lt(lit(5))), 1),
        (id().gt(lit(i32::MAX)), 0),
        (id().eq(lit(3)).or(id().eq(lit(ROWS - 1))), 2),
        (
            id().in_list(vec![lit(ROWS - 1), lit(-4), lit(8), lit(9)], false),
            2,
        ),
        (
            id().in_list(vec![lit(1), lit(ScalarValue::Int32(None))], true),
            3,
        ),
        (cast(id(), DataType::Int64).lt(lit(70i64)), 1),
        (
            our_cast(id(), SqlType::BigInt, CastKind::Explicit).lt(lit(70i64)),
            1,
        ),
        (digit().lt_eq(lit(9i64)), 2),
        (
            digit()
                .not_eq(lit(4i64))
                .and(id().gt(lit(77)))
                .and(tag().eq(text("b"))),
            2,
        ),
        (not(digit().gt(lit(2i64))), 2),
        (digit().is_null(), 3),
        (digit().is_not_null(), 2),
        (digit().gt(cast(id(), DataType::Int64)), 3),
        (trimmed().eq(text("a")), 1),
        (trimmed().gt(text("a\t")), 2),
        (trimmed().in_list(vec![text("z")], true), 2),
        (tag().eq(text("a ")), 1),
        (tag().like(text("a %")), 2),
        (tag().not_like(text("z%")), 3),
        (tag().is_null().or(tag().eq(text("c"))), 3),
        (name().like(text("1 s%9")), 1),
        (name().gt(text("1 shares a long start 9")), 2),
        (name().not_eq(text("2 shares a long start 16400")), 3),
        (ratio().eq(lit(0.0)), 2),
        (ratio().lt(lit(0.0)), 1),
        (ratio().gt(lit(f64::MAX)), 1),
        (
            col("wide").lt(lit(ScalarValue::Decimal128(Some(5 << 70), 38, 0))),
            1,
        ),
        (col("late"), 2),
        (not(col("late")), 2),
        (lit(false), 3),
    ];
    for (filter, zones) in cases {
        let compiled = table.compile(filter.clone());
        let keep = compiled
            .evaluate(&table.rows)
            .unwrap()
            .into_array(ROWS as usize)
            .unwrap();
        let expected = filter_record_batch(&table.rows, keep.as_boolean()).unwrap();
        let (found, zones_read) = table.scan(vec![compiled]).await.unwrap();
        assert!(found == expected, "{filter}");
        assert_eq!(zones_read, zones, "{filter}");
    }
}

#[tokio::test]
async fn a_filter_that_can_fail_sees_only_surviving_rows() {
    let table = Table::new().await;
    let divides = table.compile((lit(9i64) / col("digit")).eq(lit(9i64)));
    let guard = table.compile(col("digit").not_eq(lit(0i64)));
    let (rows, _) = table.scan(vec![divides.clone(), guard]).await.unwrap();
    assert_eq!(
        rows.num_rows(),
        (0..2 * ZONE)
            .filter(|id| id % 10 == 1 && id % 7 != 0)
            .count()
    );
    assert_eq!(
        table.scan(vec![divides]).await.unwrap_err().state,
        SqlState::DivisionByZero
    );

    // No tag is a number, but only rows without one get as far as the cast.
    let parses = table.compile(cast(col("tag"), DataType::Int32).is_null());
    let (rows, _) = table
        .scan(vec![parses, table.compile(col("tag").is_null())])
        .await
        .unwrap();
    assert_eq!(rows.num_rows(), (ROWS as usize).div_ceil(11));
}

#[tokio::test]
async fn no_columns_give_counts_and_other_nodes_reads_are_ignored() {
    let mut table = Table::new().await;
    table.spec.output.clear();
    table
        .spec
        .reads
        .push((SliceId(9), table.spec.reads[0].1.clone()));
    assert_eq!(
        table.scan(Vec::new()).await.unwrap().0.num_rows(),
        ROWS as usize
    );
    let plan = table.plan(vec![table.compile((col("id") % lit(100)).eq(lit(0)))]);
    let batches = plan
        .execute(0, Arc::default())
        .unwrap()
        .map(|batch| batch.unwrap().num_rows());
    assert_eq!(
        batches.collect::<Vec<_>>().await,
        [(ROWS as usize).div_ceil(100)]
    );
}

#[tokio::test]
async fn a_scan_that_finds_nothing_still_yields() {
    let mut table = Table::new().await;
    table.spec.reads = vec![table.spec.reads[0].clone(); 10_000];
    let plan = table.plan(vec![table.compile(col("name").like(text("%nowhere%")))]);
    assert!(
        plan.execute(0, Arc::default())
            .unwrap()
            .next()
            .now_or_never()
            .is_none()
    );
}

#[tokio::test]
async fn key_filters_drop_zones_and_rows() {
    let mut table = Table::new().await;
    // The least key makes the span one for bytes, or for bits.
    for least in [-70, -700_000] {
        let keys = vec![Some(least), Some(5), None, Some(i64::from(ROWS) - 1)];
        assert_eq!(table.joined_ids(0, keys).await, (vec![5, ROWS - 1], 2));
    }
    assert_eq!(table.joined_ids(0, vec![None]).await, (vec![], 0));

    // A NULL matches nothing, and a zone of them is not read.
    let threes = (0..2 * ZONE)
        .filter(|id| id % 10 == 3 && id % 7 != 0)
        .collect();
    assert_eq!(table.joined_ids(1, vec![Some(3)]).await, (threes, 2));

    // Keys this far apart need a Bloom filter, which passes a few others too.
    let wanted = || (0..ROWS).step_by(50);
    let keys = wanted()
        .map(i64::from)
        .chain([i64::MIN, i64::MAX])
        .map(Some)
        .collect();
    let (ids, _) = table.joined_ids(0, keys).await;
    assert!(wanted().all(|id| ids.contains(&id)));
    assert!(ids.len() < 2 * wanted().count());
}

#[tokio::test]
async fn a_key_filter_waits_for_every_partition() {
    let mut table = Table::new().await;
    let build = table.join(0, vec![Some(1), Some(2)]);
    for (partition, rows) in [(0, ROWS as usize), (0, ROWS as usize), (1, 2)] {
        assert_eq!(
            build
                .execute(partition, Arc::default())
                .unwrap()
                .count()
                .await,
            1
        );
        assert_eq!(table.scan(Vec::new()).await.unwrap().0.num_rows(), rows);
    }
}
