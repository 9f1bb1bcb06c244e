//! Cuts the client's bytes into messages, within limits on their size.
//!
//! Memory is spent on bytes that have arrived, never on a length that was only announced. Every
//! method can be dropped midway without losing input.

use bytes::{Buf, Bytes, BytesMut};
use slipher_common::{SqlError, SqlState};
use tokio::io::AsyncReadExt;

use super::request::{Greeting, Proof, Request, violation};
use super::socket::Reader;
use crate::interrupt::{Outcome, Stop};

const MAX_LOGIN_MESSAGE_BYTES: usize = 10_000;
/// Twice Redshift's longest statement. COPY data is never held whole, so it has no limit.
const MAX_MESSAGE_BYTES: usize = 32 << 20;
const READ_BYTES: usize = 16 << 10;
/// How far past the running statement we read, to learn whether the client has left.
const READ_AHEAD_BYTES: usize = 1 << 20;
const LENGTH_BYTES: usize = 4;

pub struct Inbox {
    socket: Reader,
    buffer: BytesMut,
    /// What is still to come of a CopyData message, which is passed on as it arrives.
    copy_bytes: usize,
    /// What is still to come of a message that was refused for its size.
    refused_bytes: usize,
}

impl Inbox {
    pub fn new(socket: Reader) -> Self {
        Self {
            socket,
            buffer: BytesMut::new(),
            copy_bytes: 0,
            refused_bytes: 0,
        }
    }

    pub async fn greeting(&mut self) -> Outcome<Greeting> {
        Ok(Greeting::decode(self.login_message(0).await?)?)
    }

    pub async fn proof(&mut self, expected_tag: u8) -> Outcome<Proof> {
        match self.tag().await? {
            tag if tag == expected_tag => Ok(Proof(self.login_message(1).await?)),
            b'X' => Err(Stop::Closed),
            _ => Err(Stop::Fatal(violation("expected a password"))),
        }
    }

    pub async fn request(&mut self) -> Outcome<Request> {
        while self.refused_bytes > 0 {
            self.refused_bytes -= self.take_up_to(self.refused_bytes).await?.len();
        }
        while self.copy_bytes == 0 {
            let tag = self.tag().await?;
            Request::check_tag(tag)?;
            let length = self.body_length(1).await?;
            if tag == b'd' {
                self.buffer.advance(1 + LENGTH_BYTES);
                self.copy_bytes = length;
            } else if length > MAX_MESSAGE_BYTES {
                self.refused_bytes = 1 + LENGTH_BYTES + length;
                return Request::decode(tag, Err(too_long(length)));
            } else {
                return Request::decode(tag, Ok(self.body(1, length).await?));
            }
        }
        let data = self.take_up_to(self.copy_bytes).await?;
        self.copy_bytes -= data.len();
        Ok(Request::CopyData(data))
    }

    /// Resolves when the client has left.
    pub async fn closed(&mut self) -> Stop {
        match self.fill(READ_AHEAD_BYTES).await {
            Ok(()) => std::future::pending().await,
            Err(stop) => stop,
        }
    }

    async fn login_message(&mut self, tag_bytes: usize) -> Outcome<Bytes> {
        let length = self.body_length(tag_bytes).await?;
        if length > MAX_LOGIN_MESSAGE_BYTES {
            return Err(Stop::Fatal(violation("login message is too long")));
        }
        self.body(tag_bytes, length).await
    }

    async fn tag(&mut self) -> Outcome<u8> {
        self.fill(1).await?;
        Ok(self.buffer[0])
    }

    async fn body_length(&mut self, tag_bytes: usize) -> Outcome<usize> {
        self.fill(tag_bytes + LENGTH_BYTES).await?;
        let length = usize::try_from((&self.buffer[tag_bytes..]).get_i32()).ok();
        let length = length.and_then(|length| length.checked_sub(LENGTH_BYTES));
        length.ok_or_else(|| Stop::Fatal(violation("invalid message length")))
    }

    async fn body(&mut self, tag_bytes: usize, length: usize) -> Outcome<Bytes> {
        self.fill(tag_bytes + LENGTH_BYTES + length).await?;
        self.buffer.advance(tag_bytes + LENGTH_BYTES);
        let body = self.buffer.split_to(length).freeze();
        if length > READ_AHEAD_BYTES {
            // Let the large allocation go with the message, not stay with the connection.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        Ok(body)
    }

    async fn take_up_to(&mut self, bytes: usize) -> Outcome<Bytes> {
        self.fill(1).await?;
        Ok(self.buffer.split_to(bytes.min(self.buffer.len())).freeze())
    }

    async fn fill(&mut self, bytes: usize) -> Outcome {
        while self.buffer.len() < bytes {
            self.buffer.reserve(READ_BYTES);
            if let Ok(0) | Err(_) = self.socket.read_buf(&mut self.buffer).await {
                return Err(Stop::Closed);
            }
        }
        Ok(())
    }
}

fn too_long(length: usize) -> SqlError {
    let message = format!("message of {length} bytes is too long");
    SqlError::new(SqlState::ProgramLimitExceeded, message)
        .detail(format!("The limit is {MAX_MESSAGE_BYTES} bytes."))
        .hint("Load large amounts of data with COPY.")
}
