//! Collects messages for the client, so that a small response is one write.
//!
//! The buffer holds only whole messages, and a flush can be dropped midway. So a cancelled
//! statement's error can always follow whatever was being sent.

use std::convert::Infallible;

use bytes::{BufMut, BytesMut};
use pgwire::messages::Message;
use pgwire::messages::response::{CommandComplete, ErrorResponse, NoticeResponse};
use pgwire::messages::startup::{BackendKeyData, SecretKey};
use slipher_common::{Result, SqlError};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::UnboundedReceiver;

use super::socket::Writer;
use crate::Severity;
use crate::interrupt::{CancelKey, Outcome, Stop};
use crate::values::RowWriter;

const FULL_BYTES: usize = 64 << 10;

pub struct Outbox {
    socket: Writer,
    buffer: Vec<u8>,
    sent_bytes: usize,
    /// Where pgwire encodes a message, which it may give up on halfway.
    scratch: BytesMut,
    notices: UnboundedReceiver<(Severity, SqlError)>,
}

impl Outbox {
    pub fn new(socket: Writer, notices: UnboundedReceiver<(Severity, SqlError)>) -> Self {
        Self {
            socket,
            buffer: Vec::new(),
            sent_bytes: 0,
            scratch: BytesMut::new(),
            notices,
        }
    }

    /// Queues `message`, behind the notices raised so far.
    pub fn send(&mut self, message: impl Message) -> Result<()> {
        while let Ok((severity, notice)) = self.notices.try_recv() {
            self.notice(severity, &notice)?;
        }
        self.append(message)
    }

    pub fn row(&mut self, writer: &RowWriter<'_>, row: usize) -> Result<()> {
        writer.write(row, &mut self.buffer)
    }

    pub fn complete(&mut self, tag: String) -> Result<()> {
        self.send(CommandComplete::new(tag))
    }

    pub fn error(&mut self, error: &SqlError) -> Result<()> {
        self.send(ErrorResponse::new(fields("ERROR", error)))
    }

    pub fn fatal(&mut self, error: &SqlError) -> Result<()> {
        self.send(ErrorResponse::new(fields("FATAL", error)))
    }

    pub fn cancel_key(&mut self, key: CancelKey) -> Result<()> {
        self.send(BackendKeyData::new(
            key.process_id,
            SecretKey::I32(key.secret),
        ))
    }

    /// Redshift's own request for a password, which pgwire does not know.
    pub fn ask_for_digest(&mut self, salt: &[u8], nonce: &[u8]) {
        const CODE: u32 = 13;
        const SHA256: u32 = 0;
        self.buffer.put_u8(b'R');
        for number in [(20 + salt.len() + nonce.len()) as u32, CODE, SHA256] {
            self.buffer.put_u32(number);
        }
        for bytes in [salt, nonce] {
            self.buffer.put_u32(bytes.len() as u32);
            self.buffer.put_slice(bytes);
        }
    }

    /// Tells a client with TLS that nothing was cut off.
    pub async fn close(&mut self) -> Outcome {
        self.flush().await?;
        self.socket.shutdown().await.map_err(|_| Stop::Closed)
    }

    pub fn is_full(&self) -> bool {
        self.buffer.len() >= FULL_BYTES
    }

    pub async fn flush(&mut self) -> Outcome {
        while self.sent_bytes < self.buffer.len() {
            match self.socket.write(&self.buffer[self.sent_bytes..]).await {
                Ok(0) | Err(_) => return Err(Stop::Closed),
                Ok(bytes) => self.sent_bytes += bytes,
            }
        }
        self.sent_bytes = 0;
        self.buffer.clear();
        self.buffer.shrink_to(4 * FULL_BYTES);
        self.socket.flush().await.map_err(|_| Stop::Closed)
    }

    /// Sends each notice as it is raised.
    pub async fn relay_notices(&mut self) -> Outcome<Infallible> {
        while let Some((severity, notice)) = self.notices.recv().await {
            self.notice(severity, &notice)?;
            self.flush().await?;
        }
        std::future::pending().await
    }

    fn notice(&mut self, severity: Severity, notice: &SqlError) -> Result<()> {
        let severity = match severity {
            Severity::Info => "INFO",
            Severity::Notice => "NOTICE",
            Severity::Warning => "WARNING",
        };
        self.append(NoticeResponse::new(fields(severity, notice)))
    }

    fn append(&mut self, message: impl Message) -> Result<()> {
        self.scratch.clear();
        message
            .encode(&mut self.scratch)
            .map_err(SqlError::internal)?;
        self.buffer.extend_from_slice(&self.scratch);
        Ok(())
    }
}

fn fields(severity: &str, error: &SqlError) -> Vec<(u8, String)> {
    let position = error.position.map(|position| position.to_string());
    let fields = [
        (b'S', Some(severity)),
        (b'V', Some(severity)),
        (b'C', Some(error.state.code())),
        (b'M', Some(error.message.as_str())),
        (b'D', error.detail.as_deref()),
        (b'H', error.hint.as_deref()),
        (b'P', position.as_deref()),
    ];
    // A message may quote data, in which a NUL would end the field early.
    let present = |(code, text): (u8, Option<&str>)| Some((code, text?.replace('\0', "\\0")));
    fields.into_iter().filter_map(present).collect()
}
