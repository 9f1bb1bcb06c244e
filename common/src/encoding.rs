//! The encodings that a column can name. One that names none gets a choice for each block.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::types::SqlType;
use crate::{Result, SqlError, SqlState};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ColumnEncoding {
    Raw,
    Az64,
    ByteDict,
    Delta,
    Delta32k,
    Mostly8,
    Mostly16,
    Mostly32,
    RunLength,
    Text255,
    Text32k,
    Lzo,
    Zstd,
}

impl ColumnEncoding {
    /// Those that are quicker to read come first.
    pub const ALL: [Self; 13] = [
        Self::Raw,
        Self::Az64,
        Self::ByteDict,
        Self::Delta,
        Self::Delta32k,
        Self::Mostly8,
        Self::Mostly16,
        Self::Mostly32,
        Self::RunLength,
        Self::Text255,
        Self::Text32k,
        Self::Lzo,
        Self::Zstd,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Raw => "raw",
            Self::Az64 => "az64",
            Self::ByteDict => "bytedict",
            Self::Delta => "delta",
            Self::Delta32k => "delta32k",
            Self::Mostly8 => "mostly8",
            Self::Mostly16 => "mostly16",
            Self::Mostly32 => "mostly32",
            Self::RunLength => "runlength",
            Self::Text255 => "text255",
            Self::Text32k => "text32k",
            Self::Lzo => "lzo",
            Self::Zstd => "zstd",
        }
    }

    /// As the system tables spell it. `None` leaves the choice to each block.
    pub fn catalog_name(encoding: Option<Self>) -> &'static str {
        match encoding {
            None => "auto",
            Some(Self::Raw) => "none",
            Some(named) => named.name(),
        }
    }

    /// `name` is in lower case. Scripts that were made from a catalog say `none` for RAW.
    pub fn named(name: &str) -> Result<Self> {
        let known = match name {
            "none" => Some(Self::Raw),
            "delta32" => Some(Self::Delta32k),
            _ => Self::ALL.into_iter().find(|known| known.name() == name),
        };
        known.ok_or_else(|| {
            let message = format!("encoding \"{name}\" does not exist");
            SqlError::new(SqlState::UndefinedObject, message)
                .suggest(name, Self::ALL.map(Self::name))
        })
    }

    pub fn all_for(sql_type: SqlType) -> impl Iterator<Item = Self> {
        (Self::ALL.into_iter()).filter(move |encoding| encoding.suits(sql_type))
    }

    fn suits(self, sql_type: SqlType) -> bool {
        use SqlType::{
            BigInt, Boolean, Char, Date, Decimal, Double, Integer, Real, SmallInt, Super,
            Timestamp, Varbyte, Varchar,
        };
        let is_exact = matches!(sql_type, SmallInt | Integer | BigInt | Decimal { .. });
        let has_steps = is_exact || matches!(sql_type, Date | Timestamp);
        let is_opaque = matches!(sql_type, Varbyte(_) | Super);
        let is_string = is_opaque || matches!(sql_type, Char(_) | Varchar(_));
        let is_bits = matches!(sql_type, Boolean | Real | Double);
        match self {
            Self::Raw | Self::Zstd => true,
            Self::Az64 => !is_string && !is_bits,
            Self::ByteDict => !is_opaque && sql_type != Boolean,
            Self::Delta => has_steps,
            Self::Delta32k => has_steps && sql_type != SmallInt,
            Self::Mostly8 => is_exact,
            Self::Mostly16 => is_exact && sql_type != SmallInt,
            Self::Mostly32 => matches!(sql_type, BigInt | Decimal { .. }),
            Self::RunLength => !is_opaque,
            Self::Text255 | Self::Text32k => matches!(sql_type, Varchar(_)),
            Self::Lzo => !is_bits,
        }
    }

    /// Fails unless a column of this name and type can have it.
    pub fn check(self, column: &str, sql_type: SqlType) -> Result<Self> {
        if self.suits(sql_type) {
            return Ok(self);
        }
        let message =
            format!("encoding {self} does not suit column \"{column}\" of type {sql_type}");
        let others = Vec::from_iter(Self::all_for(sql_type).map(|other| other.to_string()));
        Err(
            SqlError::new(SqlState::InvalidTableDefinition, message).hint(format!(
                "Leave ENCODE out, or use one of {}.",
                others.join(", ")
            )),
        )
    }

    /// What Redshift gives a column of this type that is not in the sort key.
    pub fn preset(sql_type: SqlType) -> Self {
        let mut choices = [Self::Az64, Self::Lzo].into_iter();
        (choices.find(|encoding| encoding.suits(sql_type))).unwrap_or(Self::Raw)
    }
}

impl fmt::Display for ColumnEncoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name().to_uppercase())
    }
}
