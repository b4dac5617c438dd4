//! `Resampler`, on byte buffers and NumPy arrays.

use std::borrow::Cow;

use numpy::{Element, PyArray1, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use talkover_core::resample::{self, UnsupportedRate};

use crate::frame::InputError;
use crate::pcm;

#[derive(Clone, Copy)]
enum Format {
    Bytes,
    Int16,
    Float32,
}

/// Streaming mono resampler. Output has the type of the input, and is aligned with it.
#[pyclass(module = "talkover._core")]
struct Resampler {
    inner: resample::Resampler,
    last: Format,
    /// The most audio that is held back.
    #[pyo3(get)]
    delay_ms: f64,
}

#[pymethods]
impl Resampler {
    #[new]
    fn new(from_rate: i64, to_rate: i64) -> PyResult<Self> {
        let hz = |rate| u32::try_from(rate).map_err(|_| UnsupportedRate(rate));
        let inner = hz(from_rate).and_then(|from| resample::Resampler::new(from, hz(to_rate)?));
        let inner = inner.map_err(input_error)?;
        let delay_ms = inner.delay() as f64 * 1000.0 / from_rate as f64;
        Ok(Self { inner, last: Format::Bytes, delay_ms })
    }

    /// The output that `audio` completes.
    #[pyo3(signature = (audio, /))]
    fn process<'py>(&mut self, audio: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = audio.py();
        let Some(array) = as_array(audio)? else {
            let mut out = Vec::new();
            self.inner.process_bytes(&pcm::bytes(audio)?, &mut out);
            self.last = Format::Bytes;
            return Ok(to_bytes(py, &out));
        };
        if let Ok(array) = array.cast::<PyArray1<i16>>() {
            let mut out = Vec::new();
            self.inner.process(&samples(array)?, &mut out);
            self.last = Format::Int16;
            Ok(to_array(py, out))
        } else if let Ok(array) = array.cast::<PyArray1<f32>>() {
            let mut out = Vec::new();
            self.inner.process_floats(&samples(array)?, &mut out).map_err(input_error)?;
            self.last = Format::Float32;
            Ok(to_array(py, out))
        } else {
            Err(PyTypeError::new_err(format!(
                "audio must be mono int16 or float32, with one dimension; got {} of shape {:?}",
                array.dtype(),
                array.shape()
            )))
        }
    }

    /// The held tail, in the type of the last input. The next input starts a new stream.
    fn flush<'py>(&mut self, py: Python<'py>) -> Bound<'py, PyAny> {
        match self.last {
            Format::Bytes => to_bytes(py, &self.tail()),
            Format::Int16 => to_array(py, self.tail::<i16>()),
            Format::Float32 => to_array(py, self.tail::<f32>()),
        }
    }
}

impl Resampler {
    fn tail<O: resample::Output>(&mut self) -> Vec<O> {
        let mut out = Vec::new();
        self.inner.flush(&mut out);
        out
    }
}

pub fn input_error(error: impl ToString) -> PyErr {
    InputError::new_err(error.to_string())
}

/// Asking NumPy whether `audio` is an array would import it, so ask only if it is loaded already.
fn as_array<'a, 'py>(audio: &'a Bound<'py, PyAny>) -> PyResult<Option<&'a Bound<'py, PyUntypedArray>>> {
    static MODULES: pyo3::sync::PyOnceLock<Py<PyDict>> = pyo3::sync::PyOnceLock::new();
    let py = audio.py();
    let possible = !audio.is_exact_instance_of::<PyBytes>()
        && MODULES.import(py, "sys", "modules")?.contains(intern!(py, "numpy"))?;
    Ok(if possible { audio.cast().ok() } else { None })
}

/// The array's own memory, or a copy if it is strided or misaligned.
fn samples<'a, T: Element + Copy>(array: &'a Bound<'_, PyArray1<T>>) -> PyResult<Cow<'a, [T]>> {
    // SAFETY: callers hold the GIL and run no Python code while they use the slice.
    match unsafe { array.as_slice() } {
        Ok(slice) => Ok(Cow::Borrowed(slice)),
        Err(_) => Ok(Cow::Owned(array.call_method0("copy")?.cast::<PyArray1<T>>()?.to_vec()?)),
    }
}

fn to_bytes<'py>(py: Python<'py>, samples: &[i16]) -> Bound<'py, PyAny> {
    PyBytes::new(py, bytemuck::cast_slice(samples)).into_any()
}

fn to_array<T: Element>(py: Python<'_>, samples: Vec<T>) -> Bound<'_, PyAny> {
    PyArray1::from_vec(py, samples).into_any()
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Resampler>()
}
