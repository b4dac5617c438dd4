//! The cheap first test of a frame: is it louder than the noise?

use super::FRAME;
use super::floor::Floor;

/// Mean square below which a band counts as silent: -64 dBFS, 15 dB under the quietest vowels we serve.
const SILENT: f32 = 400.0;

/// Power over the floor at which a frame is worth analysing.
const OPEN: f32 = 2.4;

/// Power over the floor that steady noise does not reach by chance, and so marks a word's edges.
const LOUD: f32 = 4.0;

#[derive(Clone, Copy)]
pub struct Level {
    /// The vowel band holds something, if only steady noise.
    pub audible: bool,
    /// The vowel band is above its floor.
    pub open: bool,
    /// The vowel band or the hiss band is well above its floor.
    pub loud: bool,
}

pub struct Gate(Floor<2>);

impl Gate {
    pub fn new() -> Self {
        Self(Floor::new())
    }

    pub fn measure(&mut self, frame: &[i16; FRAME]) -> Level {
        let power @ [vowel, hiss] = powers(frame);
        let [vowel_floor, hiss_floor] = self.0.update(&power);
        Level {
            audible: vowel > SILENT,
            open: vowel > SILENT.max(OPEN * vowel_floor),
            loud: vowel > SILENT.max(LOUD * vowel_floor) || hiss > SILENT.max(LOUD * hiss_floor),
        }
    }
}

/// Mean squares of two difference filters: one passes 0.3 to 1.5 kHz, the other 3 kHz and up.
fn powers(frame: &[i16; FRAME]) -> [f32; 2] {
    let mut quarters = [0; FRAME / 4];
    for (mean, four) in quarters.iter_mut().zip(frame.as_chunks::<4>().0) {
        *mean = (four.iter().map(|&sample| i32::from(sample)).sum::<i32>() >> 2) as i16;
    }
    [difference_power(&quarters, 2), difference_power(frame, 1)]
}

#[inline(always)]
fn difference_power(samples: &[i16], lag: usize) -> f32 {
    let square = |(a, b): (&i16, &i16)| u64::from(i32::from(a.saturating_sub(*b)).pow(2) as u32);
    samples[lag..].iter().zip(samples).map(square).sum::<u64>() as f32 / (samples.len() - lag) as f32
}
