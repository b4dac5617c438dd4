//! Tells the reply's echo from any other sound.
//!
//! The microphone's spectrum is fitted with the reply's, at every delay within reach. If at some delay
//! little is left over for several frames running, the sound is echo. Only magnitudes are compared, so
//! a codec or a room does not spoil the fit, and there is nothing to converge: the first word is
//! judged as well as the last.

use std::array::from_fn;
use std::f32::consts::PI;
use std::sync::LazyLock;

use multiversion::multiversion;

use super::FRAME_TIME;
use super::sent::{REACH, Sent, quarters};
use crate::Micros;
use crate::vad::{BINS, FRAME, Spectrum, WINDOW, dot, magnitudes};

const DELAYS: usize = (REACH / FRAME_TIME) as usize;

// These were fitted together on synthetic rooms; `docs/interruption.md` gives the method.
/// The loudest echo, in amplitude: 10 dB down.
const MAX_GAIN: f32 = 0.3;
/// How far a room may lift one frequency above the fitted gain: 3 dB.
const COLOURING: f32 = 1.42;
/// The amplitude that reverberation keeps from one frame to the next.
const RING: f32 = 0.47;
/// Share of the past that a frame keeps in the fitted gain. A room's gain holds still; a voice's does not.
const GAIN_MEMORY: f32 = 0.8;
/// Share of a new frame in the misfit.
const SMOOTHING: f32 = 0.55;
/// The misfit under which a sound is echo.
const MAX_MISFIT: f32 = 0.27;
/// One frame that leaves this part of `MAX_MISFIT` is echo, whatever came before.
const SURE_SHARE: f32 = 0.1;
/// How much of the steady noise is excused from the misfit.
const NOISE_WEIGHT: f32 = 0.8;

/// A vowel's band, 0.3 to 1.7 kHz, where the gate measures the noise.
static BAND: LazyLock<Spectrum> = LazyLock::new(|| from_fn(|bin| (PI * bin as f32 / BINS as f32).sin()));

/// How the reply at one delay has lately matched the microphone.
#[derive(Clone, Copy, Default)]
struct Fit {
    /// The sums whose ratio is the gain of least squares.
    shared: f32,
    power: f32,
    /// The share of the sound that is left unexplained.
    misfit: f32,
}

pub struct Echo {
    microphone: [f32; WINDOW],
    /// The reply's spectra with their reverberation, each at its frame's number modulo `DELAYS`.
    reply: [Spectrum; DELAYS],
    powers: [f32; DELAYS],
    /// The number of the newest of them.
    newest: u64,
    fits: [Fit; DELAYS],
}

impl Echo {
    pub fn new() -> Self {
        Self {
            microphone: [0.0; WINDOW],
            reply: [[0.0; BINS]; DELAYS],
            powers: [0.0; DELAYS],
            newest: 0,
            fits: [Fit::default(); DELAYS],
        }
    }

    pub fn push(&mut self, frame: &[i16; FRAME]) {
        self.microphone.copy_within(FRAME / 4.., 0);
        let newest = self.microphone[WINDOW - FRAME / 4..].iter_mut();
        newest.zip(quarters(bytemuck::cast_slice(frame))).for_each(|(slot, sum)| *slot = sum);
    }

    /// Whether the frame that ended at `moment` is echo, beside a share `noise` of steady noise.
    pub fn explains(&mut self, sent: &Sent, moment: Micros, noise: f32) -> bool {
        let number = moment / FRAME_TIME;
        self.catch_up(sent, number);
        least_misfit(self, &spectrum(&self.microphone), number as usize, noise) < MAX_MISFIT
    }

    /// The reply is analysed only when there is a sound to compare it with.
    fn catch_up(&mut self, sent: &Sent, number: u64) {
        for number in (self.newest + 1).max(number.saturating_sub(DELAYS as u64))..=number {
            let direct = spectrum(&sent.window(number * FRAME_TIME));
            let ring = if number == self.newest + 1 { RING } else { 0.0 };
            let before = &self.reply[self.newest as usize % DELAYS];
            let (at, reply) = (number as usize % DELAYS, from_fn(|bin| direct[bin].max(ring * before[bin])));
            (self.reply[at], self.powers[at]) = (reply, dot(&reply, &reply));
            self.newest = number;
        }
    }
}

/// Updates the fit at every delay with frame `number`. Wider vectors give the same sums.
#[multiversion(targets("x86_64+avx2"))]
fn least_misfit(echo: &mut Echo, heard: &Spectrum, number: usize, noise: f32) -> f32 {
    let power = dot(heard, heard) + 1.0;
    let mut best = f32::MAX;
    for (delay, fit) in echo.fits.iter_mut().enumerate() {
        let at = (number + DELAYS - delay) % DELAYS;
        let reply = &echo.reply[at];
        fit.shared = GAIN_MEMORY * fit.shared + dot(heard, reply);
        fit.power = GAIN_MEMORY * fit.power + echo.powers[at];
        let gain = (fit.shared / (fit.power + 1.0)).min(MAX_GAIN) * COLOURING;
        let mut rest = *heard;
        rest.iter_mut().zip(reply).for_each(|(rest, reply)| *rest = (*rest - gain * reply).max(0.0));
        let share = (dot(&rest, &rest) / power - NOISE_WEIGHT * noise).max(0.0);
        fit.misfit += SMOOTHING * (share - fit.misfit);
        best = best.min(fit.misfit.min(share / SURE_SHARE));
    }
    best
}

fn spectrum(window: &[f32; WINDOW]) -> Spectrum {
    let (magnitudes, band) = (magnitudes(window), &*BAND);
    from_fn(|bin| magnitudes[bin] * band[bin])
}
