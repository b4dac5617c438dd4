//! A device's side of a call: its transport, its frames and its audio codecs.

mod inbound;
mod outbound;

pub use inbound::{Fault, Inbound, Input};
pub use outbound::{Outbound, Packet};

/// What carries the frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Tcp,
    WebSocket,
}
