//! Voice detection on 16 kHz audio.
//!
//! A gate follows the noise floor and passes the frames that rise above it. Those are searched for
//! the moving harmonics of a voice. An utterance starts at a vowel, and its edges are then widened to
//! the consonants around it.

mod fft;
mod gate;
#[cfg(test)]
mod tests;
mod voicing;

use gate::{Gate, Level};
pub(crate) use voicing::{BINS, Spectrum, WINDOW, dot, magnitudes};
use voicing::{Verdict, Voicing};

use crate::RATE;

/// Audio to keep from before the moment that [`Change::Start`] is reported, in ms. The reported
/// onset always lies inside it.
pub const PRE_ROLL_MS: u32 = 500;

/// Samples in a frame: 16 ms.
pub(crate) const FRAME: usize = 256;
const SAMPLES_PER_MS: u64 = RATE as u64 / 1000;

/// Evidence that starts an utterance.
const START: f32 = 0.25;
/// The evidence that a wary start needs over several frames, and the share that each frame keeps of it.
/// A vowel has it within a frame or two of `START`; the grunt of a cough, or a ringing knock, seldom does.
const WARY_TOTAL: f32 = 1.0;
const TOTAL_MEMORY: f32 = 0.78;
/// Evidence that takes one up again after a pause.
const RESUME: f32 = 0.13;
/// Evidence that keeps one going from syllable to syllable.
const KEEP: f32 = 0.081;
/// Frames that the gate must stay open before a start. Until the window has filled and moved on by
/// two frames, a tone that has just switched on looks as lively as a voice.
const SETTLE_FRAMES: u32 = 6;
/// The most that consonants add before a vowel, in samples: 256 ms, as in "str".
const CONSONANTS: u64 = 16 * FRAME as u64;
/// The most that they add after the last vowel, where they are drawn out: 416 ms, as in "France".
const TAIL: u64 = 26 * FRAME as u64;
/// The longest silence inside a word, in samples: 96 ms, the closure of a "t" or a "p".
const CLOSURE: u64 = 6 * FRAME as u64;
/// The longest lapse of pitch in a held vowel, in samples.
const HOLD_GAP: u64 = 3 * FRAME as u64;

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
    /// Made when the gate first opens.
    voicing: Option<Box<Voicing>>,
    open_frames: u32,
    /// The evidence of the last few frames, and how much of that a start needs.
    total: f32,
    least_total: f32,
    /// The latest stretch of loud frames.
    sound_start: u64,
    sound_end: u64,
    vowel_end: u64,
    /// The end of the last speech, or the last reset. No onset is placed before it.
    speech_end: u64,
    speaking: bool,
}

impl Detector {
    /// An utterance ends after `silence_ms` without speech, or up to 256 ms later if another sound is
    /// being judged just then.
    pub fn new(silence_ms: u32) -> Self {
        Self {
            silence: (u64::from(silence_ms) * SAMPLES_PER_MS).max(1),
            pending: [0; FRAME],
            filled: 0,
            now: 0,
            gate: Gate::default(),
            voicing: None,
            open_frames: 0,
            total: 0.0,
            least_total: 0.0,
            sound_start: 0,
            sound_end: 0,
            vowel_end: 0,
            speech_end: 0,
            speaking: false,
        }
    }

    /// For where a false start costs more than a late one. If the stream may open `in_noise`, and not
    /// in a word, the floor is taken from its first frame on.
    pub(crate) fn wary(silence_ms: u32, in_noise: bool) -> Self {
        let gate = if in_noise { Gate::in_noise() } else { Gate::default() };
        Self { gate, least_total: WARY_TOTAL, ..Self::new(silence_ms) }
    }

