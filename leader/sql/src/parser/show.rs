//! The forms of SHOW that are about the catalog. Each listing is a query of a system view.

use slipher_common::Result;
use slipher_common::lexicon::{Lexicon, quote_literal};
use sqlparser::tokenizer::Token;

use super::parse_query;
use super::reader::Reader;
use crate::statement::Statement;

/// The words, the view, and the columns of the parent's name and then the listed object's.
const LISTINGS: [(&str, &str, &[&str]); 4] = [
    (
        "show databases",
        "svv_redshift_databases",
        &["database_name"],
    ),
    (
        "show schemas from database",
        "svv_all_schemas",
        &["database_name", "schema_name"],
    ),
    (
        "show tables from schema",
        "svv_all_tables",
        &["database_name", "schema_name", "table_name"],
    ),
    (
        "show columns from table",
        "svv_all_columns",
        &["database_name", "schema_name", "table_name", "column_name"],
    ),
];

/// Returns `None`, having read nothing, if the statement is of another kind.
pub(super) fn parse(reader: &mut Reader) -> Result<Option<Statement>> {
    if reader
        .eat_any(&["show table", "show view", "show external table"])
        .is_some()
    {
        return Ok(Some(Statement::ShowDefinition(reader.table_name()?)));
    }
    let sql = if reader.eat("show all") {
        "SELECT name, setting FROM pg_catalog.pg_settings ORDER BY lower(name)".to_owned()
    } else if let Some((_, view, columns)) = LISTINGS.iter().find(|listing| reader.eat(listing.0))
        && let [parents @ .., own] = columns
    {
        listing(reader, view, parents, own)?
    } else {
        return Ok(None);
    };
    Ok(Some(Statement::Query(parse_query(
        &sql,
        Lexicon::default(),
    )?)))
}

fn listing(reader: &mut Reader, view: &str, parents: &[&str], own: &str) -> Result<String> {
    let mut sql = format!("SELECT * FROM pg_catalog.{view} WHERE true");
    for (place, column) in parents.iter().enumerate() {
        if place > 0 {
            reader.expect_token(Token::Period)?;
        }
        sql += &format!(" AND {column} = {}", quote_literal(&reader.identifier()?));
    }
    if reader.eat("like") {
        sql += &format!(" AND {own} LIKE {}", quote_literal(&reader.string()?));
    }
    sql += &format!(
        " ORDER BY {}",
        if own == "column_name" {
            "ordinal_position"
        } else {
            own
        }
    );
    if reader.eat("limit") {
        sql += &format!(" LIMIT {}", reader.integer::<u32>()?);
    }
    Ok(sql)
}
