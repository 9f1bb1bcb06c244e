//! Rebuilds a plan so that a name means the same column wherever it occurs.
//!
//! After this a predicate or a join can move without being rewritten, and neither the order of a
//! node's columns nor extra ones matter. Aliases, and projections that only rename, disappear.
//! Right joins become left joins, with every condition in the filter.

mod distinct;
mod grouping;

use std::rc::Rc;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, DFSchemaRef, JoinType, NullEquality, Result};
use datafusion::logical_expr::expr::{InSubquery, SetComparison};
use datafusion::logical_expr::{
    Distinct, EmptyRelation, Expr, FetchType, Join, Limit, LogicalPlan, SkipType, SortExpr,
    Subquery, TableScan, Union, Values,
};
use slipher_common::checkpoint::checkpoint;
use slipher_common::unnest::Unnest;
use slipher_common::{SqlError, SqlState};

use crate::exprs::{conjuncts, has_subquery, named, not_distinct, with_stack};
use crate::names::Names;
use crate::simplify::Simplifier;
use crate::{Shared, build};

/// Some rewrites read an input twice, so nesting them doubles the plan at each level.
const MAX_COPIED_NODES: usize = 20_000;

/// A new plan, and its name for each column of the old one.
pub type Renamed = (LogicalPlan, Vec<Column>);

pub fn normalize(
    plan: &LogicalPlan,
    names: &mut Names,
    simplifier: Option<&Simplifier>,
) -> Result<Renamed> {
    let mut normalizer = Normalizer {
        names,
        simplifier,
        enclosing: Vec::new(),
    };
    normalizer.plan(plan)
}

/// A second instance of a normalized plan, which shares no name with the first.
pub fn copy(plan: &LogicalPlan, names: &mut Names) -> Result<Renamed> {
    plan.apply(|_| {
        names.copied_nodes += 1;
        Ok(TreeNodeRecursion::Continue)
    })?;
    if names.copied_nodes > MAX_COPIED_NODES {
        let message = "the statement's subqueries are too complex to plan";
        return Err(SqlError::new(SqlState::StatementTooComplex, message).into());
    }
    normalize(plan, names, None)
}

/// The columns that a node's expressions can read.
#[derive(Clone)]
struct Scope {
    before: DFSchemaRef,
    after: DFSchemaRef,
    /// The new name of each column of `before`.
    columns: Rc<[Column]>,
}

impl Scope {
    fn new(before: &DFSchemaRef, after: &LogicalPlan, columns: Vec<Column>) -> Self {
        Self {
            before: Arc::clone(before),
            after: Arc::clone(after.schema()),
            columns: columns.into(),
        }
    }

    fn rename(&self, column: &Column) -> Result<Column> {
        Ok(self.columns[self.before.index_of_column(column)?].clone())
    }
}

struct Normalizer<'a> {
    names: &'a mut Names,
    simplifier: Option<&'a Simplifier<'a>>,
    /// The scopes of the queries around this one, innermost last.
    enclosing: Vec<Scope>,
}

