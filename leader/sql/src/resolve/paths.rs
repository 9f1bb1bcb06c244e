//! Names with dots, and navigation into SUPER values.
//!
//! `a.b.c` may be a table, a column and an attribute; a column and two attributes; or a schema, a
//! table and a column. Only the columns in scope can tell, so each such name goes to a hook.

use std::sync::Arc;

use datafusion::common::{Column, DFSchema, TableReference};
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};
use slipher_functions::dynamic::NAVIGATE;
use sqlparser::ast::{self, AccessExpr, Ident, JsonPath, JsonPathElem};

use super::aliases::Scope;
use super::errors::unknown_column;
use super::expressions::Calls;
use super::identifiers::Hook;
use super::names::table_name;
use super::pending::Op;
use super::unnesting::item_column;
use crate::statement::TableName;
use crate::syntax::{string, take};

/// No name can hold it.
const SEPARATOR: char = '\0';

/// A database, a schema and a table.
const MAX_QUALIFIERS: usize = 3;

/// Rewrites `f(x).a` as `sqlparser` gives `x[0].a`, in which `a` is no expression.
pub(super) fn plain_steps(expr: &mut ast::Expr) -> Result<()> {
    let ast::Expr::CompoundFieldAccess { root, access_chain } = expr else {
        return Ok(());
    };
    let steps = access_chain.iter().map(|step| match step {
        AccessExpr::Dot(ast::Expr::Identifier(name)) => Ok(JsonPathElem::Dot {
            key: name.value.clone(),
            quoted: true,
        }),
        _ => Err(SqlError::unsupported("this kind of step in a path")),
    });
    let path = steps.collect::<Result<_>>()?;
    *expr = ast::Expr::JsonAccess {
        value: Box::new(take(root)),
        path: JsonPath { path },
    };
    Ok(())
}

/// The last attribute that a path names, or else the value that it starts at.
pub(super) fn last_attribute(expr: &ast::Expr) -> Result<Option<&str>, &ast::Expr> {
    match expr {
        ast::Expr::JsonAccess { value, path } => {
            let name = path.path.iter().rev().find_map(|step| match step {
                JsonPathElem::Dot { key, .. } => Some(key.as_str()),
                _ => None,
            });
            name.map(Some).ok_or(value)
        }
        ast::Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last() {
            Some(AccessExpr::Dot(last)) => Err(last),
            _ => Ok(None),
        },
        _ => Ok(None),
    }
}

pub(super) fn navigation(calls: &mut Calls, value: ast::Expr, path: JsonPath) -> ast::Expr {
    let steps = path.path.into_iter().map(|step| match step {
        JsonPathElem::Dot { key, .. } => string(key),
        JsonPathElem::Bracket { key } | JsonPathElem::ColonBracket { key } => key,
    });
    calls.call(
        Op::Helper(NAVIGATE.to_owned()),
        [value].into_iter().chain(steps),
    )
}

/// The hook for the first part as a bare name, with the other parts added to its right operand.
pub(super) fn hooked(parts: Vec<Ident>, scope: &mut Scope) -> ast::Expr {
    let mut parts = parts.into_iter();
    let mut hooked = scope.lookup(parts.next().unwrap_or_else(|| Ident::new("")));
    if let ast::Expr::BinaryOp { op, right, .. } = &mut hooked {
        let mut text = match take(right) {
            ast::Expr::Value(item) => item.into_string().unwrap_or_default(),
            _ => String::new(),
        };
        for part in parts {
            text.push(SEPARATOR);
            text.push_str(&part.value);
        }
        (*op, **right) = (Hook::Path.operator(), string(text));
    }
    hooked
}

/// What [`hooked`] has been told.
pub(super) struct Path<'a> {
    /// The select item that has the first part as its name.
    pub item: &'a str,
    first: &'a Column,
    parts: Vec<&'a str>,
}

impl<'a> Path<'a> {
    pub(super) fn new(first: &'a Column, hooked: &'a str) -> Self {
        let mut parts: Vec<_> = hooked.split(SEPARATOR).collect();
        let item = std::mem::replace(&mut parts[0], &first.name);
        Self { item, first, parts }
    }

    /// The path, if its part at `table` names a table in scope and the next a column of that, or if
    /// it starts at an unnested item. `enclosing` has the innermost query last.
    pub(super) fn with_table_at(
        &self,
        table: usize,
        own: &DFSchema,
        enclosing: &[DFSchema],
    ) -> Option<Expr> {
        let readings = [
            (item_column(&self.first.name), 1),
            (self.column_at(table)?, table + 2),
        ];
        let mut scopes = [own].into_iter().chain(enclosing.iter().rev()).enumerate();
        scopes.find_map(|(level, schema)| {
            let (column, used) = readings
                .iter()
                .find(|(column, _)| schema.has_column(column))?;
            let field = Arc::clone(schema.fields().get(schema.maybe_index_of_column(column)?)?);
            Some(self.after(
                *used,
                match level {
                    0 => Expr::Column(column.clone()),
                    _ => Expr::OuterReferenceColumn(field, column.clone()),
                },
            ))
        })
    }

    /// The path, given what its first part means as a `bare` name.
    pub(super) fn without_table(
        &self,
        bare: Result<Expr>,
        own: &DFSchema,
        enclosing: &[DFSchema],
    ) -> Result<Expr> {
        // What is computed has no type yet.
        let may_be_super = |value: &Expr| {
            (value.get_type(own))
                .is_ok_and(|found| found.is_null() || found == SqlType::Super.arrow_type())
        };
        let mut in_schema =
            (1..MAX_QUALIFIERS).filter_map(|table| self.with_table_at(table, own, enclosing));
        let mut tables = own.iter().filter_map(|(table, _)| table);
        let is_table = tables.any(|table| table.table() == self.first.name);
        match (bare, in_schema.next()) {
            (Ok(value), _) if may_be_super(&value) => Ok(self.after(1, value)),
            (_, Some(found)) => Ok(found),
            (Ok(value), None) if !is_table => Ok(self.after(1, value)),
            (Err(error), None) if !is_table && error.state != SqlState::UndefinedColumn => {
                Err(error)
            }
            _ => {
                let table = if is_table {
                    0
                } else {
                    self.parts.len().saturating_sub(2)
                };
                let meant = self.column_at(table).unwrap_or_else(|| self.first.clone());
                Err(unknown_column(&meant, &own.columns()))
            }
        }
    }

    /// The table's full name, if the path was `found` by reading its first part as a schema or a database.
    pub(super) fn qualified_table(
        &self,
        found: &Expr,
        own: &DFSchema,
        enclosing: &[DFSchema],
    ) -> Option<TableName> {
        let is_read = |&at: &usize| self.with_table_at(at, own, enclosing).as_ref() == Some(found);
        let table = (1..MAX_QUALIFIERS).find(is_read)?;
        Some(table_name(self.parts[..=table].iter().copied()))
    }

    /// The path, given the value of its first `used` parts.
    fn after(&self, used: usize, value: Expr) -> Expr {
        let steps = &self.parts[used..];
        if steps.is_empty() {
            return value;
        }
        let args = [value]
            .into_iter()
            .chain(steps.iter().map(|&name| lit(name)));
        Op::Helper(NAVIGATE.to_owned()).call(args.collect())
    }

    fn column_at(&self, table: usize) -> Option<Column> {
        let &[table, name] = self.parts.get(table..)?.first_chunk()?;
        Some(
            Column::new(Some(TableReference::bare(table)), name)
                .with_spans(self.first.spans.clone()),
        )
    }
}
