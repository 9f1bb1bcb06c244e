//! ORDER BY and the limits on rows: TOP, FETCH and LIMIT.

use slipher_common::{Result, SqlError, SqlState};
use sqlparser::ast::{
    Expr, GroupByExpr, Ident, LimitClause, Offset, OffsetRows, Query, Select, SelectItem, SetExpr,
    TableFactor, TopQuantity, Value,
};

use super::names::{last_part, unlabelled};
use super::prepare::refuse;
use crate::syntax::number;

/// Turns FETCH and TOP into LIMIT.
pub(super) fn unify_limits(query: &mut Query) -> Result<()> {
    if let Some(fetch) = query.fetch.take() {
        refuse(&[
            (fetch.with_ties, "FETCH WITH TIES"),
            (fetch.percent, "FETCH PERCENT"),
        ])?;
        set_limit(query, fetch.quantity.unwrap_or_else(|| number(1)), "FETCH")?;
    }
    if let SetExpr::Select(select) = &mut *query.body
        && let Some(count) = take_top(select)?
    {
        set_limit(query, count, "TOP")?;
    }
    Ok(())
}

/// Keeps the order of a subquery whose rows the statement only passes on, which is how tools put
/// their own LIMIT around a user's query. Typing drops a subquery's sort unless a limit
/// follows it, and then drops `OFFSET NULL`.
pub(super) fn keep_inner_order(query: &mut Query) {
    if query.order_by.is_some() {
        query.limit_clause.get_or_insert(LimitClause::LimitOffset {
            limit: None,
            offset: Some(Offset {
                value: Expr::value(Value::Null),
                rows: OffsetRows::None,
            }),
            limit_by: Vec::new(),
        });
        return;
    }
    let SetExpr::Select(select) = &mut *query.body else {
        return;
    };
    if !passes_rows_on(select) {
        return;
    }
    match select.from.first_mut().map(|from| &mut from.relation) {
        Some(TableFactor::Derived { subquery, .. }) => keep_inner_order(subquery),
        Some(TableFactor::Table { name, .. }) => {
            let mut ctes = query.with.iter_mut().flat_map(|with| &mut with.cte_tables);
            if let Some(cte) = ctes.find(|cte| cte.alias.name.value == last_part(name)) {
                keep_inner_order(&mut cte.query);
            }
        }
        _ => {}
    }
}

fn passes_rows_on(select: &Select) -> bool {
    let is_plain = |item: &SelectItem| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
            matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
        }
        _ => true,
    };
    matches!(&select.from[..], [only] if only.joins.is_empty())
        && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        && select.distinct.is_none()
        && select.projection.iter().all(is_plain)
}

fn take_top(select: &mut Select) -> Result<Option<Expr>> {
    let Some(top) = select.top.take() else {
        return Ok(None);
    };
    refuse(&[
        (top.with_ties, "TOP WITH TIES"),
        (top.percent, "TOP PERCENT"),
    ])?;
    Ok(top.quantity.map(|quantity| match quantity {
        TopQuantity::Constant(count) => number(count),
        TopQuantity::Expr(count) => count,
    }))
}

fn set_limit(query: &mut Query, count: Expr, clause: &str) -> Result<()> {
    let none = LimitClause::LimitOffset {
        limit: None,
        offset: None,
        limit_by: Vec::new(),
    };
    let LimitClause::LimitOffset {
        limit: limit @ None,
        ..
    } = query.limit_clause.get_or_insert(none)
    else {
        let message = format!("{clause} and LIMIT cannot be used together");
        return Err(SqlError::new(SqlState::SyntaxError, message));
    };
    *limit = Some(count);
    Ok(())
}

/// Replaces a sort key that names or repeats a select item with the item's label. Here, unlike in
/// any other clause, an item's name wins over a column's.
pub(super) fn order_by_item(
    key: &mut Expr,
    select: &Select,
    labels: &[Option<String>],
) -> Result<()> {
    let items = select
        .projection
        .iter()
        .zip(labels)
        .filter_map(|item| match item {
            (
                SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. },
                Some(label),
            ) => Some((expr, label)),
            _ => None,
        });
    let found = match &*key {
        Expr::Value(value) if matches!(&value.value, Value::Number(text, _) if text.parse::<u32>().is_ok()) => {
            None
        }
        Expr::Value(_) => {
            return Err(SqlError::new(
                SqlState::SyntaxError,
                "non-integer constant in ORDER BY",
            ));
        }
        Expr::Identifier(name)
            if items
                .clone()
                .any(|(_, label)| unlabelled(label) == name.value) =>
        {
            let mut named = items.filter(|(_, label)| unlabelled(label) == name.value);
            let first = named.next();
            if named.any(|(other, _)| first.is_some_and(|(first, _)| first != other)) {
                let message = format!("ORDER BY \"{}\" is ambiguous", name.value);
                return Err(SqlError::new(SqlState::AmbiguousColumn, message));
            }
            first
        }
        key => items.clone().find(|(expr, _)| *expr == key),
    };
    if let Some((_, label)) = found {
        *key = Expr::Identifier(Ident::new(label));
    }
    Ok(())
}
