//! CREATE, ALTER and DROP of users, groups and roles.

use slipher_common::access::{PrincipalKind, Verb};
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::{ddl, session};
use crate::statement::{AccessCommand, PrincipalName, Secret, UserOption};

/// As in Redshift, from a minute to twenty days.
const SESSION_TIMEOUT_SECONDS: std::ops::RangeInclusive<u32> = 60..=1_728_000;

/// Returns `None`, having read nothing, if the statement is of another kind.
pub(super) fn parse(reader: &mut Reader) -> Result<Option<AccessCommand>> {
    if reader.eat("alter function") {
        let function = super::function::name(reader)?;
        reader.refuse("ALTER FUNCTION ", &["rename"])?;
        reader.expect("owner to")?;
        return Ok(Some(AccessCommand::FunctionOwner(function, reader.user()?)));
    }
    let (verb, kind) = match (reader.word_at(0), reader.word_at(1)) {
        (Some(verb @ ("create" | "alter" | "drop")), Some("user")) => {
            (verb.to_owned(), PrincipalKind::User)
        }
        (Some(verb @ ("create" | "alter" | "drop")), Some("group")) => {
            (verb.to_owned(), PrincipalKind::Group)
        }
        (Some(verb @ ("create" | "alter" | "drop")), Some("role")) => {
            (verb.to_owned(), PrincipalKind::Role)
        }
        _ => return Ok(None),
    };
    reader.expect(&format!("{verb} {kind}"))?;
    // A password may have lost its quotes.
    reader.confidential = verb != "drop";
    let command = match &*verb {
        "create" => create(reader, kind)?,
        "alter" => alter(reader, kind)?,
        _ => {
            let mut removal = ddl::removal(reader, |reader| name(reader, kind))?;
            removal.cascade = kind == PrincipalKind::Role && reader.eat("force");
            AccessCommand::Drop(kind, removal)
        }
    };
    reader.confidential &= !reader.at_statement_end();
    Ok(Some(command))
}

/// It may have a namespace, as `sys:monitor` has.
pub(super) fn name(reader: &mut Reader, kind: PrincipalKind) -> Result<String> {
    match kind {
        PrincipalKind::User => reader.user(),
        PrincipalKind::Group | PrincipalKind::Role => Ok(reader
            .separated(Token::Colon, Reader::identifier)?
            .join(":")),
    }
}

pub(super) fn names(reader: &mut Reader, kind: PrincipalKind) -> Result<Vec<String>> {
    reader.separated(Token::Comma, |reader| name(reader, kind))
}

fn create(reader: &mut Reader, kind: PrincipalKind) -> Result<AccessCommand> {
    let principal = PrincipalName {
        kind,
        name: name(reader, kind)?,
    };
    reader.eat("with");
    let (options, members) = match kind {
        PrincipalKind::User => (user_options(reader)?, Vec::new()),
        PrincipalKind::Group if reader.eat("user") => {
            (Vec::new(), names(reader, PrincipalKind::User)?)
        }
        PrincipalKind::Group | PrincipalKind::Role => (Vec::new(), Vec::new()),
    };
    reader.refuse("", &["externalid"])?;
    Ok(AccessCommand::Create {
        principal,
        options,
        members,
    })
}

fn alter(reader: &mut Reader, kind: PrincipalKind) -> Result<AccessCommand> {
    let is_oneself = kind == PrincipalKind::User && reader.sees("current_user");
    let principal = PrincipalName {
        kind,
        name: name(reader, kind)?,
    };
    reader.eat("with");
    if reader.eat("rename to") {
        return Ok(AccessCommand::Rename(principal, name(reader, kind)?));
    }
    reader.refuse(&format!("a {kind} with "), &["owner", "externalid"])?;
    match kind {
        PrincipalKind::User if !reader.at_statement_end() => Ok(AccessCommand::AlterUser(
            (!is_oneself).then_some(principal.name),
            user_options(reader)?,
        )),
        PrincipalKind::Group => {
            let verb = match reader.expect_any(&["add user", "drop user"])? {
                "add user" => Verb::Grant { with_option: false },
                _ => Verb::Revoke {
                    only_option: false,
                    cascade: false,
                },
            };
            let members =
                names(reader, PrincipalKind::User)?
                    .into_iter()
                    .map(|name| PrincipalName {
                        kind: PrincipalKind::User,
                        name,
                    });
            Ok(AccessCommand::Membership {
                verb,
                of: vec![principal],
                members: members.collect(),
            })
        }
        PrincipalKind::User | PrincipalKind::Role => Err(reader.unexpected()),
    }
}

fn user_options(reader: &mut Reader) -> Result<Vec<UserOption>> {
    let first = [
        "password disable",
        "password null",
        "password",
        "encrypted password",
        "createdb",
        "nocreatedb",
        "createuser",
        "superuser",
        "nocreateuser",
        "nosuperuser",
        "syslog access",
        "in group",
        "valid until",
        "connection limit",
        "session timeout",
        "reset session timeout",
        "set",
        "reset",
    ];
    let mut options = Vec::new();
    while let Some(words) = reader.eat_any(&first) {
        options.push(match words {
            "password disable" | "password null" => UserOption::Password(None),
            "password" | "encrypted password" => {
                UserOption::Password(Some(Secret(reader.string()?)))
            }
            "createdb" | "nocreatedb" => UserOption::CreateDb(words == "createdb"),
            "createuser" | "superuser" => UserOption::Superuser(true),
            "nocreateuser" | "nosuperuser" => UserOption::Superuser(false),
            "syslog access" => UserOption::SeesAllActivity(
                reader.expect_any(&["restricted", "unrestricted"])? == "unrestricted",
            ),
            "in group" => UserOption::InGroups(names(reader, PrincipalKind::Group)?),
            "valid until" => UserOption::ValidUntil(reader.string()?),
            "connection limit" => UserOption::ConnectionLimit(connection_limit(reader)?),
            "session timeout" => UserOption::SessionTimeoutSeconds(Some(session_timeout(reader)?)),
            "reset session timeout" => UserOption::SessionTimeoutSeconds(None),
            "set" => session::set(reader).map(|(name, value)| UserOption::Setting(name, value))?,
            _ => UserOption::Setting(session::setting(reader)?, None),
        });
        reader.eat_token(Token::Comma);
    }
    Ok(options)
}

pub(super) fn connection_limit(reader: &mut Reader) -> Result<Option<u32>> {
    (!reader.eat("unlimited"))
        .then(|| reader.integer())
        .transpose()
}

fn session_timeout(reader: &mut Reader) -> Result<u32> {
    Some(reader.integer()?)
        .filter(|seconds| SESSION_TIMEOUT_SECONDS.contains(seconds))
        .ok_or_else(|| {
            let (least, most) = SESSION_TIMEOUT_SECONDS.into_inner();
            SqlError::new(
                SqlState::InvalidParameterValue,
                format!("SESSION TIMEOUT must be from {least} to {most} seconds"),
            )
        })
}
