//! Builds syntax trees that no user wrote, and reaches into the parts of others.

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, GroupByExpr, Ident, Join, JoinConstraint, JoinOperator, ObjectName, Query,
    Select, SelectFlavor, SelectItem, SetExpr, TableAlias, TableFactor, TableFunctionArgs,
    TableWithJoins, Value, With,
};

pub(crate) fn query(with: Option<With>, body: SetExpr) -> Box<Query> {
    Box::new(Query {
        with,
        body: Box::new(body),
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks: Vec::new(),
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: Vec::new(),
    })
}

pub(crate) fn select(
    projection: Vec<SelectItem>,
    from: Vec<TableWithJoins>,
    selection: Option<Expr>,
) -> SetExpr {
    SetExpr::Select(Box::new(Select {
        select_token: AttachedToken::empty(),
        optimizer_hints: Vec::new(),
        distinct: None,
        select_modifiers: None,
        top: None,
        top_before_distinct: false,
        projection,
        exclude: None,
        into: None,
        from,
        lateral_views: Vec::new(),
        prewhere: None,
        selection,
        connect_by: Vec::new(),
        group_by: GroupByExpr::Expressions(Vec::new(), Vec::new()),
        cluster_by: Vec::new(),
        distribute_by: Vec::new(),
        sort_by: Vec::new(),
        having: None,
        named_window: Vec::new(),
        qualify: None,
        window_before_qualify: false,
        value_table_mode: None,
        flavor: SelectFlavor::Standard,
    }))
}

/// `SELECT * FROM relation`.
pub(crate) fn select_all(relation: TableFactor) -> Box<Query> {
    let all = vec![SelectItem::Wildcard(Default::default())];
    query(None, select(all, vec![alone(relation)], None))
}

/// An item of FROM that has no joins.
pub(crate) fn alone(relation: TableFactor) -> TableWithJoins {
    TableWithJoins {
        relation,
        joins: Vec::new(),
    }
}

/// Joins in parentheses.
pub(crate) fn nested(item: TableWithJoins, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::NestedJoin {
        table_with_joins: Box::new(item),
        alias,
    }
}

pub(crate) fn cross_join(relation: TableFactor) -> Join {
    Join {
        relation,
        global: false,
        join_operator: JoinOperator::CrossJoin(JoinConstraint::None),
    }
}

pub(crate) fn alias_of(table: &mut TableFactor) -> Option<&mut Option<TableAlias>> {
    match table {
        TableFactor::Table { alias, .. }
        | TableFactor::Derived { alias, .. }
        | TableFactor::Pivot { alias, .. }
        | TableFactor::Unpivot { alias, .. }
        | TableFactor::NestedJoin { alias, .. } => Some(alias),
        _ => None,
    }
}

/// The items of a FROM clause, out of their joins.
pub(crate) fn items_of(from: &mut [TableWithJoins]) -> Vec<&mut TableFactor> {
    let mut items = Vec::new();
    for joined in from {
        let joins = joined.joins.iter_mut().map(|join| &mut join.relation);
        for item in [&mut joined.relation].into_iter().chain(joins) {
            match item {
                TableFactor::NestedJoin {
                    table_with_joins,
                    alias: None,
                } => items.extend(items_of(std::slice::from_mut(table_with_joins))),
                other => items.push(other),
            }
        }
    }
    items
}

pub(crate) fn table(
    name: ObjectName,
    alias: TableAlias,
    args: Option<TableFunctionArgs>,
) -> TableFactor {
    TableFactor::Table {
        name,
        alias: Some(alias),
        args,
        with_hints: Vec::new(),
        version: None,
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    }
}

pub(crate) fn table_alias(name: String) -> TableAlias {
    TableAlias {
        explicit: true,
        name: Ident::new(name),
        columns: Vec::new(),
        at: None,
    }
}

pub(crate) fn column(table: &str, name: &str) -> Expr {
    Expr::CompoundIdentifier(
        [table, name]
            .map(|part| Ident::with_quote('"', part))
            .into(),
    )
}

pub(crate) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

pub(crate) fn string(text: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

pub(crate) fn number(digits: impl ToString) -> Expr {
    Expr::value(Value::Number(digits.to_string(), false))
}

pub(crate) fn binary(left: Expr, op: &BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp {
        left: Box::new(left),
        op: op.clone(),
        right: Box::new(right),
    }
}

pub(crate) fn call_named(name: Ident, args: impl IntoIterator<Item = Expr>) -> Expr {
    let args = args
        .into_iter()
        .map(|arg| FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)))
        .collect();
    Expr::Function(Function {
        name: name.into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
