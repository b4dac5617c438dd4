//! The second test of a frame: does it hold a voice?
//!
//! A voice is a comb of harmonics under a shape that keeps changing. Hiss, rumble and clicks have no
//! comb. Hum and tones have one, but it stands still. The weights were fitted together on speech and
//! noise; `docs/voice-detection.md` gives the method.

use std::array::from_fn;
use std::f32::consts::PI;
use std::ops::Range;
use std::sync::LazyLock;

use super::FRAME;
use super::fft::Fft;

/// Samples analysed, at 4 kHz: 48 ms, three periods of a very deep voice.
pub const WINDOW: usize = 192;
/// Samples at 16 kHz that make one window.
const HISTORY: usize = 4 * WINDOW + 4;
/// Spectrum bins from 0 to 2 kHz, where harmonics stand clearest.
pub const BINS: usize = 128;
/// Bins below 80 Hz hold more rumble than voice.
const LOWEST_BIN: usize = 5;
/// Bins on each side that make up the envelope: 400 Hz in all, so at least one harmonic.
const ENVELOPE: usize = 12;
/// Pitch periods tried, in samples at 8 kHz: 500 Hz down to 56 Hz.
const PERIODS: Range<usize> = 16..144;

/// Share of the strongest bin under which ripple counts for less: it may be the window's leakage.
const LEAKAGE: f32 = 0.001;
/// How much less ripple counts at 2 kHz, where a gliding pitch smears the harmonics.
const SMEAR: f32 = 0.49;
/// Extra weight of the longest period, whose comb the window blurs.
const DEEP_BOOST: f32 = 0.31;
/// Comb strength that noise reaches by chance. Only the excess is evidence.
const CHANCE: f32 = 0.12;
/// Weight of a change in the envelope, beside one in the harmonics.
const FORMANT_WEIGHT: f32 = 0.4;
/// Weight of a rise in power. A vowel swells; a machine that has switched on does not.
const SWELL_WEIGHT: f32 = 0.54;
/// Movement in two frames under which a sound stands still, and the further movement that makes it
/// fully alive.
const STILL: f32 = 0.03;
const ALIVE: f32 = 0.24;
/// Share of the evidence that survives a fully alive frame, and a still one.
const MEMORY: f32 = 0.75;
const STILL_MEMORY: f32 = 0.5;
/// Extra weight of evidence while the formants move, as they never do in a machine.
const FORMANT_BOOST: f32 = 0.6;
/// Share of a sound's peak power under which it is only ringing, as after a knock.
const RINGING: f32 = 0.11;
/// The pitch glides if its period moves in a frame, by less than one part in this many.
const GLIDE_PARTS: usize = 10;
/// What a glide adds to the movement, and to the weight of the comb.
const GLIDE_WEIGHT: f32 = 0.04;
const GLIDE_BOOST: f32 = 0.38;
/// Comb strength of a clear pitch.
const PITCHED: f32 = 0.18;

pub type Spectrum = [f32; BINS];

static SPECTRUM: Fft<{ 2 * BINS }, { BINS + 1 }> = Fft::new();
static RIPPLE: Fft<{ 4 * BINS }, { 2 * BINS + 1 }> = Fft::new();
/// A sine window.
static TAPER: LazyLock<[f32; WINDOW]> =
    LazyLock::new(|| from_fn(|n| (PI * (n as f32 + 0.5) / WINDOW as f32).sin()));

#[derive(Clone, Copy, Default)]
pub struct Verdict {
    /// For a voice, gathered over the last few frames.
    pub evidence: f32,
    /// The frame has a pitch, moving or not.
    pub pitched: bool,
}

pub struct Voicing {
    history: [i16; HISTORY],
    /// Magnitudes of the last two frames and their envelopes, older first.
    past: [(Spectrum, Spectrum); 2],
    /// Of the sound since the last `forget`.
    peak_power: f32,
    evidence: f32,
    period: usize,
}

impl Voicing {
    pub fn new() -> Self {
        Self {
            history: [0; HISTORY],
            past: [([0.0; BINS], [0.0; BINS]); 2],
            peak_power: 0.0,
            evidence: 0.0,
            period: 0,
        }
    }

    pub fn push(&mut self, frame: &[i16; FRAME]) {
        self.history.copy_within(FRAME.., 0);
        self.history[HISTORY - FRAME..].copy_from_slice(frame);
    }

    /// The sound is over: drops its evidence.
    pub fn forget(&mut self) {
        (self.peak_power, self.evidence) = (0.0, 0.0);
    }

