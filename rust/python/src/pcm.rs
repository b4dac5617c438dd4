//! Audio arguments: PCM16 as `bytes`, any other byte buffer, or a NumPy `int16` array.

use std::borrow::Cow;

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

/// The little-endian bytes of `audio`. Only `bytes` is borrowed: other buffers can change under us.
pub fn bytes<'a>(audio: &'a Bound<'_, PyAny>) -> PyResult<Cow<'a, [u8]>> {
    if let Ok(bytes) = audio.cast::<PyBytes>() {
        return Ok(Cow::Borrowed(bytes.as_bytes()));
    }
    let buffer = PyUntypedBuffer::get(audio)?;
    let py = audio.py();
    if buffer.dimensions() != 1 {
        Err(PyTypeError::new_err(format!(
            "audio must be mono, with one dimension; got shape {:?}",
            buffer.shape()
        )))
    } else if let Ok(bytes) = buffer.as_typed::<u8>() {
        Ok(Cow::Owned(bytes.to_vec(py)?))
    } else if let (Ok(samples), b"h" | b"<h" | b"=h") = (buffer.as_typed::<i16>(), buffer.format().to_bytes())
    {
        Ok(Cow::Owned(bytemuck::cast_slice(&samples.to_vec(py)?).to_vec()))
    } else {
        Err(PyTypeError::new_err(format!(
            "audio must be bytes or int16 samples; got format {:?}",
            buffer.format()
        )))
    }
}
