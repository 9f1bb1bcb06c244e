//! The start of a connection: who the client is, and whether it can prove it.
//!
//! Every error here ends the connection, so nothing that the client sends after it is looked at.

use std::collections::BTreeMap;

use pgwire::messages::startup::{Authentication, NegotiateProtocolVersion, Startup};
use slipher_common::{Result, SqlError, SqlState};

use crate::interrupt::{CancelKey, Outcome, Registry, Stop};
use crate::wire::{Greeting, Wire};
use crate::{Backend, Challenge, Control, Login, PasswordVerifier};

/// Start-up keys with this prefix ask for an extension of the protocol.
const EXTENSION_PREFIX: &str = "_pq_.";

pub async fn log_in<B: Backend>(
    wire: &mut Wire,
    backend: &B,
    registry: &Registry,
    key: CancelKey,
) -> Outcome<Login> {
    let login = loop {
        match wire.greeting().await? {
            Greeting::Encrypt => wire.outbox.decline_encryption(),
            Greeting::Cancel(key) => {
                registry.cancel(key);
                return Err(Stop::Closed);
            }
            Greeting::Startup {
                minor_version,
                mut parameters,
            } => {
                negotiate_version(wire, minor_version, &mut parameters)?;
                break identify(parameters, key.process_id, wire.interrupts.control.clone())?;
            }
        }
    };
    match backend.challenge(&login)? {
        Challenge::Trust => {}
        Challenge::Password(verifier) => check_password(wire, &login, Some(verifier)).await?,
        Challenge::Refuse => check_password(wire, &login, None).await?,
    }
    wire.outbox.send(Authentication::Ok)?;
    Ok(login)
}

/// Tells a client that asked for more than protocol 3.0 that it gets 3.0.
fn negotiate_version(
    wire: &mut Wire,
    minor_version: u16,
    parameters: &mut BTreeMap<String, String>,
) -> Result<()> {
    let extensions = parameters.extract_if(.., |name, _| name.starts_with(EXTENSION_PREFIX));
    let extensions: Vec<_> = extensions.map(|(name, _)| name).collect();
    if minor_version == 0 && extensions.is_empty() {
        return Ok(());
    }
    let offer = NegotiateProtocolVersion::new(Startup::PROTOCOL_VERSION_3_0, extensions);
    wire.outbox.send(offer)
}

fn identify(
    mut parameters: BTreeMap<String, String>,
    process_id: i32,
    control: Control,
) -> Result<Login> {
    let mut take = |name| parameters.remove(name).filter(|value| !value.is_empty());
    let user = take("user").ok_or_else(|| {
        let message = "the start-up message names no user";
        SqlError::new(SqlState::InvalidAuthorizationSpecification, message)
    })?;
    let database = take("database").unwrap_or_else(|| user.clone());
    Ok(Login {
        user,
        database,
        parameters,
        process_id,
        control,
    })
}

async fn check_password(
    wire: &mut Wire,
    login: &Login,
    verifier: Option<PasswordVerifier>,
) -> Outcome {
    let salt: [u8; 4] = rand::random();
    wire.outbox.send(Authentication::MD5Password(salt.into()))?;
    let answer = wire.password().await?;
    if verifier.is_some_and(|verifier| verifier.accepts(salt, &answer)) {
        return Ok(());
    }
    let message = format!(
        r#"password authentication failed for user "{}""#,
        login.user
    );
    Err(SqlError::new(SqlState::InvalidPassword, message).into())
}
