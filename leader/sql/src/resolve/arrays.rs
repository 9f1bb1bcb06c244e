//! The syntax of PostgreSQL's arrays, which tools use on the catalog. See [`Array`].
//!
//! A function that gives a row for each item becomes a join with a table of positions.

use slipher_common::array::Array;
use slipher_common::lexicon::Lexicon;
use slipher_common::{Result, SqlError};
use sqlparser::ast::{
    AccessExpr, ArrayElemTypeDef, BinaryOperator, CastKind, DataType, Expr, FunctionArguments,
    GroupByExpr, Ident, OrderByKind, Query, Select, SelectItem, SetExpr, UnaryOperator, Value,
};

use super::expressions::{arguments_of, call_helper};
use super::names::last_part;
use crate::parser::parse_query;
use crate::syntax::{binary, call_named, string, take};
use crate::walk;

pub(crate) const ITEM: &str = slipher_functions::dynamic::NAVIGATE;
pub(crate) const NTH: &str = "array_nth";
pub(crate) const NTH_SUBSCRIPT: &str = "array_nth_subscript";
pub(crate) const EXPANDED_ROWS: &str = "array_expanded_rows";
pub(crate) const CONTAINS: &str = "array_has_item";
pub(crate) const ITEM_TEXT: &str = "array_item_text";
const EXPAND: &str = "_pg_expandarray";
/// The alias of the table of positions, and of its column.
const POSITION: &str = "position in array";

fn in_braces(items: Expr) -> Expr {
    binary(
        binary(string("{"), &BinaryOperator::StringConcat, items),
        &BinaryOperator::StringConcat,
        string("}"),
    )
}

pub(super) fn rewrite(expr: &mut Expr) -> Result<()> {
    *expr = match expr {
        Expr::AnyOp {
            left,
            compare_op: BinaryOperator::Eq,
            right,
            ..
        } if !matches!(**right, Expr::Subquery(_)) => among(take(left), take(right)),
        Expr::AllOp {
            left,
            compare_op: BinaryOperator::NotEq,
            right,
        } if !matches!(**right, Expr::Subquery(_)) => Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr: Box::new(among(take(left), take(right))),
        },
        Expr::Array(array) if array.named => {
            let items = array
                .elem
                .iter_mut()
                .map(|item| call_helper(ITEM_TEXT, [take(item)]));
            let comma = |list| binary(list, &BinaryOperator::StringConcat, string(","));
            in_braces(
                items
                    .reduce(|list, item| binary(comma(list), &BinaryOperator::StringConcat, item))
                    .unwrap_or_else(|| string("")),
            )
        }
        Expr::Function(function)
            if last_part(&function.name) == "array"
                && let FunctionArguments::Subquery(query) = &function.args =>
        {
            in_braces(call_named(
                Ident::new("coalesce"),
                [Expr::Subquery(listed(query.clone())?), string("")],
            ))
        }
        _ => return Ok(()),
    };
    Ok(())
}

/// A constant array makes a list for IN, which compute nodes can test too.
fn among(value: Expr, array: Expr) -> Expr {
    fn items(array: &Expr) -> Option<Vec<Expr>> {
        match array {
            Expr::Cast {
                expr,
                data_type: DataType::Array(ArrayElemTypeDef::SquareBracket(item_type, _)),
                ..
            } => {
                let cast = |item| Expr::Cast {
                    kind: CastKind::Cast,
                    expr: Box::new(item),
                    data_type: *item_type.clone(),
                    array: false,
                    format: None,
                };
                Some(items(expr)?.into_iter().map(cast).collect())
            }
            Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => items(inner),
            Expr::Array(array) => Some(array.elem.clone()),
            Expr::Value(text) => {
                let items = Array::parse(&text.clone().into_string()?).items.into_iter();
                Some(
                    items
                        .map(|item| {
                            item.as_deref()
                                .map_or_else(|| Expr::value(Value::Null), string)
                        })
                        .collect(),
                )
            }
            _ => None,
        }
    }
    match items(&array) {
        Some(list) if list.is_empty() => Expr::value(Value::Boolean(false)),
        Some(list) => Expr::InList {
            expr: Box::new(value),
            list,
            negated: false,
        },
        None => call_helper(CONTAINS, [array, value]),
    }
}

