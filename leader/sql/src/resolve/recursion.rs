//! Rewrites WITH RECURSIVE as plain WITH queries that `SqlToRel` can resolve.
//!
//! Its own recursion casts the two terms to one type, before either has any. So
//! `r AS (first UNION next)` becomes
//!
//! ```sql
//! work AS (first),
//! recursion AS (WITH r AS (SELECT * FROM work) SELECT * FROM r UNION next),
//! r AS (SELECT * FROM recursion)
//! ```
//!
//! with names for `work` and `recursion` that no statement can spell, by which typing knows them.

use slipher_common::{Result, SqlError};
use sqlparser::ast::{Cte, Ident, Query, SetExpr, SetOperator, With};

use crate::syntax::{self, table, table_alias};
use crate::walk::{self, Step};

const WORK: &str = "\0work ";
const RECURSION: &str = "\0recursion ";

/// What a WITH query's name stands for, with the name that the statement gave.
pub(crate) enum Marker<'a> {
    /// The rows that the last round added.
    Work(&'a str),
    Recursion(&'a str),
}

impl<'a> Marker<'a> {
    pub(crate) fn of(name: &'a str) -> Option<Self> {
        let work = name.strip_prefix(WORK).map(Self::Work);
        work.or_else(|| name.strip_prefix(RECURSION).map(Self::Recursion))
    }
}

pub(super) fn unfold(with: &mut With) -> Result<()> {
    if std::mem::take(&mut with.recursive) {
        let ctes = std::mem::take(&mut with.cte_tables)
            .into_iter()
            .map(unfold_cte);
        with.cte_tables = ctes.collect::<Result<Vec<_>>>()?.concat();
    }
    Ok(())
}

fn unfold_cte(mut cte: Cte) -> Result<Vec<Cte>> {
    let name = cte.alias.name.value.clone();
    let SetExpr::SetOperation {
        op: SetOperator::Union,
        left,
        right,
        ..
    } = &mut *cte.query.body
    else {
        return Ok(vec![cte]);
    };
    if !reads(right, &name) {
        return Ok(vec![cte]);
    }
    let first = std::mem::replace(left, select_all_from(&name).body);
    if cte.query.order_by.is_some() || cte.query.limit_clause.is_some() || cte.query.fetch.is_some()
    {
        return Err(SqlError::unsupported(
            "ORDER BY or LIMIT in a recursive query",
        ));
    }
    let (work, recursion) = (format!("{WORK}{name}"), format!("{RECURSION}{name}"));
    let mut template = Cte {
        query: Box::new(select_all_from(&work)),
        ..cte.clone()
    };
    let mut first_rows = template.clone();
    first_rows.alias.name = Ident::new(&work);
    first_rows.query.with.clone_from(&cte.query.with);
    first_rows.query.body = first;

    template.alias.columns.clear();
    let own = cte.query.with.get_or_insert_with(|| With {
        with_token: cte.closing_paren_token.clone(),
        recursive: false,
        cte_tables: Vec::new(),
    });
    own.cte_tables.insert(0, template.clone());
    cte.alias.name = Ident::new(&recursion);
    cte.alias.columns.clear();
    *template.query = select_all_from(&recursion);
    Ok(vec![first_rows, cte, template])
}

fn reads(term: &SetExpr, table: &str) -> bool {
    let found = walk::find(term, |step| match step {
        Step::Relation(name) if name.0.len() == 1 => {
            (name.0[0].as_ident()?.value == table).then_some(())
        }
        _ => None,
    });
    found.is_some()
}

fn select_all_from(name: &str) -> Query {
    *syntax::select_all(table(
        Ident::new(name).into(),
        table_alias(name.to_owned()),
        None,
    ))
}
