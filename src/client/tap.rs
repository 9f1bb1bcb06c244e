//! Reads along with tokio-postgres, for what it keeps to itself.
//!
//! Its simple queries give neither command tags, column types, settings nor the transaction's status.
//! A [`Tap`] sits on the socket and notes the latest of each.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::watch;

/// A tag and a length.
const HEADER_BYTES: usize = 5;
const STRINGS_SETTING: &[u8] = b"standard_conforming_strings\0";

#[derive(Default)]
pub struct Seen {
    pub asked_for_password: bool,
    pub process_id: i32,
    pub type_oids: Vec<u32>,
    pub command_tag: String,
    pub conforming_strings: bool,
    /// `I`, `T` or `E`: idle, in a transaction, or in a failed one.
    pub status: u8,
}

pub struct Tap<R> {
    reader: R,
    seen: watch::Sender<Seen>,
    /// What has arrived of the current message. Of a row, only the header is kept.
    message: Vec<u8>,
    remaining_bytes: usize,
}

impl<R> Tap<R> {
    pub fn new(reader: R) -> (Self, watch::Receiver<Seen>) {
        let (seen, receiver) = watch::channel(Seen::default());
        let tap = Self {
            reader,
            seen,
            message: Vec::new(),
            remaining_bytes: HEADER_BYTES,
        };
        (tap, receiver)
    }

    fn observe(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (part, rest) = bytes.split_at(self.remaining_bytes.min(bytes.len()));
            bytes = rest;
            self.remaining_bytes -= part.len();
            let in_header = self.message.len() < HEADER_BYTES;
            if in_header || !matches!(self.message[0], b'D' | b'd') {
                self.message.extend_from_slice(part);
            }
            if in_header && let [_, a, b, c, d] = self.message[..] {
                self.remaining_bytes = u32::from_be_bytes([a, b, c, d]).saturating_sub(4) as usize;
            }
            if self.remaining_bytes == 0 {
                self.note();
                self.message.clear();
                self.remaining_bytes = HEADER_BYTES;
            }
        }
    }

    fn note(&self) {
        match (self.message[0], &self.message[HEADER_BYTES..]) {
            (b'R', [0, 0, 0, 1..=255, ..]) => {
                self.seen.send_modify(|seen| seen.asked_for_password = true)
            }
            (b'K', &[a, b, c, d, ..]) => self
                .seen
                .send_modify(|seen| seen.process_id = i32::from_be_bytes([a, b, c, d])),
            (b'T', [_, _, fields @ ..]) => self
                .seen
                .send_modify(|seen| seen.type_oids = type_oids(fields)),
            (b'C', [tag @ .., 0]) => {
                self.seen
                    .send_modify(|seen| seen.command_tag = String::from_utf8_lossy(tag).into());
            }
            (b'S', setting) if let Some(value) = setting.strip_prefix(STRINGS_SETTING) => {
                (self.seen).send_modify(|seen| seen.conforming_strings = value == b"on\0");
            }
            (b'Z', [status]) => self.seen.send_modify(|seen| seen.status = *status),
            _ => {}
        }
    }
}

/// Each field is a name, then 18 bytes with the type at offset 6.
fn type_oids(mut fields: &[u8]) -> Vec<u32> {
    let next = || {
        let name_bytes = fields.iter().position(|byte| *byte == 0)? + 1;
        let (field, rest) = fields[name_bytes..].split_at_checked(18)?;
        fields = rest;
        field[6..].first_chunk().copied().map(u32::from_be_bytes)
    };
    std::iter::from_fn(next).collect()
}

impl<R: AsyncRead + Unpin> AsyncRead for Tap<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.reader).poll_read(cx, buffer))?;
        self.observe(&buffer.filled()[before..]);
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::Tap;

    #[test]
    fn messages_may_arrive_in_any_pieces() {
        let replies = [
            &b"T\0\0\0\x1a\0\x01n\0\0\0\0\0\0\0\0\0\0\x17\0\x04\xff\xff\xff\xff\0\0"[..],
            b"D\0\0\0\x0b\0\x01\0\0\0\x01C",
            b"n\0\0\0\x04",
            b"C\0\0\0\x0dSELECT 1\0",
            b"Z\0\0\0\x05T",
        ]
        .concat();
        for size in 1..=replies.len() {
            let (mut tap, seen) = Tap::new(());
            replies.chunks(size).for_each(|piece| tap.observe(piece));
            let seen = seen.borrow();
            assert_eq!(seen.type_oids, [23]);
            assert_eq!((seen.command_tag.as_str(), seen.status), ("SELECT 1", b'T'));
        }
    }
}
