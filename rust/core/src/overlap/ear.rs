//! Finds a voice in a microphone that may also hear the reply. It exists only while there is sound.

use super::FRAME_TIME;
use super::echo::Echo;
use super::sent::Sent;
use crate::ring::Ring;
use crate::vad::{Change, Detector, FRAME, PRE_ROLL_MS};
use crate::{BYTES_PER_MS, MS, Micros};

/// The silence that ends an utterance. Longer than a breath between two phrases.
pub const SILENCE: Micros = 500 * MS;
/// Audio before an onset that is given out with it, for a soft first consonant. More would be echo.
const LEAD_IN: Micros = 100 * MS;
/// How long a voice that began over a reply is given out after each of its sounds, in ms. What follows
/// is the last of the echo, or noise whose level the listener has had no chance to learn.
const HANGOVER_MS: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Voice {
    pub onset: Micros,
    /// When it was last heard.
    pub latest: Micros,
}

pub struct Ear {
    detector: Detector,
    /// Made when a sound first meets a reply.
    echo: Option<Box<Echo>>,
    frame: [i16; FRAME],
    /// Bytes of `frame` that are filled.
    filled: usize,
    frames: u64,
    /// The latest audio that was given out as zeros.
    withheld: Ring,
    /// The utterance under way, or the last, began while audio was withheld.
    overlapping: bool,
    /// The utterance under way.
    pub voice: Option<Voice>,
    /// When the microphone was last above the level of a quiet one.
    pub loud_at: Micros,
}

impl Ear {
    /// Unless it comes `after_quiet`, the first sound may be the room's steady noise.
    pub fn new(after_quiet: bool) -> Self {
        Self {
            detector: Detector::wary((SILENCE / MS) as u32, !after_quiet),
            echo: None,
            frame: [0; FRAME],
            filled: 0,
            frames: 0,
            withheld: Ring::new(PRE_ROLL_MS as usize * BYTES_PER_MS),
            overlapping: false,
            voice: None,
            loud_at: 0,
        }
    }

    /// Takes whole samples that end at `end`. `clean` gets them with zeros for whatever may be echo,
    /// and at the start of a voice, the beginning that it missed.
    pub fn feed(&mut self, end: Micros, mut pcm: &[u8], sent: &Sent, mut clean: Option<impl FnMut(&[u8])>) {
        while !pcm.is_empty() {
            let piece;
            (piece, pcm) = pcm.split_at(pcm.len().min(2 * FRAME - self.filled));
            bytemuck::cast_slice_mut(&mut self.frame)[self.filled..][..piece.len()].copy_from_slice(piece);
            self.filled = (self.filled + piece.len()) % (2 * FRAME);
            let moment = end.saturating_sub(super::duration(pcm));
            if self.filled == 0 {
                self.judge(moment, sent);
            }
            if let Some(clean) = &mut clean {
                self.give(moment, piece, sent, clean);
            }
        }
    }

    /// The device has stopped sending in the middle of an utterance.
    pub fn give_up(&mut self) {
        self.voice = None;
        self.detector.reset();
    }

    fn judge(&mut self, moment: Micros, sent: &Sent) {
        self.frames += 1;
        let mut echo = sent.echoes_at(moment).then(|| self.echo.get_or_insert_with(|| Box::new(Echo::new())));
        if let Some(echo) = &mut echo {
            echo.push(&self.frame);
        }
        let is_echo = |noise| echo.is_some_and(|echo| echo.explains(sent, moment, noise));
        match self.detector.judge(&self.frame, is_echo) {
            Some(Change::Start(sample)) => {
                let onset = moment.saturating_sub((self.frames - sample / FRAME as u64) * FRAME_TIME);
                self.voice = Some(Voice { onset, latest: moment });
                self.overlapping = !self.withheld.is_empty();
            }
            Some(Change::End(_)) => self.voice = None,
            None => {}
        }
        if let Some(voice) = self.voice.as_mut().filter(|_| self.detector.quiet_ms() == 0) {
            voice.latest = moment;
        }
    }

    fn give(&mut self, moment: Micros, piece: &[u8], sent: &Sent, clean: &mut impl FnMut(&[u8])) {
        let undecided = !self.withheld.is_empty() && self.detector.is_weighing();
        if let Some(voice) = self.voice {
            let wanted = ((moment + LEAD_IN).saturating_sub(voice.onset) / MS) as usize * BYTES_PER_MS;
            self.withheld.pop(self.withheld.len().saturating_sub(wanted), |_| ());
            self.withheld.pop(usize::MAX, &mut *clean);
            if self.overlapping && self.detector.still_ms() > HANGOVER_MS {
                return super::zeros(piece, clean);
            }
        } else if sent.echoes_at(moment) || undecided {
            self.withheld.push(piece);
            return super::zeros(piece, clean);
        }
        self.withheld.clear();
        clean(piece);
    }
}
