//! The cheap first test of a frame: is it louder than the noise?

use super::FRAME;

/// Mean square below which a band counts as silent: -64 dBFS, 15 dB under the quietest vowels we serve.
const SILENT: f32 = 400.0;

/// Power over the floor at which a frame is worth analysing: 2.6 dB, low enough for speech in noise.
const OPEN: f32 = 1.8;

/// Power over the floor that steady noise does not reach by chance, and so marks a word's edges.
const LOUD: f32 = 4.0;

/// The floor is the least power in this block of frames and the last. So noise that switches on is
/// learnt in 0.3 to 0.6 s.
const BLOCK_FRAMES: u32 = 20;

/// Blocks are longer during an utterance, so that a vowel held for a second is not learnt as noise.
const SPEAKING_BLOCK_FRAMES: u32 = 48;

/// Share of a new frame in the smoothed power. Smoothing keeps chance dips out of the floor.
const SMOOTHING: f32 = 0.6;

#[derive(Clone, Copy, Default)]
pub struct Level {
    /// The vowel band is above its floor.
    pub open: bool,
    /// The vowel band or the hiss band is well above its floor.
    pub loud: bool,
    /// The floor's share of the vowel band's power.
    pub noise: f32,
}

/// Follows the noise floor of two bands: speech comes and goes, so what never goes away is noise.
/// The floors start at silence, so a stream may open in the middle of a word.
#[derive(Default)]
pub struct Gate {
    smoothed: [f32; 2],
    this_block: [f32; 2],
    last_block: [f32; 2],
    age: u32,
}

impl Gate {
    pub fn in_noise() -> Self {
        Self { this_block: [f32::MAX; 2], last_block: [f32::MAX; 2], ..Self::default() }
    }

    pub fn measure(&mut self, frame: &[i16; FRAME], speaking: bool) -> Level {
        let power = powers(frame);
        // Zeros stand in for audio that is missing, and say nothing about the room.
        if power == [0.0; 2] {
            return Level::default();
        }
        self.age += 1;
        if self.age >= if speaking { SPEAKING_BLOCK_FRAMES } else { BLOCK_FRAMES } {
            self.age = 0;
            self.last_block = std::mem::replace(&mut self.this_block, [f32::MAX; 2]);
        }
        let floor: [f32; 2] = std::array::from_fn(|band| {
            // Adding 1, far below any real sound, keeps silence from decaying into slow subnormals.
            self.smoothed[band] += SMOOTHING * (power[band] + 1.0 - self.smoothed[band]);
            self.this_block[band] = self.this_block[band].min(self.smoothed[band]);
            self.this_block[band].min(self.last_block[band])
        });
        let above = |band: usize, factor: f32| power[band] > SILENT.max(factor * floor[band]);
        Level { open: above(0, OPEN), loud: above(0, LOUD) || above(1, LOUD), noise: floor[0] / power[0] }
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
