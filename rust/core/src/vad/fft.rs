//! Fourier transforms of real signals, on the stack.

use std::sync::{Arc, LazyLock};

use realfft::num_complex::Complex32;
use realfft::{RealFftPlanner, RealToComplex};

/// A transform of `N` samples into `M` bins, which must be `N / 2 + 1`.
pub struct Fft<const N: usize, const M: usize>(LazyLock<Arc<dyn RealToComplex<f32>>>);

impl<const N: usize, const M: usize> Fft<N, M> {
    pub const fn new() -> Self {
        Self(LazyLock::new(|| RealFftPlanner::new().plan_fft_forward(N)))
    }

    /// `signal` is used up.
    pub fn of(&self, signal: &mut [f32; N]) -> [Complex32; M] {
        let (mut bins, mut scratch) = ([Complex32::ZERO; M], [Complex32::ZERO; M]);
        self.0.process_with_scratch(signal, &mut bins, &mut scratch).expect("the lengths are the plan's");
        bins
    }
}
