//! The media path as pure state machines. Bytes and the time go in; bytes, events and the next
//! deadline come out. Nothing here touches a socket, a clock or a Python object.

pub mod frame;
pub mod opus;
pub mod resample;
pub mod vad;
pub mod ws;

/// Sample rate of device audio in both directions, in Hz.
pub const RATE: u32 = 16_000;
