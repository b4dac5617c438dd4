//! The microphone's gate: which of a device's audio reaches the engine.

use crate::ring::Ring;
use crate::vad::{Change, Detector, PRE_ROLL_MS};
use crate::{BYTES_PER_MS, MS, Micros, NEVER};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Closed,
    Open,
    /// Opens for one utterance, from just before its first syllable until this many ms of silence.
    Utterance(u32),
    /// Opens just before the first syllable of any speech, and stays open.
    Speech,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Item<'a> {
    /// Whole samples.
    Audio(&'a [u8]),
    SpeechStarted,
    SpeechEnded,
    /// `Gate::Speech` has opened.
    Woke,
}

/// Audio is judged in steps of 20 ms, so that a gate moves at the same place however it was framed.
const STEP_BYTES: usize = 20 * BYTES_PER_MS;
/// `Gate::Speech` never waits for an end, so any length of silence serves.
const ANY_SILENCE_MS: u32 = 700;

struct Watch {
    detector: Detector,
    silence_ms: u32,
    pre_roll: Ring,
}

pub struct Mic {
    gate: Gate,
    half: Option<u8>,
    watch: Option<Box<Watch>>,
    /// When an utterance ends if the device sends nothing more.
    deadline: Micros,
}

impl Default for Mic {
    fn default() -> Self {
        Self { gate: Gate::Closed, half: None, watch: None, deadline: NEVER }
    }
}

impl Mic {
    /// Starts afresh behind `gate`. What was learnt of the room's noise is kept.
    pub fn set(&mut self, gate: Gate) {
        (self.gate, self.deadline) = (gate, NEVER);
        let silence_ms = match gate {
            Gate::Closed | Gate::Open => return,
            Gate::Utterance(silence_ms) => silence_ms,
            Gate::Speech => ANY_SILENCE_MS,
        };
        match &mut self.watch {
            Some(watch) if watch.silence_ms == silence_ms => {
                watch.detector.reset();
                watch.pre_roll.clear();
            }
            other => {
                let pre_roll = Ring::new(PRE_ROLL_MS as usize * BYTES_PER_MS + STEP_BYTES);
                *other = Some(Box::new(Watch { detector: Detector::new(silence_ms), silence_ms, pre_roll }));
            }
        }
    }

    /// A new recording begins, so half a sample of the last one is void.
    pub fn realign(&mut self) {
        self.half = None;
    }

    pub fn deadline(&self) -> Micros {
        self.deadline
    }

    /// Takes audio cut anywhere, even inside a sample.
    pub fn push(&mut self, now: Micros, pcm: &[u8], mut sink: impl FnMut(Item<'_>)) {
        let joined;
        let pcm = match self.half {
            Some(low) => {
                joined = [&[low], pcm].concat();
                &joined
            }
            None => pcm,
        };
        let (mut pcm, half) = pcm.split_at(pcm.len() & !1);
        self.half = half.first().copied();
        while !pcm.is_empty() {
            match self.gate {
                Gate::Closed => return,
                Gate::Open => return sink(Item::Audio(pcm)),
                Gate::Utterance(_) | Gate::Speech => {
                    let step;
                    (step, pcm) = pcm.split_at(pcm.len().min(STEP_BYTES));
                    self.judge(now, step, &mut sink);
                }
            }
        }
    }

    /// Ends an utterance whose device has stopped sending: a gap counts as no sound.
    pub fn poll(&mut self, now: Micros, mut sink: impl FnMut(Item<'_>)) {
        if now >= self.deadline {
            self.set(Gate::Closed);
            sink(Item::SpeechEnded);
        }
    }

    fn judge(&mut self, now: Micros, pcm: &[u8], sink: &mut impl FnMut(Item<'_>)) {
        let watch = self.watch.as_mut().expect("set() makes the watch of a gate that listens");
        let mut samples = [0i16; STEP_BYTES / 2];
        bytemuck::cast_slice_mut(&mut samples)[..pcm.len()].copy_from_slice(pcm);
        let (mut started, mut ended) = (false, false);
        watch.detector.feed(&samples[..pcm.len() / 2], |change| match change {
            Change::Start(_) => started = true,
            Change::End(_) => ended = true,
        });
        if !watch.detector.speaking() && !ended {
            return watch.pre_roll.push(pcm);
        }
        if started {
            sink(if self.gate == Gate::Speech { Item::Woke } else { Item::SpeechStarted });
            watch.pre_roll.pop(usize::MAX, |held| sink(Item::Audio(held)));
        }
        sink(Item::Audio(pcm));
        self.deadline = now + Micros::from(watch.silence_ms) * MS + crate::uplink::GAP;
        if self.gate == Gate::Speech {
            self.set(Gate::Open);
        } else if ended {
            self.set(Gate::Closed);
            sink(Item::SpeechEnded);
        }
    }
}
