//! Noise floors by minimum statistics: speech comes and goes, so what never goes away is noise.

/// Updates in one block. Noise that switches on is learnt in one or two blocks: 0.3 to 0.6 s.
const BLOCK_FRAMES: f32 = 20.0;

/// Share of a new frame in the smoothed power. Smoothing keeps chance dips out of the minimum.
const SMOOTHING: f32 = 0.88;

/// The least recent power in each of `N` bands. It starts at silence, so a stream may open mid-word.
pub struct Floor<const N: usize> {
    smoothed: [f32; N],
    this_block: [f32; N],
    last_block: [f32; N],
    age: f32,
}

impl<const N: usize> Floor<N> {
    pub fn new() -> Self {
        Self { smoothed: [0.0; N], this_block: [f32::MAX; N], last_block: [0.0; N], age: 0.0 }
    }

    /// Takes one frame's powers and returns the floor under them.
    pub fn update(&mut self, power: &[f32; N]) -> [f32; N] {
        if self.age >= BLOCK_FRAMES {
            self.last_block = std::mem::replace(&mut self.this_block, [f32::MAX; N]);
            self.age = 0.0;
        }
        self.age += 1.0;
        std::array::from_fn(|band| {
            // Adding 1, far below any real sound, keeps silence from decaying into slow subnormals.
            self.smoothed[band] += SMOOTHING * (power[band] + 1.0 - self.smoothed[band]);
            self.this_block[band] = self.this_block[band].min(self.smoothed[band]);
            self.this_block[band].min(self.last_block[band])
        })
    }
}
