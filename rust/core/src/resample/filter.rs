//! The low-pass filter, and its coefficients laid out for one pair of rates.

use std::f64::consts::TAU;
use std::sync::OnceLock;

use super::{RATES, UnsupportedRate};

/// Outputs computed side by side: one AVX-512 vector, two of AVX2, four of NEON.
pub const LANES: usize = 16;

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
    /// The table that all streams of these rates share, or `None` if the rates are equal.
    pub fn shared(from: u32, to: u32) -> Result<Option<&'static Self>, UnsupportedRate> {
        static TABLES: [[OnceLock<Table>; RATES.len()]; RATES.len()] =
            [const { [const { OnceLock::new() }; RATES.len()] }; RATES.len()];
        let index = |rate| RATES.iter().position(|&known| known == rate).ok_or(UnsupportedRate(rate.into()));
        let slot = &TABLES[index(from)?][index(to)?];
        Ok((from != to).then(|| slot.get_or_init(|| Self::new(from as usize, to as usize))))
    }

    fn new(from: usize, to: usize) -> Self {
        let shortest = (1..to).find(|n| (n * from).is_multiple_of(to)).unwrap_or(to);
        // A short period is repeated until it fills whole groups. In a long one, the last two overlap.
        let whole_groups = (1..LANES).map(|n| n * shortest).find(|n| n.is_multiple_of(LANES));
        let outputs = if shortest < LANES { whole_groups.unwrap_or(shortest * LANES) } else { shortest };
        let lower = from.min(to);
        let reach = (LENGTH / 2 * from).div_ceil(lower);
        let span = 2 * reach + ((LANES - 1) * from).div_ceil(to);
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
        Self { inputs: outputs * from / to, outputs, reach, span, groups }
    }
}
