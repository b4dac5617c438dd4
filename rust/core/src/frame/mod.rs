//! The device protocol's frame: `##START`, type, task id, seq, payload, `##END`.
//!
//! A frame has no length and no escaping. So [`Parser`] must judge whether an end marker inside
//! binary data is real, and whatever we send goes through [`repair`] first.

mod image;
mod parse;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;

pub use self::image::{Images, image_chunks};
pub use self::parse::{Flow, Parser, TooLarge};
use crate::opus::{Form, LOST_PACKET};

/// The values of a frame's type byte.
pub mod kind {
    pub const AUTH: u8 = 1;
    pub const AUDIO: u8 = 2;
    pub const END: u8 = 3;
    pub const TEXT: u8 = 4;
    pub const STATUS: u8 = 5;
    pub const MCP: u8 = 6;
    pub const SPEAK: u8 = 7;
    pub const LISTEN: u8 = 8;
    pub const EMOJI: u8 = 9;
    pub const IMAGE: u8 = 10;
}

const START: &[u8] = b"##START";
const END: &[u8] = b"##END";
/// Bytes before the payload.
const HEADER: usize = 20;
/// Bytes of a frame that are not payload.
pub const OVERHEAD: usize = HEADER + END.len();
/// Seq has four decimal digits.
pub const SEQ_MODULUS: u16 = 10_000;

static END_FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(END));

/// Groups the frames of one exchange. Opaque, and echoed exactly.
pub type TaskId = [u8; 8];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub kind: u8,
    pub task: TaskId,
    pub seq: u16,
    pub payload: &'a [u8],
}

/// Up is from the device to the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Pcm,
    Opus,
}

/// Appends `frame` as it is. Its payload must not hold the end marker: see [`repair`].
pub fn write(out: &mut Vec<u8>, frame: Frame<'_>) {
    let mut header = [0; HEADER];
    header[..7].copy_from_slice(START);
    header[7] = frame.kind;
    header[8..16].copy_from_slice(&frame.task);
    header[16..].copy_from_slice(&[1000, 100, 10, 1].map(|place| b'0' + (frame.seq / place % 10) as u8));
    out.reserve(OVERHEAD + frame.payload.len());
    out.extend_from_slice(&header);
    out.extend_from_slice(frame.payload);
    out.extend_from_slice(END);
}

/// `payload` without any end marker, changed as little as its type allows. `codec` matters only
/// for audio. IMAGE is taken for the downlink's JSON; a JPEG goes through [`image_chunks`].
pub fn repair(kind: u8, codec: Codec, payload: &[u8]) -> Cow<'_, [u8]> {
    if END_FINDER.find(payload).is_none() {
        return Cow::Borrowed(payload);
    }
    Cow::Owned(match (kind, codec) {
        // One of the two `#` is a sample's low byte, so the error is one step.
        (kind::AUDIO, Codec::Pcm) => replace(payload, |at| if at % 2 == 0 { b"\"#END" } else { b"#\"END" }),
        (kind::AUDIO, Codec::Opus) => {
            let mut lost = Vec::new();
            Form::detect(payload).pack(LOST_PACKET, &mut lost);
            lost
        }
        (kind::MCP | kind::LISTEN | kind::EMOJI | kind::IMAGE, _) => replace(payload, |_| br"#\u0023END"),
        _ => replace(payload, |_| b"## END"),
    })
}

/// Replaces each end marker with what `with` gives for its offset.
fn replace(payload: &[u8], with: impl Fn(usize) -> &'static [u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(payload.len());
    let mut copied = 0;
    for at in END_FINDER.find_iter(payload) {
        out.extend_from_slice(&payload[copied..at]);
        out.extend_from_slice(with(at));
        copied = at + END.len();
    }
    out.extend_from_slice(&payload[copied..]);
    out
}
