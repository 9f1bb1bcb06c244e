//! Tables for the tests, and the checks that every optimized plan has to pass.

mod answers;
mod calendar;
mod plans;
mod statistics;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;
use slipher_common::ids::ColumnId;
use slipher_common::source::{Relation, RelationColumn};
use slipher_common::table::{Column, schema_of};
use slipher_common::{Result, SqlError, SqlState};
use slipher_sql::statement::{
    ColumnRef, CreateTable, Ddl, DistStyle, SortKey, Statement, TableName,
};
use slipher_sql::{BoundQuery, Catalog, Context, Parameters};

use crate::exprs::{contains, has_subquery};

#[derive(Default)]
struct Tables(HashMap<String, Arc<Relation>>);

impl Catalog for Tables {
    fn source(
        &self,
        name: &TableName,
        _: Option<&str>,
    ) -> Result<Arc<dyn datafusion::logical_expr::TableSource>> {
        let missing = || SqlError::new(SqlState::UndefinedTable, &name.table);
        Ok(self.0.get(&name.table).cloned().ok_or_else(missing)?)
    }
}

impl Tables {
    fn add(&mut self, relation: Relation) {
        self.0.insert(relation.name.clone(), Arc::new(relation));
    }

    fn context(&self) -> Context<'_> {
        Context {
            catalog: self,
            user: "admin",
            database: "dev",
            process_id: 1,
            statement_start_micros: 0,
            transaction_start_micros: 0,
            zone: slipher_common::zone::Zone::UTC,
            settings: None,
            parameters: Parameters::Bound(&[]),
        }
    }

    fn optimized(&self, sql: &str) -> Result<BoundQuery> {
        let Statement::Query(query) = slipher_sql::parse(sql)?.remove(0) else {
            panic!("not a query: {sql}");
        };
        let bound = slipher_sql::bind_query(&self.context(), &query)?;
        let plan = crate::optimize(bound.plan.clone())?;
        let columns = |plan: &LogicalPlan| {
            let fields = plan.schema().fields().iter();
            Vec::from_iter(fields.map(|f| (f.name().clone(), f.data_type().clone())))
        };
        assert_eq!(columns(&plan), columns(&bound.plan), "{sql}");
        assert_runnable(&plan);
        Ok(BoundQuery { plan, ..bound })
    }
}

fn assert_runnable(plan: &LogicalPlan) {
    let check = |node: &LogicalPlan| {
        assert!(!matches!(node, LogicalPlan::Distinct(_)), "{plan}");
        for expr in node.expressions() {
            assert!(!has_subquery(&expr), "{plan}");
            assert!(!contains(&expr, |part| part.contains_outer()), "{plan}");
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply(check).unwrap();
}

fn created(statement: Statement) -> CreateTable {
    match &statement {
        Statement::Ddl(ddl) if let Ddl::CreateTable(table) = &**ddl => table.clone(),
        other => panic!("not a CREATE TABLE: {other:?}"),
    }
}

/// A table of `rows` rows, whose columns are said to have no repeated values.
fn relation(definition: &CreateTable, rows: u64, batches: Vec<RecordBatch>) -> Relation {
    let columns = definition.columns.iter().zip(0..);
    let columns = columns.map(|(column, id)| RelationColumn {
        column: Column {
            id: ColumnId(id),
            name: column.name.clone(),
            sql_type: column.sql_type,
            not_null: column.not_null,
        },
        default: None,
        generated: None,
        nulls: 0,
        range: None,
        distinct: rows as f64,
        trailing_blanks: false,
    });
    let columns: Vec<_> = columns.collect();
    let table = &definition.table;
    let position =
        |key: &ColumnRef| key.position_among(definition.columns.iter().map(|column| &column.name));
    Relation {
        name: table.name.table.clone(),
        schema: Arc::new(schema_of(columns.iter().map(|c| &c.column))),
        columns,
        rows,
        is_spread: true,
        dist_key: match &table.dist_style {
            Some(DistStyle::Key(column)) => position(column),
            _ => None,
        },
        replicated: table.dist_style == Some(DistStyle::All),
        sort_key: match &table.sort_key {
            Some(SortKey::Compound(columns)) => columns.iter().filter_map(position).collect(),
            _ => Vec::new(),
        },
        storage: Arc::new(batches),
    }
}
