//! Turns text into [`Statement`]s.
//!
//! `sqlparser` reads queries and expressions. The other statements have grammars of our own,
//! over its tokens.

mod alter;
mod columns;
mod copy;
mod create;
mod ddl;
mod depth;
mod dialect;
mod dml;
mod function;
mod keywords;
mod maintenance;
mod options;
mod partiql;
mod reader;
mod session;
mod source;
mod subqueries;
mod table_names;
#[cfg(test)]
mod tests;
mod tokens;
mod types;
mod unload;
mod words;

use std::sync::Arc;

use slipher_common::{Result, SqlError};
use sqlparser::ast::{Expr, Query};
use sqlparser::tokenizer::Token;

use self::dialect::Redshift;
pub(crate) use self::partiql::UNPIVOT;
use self::reader::Reader;
use self::source::Offsets;
pub use self::source::Source;
pub(crate) use self::table_names::split_as_of;
use crate::statement::{Execute, Prepare, Statement, TableName};

const ANALYZE: &[&str] = &["analyze", "analyse"];

/// Redshift's statements that Slipher does not run, by their first words.
const UNSUPPORTED: &[&str] = &[
    "call",
    "discard",
    "grant",
    "move",
    "release",
    "revoke",
    "savepoint",
    "use",
];

/// What becomes of the capitals in a quoted identifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdentifierCase {
    Folded,
    Kept,
}

impl IdentifierCase {
    pub const SETTING: &str = "enable_case_sensitive_identifier";

    pub fn of_setting(value: Option<&str>) -> Self {
        match value.map(str::to_lowercase).as_deref() {
            Some("on" | "true" | "yes" | "1") => Self::Kept,
            _ => Self::Folded,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Parsed {
    pub statement: Statement,
    pub source: Source,
}

/// [`parse_script`] with the default settings, for a caller that shows no errors in place.
pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    let script = parse_script(sql, IdentifierCase::Folded)?;
    Ok(script.into_iter().map(|parsed| parsed.statement).collect())
}

/// Parses statements separated by semicolons. Empty ones are left out.
pub fn parse_script(sql: &str, case: IdentifierCase) -> Result<Vec<Parsed>> {
    let dialect = Redshift::default();
    let mut reader = Reader::new(&dialect, sql, case)?;
    let mut in_other_case = None;
    let (text, mut script) = (Arc::from(sql), Vec::new());
    let mut offsets = Offsets::new(sql);
    let mut first_byte = 0;
    loop {
        while reader.peek() == &Token::SemiColon {
            first_byte = offsets.of(reader.position() + 1);
            reader.advance();
        }
        if reader.peek() == &Token::EOF {
            return Ok(script);
        }
        let start = reader.position();
        let statement = statement(&mut reader)?;
        if !reader.at_statement_end() {
            return Err(reader.unexpected());
        }
        let source = Source {
            text: Arc::clone(&text),
            positions: start..reader.position(),
            bytes: first_byte..offsets.of(reader.position()),
            case: reader.case,
        };
        // All of a script is parsed before any of it runs, yet this SET bears on what follows.
        if let Statement::Set { name, value, .. } = &statement
            && (name == IdentifierCase::SETTING || name == "all")
            && let case = IdentifierCase::of_setting(value.as_deref())
            && case != reader.case
        {
            let mut other = in_other_case.map_or_else(|| Reader::new(&dialect, sql, case), Ok)?;
            other.catch_up_with(&reader);
            in_other_case = Some(std::mem::replace(&mut reader, other));
        }
        script.push(Parsed { statement, source });
    }
}

/// Parses the stored text of a DEFAULT or a function, which was folded before it was stored.
pub(crate) fn parse_expression(sql: &str) -> Result<Expr> {
    let dialect = Redshift::default();
    let mut reader = Reader::new(&dialect, sql, IdentifierCase::Kept)?;
    let expr = reader.expression()?;
    reader.expect_token(Token::EOF)?;
    Ok(expr)
}

/// Parses the stored text of a view.
pub fn parse_query(sql: &str, case: IdentifierCase) -> Result<Box<Query>> {
    let dialect = Redshift::default();
    let mut reader = Reader::new(&dialect, sql, case)?;
    let query = reader.query()?;
    reader.expect_token(Token::EOF)?;
    Ok(query)
}

fn statement(reader: &mut Reader) -> Result<Statement> {
    if reader.eat("prepare") {
        prepare(reader).map(Statement::Prepare)
    } else if reader.eat("create") {
        create::parse(reader)
    } else if reader.eat("copy") {
        reader.confidential = true;
        copy::parse(reader).map(Statement::Copy)
    } else if reader.eat("unload") {
        unload::parse(reader).map(|unload| Statement::Unload(Box::new(unload)))
    } else if reader.eat("explain") {
        explain(reader)
    } else if reader.eat_any(ANALYZE).is_some() {
        maintenance::analyze(reader)
    } else if reader.eat("vacuum") {
        maintenance::vacuum(reader).map(Statement::Vacuum)
    } else if reader.eat("lock") {
        lock(reader).map(Statement::Lock)
    } else if let Some(ddl) = ddl::parse(reader)? {
        Ok(Statement::Ddl(Box::new(ddl)))
    } else if let Some(statement) = session::parse(reader)? {
        Ok(statement)
    } else {
        explainable(reader)
    }
}

fn lock(reader: &mut Reader) -> Result<Vec<TableName>> {
    reader.eat("table");
    let tables = reader.separated(Token::Comma, Reader::table_name)?;
    reader.eat("in access exclusive mode");
    reader.refuse("LOCK with ", &["in", "nowait"])?;
    Ok(tables)
}

fn prepare(reader: &mut Reader) -> Result<Prepare> {
    let name = reader.identifier()?;
    let types = match reader.peek() {
        Token::LParen => reader.list(types::open_ended)?,
        _ => Vec::new(),
    };
    reader.expect("as")?;
    Ok(Prepare {
        name,
        types,
        statement: Box::new(preparable(reader)?),
    })
}

fn explainable(reader: &mut Reader) -> Result<Statement> {
    if !reader.eat("execute") {
        return preparable(reader);
    }
    let name = reader.identifier()?;
    let mut arguments = Vec::new();
    if reader.eat_token(Token::LParen) && !reader.eat_token(Token::RParen) {
        arguments = reader.separated(Token::Comma, Reader::expression)?;
        reader.expect_token(Token::RParen)?;
    }
    Ok(Statement::Execute(Execute { name, arguments }))
}

fn preparable(reader: &mut Reader) -> Result<Statement> {
    reader.refuse("", UNSUPPORTED)?;
    let position = reader.position();
    if let Some(statement) = dml::parse(reader)? {
        Ok(statement)
    } else if reader.eat("create") {
        match create::parse(reader)? {
            create @ Statement::CreateTableAs(_) => Ok(create),
            _ => Err(
                SqlError::unsupported("CREATE without a query, in EXPLAIN or PREPARE,")
                    .at(position),
            ),
        }
    } else if reader.sees_query() {
        Ok(create::query_or_select_into(reader.query()?))
    } else {
        Err(reader.unexpected())
    }
}

fn explain(reader: &mut Reader) -> Result<Statement> {
    let analyze = reader.eat_any(ANALYZE).is_some();
    let verbose = reader.eat("verbose");
    reader.refuse("EXPLAIN ", &["copy"])?;
    let statement = Box::new(explainable(reader)?);
    Ok(Statement::Explain {
        statement,
        analyze,
        verbose,
    })
}
