//! INSERT, UPDATE, DELETE and MERGE.

use slipher_common::Result;
use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::ast::{Expr, SetExpr, TableWithJoins, With};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::long_values::LongValues;
use super::reader::Reader;
use super::words::is;
use crate::statement::{
    Action, ConflictTarget, Form, Insert, InsertRows, MergeClause, Modify, Statement,
};
use crate::syntax;

/// Returns `None`, having read nothing, if the statement is of another kind.
pub(super) fn parse(reader: &mut Reader) -> Result<Option<Statement>> {
    let with = leads_to_write(reader)
        .then(|| with_clause(reader))
        .transpose()?;
    let Some(verb) = reader.eat_any(&["insert", "update", "delete", "merge"]) else {
        return with.map_or(Ok(None), |_| Err(reader.unexpected()));
    };
    let statement = match verb {
        "insert" => Statement::Insert(insert(reader, with)?),
        _ => Statement::Modify(Box::new(modify(reader, verb, with)?)),
    };
    reader.refuse("", &["returning"])?;
    Ok(Some(statement))
}

/// Whether a WITH clause comes next that belongs to a write, and not to a query.
fn leads_to_write(reader: &Reader) -> bool {
    use Keyword::{DELETE, INSERT, MERGE, UPDATE};
    if !reader.sees("with") {
        return false;
    }
    let (mut depth, mut after_query) = (0_i32, false);
    for token in reader.rest_of_statement() {
        if after_query && token.token != Token::Comma && !is(token, Keyword::AS) {
            return [INSERT, UPDATE, DELETE, MERGE]
                .iter()
                .any(|&verb| is(token, verb));
        }
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        after_query = depth == 0 && token.token == Token::RParen;
    }
    false
}

fn with_clause(reader: &mut Reader) -> Result<With> {
    reader.expect("with")?;
    Ok(With {
        with_token: AttachedToken::empty(),
        recursive: reader.eat("recursive"),
        cte_tables: reader.separated(Token::Comma, |reader| reader.tree(Parser::parse_cte))?,
    })
}

fn insert(reader: &mut Reader, with: Option<With>) -> Result<Insert> {
    reader.expect("into")?;
    let table = reader.table_name()?;
    let columns = match reader.sees_query() {
        true => Vec::new(),
        false => reader.optional_names()?,
    };
    let rows = if let Some(values) = LongValues::parse(reader)? {
        InsertRows::Long(values)
    } else if reader.eat("default values") {
        InsertRows::Defaults
    } else {
        InsertRows::Query(match with {
            Some(_) => syntax::query(with, SetExpr::Query(reader.query()?)),
            None => reader.query()?,
        })
    };
    let on_conflict = reader
        .eat("on conflict")
        .then(|| conflict_target(reader))
        .transpose()?;
    Ok(Insert {
        table,
        columns,
        rows,
        on_conflict,
    })
}

fn conflict_target(reader: &mut Reader) -> Result<ConflictTarget> {
    let target = if reader.eat("on constraint") {
        ConflictTarget::Named(reader.identifier()?)
    } else if reader.peek() == &Token::LParen {
        ConflictTarget::Columns(reader.list(Reader::identifier)?)
    } else {
        ConflictTarget::AnyKey
    };
    reader.refuse("ON CONFLICT with ", &["where", "do update"])?;
    reader.expect("do nothing")?;
    Ok(target)
}

fn modify(reader: &mut Reader, verb: &str, with: Option<With>) -> Result<Modify> {
    match verb {
        "delete" => drop(reader.eat("from")),
        "merge" => reader.expect("into")?,
        _ => {}
    }
    let table = reader.table_name()?;
    let alias = match reader.eat("as") {
        true => Some(reader.identifier()?),
        false
            if ["set", "using", "where", "returning"]
                .iter()
                .any(|word| reader.sees(word)) =>
        {
            None
        }
        false => (!reader.at_statement_end())
            .then(|| reader.identifier())
            .transpose()?,
    };
    let own_name = alias.as_ref().unwrap_or(&table.table);
    let form = match verb {
        "merge" => merge(reader, own_name)?,
        "delete" => Form::Searched {
            action: Action::Delete,
            from: tables_after(reader, "using")?,
            condition: condition_after(reader, "where")?,
        },
        _ => Form::Searched {
            action: assignments(reader, own_name)?,
            from: tables_after(reader, "from")?,
            condition: condition_after(reader, "where")?,
        },
    };
    Ok(Modify {
        with,
        table,
        alias,
        form,
    })
}

fn tables_after(reader: &mut Reader, word: &str) -> Result<Vec<TableWithJoins>> {
    match reader.eat(word) {
        true => reader.separated(Token::Comma, |reader| {
            reader.tree(Parser::parse_table_and_joins)
        }),
        false => Ok(Vec::new()),
    }
}

fn condition_after(reader: &mut Reader, word: &str) -> Result<Option<Expr>> {
    reader.eat(word).then(|| reader.expression()).transpose()
}

fn assignments(reader: &mut Reader, table: &str) -> Result<Action> {
    reader.expect("set")?;
    if reader.peek() == &Token::LParen {
        return Err(reader.unsupported("SET with a list of columns"));
    }
    let pairs = reader.separated(Token::Comma, |reader| {
        let mut column = reader.identifier()?;
        if column == table && reader.eat_token(Token::Period) {
            column = reader.identifier()?;
        }
        reader.expect_token(Token::Eq)?;
        Ok((column, reader.expression()?))
    })?;
    let (columns, values) = pairs.into_iter().unzip();
    Ok(Action::Update { columns, values })
}

fn merge(reader: &mut Reader, table: &str) -> Result<Form> {
    reader.expect("using")?;
    let source = Box::new(reader.tree(Parser::parse_table_factor)?);
    reader.expect("on")?;
    let on = reader.expression()?;
    let mut clauses = Vec::new();
    if !reader.eat("remove duplicates") {
        while clauses.is_empty() || reader.sees("when") {
            clauses.push(merge_clause(reader, table)?);
        }
    }
    Ok(Form::Merge {
        source,
        on,
        clauses,
    })
}

fn merge_clause(reader: &mut Reader, table: &str) -> Result<MergeClause> {
    reader.refuse("", &["when not matched by source"])?;
    reader.expect("when")?;
    let matched = reader.expect_any(&["matched", "not matched"])? == "matched";
    let condition = condition_after(reader, "and")?;
    reader.expect("then")?;
    reader.refuse("MERGE with ", &["do nothing"])?;
    let action = match reader.expect_any(if matched {
        &["update", "delete"]
    } else {
        &["insert"]
    })? {
        "update" => assignments(reader, table)?,
        "delete" => Action::Delete,
        _ => Action::Insert {
            columns: reader.optional_names()?,
            values: match reader.expect_any(&["values", "default values"])? {
                "values" => reader.list(Reader::expression)?,
                _ => Vec::new(),
            },
        },
    };
    Ok(MergeClause { condition, action })
}
