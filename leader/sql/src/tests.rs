//! Binds statements against tables in memory, and runs them on stock DataFusion.
//!
//! Values and errors are tested over the wire, by the scripts in `tests/sql`. These tests are
//! for what a client cannot see there: the shapes of plans, described types, and the limits.

mod describe;
mod limits;
mod plans;
mod queries;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{LogicalPlan, TableScan, TableSource};
use datafusion::prelude::{SessionConfig, SessionContext};
use slipher_common::ids::ColumnId;
use slipher_common::source::{Relation, RelationColumn};
use slipher_common::table::{Column, schema_of};
use slipher_common::text::format::TextWriter;
use slipher_common::{Result, SqlError, SqlState};

use crate::statement::{ColumnDef, Ddl, Insert, Statement, TableName};
use crate::{BoundQuery, Catalog, Context, Parameters, bind_insert, bind_query, parse};

#[derive(Default)]
struct Database {
    tables: HashMap<String, (Vec<ColumnDef>, Vec<RecordBatch>)>,
}

impl Catalog for Database {
    fn current_schema(&self) -> Option<&str> {
        Some("public")
    }

    fn source(&self, name: &TableName, _: Option<&str>) -> Result<Arc<dyn TableSource>> {
        Ok(self.relation(name)?)
    }
}

impl Database {
    fn relation(&self, name: &TableName) -> Result<Arc<Relation>> {
        let missing = || SqlError::new(SqlState::UndefinedTable, "no such table");
        let (columns, batches) = self.tables.get(&name.table).ok_or_else(missing)?;
        let columns = columns.iter().enumerate().map(|(position, column)| {
            let strings = batches
                .iter()
                .filter_map(|batch| batch.column(position).as_string_view_opt());
            RelationColumn {
                column: Column {
                    id: ColumnId(position as u32),
                    name: column.name.clone(),
                    sql_type: column.sql_type,
                    not_null: column.not_null,
                },
                default: column.default.clone(),
                generated: None,
                nulls: 0,
                range: None,
                distinct: 0.0,
                trailing_blanks: strings.flatten().flatten().any(|text| text.ends_with(' ')),
            }
        });
        let columns: Vec<_> = columns.collect();
        Ok(Arc::new(Relation {
            name: name.table.clone(),
            schema: Arc::new(schema_of(columns.iter().map(|column| &column.column))),
            columns,
            rows: 0,
            dist_key: None,
            is_spread: true,
            replicated: false,
            sort_key: Vec::new(),
            storage: Arc::new(()),
        }))
    }

    fn bind_insert(&self, context: &Context, insert: &Insert) -> Result<BoundQuery> {
        let table = self.relation(&insert.table)?;
        Ok(bind_insert(context, &table, insert, |_| unreachable!())?.query)
    }

    fn with(script: &str) -> Self {
        let mut database = Self::default();
        database.execute(script).unwrap();
        database
    }

    fn context<'a>(&'a self, parameters: Parameters<'a>) -> Context<'a> {
        // 2025-03-12 14:05:09.25, and a minute before.
        let statement_start_micros = 1_741_788_309_250_000;
        Context {
            catalog: self,
            user: "admin",
            database: "dev",
            process_id: 7,
            statement_start_micros,
            transaction_start_micros: statement_start_micros - 60_000_000,
            zone: slipher_common::zone::Zone::UTC,
            settings: None,
            parameters,
        }
    }

    fn execute(&mut self, script: &str) -> Result<()> {
        for statement in parse(script)? {
            let context = self.context(Parameters::Bound(&[]));
            match statement {
                Statement::Ddl(ref ddl) if let Ddl::CreateTable(create) = &**ddl => {
                    self.tables.insert(
                        create.table.name.table.clone(),
                        (create.columns.clone(), Vec::new()),
                    );
                }
                Statement::Insert(insert) => {
                    let schema = self.relation(&insert.table)?.schema.clone();
                    for batch in self.run(&self.bind_insert(&context, &insert)?)? {
                        let batch = RecordBatch::try_new(schema.clone(), batch.columns().to_vec())?;
                        self.tables
                            .get_mut(&insert.table.table)
                            .unwrap()
                            .1
                            .push(batch);
                    }
                }
                other => panic!("cannot execute {other:?}"),
            }
        }
        Ok(())
    }

    fn bind_with(&self, sql: &str, parameters: Parameters) -> Result<BoundQuery> {
        match &parse(sql)?[..] {
            [Statement::Query(query)] => bind_query(&self.context(parameters), query),
            [Statement::Insert(insert)] => self.bind_insert(&self.context(parameters), insert),
            other => panic!("cannot bind {other:?}"),
        }
    }

    fn bind(&self, sql: &str) -> Result<BoundQuery> {
        self.bind_with(sql, Parameters::Bound(&[]))
    }

    /// With no analyzer, so that a coercion which the binder left out is an error.
    fn run(&self, query: &BoundQuery) -> Result<Vec<RecordBatch>> {
        let plan = query.plan.clone().transform_up_with_subqueries(|plan| {
            let LogicalPlan::TableScan(scan) = plan else {
                return Ok(Transformed::no(plan));
            };
            let batches = self.tables[scan.table_name.table()].1.clone();
            let table = MemTable::try_new(scan.source.schema(), vec![batches])?;
            let source = provider_as_source(Arc::new(table));
            Ok(Transformed::yes(LogicalPlan::TableScan(TableScan {
                source,
                ..scan
            })))
        });
        let state = SessionStateBuilder::new()
            .with_default_features()
            .with_config(SessionConfig::new().with_target_partitions(1))
            .with_analyzer_rules(Vec::new());
        let session = SessionContext::new_with_state(state.build());
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        Ok(runtime.block_on(async {
            session
                .execute_logical_plan(plan.data()?)
                .await?
                .collect()
                .await
        })?)
    }

    /// A line of blank-separated values for each row.
    fn rows_of(&self, query: &BoundQuery) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for batch in self.run(query)? {
            for row in 0..batch.num_rows() {
                let cells = batch
                    .columns()
                    .iter()
                    .zip(&query.columns)
                    .map(|(array, column)| {
                        let mut text = Vec::new();
                        let writer = TextWriter::new(array, column.sql_type).unwrap();
                        match array.is_null(row) {
                            true => text.extend(b"NULL"),
                            false => writer.write(row, &mut text),
                        }
                        String::from_utf8(text).unwrap()
                    });
                lines.push(cells.collect::<Vec<_>>().join(" "));
            }
        }
        Ok(lines)
    }

    #[track_caller]
    fn check(&self, sql: &str, expected: &[&str]) {
        assert_eq!(
            self.bind(sql)
                .and_then(|query| self.rows_of(&query))
                .unwrap(),
            expected,
            "{sql}"
        );
    }

    #[track_caller]
    fn check_error(&self, sql: &str, code: &str) {
        let error = self.bind(sql).expect_err(sql);
        assert_eq!(error.state.code(), code, "{sql}: {error}");
    }
}
