//! The last pass over a syntax tree before `SqlToRel` sees it. It refuses the clauses that would
//! be ignored, labels select items, and has [`super::expressions`] rewrite each expression.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use slipher_common::{Result, SqlError};
use sqlparser::ast::{
    Distinct, Expr, GroupByExpr, Ident, ObjectName, OrderByKind, Query, Select, SelectFlavor,
    SelectItem, SelectItemQualifiedWildcardKind, SetExpr, SetOperator, SetQuantifier, TableAlias,
    TableAliasColumnDef, TableFactor, VisitMut, VisitorMut,
};

use super::aliases::Scope;
use super::expressions::{self, Calls};
use super::names::{self, last_part};
use super::pending::Op;
use super::row_values::RowValues;
use super::unnesting;
use super::windows;
use super::with_queries::{WithQueries, move_column_names};
use super::{
    arrays, connectives, grouping_sets, identifiers, joins, ordering, pivots, series,
    table_functions, wildcards,
};
use crate::parser::split_as_of;
use crate::statement::TableName;
use crate::syntax::{alias_of, table_alias, take};
use crate::walk;

pub(super) struct Prepared {
    /// What each function name in the tree now stands for.
    pub calls: HashMap<String, Op>,
    /// The tables that were written with their schemas in front of a `*`.
    pub qualifiers: Vec<TableName>,
    /// The names in FROM that are not those of WITH queries.
    pub tables: HashSet<TableName>,
}

pub(super) fn prepare(tree: &mut impl VisitMut) -> Result<Prepared> {
    let mut pass = Prepare::default();
    match walk::edit(tree, &mut pass) {
        ControlFlow::Continue(()) => Ok(Prepared {
            calls: pass.calls.0,
            qualifiers: pass.qualifiers,
            tables: pass.tables,
        }),
        ControlFlow::Break(error) => Err(error),
    }
}

#[derive(Default)]
struct Prepare {
    calls: Calls,
    row_values: RowValues,
    from_aliases: unnesting::Aliases,
    with_queries: WithQueries,
    qualifiers: Vec<TableName>,
    tables: HashSet<TableName>,
    /// One for each enclosing query or SELECT.
    scopes: Vec<Scope>,
    scopes_entered: usize,
    unnamed_subqueries: usize,
    /// How many expressions of named windows have been written out.
    copied_from_windows: usize,
}

fn flow(result: Result<()>) -> ControlFlow<SqlError> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

pub(super) fn refuse(features: &[(bool, &str)]) -> Result<()> {
    match features.iter().find(|(used, _)| *used) {
        Some((_, feature)) => Err(SqlError::unsupported(feature)),
        None => Ok(()),
    }
}