    pub fn feed(&mut self, mut pcm: &[i16], mut sink: impl FnMut(Change)) {
        while !pcm.is_empty() {
            let (head, rest) = pcm.split_at(pcm.len().min(FRAME - self.filled));
            self.pending[self.filled..][..head.len()].copy_from_slice(head);
            self.filled = (self.filled + head.len()) % FRAME;
            pcm = rest;
            if self.filled == 0
                && let Some(change) = self.judge(&{ self.pending }, |_| false)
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

    /// A sound is above the noise, and may yet prove to be a voice.
    pub(crate) fn is_weighing(&self) -> bool {
        self.open_frames > 0
    }

    /// How long ago there was speech, or any sound well above the noise.
    pub(crate) fn still_ms(&self) -> u64 {
        self.now.saturating_sub(self.sound_end.max(self.speech_end)) / SAMPLES_PER_MS
    }

    /// Judges one frame. A sound counts as none if `is_echo`, which is told the noise's share of it.
    pub(crate) fn judge(
        &mut self,
        frame: &[i16; FRAME],
        is_echo: impl FnOnce(f32) -> bool,
    ) -> Option<Change> {
        let frame_start = self.now;
        self.now += FRAME as u64;
        let mut level = self.gate.measure(frame, self.speaking);
        if (level.open || level.loud) && is_echo(level.noise) {
            level = Level::default();
        }
        if level.loud {
            if self.sound_end == 0 || frame_start - self.sound_end > CLOSURE {
                self.sound_start = frame_start;
            }
            self.sound_end = self.now;
        }
        let verdict = self.listen(frame, level);
        if self.speaking { self.follow(level, verdict) } else { self.await_start(verdict) }
    }

    fn await_start(&mut self, verdict: Verdict) -> Option<Change> {
        self.total = if self.open_frames == 0 { 0.0 } else { self.total * TOTAL_MEMORY + verdict.evidence };
        if verdict.evidence < START || self.open_frames < SETTLE_FRAMES || self.total < self.least_total {
            return None;
        }
        let vowel = self.now - u64::from(SETTLE_FRAMES) * FRAME as u64;
        let sound = if self.sound_end + CLOSURE >= vowel { self.sound_start } else { vowel };
        let onset = sound.clamp(vowel.saturating_sub(CONSONANTS), vowel).max(self.speech_end);
        (self.speaking, self.vowel_end, self.speech_end) = (true, self.now, self.now);
        Some(Change::Start(onset))
    }

    fn follow(&mut self, level: Level, verdict: Verdict) -> Option<Change> {
        let since_vowel = self.now - self.vowel_end;
        let mid_word = since_vowel <= CONSONANTS;
        let settled = self.open_frames >= SETTLE_FRAMES;
        // A drawn-out "uhh" stands as still as a hum, but it grows out of a vowel.
        let held = verdict.pitched && settled && since_vowel <= HOLD_GAP;
        // After a pause a sound must prove itself again, or typing could hold a turn open for ever.
        let vowel = if mid_word { verdict.evidence >= KEEP } else { settled && verdict.evidence >= RESUME };
        if vowel || held {
            (self.vowel_end, self.speech_end) = (self.now, self.now);
        } else if level.loud && since_vowel <= TAIL {
            self.speech_end = self.now;
        }
        // A sound heard as the silence runs out may be the start of a word: wait for its vowel.
        let sounding = self.sound_end > self.speech_end && self.now - self.sound_end <= CLOSURE;
        let grace = if sounding { CONSONANTS } else { 0 };
        self.speaking = self.now - self.speech_end < self.silence + grace;
        (!self.speaking).then_some(Change::End(self.speech_end))
    }

    fn listen(&mut self, frame: &[i16; FRAME], level: Level) -> Verdict {
        if level.open {
            self.open_frames = self.open_frames.saturating_add(1);
            self.voicing.get_or_insert_with(|| Box::new(Voicing::new()));
        } else {
            self.shut();
        }
        let Some(voicing) = &mut self.voicing else { return Verdict::default() };
        voicing.push(frame);
        if level.open { voicing.judge() } else { Verdict::default() }
    }

    fn shut(&mut self) {
        if std::mem::take(&mut self.open_frames) > 0
            && let Some(voicing) = &mut self.voicing
        {
            voicing.forget();
        }
    }
}
