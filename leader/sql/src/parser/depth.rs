//! Refuses syntax trees that are too deep to walk.
//!
//! The parser bounds its own recursion, but builds chains such as `a + a + a` in a loop, and
//! even dropping one of those recurses. So there are two checks: a loose one on the tokens,
//! after which the tree can be built and dropped, and an exact one on the tree.

use std::ops::ControlFlow;

use slipher_common::{Result, SqlError};
use sqlparser::ast::{
    BinaryOperator, Expr, Query, Select, SetExpr, SetOperator, SetQuantifier, TableFactor, Values,
    VisitMut, VisitorMut,
};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::limits::{
    MAX_COLUMNS, MAX_NESTING, MAX_SET_OPERATORS, MAX_SYNTAX_DEPTH, too_complex, too_many_columns,
};
use crate::walk::{self, Step};

/// The most tokens on a way into a tree, counting a list's longest item only.
const MAX_TOKEN_DEPTH: usize = 50_000;

// What a node adds to the depth, by the stack that it takes in the steps that follow.
const CONNECTIVE: usize = 1;
const OPERATOR: usize = 3;
const JOIN: usize = 12;
const SET_OPERATOR: usize = 10;
const QUERY: usize = 10;

/// The tokens between a pair of parentheses, or between CASE and END.
#[derive(Default)]
struct Group {
    is_case: bool,
    /// Tokens in the current item, and the depth of the deepest group among them.
    own: usize,
    inner: usize,
    deepest_item: usize,
    /// JOINs still without their ON or USING. The parser recurses for each, and does not count.
    open_joins: usize,
}

impl Group {
    fn depth(&self) -> usize {
        self.deepest_item.max(self.own + self.inner)
    }
}

pub(super) fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    use Keyword::{CASE, CROSS, END, EXCEPT, INTERSECT, JOIN, MINUS, ON, UNION, USING, WHEN};
    for statement in tokens.split(|token| token.token == Token::SemiColon) {
        let (mut group, mut enclosing) = (Group::default(), Vec::new());
        let (mut set_operators, mut wrappers, mut previous) = (0, 0, &Token::EOF);
        for TokenWithSpan { token, .. } in statement {
            // After these, any word is a name.
            let is_name = *previous == Token::Period || keyword(previous) == Some(Keyword::AS);
            match (token, keyword(token).filter(|_| !is_name), group.is_case) {
                (Token::Whitespace(_), ..) => continue,
                (Token::LParen | Token::LBracket, ..) | (_, Some(CASE), _) => {
                    enclosing.push(std::mem::take(&mut group));
                    group.is_case = keyword(token).is_some();
                }
                (Token::RParen | Token::RBracket, ..) | (_, Some(END), true) => {
                    let depth = group.depth();
                    group = enclosing.pop().unwrap_or_default();
                    group.inner = group.inner.max(depth);
                }
                (Token::Comma, ..) | (_, Some(WHEN), true) => {
                    (group.deepest_item, group.own, group.inner) = (group.depth(), 0, 0);
                }
                (_, Some(UNION | INTERSECT | EXCEPT | MINUS), _) => set_operators += 1,
                (_, Some(JOIN), _) if keyword(previous) != Some(CROSS) => {
                    group.open_joins += 1;
                    let around: usize =
                        enclosing.iter().map(|outer: &Group| outer.open_joins).sum();
                    if around + group.open_joins > MAX_NESTING {
                        return Err(too_complex());
                    }
                }
                (_, Some(ON | USING), _) => group.open_joins = group.open_joins.saturating_sub(1),
                _ => {}
            }
            wrappers += usize::from(wraps(previous, token));
            previous = token;
            group.own += 1;
            if group.depth() > MAX_TOKEN_DEPTH
                || enclosing.len().max(wrappers) > MAX_NESTING
                || set_operators > MAX_SET_OPERATORS
            {
                return Err(too_complex());
            }
        }
    }
    Ok(())
}

fn keyword(token: &Token) -> Option<Keyword> {
    match token {
        Token::Word(word) => Some(word.keyword),
        _ => None,
    }
}

/// Whether two tokens add a level to a type or an interval, which the parser does not count.
fn wraps(first: &Token, second: &Token) -> bool {
    match (keyword(first), second) {
        (Some(Keyword::ARRAY | Keyword::STRUCT), Token::Lt) => true,
        (Some(Keyword::INTERVAL), _) => keyword(second) == Some(Keyword::INTERVAL),
        _ => (first, second) == (&Token::LBracket, &Token::RBracket),
    }
}

