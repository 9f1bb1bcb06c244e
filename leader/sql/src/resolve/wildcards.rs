//! EXCLUDE, and wildcards that overlap, as in `SELECT t.*, *`.
//!
//! `SqlToRel` refuses to select a column twice, or to exclude a name that two tables have. So FROM
//! is given a copy of the columns for each wildcard, as a table of its own, and the wildcard is
//! pointed at that.

use std::collections::HashSet;

use datafusion::common::TableReference;
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::utils::{expand_qualified_wildcard, expand_wildcard};
use datafusion::logical_expr::{Expr, LogicalPlan};
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast::{
    ExcludeSelectItem, Ident, ObjectName, Select, SelectItem, SelectItemQualifiedWildcardKind,
    TableAlias, TableAliasColumnDef, TableFactor,
};

use super::names::{self, label, last_part, unlabelled};
use super::relations::with_leading_columns;
use crate::limits::{MAX_COLUMNS, too_many_columns};
use crate::syntax::{alone, cross_join, nested, table_alias};

/// The alias of a FROM that needs copies. It has a column name for each wildcard, which lists the
/// wildcard's table and then the names that it excludes.
pub(super) const COPIES: &str = "\u{2}";
const SEPARATOR: &str = "\0";

/// Drops the items that EXCLUDE names. The names that remain are for the wildcard.
pub(super) fn exclude_items(select: &mut Select) -> Result<()> {
    // After the only wildcard, at the end of the list, EXCLUDE is that of the whole list.
    let wildcards = select.projection.iter().filter(|item| is_wildcard(item));
    if wildcards.count() == 1
        && select.exclude.is_none()
        && let Some(SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options)) =
            select.projection.last_mut()
    {
        select.exclude = options.opt_exclude.take();
    }
    let mut excluded = excluded_names(select.exclude.take());
    if excluded.is_empty() {
        return Ok(());
    }
    let labels = names::labels(select);
    let mut unvisited = labels.iter();
    let is_named = |label: &Option<String>, name: &_| {
        label.as_deref().map(unlabelled) == Some(last_part(name))
    };
    select.projection.retain(|_| {
        let label = unvisited.next().unwrap_or(&None);
        !excluded.iter().any(|name| is_named(label, name))
    });
    excluded.retain(|name| !labels.iter().any(|label| is_named(label, name)));
    match excluded.first() {
        None if select.projection.is_empty() => return Err(nothing_left()),
        None => {}
        Some(name) if labels.iter().all(Option::is_some) => {
            return Err(not_selected(&flat_name(name)));
        }
        Some(_) => select.exclude = Some(ExcludeSelectItem::Multiple(excluded)),
    }
    Ok(())
}

fn excluded_names(exclude: Option<ExcludeSelectItem>) -> Vec<ObjectName> {
    match exclude {
        Some(ExcludeSelectItem::Single(name)) => vec![name],
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => Vec::new(),
    }
}

/// As DataFusion spells a column, with no quotes.
fn flat_name(name: &ObjectName) -> String {
    let parts = name.0.iter().filter_map(|part| part.as_ident());
    Vec::from_iter(parts.map(|part| part.value.as_str())).join(".")
}

fn nothing_left() -> SqlError {
    SqlError::new(SqlState::SyntaxError, "EXCLUDE leaves no columns")
}

fn not_selected(name: &str) -> SqlError {
    let message = format!("column \"{name}\" in EXCLUDE is not in the select list");
    SqlError::new(SqlState::UndefinedColumn, message)
}

fn is_wildcard(item: &SelectItem) -> bool {
    matches!(
        item,
        SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)
    )
}

pub(super) fn prepare(select: &mut Select) {
    let (mut tables, mut wildcards) = (HashSet::new(), Vec::new());
    let mut excludes = select.exclude.is_some();
    let of_all = excluded_names(select.exclude.take());
    for item in &mut select.projection {
        let (table, options) = match item {
            SelectItem::Wildcard(options) => ("", options),
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(table),
                options,
            ) => (last_part(table), options),
            _ => continue,
        };
        let names = [excluded_names(options.opt_exclude.take()), of_all.clone()].concat();
        let parts = [table.to_owned()]
            .into_iter()
            .chain(names.iter().map(flat_name));
        wildcards.push(parts.collect::<Vec<_>>().join(SEPARATOR));
        tables.insert(table.to_owned());
        if !names.is_empty() {
            excludes = true;
            options.opt_exclude = Some(ExcludeSelectItem::Multiple(names));
        }
    }
    let overlap = tables.len() < wildcards.len() || (tables.len() > 1 && tables.contains(""));
    let one_table = matches!(&select.from[..], [only]
        if only.joins.is_empty() && !matches!(only.relation, TableFactor::NestedJoin { .. }));
    if !overlap && (one_table || !excludes) {
        return;
    }
    let mut from = std::mem::take(&mut select.from).into_iter();
    let Some(mut product) = from.next() else {
        return;
    };
    product
        .joins
        .extend(from.map(|item| cross_join(nested(item, None))));
    let alias = TableAlias {
        columns: wildcards
            .into_iter()
            .map(TableAliasColumnDef::from_name)
            .collect(),
        ..table_alias(COPIES.to_owned())
    };
    select.from = vec![alone(nested(product, Some(alias)))];
    let items = select.projection.iter_mut();
    let wildcards = items.filter(|item| is_wildcard(item));
    for (position, item) in wildcards.enumerate() {
        let table =
            SelectItemQualifiedWildcardKind::ObjectName(Ident::new(copy_table(position)).into());
        *item = SelectItem::QualifiedWildcard(table, Default::default());
    }
}

fn copy_table(wildcard: usize) -> String {
    format!("{COPIES}{wildcard}")
}

pub(super) fn with_copies(from: LogicalPlan, alias: &TableAlias) -> PlanResult<LogicalPlan> {
    let mut copies = Vec::new();
    let (mut listed, mut matched) = (Vec::new(), HashSet::new());
    for (wildcard, description) in alias.columns.iter().enumerate() {
        let mut parts = description.name.value.split(SEPARATOR);
        let columns = match parts.next().unwrap_or_default() {
            "" => expand_wildcard(from.schema(), &from, None)?,
            table => expand_qualified_wildcard(&TableReference::bare(table), from.schema(), None)?,
        };
        let excluded: HashSet<_> = parts.clone().collect();
        listed.extend(parts);
        let earlier_copies = copies.len();
        for column in columns.iter().filter_map(Expr::try_as_col) {
            let spellings = [unlabelled(&column.name).to_owned(), column.flat_name()];
            if spellings
                .iter()
                .any(|name| excluded.contains(name.as_str()))
            {
                matched.extend(spellings);
                continue;
            }
            // Numbered past the labels of the select list and of the tables' columns.
            let name = label(unlabelled(&column.name), 2 * MAX_COLUMNS + 1 + copies.len());
            let table = TableReference::bare(copy_table(wildcard));
            copies.push(Expr::Column(column.clone()).alias_qualified(Some(table), name));
        }
        if copies.len() > MAX_COLUMNS {
            return Err(too_many_columns("select lists").into());
        }
        if copies.len() == earlier_copies && !columns.is_empty() {
            return Err(nothing_left().into());
        }
    }
    if let Some(name) = listed.into_iter().find(|&name| !matched.contains(name)) {
        return Err(not_selected(name).into());
    }
    Ok(with_leading_columns(copies, from)?)
}
