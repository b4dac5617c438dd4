//! The media path as pure state machines. Bytes and the time go in; bytes, events and the next
//! deadline come out. Nothing here touches a socket, a clock or a Python object.

mod blocks;
pub mod call;
pub mod device;
pub mod frame;
pub mod mic;
pub mod opus;
pub mod overlap;
pub mod pacer;
pub mod playout;
pub mod provider;
pub mod resample;
pub mod ring;
pub mod uplink;
pub mod vad;
pub mod ws;

/// Sample rate of device audio in both directions, in Hz.
pub const RATE: u32 = 16_000;
/// Bytes in a millisecond of device audio.
pub const BYTES_PER_MS: usize = RATE as usize * 2 / 1000;

/// A span of time, or a moment on the caller's monotonic clock, in microseconds.
pub type Micros = u64;
pub const MS: Micros = 1000;
/// The deadline of something that waits for nothing.
pub const NEVER: Micros = Micros::MAX;

/// The number of a reply within its call. Zero is no reply.
pub type SegmentId = u32;

const _: () = assert!(cfg!(target_endian = "little"), "PCM16 is viewed in place as little-endian");