/// Whether an operand, which [`check_tree`] has not seen yet, is too deep to be cloned.
pub(super) fn is_too_deep(operand: &Expr) -> bool {
    let mut depth = 0;
    let found = walk::find(operand, |step| {
        match step {
            Step::Enter(_) => depth += OPERATOR,
            Step::Leave => depth -= OPERATOR,
            Step::Relation(_) => {}
        }
        (depth > MAX_SYNTAX_DEPTH).then_some(())
    });
    found.is_some()
}

/// Also makes chains of UNIONs shallow, since they are how scripts spell tables of constants.
pub(super) fn check_tree(tree: &mut impl VisitMut) -> Result<()> {
    match walk::edit(tree, &mut Depth::default()) {
        ControlFlow::Continue(()) => Ok(()),
        ControlFlow::Break(error) => Err(error),
    }
}

#[derive(Default)]
struct Depth {
    /// The depth at each node from the root to here.
    path: Vec<usize>,
}

impl Depth {
    fn enter(&mut self, cost: usize) -> ControlFlow<SqlError> {
        let depth = self.path.last().unwrap_or(&0) + cost;
        if depth > MAX_SYNTAX_DEPTH {
            return ControlFlow::Break(too_complex());
        }
        self.path.push(depth);
        ControlFlow::Continue(())
    }

    fn leave(&mut self) -> ControlFlow<SqlError> {
        self.path.pop();
        ControlFlow::Continue(())
    }
}

impl VisitorMut for Depth {
    type Break = SqlError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<SqlError> {
        balance_unions(&mut query.body);
        self.enter(QUERY + SET_OPERATOR * height(&query.body))
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<SqlError> {
        self.leave()
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<SqlError> {
        if select.projection.len() > MAX_COLUMNS {
            return ControlFlow::Break(too_many_columns("select lists"));
        }
        let tables: usize = select.from.iter().map(|item| 1 + item.joins.len()).sum();
        self.enter(JOIN * tables.saturating_sub(1))
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<SqlError> {
        self.leave()
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<SqlError> {
        self.enter(match table {
            TableFactor::NestedJoin {
                table_with_joins, ..
            } => JOIN * table_with_joins.joins.len(),
            _ => OPERATOR,
        })
    }

    fn post_visit_table_factor(&mut self, _: &mut TableFactor) -> ControlFlow<SqlError> {
        self.leave()
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<SqlError> {
        use BinaryOperator::{And, Or};
        self.enter(match expr {
            Expr::BinaryOp { op: And | Or, .. } => CONNECTIVE,
            _ => OPERATOR,
        })
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<SqlError> {
        self.leave()
    }
}

fn height(body: &SetExpr) -> usize {
    match body {
        SetExpr::SetOperation { left, right, .. } => 1 + height(left).max(height(right)),
        _ => 0,
    }
}

/// Regroups the run of like UNIONs at the root, which the parser leans to the left.
fn balance_unions(body: &mut SetExpr) {
    let SetExpr::SetOperation {
        op: SetOperator::Union,
        set_quantifier: quantifier,
        ..
    } = *body
    else {
        return;
    };
    let hole = SetExpr::Values(Values {
        explicit_row: false,
        value_keyword: false,
        rows: vec![],
    });
    let mut rest = Box::new(std::mem::replace(body, hole));
    let mut arms = Vec::new();
    loop {
        match *rest {
            SetExpr::SetOperation {
                op: SetOperator::Union,
                set_quantifier,
                left,
                right,
            } if set_quantifier == quantifier => {
                arms.push(right);
                rest = left;
            }
            _ => break,
        }
    }
    arms.push(rest);
    arms.reverse();
    while arms.len() > 1 {
        let mut level = arms.into_iter();
        arms =
            std::iter::from_fn(|| Some(union(level.next()?, level.next(), quantifier))).collect();
    }
    if let Some(root) = arms.pop() {
        *body = *root;
    }
}

fn union(
    left: Box<SetExpr>,
    right: Option<Box<SetExpr>>,
    set_quantifier: SetQuantifier,
) -> Box<SetExpr> {
    match right {
        None => left,
        Some(right) => Box::new(SetExpr::SetOperation {
            left,
            op: SetOperator::Union,
            set_quantifier,
            right,
        }),
    }
}
