//! Doubao's envelope and protobuf, for the messages that Python reads and writes itself.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyInt};
use talkover_core::provider::envelope::Frame;
use talkover_core::provider::protobuf::{self, Value};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(encode_envelope, module)?)?;
    module.add_function(wrap_pyfunction!(decode_envelope, module)?)?;
    module.add_function(wrap_pyfunction!(encode_protobuf, module)?)?;
    module.add_function(wrap_pyfunction!(decode_protobuf, module)?)
}

#[pyfunction]
fn encode_envelope(
    kind: u8,
    payload: &[u8],
    event: Option<i32>,
    id: &str,
    sequence: Option<i32>,
    last: bool,
    code: Option<u32>,
) -> Vec<u8> {
    let mut out = Vec::with_capacity(24 + id.len() + payload.len());
    Frame { kind, last, code, sequence, event, id: id.as_bytes(), payload: payload.into() }.write(&mut out);
    out
}

type FrameTuple<'py> = (u8, Bound<'py, PyBytes>, Option<i32>, String, Option<i32>, bool, Option<u32>);

#[pyfunction]
fn decode_envelope<'py>(py: Python<'py>, message: &[u8]) -> PyResult<FrameTuple<'py>> {
    let Frame { kind, last, code, sequence, event, id, payload } =
        Frame::read(message).map_err(PyValueError::new_err)?;
    Ok((kind, PyBytes::new(py, &payload), event, String::from_utf8_lossy(id).into(), sequence, last, code))
}

#[pyfunction]
fn encode_protobuf(fields: Vec<(u64, Bound<'_, PyAny>)>) -> PyResult<Vec<u8>> {
    let mut out = Vec::new();
    for (number, value) in &fields {
        let value = match value.cast::<PyBytes>() {
            Ok(bytes) => Value::Bytes(bytes.as_bytes()),
            Err(_) => Value::Varint(value.extract::<i64>()?.cast_unsigned()),
        };
        protobuf::write(*number, value, &mut out);
    }
    Ok(out)
}

#[pyfunction]
fn decode_protobuf<'py>(py: Python<'py>, message: &[u8]) -> PyResult<Vec<(u64, Bound<'py, PyAny>)>> {
    let mut fields = Vec::new();
    protobuf::fields(message, |number, value| {
        fields.push(match value {
            Value::Varint(value) => (number, PyInt::new(py, value.cast_signed()).into_any()),
            Value::Bytes(bytes) => (number, PyBytes::new(py, bytes).into_any()),
        });
    })
    .ok_or_else(|| PyValueError::new_err("it is not protobuf"))?;
    Ok(fields)
}
