//! Tells apart tables of one name in different schemas, as in `prod.t.id = staging.t.id`.
//!
//! Later steps know a table by its last name alone. So where a statement depends on the difference,
//! each namesake gets an alias of its own, and the columns that mean it are qualified with that.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use slipher_common::ids::TableId;
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast::{
    Expr, Ident, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, TableFactor,
    TableWithJoins, VisitorMut,
};

use super::names::{name_of, table_name};
use crate::Catalog;
use crate::parser::split_as_of;
use crate::statement::{Form, Modify, TableName};
use crate::syntax::{alias_of, items_of, table_alias};
use crate::walk;

type Flow = ControlFlow<SqlError>;

pub(super) fn separate(catalog: &dyn Catalog, query: &mut Query) -> Result<()> {
    run(Pass::new(catalog), query, |query, pass| {
        walk::edit(query, pass)
    })
}

/// The statement's own table keeps its name.
pub(crate) fn separate_in_write(catalog: &dyn Catalog, statement: &mut Modify) -> Result<()> {
    let mut pass = Pass::new(catalog);
    pass.target = statement.alias.is_none().then(|| statement.table.clone());
    run(pass, statement, |statement, pass| {
        walk::edit(&mut statement.with, pass)?;
        let mut scope = match &mut statement.form {
            Form::Searched { from, .. } => pass.scope_of(from),
            Form::Merge { source, .. } => pass.item(source).into_iter().collect(),
        };
        scope.push(match &statement.alias {
            Some(alias) => Item::aliased(alias),
            None => pass.table(statement.table.clone()),
        });
        pass.enter(scope);
        match &mut statement.form {
            Form::Searched { from, .. } => walk::edit(from, pass)?,
            Form::Merge { source, .. } => walk::edit(source, pass)?,
        }
        statement
            .form
            .expressions_mut()
            .into_iter()
            .try_for_each(|expr| walk::edit(expr, pass))
    })
}

/// Walks once to list the tables and, if some are namesakes, again to rename them.
fn run<T: Clone>(
    mut pass: Pass,
    tree: &mut T,
    walk: impl Fn(&mut T, &mut Pass) -> Flow,
) -> Result<()> {
    let _ = walk(tree, &mut pass);
    pass.scopes.clear();
    let mut spellings = std::mem::take(&mut pass.spellings);
    spellings.retain(|_, names| names.len() > 1);
    spellings.retain(|_, names| {
        names
            .iter()
            .map(|name| pass.catalog.identity(name))
            .collect::<HashSet<_>>()
            .len()
            > 1
    });
    pass.shared = spellings.into_keys().collect();
    if pass.shared.is_empty() {
        return Ok(());
    }
    let mut renamed = tree.clone();
    if let ControlFlow::Break(error) = walk(&mut renamed, &mut pass) {
        return Err(error);
    }
    if pass.is_needed {
        *tree = renamed;
    }
    Ok(())
}

struct Pass<'a> {
    catalog: &'a dyn Catalog,
    target: Option<TableName>,
    /// The tables without an alias, by their last names.
    spellings: HashMap<String, HashSet<TableName>>,
    /// The last names that different tables have.
    shared: HashSet<String>,
    /// The items of each enclosing FROM, innermost last.
    scopes: Vec<Vec<Item>>,
    is_needed: bool,
}

struct Item {
    /// What the statement may call it.
    name: String,
    /// What later steps will call it.
    alias: String,
    /// For a namesake.
    table: Option<TableId>,
}

impl Item {
    fn aliased(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            alias: name.to_owned(),
            table: None,
        }
    }
}

impl<'a> Pass<'a> {
    fn new(catalog: &'a dyn Catalog) -> Self {
        Self {
            catalog,
            target: None,
            spellings: HashMap::new(),
            shared: HashSet::new(),
            scopes: Vec::new(),
            is_needed: false,
        }
    }

