//! Transaction control, SET, RESET, SHOW, DEALLOCATE, CANCEL and cursors.

use slipher_common::Result;
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use crate::statement::Statement;

const ISOLATION_LEVELS: &[&str] = &[
    "serializable",
    "repeatable read",
    "read committed",
    "read uncommitted",
];

/// Returns `None`, having read nothing, if the statement is of another kind.
pub(super) fn parse(reader: &mut Reader) -> Result<Option<Statement>> {
    let first = [
        "begin",
        "start transaction",
        "commit",
        "end",
        "rollback",
        "abort",
        "set",
        "reset",
        "show",
        "deallocate",
        "declare",
        "fetch",
        "close",
        "cancel",
    ];
    let Some(first) = reader.eat_any(&first) else {
        return Ok(None);
    };
    Ok(Some(match first {
        "set" => {
            let local = reader.eat("local");
            if reader.eat("session authorization") {
                let user = (!reader.eat("default"))
                    .then(|| {
                        if matches!(reader.peek(), Token::Word(_)) {
                            reader.user()
                        } else {
                            reader.string()
                        }
                    })
                    .transpose()?;
                return Ok(Some(Statement::Become { user, local }));
            }
            let (name, value) = set(reader)?;
            Statement::Set { name, value, local }
        }
        "deallocate" => {
            reader.eat("prepare");
            Statement::Deallocate {
                name: name_or_all(reader)?,
            }
        }
        "cancel" => Statement::Cancel {
            process_id: reader.integer()?,
            message: (!reader.at_statement_end())
                .then(|| reader.string())
                .transpose()?,
        },
        "declare" => declare(reader)?,
        "fetch" => fetch(reader)?,
        "close" => Statement::Close {
            cursor: name_or_all(reader)?,
        },
        "reset" if reader.eat("session authorization") => Statement::Become {
            user: None,
            local: false,
        },
        "reset" => Statement::Set {
            name: setting(reader)?,
            value: None,
            local: false,
        },
        "show" => {
            reader.refuse("SHOW ", &["grants"])?;
            Statement::Show {
                name: setting(reader)?,
            }
        }
        _ => {
            reader.eat_any(&["work", "transaction"]);
            if reader.sees("to") {
                return Err(reader.unsupported("ROLLBACK TO SAVEPOINT"));
            }
            reader.refuse("", &["and chain"])?;
            match first {
                "commit" | "end" => Statement::Commit,
                "rollback" | "abort" => Statement::Rollback,
                _ => begin(reader)?,
            }
        }
    }))
}

fn begin(reader: &mut Reader) -> Result<Statement> {
    let mut read_only = false;
    while !reader.at_statement_end() {
        match reader.expect_any(&["isolation level", "read only", "read write"])? {
            // As in Redshift, every level gets the one isolation that there is.
            "isolation level" => drop(reader.expect_any(ISOLATION_LEVELS)?),
            access => read_only = access == "read only",
        }
        reader.eat_token(Token::Comma);
    }
    Ok(Statement::Begin { read_only })
}

fn name_or_all(reader: &mut Reader) -> Result<Option<String>> {
    (!reader.eat("all"))
        .then(|| reader.identifier())
        .transpose()
}

fn declare(reader: &mut Reader) -> Result<Statement> {
    let cursor = reader.identifier()?;
    // These state what holds of every cursor.
    while reader.eat_any(&["insensitive", "no scroll"]).is_some() {}
    reader.refuse("a cursor that is ", &["binary", "scroll"])?;
    reader.expect("cursor")?;
    reader.refuse("a cursor ", &["with hold"])?;
    reader.eat("without hold");
    reader.expect("for")?;
    Ok(Statement::Declare {
        cursor,
        query: reader.query()?,
    })
}

fn fetch(reader: &mut Reader) -> Result<Statement> {
    reader.refuse(
        "FETCH ",
        &["absolute", "backward", "first", "last", "prior", "relative"],
    )?;
    reader.eat_any(&["next", "forward"]);
    let rows = match reader.peek() {
        Token::Number(..) | Token::Minus => {
            let refusal = reader.unsupported("FETCH of a count below 1");
            let count = usize::try_from(reader.integer::<i64>()?);
            count.ok().filter(|&count| count > 0).ok_or(refusal)?
        }
        _ if reader.sees("all") => {
            reader.advance();
            usize::MAX
        }
        _ => 1,
    };
    reader.eat_any(&["from", "in"]);
    Ok(Statement::Fetch {
        cursor: reader.identifier()?,
        rows,
    })
}

/// The name of a setting, and its value.
pub(super) fn set(reader: &mut Reader) -> Result<(String, Option<String>)> {
    reader.refuse("SET ", &["role"])?;
    let scope = reader.eat_any(&["session characteristics as transaction", "transaction"]);
    if let Some(scope) = scope {
        reader.refuse("SET TRANSACTION ", &["read only", "read write"])?;
        reader.expect("isolation level")?;
        let name = match scope {
            "transaction" => "transaction_isolation",
            _ => "default_transaction_isolation",
        };
        let value = Some(reader.expect_any(ISOLATION_LEVELS)?.to_owned());
        return Ok((name.to_owned(), value));
    }

    reader.eat("session");
    let bare = reader.sees("time zone");
    let name = setting(reader)?;
    if name == "timezone" && reader.eat("interval") {
        return interval_zone(reader, name);
    }
    if !(reader.eat("to") || reader.eat_token(Token::Eq) || bare) {
        return Err(reader.unexpected());
    }
    let value = match reader.eat("default") || (bare && reader.eat("local")) {
        true => None,
        false => Some(reader.separated(Token::Comma, value)?.join(", ")),
    };
    Ok((name, value))
}

/// `INTERVAL '-8 hours'`, or `INTERVAL '-08:00' HOUR TO MINUTE`.
fn interval_zone(reader: &mut Reader, name: String) -> Result<(String, Option<String>)> {
    let offset = value(reader)?;
    let in_hours = reader.eat_any(&["hour to minute", "hour"]).is_some();
    // To the setting a bare number is hours, and in an interval it is seconds.
    let value = Some(match !in_hours && offset.parse::<f64>().is_ok() {
        true => format!("{offset} seconds"),
        false => offset,
    });
    Ok((name, value))
}

pub(super) fn setting(reader: &mut Reader) -> Result<String> {
    let spelt_out = [
        ("all", "all"),
        ("time zone", "timezone"),
        ("transaction isolation level", "transaction_isolation"),
        ("session authorization", "session_authorization"),
    ];
    match spelt_out.into_iter().find(|(words, _)| reader.eat(words)) {
        Some((_, name)) => Ok(name.to_owned()),
        None => Ok(reader
            .separated(Token::Period, Reader::identifier)?
            .join(".")),
    }
}

fn value(reader: &mut Reader) -> Result<String> {
    let negative = !reader.eat_token(Token::Plus) && reader.eat_token(Token::Minus);
    let value = match reader.peek() {
        Token::Number(digits, _) if negative => format!("-{digits}"),
        Token::Number(text, _) | Token::SingleQuotedString(text) if !negative => text.clone(),
        Token::Word(word) if !negative => word.value.clone(),
        _ => return Err(reader.unexpected()),
    };
    reader.advance();
    Ok(value)
}
