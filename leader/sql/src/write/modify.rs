//! UPDATE and DELETE, and what MERGE shares with them.
//!
//! Each is bound as a SELECT over its table with row ids, so it has every form that SELECT has.

use std::sync::Arc;

use datafusion::logical_expr::TableSource;
use slipher_common::row_id::RowId;
use slipher_common::source::Relation;
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast::{Expr, Ident, SelectItem, SetExpr, TableFactor, TableWithJoins, Visit, With};

use super::BoundWrite;
use super::columns::{Target, is_default};
use crate::resolve::names::name_of;
use crate::statement::{Action, Form, Modify, TableName};
use crate::syntax::{self, alias_of, items_of, table, table_alias};
use crate::typing::{Rows, Typed, Typer};
use crate::walk;
use crate::{Context, resolve};

/// What the table with row ids is called, which no statement can spell either.
const WITH_ROW_IDS: &str = RowId::COLUMN_NAME;

/// The last column of `table` must be the row id. The plan yields the id of a row to delete or NULL,
/// whether to store a row, and then, unless it stores none, every column in order and in its type.
pub fn bind_modify(
    context: &Context,
    table: &Arc<Relation>,
    statement: &Modify,
) -> Result<BoundWrite> {
    let statement = &mut statement.clone();
    resolve::namesakes::separate_in_write(context.catalog, statement)?;
    let modifier = Modifier {
        target: Target::new(context, table, &table.columns[..table.columns.len() - 1]),
        source: Arc::clone(table) as _,
        statement,
    };
    modifier.target.bind(|typer| match &statement.form {
        Form::Searched {
            action,
            from,
            condition,
        } => modifier.searched(typer, action, from, condition),
        Form::Merge {
            source,
            on,
            clauses,
        } => modifier.merge(typer, source, on, clauses),
    })
}

pub(super) struct Modifier<'a> {
    pub target: Target<'a>,
    source: Arc<dyn TableSource>,
    pub statement: &'a Modify,
}

