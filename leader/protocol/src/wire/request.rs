//! The messages that a client sends.
//!
//! pgwire's decoders are not used: they panic on a short message, read past the end of one into
//! the next, and silently replace invalid UTF-8.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};
use slipher_common::{Result, SqlError, SqlState};

use crate::interrupt::{CancelKey, Outcome, Stop};
use crate::values::{Format, Formats, utf8};

/// A connection's first message, once its encryption is settled.
pub enum Greeting {
    Cancel(CancelKey),
    Startup {
        minor_version: u16,
        parameters: BTreeMap<String, String>,
    },
}

/// A message after login. A malformed one keeps its kind, which decides how its error is sent.
pub enum Request {
    Query(Result<String>),
    Extended(Result<Extended>),
    Sync,
    Flush,
    CopyData(Bytes),
    CopyDone,
    CopyFail(Result<String>),
}

/// The empty name is that of the unnamed statement or portal.
pub enum Extended {
    Parse(Parse),
    Bind(Bind),
    Describe(Target),
    Execute {
        portal: String,
        max_rows: Option<usize>,
    },
    Close(Target),
}

pub struct Parse {
    pub statement: String,
    pub sql: String,
    pub type_oids: Vec<u32>,
}

pub struct Bind {
    pub portal: String,
    pub statement: String,
    pub parameter_formats: Formats,
    pub parameters: Vec<Option<Bytes>>,
    pub result_formats: Formats,
}

pub enum Target {
    Statement(String),
    Portal(String),
}

pub fn violation(message: impl Into<String>) -> SqlError {
    SqlError::new(SqlState::ProtocolViolation, message)
}

impl Greeting {
    pub fn decode(body: Bytes) -> Result<Self> {
        Body::read(Ok(body), |body| match (body.u16()?, body.u16()?) {
            (1234, 5678) => Ok(Self::Cancel(CancelKey {
                process_id: body.i32()?,
                secret: body.i32()?,
            })),
            (3, minor_version) => {
                let mut parameters = BTreeMap::new();
                while let Some(name) = Some(body.string()?).filter(|name| !name.is_empty()) {
                    parameters.insert(name, body.string()?);
                }
                Ok(Self::Startup {
                    minor_version,
                    parameters,
                })
            }
            (major, minor) => Err(SqlError::unsupported(format!("protocol {major}.{minor}"))),
        })
    }
}

/// A client's answer to a challenge. Only the challenge tells which form it has.
pub struct Proof(pub Bytes);

impl Proof {
    pub fn password(self) -> Result<Bytes> {
        Body::read(Ok(self.0), Body::terminated_bytes)
    }

    /// The first message of a SASL exchange.
    pub fn first_of(self, mechanism: &str) -> Result<String> {
        match Body::read(Ok(self.0), |body| Ok((body.string()?, body.value()?)))? {
            (chosen, Some(message)) if chosen == mechanism => Self(message).text(),
            _ => Err(violation(format!(
                "expected the first message of {mechanism}"
            ))),
        }
    }

    pub fn text(self) -> Result<String> {
        utf8(&self.0).map(str::to_owned)
    }

    /// Redshift's digest, and the client's nonce.
    pub fn digest(self) -> Result<(Bytes, Bytes)> {
        Body::read(Ok(self.0), |body| {
            Ok((
                body.value()?.unwrap_or_default(),
                body.value()?.unwrap_or_default(),
            ))
        })
    }
}

impl Request {
    /// After an unknown tag the length is noise too, so its body must not be waited for.
    pub fn check_tag(tag: u8) -> Outcome {
        match b"QPBDECSHdcfX".contains(&tag) {
            true => Ok(()),
            false => Err(unknown_tag(tag)),
        }
    }

    /// `body` is an error if it was refused unread.
    pub fn decode(tag: u8, body: Result<Bytes>) -> Outcome<Self> {
        Ok(match tag {
            b'Q' => Self::Query(Body::read(body, Body::string)),
            b'P' => Self::Extended(Body::read(body, Body::parse).map(Extended::Parse)),
            b'B' => Self::Extended(Body::read(body, Body::bind).map(Extended::Bind)),
            b'D' => Self::Extended(Body::read(body, Body::target).map(Extended::Describe)),
            b'E' => Self::Extended(Body::read(body, Body::execute)),
            b'C' => Self::Extended(Body::read(body, Body::target).map(Extended::Close)),
            b'S' => Self::Sync,
            b'H' => Self::Flush,
            b'c' => Self::CopyDone,
            b'f' => Self::CopyFail(Body::read(body, Body::string)),
            b'X' => return Err(Stop::Closed),
            _ => return Err(unknown_tag(tag)),
        })
    }
}

fn unknown_tag(tag: u8) -> Stop {
    Stop::Fatal(violation(format!("invalid message type {tag}")))
}

/// What is still to be read of one message.
struct Body(Bytes);

impl Body {
    fn read<T>(bytes: Result<Bytes>, fields: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut body = Self(bytes?);
        let message = fields(&mut body)?;
        match body.0.is_empty() {
            true => Ok(message),
            false => Err(violation("message is longer than its fields")),
        }
    }

    fn parse(&mut self) -> Result<Parse> {
        Ok(Parse {
            statement: self.string()?,
            sql: self.string()?,
            type_oids: self.list(|body| Ok(body.i32()?.cast_unsigned()))?,
        })
    }

    fn bind(&mut self) -> Result<Bind> {
        Ok(Bind {
            portal: self.string()?,
            statement: self.string()?,
            parameter_formats: Formats(self.list(Self::format)?),
            parameters: self.list(Self::value)?,
            result_formats: Formats(self.list(Self::format)?),
        })
    }

    fn execute(&mut self) -> Result<Extended> {
        Ok(Extended::Execute {
            portal: self.string()?,
            max_rows: usize::try_from(self.i32()?).ok().filter(|rows| *rows > 0),
        })
    }

    fn target(&mut self) -> Result<Target> {
        match self.take(1)?.get_u8() {
            b'S' => self.string().map(Target::Statement),
            b'P' => self.string().map(Target::Portal),
            kind => Err(violation(format!("invalid target type {kind}"))),
        }
    }

    fn format(&mut self) -> Result<Format> {
        match self.u16()? {
            0 => Ok(Format::Text),
            1 => Ok(Format::Binary),
            code => Err(violation(format!("invalid format code {code}"))),
        }
    }

    fn value(&mut self) -> Result<Option<Bytes>> {
        match self.i32()? {
            -1 => Ok(None),
            length => self.take(length.cast_unsigned() as usize).map(Some),
        }
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.u16()?).map(|_| item(self)).collect()
    }

    fn string(&mut self) -> Result<String> {
        utf8(&self.terminated_bytes()?).map(str::to_owned)
    }

    fn terminated_bytes(&mut self) -> Result<Bytes> {
        let length = memchr::memchr(0, &self.0).unwrap_or(self.0.len());
        Ok(self.take(length + 1)?.split_to(length))
    }

    fn u16(&mut self) -> Result<u16> {
        Ok(self.take(2)?.get_u16())
    }

    fn i32(&mut self) -> Result<i32> {
        Ok(self.take(4)?.get_i32())
    }

    fn take(&mut self, bytes: usize) -> Result<Bytes> {
        match bytes <= self.0.len() {
            true => Ok(self.0.split_to(bytes)),
            false => Err(violation("message is shorter than its fields")),
        }
    }
}
