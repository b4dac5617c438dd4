//! The second test of a frame: does it hold a voice?
//!
//! A voice is a comb of harmonics whose pitch glides and whose shape keeps changing. Hiss, rumble and
//! clicks have no comb. Hum and tones have one, but it stands still.

use std::array::from_fn;
use std::f32::consts::PI;
use std::sync::LazyLock;

use super::FRAME;
use super::floor::Floor;

/// Samples analysed, at 4 kHz: 40 ms, three periods of the deepest voice.
const WINDOW: usize = 160;
/// Samples at 16 kHz that make one window.
const HISTORY: usize = 4 * WINDOW + 3;
/// Spectrum bins from 0 to 2 kHz, where harmonics stand clearest.
const BINS: usize = 128;
/// Bins below 80 Hz hold no voice.
const LOWEST_BIN: usize = 5;
/// Bins on each side that make up the envelope: 400 Hz in all, so at least one harmonic.
const ENVELOPE: usize = 12;
/// Pitch periods tried, in samples at 8 kHz: 500 Hz down to 67 Hz.
const SHORTEST_PERIOD: usize = 16;
const PERIODS: usize = 104;

const TAPER: f32 = 1.5;
/// Multiple of the noise floor taken off each bin. A minimum lies well under the mean.
const SUBTRACT: f32 = 0.45;
/// Multiples of the noise, and of the strongest bin, under which a harmonic counts for less.
const NOISE_MASK: f32 = 0.53;
const PEAK_MASK: f32 = 0.0051;
/// Extra weight of the longest period, which the window's taper weakens.
const DEEP_BOOST: f32 = 1.7;
/// Comb strength that chance gives; only the excess is evidence.
const CHANCE: f32 = 0.088;
/// Share of a pitch track's evidence that survives each frame.
const MEMORY: f32 = 0.85;
/// Relative change of the spectrum in two frames under which a sound counts as standing still.
const STILL: f32 = 0.025;
/// Change at which it counts as fully alive.
const ALIVE: f32 = 0.15;
const STILL_MEMORY: f32 = 0.17;
const FLUX_MASK: f32 = 0.15;
const CAP: f32 = 0.84;

static TAPERED: LazyLock<[f32; WINDOW]> =
    LazyLock::new(|| from_fn(|n| (PI * (n as f32 + 0.5) / WINDOW as f32).sin().powf(TAPER) / 16.0));

pub struct Voicing {
    history: [i16; HISTORY],
    noise: Floor<BINS>,
    /// The last two spectra, less the noise, older first.
    spectra: [[f32; BINS]; 2],
    /// Evidence for a voice that has glided to each pitch period.
    tracks: [f32; PERIODS],
}

impl Voicing {
    pub fn new() -> Self {
        Self { history: [0; HISTORY], noise: Floor::new(), spectra: [[0.0; BINS]; 2], tracks: [0.0; PERIODS] }
    }

    pub fn push(&mut self, frame: &[i16; FRAME]) {
        self.history.copy_within(FRAME.., 0);
        self.history[HISTORY - FRAME..].copy_from_slice(frame);
    }

    /// Studies the latest audio as noise only.
    pub fn learn(&mut self) {
        self.noise.update(&self.power());
    }

    /// Drops the evidence so far.
    pub fn forget(&mut self) {
        self.tracks = [0.0; PERIODS];
    }

    /// The evidence that the latest audio is a voice.
    pub fn evidence(&mut self) -> f32 {
        let power = self.power();
        let noise = self.noise.update(&power);
        let clean: [f32; BINS] = from_fn(|bin| (power[bin] - SUBTRACT * noise[bin]).max(0.0).sqrt());
        let peak = clean.iter().copied().fold(1.0, f32::max);
        let (mean, noise) = (envelope(&clean), envelope(&noise.map(f32::sqrt)));
        let scale: [f32; BINS] = from_fn(|bin| mean[bin] + NOISE_MASK * noise[bin] + PEAK_MASK * peak);

        let before = self.spectra[0];
        self.spectra = [self.spectra[1], clean];
        let weight: [f32; BINS] = from_fn(|bin| 1.0 / (scale[bin] + FLUX_MASK * peak));
        let life = ((change(&before, &clean, &weight) - STILL) / ALIVE).clamp(0.0, 1.0);

        let combs = combs(&from_fn(|bin| (clean[bin] - mean[bin]) / scale[bin]));
        let memory = MEMORY * (STILL_MEMORY + (1.0 - STILL_MEMORY) * life);
        let mut old = [0.0; PERIODS + 4];
        old[2..][..PERIODS].copy_from_slice(&self.tracks);
        self.tracks = from_fn(|period| {
            let glided = old[period..][..5].iter().copied().fold(0.0, f32::max);
            (memory * glided + (combs[period] - CHANCE).min(CAP) * life).max(0.0)
        });
        self.tracks.iter().copied().fold(0.0, f32::max) * life
    }

    fn power(&self) -> [f32; BINS] {
        let mut signal = [0.0; 2 * BINS];
        for ((slot, taps), taper) in signal.iter_mut().zip(self.history.windows(7).step_by(4)).zip(&*TAPERED)
        {
            let lowpassed: i32 = taps.iter().zip([1, 2, 3, 4, 3, 2, 1]).map(|(&x, k)| i32::from(x) * k).sum();
            *slot = lowpassed as f32 * taper;
        }
        let spectrum = microfft::real::rfft_256(&mut signal);
        from_fn(|bin| if bin < LOWEST_BIN { 0.0 } else { spectrum[bin].norm_sqr() })
    }
}

/// The moving average of a spectrum.
fn envelope(spectrum: &[f32; BINS]) -> [f32; BINS] {
    let mut totals = [0.0; BINS + 1];
    for bin in 0..BINS {
        totals[bin + 1] = totals[bin] + spectrum[bin];
    }
    from_fn(|bin| {
        let (low, high) = (bin.saturating_sub(ENVELOPE), BINS.min(bin + ENVELOPE + 1));
        (totals[high] - totals[low]) / (high - low) as f32
    })
}

/// How much the peaks of two spectra differ in shape, from 0 to 1.
fn change(before: &[f32; BINS], now: &[f32; BINS], weight: &[f32; BINS]) -> f32 {
    let (mut both, mut old, mut new) = (0.0, f32::EPSILON, f32::EPSILON);
    for bin in 0..BINS {
        let (a, b) = ((before[bin] * weight[bin]).powi(2), (now[bin] * weight[bin]).powi(2));
        both += a * b;
        old += a * a;
        new += b * b;
    }
    1.0 - both / (old.sqrt() * new.sqrt())
}

/// How well the ripple of a spectrum matches the harmonics of each pitch period.
fn combs(ripple: &[f32; BINS]) -> [f32; PERIODS] {
    let mut padded = [0.0; 4 * BINS];
    padded[..BINS].copy_from_slice(ripple);
    let matches = microfft::real::rfft_512(&mut padded);
    from_fn(|period| {
        matches[SHORTEST_PERIOD + period].re * (1.0 + DEEP_BOOST * period as f32 / PERIODS as f32)
            / BINS as f32
    })
}
