//! A device's side of a call: its transport, its frames and its audio codecs.

mod inbound;
mod messages;
mod outbound;
mod spurts;

pub use inbound::{Fault, Inbound, Input};
pub use messages::Header;
pub use outbound::{Outbound, Packet};
pub use spurts::{Spurts, cue};

/// What carries the frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Tcp,
    WebSocket,
    /// A WebSocket whose messages are the frames, with no markers around them.
    Messages,
}
