//! Walks syntax trees.
//!
//! `sqlparser` compiles its whole traversal anew for each type of visitor, which takes a minute or
//! so in a release build. Here all visitors pass for one of two types.

use std::ops::ControlFlow;

use slipher_common::SqlError;
use slipher_common::checkpoint::checkpoint;
use sqlparser::ast::{
    Expr, ObjectName, Query, Select, TableFactor, Visit, VisitMut, Visitor, VisitorMut,
};

pub(crate) enum Step<'a> {
    Enter(&'a Expr),
    /// The expression that was entered last.
    Leave,
    Relation(&'a ObjectName),
}

/// Shows `look` each step until it returns something.
pub(crate) fn find<T>(tree: &impl Visit, mut look: impl FnMut(Step) -> Option<T>) -> Option<T> {
    let mut found = None;
    let _ = tree.visit(&mut Reader(&mut |step| {
        found = look(step);
        match found {
            Some(_) => ControlFlow::Break(()),
            None => ControlFlow::Continue(()),
        }
    }));
    found
}

pub(crate) fn find_in_expressions<T>(
    tree: &impl Visit,
    mut look: impl FnMut(&Expr) -> Option<T>,
) -> Option<T> {
    find(tree, |step| match step {
        Step::Enter(expr) => look(expr),
        Step::Leave | Step::Relation(_) => None,
    })
}

pub(crate) fn any_expression(tree: &impl Visit, is_wanted: impl Fn(&Expr) -> bool) -> bool {
    find_in_expressions(tree, |expr| is_wanted(expr).then_some(())).is_some()
}

/// Calls only the hooks for queries, SELECTs, table factors and expressions.
pub(crate) fn edit(
    tree: &mut impl VisitMut,
    editor: &mut dyn VisitorMut<Break = SqlError>,
) -> ControlFlow<SqlError> {
    tree.visit(&mut Editor(editor))
}

struct Reader<'a>(&'a mut dyn FnMut(Step) -> ControlFlow<()>);

impl Visitor for Reader<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        checkpoint();
        self.0(Step::Enter(expr))
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0(Step::Leave)
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<()> {
        self.0(Step::Relation(name))
    }
}

struct Editor<'a>(&'a mut dyn VisitorMut<Break = SqlError>);

macro_rules! pass_on {
    ($($node:ty: $($hook:ident),+;)+) => {$($(
        fn $hook(&mut self, node: &mut $node) -> ControlFlow<SqlError> {
            checkpoint();
            self.0.$hook(node)
        }
    )+)+};
}

impl VisitorMut for Editor<'_> {
    type Break = SqlError;

    pass_on! {
        Query: pre_visit_query, post_visit_query;
        Select: pre_visit_select, post_visit_select;
        TableFactor: pre_visit_table_factor, post_visit_table_factor;
        Expr: pre_visit_expr, post_visit_expr;
    }
}

/// Gives `change` each expression, outermost first, but none inside a subquery.
pub(crate) fn edit_own_expressions(
    tree: &mut impl VisitMut,
    change: impl FnMut(&mut Expr) -> Result<(), SqlError>,
) -> Result<(), SqlError> {
    struct Own<F> {
        change: F,
        subquery_depth: usize,
    }

    impl<F: FnMut(&mut Expr) -> Result<(), SqlError>> VisitorMut for Own<F> {
        type Break = SqlError;

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<SqlError> {
            self.subquery_depth += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<SqlError> {
            self.subquery_depth -= 1;
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<SqlError> {
            let outcome = if self.subquery_depth == 0 {
                (self.change)(expr)
            } else {
                Ok(())
            };
            outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
        }
    }

    edit(
        tree,
        &mut Own {
            change,
            subquery_depth: 0,
        },
    )
    .break_value()
    .map_or(Ok(()), Err)
}