impl Normalizer<'_> {
    fn plan(&mut self, plan: &LogicalPlan) -> Result<Renamed> {
        with_stack(|| self.node(plan))
    }

    fn input(&mut self, input: &LogicalPlan) -> Result<(LogicalPlan, Scope)> {
        let (plan, columns) = self.plan(input)?;
        let scope = Scope::new(input.schema(), &plan, columns);
        Ok((plan, scope))
    }

    fn node(&mut self, plan: &LogicalPlan) -> Result<Renamed> {
        if let Some(unnest) = Unnest::of(plan) {
            return self.unnest(unnest);
        }
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan, scan.table_name.table()),
            LogicalPlan::SubqueryAlias(alias) => match alias.input.as_ref() {
                LogicalPlan::TableScan(scan) => self.scan(scan, alias.alias.table()),
                input => self.plan(input),
            },
            LogicalPlan::Projection(projection) => {
                let (input, scope) = self.input(&projection.input)?;
                self.projection(input, &scope, &projection.expr)
            }
            LogicalPlan::Filter(filter) => {
                let (input, scope) = self.input(&filter.input)?;
                let predicates = conjuncts(self.expr(&filter.predicate, &scope)?);
                Ok((build::filter(input, predicates)?, scope.columns.to_vec()))
            }
            LogicalPlan::Sort(sort) => {
                let (input, scope) = self.input(&sort.input)?;
                let sorted = build::sort(input, self.order(&sort.expr, &scope)?);
                Ok((build::limit(sorted, 0, sort.fetch), scope.columns.to_vec()))
            }
            LogicalPlan::Window(window) => {
                let (input, scope) = self.input(&window.input)?;
                let mut columns = scope.columns.to_vec();
                let calls = self.calls(&window.window_expr, &scope, &mut columns)?;
                Ok((build::window(input, calls)?, columns))
            }
            LogicalPlan::Limit(limit) => self.limit(limit),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Distinct(Distinct::All(input)) => self.distinct(input),
            LogicalPlan::Distinct(Distinct::On(distinct)) => self.distinct_on(distinct),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Union(union) => self.union(union),
            LogicalPlan::Values(values) => self.values(values),
            LogicalPlan::EmptyRelation(empty) => {
                let schema = self.fresh_schema(&empty.schema)?;
                let columns = schema.columns();
                let empty = EmptyRelation { schema, ..*empty };
                Ok((LogicalPlan::EmptyRelation(empty), columns))
            }
            LogicalPlan::Subquery(_) => Err(SqlError::unsupported("LATERAL").into()),
            LogicalPlan::Unnest(_) => Err(SqlError::unsupported("UNNEST").into()),
            other => match Shared::of(other) {
                Some(shared) => {
                    let schema = self.fresh_schema(other.schema())?;
                    let columns = schema.columns();
                    Ok((shared.read_as(schema), columns))
                }
                None => Err(SqlError::unsupported(other.display()).into()),
            },
        }
    }

    fn scan(&mut self, scan: &TableScan, alias: &str) -> Result<Renamed> {
        debug_assert!(scan.filters.is_empty(), "filters reach scans later");
        let table_name = self.names.table(alias);
        let schema = scan.projected_schema.as_ref().clone();
        let schema = schema.replace_qualifier(table_name.clone());
        let columns = schema.columns();
        let scan = TableScan {
            table_name,
            projected_schema: Arc::new(schema),
            ..scan.clone()
        };
        Ok((LogicalPlan::TableScan(scan), columns))
    }

    fn projection(&mut self, input: LogicalPlan, scope: &Scope, exprs: &[Expr]) -> Result<Renamed> {
        let mut columns = Vec::with_capacity(exprs.len());
        let mut computed = Vec::new();
        let mut passed = Vec::new();
        for written in exprs {
            match self.expr(written, scope)? {
                Expr::Column(column) => {
                    if !passed.contains(&column) {
                        passed.push(column.clone());
                    }
                    columns.push(column);
                }
                expr => {
                    let column = self.names.column_for(written);
                    computed.push(named(expr, &column));
                    columns.push(column);
                }
            }
        }
        if computed.is_empty() {
            return Ok((input, columns));
        }
        let outputs = passed.into_iter().map(Expr::Column).chain(computed);
        Ok((build::project(input, outputs.collect())?, columns))
    }

    fn unnest(&mut self, unnest: &Unnest) -> Result<Renamed> {
        let (input, scope) = self.input(&unnest.input)?;
        let source = (
            scope.rename(&unnest.source)?.into(),
            self.names.column("source"),
        );
        let added = unnest
            .added
            .each_ref()
            .map(|column| self.names.column(&column.name));
        let passed = unnest.passed();
        let passed = passed
            .iter()
            .filter_map(Expr::try_as_col)
            .map(|column| scope.rename(column));
        let columns = passed.chain(added.clone().map(Ok)).collect::<Result<_>>()?;
        Ok((
            Unnest::plan(input, source, added, unnest.iteration)?,
            columns,
        ))
    }

    fn limit(&mut self, limit: &Limit) -> Result<Renamed> {
        let (input, scope) = self.input(&limit.input)?;
        let mut fold = |count: &Option<Box<Expr>>| {
            let count = count.as_ref().map(|count| self.expr(count, &scope));
            count.transpose().map(|count| count.map(Box::new))
        };
        let folded = Limit {
            skip: fold(&limit.skip)?,
            fetch: fold(&limit.fetch)?,
            input: Arc::clone(&limit.input),
        };
        let (skip, fetch) = limit_bounds(&folded)?;
        Ok((build::limit(input, skip, fetch), scope.columns.to_vec()))
    }

    fn join(&mut self, join: &Join) -> Result<Renamed> {
        let (left, left_scope) = self.input(&join.left)?;
        let (right, right_scope) = self.input(&join.right)?;
        let both = [&*left_scope.columns, &*right_scope.columns].concat();
        let mut conditions = Vec::new();
        for (left_key, right_key) in &join.on {
            let left_key = self.expr(left_key, &left_scope)?;
            let right_key = self.expr(right_key, &right_scope)?;
            conditions.push(match join.null_equality {
                NullEquality::NullEqualsNothing => left_key.eq(right_key),
                NullEquality::NullEqualsNull => not_distinct(left_key, right_key),
            });
        }
        if let Some(filter) = &join.filter {
            let scope = Scope {
                before: Arc::new(left_scope.before.join(&right_scope.before)?),
                after: Arc::new(left.schema().join(right.schema())?),
                columns: both.as_slice().into(),
            };
            conditions.extend(conjuncts(self.expr(filter, &scope)?));
        }
        let kind = join.join_type;
        let columns = match kind {
            JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full => both,
            JoinType::LeftSemi | JoinType::LeftAnti => left_scope.columns.to_vec(),
            JoinType::RightSemi | JoinType::RightAnti => right_scope.columns.to_vec(),
            JoinType::LeftMark | JoinType::RightMark => {
                return Err(SqlError::unsupported("a mark join").into());
            }
        };
        let plan = match kind {
            JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => {
                build::join(right, left, kind.swap(), conditions)?
            }
            _ => build::join(left, right, kind, conditions)?,
        };
        Ok((plan, columns))
    }

    fn union(&mut self, union: &Union) -> Result<Renamed> {
        let columns = self.fresh_schema(&union.schema)?.columns();
        let mut pending: Vec<_> = union.inputs.iter().rev().collect();
        let mut inputs = Vec::new();
        while let Some(input) = pending.pop() {
            if let LogicalPlan::Union(nested) = input.as_ref() {
                pending.extend(nested.inputs.iter().rev());
                continue;
            }
            let (input, own) = self.plan(input)?;
            let outputs = own.into_iter().zip(&columns);
            let outputs = outputs.map(|(own, shared)| named(Expr::Column(own), shared));
            inputs.push(build::project(input, outputs.collect())?);
        }
        Ok((build::union(inputs)?, columns))
    }

    fn values(&mut self, values: &Values) -> Result<Renamed> {
        let schema = self.fresh_schema(&values.schema)?;
        let columns = schema.columns();
        let nothing = build::one_row();
        let scope = Scope::new(nothing.schema(), &nothing, Vec::new());
        let rows = values.values.iter();
        let rows = rows.map(|row| row.iter().map(|expr| self.expr(expr, &scope)).collect());
        let rows: Vec<Vec<Expr>> = rows.collect::<Result<_>>()?;

        let needs_input = |expr: &Expr| has_subquery(expr) || expr.contains_outer();
        if !rows.iter().flatten().any(needs_input) {
            let values = Values {
                schema,
                values: rows,
            };
            return Ok((LogicalPlan::Values(values), columns));
        }
        let selects = rows.into_iter().map(|row| {
            let outputs = row.into_iter().zip(&columns);
            let outputs = outputs.map(|(expr, column)| named(expr, column));
            build::project(nothing.clone(), outputs.collect())
        });
        Ok((build::union(selects.collect::<Result<_>>()?)?, columns))
    }

    fn fresh_schema(&mut self, schema: &DFSchema) -> Result<DFSchemaRef> {
        let fields = schema.fields().iter().map(|field| {
            let name = self.names.column(field.name()).name;
            field.as_ref().clone().with_name(name)
        });
        DFSchema::from_unqualified_fields(fields.collect(), Default::default()).map(Arc::new)
    }

    /// Constant keys are left out, as they order nothing.
    fn order(&mut self, order: &[SortExpr], scope: &Scope) -> Result<Vec<SortExpr>> {
        let mut keys: Vec<SortExpr> = Vec::new();
        for key in order {
            let expr = self.expr(&key.expr, scope)?;
            if expr.as_literal().is_none() && keys.iter().all(|earlier| earlier.expr != expr) {
                keys.push(key.with_expr(expr));
            }
        }
        Ok(keys)
    }

    /// Rewrites aggregate or window calls, and adds their new names to `columns`.
    fn calls(
        &mut self,
        calls: &[Expr],
        scope: &Scope,
        columns: &mut Vec<Column>,
    ) -> Result<Vec<Expr>> {
        let calls = calls.iter().map(|call| {
            let call = self.expr(call, scope)?;
            let column = self.names.column_for(&call);
            columns.push(column.clone());
            Ok(named(call, &column))
        });
        calls.collect()
    }

    fn expr(&mut self, expr: &Expr, scope: &Scope) -> Result<Expr> {
        let renamed = expr.clone().transform_up(|mut part| {
            checkpoint();
            match &mut part {
                Expr::Alias(alias) => part = std::mem::take(&mut alias.expr),
                Expr::Column(column) => *column = scope.rename(column)?,
                Expr::OuterReferenceColumn(field, column) => {
                    // A copy keeps its references to queries outside the copied part.
                    let mut enclosing = self.enclosing.iter().rev();
                    if let Some(outer) = enclosing.find(|s| s.before.is_column_from_schema(column))
                    {
                        *column = outer.rename(column)?;
                        *field = Arc::clone(outer.after.qualified_field_from_column(column)?.1);
                    }
                }
                Expr::Exists(exists) => self.subquery(&mut exists.subquery, scope)?,
                Expr::ScalarSubquery(subquery)
                | Expr::InSubquery(InSubquery { subquery, .. })
                | Expr::SetComparison(SetComparison { subquery, .. }) => {
                    if subquery.subquery.schema().fields().len() != 1 {
                        return Err(
                            SqlError::unsupported("a subquery of several columns here").into()
                        );
                    }
                    self.subquery(subquery, scope)?;
                }
                _ => {}
            }
            if let Expr::ScalarSubquery(Subquery { subquery, .. }) = &mut part {
                allow_null(Arc::make_mut(subquery))?;
            }
            Ok(Transformed::yes(part))
        })?;
        match self.simplifier {
            Some(simplifier) => simplifier.simplify(renamed.data, &scope.after),
            None => Ok(renamed.data),
        }
    }

    /// The new subquery's first column is the old one's.
    fn subquery(&mut self, subquery: &mut Subquery, scope: &Scope) -> Result<()> {
        self.enclosing.push(scope.clone());
        let renamed = self.plan(&subquery.subquery);
        self.enclosing.pop();
        let (plan, columns) = renamed?;
        let first = columns.into_iter().take(1).map(Expr::Column);
        subquery.subquery = Arc::new(build::project(plan, first.collect())?);
        subquery.outer_ref_columns.clear();
        Ok(())
    }
}

/// A scalar subquery is NULL if it has no row, but DataFusion goes by its column alone.
fn allow_null(subquery: &mut LogicalPlan) -> Result<()> {
    if let LogicalPlan::Projection(top) = subquery {
        let (table, field) = top.schema.qualified_field(0);
        let column = (
            table.cloned(),
            Arc::new(field.as_ref().clone().with_nullable(true)),
        );
        top.schema = Arc::new(DFSchema::new_with_metadata(
            vec![column],
            Default::default(),
        )?);
    }
    Ok(())
}

/// How many rows a limit skips, and how many it then passes.
pub fn limit_bounds(limit: &Limit) -> Result<(usize, Option<usize>)> {
    match (limit.get_skip_type()?, limit.get_fetch_type()?) {
        (SkipType::Literal(skip), FetchType::Literal(fetch)) => Ok((skip, fetch)),
        _ => Err(SqlError::unsupported("a LIMIT or OFFSET that is not a constant").into()),
    }
}