impl VisitorMut for Prepare {
    type Break = SqlError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<SqlError> {
        flow(self.query(query))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<SqlError> {
        self.scopes.pop();
        self.with_queries.leave();
        self.hide_values(&mut query.body);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<SqlError> {
        flow(self.select(select))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<SqlError> {
        // `SqlToRel` would refuse an integer as a condition, and take a constant that GROUP BY
        // names for a position.
        let conditions = [
            &mut select.selection,
            &mut select.having,
            &mut select.qualify,
        ];
        let constants = select.projection.iter_mut().filter_map(|item| match item {
            SelectItem::ExprWithAlias {
                expr: expr @ Expr::Value(_),
                ..
            } => Some(expr),
            _ => None,
        });
        conditions
            .into_iter()
            .flatten()
            .chain(constants)
            .for_each(|expr| self.calls.hide(expr));
        if let Some(scope) = self.scopes.pop() {
            scope.mark(select);
        }
        flow(select.from.iter_mut().try_for_each(joins::prepare_joins))?;
        wildcards::prepare(select);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<SqlError> {
        flow(self.table(table))
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<SqlError> {
        match table {
            TableFactor::NestedJoin {
                table_with_joins, ..
            } => flow(joins::prepare_joins(table_with_joins)),
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<SqlError> {
        connectives::regroup(expr);
        flow(arrays::rewrite(expr))?;
        flow(super::datetime::rewrite(expr))?;
        flow(self.row_values.rewrite(expr, false, &mut self.calls))?;
        flow(expressions::before_operands(expr))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<SqlError> {
        flow(self.expr(expr))
    }
}

impl Prepare {
    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        identifiers::bare_quantified_subquery(expr);
        *expr = match take(expr) {
            Expr::Identifier(name) => match self.scopes.last_mut() {
                Some(scope) => scope.lookup(name),
                None => Scope::new(0, &[], &[]).lookup(name),
            },
            Expr::CompoundIdentifier(parts) => match self.scopes.last_mut() {
                Some(scope) => super::paths::hooked(parts, scope),
                None => super::paths::hooked(parts, &mut Scope::new(0, &[], &[])),
            },
            other => identifiers::enclose_subquery(self.calls.lower(other)?),
        };
        Ok(())
    }

    fn query(&mut self, query: &mut Query) -> Result<()> {
        if let Some(with) = &mut query.with {
            super::recursion::unfold(with)?;
            with.cte_tables.iter_mut().for_each(move_column_names);
        }
        let order_by = query.order_by.as_ref();
        refuse(&[
            (!query.locks.is_empty(), "FOR UPDATE or FOR SHARE"),
            (query.for_clause.is_some(), "FOR XML, JSON or BROWSE"),
            (query.settings.is_some(), "SETTINGS"),
            (query.format_clause.is_some(), "FORMAT"),
            (!query.pipe_operators.is_empty(), "the pipe operator"),
            (
                order_by.is_some_and(|by| matches!(by.kind, OrderByKind::All(_))),
                "ORDER BY ALL",
            ),
        ])?;
        self.with_queries.enter(query);
        ordering::unify_limits(query)?;
        set_operations(&mut query.body)?;
        if let SetExpr::Select(select) = &mut *query.body {
            windows::write_out(
                select,
                query.order_by.as_mut(),
                &mut self.copied_from_windows,
            )?;
        }

        let select = leftmost_select(&query.body);
        let labels = select.map(names::labels).unwrap_or_default();
        if let Some(select) = select
            && let Some(OrderByKind::Expressions(keys)) =
                query.order_by.as_mut().map(|by| &mut by.kind)
        {
            for key in keys {
                ordering::order_by_item(&mut key.expr, select, &labels)?;
            }
        }
        self.enter(&[], &labels);
        Ok(())
    }

    fn enter(&mut self, items: &[SelectItem], labels: &[Option<String>]) {
        self.scopes_entered += 1;
        self.scopes
            .push(Scope::new(self.scopes_entered, items, labels));
    }

    fn select(&mut self, select: &mut Select) -> Result<()> {
        windows::write_out(select, None, &mut self.copied_from_windows)?;
        let (GroupByExpr::Expressions(_, modifiers) | GroupByExpr::All(modifiers)) =
            &select.group_by;
        refuse(&[
            (select.into.is_some(), "INTO inside another statement"),
            (
                matches!(select.distinct, Some(Distinct::On(_))),
                "DISTINCT ON",
            ),
            (select.prewhere.is_some(), "PREWHERE"),
            (!select.connect_by.is_empty(), "CONNECT BY"),
            (
                !modifiers.is_empty(),
                "GROUPING SETS with no comma before it",
            ),
            (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
            (select.value_table_mode.is_some(), "SELECT AS"),
            (
                select.flavor != SelectFlavor::Standard,
                "FROM before SELECT",
            ),
        ])?;
        if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
            // HAVING alone makes one group of all rows, even with no aggregate.
            if keys.is_empty() && select.having.is_some() {
                keys.push(Expr::Tuple(Vec::new()));
            }
            grouping_sets::flatten(keys, &mut self.calls)?;
        }
        for condition in [&mut select.selection, &mut select.having]
            .into_iter()
            .flatten()
        {
            self.row_values.condition(condition, &mut self.calls)?;
        }
        self.from_aliases.mark(select)?;
        let labels = names::labels(select);
        self.enter(&select.projection, &labels);
        for (item, label) in select.projection.iter_mut().zip(labels) {
            match (&mut *item, label) {
                (
                    SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. },
                    Some(label),
                ) => {
                    *item = SelectItem::ExprWithAlias {
                        expr: take(expr),
                        alias: Ident::new(label),
                    };
                }
                (SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..), _) => {}
                _ => {
                    return Err(SqlError::unsupported(
                        "more than one alias for a select item",
                    ));
                }
            }
            if let SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(table),
                _,
            ) = item
                && table.0.len() > 1
            {
                self.qualifiers.push(names::name_of(table));
                *table = Ident::new(last_part(table)).into();
            }
        }
        arrays::expand(select)?;
        series::move_to_from(select)
    }

    /// Gives every table an alias, which is what brings it to [`super::relations`].
    fn table(&mut self, table: &mut TableFactor) -> Result<()> {
        if unnesting::is_marked(table) {
            return Ok(());
        }
        table_functions::call_to_subquery(table)?;
        unnesting::check_unmarked(table)?;
        match table {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                with_ordinality,
                sample,
                ..
            } => {
                refuse(&[
                    (!with_hints.is_empty(), "a table hint"),
                    (*with_ordinality, "WITH ORDINALITY"),
                    (sample.is_some(), "TABLESAMPLE"),
                ])?;
                let own_name = split_as_of(last_part(name)).0.to_owned();
                let alias = alias.get_or_insert_with(|| table_alias(own_name.clone()));
                // In Redshift the caller must list its types. Here it has its own.
                if args
                    .take_if(|args| table_functions::is_catalog_table(&own_name, args))
                    .is_some()
                {
                    *name = Ident::new(format!("{own_name}()")).into();
                    alias
                        .columns
                        .iter_mut()
                        .for_each(|column| column.data_type = None);
                }
                if args.is_none() {
                    if !self.with_queries.redirect(name) {
                        self.tables.insert(names::name_of(name));
                    }
                } else {
                    series::refuse_columns(args)?;
                    *name = ObjectName::from(Ident::new(own_name));
                    // A function's alias also names its one column.
                    if alias.columns.is_empty() {
                        alias
                            .columns
                            .push(TableAliasColumnDef::from_name(&alias.name.value));
                    }
                }
            }
            TableFactor::Derived {
                lateral,
                alias,
                sample,
                ..
            } => {
                refuse(&[(*lateral, "LATERAL"), (sample.is_some(), "TABLESAMPLE")])?;
                alias.get_or_insert_with(|| self.unnamed_subquery());
            }
            TableFactor::NestedJoin { .. } => {}
            TableFactor::Pivot { alias, .. } | TableFactor::Unpivot { alias, .. } => {
                alias.get_or_insert_with(|| self.unnamed_subquery());
                pivots::prepare(table)?;
            }
            _ => return Err(SqlError::unsupported("this kind of item in FROM")),
        }
        let alias = alias_of(table).and_then(|alias| alias.as_ref());
        refuse(&[(
            alias.is_some_and(|alias| {
                alias
                    .columns
                    .iter()
                    .any(|column| column.data_type.is_some())
            }),
            "a type in a list of column aliases",
        )])
    }

    fn unnamed_subquery(&mut self) -> TableAlias {
        self.unnamed_subqueries += 1;
        table_alias(format!("subquery {}", self.unnamed_subqueries))
    }

    /// `SqlToRel` would cast the cells of a column to one type.
    fn hide_values(&mut self, body: &mut SetExpr) {
        match body {
            SetExpr::Values(values) => {
                let cells = values.rows.iter_mut().flat_map(|row| &mut row.content);
                cells.for_each(|cell| self.calls.hide(cell));
            }
            SetExpr::SetOperation { left, right, .. } => {
                self.hide_values(left);
                self.hide_values(right);
            }
            _ => {}
        }
    }
}

fn set_operations(body: &mut SetExpr) -> Result<()> {
    match body {
        SetExpr::SetOperation {
            left,
            op,
            set_quantifier,
            right,
        } => {
            if *op == SetOperator::Minus {
                *op = SetOperator::Except;
            }
            match (*op, *set_quantifier) {
                (_, SetQuantifier::None | SetQuantifier::Distinct | SetQuantifier::All) => {}
                (op, quantifier) => {
                    return Err(SqlError::unsupported(format_args!("{op} {quantifier}")));
                }
            }
            set_operations(left)?;
            set_operations(right)
        }
        SetExpr::Select(select) if select.top.is_some() => Err(SqlError::unsupported(
            "TOP in a set operation, without parentheses,",
        )),
        SetExpr::Select(select) => wildcards::exclude_items(select),
        SetExpr::Query(_) | SetExpr::Values(_) => Ok(()),
        SetExpr::Table(_) => Err(SqlError::unsupported("TABLE as a query")),
        SetExpr::Insert(_) => Err(SqlError::unsupported("INSERT inside a query")),
        SetExpr::Update(_) => Err(SqlError::unsupported("UPDATE inside a query")),
        SetExpr::Delete(_) => Err(SqlError::unsupported("DELETE inside a query")),
        SetExpr::Merge(_) => Err(SqlError::unsupported("MERGE inside a query")),
    }
}

/// The SELECT that names a query's columns.
fn leftmost_select(body: &SetExpr) -> Option<&Select> {
    match body {
        SetExpr::Select(select) => Some(select),
        SetExpr::Query(query) => leftmost_select(&query.body),
        SetExpr::SetOperation { left, .. } => leftmost_select(left),
        _ => None,
    }
}
