//! A streaming polyphase resampler for mono audio.
//!
//! Output is aligned with the input, and is the same to the bit however the input is cut up.

mod filter;
mod kernel;
mod sample;
mod stream;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::RangeInclusive;

use filter::Table;
use kernel::Kernel;
use sample::Input;
pub use sample::Output;
use stream::Stream;

/// The rates that can be converted, in Hz.
const RATES: RangeInclusive<u32> = 4_000..=384_000;

/// A rate out of range, or a high one so odd that its filter would not fit in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnsupportedRate(pub i64);

impl fmt::Display for UnsupportedRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rate, low, high) = (self.0, RATES.start(), RATES.end());
        write!(f, "unsupported sample rate {rate} Hz; use {low} to 48000, or a multiple of 100 up to {high}")
    }
}

impl std::error::Error for UnsupportedRate {}

/// Float input held a NaN or an infinity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NotFinite;

impl fmt::Display for NotFinite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("audio holds a NaN or an infinity")
    }
}

impl std::error::Error for NotFinite {}

/// One stream's resampler. Every method appends to `out`, and allocates only to grow it.
pub struct Resampler {
    /// `None` between equal rates.
    stream: Option<Stream>,
    odd_byte: Option<u8>,
}

impl Resampler {
    pub fn new(from: u32, to: u32) -> Result<Self, UnsupportedRate> {
        Self::on(Kernel::detected().next().unwrap_or(Kernel::PORTABLE), from, to)
    }

    fn on(kernel: Kernel, from: u32, to: u32) -> Result<Self, UnsupportedRate> {
        let stream = Table::shared(from, to)?.map(|table| Stream::new(table, kernel));
        Ok(Self { stream, odd_byte: None })
    }

    /// The most input samples that are held back.
    pub fn delay(&self) -> usize {
        self.stream.as_ref().map_or(0, |stream| stream.table.reach)
    }

    pub fn process(&mut self, pcm: &[i16], out: &mut Vec<i16>) {
        self.convert(pcm, out);
    }

    /// Takes little-endian PCM16 at any alignment. An odd last byte waits for the next call.
    pub fn process_bytes(&mut self, mut pcm: &[u8], out: &mut Vec<i16>) {
        if let (Some(low), [high, rest @ ..]) = (self.odd_byte, pcm) {
            self.odd_byte = None;
            self.convert(&[[low, *high]], out);
            pcm = rest;
        }
        let (samples, odd) = pcm.as_chunks::<2>();
        match self.stream {
            Some(_) => self.convert(samples, out),
            None => out.extend(samples.iter().map(|&sample| i16::from_le_bytes(sample))),
        }
        self.odd_byte = self.odd_byte.or(odd.first().copied());
    }

    /// Takes floats whose full scale is 1. Refused input leaves the stream as it was.
    pub fn process_floats(&mut self, samples: &[f32], out: &mut Vec<f32>) -> Result<(), NotFinite> {
        // Stopping at the first one would keep the loop from vectorising.
        if samples.iter().fold(false, |found, sample| found | !sample.is_finite()) {
            return Err(NotFinite);
        }
        self.convert(samples, out);
        Ok(())
    }

    /// Appends the tail, drops an odd byte and starts a new stream. In all, `n` samples have then
    /// given `n * to / from`, rounded half up.
    pub fn flush<O: Output>(&mut self, out: &mut Vec<O>) {
        self.odd_byte = None;
        if let Some(stream) = &mut self.stream {
            stream.flush(out);
        }
    }

    fn convert<I: Input, O: Output>(&mut self, input: &[I], out: &mut Vec<O>) {
        match &mut self.stream {
            Some(stream) => stream.process(input, out),
            None => out.extend(input.iter().map(|sample| O::from_float(sample.to_float()))),
        }
    }
}
