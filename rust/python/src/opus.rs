//! Opus payloads. libopus runs without the GIL, and its state may not be shared, hence the locks.

use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use talkover_core::opus::{DEFAULT_COMPLEXITY, Decoder, Encoder, FRAME, Form, LOOKAHEAD, MAX_COMPLEXITY};

use crate::frame::InputError;
use crate::pcm;

const FRAME_BYTES: usize = FRAME * size_of::<i16>();

#[pyclass(module = "talkover._core")]
struct OpusEncoder {
    encoder: Mutex<Encoder>,
    /// PCM that does not fill a packet yet.
    pending: Vec<u8>,
}

#[pymethods]
impl OpusEncoder {
    #[new]
    #[pyo3(signature = (form = "big-endian", complexity = None))]
    fn new(form: &str, complexity: Option<i64>) -> PyResult<Self> {
        let complexity = complexity.unwrap_or(DEFAULT_COMPLEXITY.into());
        if !(0..=MAX_COMPLEXITY.into()).contains(&complexity) {
            let message = format!("complexity must be from 0 to {MAX_COMPLEXITY}; got {complexity}");
            return Err(InputError::new_err(message));
        }
        Ok(Self { encoder: Mutex::new(Encoder::new(to_form(form)?, complexity as u8)), pending: Vec::new() })
    }

    #[pyo3(signature = (audio, /))]
    fn encode(&mut self, audio: &Bound<'_, PyAny>) -> PyResult<Vec<Vec<u8>>> {
        self.pending.extend_from_slice(&pcm::bytes(audio)?);
        Ok(audio.py().detach(|| self.drain()))
    }

    fn flush(&mut self) -> Vec<Vec<u8>> {
        let held = if own(&mut self.encoder).is_idle() && self.pending.is_empty() { 0 } else { LOOKAHEAD };
        let length = self.pending.len() + held * size_of::<i16>();
        self.pending.resize(length.next_multiple_of(FRAME_BYTES), 0);
        let payloads = self.drain();
        own(&mut self.encoder).reset();
        payloads
    }
}

impl OpusEncoder {
    fn drain(&mut self) -> Vec<Vec<u8>> {
        let encode = |frame: &[u8]| {
            let (mut samples, mut payload) = ([0; FRAME], Vec::new());
            bytemuck::cast_slice_mut(&mut samples).copy_from_slice(frame);
            own(&mut self.encoder).encode(&samples, &mut payload);
            payload
        };
        let payloads: Vec<_> = self.pending.chunks_exact(FRAME_BYTES).map(encode).collect();
        self.pending.drain(..payloads.len() * FRAME_BYTES);
        payloads
    }
}

#[pyclass(module = "talkover._core")]
struct OpusDecoder(Mutex<Decoder>);

#[pymethods]
impl OpusDecoder {
    #[new]
    fn new() -> Self {
        Self(Mutex::default())
    }

    #[pyo3(signature = (payload, /))]
    fn decode<'py>(&mut self, payload: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
        let (py, payload) = (payload.py(), pcm::bytes(payload)?);
        let mut samples = Vec::new();
        py.detach(|| own(&mut self.0).decode(&payload, &mut samples));
        Ok(PyBytes::new(py, bytemuck::cast_slice(&samples)))
    }

    #[getter]
    fn concealed(&mut self) -> u64 {
        own(&mut self.0).concealed()
    }
}

/// PyO3 has already made the borrow exclusive, so the lock is never taken.
pub fn own<T>(mutex: &mut Mutex<T>) -> &mut T {
    mutex.get_mut().unwrap_or_else(PoisonError::into_inner)
}

pub fn to_form(name: &str) -> PyResult<Form> {
    match name {
        "big-endian" => Ok(Form::BigEndian),
        "little-endian" => Ok(Form::LittleEndian),
        "bare" => Ok(Form::Bare),
        _ => {
            Err(InputError::new_err(format!("form must be big-endian, little-endian or bare; got {name:?}")))
        }
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<OpusEncoder>()?;
    module.add_class::<OpusDecoder>()
}
