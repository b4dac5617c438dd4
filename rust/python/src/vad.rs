//! `VoiceDetector`.

use pyo3::prelude::*;
use talkover_core::vad::{Change, Detector};

use crate::pcm;

/// Finds utterances in 16 kHz PCM16.
#[pyclass(module = "talkover._core")]
struct VoiceDetector {
    inner: Detector,
    /// The first half of a sample that was cut between two chunks.
    odd_byte: Option<u8>,
}

#[pymethods]
impl VoiceDetector {
    #[new]
    #[pyo3(signature = (silence_ms = 700))]
    fn new(silence_ms: u32) -> Self {
        Self { inner: Detector::new(silence_ms), odd_byte: None }
    }

    /// `(speaking, sample)` for each change: where in the stream speech began or ended.
    #[pyo3(signature = (audio, /))]
    fn feed(&mut self, audio: &Bound<'_, PyAny>) -> PyResult<Vec<(bool, u64)>> {
        let mut bytes = pcm::bytes(audio)?;
        if let Some(byte) = self.odd_byte {
            bytes.to_mut().insert(0, byte);
        }
        let (pairs, odd) = bytes.as_chunks::<2>();
        self.odd_byte = odd.first().copied();
        let samples: Vec<i16> = pairs.iter().map(|&pair| i16::from_le_bytes(pair)).collect();
        let mut changes = Vec::new();
        self.inner.feed(&samples, |change| {
            changes.push(match change {
                Change::Start(sample) => (true, sample),
                Change::End(sample) => (false, sample),
            });
        });
        Ok(changes)
    }

    /// End any utterance unreported, and keep what was learnt of the noise.
    fn reset(&mut self) {
        self.inner.reset();
    }

    #[getter]
    fn speaking(&self) -> bool {
        self.inner.speaking()
    }

    /// How long ago speech was last heard, within an utterance.
    #[getter]
    fn quiet_ms(&self) -> u32 {
        self.inner.quiet_ms()
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<VoiceDetector>()
}
