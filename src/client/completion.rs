//! Completes the names of tables and columns. The catalog is asked at each Tab, so it is never stale.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::Validator;
use rustyline::{Context, Helper};
use slipher_common::lexicon::quote_identifier;
use tokio::runtime::Handle;
use tokio_postgres::Client;

use super::connection::{Connection, rows_of};

const NAMES: &str = "SELECT table_schema, table_name, column_name FROM pg_catalog.svv_columns";
const BEFORE_A_TABLE: [&str; 10] = [
    "analyze", "copy", "from", "into", "join", "lock", "table", "truncate", "update", "vacuum",
];

pub struct Completion(Arc<Client>);

impl Completion {
    pub fn new(connection: &Connection) -> Self {
        Self(Arc::clone(connection.client()))
    }
}

impl Completer for Completion {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        // In a failed transaction there is nothing to offer.
        let names = Handle::current().block_on(rows_of(&self.0, NAMES));
        Ok(candidates(line, cursor, &names.unwrap_or_default()))
    }
}

impl Helper for Completion {}
impl Highlighter for Completion {}
impl Validator for Completion {}
impl Hinter for Completion {
    type Hint = String;
}

/// Where the word at the cursor begins, and what it could become. Each of `names` is a schema, a
/// table and a column.
fn candidates(line: &str, cursor: usize, names: &[Vec<String>]) -> (usize, Vec<String>) {
    let is_in_name = |c: char| c.is_alphanumeric() || "_$\"".contains(c);
    let before = line[..cursor].trim_end_matches(|c| is_in_name(c) || c == '.');
    let previous = before
        .split_whitespace()
        .next_back()
        .unwrap_or_default()
        .to_lowercase();
    let quoted = names
        .iter()
        .map(|row| [0, 1, 2].map(|at| quote_identifier(&row[at])));
    let (start, all): (_, BTreeSet<_>) =
        if BEFORE_A_TABLE.contains(&&*previous) || previous.starts_with('\\') {
            let tables = quoted.flat_map(|[schema, table, _]| [format!("{schema}.{table}"), table]);
            (before.len(), tables.collect())
        } else {
            let words = BTreeSet::from_iter(line.split(|c| !is_in_name(c)).map(str::to_lowercase));
            let names_a_table = quoted.clone().any(|[_, table, _]| words.contains(&table));
            let columns = quoted.filter(|[_, table, _]| !names_a_table || words.contains(table));
            (
                line[..cursor].trim_end_matches(is_in_name).len(),
                columns.map(|[.., column]| column).collect(),
            )
        };
    let typed = line[start..cursor].to_lowercase();
    let fits =
        |name: &String| name.to_lowercase().starts_with(&typed) && !name.contains(char::is_control);
    (start, all.into_iter().filter(fits).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_follows_from_and_a_column_is_one_of_the_named_tables() {
        let names = [
            "shop|sales|sold_on",
            "shop|sales|store",
            "public|stores|size",
            "public|odd one|s\x1b",
        ];
        let names = names.map(|row| Vec::from_iter(row.split('|').map(String::from)));
        for (line, start, expected) in [
            (
                "select * FROM S^",
                14,
                &["sales", "shop.sales", "stores"][..],
            ),
            ("\\d shop.^", 3, &["shop.sales"]),
            ("copy \"o^", 5, &["\"odd one\""]),
            ("select s^", 7, &["size", "sold_on", "store"]),
            ("select a.s^ from shop.sales a", 9, &["sold_on", "store"]),
        ] {
            let found = candidates(&line.replace('^', ""), line.find('^').unwrap(), &names);
            assert_eq!(
                (found.0, &found.1),
                (
                    start,
                    &Vec::from_iter(expected.iter().map(|it| it.to_string()))
                ),
                "{line}"
            );
        }
    }
}
