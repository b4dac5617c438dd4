//! Sample formats. The filter works on floats whose full scale is 1.

const FULL_SCALE: f32 = 32768.0;

pub trait Input: Copy {
    fn to_float(self) -> f32;
}

/// A format that the resampler can write: `i16`, which saturates, or `f32`, which does not.
pub trait Output: Copy {
    fn from_float(value: f32) -> Self;
}

impl Input for f32 {
    #[inline(always)]
    fn to_float(self) -> f32 {
        self
    }
}

impl Input for i16 {
    #[inline(always)]
    fn to_float(self) -> f32 {
        f32::from(self) / FULL_SCALE
    }
}

impl Input for [u8; 2] {
    #[inline(always)]
    fn to_float(self) -> f32 {
        i16::from_le_bytes(self).to_float()
    }
}

impl Output for f32 {
    #[inline(always)]
    fn from_float(value: f32) -> Self {
        value
    }
}

impl Output for i16 {
    #[inline(always)]
    fn from_float(value: f32) -> Self {
        // Adding 1.5 * 2^23 rounds to an integer in the low bits. Unlike `as`, that vectorises.
        const ROUND: f32 = 12_582_912.0;
        ((value * FULL_SCALE).clamp(-FULL_SCALE, FULL_SCALE - 1.0) + ROUND).to_bits() as i16
    }
}
