//! Uncompressed samples: their widths, the mix to mono and the change of rate.

use talkover_core::resample::{Output, Resampler};

use crate::{Error, Result};

/// More than any speaker layout or microphone array has.
const MAX_CHANNELS: usize = 64;
/// Frames mixed at a time, so that they are still in cache when they are resampled.
const BLOCK: usize = 4800;

/// How one sample is stored, little-endian.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sample {
    U8,
    I16,
    I24,
    I32,
    F32,
    F64,
    ALaw,
    MuLaw,
}

impl Sample {
    fn bytes(self) -> usize {
        match self {
            Self::U8 | Self::ALaw | Self::MuLaw => 1,
            Self::I16 => 2,
            Self::I24 => 3,
            Self::I32 | Self::F32 => 4,
            Self::F64 => 8,
        }
    }
}

/// Takes mono floats to PCM16 at the wanted rate.
pub struct Mono {
    pub rate: u32,
    resampler: Resampler,
    resampled: Vec<f32>,
}

impl Mono {
    pub fn new(from: u32, to: u32) -> Result<Self> {
        Ok(Self { rate: from, resampler: Resampler::new(from, to)?, resampled: Vec::new() })
    }

    pub fn convert(&mut self, samples: &[f32], out: &mut Vec<i16>) -> Result<()> {
        samples.chunks(BLOCK).try_for_each(|block| {
            self.resampled.clear();
            let converted = self.resampler.process_floats(block, &mut self.resampled);
            out.extend(self.resampled.iter().map(|&sample| i16::from_float(sample)));
            converted.map_err(|_| Error::Corrupt("a sample is not a number"))
        })
    }

    pub fn flush(&mut self, out: &mut Vec<i16>) {
        self.resampler.flush(out);
    }
}

/// Interleaved samples, cut anywhere.
pub struct Pcm {
    sample: Sample,
    channels: usize,
    /// The start of a frame whose end has not come.
    partial: Vec<u8>,
    mixed: Vec<f32>,
    mono: Mono,
}

impl Pcm {
    pub fn new(sample: Sample, channels: usize, from: u32, to: u32) -> Result<Self> {
        if !(1..=MAX_CHANNELS).contains(&channels) {
            return Err(Error::Unsupported(format!("it has {channels} channels, not 1 to {MAX_CHANNELS}")));
        }
        Ok(Self { sample, channels, partial: Vec::new(), mixed: Vec::new(), mono: Mono::new(from, to)? })
    }

    pub fn decode(&mut self, mut data: &[u8], out: &mut Vec<i16>) -> Result<()> {
        if (self.sample, self.channels) == (Sample::I16, 1) {
            self.mono.resampler.process_bytes(data, out);
            return Ok(());
        }
        let frame = self.sample.bytes() * self.channels;
        if !self.partial.is_empty() {
            let (end, rest) = data.split_at(data.len().min(frame - self.partial.len()));
            self.partial.extend_from_slice(end);
            if self.partial.len() < frame {
                return Ok(());
            }
            mix(self.sample, self.channels, &self.partial, &mut self.mixed);
            self.mono.convert(&self.mixed, out)?;
            data = rest;
        }
        let (whole, partial) = data.split_at(data.len() - data.len() % frame);
        partial.clone_into(&mut self.partial);
        whole.chunks(BLOCK * frame).try_for_each(|block| {
            mix(self.sample, self.channels, block, &mut self.mixed);
            self.mono.convert(&self.mixed, out)
        })
    }

    /// Appends the tail and drops an incomplete frame.
    pub fn flush(&mut self, out: &mut Vec<i16>) {
        self.partial.clear();
        self.mono.flush(out);
    }
}

fn mix(sample: Sample, channels: usize, data: &[u8], out: &mut Vec<f32>) {
    const I16: f32 = (1u32 << 15) as f32;
    const I32: f32 = (1u32 << 31) as f32;
    out.clear();
    match sample {
        Sample::U8 => mean(data, channels, 128.0, out, |[byte]| f32::from(byte) - 128.0),
        Sample::I16 => mean(data, channels, I16, out, |bytes| i16::from_le_bytes(bytes).into()),
        Sample::I24 => mean(data, channels, I32, out, |[a, b, c]| i32::from_le_bytes([0, a, b, c]) as f32),
        Sample::I32 => mean(data, channels, I32, out, |bytes| i32::from_le_bytes(bytes) as f32),
        Sample::F32 => mean(data, channels, 1.0, out, f32::from_le_bytes),
        Sample::F64 => mean(data, channels, 1.0, out, |bytes| f64::from_le_bytes(bytes) as f32),
        Sample::ALaw => mean(data, channels, I16, out, |[byte]| a_law(byte).into()),
        Sample::MuLaw => mean(data, channels, I16, out, |[byte]| mu_law(byte).into()),
    }
}

fn mean<const N: usize>(
    data: &[u8],
    channels: usize,
    full_scale: f32,
    out: &mut Vec<f32>,
    value: impl Fn([u8; N]) -> f32,
) {
    let samples = data.as_chunks::<N>().0;
    let gain = 1.0 / (full_scale * channels as f32);
    let frame = |frame: &[[u8; N]]| frame.iter().map(|&sample| value(sample)).sum::<f32>() * gain;
    // A count known to the compiler lets the loop vectorise.
    match channels {
        1 => out.extend(samples.as_chunks::<1>().0.iter().map(|one| frame(one))),
        2 => out.extend(samples.as_chunks::<2>().0.iter().map(|two| frame(two))),
        _ => out.extend(samples.chunks_exact(channels).map(frame)),
    }
}

// G.711 stores a sign, three bits of exponent and four of mantissa.

fn a_law(byte: u8) -> i16 {
    let code = i16::from(byte ^ 0x55);
    let (exponent, mantissa) = (code >> 4 & 7, (code & 15) * 16 + 8);
    let size = if exponent == 0 { mantissa } else { (mantissa + 256) << (exponent - 1) };
    if code & 0x80 == 0 { -size } else { size }
}

fn mu_law(byte: u8) -> i16 {
    const BIAS: i16 = 132;
    let code = i16::from(!byte);
    let size = (((code & 15) * 8 + BIAS) << (code >> 4 & 7)) - BIAS;
    if code & 0x80 == 0 { size } else { -size }
}
