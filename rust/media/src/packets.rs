//! Opus packets from any encoder. Unlike a device's, a corrupt one is an error.

use std::time::Duration;

use opus::Channels;

use crate::{Error, Result};

/// The rate in which Opus counts time, in Hz.
pub const CLOCK: u32 = 48_000;
/// The rates that libopus decodes to by itself, in Hz.
const NATIVE_RATES: [u32; 5] = [8_000, 12_000, 16_000, 24_000, CLOCK];
const MAX_PACKET_MS: usize = 120;
const CORRUPT: Error = Error::Corrupt("opus: invalid packet");

/// How long `packet` plays.
pub fn opus_duration(packet: &[u8]) -> Result<Duration> {
    Ok(Duration::from_secs(ticks(packet)?) / CLOCK)
}

pub(crate) fn ticks(packet: &[u8]) -> Result<u64> {
    match opus::packet::get_nb_samples(packet, CLOCK) {
        Ok(samples) if !packet.is_empty() => Ok(samples as u64),
        _ => Err(CORRUPT),
    }
}

pub(crate) struct Opus {
    pub rate: u32,
    state: opus::Decoder,
    buffer: Vec<f32>,
}

impl Opus {
    /// Decodes to mono, at the cheapest rate that loses nothing of `wanted`.
    pub fn new(wanted: u32) -> Self {
        let rate = NATIVE_RATES.into_iter().find(|&rate| rate >= wanted).unwrap_or(CLOCK);
        let state = opus::Decoder::new(rate, Channels::Mono).expect("the rate is native");
        Self { rate, state, buffer: vec![0.0; rate as usize * MAX_PACKET_MS / 1000] }
    }

    pub fn set_gain(&mut self, q8_db: i16) {
        self.state.set_gain(q8_db.into()).expect("any 16-bit gain is legal");
    }

    pub fn decode(&mut self, packet: &[u8]) -> Result<&[f32]> {
        ticks(packet)?;
        let count = self.state.decode_float(packet, &mut self.buffer, false).map_err(|_| CORRUPT)?;
        Ok(&self.buffer[..count])
    }
}
