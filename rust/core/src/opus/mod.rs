//! Opus as the device protocol carries it: bare packets at 16 kHz, most often behind a length.

mod decode;
mod encode;
mod form;
#[cfg(test)]
mod tests;

pub use self::decode::Decoder;
pub use self::encode::{DEFAULT_COMPLEXITY, Encoder, LOOKAHEAD, MAX_COMPLEXITY};
pub use self::form::Form;

/// Samples in each packet that we send: 60 ms, as the protocol asks.
pub const FRAME: usize = 960;
/// Bytes in the largest Opus frame (RFC 6716, 3.2.1), and far more than 60 ms of speech takes.
pub(crate) const MAX_PACKET: usize = 1275;
/// A 60 ms packet with no data, which decoders conceal as a loss.
pub(crate) const LOST_PACKET: &[u8] = &[0x58];
