//! What is stored in place of a password: a verifier for each way of proving it.
//!
//! PostgreSQL's clients use SCRAM-SHA-256. Amazon's drivers cannot, and use MD5 or Redshift's own
//! SHA-256 method. Each verifier has the form that PostgreSQL or Redshift gives it.

use std::fmt;

use md5::Md5;
use postgres_protocol::password;
use sha2::Sha256;
use slipher_common::{Result, SqlError, SqlState};
use subtle::ConstantTimeEq;

use crate::scram;

const MD5_PREFIX: &str = "md5";
const SHA256_PREFIX: &str = "sha256|";

/// With none, no password is right.
#[derive(Clone, Default)]
pub struct Verifiers(pub Vec<String>);

impl Verifiers {
    pub fn new(user: &str, password: &str) -> Self {
        let password = password.as_bytes();
        Self(vec![
            password::scram_sha_256(password),
            password::md5(password, user),
        ])
    }

    /// From the string after PASSWORD, which may be a verifier already or ask for a kind of one.
    pub fn of_clause(user: &str, text: &str) -> Result<Self> {
        let given = Self(vec![text.to_owned()]);
        if given.md5().is_some() || given.scram().is_some() || given.sha256().is_some() {
            return Ok(given);
        }
        let (password, asks_for_sha256) = text
            .strip_prefix(SHA256_PREFIX)
            .map_or((text, false), |rest| (rest, true));
        if password.is_empty() {
            return Err(SqlError::new(
                SqlState::InvalidParameterValue,
                "a password cannot be empty",
            )
            .hint("To allow none, use PASSWORD DISABLE."));
        }
        if !asks_for_sha256 {
            return Ok(Self::new(user, password));
        }
        let fresh_salt = hex::encode(rand::random::<[u8; 16]>());
        let (password, salt) = password.split_once('|').unwrap_or((password, &fresh_salt));
        let digest = hex::encode(sha256(&[password.as_bytes(), salt.as_bytes()]));
        Ok(Self(vec![
            password::scram_sha_256(password.as_bytes()),
            format!("{SHA256_PREFIX}{digest}|{salt}"),
        ]))
    }

    /// Drops the one that is salted with the user's name. Returns whether there was one.
    pub fn forget_name(&mut self) -> bool {
        self.0
            .extract_if(.., |text| text.starts_with(MD5_PREFIX))
            .count()
            > 0
    }

    pub(crate) fn scram(&self) -> Option<scram::Verifier> {
        self.0.iter().find_map(|text| scram::Verifier::parse(text))
    }

    pub(crate) fn md5(&self) -> Option<Md5Verifier> {
        let digits = self
            .0
            .iter()
            .find_map(|text| text.strip_prefix(MD5_PREFIX))?;
        hex::decode(digits)
            .ok()
            .filter(|digest| digest.len() == 16)
            .map(|digest| Md5Verifier(hex::encode(digest)))
    }

    pub(crate) fn sha256(&self) -> Option<Sha256Verifier<'_>> {
        let rest = self
            .0
            .iter()
            .find_map(|text| text.strip_prefix(SHA256_PREFIX))?;
        let (digits, salt) = rest.split_once('|')?;
        let digest = hex::decode(digits).ok()?.try_into().ok()?;
        Some(Sha256Verifier { digest, salt })
    }
}

/// Some verifiers are enough to log in with, so they stay out of logs.
impl fmt::Debug for Verifiers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Verifiers").finish_non_exhaustive()
    }
}

pub(crate) struct Md5Verifier(String);

impl Md5Verifier {
    pub fn accepts(&self, salt: [u8; 4], answer: &[u8]) -> bool {
        use md5::Digest;
        let digest = Md5::new_with_prefix(&self.0).chain_update(salt).finalize();
        format!("{MD5_PREFIX}{}", hex::encode(digest))
            .as_bytes()
            .ct_eq(answer)
            .into()
    }
}

pub(crate) struct Sha256Verifier<'a> {
    digest: [u8; 32],
    pub salt: &'a str,
}

impl Sha256Verifier<'_> {
    pub fn accepts(&self, server_nonce: &[u8], client_nonce: &[u8], answer: &[u8]) -> bool {
        sha256(&[&self.digest, server_nonce, client_nonce])
            .ct_eq(answer)
            .into()
    }
}

pub(crate) fn sha256(parts: &[&[u8]]) -> [u8; 32] {
    use sha2::Digest;
    Sha256::digest(parts.concat()).into()
}
