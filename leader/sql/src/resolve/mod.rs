//! The first half of binding: gives a query its shape and finds what every name refers to.
//!
//! DataFusion's `SqlToRel` does that, but it also types expressions as it goes, by rules that
//! are not Redshift's and that no hook replaces. So [`prepare`] first turns each operator, cast
//! and call into a [`pending`] one that has no type. The plan that comes out cannot run until
//! [`crate::typing`] has rebuilt it.

mod aliases;
pub(crate) mod arrays;
mod connectives;
mod datetime;
mod errors;
mod expressions;
mod grouping_sets;
mod identifiers;
mod joins;
pub(crate) mod names;
pub(crate) mod namesakes;
mod ordering;
mod paths;
pub(crate) mod pending;
mod pivots;
mod prepare;
pub(crate) mod recursion;
mod relations;
mod row_values;
mod series;
mod table_functions;
pub(crate) mod unnesting;
mod wildcards;
mod windows;
mod with_queries;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, TableReference};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, RelationPlanner};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use slipher_common::checkpoint::checkpoint;
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast;

use self::pending::{Op, PendingSeries};
use self::prepare::Prepared;
pub(crate) use self::relations::check_plan_size;
use crate::parser::split_as_of;
use crate::statement::TableName;
use crate::typing::check_function_name;
use crate::{Catalog, Series};

pub(crate) static CONFIG: LazyLock<Arc<ConfigOptions>> = LazyLock::new(|| {
    let mut options = ConfigOptions::default();
    // It would copy each WITH query for each reader, and typing knows them by their addresses.
    options.sql_parser.enable_subquery_sort_elimination = false;
    Arc::new(options)
});

pub(crate) fn query(catalog: &dyn Catalog, query: &ast::Query) -> Result<LogicalPlan> {
    query_over(catalog, query, &[])
}

/// The bare names of `tables` mean those, whatever the catalog has.
pub(crate) fn query_over(
    catalog: &dyn Catalog,
    query: &ast::Query,
    tables: &[(&str, Arc<dyn TableSource>)],
) -> Result<LogicalPlan> {
    let mut query = Box::new(query.clone());
    namesakes::separate(catalog, &mut query)?;
    ordering::keep_inner_order(&mut query);
    let mut statement = ast::Statement::Query(query);
    let provider = Provider::new(catalog, prepare::prepare(&mut statement)?, tables);
    let resolved = provider.planner().sql_statement_to_plan(statement);
    provider.finish(resolved)
}

/// The tables and views that a query names, without looking them up.
pub fn table_names(query: &ast::Query) -> Result<Vec<TableName>> {
    Ok(prepare::prepare(&mut query.clone())?
        .tables
        .into_iter()
        .collect())
}

/// Resolves an expression that has no columns to refer to.
pub(crate) fn expression(catalog: &dyn Catalog, expr: &ast::Expr) -> Result<Expr> {
    let mut expr = expr.clone();
    let provider = Provider::new(catalog, prepare::prepare(&mut expr)?, &[]);
    let resolved =
        provider
            .planner()
            .sql_to_expr(expr, &DFSchema::empty(), &mut PlannerContext::new());
    provider.finish(resolved)
}

struct Provider<'a> {
    catalog: &'a dyn Catalog,
    prepared: Prepared,
    sources: RefCell<HashMap<TableName, Result<Arc<dyn TableSource>>>>,
    names: Arc<identifiers::BinaryOperators>,
    operators: [Arc<dyn ExprPlanner>; 1],
}

impl<'a> Provider<'a> {
    fn new(
        catalog: &'a dyn Catalog,
        prepared: Prepared,
        tables: &[(&str, Arc<dyn TableSource>)],
    ) -> Self {
        let names = Arc::new(identifiers::BinaryOperators::default());
        let given = tables
            .iter()
            .map(|(name, source)| (TableName::bare(name), Ok(Arc::clone(source))));
        let provider = Self {
            catalog,
            prepared,
            sources: RefCell::new(given.collect()),
            operators: [Arc::<identifiers::BinaryOperators>::clone(&names)],
            names,
        };
        // Views are bound here, where the stack is shallow. An error waits until its name is met.
        for name in &provider.prepared.tables {
            let _ = provider.source(name);
        }
        provider
    }

