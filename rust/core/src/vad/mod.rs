//! Voice detection on 16 kHz audio.
//!
//! A gate follows the noise floor and passes the frames that rise above it. Those are searched for
//! the moving harmonics of a voice. An utterance starts at a vowel, and its edges are then widened to
//! the consonants around it.

mod floor;
mod gate;
mod voicing;

use gate::{Gate, Level};
use voicing::Voicing;

use crate::RATE;

/// Audio to keep from before the moment that [`Change::Start`] is reported, in ms. The reported
/// onset always lies inside it.
pub const PRE_ROLL_MS: u32 = 500;

/// Samples in a frame: 16 ms.
const FRAME: usize = 256;
const SAMPLES_PER_MS: u64 = RATE as u64 / 1000;

/// Evidence that starts an utterance.
const START: f32 = 0.6;
/// Evidence that keeps one going.
const KEEP: f32 = 0.15;
/// Frames that the gate must stay open before a start. Until the window has filled and moved on by
/// two frames, a tone that has just switched on looks as lively as a voice.
const SETTLE_FRAMES: u32 = 6;
/// With the gate shut, the noise spectrum is studied once in this many frames.
const LEARN_FRAMES: u64 = 8;
/// The most that consonants add before or after a vowel, in samples: 256 ms, as in "str" or "sts".
const CONSONANTS: u64 = 16 * FRAME as u64;
/// The longest silence inside a word, in samples: 96 ms, the closure of a "t" or a "p".
const CLOSURE: u64 = 6 * FRAME as u64;

/// A change of state, with its place in samples since the detector was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The estimated onset of speech.
    Start(u64),
    /// The end of the last speech.
    End(u64),
}

/// Finds the utterances in one stream. Results do not depend on how the audio is cut up.
pub struct Detector {
    /// Samples without speech that end an utterance.
    silence: u64,
    pending: [i16; FRAME],
    filled: usize,
    /// Samples in all whole frames so far. The positions below count the same way.
    now: u64,
    gate: Gate,
    /// Made at the first audible frame.
    voicing: Option<Box<Voicing>>,
    open_frames: u32,
    /// The latest stretch of loud frames.
    sound_start: u64,
    sound_end: u64,
    vowel_end: u64,
    /// The end of the last speech, or the last reset. No onset is placed before it.
    speech_end: u64,
    speaking: bool,
}

impl Detector {
    /// An utterance ends after `silence_ms` without speech.
    pub fn new(silence_ms: u32) -> Self {
        Self {
            silence: (u64::from(silence_ms) * SAMPLES_PER_MS).max(1),
            pending: [0; FRAME],
            filled: 0,
            now: 0,
            gate: Gate::new(),
            voicing: None,
            open_frames: 0,
            sound_start: 0,
            sound_end: 0,
            vowel_end: 0,
            speech_end: 0,
            speaking: false,
        }
    }

    pub fn feed(&mut self, mut pcm: &[i16], mut sink: impl FnMut(Change)) {
        while !pcm.is_empty() {
            let (head, rest) = pcm.split_at(pcm.len().min(FRAME - self.filled));
            self.pending[self.filled..][..head.len()].copy_from_slice(head);
            self.filled = (self.filled + head.len()) % FRAME;
            pcm = rest;
            if self.filled == 0
                && let Some(change) = self.step()
            {
                sink(change);
            }
        }
    }

    pub fn speaking(&self) -> bool {
        self.speaking
    }

    /// How long ago speech was last heard, or 0 outside an utterance.
    pub fn quiet_ms(&self) -> u32 {
        if self.speaking { ((self.now - self.speech_end) / SAMPLES_PER_MS) as u32 } else { 0 }
    }

    /// Ends any utterance unreported. The noise floor and the sample count are kept.
    pub fn reset(&mut self) {
        self.speaking = false;
        self.speech_end = self.now + self.filled as u64;
        self.shut();
    }

    /// Judges the frame in `pending`.
    fn step(&mut self) -> Option<Change> {
        let frame_start = self.now;
        self.now += FRAME as u64;
        let level = self.gate.measure(&self.pending);
        if level.loud {
            if self.sound_end == 0 || frame_start - self.sound_end > CLOSURE {
                self.sound_start = frame_start;
            }
            self.sound_end = self.now;
        }
        let evidence = self.evidence(level);

        if !self.speaking {
            if evidence < START || self.open_frames < SETTLE_FRAMES {
                return None;
            }
            let vowel_start = self.now - u64::from(SETTLE_FRAMES) * FRAME as u64;
            let heard = if self.sound_end + CLOSURE >= vowel_start { self.sound_start } else { vowel_start };
            let onset = heard.clamp(vowel_start.saturating_sub(CONSONANTS), vowel_start).max(self.speech_end);
            (self.speaking, self.vowel_end, self.speech_end) = (true, self.now, self.now);
            return Some(Change::Start(onset));
        }
        if evidence >= KEEP {
            (self.vowel_end, self.speech_end) = (self.now, self.now);
        } else if level.loud && self.now - self.vowel_end <= CONSONANTS {
            self.speech_end = self.now;
        }
        self.speaking = self.now - self.speech_end < self.silence;
        (!self.speaking).then_some(Change::End(self.speech_end))
    }

    fn evidence(&mut self, level: Level) -> f32 {
        if level.audible {
            self.voicing.get_or_insert_with(|| Box::new(Voicing::new()));
        }
        let Some(voicing) = &mut self.voicing else { return 0.0 };
        voicing.push(&self.pending);
        if level.open {
            self.open_frames = self.open_frames.saturating_add(1);
            return voicing.evidence();
        }
        if level.audible && self.now.is_multiple_of(LEARN_FRAMES * FRAME as u64) {
            voicing.learn();
        }
        self.shut();
        0.0
    }

    fn shut(&mut self) {
        if std::mem::take(&mut self.open_frames) > 0
            && let Some(voicing) = &mut self.voicing
        {
            voicing.forget();
        }
    }
}