    fn table(&mut self, mut name: TableName) -> Item {
        name.table = split_as_of(&name.table).0.to_owned();
        let mut item = Item::aliased(&name.table);
        if self.shared.contains(&name.table) {
            item.table = self.catalog.identity(&name);
            if self
                .target
                .as_ref()
                .is_none_or(|target| self.catalog.identity(target) != item.table)
            {
                item.alias = format!("{} ({})", name.table, item.table.map_or(0, |id| id.0));
            }
        }
        self.spellings
            .entry(name.table.clone())
            .or_default()
            .insert(name);
        item
    }

    fn item(&mut self, item: &mut TableFactor) -> Option<Item> {
        match item {
            TableFactor::Table {
                name,
                alias: None,
                args: None,
                ..
            } => Some(self.table(name_of(name))),
            other => Some(Item::aliased(&alias_of(other)?.as_ref()?.name.value)),
        }
    }

    fn scope_of(&mut self, from: &mut [TableWithJoins]) -> Vec<Item> {
        items_of(from)
            .into_iter()
            .filter_map(|item| self.item(item))
            .collect()
    }

    fn enter(&mut self, scope: Vec<Item>) {
        let namesakes = || scope.iter().filter(|item| item.table.is_some());
        self.is_needed |= namesakes()
            .any(|one| namesakes().any(|other| one.name == other.name && one.table != other.table));
        self.scopes.push(scope);
    }

    /// If a dotted name begins with a namesake, puts its alias there. `after` parts must be left.
    fn qualify(&mut self, parts: &mut Vec<Ident>, after: usize) -> Flow {
        let mut lengths = (1..=parts.len().saturating_sub(after).min(3)).rev();
        let found = lengths.find_map(|length| {
            let name = table_name(parts[..length].iter().map(|part| part.value.as_str()));
            let id = self
                .shared
                .contains(&name.table)
                .then(|| name.schema.as_ref().map(|_| self.catalog.identity(&name)))?;
            let is_meant = |item: &&Item| {
                item.name == name.table && id.is_none_or(|id| id.is_some() && id == item.table)
            };
            let aliases = self
                .scopes
                .iter()
                .rev()
                .map(|scope| scope.iter().filter(is_meant).map(|item| &item.alias));
            let aliases = aliases
                .map(HashSet::<_>::from_iter)
                .find(|aliases| !aliases.is_empty())?;
            Some((length, aliases.into_iter().cloned().collect::<Vec<_>>()))
        });
        match found {
            None => {}
            Some((length, aliases)) if aliases.len() == 1 => {
                self.is_needed |= length > 1;
                parts.drain(..length - 1);
                parts[0].value = aliases.concat();
            }
            Some(_) => {
                let message = format!("table reference \"{}\" is ambiguous", parts[0].value);
                return ControlFlow::Break(SqlError::new(SqlState::AmbiguousAlias, message));
            }
        }
        ControlFlow::Continue(())
    }
}

impl VisitorMut for Pass<'_> {
    type Break = SqlError;

    /// ORDER BY sees the tables of its SELECT.
    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        let scope = match &mut *query.body {
            SetExpr::Select(select) if query.order_by.is_some() => self.scope_of(&mut select.from),
            _ => Vec::new(),
        };
        self.scopes.push(scope);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> Flow {
        self.scopes.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Flow {
        let scope = self.scope_of(&mut select.from);
        self.enter(scope);
        for item in &mut select.projection {
            if let SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(table),
                _,
            ) = item
            {
                let mut parts = table
                    .0
                    .iter()
                    .filter_map(|part| part.as_ident().cloned())
                    .collect();
                self.qualify(&mut parts, 0)?;
                *table = parts.into();
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, _: &mut Select) -> Flow {
        self.scopes.pop();
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> Flow {
        if let Some(item) = self.item(table).filter(|item| item.alias != item.name)
            && let Some(alias) = alias_of(table)
        {
            *alias = Some(table_alias(item.alias));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Flow {
        match expr {
            Expr::CompoundIdentifier(parts) if !self.shared.is_empty() => self.qualify(parts, 1),
            _ => ControlFlow::Continue(()),
        }
    }
}
