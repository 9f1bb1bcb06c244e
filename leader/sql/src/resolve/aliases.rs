//! Lets WHERE and later select items use a select item's alias.
//!
//! As in Redshift, the alias stands for the item's expression, written out again. Whether a name
//! means an alias is known only once FROM is resolved, so [`Scope`] marks the items that may be
//! meant, and [`Definitions`] keeps what they resolve to.

use std::collections::{HashMap, HashSet};

use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use slipher_common::{Result, SqlError};
use sqlparser::ast::{self, GroupByExpr, Select, SelectItem};

use super::connectives::balanced;
use super::errors::ambiguous_column;
use super::identifiers::Hook;
use super::names::unlabelled;
use super::pending::Op;
use crate::limits::{MAX_COPIED_NODES, MAX_NESTING, too_complex};
use crate::syntax::take;
use crate::typing::has_subquery;
use crate::walk;

/// The select items of one query or SELECT.
pub(super) struct Scope {
    id: usize,
    /// The label of the first item of each name.
    labels: HashMap<String, String>,
    /// The labels of the items that were given their names with an alias.
    aliased: HashSet<String>,
    /// The bare names that may mean an item.
    used: HashSet<String>,
}

impl Scope {
    pub(super) fn new(id: usize, items: &[SelectItem], labels: &[Option<String>]) -> Self {
        let by_name = labels.iter().rev().flatten();
        let by_name = by_name.map(|label| (unlabelled(label).to_owned(), label.clone()));
        let aliased = items.iter().zip(labels);
        let aliased = aliased.filter(|(item, _)| matches!(item, SelectItem::ExprWithAlias { .. }));
        Self {
            id,
            labels: by_name.collect(),
            aliased: aliased.filter_map(|(_, label)| label.clone()).collect(),
            used: HashSet::new(),
        }
    }

    pub(super) fn lookup(&mut self, name: ast::Ident) -> ast::Expr {
        let label = self.labels.get(&name.value);
        if label.is_some() {
            self.used.insert(name.value.clone());
        }
        Hook::Name.about(ast::Expr::Identifier(name), self.id, label)
    }

    /// Marks the items that other clauses may need, once all of `select` has been rewritten.
    pub(super) fn mark(self, select: &mut Select) {
        let id = self.id;
        let is_item = |item: &SelectItem| matches!(item, SelectItem::ExprWithAlias { .. });
        // With a wildcard, GROUP BY ALL is left to `SqlToRel`.
        let by_all =
            matches!(select.group_by, GroupByExpr::All(_)) && select.projection.iter().all(is_item);
        // WHERE is resolved first.
        let early = select
            .selection
            .as_ref()
            .is_some_and(|condition| self.is_used_in(condition));

        let (mut definitions, mut keys) = (Vec::new(), Vec::new());
        for item in &mut select.projection {
            let SelectItem::ExprWithAlias { expr, alias } = item else {
                continue;
            };
            let label = &alias.value;
            let about = |hook: Hook, operand| hook.about(operand, id, Some(label));
            let nothing = || ast::Expr::value(ast::Value::Null);
            if self.aliased.contains(label) && self.used.contains(unlabelled(label)) {
                *expr = about(Hook::DefineAlias, take(expr));
                if early {
                    definitions.push(std::mem::replace(expr, about(Hook::Item, nothing())));
                }
            } else if by_all {
                *expr = about(Hook::DefineItem, take(expr));
            }
            if by_all {
                keys.push(about(Hook::Key, nothing()));
            }
        }
        if by_all {
            select.group_by = GroupByExpr::Expressions(keys, Vec::new());
        }
        if let Some(condition) = &mut select.selection {
            definitions.push(take(condition));
            *condition = balanced(definitions, &Hook::Then.operator());
        }
    }

    fn is_used_in(&self, condition: &ast::Expr) -> bool {
        walk::any_expression(
            condition,
            |expr| matches!(expr, ast::Expr::Identifier(name) if self.used.contains(&name.value)),
        )
    }
}

/// The marked items that have been resolved so far, by their scope and their label.
#[derive(Debug, Default)]
pub(super) struct Definitions {
    items: HashMap<String, Expr>,
    /// The items of each scope and alias.
    aliases: HashMap<String, Vec<String>>,
    copied_nodes: usize,
}

impl Definitions {
    pub(super) fn define(&mut self, item: &str, expr: &Expr, is_alias: bool) {
        self.items.insert(item.to_owned(), expr.clone());
        if is_alias {
            let namesakes = self.aliases.entry(unlabelled(item).to_owned());
            namesakes.or_default().push(item.to_owned());
        }
    }

    pub(super) fn item(&self, item: &str) -> Result<Expr> {
        let found = self.items.get(item).cloned();
        found.ok_or_else(|| SqlError::internal("a select item is used before it is resolved"))
    }

    /// An item as a key of GROUP BY ALL. A constant, or one that is computed from groups, adds no key.
    pub(super) fn key(&self, item: &str) -> Result<Expr> {
        let expr = self.item(item)?;
        let of_groups = |part: &Expr| {
            Ok(matches!(
                part,
                Expr::AggregateFunction(_) | Expr::WindowFunction(_)
            ))
        };
        let varies = expr.any_column_refs() || has_subquery(&expr);
        Ok(match varies && !expr.exists(of_groups)? {
            true => expr,
            false => Op::GroupingSets(vec![Vec::new()]).call(Vec::new()),
        })
    }

    /// The expression of the earlier item that has the same scope and name as `item`.
    pub(super) fn alias(&mut self, item: &str, reference: &Column) -> Result<Option<Expr>> {
        let namesakes = self.aliases.get(unlabelled(item)).into_iter().flatten();
        let mut exprs = namesakes.filter_map(|item| self.items.get(item));
        let Some(expr) = exprs.next() else {
            return Ok(None);
        };
        if exprs.any(|other| other != expr) {
            return Err(ambiguous_column(reference));
        }
        count_nodes(expr, 0, &mut self.copied_nodes)?;
        Ok(Some(expr.clone()))
    }
}

/// Aliases that use one another make an expression far larger, or deeper, than its text.
fn count_nodes(expr: &Expr, depth: usize, nodes: &mut usize) -> Result<()> {
    *nodes += 1;
    if depth > MAX_NESTING || *nodes > MAX_COPIED_NODES {
        return Err(too_complex());
    }
    let mut count = |part: &Expr| {
        count_nodes(part, depth + 1, nodes)?;
        Ok(TreeNodeRecursion::Continue)
    };
    if let Expr::ScalarSubquery(subquery)
    | Expr::Exists(Exists { subquery, .. })
    | Expr::InSubquery(InSubquery { subquery, .. })
    | Expr::SetComparison(SetComparison { subquery, .. }) = expr
    {
        subquery
            .subquery
            .apply(|plan| plan.apply_expressions(&mut count))?;
    }
    expr.apply_children(count)?;
    Ok(())
}
