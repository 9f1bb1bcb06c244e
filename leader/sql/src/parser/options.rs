//! The options that COPY and UNLOAD share: credentials, compression, and the layout of text.
//!
//! No error here quotes the statement, since any part of it may be a secret.

use slipher_common::files::Compression;
use slipher_common::load::{Credentials, S3Access};
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::tokenizer::Token;

use super::reader::Reader;

pub(super) const ACCESS: &[&str] = &[
    "access_key_id",
    "credentials",
    "iam_role",
    "region",
    "secret_access_key",
    "session_token",
];
const SHARED: &[&str] = &[
    "bzip2",
    "csv",
    "delimiter",
    "escape",
    "fixedwidth",
    "gzip",
    "json",
    "manifest",
    "null",
    "parquet",
    "zstd",
];

#[derive(Default)]
pub(super) struct Options {
    seen: Vec<&'static str>,
    pub delimiter: Option<u8>,
    pub null_text: Option<String>,
    pub widths: Option<Vec<u32>>,
    region: Option<String>,
    role: Option<String>,
    access_key_id: Option<String>,
    secret_access_key: Option<String>,
    session_token: Option<String>,
}

impl Options {
    /// Reads the name of an option, which is one of `own` or a shared one, and a shared one's value.
    pub fn read(&mut self, reader: &mut Reader, own: &[&'static str]) -> Result<&'static str> {
        let position = reader.position();
        let option = match reader.peek() {
            // PostgreSQL's FORMAT also takes a string.
            Token::SingleQuotedString(name) if name.eq_ignore_ascii_case("csv") => {
                reader.advance();
                "csv"
            }
            _ => reader.expect_any(&[own, ACCESS, SHARED].concat())?,
        };
        if self.has(option) {
            let message = format!("{} is given more than once", option.to_uppercase());
            return Err(conflict(message).at(position));
        }
        self.seen.push(option);
        reader.eat("as");
        match option {
            "delimiter" => self.delimiter = Some(character(reader, "DELIMITER")?),
            "fixedwidth" => self.widths = Some(widths(reader)?),
            "null" => self.null_text = Some(reader.string()?),
            "region" => self.region = Some(reader.string()?),
            "iam_role" if reader.eat("default") => self.role = Some("default".to_owned()),
            "iam_role" => self.role = Some(role(reader)?),
            "access_key_id" => self.access_key_id = Some(reader.string()?),
            "secret_access_key" => self.secret_access_key = Some(reader.string()?),
            "session_token" => self.session_token = Some(reader.string()?),
            "credentials" => self.read_credentials(&reader.string()?)?,
            _ => {}
        }
        Ok(option)
    }

    /// Checks what holds for both statements.
    pub fn check(&self) -> Result<()> {
        self.exclude("gzip", &["bzip2", "zstd"])?;
        self.exclude("bzip2", &["zstd"])?;
        self.exclude("csv", &["fixedwidth", "json", "parquet"])?;
        self.exclude("fixedwidth", &["delimiter", "escape", "json", "parquet"])?;
        self.exclude("json", &["delimiter", "escape", "null", "parquet"])?;
        self.exclude(
            "parquet",
            &[
                "bzip2",
                "delimiter",
                "escape",
                "gzip",
                "header",
                "null",
                "zstd",
            ],
        )?;
        if self
            .null_text
            .as_ref()
            .is_some_and(|text| text.contains(['\n', '\r']))
        {
            return Err(invalid("NULL AS cannot contain a line break".to_owned()));
        }
        if self.has("escape") && self.delimiter == Some(b'\\') {
            return Err(invalid(
                "under ESCAPE, the DELIMITER cannot be a backslash".to_owned(),
            ));
        }
        Ok(())
    }

    pub fn delimiter_or_default(&self) -> u8 {
        self.delimiter
            .unwrap_or(if self.has("csv") { b',' } else { b'|' })
    }

    pub fn compression(&self) -> Option<Compression> {
        Compression::ALL
            .into_iter()
            .find(|compression| self.has(compression.name()))
    }

    fn read_credentials(&mut self, text: &str) -> Result<()> {
        for pair in text
            .split(';')
            .map(str::trim)
            .filter(|pair| !pair.is_empty())
        {
            let (slot, value) = match pair.split_once('=') {
                Some(("aws_iam_role", value)) => (&mut self.role, value),
                Some(("aws_access_key_id", value)) => (&mut self.access_key_id, value),
                Some(("aws_secret_access_key", value)) => (&mut self.secret_access_key, value),
                Some(("token", value)) => (&mut self.session_token, value),
                Some(("master_symmetric_key", _)) => {
                    return Err(SqlError::unsupported("MASTER_SYMMETRIC_KEY"));
                }
                _ => {
                    return Err(invalid("invalid CREDENTIALS".to_owned()).hint(
                        "Write 'aws_iam_role=...' or \
                         'aws_access_key_id=...;aws_secret_access_key=...[;token=...]'.",
                    ));
                }
            };
            *slot = Some(value.to_owned());
        }
        Ok(())
    }

    pub fn has(&self, option: &str) -> bool {
        self.seen.contains(&option)
    }

    /// Fails if `option` was given beside any of `others`.
    pub fn exclude(&self, option: &str, others: &[&str]) -> Result<()> {
        match others
            .iter()
            .find(|other| self.has(option) && self.has(other))
        {
            None => Ok(()),
            Some(other) => Err(conflict(format!(
                "{} cannot be used with {}",
                other.to_uppercase(),
                option.to_uppercase()
            ))),
        }
    }

    pub fn access(self) -> Result<S3Access> {
        self.exclude(
            "credentials",
            &[
                "iam_role",
                "access_key_id",
                "secret_access_key",
                "session_token",
            ],
        )?;
        let credentials = match (
            self.role,
            self.access_key_id,
            self.secret_access_key,
            self.session_token,
        ) {
            (None, None, None, None) => Credentials::None,
            (Some(role), None, None, None) => Credentials::Role(role),
            (None, Some(access_key_id), Some(secret_access_key), session_token) => {
                Credentials::Keys {
                    access_key_id,
                    secret_access_key,
                    session_token,
                }
            }
            (Some(_), ..) => {
                return Err(conflict(
                    "an IAM role cannot be used with access keys".to_owned(),
                ));
            }
            (None, ..) => {
                let message = "an access key id and a secret access key must be given together";
                return Err(conflict(message.to_owned()));
            }
        };
        Ok(S3Access {
            region: self.region,
            credentials,
        })
    }
}

/// A role is stored and shown, so keys must not pass for one.
pub(super) fn role(reader: &mut Reader) -> Result<String> {
    let role = reader.string()?;
    match role.contains("secret_access_key") {
        true => Err(invalid("IAM_ROLE takes an ARN, and not keys".to_owned())),
        false => Ok(role),
    }
}

/// Reads the value of an option that is on unless said otherwise.
pub(super) fn switch(reader: &mut Reader) -> bool {
    let digit = |digit: &str| Token::Number(digit.to_owned(), false);
    let off = reader.eat_any(&["off", "false"]).is_some() || reader.eat_token(digit("0"));
    if !off && reader.eat_any(&["on", "true"]).is_none() {
        reader.eat_token(digit("1"));
    }
    !off
}

pub(super) fn character(reader: &mut Reader, option: &str) -> Result<u8> {
    let position = reader.position();
    match *reader.string()?.as_bytes() {
        [byte] if !matches!(byte, b'\n' | b'\r') => Ok(byte),
        // Scripts that pass through another layer of quoting double the backslash.
        [b'\\', b't'] => Ok(b'\t'),
        _ => {
            let message = format!("{option} must be one ASCII character, and not a line break");
            Err(invalid(message).at(position))
        }
    }
}

pub(super) fn conflict(message: String) -> SqlError {
    SqlError::new(SqlState::SyntaxError, message)
}

pub(super) fn invalid(message: String) -> SqlError {
    SqlError::new(SqlState::InvalidParameterValue, message)
}

/// Such as `'id:4,name:12'`. The labels mean nothing.
fn widths(reader: &mut Reader) -> Result<Vec<u32>> {
    let (position, text) = (reader.position(), reader.string()?);
    let width = |pair: &str| {
        pair.rsplit_once(':')?
            .1
            .trim()
            .parse()
            .ok()
            .filter(|width| (1..=1 << 22).contains(width))
    };
    let widths: Option<_> = text.split(',').map(width).collect();
    widths.ok_or_else(|| {
        invalid("invalid FIXEDWIDTH".to_owned())
            .hint("Write 'label:width,label:width,..'.")
            .at(position)
    })
}