/// The query of `ARRAY(query)`, made to give its rows as one list.
fn listed(mut query: Box<Query>) -> Result<Box<Query>> {
    let refusal =
        || SqlError::unsupported("ARRAY of a query with groups, a limit or several columns");
    let SetExpr::Select(select) = &mut *query.body else {
        return Err(refusal());
    };
    let is_plain = select.distinct.is_none()
        && select.top.is_none()
        && query.limit_clause.is_none()
        && query.fetch.is_none()
        && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let (true, [SelectItem::UnnamedExpr(item) | SelectItem::ExprWithAlias { expr: item, .. }]) =
        (is_plain, &mut select.projection[..])
    else {
        return Err(refusal());
    };
    let mut list = call_named(
        Ident::new("listagg"),
        [call_helper(ITEM_TEXT, [item.clone()]), string(",")],
    );
    if let (Expr::Function(list), Some(OrderByKind::Expressions(mut keys))) =
        (&mut list, query.order_by.take().map(|by| by.kind))
    {
        for key in keys
            .iter_mut()
            .filter(|key| matches!(key.expr, Expr::Value(_)))
        {
            key.expr = item.clone();
        }
        list.within_group = keys;
    }
    *item = list;
    Ok(query)
}

/// Gives a SELECT a row for each item of the array that its select list expands.
pub(super) fn expand(select: &mut Select) -> Result<()> {
    let mut found = Expanded::default();
    walk::edit_own_expressions(&mut select.projection, |expr| {
        if let Some(replacement) = found.replacement(expr)? {
            *expr = replacement;
        }
        Ok(())
    })?;
    let Some(array) = found.array else {
        return Ok(());
    };
    if !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        || select
            .projection
            .iter()
            .any(|item| matches!(item, SelectItem::Wildcard(_)))
    {
        return Err(SqlError::unsupported(
            "expanding an array beside * or GROUP BY",
        ));
    }
    let positions =
        format!("SELECT 1 FROM pg_internal.positions AS \"{POSITION}\" (\"{POSITION}\")");
    if let SetExpr::Select(positions) = *parse_query(&positions, Lexicon::default())?.body {
        select.from.extend(positions.from);
    }
    let is_within = binary(
        position(),
        &BinaryOperator::LtEq,
        call_helper(EXPANDED_ROWS, [array]),
    );
    select.selection = [select.selection.take(), Some(is_within)]
        .into_iter()
        .flatten()
        .reduce(|left, right| binary(Expr::Nested(Box::new(left)), &BinaryOperator::And, right));
    Ok(())
}

fn position() -> Expr {
    Expr::Identifier(Ident::new(POSITION))
}

#[derive(Default)]
struct Expanded {
    array: Option<Expr>,
}

impl Expanded {
    /// What `expr` gives at each position, if it is such a call.
    fn replacement(&mut self, expr: &mut Expr) -> Result<Option<Expr>> {
        // Taken straight from the record, the position is an INTEGER.
        if let Expr::CompoundFieldAccess { root, access_chain } = expr
            && matches!(&access_chain[..], [AccessExpr::Dot(Expr::Identifier(field))] if field.value == "n")
            && let Expr::Nested(call) = &mut **root
            && matches!(&**call, Expr::Function(call) if last_part(&call.name) == EXPAND)
        {
            return Ok(self.replacement(call)?.map(|_| position()));
        }
        let mut names = ["unnest", "generate_subscripts", EXPAND].into_iter();
        let Some((name, mut args)) = names.find_map(|name| Some((name, arguments_of(expr, name)?)))
        else {
            return Ok(None);
        };
        if name == "generate_subscripts"
            && args.pop().map(|dimension| dimension.to_string()) != Some("1".to_owned())
        {
            return Err(SqlError::unsupported("a dimension other than 1"));
        }
        let [array] = <[Expr; 1]>::try_from(args)
            .map_err(|_| SqlError::unsupported(format_args!("{name} of other than one array")))?;
        if *self.array.get_or_insert_with(|| array.clone()) != array {
            return Err(SqlError::unsupported(
                "expanding more than one array in a select list",
            ));
        }
        Ok(Some(match name {
            "unnest" => call_helper(NTH, [array, position()]),
            "generate_subscripts" => call_helper(NTH_SUBSCRIPT, [array, position()]),
            // The record (x, n), of a number and its position.
            _ => {
                let item = call_named(Ident::new("int4"), [call_helper(NTH, [array, position()])]);
                call_named(
                    Ident::new("object"),
                    [string("x"), item, string("n"), position()],
                )
            }
        }))
    }
}