impl Modifier<'_> {
    /// The name that the statement knows its table by.
    pub fn alias(&self) -> &str {
        self.statement
            .alias
            .as_ref()
            .unwrap_or(&self.statement.table.table)
    }

    pub fn table_as(alias: &str) -> TableFactor {
        table(
            Ident::new(WITH_ROW_IDS).into(),
            table_alias(alias.to_owned()),
            None,
        )
    }

    /// The row id, and then the table's own columns.
    pub fn stored_row(&self, alias: &str) -> Vec<Expr> {
        let names = std::iter::once(RowId::COLUMN_NAME.to_owned()).chain(self.target.names());
        names.map(|name| syntax::column(alias, &name)).collect()
    }

    pub fn resolve(
        &self,
        with: Option<With>,
        body: SetExpr,
    ) -> Result<datafusion::logical_expr::LogicalPlan> {
        let tables = [(WITH_ROW_IDS, Arc::clone(&self.source))];
        let resolved = resolve::query_over(
            self.target.context.catalog,
            &syntax::query(with, body),
            &tables,
        );
        resolved.map_err(|error| match error.message.contains(WITH_ROW_IDS) {
            true if error.state == SqlState::GroupingError => SqlError::new(
                error.state,
                format!(
                    "aggregate functions are not allowed in {}",
                    self.statement.verb()
                ),
            ),
            _ => error,
        })
    }

    /// The rows of `from`, and each of `items` over them, or `None` for DEFAULT.
    pub fn select(
        &self,
        typer: &mut Typer,
        items: &[Expr],
        from: Vec<TableWithJoins>,
        condition: Option<Expr>,
    ) -> Result<(Rows, Vec<Option<Typed>>)> {
        let listed = items.iter().filter(|item| !is_default(item)).cloned();
        // A SELECT needs an item.
        let listed = listed
            .chain([Expr::value(sqlparser::ast::Value::Null)])
            .map(SelectItem::UnnamedExpr);
        let select = syntax::select(listed.collect(), from, condition);
        let mut rows = typer.select_list(&self.resolve(self.statement.with.clone(), select)?)?;
        let mut typed = std::mem::take(&mut rows.columns).into_iter();
        let values = items
            .iter()
            .map(|item| if is_default(item) { None } else { typed.next() });
        Ok((rows, values.collect()))
    }

    /// `old` with `values` in its `listed` columns.
    pub fn updated(
        &self,
        old: &[Option<Typed>],
        listed: &[String],
        values: &[Option<Typed>],
    ) -> Result<Vec<Typed>> {
        let mut row: Vec<_> = old.iter().flatten().cloned().collect();
        for (position, value) in self.target.positions(listed)?.into_iter().zip(values) {
            row[position] = self.target.store(position, value.clone())?;
        }
        Ok(row)
    }

    fn searched(
        &self,
        typer: &mut Typer,
        action: &Action,
        from: &[TableWithJoins],
        condition: &Option<Expr>,
    ) -> Result<Rows> {
        let (assigned, mut from) = (action.values(), from.to_vec());
        let own_name = &self.statement.table.table;
        let is_qualifier = qualifies(own_name, &from)
            || (condition.iter().chain(assigned)).any(|expr| qualifies(own_name, expr));
        let alias = self
            .take_over_repeat(&mut from, is_qualifier)
            .unwrap_or_else(|| {
                from.insert(0, syntax::alone(Self::table_as(self.alias())));
                self.alias().to_owned()
            });
        let items = [&self.stored_row(&alias), assigned].concat();
        let (rows, values) = self.select(typer, &items, from, condition.clone())?;
        let (old, assigned) = values[1..].split_at(self.target.columns.len());
        let row = match action {
            Action::Update { columns, .. } => self.updated(old, columns, assigned)?,
            Action::Insert { .. } | Action::Delete => Vec::new(),
        };
        rows.replacing(row_id(&values)?, row)
    }

    /// Redshift lets FROM list the statement's own table, to join it with others. That is so if the
    /// table has no alias and FROM has it once: under the same name, or among other tables and under
    /// an alias, while its own name qualifies no column. Returns the name that it has there.
    fn take_over_repeat(&self, from: &mut [TableWithJoins], is_qualifier: bool) -> Option<String> {
        let Modify {
            table: own,
            alias: None,
            with,
            ..
        } = self.statement
        else {
            return None;
        };
        let is_hidden = with
            .iter()
            .flat_map(|with| &with.cte_tables)
            .any(|query| query.alias.name.value == own.table);
        let catalog = self.target.context.catalog;
        let is_own = |name: TableName| {
            !(is_hidden && name.schema.is_none())
                && name.table == own.table
                && catalog.identity(&name) == catalog.identity(own)
        };
        let mut items = items_of(from);
        let has_others = items.len() > 1;
        items.retain(|item| matches!(item, TableFactor::Table { name, args: None, .. } if is_own(name_of(name))));
        let [repeat] = &mut items[..] else {
            return None;
        };
        let alias = match alias_of(repeat)? {
            None => own.table.clone(),
            Some(alias) if has_others && !is_qualifier && alias.columns.is_empty() => {
                alias.name.value.clone()
            }
            Some(_) => return None,
        };
        **repeat = Self::table_as(&alias);
        Some(alias)
    }
}

/// The first of a select list that begins with [`Modifier::stored_row`].
pub(super) fn row_id(values: &[Option<Typed>]) -> Result<Typed> {
    values
        .first()
        .cloned()
        .flatten()
        .ok_or_else(|| SqlError::internal("a change has no row id"))
}

fn qualifies(table: &str, tree: &impl Visit) -> bool {
    walk::any_expression(tree, |expr| match expr {
        Expr::CompoundIdentifier(parts) => {
            parts.iter().rev().skip(1).any(|part| part.value == table)
        }
        _ => false,
    })
}