    fn source(&self, written: &TableName) -> Result<Arc<dyn TableSource>> {
        let mut sources = self.sources.borrow_mut();
        let found = sources.entry(written.clone()).or_insert_with(|| {
            let (table, as_of) = split_as_of(&written.table);
            let name = TableName {
                table: table.to_owned(),
                ..written.clone()
            };
            self.catalog.source(&name, as_of)
        });
        found.clone()
    }

    /// Tables are matched by their aliases, so the schema in `schema.table.column` is checked last.
    fn finish<T>(self, resolved: PlanResult<T>) -> Result<T> {
        let resolved = resolved.map_err(|error| self.root_cause(errors::translate(error)))?;
        let mut qualifiers = self.names.take_qualifiers();
        qualifiers.extend(self.prepared.qualifiers.iter().cloned());
        for name in qualifiers {
            self.source(&name).map_err(|_| {
                let message = format!("missing FROM-clause entry for table \"{name}\"");
                SqlError::new(SqlState::UndefinedTable, message)
            })?;
        }
        Ok(resolved)
    }

    /// A misspelt aggregate is taken for a scalar function, so its argument seems ungrouped.
    fn root_cause(&self, error: SqlError) -> SqlError {
        if error.state != SqlState::GroupingError {
            return error;
        }
        let unknown = self.prepared.calls.values().filter_map(|op| match op {
            Op::Function(name) => Some((name, check_function_name(self.catalog, name).err()?)),
            _ => None,
        });
        let first = unknown.min_by_key(|&(name, _)| name);
        first.map_or(error, |(_, cause)| cause)
    }

    fn planner(&self) -> SqlToRel<'_, Self> {
        // The tokenizer has folded identifiers already. The default order of NULLs is Redshift's.
        let options = ParserOptions::new()
            .with_enable_ident_normalization(false)
            .with_collect_spans(true);
        SqlToRel::new_with_options(self, options)
    }

    fn call(&self, name: &str, over_rows: bool) -> Option<pending::Pending> {
        checkpoint();
        let op = self.prepared.calls.get(name)?;
        (matches!(op, Op::Grouping | Op::Aggregate(_) | Op::Window(_)) == over_rows)
            .then(|| op.clone().pending())
    }
}

impl ContextProvider for Provider<'_> {
    fn get_table_source(&self, name: TableReference) -> PlanResult<Arc<dyn TableSource>> {
        let name = TableName {
            database: name.catalog().map(str::to_owned),
            schema: name.schema().map(str::to_owned),
            table: name.table().to_owned(),
        };
        // `SqlToRel` also asks for the names of WITH queries, and a view must not come to depend on
        // their namesakes.
        if name.schema.is_none() && !self.prepared.tables.contains(&name) {
            return Err(name.not_found().into());
        }
        Ok(self.source(&name)?)
    }

    fn get_table_function_source(
        &self,
        name: &str,
        args: Vec<Expr>,
    ) -> PlanResult<Arc<dyn TableSource>> {
        if name != Series::NAME {
            let message = format!("table function {name} does not exist");
            return Err(SqlError::new(SqlState::UndefinedFunction, message).into());
        }
        Ok(Arc::new(PendingSeries(args)))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.operators
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        static PLANNERS: LazyLock<[Arc<dyn RelationPlanner>; 1]> =
            LazyLock::new(|| [Arc::new(relations::Relations)]);
        &*PLANNERS
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.call(name, false).map(|call| Arc::new(call.into()))
    }

    /// `SqlToRel` takes an aggregate with OVER for a window function, so this serves for both.
    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.call(name, true).map(|call| Arc::new(call.into()))
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &CONFIG
    }

    // The lists only feed suggestions for an unknown name, and every name is known.

    fn udf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}
