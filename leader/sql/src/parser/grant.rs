//! GRANT, REVOKE and ALTER DEFAULT PRIVILEGES.

use slipher_common::access::{ObjectClass, PrincipalKind, Privileges, Verb};
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::{function, users};
use crate::statement::{AccessCommand, Grant, PrincipalName, Securables};

/// Returns `None`, having read nothing, if the statement is of another kind.
pub(super) fn parse(reader: &mut Reader) -> Result<Option<AccessCommand>> {
    if reader.eat("alter default privileges") {
        return default_privileges(reader).map(Some);
    }
    if !reader.sees("grant") && !reader.sees("revoke") {
        return Ok(None);
    }
    if reader.word_at(1) == Some("role") || reader.sees("revoke admin option for") {
        return roles(reader).map(Some);
    }
    let (on, grant) = grant(reader, securables)?;
    Ok(Some(AccessCommand::Privileges(on, grant)))
}

fn default_privileges(reader: &mut Reader) -> Result<AccessCommand> {
    let (mut users, mut schemas) = (Vec::new(), Vec::new());
    while let Some(words) = reader.eat_any(&["for user", "in schema"]) {
        match words {
            "for user" => users.extend(users::names(reader, PrincipalKind::User)?),
            _ => schemas.extend(reader.separated(Token::Comma, Reader::identifier)?),
        }
    }
    let (class, grant) = grant(reader, |reader| {
        reader.refuse("a privilege on ", &["procedures"])?;
        Ok(match reader.expect_any(&["tables", "functions"])? {
            "tables" => ObjectClass::Relation,
            _ => ObjectClass::Function,
        })
    })?;
    Ok(AccessCommand::DefaultPrivileges {
        users,
        schemas,
        class,
        grant,
    })
}

fn roles(reader: &mut Reader) -> Result<AccessCommand> {
    let verb = begin(reader, "admin")?;
    let of = reader.separated(Token::Comma, |reader| {
        reader.eat("role");
        Ok(PrincipalName {
            kind: PrincipalKind::Role,
            name: users::name(reader, PrincipalKind::Role)?,
        })
    })?;
    let (members, verb) = end(reader, verb, "admin", principal)?;
    Ok(AccessCommand::Membership { verb, of, members })
}

fn grant<T>(reader: &mut Reader, objects: fn(&mut Reader) -> Result<T>) -> Result<(T, Grant)> {
    let verb = begin(reader, "grant")?;
    let privileges = match reader.eat_any(&["all privileges", "all"]) {
        Some(_) => None,
        None => reader
            .separated(Token::Comma, privilege)?
            .into_iter()
            .reduce(|all, one| all | one),
    };
    if reader.peek() == &Token::LParen {
        return Err(reader
            .unsupported("a privilege on columns")
            .hint("Grant it on a view of those columns."));
    }
    if reader.sees("for") {
        return Err(reader
            .unsupported("a scoped permission")
            .hint("Use ON ALL TABLES IN SCHEMA and ALTER DEFAULT PRIVILEGES."));
    }
    if reader.word_at(0).is_some() && !reader.sees("on") {
        return Err(reader.unsupported("a system permission"));
    }
    reader.expect("on")?;
    let objects = objects(reader)?;
    let grantee = |reader: &mut Reader| {
        (!reader.eat("public"))
            .then(|| principal(reader))
            .transpose()
    };
    let (grantees, verb) = end(reader, verb, "grant", grantee)?;
    Ok((
        objects,
        Grant {
            verb,
            privileges,
            grantees,
        },
    ))
}

/// `option` is the word before OPTION.
fn begin(reader: &mut Reader, option: &str) -> Result<Verb> {
    Ok(match reader.expect_any(&["grant", "revoke"])? {
        "grant" => Verb::Grant { with_option: false },
        _ => Verb::Revoke {
            only_option: reader.eat(&format!("{option} option for")),
            cascade: false,
        },
    })
}

fn end<T>(
    reader: &mut Reader,
    mut verb: Verb,
    option: &str,
    holder: impl Fn(&mut Reader) -> Result<T>,
) -> Result<(Vec<T>, Verb)> {
    reader.expect(if matches!(verb, Verb::Grant { .. }) {
        "to"
    } else {
        "from"
    })?;
    let holders = reader.separated(Token::Comma, holder)?;
    match &mut verb {
        Verb::Grant { with_option } => *with_option = reader.eat(&format!("with {option} option")),
        Verb::Revoke { cascade, .. } => *cascade = reader.cascade(),
    }
    Ok((holders, verb))
}

fn privilege(reader: &mut Reader) -> Result<Privileges> {
    reader.refuse(
        "the privilege ",
        &[
            "assumerole",
            "access",
            "cancel",
            "analyze",
            "vacuum",
            "connect",
        ],
    )?;
    let word = reader.word_at(0).ok_or_else(|| reader.unexpected())?;
    let privilege = Privileges::named(word).ok_or_else(|| {
        SqlError::new(
            SqlState::SyntaxError,
            format!("unrecognized privilege type \"{word}\""),
        )
        .hint(format!("For a role, write ROLE {word}."))
        .at(reader.position())
    })?;
    reader.advance();
    Ok(privilege)
}

fn principal(reader: &mut Reader) -> Result<PrincipalName> {
    let kind = match reader.eat_any(&["group", "role"]) {
        Some("group") => PrincipalKind::Group,
        Some(_) => PrincipalKind::Role,
        None => PrincipalKind::User,
    };
    Ok(PrincipalName {
        kind,
        name: users::name(reader, kind)?,
    })
}

fn securables(reader: &mut Reader) -> Result<Securables> {
    if reader.eat("language sql") {
        return Ok(Securables::Language);
    }
    if !matches!(reader.word_at(1), None | Some("to" | "from")) {
        reader.refuse(
            "a privilege on ",
            &[
                "all procedures",
                "procedure",
                "language",
                "external",
                "datashare",
                "model",
                "copy job",
            ],
        )?;
    }
    let classes = [
        "database",
        "schema",
        "function",
        "all tables in schema",
        "all functions in schema",
        "table",
    ];
    Ok(match reader.eat_any(&classes) {
        Some("database") => {
            Securables::Databases(reader.separated(Token::Comma, Reader::identifier)?)
        }
        Some("schema") => Securables::Schemas(reader.separated(Token::Comma, Reader::identifier)?),
        Some("function") => Securables::Functions(reader.separated(Token::Comma, function::name)?),
        Some("all tables in schema") => Securables::AllIn(
            ObjectClass::Relation,
            reader.separated(Token::Comma, Reader::identifier)?,
        ),
        Some("all functions in schema") => Securables::AllIn(
            ObjectClass::Function,
            reader.separated(Token::Comma, Reader::identifier)?,
        ),
        _ => Securables::Relations(reader.separated(Token::Comma, Reader::table_name)?),
    })
}
