//! The low-pass filter, and its coefficients laid out for one pair of rates.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::sync::{Arc, Mutex, PoisonError};

use super::{RATES, UnsupportedRate};

/// Outputs computed side by side: one AVX-512 vector, two of AVX2, four of NEON.
pub const LANES: usize = 16;

/// Weights in the largest table (16 MB): enough for any two rates up to 48 kHz.
const MAX_WEIGHTS: usize = 4 << 20;
/// Tables stay for later streams up to this size (512 kB) and count, which cover the common rates.
const MAX_KEPT_WEIGHTS: usize = 128 << 10;
const MAX_KEPT_TABLES: usize = 128;

/// Filter length in samples of the lower rate: the shortest that keeps 3 dB of stop band in hand.
const LENGTH: usize = 54;

/// The filter is a sum of cosines, and these are its gains at each `1 / LENGTH` of the lower rate.
/// They solve a linear programme: the lowest stop band, falling 6 dB an octave, that keeps the pass
/// band within 0.045 dB. A Kaiser window would need a fifth more taps.
#[rustfmt::skip]
const GAINS: [f64; LENGTH / 2] = [
    1.000_000_0, 1.005_200_5, 0.995_811_0, 1.002_311_8, 0.999_800_5, 0.998_235_0, 1.003_352_1,
    0.995_528_5, 1.005_071_1, 0.994_813_4, 1.004_884_5, 0.995_767_2, 1.003_307_8, 0.997_810_7,
    1.000_955_9, 1.000_316_5, 0.998_441_8, 1.002_680_8, 0.996_393_1, 1.004_304_3, 0.995_258_2,
    1.004_900_4, 0.995_506_6, 0.990_729_5, 0.702_060_0, 0.228_775_9, 0.020_902_9,
];

/// The impulse response, `t` samples of the lower rate from its centre.
fn impulse(t: f64) -> f64 {
    let length = LENGTH as f64;
    if t.abs() >= length / 2.0 {
        return 0.0;
    }
    // Clenshaw's recurrence sums the series from one cosine.
    let step = 2.0 * (TAU * t / length).cos();
    let (last, before) = GAINS[1..].iter().rfold((0.0, 0.0), |(a, b), gain| (gain + step * a - b, a));
    (GAINS[0] + step * last - 2.0 * before) / length
}

/// What one input sample adds to each of `LANES` consecutive outputs.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Weights(pub [f32; LANES]);

/// `LANES` consecutive outputs of a period.
pub struct Group {
    /// The first of them, counted from the start of the period.
    pub output: usize,
    /// The input that the first weights apply to, counted from the start of the period.
    pub input: isize,
    /// `Table::span` of them.
    pub weights: Box<[Weights]>,
}

/// The coefficients of one pair of rates. They repeat every `outputs` outputs and `inputs` inputs.
pub struct Table {
    pub inputs: usize,
    pub outputs: usize,
    /// An output depends on the inputs that are less than this many samples away.
    pub reach: usize,
    /// Inputs that one group reads.
    pub span: usize,
    pub groups: Box<[Group]>,
}

impl Table {
    /// The table for these rates, or `None` if they are equal. Streams share the usual ones.
    pub fn shared(from: u32, to: u32) -> Result<Option<Arc<Self>>, UnsupportedRate> {
        static KEPT: Mutex<BTreeMap<(u32, u32), Arc<Table>>> = Mutex::new(BTreeMap::new());
        let kept = || KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(rate) = [from, to].into_iter().find(|rate| !RATES.contains(rate)) {
            return Err(UnsupportedRate(rate.into()));
        }
        if from == to {
            return Ok(None);
        }
        if let Some(table) = kept().get(&(from, to)) {
            return Ok(Some(table.clone()));
        }
        let table = Self::new(from as usize, to as usize).ok_or(UnsupportedRate(from.max(to).into()))?;
        let (table, mut kept) = (Arc::new(table), kept());
        if table.outputs * table.span <= MAX_KEPT_WEIGHTS && kept.len() < MAX_KEPT_TABLES {
            kept.insert((from, to), table.clone());
        }
        Ok(Some(table))
    }

    fn new(from: usize, to: usize) -> Option<Self> {
        let shortest = (1..to).find(|n| (n * from).is_multiple_of(to)).unwrap_or(to);
        // A short period is repeated until it fills whole groups. In a long one, the last two overlap.
        let whole_groups = (1..LANES).map(|n| n * shortest).find(|n| n.is_multiple_of(LANES));
        let outputs = if shortest < LANES { whole_groups.unwrap_or(shortest * LANES) } else { shortest };
        let lower = from.min(to);
        let reach = (LENGTH / 2 * from).div_ceil(lower);
        let span = 2 * reach + ((LANES - 1) * from).div_ceil(to);
        if outputs * span > MAX_WEIGHTS {
            return None;
        }
        let weight = |input: isize, output: usize| {
            let distance = input as f64 * to as f64 - (output * from) as f64;
            let t = distance * lower as f64 / (from as f64 * to as f64);
            (impulse(t) * lower as f64 / from as f64) as f32
        };
        let group = |start: usize| {
            let output = start.min(outputs - LANES);
            let input = (output * from / to + 1) as isize - reach as isize;
            let row = |input| Weights(std::array::from_fn(|lane| weight(input, output + lane)));
            Group { output, input, weights: (input..).take(span).map(row).collect() }
        };
        let groups = (0..outputs).step_by(LANES).map(group).collect();
        Some(Self { inputs: outputs * from / to, outputs, reach, span, groups })
    }
}
