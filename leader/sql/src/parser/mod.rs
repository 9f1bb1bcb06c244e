//! Turns text into [`Statement`]s.
//!
//! `sqlparser` reads queries and expressions. The other statements have grammars of our own,
//! over its tokens.

mod alter;
mod columns;
mod copy;
mod copy_job;
mod copy_out;
mod create;
mod ddl;
mod depth;
mod dialect;
mod dml;
mod external;
mod function;
mod grant;
mod keywords;
mod long_values;
mod maintenance;
mod operations;
mod options;
mod partiql;
mod reader;
mod session;
mod show;
mod source;
mod subqueries;
mod table_names;
#[cfg(test)]
mod tests;
mod tokens;
mod types;
mod unload;
mod users;
mod words;

use slipher_common::checkpoint::checkpoint;
use slipher_common::lexicon::Lexicon;
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError};
use sqlparser::ast::{Expr, Query};
use sqlparser::tokenizer::Token;

use self::dialect::Redshift;
pub use self::dialect::token_dialect;
pub use self::long_values::LongValues;
pub(crate) use self::partiql::UNPIVOT;
use self::reader::Reader;
pub use self::source::Source;
pub(crate) use self::table_names::split_as_of;
use crate::statement::{Execute, Prepare, Statement, TableName};

const ANALYZE: &[&str] = &["analyze", "analyse"];

/// Redshift's statements that Slipher does not run, by their first words.
const UNSUPPORTED: &[&str] = &["call", "discard", "move", "release", "savepoint", "use"];

#[derive(Clone, Debug)]
pub struct Parsed {
    pub statement: Statement,
    pub source: Source,
}

/// [`parse_script`] with the default settings, for a caller that shows no errors in place.
pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    let script = parse_script(sql, Lexicon::default())?;
    Ok(script.into_iter().map(|parsed| parsed.statement).collect())
}

/// Parses statements separated by semicolons. Empty ones are left out.
pub fn parse_script(sql: &str, lexicon: Lexicon) -> Result<Vec<Parsed>> {
    let (dialect, whole) = (Redshift::default(), Source::whole(sql, lexicon));
    let mut reader = Reader::new(&dialect, &whole, lexicon)?;
    let mut set_aside: Vec<Reader> = Vec::new();
    let (mut offsets, mut start, mut script) = (whole.offsets(), 1, Vec::new());
    loop {
        while reader.peek() == &Token::SemiColon {
            start = reader.position() + 1;
            reader.advance();
        }
        if reader.peek() == &Token::EOF {
            return Ok(script);
        }
        checkpoint();
        let statement = statement(&mut reader)?;
        if !reader.at_statement_end() {
            return Err(reader.unexpected());
        }
        let source = whole.part(start..reader.position(), &mut offsets, reader.lexicon);
        // All of a script is parsed before any of it runs, yet this SET bears on what follows.
        if let Statement::Set { name, value, .. } = &statement
            && let lexicon = reader.lexicon.after(name, value.as_deref())
            && lexicon != reader.lexicon
        {
            let known = set_aside
                .extract_if(.., |other| other.lexicon == lexicon)
                .next();
            let mut other = known.map_or_else(|| Reader::new(&dialect, &whole, lexicon), Ok)?;
            other.catch_up_with(&reader);
            set_aside.push(std::mem::replace(&mut reader, other));
        }
        script.push(Parsed { statement, source });
    }
}

/// Parses the stored text of a DEFAULT or a function, which was folded before it was stored.
pub(crate) fn parse_expression(sql: &str) -> Result<Expr> {
    parse_whole(sql, Lexicon::FOLDED, |reader| reader.expression())
}

/// Parses the stored text of a view.
pub fn parse_query(sql: &str, lexicon: Lexicon) -> Result<Box<Query>> {
    parse_whole(sql, lexicon, |reader| reader.query())
}

/// Parses the name of a type.
pub fn parse_type(sql: &str) -> Result<SqlType> {
    parse_whole(sql, Lexicon::default(), types::sql_type)
}

/// Parses the name of a relation, with any qualifiers.
pub fn parse_name(sql: &str, lexicon: Lexicon) -> Result<TableName> {
    parse_whole(sql, lexicon, |reader| reader.table_name()).map_err(SqlError::unplaced)
}

fn parse_whole<T>(sql: &str, lexicon: Lexicon, read: fn(&mut Reader) -> Result<T>) -> Result<T> {
    let (dialect, source) = (Redshift::default(), Source::whole(sql, lexicon));
    let mut reader = Reader::new(&dialect, &source, lexicon)?;
    let whole = read(&mut reader)?;
    reader.expect_token(Token::EOF).map(|()| whole)
}

fn statement(reader: &mut Reader) -> Result<Statement> {
    let start = reader.position();
    if reader.eat("prepare") {
        prepare(reader).map(Statement::Prepare)
    } else if let Some(operation) = operations::parse(reader)? {
        Ok(Statement::Operation(Box::new(operation)))
    } else if let Some(command) = users::parse(reader)? {
        Ok(Statement::Access(Box::new(command)))
    } else if let Some(command) = grant::parse(reader)? {
        Ok(Statement::Access(Box::new(command)))
    } else if let Some(statement) = show::parse(reader)? {
        Ok(statement)
    } else if reader.eat("create") {
        create::parse(reader)
    } else if reader.eat("copy") {
        copy::parse(reader, start)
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
