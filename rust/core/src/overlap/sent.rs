//! The last half second of what the device was sent, placed where the device plays it.
//!
//! Every playing call keeps this, so it is small and cheap: one byte for four samples.

use std::collections::VecDeque;

use crate::{MS, Micros};

/// The time between two kept samples: 4 kHz, enough for the harmonics of a voice.
pub const TICK: Micros = 250;
/// How long after a sound its echo is looked for: 300 ms, and the jitter of both directions.
pub const REACH: Micros = 416 * MS;
/// What is kept: the reach, the analysis window, and the age of a microphone frame's first sample.
const KEPT: Micros = REACH + 150 * MS;
/// A frame this late still follows the last without a gap, since the device buffers.
const SLACK: Micros = 40 * MS;
/// Brings the square root of a sum of four samples into a byte.
const SCALE: f32 = 0.35;

/// Sums of four samples of PCM16: a rough 4 kHz.
pub fn quarters(pcm: &[u8]) -> impl ExactSizeIterator<Item = f32> {
    let sample = |pair: &[u8; 2]| i32::from(i16::from_le_bytes(*pair));
    pcm.as_chunks::<8>().0.iter().map(move |four| four.as_chunks().0.iter().map(sample).sum::<i32>() as f32)
}

#[derive(Default)]
pub struct Sent {
    /// Square roots, so that soft sounds keep their detail.
    roots: VecDeque<i8>,
    /// When the device will have played it all.
    end: Micros,
    now: Micros,
    /// A downlink that models its player knows when the next frame will be heard.
    pub next_at: Micros,
}

impl Sent {
    /// A device plays what it gets in order, so audio sent ahead of time is placed behind the rest.
    pub fn push(&mut self, pcm: &[u8]) {
        let (now, heard_at) = (self.now, self.now.max(self.next_at));
        if self.roots.is_empty() {
            self.end = heard_at - heard_at % TICK;
        }
        let gap = if heard_at > self.end + SLACK { ((heard_at - self.end) / TICK) as usize } else { 0 };
        let start = self.end - self.roots.len() as Micros * TICK;
        let stale = (now.saturating_sub(start + KEPT) / TICK) as usize;
        self.roots.drain(..stale.min(self.roots.len()));
        let added = gap + quarters(pcm).len();
        self.roots.reserve_exact(added);
        self.roots.extend(std::iter::repeat_n(0, gap));
        let mut roots = [0; 64];
        for piece in pcm.chunks(8 * roots.len()) {
            for (root, sum) in roots.iter_mut().zip(quarters(piece)) {
                // Adding 1.5 * 2^23 leaves the rounded value in the low bits, and unlike a cast it vectorises.
                *root = ((sum.abs().sqrt() * SCALE).copysign(sum) + 12_582_912.0).to_bits() as i8;
            }
            self.roots.extend(&roots[..piece.len() / 8]);
        }
        self.end += added as Micros * TICK;
    }

    /// Whether a microphone may hear any of it at `moment`.
    pub fn echoes_at(&self, moment: Micros) -> bool {
        !self.roots.is_empty() && moment < self.end + REACH
    }

    /// Sets the time of what is pushed next. Once no echo can come, the memory is given back.
    pub fn advance(&mut self, now: Micros) {
        self.now = now;
        if now > self.end + KEPT {
            self.roots = VecDeque::new();
        }
    }

    /// The `quarters` that end at `moment`, with zeros where nothing played.
    pub fn window<const N: usize>(&self, moment: Micros) -> [f32; N] {
        let past_last = (moment / TICK) as i64 - (self.end / TICK) as i64 + self.roots.len() as i64;
        std::array::from_fn(|n| {
            let index = usize::try_from(past_last - (N - n) as i64).ok();
            let root = index.and_then(|index| self.roots.get(index)).map_or(0.0, |&x| f32::from(x) / SCALE);
            root * root.abs()
        })
    }
}
