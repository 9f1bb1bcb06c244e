//! The server's side of SCRAM-SHA-256 (RFC 5802 and RFC 7677), without channel binding.
//!
//! pgwire's own needs the salted password, with which whoever read the catalog could log in.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use slipher_common::{Result, SqlError};
use subtle::ConstantTimeEq;

use crate::password::sha256;
use crate::wire::violation;

pub const MECHANISM: &str = "SCRAM-SHA-256";
/// As in the verifiers that `postgres_protocol` makes.
const ITERATIONS: u32 = 4096;
const SALT_BYTES: usize = 16;

pub struct Verifier {
    iterations: u32,
    /// In base64.
    salt: String,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

impl Verifier {
    /// From `SCRAM-SHA-256$iterations:salt$stored key:server key`.
    pub fn parse(text: &str) -> Option<Self> {
        let [MECHANISM, iterations, salt, stored_key, server_key] =
            Vec::from_iter(text.split(['$', ':']))[..]
        else {
            return None;
        };
        Some(Self {
            iterations: iterations.parse().ok()?,
            salt: BASE64.encode(BASE64.decode(salt).ok()?),
            stored_key: BASE64.decode(stored_key).ok()?,
            server_key: BASE64.decode(server_key).ok()?,
        })
    }

    /// One that nothing satisfies. Like a real one, it shows the same salt each time.
    pub fn decoy(user: &str) -> Self {
        static SEED: LazyLock<[u8; 32]> = LazyLock::new(rand::random);
        Self {
            iterations: ITERATIONS,
            salt: BASE64.encode(&sha256(&[&*SEED, user.as_bytes()])[..SALT_BYTES]),
            stored_key: Vec::new(),
            server_key: Vec::new(),
        }
    }
}

/// A login whose first two messages are known.
pub struct Exchange {
    verifier: Verifier,
    client_first: String,
    pub server_first: String,
    /// What the client's last message must begin with.
    echo: String,
}

impl Exchange {
    pub fn begin(verifier: Verifier, message: &str, server_nonce: &str) -> Result<Self> {
        // With `y` the client says that it could bind the channel, had that been offered.
        let (header @ ("n,," | "y,,"), client_first) =
            message.split_at_checked(3).ok_or_else(malformed)?
        else {
            return Err(malformed());
        };
        let client_nonce = client_first
            .split(',')
            .nth(1)
            .and_then(|field| field.strip_prefix("r="));
        let nonce = client_nonce.ok_or_else(malformed)?.to_owned() + server_nonce;
        Ok(Self {
            client_first: client_first.to_owned(),
            server_first: format!("r={nonce},s={},i={}", verifier.salt, verifier.iterations),
            echo: format!("c={},r={nonce}", BASE64.encode(header)),
            verifier,
        })
    }

    /// The server's last message, if the client's proves the password.
    pub fn finish(self, message: &str) -> Result<Option<String>> {
        let (echo, proof) = message.rsplit_once(",p=").ok_or_else(malformed)?;
        let proof = BASE64.decode(proof).map_err(|_| malformed())?;
        let transcript = format!("{},{},{echo}", self.client_first, self.server_first);
        let sign = |key: &[u8]| {
            let mac = Hmac::<Sha256>::new_from_slice(key).map_err(SqlError::internal)?;
            Ok::<_, SqlError>(mac.chain_update(&transcript).finalize().into_bytes())
        };
        let signature = sign(&self.verifier.stored_key)?;
        let client_key = Vec::from_iter(proof.iter().zip(signature).map(|(a, b)| a ^ b));
        let is_proved = bool::from(sha256(&[&client_key]).ct_eq(&self.verifier.stored_key));
        let answer = format!("v={}", BASE64.encode(sign(&self.verifier.server_key)?));
        Ok((is_proved && echo == self.echo).then_some(answer))
    }
}

fn malformed() -> SqlError {
    violation("malformed SCRAM message")
}
