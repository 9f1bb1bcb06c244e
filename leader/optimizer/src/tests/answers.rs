//! Runs the SQL scripts on optimized plans, with DataFusion over tables in memory.
//!
//! Each script runs under several sets of made-up statistics. They lead to different join orders
//! and build sides, which must all give the same answers.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, TableScan, col, lit, rollup,
};
use datafusion::physical_plan::collect;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::{SessionConfig, SessionContext};
use slipher_common::source::Relation;
use slipher_common::text::format::TextWriter;
use slipher_common::{Result, SqlError};
use slipher_functions::cast::{CastKind, cast_array};
use slipher_sql::Series;
use slipher_sql::limits::STACK_BYTES;
use slipher_sql::statement::{CreateTable, InsertRows, Statement};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};
use tokio::runtime::{Builder, Runtime};

use super::{Tables, relation};
use crate::{Shared, SharedId, build};

#[test]
fn subqueries() {
    run_script("subqueries");
}

#[test]
fn joins() {
    run_script("joins");
}

#[test]
fn set_operations() {
    run_script("set_operations");
}

#[test]
fn aggregates() {
    run_script("aggregates");
}

#[test]
fn a_predicate_on_a_key_stays_above_grouping_sets() {
    let database = Database::new(|_| 1);
    let numbers = "SELECT n FROM generate_series(1, 3) g (n)";
    let numbers = database.tables.optimized(numbers).unwrap().plan;
    let n = Expr::Column(numbers.schema().columns().remove(0));
    let plan = LogicalPlanBuilder::from(numbers)
        .aggregate([rollup(vec![n.clone()])], [count(lit(1)).alias("rows")])
        .and_then(|plan| plan.filter(n.is_null())?.project([col("rows")])?.build());
    let total = database.execute(crate::optimize(plan.unwrap()).unwrap());
    assert_eq!(
        total.unwrap().column(0).as_ref(),
        &Int64Array::from(vec![3])
    );
}

/// A table's claimed size, from its position in the script.
type Size = fn(u64) -> u64;

/// With the stack that the leader plans on.
fn run_script(name: &'static str) {
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    thread.spawn(|| run_records(name)).unwrap().join().unwrap();
}

