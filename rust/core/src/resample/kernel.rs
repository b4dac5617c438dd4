//! The vector code, and its choice at run time.
//!
//! Each lane is one output, summed over its inputs in order. Nothing is added across lanes, and the
//! inputs outside an output's reach weigh zero, so a sample's value does not depend on its batch.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::mem::transmute;

use super::filter::{LANES, Weights};

/// `LANES` running sums in registers.
pub trait Sums: Copy {
    fn zero() -> Self;
    /// # Safety
    /// The processor has this type's instructions.
    unsafe fn add(self, weights: &Weights, sample: f32) -> Self;
    fn lanes(self) -> [f32; LANES];
}

/// Work to be compiled once for each instruction set. `run` must be `#[inline(always)]`.
pub trait Work {
    /// `TILE` groups are summed at once: enough to hide the latency of a multiply-add.
    ///
    /// # Safety
    /// The processor has the instructions of `S`.
    unsafe fn run<S: Sums, const TILE: usize>(self);
}

macro_rules! sums {
    ([$vector:ty; $count:literal], |$sum:ident, $weight:ident, $sample:ident| $step:expr) => {
        impl Sums for [$vector; $count] {
            #[inline(always)]
            fn zero() -> Self {
                // SAFETY: both types are `LANES` floats.
                unsafe { transmute(Weights([0.0; LANES])) }
            }

            #[inline(always)]
            unsafe fn add(mut self, weights: &Weights, $sample: f32) -> Self {
                // SAFETY: both types are `LANES` floats, and the caller vouches for the instructions.
                unsafe {
                    let weights = transmute::<Weights, Self>(*weights);
                    for part in 0..$count {
                        let ($sum, $weight) = (self[part], weights[part]);
                        self[part] = $step;
                    }
                }
                self
            }

            #[inline(always)]
            fn lanes(self) -> [f32; LANES] {
                // SAFETY: both types are `LANES` floats.
                unsafe { transmute::<Self, Weights>(self).0 }
            }
        }
    };
}

sums!([f32; 16], |sum, weight, sample| sum + weight * sample);
#[cfg(target_arch = "x86_64")]
sums!([__m256; 2], |sum, weight, sample| _mm256_fmadd_ps(weight, _mm256_set1_ps(sample), sum));
#[cfg(target_arch = "x86_64")]
sums!([__m512; 1], |sum, weight, sample| _mm512_fmadd_ps(weight, _mm512_set1_ps(sample), sum));
#[cfg(target_arch = "aarch64")]
sums!([float32x4_t; 4], |sum, weight, sample| vfmaq_n_f32(sum, weight, sample));

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct Kernel(Set);

#[derive(Clone, Copy, Debug)]
enum Set {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
}

impl Kernel {
    pub const PORTABLE: Self = Self(Set::Portable);

    /// The vector kernels that can run here, fastest first.
    pub fn detected() -> impl Iterator<Item = Self> {
        let sets: [(Set, bool); _] = [
            #[cfg(target_arch = "x86_64")]
            (Set::Avx512, is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw")),
            #[cfg(target_arch = "x86_64")]
            (Set::Avx2, is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")),
            #[cfg(target_arch = "aarch64")]
            (Set::Neon, std::arch::is_aarch64_feature_detected!("neon")),
        ];
        sets.into_iter().filter_map(|(set, present)| present.then_some(Self(set)))
    }

    pub fn run(self, work: impl Work) {
        // SAFETY: a kernel is either the portable one or was detected.
        unsafe {
            match self.0 {
                #[cfg(target_arch = "x86_64")]
                Set::Avx512 => avx512(work),
                #[cfg(target_arch = "x86_64")]
                Set::Avx2 => avx2(work),
                #[cfg(target_arch = "aarch64")]
                Set::Neon => work.run::<[float32x4_t; 4], 4>(),
                Set::Portable => work.run::<[f32; LANES], 2>(),
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw")]
fn avx512(work: impl Work) {
    // SAFETY: this function runs only with the features above.
    unsafe { work.run::<[__m512; 1], 10>() }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
fn avx2(work: impl Work) {
    // SAFETY: this function runs only with the features above.
    unsafe { work.run::<[__m256; 2], 5>() }
}