    /// Judges the latest audio.
    pub fn judge(&mut self) -> Verdict {
        let spectrum = self.spectrum();
        let envelope = envelope(&spectrum);
        let (comb, period) = comb(&spectrum, &envelope);
        let step = period.abs_diff(std::mem::replace(&mut self.period, period));
        let glide = f32::from(step > 0 && step * GLIDE_PARTS < period);

        let (old_spectrum, old_envelope) = &self.past[0];
        let (power, old_power) = (dot(&spectrum, &spectrum), dot(old_spectrum, old_spectrum));
        let swell = (power - old_power).max(0.0) / (power + old_power + 1.0);
        let formants = change(old_envelope, &envelope);
        let movement = change(old_spectrum, &spectrum)
            + FORMANT_WEIGHT * formants
            + SWELL_WEIGHT * swell
            + GLIDE_WEIGHT * glide;
        let life = ((movement - STILL) / ALIVE).clamp(0.0, 1.0);
        self.past = [self.past[1], (spectrum, envelope)];

        let kept = self.evidence * (STILL_MEMORY + (MEMORY - STILL_MEMORY) * life);
        self.evidence = (kept + (comb * (1.0 + GLIDE_BOOST * glide) - CHANCE) * life).max(0.0);
        self.peak_power = self.peak_power.max(power);
        let sustained = (power / (RINGING * self.peak_power + 1.0)).min(1.0);
        Verdict {
            evidence: self.evidence * life * sustained * (1.0 + FORMANT_BOOST * formants.sqrt()),
            pitched: comb > PITCHED,
        }
    }

    fn spectrum(&self) -> Spectrum {
        // A triangular low-pass, taken at every fourth sample.
        let fours = self.history.as_chunks::<4>().0;
        let weigh = |four: &[i16; 4], by: [i32; 4]| (0..4).map(|n| i32::from(four[n]) * by[n]).sum::<i32>();
        magnitudes(&from_fn(|n| (weigh(&fours[n], [0, 1, 2, 3]) + weigh(&fours[n + 1], [4, 3, 2, 1])) as f32))
    }
}

/// The spectrum of samples at 4 kHz.
pub fn magnitudes(window: &[f32; WINDOW]) -> Spectrum {
    let mut signal = [0.0; 2 * BINS];
    for (n, taper) in TAPER.iter().enumerate() {
        signal[n] = window[n] * taper;
    }
    let bins = SPECTRUM.of(&mut signal);
    let mut spectrum = from_fn(|bin| bins[bin].norm_sqr().sqrt());
    spectrum[..LOWEST_BIN].fill(0.0);
    spectrum
}

#[inline(always)]
pub fn dot(a: &Spectrum, b: &Spectrum) -> f32 {
    // Eight separate sums, so that they vectorise.
    let pairs = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    pairs.fold([0.0; 8], |sums, (a, b)| from_fn(|n| sums[n] + a[n] * b[n])).iter().sum()
}

/// The moving average of a spectrum.
fn envelope(spectrum: &Spectrum) -> Spectrum {
    let mut totals = [0.0; BINS + 1];
    for bin in 0..BINS {
        totals[bin + 1] = totals[bin] + spectrum[bin];
    }
    from_fn(|bin| {
        let (low, high) = (bin.saturating_sub(ENVELOPE), BINS.min(bin + ENVELOPE + 1));
        (totals[high] - totals[low]) / (high - low) as f32
    })
}

/// How much two spectra differ in shape, from 0 to 1. Squaring lets their peaks decide.
fn change(before: &Spectrum, now: &Spectrum) -> f32 {
    // The scale keeps sums of fourth powers inside the range of a float.
    let [before, now] = [before, now].map(|spectrum| spectrum.map(|magnitude| (magnitude * 1e-3).powi(2)));
    let lengths = dot(&before, &before).sqrt() * dot(&now, &now).sqrt();
    (1.0 - dot(&before, &now) / (lengths + f32::EPSILON)).max(0.0)
}

/// How well the spectrum's ripple around its envelope matches the harmonics of the best pitch, and
/// that pitch's period.
fn comb(spectrum: &Spectrum, envelope: &Spectrum) -> (f32, usize) {
    let leakage = LEAKAGE * spectrum.iter().copied().fold(1.0, f32::max);
    let mut ripple = [0.0; 4 * BINS];
    for bin in 0..BINS {
        let smear = 1.0 + SMEAR * bin as f32 / BINS as f32;
        ripple[bin] = (spectrum[bin] - envelope[bin]) / ((envelope[bin] + leakage) * smear);
    }
    let matches = RIPPLE.of(&mut ripple);
    let strength =
        |period: usize| matches[period].re * (1.0 + DEEP_BOOST * period as f32 / PERIODS.end as f32);
    PERIODS.map(|p| (strength(p) / BINS as f32, p)).fold((0.0, 1), |a, b| if b.0 > a.0 { b } else { a })
}
