//! One WebSocket connection to a provider, from the answer to its upgrade on.

use super::{Dialect, Framing};
use crate::ws::{self, Opcode};

/// The largest provider message, in bytes: a minute of base64 audio in one piece.
const MAX_MESSAGE: usize = 4 << 20;
/// The largest answer to an upgrade request, in bytes.
const MAX_HEAD: usize = 64 << 10;

pub enum Incoming<'a> {
    /// The HTTP answer's head; with the body so far if it is a refusal.
    Answer(&'a [u8]),
    Message(&'a [u8]),
}

pub struct Link {
    /// The HTTP answer, until it is whole.
    head: Option<Vec<u8>>,
    reader: ws::Reader,
}

impl Default for Link {
    fn default() -> Self {
        Self { head: Some(Vec::new()), reader: ws::Reader::new(false, MAX_MESSAGE) }
    }
}

impl Link {
    /// Reads the provider's bytes. Pongs go to `out`, which `sink` may write to as well.
    /// An error says why the connection is over.
    pub fn feed(
        &mut self,
        input: &mut [u8],
        out: &mut Vec<u8>,
        mut sink: impl FnMut(Incoming<'_>, &mut Vec<u8>),
    ) -> Result<(), String> {
        let mut input = input;
        if let Some(head) = &mut self.head {
            let before = head.len();
            head.extend_from_slice(input);
            let from = before.saturating_sub(3);
            let Some(end) = memchr::memmem::find(&head[from..], b"\r\n\r\n").map(|at| from + at + 4) else {
                return if head.len() > MAX_HEAD { Err("the answer is not HTTP".into()) } else { Ok(()) };
            };
            if !head.starts_with(b"HTTP/1.1 101") {
                sink(Incoming::Answer(head), out);
                return Err("the upgrade was refused".into());
            }
            sink(Incoming::Answer(&head[..end]), out);
            self.head = None;
            input = &mut input[end - before..];
        }
        let mut closed = None;
        let read = self.reader.feed(input, |opcode, payload| match opcode {
            _ if closed.is_some() => {}
            Opcode::Text | Opcode::Binary => sink(Incoming::Message(payload), out),
            Opcode::Ping => ws::write(out, Opcode::Pong, mask(), payload),
            Opcode::Pong => {}
            Opcode::Close => closed = Some(describe_close(payload)),
        });
        closed.map_or(read.map_err(|error| error.to_string()), Err)
    }

    pub fn close(self, out: &mut Vec<u8>) {
        if self.head.is_none() {
            ws::write(out, Opcode::Close, mask(), &1000u16.to_be_bytes());
        }
    }

    /// An empty message is not sent.
    pub fn write(out: &mut Vec<u8>, dialect: &Dialect, message: &[u8]) {
        if !message.is_empty() {
            ws::write(out, opcode(dialect), mask(), message);
        }
    }

    pub fn write_audio(out: &mut Vec<u8>, dialect: &Dialect, pcm: &[u8]) {
        ws::write_with(out, opcode(dialect), mask(), dialect.append_len(pcm), |out| {
            dialect.write_append(pcm, out)
        });
    }
}

fn opcode(dialect: &Dialect) -> Opcode {
    if dialect.framing == Framing::Json { Opcode::Text } else { Opcode::Binary }
}

/// Masks guard proxies against a script that picks the bytes sent. A device never sees one, so it
/// cannot foretell the next, and a fast generator serves.
fn mask() -> Option<[u8; 4]> {
    Some(fastrand::u32(..).to_ne_bytes())
}

fn describe_close(payload: &[u8]) -> String {
    match payload.split_first_chunk() {
        Some((&code, reason)) => {
            format!("closed with code {} {}", u16::from_be_bytes(code), String::from_utf8_lossy(reason))
        }
        None => "closed without a code".into(),
    }
}
