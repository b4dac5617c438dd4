//! The provider's side of the standard call, as a timetable.
//!
//! Each cycle is 2 s of user speech, a reply sent at four times real time, and 3 s of quiet after it
//! has played. Every fourth reply is interrupted two fifths through, by speech that gets no answer.

use std::ops::{Range, RangeInclusive};

use crate::{MS, Ns, SECOND};

/// The step that completes an utterance. Step 0 starts it, and those between are its deltas.
pub const COMPLETED: u8 = 5;
const WORD: Ns = 400 * MS;
const CHUNK_MS: u32 = 200;
const RAGGED_CHUNK_MS: RangeInclusive<u32> = 40..=400;
const SPEED: Ns = 4;
/// How long after its nominal end a reply must have been heard in full.
const GRACE: Ns = 2 * SECOND;
/// What a cycle lasts beyond its reply.
const PAUSE: Ns = 5 * SECOND;
/// The calls' first replies are spread over one cycle, or over this if that is longer.
const SPREAD: Ns = 10 * SECOND;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Ask(u8),
    /// These milliseconds of the reply.
    Chunk(Range<u32>),
    Done,
    Interrupt(u8),
    Verdict,
}

pub struct Script {
    pub step: Step,
    pub cycle: usize,
    call: usize,
    reply_at: Ns,
    reply_ms: u32,
    ragged: Option<fastrand::Rng>,
}

impl Script {
    /// The script of one of `calls`. It may be part-way through its first utterance at `now`.
    pub fn new(call: usize, calls: usize, reply_ms: u32, ragged: bool, now: Ns) -> Self {
        let wait = SPREAD.min(Ns::from(reply_ms) * MS + PAUSE) * call as Ns / calls as Ns;
        let step = Step::Ask(COMPLETED - (wait / WORD).min(COMPLETED.into()) as u8);
        let ragged = ragged.then(|| fastrand::Rng::with_seed(call as u64));
        Self { step, cycle: 0, call, reply_at: now + wait, reply_ms, ragged }
    }

    /// 0 to 100 ms, evenly spread by an irrational `stride`, so as never to lock onto the server's grid.
    fn dither(&self, stride: f64) -> Ns {
        (((self.call + 7 * self.cycle + 1) as f64 * stride).fract() * 100.0 * MS as f64) as Ns
    }

    /// The user has the floor, from a second before the first word is recognised until the last is.
    pub fn is_asking(&self) -> bool {
        matches!(self.step, Step::Ask(..COMPLETED))
    }

    pub fn due(&self) -> Ns {
        let reply = Ns::from(self.reply_ms) * MS;
        let offset = match &self.step {
            Step::Ask(step) => -Ns::from(COMPLETED - step) * WORD,
            Step::Chunk(ms) => Ns::from(ms.start) * MS / SPEED,
            Step::Done => reply / SPEED,
            Step::Interrupt(step) => reply * 2 / 5 + Ns::from(*step) * WORD + self.dither(0.414_213_562_4),
            Step::Verdict => reply + GRACE,
        };
        self.reply_at + self.dither(0.618_033_988_7) + offset
    }

    fn chunk(&mut self, from: u32) -> Step {
        let length = self.ragged.as_mut().map_or(CHUNK_MS, |random| random.u32(RAGGED_CHUNK_MS));
        Step::Chunk(from..self.reply_ms.min(from + length))
    }

    pub fn advance(&mut self) {
        self.step = match self.step {
            Step::Ask(COMPLETED) => self.chunk(0),
            Step::Ask(step) => Step::Ask(step + 1),
            Step::Chunk(Range { end, .. }) if end < self.reply_ms => self.chunk(end),
            Step::Chunk(_) => Step::Done,
            Step::Done if (self.call + self.cycle) % 4 == 3 => Step::Interrupt(0),
            Step::Done | Step::Interrupt(COMPLETED) => Step::Verdict,
            Step::Interrupt(step) => Step::Interrupt(step + 1),
            Step::Verdict => {
                self.cycle += 1;
                self.reply_at += Ns::from(self.reply_ms) * MS + PAUSE;
                Step::Ask(0)
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_runs_forward_and_every_reply_is_sent_whole() {
        for (reply_ms, ragged) in [(1000, false), (5000, false), (5000, true), (60_000, true)] {
            for call in 0..20 {
                let mut script = Script::new(call, 20, reply_ms, ragged, 0);
                let (mut now, mut sent, mut interruptions) = (0, 0, 0);
                while script.cycle < 8 {
                    assert!(script.due() >= now, "{:?} of call {call} is out of order", script.step);
                    now = script.due();
                    match &script.step {
                        Step::Chunk(ms) => sent += ms.end - ms.start,
                        step => interruptions += u32::from(*step == Step::Interrupt(0)),
                    }
                    script.advance();
                }
                assert_eq!((sent, interruptions), (8 * reply_ms, 2));
            }
        }
    }
}
