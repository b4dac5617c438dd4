//! The framing in which a WebSocket message is a frame: text is control, and binary is one Opus packet.

use std::collections::VecDeque;

use crate::frame::{Flow, Frame, kind};
use crate::ws::{self, Opcode};

/// What stands before each Opus packet, in both directions. Its last field is the packet's size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Header {
    #[default]
    None,
    /// 16 bytes: version (2), type, reserved, timestamp, size.
    Long,
    /// 4 bytes: type, reserved, size.
    Short,
}

impl Header {
    pub fn of_version(version: u8) -> Option<Self> {
        [Self::None, Self::Long, Self::Short].get(usize::from(version).checked_sub(1)?).copied()
    }

    pub fn write(self, packet: &[u8], out: &mut Vec<u8>) {
        let [high, low] = (packet.len() as u16).to_be_bytes();
        let header: &[u8] = match self {
            Self::None => &[],
            Self::Long => &[0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, high, low],
            Self::Short => &[0, 0, high, low],
        };
        ws::write_with(out, Opcode::Binary, None, header.len() + packet.len(), |out| {
            out.extend_from_slice(header);
            out.extend_from_slice(packet);
        });
    }

    /// The packet in `message`, unless the header is cut short or claims more than there is.
    pub fn read(self, message: &[u8]) -> Option<&[u8]> {
        match self {
            Self::None => Some(message),
            Self::Long => {
                let (&[.., a, b, c, d], rest) = message.split_first_chunk::<16>()?;
                rest.get(..u32::from_be_bytes([a, b, c, d]) as usize)
            }
            Self::Short => {
                let (&[_, _, a, b], rest) = message.split_first_chunk()?;
                rest.get(..u16::from_be_bytes([a, b]).into())
            }
        }
    }
}

/// Turns messages into frames, and keeps those that come while reading is paused: one read's worth.
#[derive(Default)]
pub(super) struct Messages {
    pub header: Header,
    /// Bytes of binary messages that held no packet.
    pub discarded: u64,
    held: VecDeque<(Opcode, Vec<u8>)>,
}

impl Messages {
    pub fn hold(&mut self, opcode: Opcode, message: &[u8]) {
        self.held.push_back((opcode, message.to_vec()));
    }

    /// Gives the messages that were held, until `take` pauses.
    pub fn release(&mut self, mut take: impl FnMut(Frame<'_>) -> Flow) {
        while let Some((opcode, message)) = self.held.pop_front() {
            if !matches!(self.frame(opcode, &message).map(&mut take), None | Some(Flow::Next)) {
                return;
            }
        }
    }

    pub fn frame<'a>(&mut self, opcode: Opcode, message: &'a [u8]) -> Option<Frame<'a>> {
        let frame = |kind, payload| Frame { kind, task: [b'0'; 8], seq: 0, payload };
        if opcode == Opcode::Text {
            return Some(frame(kind::TEXT, message));
        }
        let packet = self.header.read(message);
        self.discarded += if packet.is_none() { message.len() as u64 } else { 0 };
        packet.map(|packet| frame(kind::AUDIO, packet))
    }
}