fn run_records(name: &str) {
    let path = format!("{}/../../tests/sql/{name}.slt", env!("CARGO_MANIFEST_DIR"));
    let sizes: [Size; 2] = [|n| 10 << n, |n| 10_000_000 >> n];
    let mut failures = Vec::new();
    for size in sizes {
        let mut runner = Runner::new(|| async { Ok(Database::new(size)) });
        // Its own planner cannot run our window functions, and has faults that ours works around.
        runner.add_label("datafusion");
        for record in sqllogictest::parse_file(&path).unwrap() {
            failures.extend(
                runner
                    .run(record)
                    .err()
                    .map(|e| e.display(false).to_string()),
            );
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

struct Database {
    tables: Tables,
    definitions: HashMap<String, CreateTable>,
    size: Size,
    session: SessionContext,
    runtime: Runtime,
    shared: RefCell<HashMap<SharedId, RecordBatch>>,
}

impl DB for Database {
    type Error = SqlError;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        match slipher_sql::parse(sql)?.remove(0) {
            create @ Statement::Ddl(_) => {
                let table = super::created(create);
                let rows = (self.size)(self.definitions.len() as u64);
                self.tables.add(relation(&table, rows, Vec::new()));
                self.definitions
                    .insert(table.table.name.table.clone(), table);
            }
            Statement::Insert(insert) => {
                let InsertRows::Query(rows) = insert.rows else {
                    unreachable!()
                };
                self.fill(&insert.table.table, &rows.to_string())?;
            }
            _ => return self.query(sql),
        }
        Ok(DBOutput::StatementComplete(0))
    }

    fn error_sql_state(error: &SqlError) -> Option<String> {
        Some(error.state.code().to_owned())
    }
}

impl Database {
    fn new(size: Size) -> Self {
        let mut config = SessionConfig::new().with_target_partitions(1);
        config.options_mut().optimizer.join_reordering = false;
        config
            .options_mut()
            .optimizer
            .enable_dynamic_filter_pushdown = false;
        Self {
            tables: Tables::default(),
            definitions: HashMap::new(),
            size,
            session: SessionContext::new_with_config(config),
            runtime: Builder::new_current_thread().build().unwrap(),
            shared: RefCell::default(),
        }
    }

    fn fill(&mut self, table: &str, query: &str) -> Result<()> {
        let rows = self.execute(self.tables.optimized(query)?.plan)?;
        let empty = &self.tables.0[table];
        let columns = rows.columns().iter().zip(&empty.columns);
        let columns = columns.map(|(v, c)| cast_array(v, c.column.sql_type, CastKind::Explicit));
        let batch = RecordBatch::try_new(empty.schema.clone(), columns.collect::<Result<_>>()?)?;
        let mut filled = relation(&self.definitions[table], empty.rows, vec![batch]);
        for column in &mut filled.columns {
            column.trailing_blanks = table == "varchar_keys";
        }
        self.tables.add(filled);
        Ok(())
    }

    fn query(&self, sql: &str) -> Result<DBOutput<DefaultColumnType>> {
        let query = self.tables.optimized(sql)?;
        let batch = self.execute(crate::share_twins(&query.plan)?.unwrap_or(query.plan))?;
        let mut rows = vec![Vec::new(); batch.num_rows()];
        for (values, column) in batch.columns().iter().zip(&query.columns) {
            let formatter = TextWriter::new(values, column.sql_type)?;
            for (index, row) in rows.iter_mut().enumerate() {
                let mut text = Vec::new();
                match values.is_null(index) {
                    true => text.extend(b"NULL"),
                    false => formatter.write(index, &mut text),
                }
                let text = String::from_utf8(text).unwrap();
                row.push(if text.is_empty() {
                    "(empty)".into()
                } else {
                    text
                });
            }
        }
        let types = vec![DefaultColumnType::Any; query.columns.len()];
        Ok(DBOutput::Rows { types, rows })
    }

    /// Puts tables in memory in the place of the nodes that DataFusion cannot run.
    fn execute(&self, plan: LogicalPlan) -> Result<RecordBatch> {
        let plan = plan.transform_down(|node| {
            let table = match (&node, Shared::of(&node)) {
                (LogicalPlan::TableScan(scan), _) => read(scan)?,
                (_, Some(shared)) => self.read_shared(&node, shared)?,
                _ => return Ok(Transformed::no(node)),
            };
            Ok(Transformed::new(table, true, TreeNodeRecursion::Jump))
        })?;
        self.runtime.block_on(async {
            let planner = DefaultPhysicalPlanner::default();
            let plan = planner
                .create_physical_plan(&plan.data, &self.session.state())
                .await?;
            let batches = collect(plan.clone(), self.session.task_ctx()).await?;
            Ok(concat_batches(&plan.schema(), &batches)?)
        })
    }

    fn read_shared(&self, node: &LogicalPlan, shared: &Shared) -> Result<LogicalPlan> {
        let schema = node.schema();
        if !self.shared.borrow().contains_key(&shared.id) {
            let rows = self.execute(shared.rows.as_ref().clone())?;
            self.shared.borrow_mut().insert(shared.id, rows);
        }
        let columns = self.shared.borrow()[&shared.id].columns().to_vec();
        let fields = schema.fields().iter().enumerate();
        let fields = fields.map(|(n, field)| field.as_ref().clone().with_name(format!("c{n}")));
        let rows = RecordBatch::try_new(Arc::new(Schema::new(Vec::from_iter(fields))), columns)?;
        let table = MemTable::try_new(rows.schema(), vec![vec![rows]])?;
        let table = LogicalPlanBuilder::scan("shared", provider_as_source(Arc::new(table)), None)?;
        let outputs = table.schema().iter().zip(schema.iter());
        let outputs = outputs.map(|(own, (table, field))| {
            Expr::from(own).alias_qualified(table.cloned(), field.name())
        });
        let outputs = outputs.collect();
        Ok(build::project(table.build()?, outputs)?)
    }
}

fn read(scan: &TableScan) -> Result<LogicalPlan> {
    let schema = scan.source.schema();
    let batches = match (Relation::of(scan), Series::of(scan)) {
        (Some(relation), _) => Vec::clone(relation.storage.downcast_ref().unwrap()),
        (None, series) => {
            let series = series.unwrap();
            let values: ArrayRef =
                Arc::new(Int64Array::from_iter_values(series.start..=series.stop));
            let values = cast_array(&values, series.sql_type(), CastKind::Explicit)?;
            vec![RecordBatch::try_new(schema.clone(), vec![values])?]
        }
    };
    let source = provider_as_source(Arc::new(MemTable::try_new(schema, vec![batches])?));
    let all = LogicalPlanBuilder::scan(scan.table_name.clone(), source, None)?.build()?;
    let outputs = scan.projected_schema.iter().map(Expr::from).collect();
    Ok(build::project(
        build::filter(all, scan.filters.clone())?,
        outputs,
    )?)
}
