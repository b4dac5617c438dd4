//! When playout's frames go out.

use std::ops::RangeInclusive;

use crate::playout::{Item, Playout, Short};
use crate::{BYTES_PER_MS, MS, Micros};

pub const FRAME_MS: RangeInclusive<u32> = 20..=100;
/// The most audio sent at once after a stall. Devices play all they get, so a burst is lasting delay.
const MAX_BURST: Micros = 200 * MS;

/// Frames on a grid of absolute deadlines: a late wake-up never moves the next one.
pub struct Pacer {
    period: Micros,
    due: Micros,
}

impl Pacer {
    pub fn new(frame_ms: u32, first: Micros) -> Self {
        assert!(FRAME_MS.contains(&frame_ms), "callers check the frame length");
        Self { period: Micros::from(frame_ms) * MS, due: first }
    }

    pub fn deadline(&self) -> Micros {
        self.due
    }

    pub fn frame_bytes(&self) -> usize {
        (self.period / MS) as usize * BYTES_PER_MS
    }

    /// Gives every frame that is due, speech or silence.
    pub fn poll<M>(
        &mut self,
        now: Micros,
        playout: &mut Playout<M>,
        frame: &mut Vec<u8>,
        mut sink: impl FnMut(Item<'_, M>),
    ) {
        for _ in 0..self.advance(now).min(MAX_BURST / self.period) {
            playout.pull(self.frame_bytes(), Short::Pad, frame, &mut sink);
        }
    }

    /// Moves past the deadlines up to `now`, and counts them. Playout does not move.
    pub fn advance(&mut self, now: Micros) -> u64 {
        let ticks = now.checked_sub(self.due).map_or(0, |late| late / self.period + 1);
        self.due += ticks * self.period;
        ticks
    }
}
