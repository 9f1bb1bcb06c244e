//! Finds the column or the select item that a bare name means.
//!
//! The hook for binary operators is the only one that sees the columns in scope. So each bare
//! name, and whatever else has to be noted on the way, is made an operand of a [`Hook`], which is
//! an operator of our own. `SqlToRel` resolves operands from left to right.

use std::collections::HashMap;
use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::common::{Column, DFSchema, ExprSchema, ScalarValue};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use slipher_common::Result;
use sqlparser::ast::{self, BinaryOperator};

use super::aliases::Definitions;
use super::paths::Path;
use super::pending::Op;
use super::unnesting::is_item;
use super::{errors, joins};
use crate::statement::TableName;
use crate::syntax::{binary, take};

#[derive(Clone, Copy)]
pub(super) enum Hook {
    // The right operand of these identifies a select item.
    /// The left operand is a bare name, which that item has too.
    Name,
    /// The same for the first part of a name with dots. The other parts follow the item.
    Path,
    /// The left operand is the item's expression.
    DefineAlias,
    DefineItem,
    /// The item's expression, which has been defined.
    Item,
    /// The item as a key of GROUP BY ALL.
    Key,

    // These yield their right operand.
    Then,
    EnterSubquery,
    LeaveSubquery,
}

impl Hook {
    const ALL: [Self; 9] = [
        Self::Name,
        Self::Path,
        Self::DefineAlias,
        Self::DefineItem,
        Self::Item,
        Self::Key,
        Self::Then,
        Self::EnterSubquery,
        Self::LeaveSubquery,
    ];

    /// No operator in a statement can be spelled with a digit.
    pub(super) fn operator(self) -> BinaryOperator {
        BinaryOperator::Custom((self as usize).to_string())
    }

    fn of(operator: &BinaryOperator) -> Option<Self> {
        let BinaryOperator::Custom(symbol) = operator else {
            return None;
        };
        Self::ALL.get(symbol.parse::<usize>().ok()?).copied()
    }

    pub(super) fn about(
        self,
        operand: ast::Expr,
        scope: usize,
        label: Option<&String>,
    ) -> ast::Expr {
        let item = label.map(|label| ast::Value::SingleQuotedString(format!("{scope} {label}")));
        binary(
            operand,
            &self.operator(),
            ast::Expr::value(item.unwrap_or(ast::Value::Null)),
        )
    }
}

/// Has the columns in scope noted while the subquery in `expr` is resolved.
pub(super) fn enclose_subquery(expr: ast::Expr) -> ast::Expr {
    use ast::Expr::{AllOp, AnyOp, Exists, InSubquery, Subquery};
    if !matches!(
        expr,
        Subquery(_) | Exists { .. } | InSubquery { .. } | AnyOp { .. } | AllOp { .. }
    ) {
        return expr;
    }
    let enter = Hook::EnterSubquery.about(ast::Expr::value(ast::Value::Null), 0, None);
    binary(enter, &Hook::LeaveSubquery.operator(), expr)
}

/// ANY and ALL need their subquery bare, and are enclosed as a whole.
pub(super) fn bare_quantified_subquery(expr: &mut ast::Expr) {
    if let ast::Expr::AnyOp { right, .. } | ast::Expr::AllOp { right, .. } = expr
        && let ast::Expr::BinaryOp {
            right: subquery, ..
        } = &mut **right
    {
        **right = take(subquery);
    }
}

/// Serves for one statement.
#[derive(Debug, Default)]
pub(super) struct BinaryOperators(Mutex<Noted>);

#[derive(Debug, Default)]
struct Noted {
    definitions: Definitions,
    /// The columns of the enclosing queries, innermost last.
    enclosing: Vec<DFSchema>,
    /// Equal subqueries have one number, so that GROUP BY can match them.
    subqueries: HashMap<Expr, usize>,
    qualifiers: HashSet<TableName>,
}

impl BinaryOperators {
    /// The tables that were written with their schemas in front of a column.
    pub(super) fn take_qualifiers(&self) -> HashSet<TableName> {
        let mut noted = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::take(&mut noted.qualifiers)
    }
}

