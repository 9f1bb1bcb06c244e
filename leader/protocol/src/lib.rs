//! The server side of the Postgres wire protocol.
//!
//! [`serve`] turns each client's messages into calls on a [`Session`], and knows nothing of SQL.
//! Results stream from the session to the socket a buffer at a time, so a slow client holds back
//! its query instead of filling the leader's memory.
//!
//! Modules import only to the right: `server > connection, login > password, scram > wire > values`.

mod backend;
mod connection;
mod interrupt;
mod login;
mod password;
mod scram;
mod server;
#[cfg(test)]
mod tests;
mod values;
mod wire;

pub use backend::{
    Backend, Challenge, Description, Login, Notices, Response, Session, Severity, TransactionStatus,
};
pub use interrupt::Control;
pub use password::Verifiers;
pub use server::{Door, serve};
pub use values::Dialect;
