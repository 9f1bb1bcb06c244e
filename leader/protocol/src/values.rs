//! Types and values as the protocol carries them, in text and in binary.

mod numeric;
mod oid;
mod parameter;
mod row;

use slipher_common::types::MICROS_PER_DAY;
use slipher_common::{Result, SqlError, SqlState};

pub use oid::{column_count, declared_type, describe_columns, is_encoded_alike, type_oid};
pub use parameter::decode_parameter;
pub use row::RowWriter;

use crate::Login;

/// Binary dates and timestamps count from 2000, and Arrow's from 1970.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * MICROS_PER_DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text = 0,
    Binary = 1,
}

/// The formats of a list of values: none for all text, one for all alike, or one for each.
#[derive(Clone, Default)]
pub struct Formats(pub Vec<Format>);

impl Formats {
    pub fn of(&self, index: usize) -> Format {
        *self
            .0
            .get(index)
            .or(self.0.first())
            .unwrap_or(&Format::Text)
    }

    pub fn fit(&self, values: usize) -> bool {
        self.0.len() <= 1 || self.0.len() == values
    }
}

/// Whose drivers a client uses. They disagree on logins, and on the binary form of an interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    Redshift,
}

impl Dialect {
    pub fn of(login: &Login) -> Self {
        let redshift_keys = ["client_protocol_version", "driver_version"];
        match redshift_keys
            .iter()
            .any(|key| login.parameters.contains_key(*key))
        {
            true => Self::Redshift,
            false => Self::Postgres,
        }
    }
}

/// Checks text from the client, which can hold no NUL.
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    let invalid = match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => return Ok(text),
        Ok(_) => 0,
        Err(error) => bytes[error.valid_up_to()],
    };
    let message = format!(r#"invalid byte sequence for encoding "UTF8": {invalid:#04x}"#);
    Err(SqlError::new(SqlState::CharacterNotInRepertoire, message))
}

fn invalid_binary(type_name: impl std::fmt::Display) -> SqlError {
    let message = format!("incorrect binary data format for type {type_name}");
    SqlError::new(SqlState::InvalidBinaryRepresentation, message)
}
