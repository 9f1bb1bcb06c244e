//! The start of a connection: who the client is, and whether it can prove it.
//!
//! Every error here ends the connection, so nothing that the client sends after it is looked at.

use std::collections::BTreeMap;

use pgwire::messages::startup::{Authentication, NegotiateProtocolVersion, Startup};
use slipher_common::{Result, SqlError, SqlState};

use crate::interrupt::{CancelKey, Outcome, Registry, Stop};
use crate::password::{Md5Verifier, Sha256Verifier};
use crate::wire::{Greeting, Wire};
use crate::{Backend, Challenge, Control, Dialect, Login, Verifiers, scram};

/// Start-up keys with this prefix ask for an extension of the protocol.
const EXTENSION_PREFIX: &str = "_pq_.";

pub async fn log_in<B: Backend>(
    wire: &mut Wire,
    backend: &B,
    registry: &Registry,
    key: CancelKey,
    lacks_tls: bool,
) -> Outcome<Login> {
    let login = match wire.greeting().await? {
        // Drivers send this one in the clear, whatever their connection uses.
        Greeting::Cancel(key) => {
            registry.cancel(key);
            return Err(Stop::Closed);
        }
        Greeting::Startup { .. } if lacks_tls => {
            let refusal = SqlError::new(
                SqlState::InvalidAuthorizationSpecification,
                "this server requires TLS",
            );
            return Err(refusal
                .hint("Connect with sslmode=require, or a stricter mode.")
                .into());
        }
        Greeting::Startup {
            minor_version,
            mut parameters,
        } => {
            negotiate_version(wire, minor_version, &mut parameters)?;
            identify(parameters, key.process_id, wire.control.clone())?
        }
    };
    if let Challenge::Password(verifiers) = backend.challenge(&login)?
        && !proves_password(wire, &login, &verifiers).await?
    {
        let message = format!(
            r#"password authentication failed for user "{}""#,
            login.user
        );
        return Err(SqlError::new(SqlState::InvalidPassword, message).into());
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

/// A user with no verifier is asked as most others are, so that nobody learns which users exist.
async fn proves_password(wire: &mut Wire, login: &Login, verifiers: &Verifiers) -> Outcome<bool> {
    match (Dialect::of(login), verifiers.scram(), verifiers.md5()) {
        (Dialect::Postgres, Some(verifier), _) => by_scram(wire, verifier).await,
        (Dialect::Postgres, None, None) => {
            by_scram(wire, scram::Verifier::decoy(&login.user)).await
        }
        (Dialect::Redshift, ..) if let Some(verifier) = verifiers.sha256() => {
            by_sha256(wire, verifier).await
        }
        (.., verifier) => by_md5(wire, verifier).await,
    }
}

async fn by_scram(wire: &mut Wire, verifier: scram::Verifier) -> Outcome<bool> {
    wire.outbox
        .send(Authentication::SASL(vec![scram::MECHANISM.to_owned()]))?;
    let first = wire.proof(b'p').await?.first_of(scram::MECHANISM)?;
    let exchange =
        scram::Exchange::begin(verifier, &first, &hex::encode(rand::random::<[u8; 18]>()))?;
    wire.outbox.send(Authentication::SASLContinue(
        exchange.server_first.clone().into(),
    ))?;
    let Some(last) = exchange.finish(&wire.proof(b'p').await?.text()?)? else {
        return Ok(false);
    };
    wire.outbox.send(Authentication::SASLFinal(last.into()))?;
    Ok(true)
}

async fn by_md5(wire: &mut Wire, verifier: Option<Md5Verifier>) -> Outcome<bool> {
    let salt: [u8; 4] = rand::random();
    wire.outbox.send(Authentication::MD5Password(salt.into()))?;
    let answer = wire.proof(b'p').await?.password()?;
    Ok(verifier.is_some_and(|verifier| verifier.accepts(salt, &answer)))
}

async fn by_sha256(wire: &mut Wire, verifier: Sha256Verifier<'_>) -> Outcome<bool> {
    let nonce: [u8; 16] = rand::random();
    wire.outbox.ask_for_digest(verifier.salt.as_bytes(), &nonce);
    let (answer, client_nonce) = wire.proof(b'd').await?.digest()?;
    Ok(verifier.accepts(&nonce, &client_nonce, &answer))
}
