//! MERGE: a join of the source to the table, whose rows each take one of the WHEN clauses.

use slipher_common::row_id::RowId;
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{
    Cte, Expr, Ident, Join, JoinConstraint, JoinOperator, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, SetOperator, SetQuantifier, TableFactor,
    TableWithJoins, Value, With,
};

use super::modify::{Modifier, row_id};
use crate::parser::split_as_of;
use crate::resolve::names::last_part;
use crate::statement::{Action, MergeClause};
use crate::syntax::{self, alias_of, table, table_alias};
use crate::typing::{Branch, Rows, Typer};

impl Modifier<'_> {
    pub fn merge(
        &self,
        typer: &mut Typer,
        source: &TableFactor,
        on: &Expr,
        clauses: &[MergeClause],
    ) -> Result<Rows> {
        let (source, source_name) = named(source.clone())?;
        if clauses.is_empty() {
            return self.remove_duplicates(typer, source, &source_name, on);
        }
        let is_insert = |clause: &&MergeClause| matches!(clause.action, Action::Insert { .. });
        let (inserts, others): (Vec<_>, Vec<_>) = clauses.iter().partition(is_insert);

        let mut items = self.stored_row(self.alias());
        items.extend(others.iter().copied().flat_map(expressions));
        let operator = if inserts.is_empty() {
            JoinOperator::Inner
        } else {
            JoinOperator::LeftOuter
        };
        let (rows, values) = self.select(
            typer,
            &items,
            vec![self.joined(source.clone(), operator, on)],
            None,
        )?;
        let (old, rest) = values[1..].split_at(self.target.columns.len());
        // An insert sees only the source, whose columns have the same names in the join.
        let items: Vec<_> = inserts.iter().copied().flat_map(expressions).collect();
        let (_, inserted) = self.select(typer, &items, vec![syntax::alone(source)], None)?;

        let mut rest = rest.iter().cloned().chain(inserted);
        let branches = others.into_iter().chain(inserts).map(|clause| {
            let condition = clause
                .condition
                .as_ref()
                .and_then(|_| rest.next().flatten());
            let mut next = |count: usize| rest.by_ref().take(count).collect::<Vec<_>>();
            let row = match &clause.action {
                Action::Update { columns, values } => {
                    Some(self.updated(old, columns, &next(values.len()))?)
                }
                Action::Insert { columns, values } => {
                    Some(self.target.row(columns, &next(values.len()))?)
                }
                Action::Delete => None,
            };
            Ok(Branch {
                matched: !is_insert(&clause),
                condition,
                row,
            })
        });
        rows.branching(row_id(&values)?, branches.collect::<Result<_>>()?)
    }

    fn joined(
        &self,
        source: TableFactor,
        operator: fn(JoinConstraint) -> JoinOperator,
        on: &Expr,
    ) -> TableWithJoins {
        let join = Join {
            relation: Self::table_as(self.alias()),
            global: false,
            join_operator: operator(JoinConstraint::On(on.clone())),
        };
        TableWithJoins {
            relation: source,
            joins: vec![join],
        }
    }

    /// Deletes every row that the source matches, and adds every row of the source.
    fn remove_duplicates(
        &self,
        typer: &mut Typer,
        source: TableFactor,
        name: &str,
        on: &Expr,
    ) -> Result<Rows> {
        // As a WITH query, a source that calls RANDOM gives both of its readers the same rows.
        let hidden = format!("{} source", RowId::COLUMN_NAME);
        let mut with = self.statement.with.clone().unwrap_or(With {
            with_token: AttachedToken::empty(),
            recursive: false,
            cte_tables: Vec::new(),
        });
        with.cte_tables.push(Cte {
            alias: table_alias(hidden.clone()),
            query: syntax::select_all(source),
            from: None,
            materialized: None,
            closing_paren_token: AttachedToken::empty(),
        });
        let source = table(
            Ident::new(hidden).into(),
            table_alias(name.to_owned()),
            None,
        );
        let select = |id, from| {
            let all = SelectItemQualifiedWildcardKind::ObjectName(Ident::new(name).into());
            let items = vec![
                SelectItem::UnnamedExpr(id),
                SelectItem::QualifiedWildcard(all, Default::default()),
            ];
            Box::new(syntax::select(items, vec![from], None))
        };
        let both = SetExpr::SetOperation {
            left: select(
                syntax::column(self.alias(), RowId::COLUMN_NAME),
                self.joined(source.clone(), JoinOperator::Inner, on),
            ),
            op: SetOperator::Union,
            set_quantifier: SetQuantifier::All,
            right: select(Expr::value(Value::Null), syntax::alone(source)),
        };
        let rows = typer.plan(&self.resolve(Some(with), both)?)?;
        let values: Vec<_> = rows.columns.iter().cloned().map(Some).collect();
        if values.len() != 1 + self.target.columns.len() {
            let message = "REMOVE DUPLICATES needs a source with as many columns as the target";
            return Err(SqlError::new(SqlState::SyntaxError, message));
        }
        rows.deleting_or_adding(row_id(&values)?, self.target.row(&[], &values[1..])?)
    }
}

/// Its condition, and then its values.
fn expressions(clause: &MergeClause) -> impl Iterator<Item = Expr> {
    // In parentheses, DEFAULT is only a name.
    let condition = clause
        .condition
        .clone()
        .map(|condition| Expr::Nested(Box::new(condition)));
    condition
        .into_iter()
        .chain(clause.action.values().iter().cloned())
}

/// Gives the source an alias if it has none, and returns that too.
fn named(mut source: TableFactor) -> Result<(TableFactor, String)> {
    let own_name = match &source {
        TableFactor::Table { name, .. } => split_as_of(last_part(name)).0,
        _ => "source of the merge",
    };
    let fallback = table_alias(own_name.to_owned());
    let alias = alias_of(&mut source)
        .ok_or_else(|| SqlError::unsupported("this kind of source in MERGE"))?;
    let name = alias.get_or_insert(fallback).name.value.clone();
    Ok((source, name))
}