impl ExprPlanner for BinaryOperators {
    fn plan_binary_op(
        &self,
        RawBinaryExpr { op, left, right }: RawBinaryExpr,
        schema: &DFSchema,
    ) -> PlanResult<PlannerResult<RawBinaryExpr>> {
        let mut noted = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(PlannerResult::Planned(match Hook::of(&op) {
            Some(hook) => noted.apply(hook, left, right, schema)?,
            None => Op::Binary(op).call(vec![left, right]),
        }))
    }
}

impl Noted {
    fn apply(&mut self, hook: Hook, left: Expr, right: Expr, schema: &DFSchema) -> Result<Expr> {
        let item = match &right {
            Expr::Literal(ScalarValue::Utf8(Some(item)), _) => item.as_str(),
            _ => "",
        };
        match hook {
            Hook::Path => return self.path(left, item, schema),
            Hook::Name => return self.find(left, item, schema),
            Hook::DefineAlias | Hook::DefineItem => {
                self.definitions
                    .define(item, &left, matches!(hook, Hook::DefineAlias));
                return Ok(left);
            }
            Hook::Item => return self.definitions.item(item),
            Hook::Key => return self.definitions.key(item),
            Hook::Then => {}
            Hook::EnterSubquery => self.enclosing.push(schema.clone()),
            Hook::LeaveSubquery => {
                self.enclosing.pop();
                let next = self.subqueries.len();
                let number = *self.subqueries.entry(right.clone()).or_insert(next);
                return Ok(Op::Subquery(number).call(vec![right]));
            }
        }
        Ok(right)
    }

    fn path(&mut self, guess: Expr, hooked: &str, schema: &DFSchema) -> Result<Expr> {
        let (Expr::Column(first) | Expr::OuterReferenceColumn(_, first)) = &guess else {
            return Ok(guess);
        };
        let path = Path::new(first, hooked);
        if let Some(found) = path.with_table_at(0, schema, &self.enclosing) {
            return Ok(found);
        }
        let bare = self.find(guess.clone(), path.item, schema);
        let found = path.without_table(bare, schema, &self.enclosing)?;
        let table = path.qualified_table(&found, schema, &self.enclosing);
        self.qualifiers.extend(table);
        Ok(found)
    }

    /// A column of FROM comes first, then a select item where the clause can see those, then a
    /// column of an enclosing query, and last an alias that has to be written out.
    fn find(&mut self, guess: Expr, item: &str, schema: &DFSchema) -> Result<Expr> {
        let (Expr::Column(column) | Expr::OuterReferenceColumn(_, column)) = &guess else {
            return Ok(guess);
        };
        if let Some(found) = column_named(column, schema)? {
            return Ok(Expr::Column(found));
        }
        if let Some((_, label)) = item.split_once(' ')
            && schema.has_column_with_unqualified_name(label)
        {
            return Ok(Expr::Column(Column::new_unqualified(label)));
        }
        for outer in self.enclosing.iter().rev() {
            if let Some(found) = column_named(column, outer)? {
                let field = Arc::clone(outer.field_from_column(&found)?);
                return Ok(Expr::OuterReferenceColumn(field, found));
            }
        }
        if matches!(guess, Expr::OuterReferenceColumn(..)) {
            return Ok(guess);
        }
        let written_out = self.definitions.alias(item, column)?;
        written_out.ok_or_else(|| errors::unknown_column(column, &schema.columns()))
    }
}

/// The one column of `schema` with `wanted`'s name, whatever its table.
pub(super) fn column_named(wanted: &Column, schema: &DFSchema) -> Result<Option<Column>> {
    let mut found = schema.columns_with_unqualified_name(&wanted.name);
    if found.len() <= 1 {
        return Ok(found.pop());
    }
    let others = found.len() - 1;
    let merged = found
        .into_iter()
        .find(|column| joins::columns_merged_in(column) == others || is_item(column));
    merged
        .map(Some)
        .ok_or_else(|| errors::ambiguous_column(wanted))
}
