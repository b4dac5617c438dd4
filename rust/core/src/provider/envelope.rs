//! The binary frame of Doubao's ASR, TTS and Dialogue services: one to a WebSocket message.

use std::borrow::Cow;
use std::io::Read;

pub const SERVER_AUDIO: u8 = 0xB;
const CLIENT_AUDIO: u8 = 0x2;
const ERROR: u8 = 0xF;

const SEQUENCE: u8 = 0b001;
const LAST: u8 = 0b010;
const EVENT: u8 = 0b100;
/// The most that a gzipped payload may grow to, in bytes.
const MAX_INFLATED: u64 = 10 << 20;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Frame<'a> {
    pub kind: u8,
    pub last: bool,
    /// Of an error frame.
    pub code: Option<u32>,
    pub sequence: Option<i32>,
    pub event: Option<i32>,
    /// The connection's for events 50 to 52, the session's for any other but 1 and 2.
    pub id: &'a [u8],
    /// Never compressed.
    pub payload: Cow<'a, [u8]>,
}

impl<'a> Frame<'a> {
    /// The error says what is wrong with `bytes`.
    pub fn read(bytes: &'a [u8]) -> Result<Self, &'static str> {
        let &[first, second, format, _] = bytes.first_chunk().ok_or(CUT)?;
        if first >> 4 != 1 || first & 15 == 0 {
            return Err("it is not version 1 of the envelope");
        }
        let mut rest = Cursor(bytes.get(4 * usize::from(first & 15)..).ok_or(CUT)?);
        let kind = second >> 4;
        let code = (kind == ERROR).then(|| rest.word()).transpose()?;
        let sequence = (second & SEQUENCE != 0).then(|| rest.word()).transpose()?.map(u32::cast_signed);
        let event = (second & EVENT != 0).then(|| rest.word()).transpose()?.map(u32::cast_signed);
        let id = if has_id(event) { rest.sized()? } else { &[] };
        let payload = match (rest.sized()?, format & 15) {
            _ if !rest.0.is_empty() => return Err("bytes follow its payload"),
            (payload, 0) | (payload @ [], 1) => Cow::Borrowed(payload),
            (payload, 1) => Cow::Owned(inflate(payload)?),
            _ => return Err("its compression is unknown"),
        };
        Ok(Self { kind, last: second & LAST != 0, code, sequence, event, id, payload })
    }

    /// Audio is labelled raw, and anything else JSON.
    pub fn write(&self, out: &mut Vec<u8>) {
        let flag = |present: bool, flag: u8| if present { flag } else { 0 };
        let flags = flag(self.sequence.is_some(), SEQUENCE)
            | flag(self.last, LAST)
            | flag(self.event.is_some(), EVENT);
        let format = flag(!matches!(self.kind, CLIENT_AUDIO | SERVER_AUDIO), 0x10);
        out.extend([0x11, self.kind << 4 | flags, format, 0]);
        out.extend(self.code.into_iter().flat_map(u32::to_be_bytes));
        out.extend([self.sequence, self.event].into_iter().flatten().flat_map(i32::to_be_bytes));
        if has_id(self.event) {
            write_sized(self.id, out);
        }
        write_sized(&self.payload, out);
    }
}

/// Appends an id or a payload behind its length.
pub fn write_sized(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend((bytes.len() as u32).to_be_bytes());
    out.extend_from_slice(bytes);
}

fn has_id(event: Option<i32>) -> bool {
    !matches!(event, None | Some(1 | 2))
}

fn inflate(gzip: &[u8]) -> Result<Vec<u8>, &'static str> {
    let mut plain = Vec::new();
    match flate2::bufread::GzDecoder::new(gzip).take(MAX_INFLATED + 1).read_to_end(&mut plain) {
        Ok(size) if size as u64 > MAX_INFLATED => Err("its payload inflates to over 10 MiB"),
        Ok(_) => Ok(plain),
        Err(_) => Err("its payload is not the gzip that it declares"),
    }
}

const CUT: &str = "it is cut short";

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn word(&mut self) -> Result<u32, &'static str> {
        let word;
        (word, self.0) = self.0.split_first_chunk().ok_or(CUT)?;
        Ok(u32::from_be_bytes(*word))
    }

    fn sized(&mut self) -> Result<&'a [u8], &'static str> {
        let (size, bytes) = (self.word()? as usize, self.0);
        self.0 = bytes.get(size..).ok_or(CUT)?;
        Ok(&bytes[..size])
    }
}
