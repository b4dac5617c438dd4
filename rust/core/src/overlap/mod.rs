//! Interruption at the gateway: what becomes of a reply when the user talks over it.
//!
//! | While | If | Then |
//! |---|---|---|
//! | a reply plays, or is about to | a voice is heard | it pauses |
//! | paused | the engine confirms an utterance | the call retires it |
//! | paused | the voice is still heard after `PATIENCE` | it is to be retired, whatever the engine thinks |
//! | paused | the voice has stopped, and `PATIENCE` has passed since its onset or the engine has had its say | it resumes |

mod ear;
mod echo;
mod sent;

use ear::{Ear, SILENCE, Voice};
pub use sent::Sent;

use crate::vad::FRAME;
use crate::{BYTES_PER_MS, MS, Micros, NEVER, RATE};

/// How long a pause waits to be confirmed, and how long a voice must last to need no confirming.
const PATIENCE: Micros = 1500 * MS;
/// A voice not heard for this long has stopped. Longer than the gap between two words.
const STOPPED: Micros = 250 * MS;
/// The peak under which a microphone is quiet and is not analysed: -40 dBFS, 5 dB under the softest
/// speech that the detector serves.
const QUIET: i16 = 328;
/// Quiet for this long, a microphone gives back the memory of its analysis.
const LINGER: Micros = 2000 * MS;
/// How much later than its samples' count says a microphone frame may come, and still be placed by that count.
const JITTER: Micros = 60 * MS;
/// The count makes up one part in this many of its lag with each frame. Left to lag, after a gap or from a
/// slow device clock, it would put a near echo before the reply that made it.
const CATCH_UP: Micros = 32;
const FRAME_TIME: Micros = FRAME as Micros * 1000 * MS / RATE as Micros;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Pause,
    /// The voice has outlasted the pause: retire every reply.
    Yield,
    /// The voice has stopped. Whatever is left plays on.
    Resume,
}

#[derive(Default)]
pub struct Overlap {
    ear: Option<Box<Ear>>,
    /// When the microphone's latest sample was taken.
    heard_until: Micros,
    /// The latest voice, while the reply is paused for it.
    pause: Option<Voice>,
    /// The engine has had its say about any voice that began before this.
    settled: Micros,
    /// When a voice was last heard with no reply to overlap.
    idle_at: Micros,
}

impl Overlap {
    /// Takes whole samples of the microphone. `clean` gets them without the reply's echo.
    pub fn hear(&mut self, now: Micros, pcm: &[u8], sent: &Sent, clean: Option<impl FnMut(&[u8])>) {
        let after_quiet = self.heard_until > 0;
        let lag =
            if after_quiet { now.saturating_sub(self.heard_until + duration(pcm)).min(JITTER) } else { 0 };
        self.heard_until = now - (lag - lag / CATCH_UP);
        if is_loud(pcm) {
            self.ear.get_or_insert_with(|| Box::new(Ear::new(after_quiet))).loud_at = now;
        }
        self.ear.take_if(|ear| now > ear.loud_at + LINGER);
        match (&mut self.ear, clean) {
            (Some(ear), clean) => ear.feed(self.heard_until, pcm, sent, clean),
            (None, Some(mut clean)) if sent.echoes_at(now) => zeros(pcm, &mut clean),
            (None, Some(mut clean)) => clean(pcm),
            (None, None) => {}
        }
    }

    /// The engine has confirmed the latest voice, or dismissed it. Nothing more is to be waited for.
    pub fn settle(&mut self, now: Micros) {
        self.settled = now;
    }

    pub fn deadline(&self) -> Micros {
        self.pause.map_or(NEVER, |voice| {
            let verdict = if voice.onset < self.settled { 0 } else { voice.onset + PATIENCE };
            verdict.max(voice.latest + STOPPED)
        })
    }

    /// What to do now. `replying` says whether a reply is playing, paused or ready to play.
    pub fn poll(&mut self, now: Micros, replying: impl FnOnce() -> bool) -> Option<Step> {
        let voice = self.ear.as_mut().and_then(|ear| {
            if ear.voice.is_some() && now > self.heard_until + SILENCE {
                ear.give_up();
            }
            ear.voice.filter(|voice| now < voice.latest + STOPPED)
        });
        if let Some(voice) = voice {
            if !replying() {
                self.idle_at = now;
                self.pause = self.pause.and(Some(voice));
                return None;
            }
            let outlasts = voice.latest >= voice.onset.max(self.idle_at) + PATIENCE;
            return self.pause.replace(voice).map_or(Some(Step::Pause), |_| outlasts.then_some(Step::Yield));
        }
        (now >= self.deadline()).then(|| {
            self.pause = None;
            Step::Resume
        })
    }
}

fn duration(pcm: &[u8]) -> Micros {
    pcm.len() as Micros * MS / BYTES_PER_MS as Micros
}

fn is_loud(pcm: &[u8]) -> bool {
    let samples = pcm.as_chunks().0.iter().map(|&pair| i16::from_le_bytes(pair));
    let (low, high) = samples.fold((0, 0), |(low, high), x| (x.min(low), x.max(high)));
    low < -QUIET || high > QUIET
}

/// Gives as many zeros as `pcm` is long.
fn zeros(pcm: &[u8], sink: &mut impl FnMut(&[u8])) {
    pcm.chunks(2 * FRAME).for_each(|piece| sink(&[0; 2 * FRAME][..piece.len()]));
}
