//! The frame codec.

use std::borrow::Cow;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};
use talkover_core::frame::{self, Codec, Direction, Flow, Frame, Parser, SEQ_MODULUS, TaskId, kind};

use crate::pcm;

pyo3::import_exception!(talkover.errors, InputError);

#[pyclass(module = "talkover._core")]
struct FrameParser {
    parser: Parser,
    /// The latest task id and its Python object, which a run of frames shares.
    task: (TaskId, Py<PyBytes>),
}

#[pymethods]
impl FrameParser {
    #[new]
    #[pyo3(signature = (direction = "up", codec = "pcm", max_payload = 262144))]
    fn new(py: Python<'_>, direction: &str, codec: &str, max_payload: usize) -> PyResult<Self> {
        let direction = match direction {
            "up" => Direction::Up,
            "down" => Direction::Down,
            _ => return Err(InputError::new_err(format!("direction must be up or down; got {direction:?}"))),
        };
        let parser = Parser::new(direction, to_codec(codec)?, max_payload);
        Ok(Self { parser, task: ([0; 8], PyBytes::new(py, &[0; 8]).unbind()) })
    }

    #[pyo3(signature = (data, /))]
    fn feed<'py>(&mut self, data: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
        let py = data.py();
        let frames = PyList::empty(py);
        let mut appended = Ok(());
        let parsed = self.parser.feed(&pcm::bytes(data)?, |frame| {
            if self.task.0 != frame.task {
                self.task = (frame.task, PyBytes::new(py, &frame.task).unbind());
            }
            appended = frames.append((frame.kind, &self.task.1, frame.seq, PyBytes::new(py, frame.payload)));
            if appended.is_ok() { Flow::Next } else { Flow::Again }
        });
        parsed.map_err(|error| InputError::new_err(error.to_string()))?;
        appended.map(|()| frames)
    }

    #[getter]
    fn discarded(&self) -> u64 {
        self.parser.discarded()
    }
}

#[pyfunction]
#[pyo3(
    signature = (r#type, task_id, seq, payload = None, codec = "pcm"),
    text_signature = "(type, task_id, seq, payload=b'', codec='pcm')"
)]
fn encode_frame(
    r#type: u8,
    task_id: &Bound<'_, PyAny>,
    seq: u64,
    payload: Option<&Bound<'_, PyAny>>,
    codec: &str,
) -> PyResult<Vec<u8>> {
    let payload = payload.map(text_or_bytes).transpose()?.unwrap_or_default();
    Ok(encode(r#type, to_task(task_id)?, seq, &frame::repair(r#type, to_codec(codec)?, &payload)))
}

#[pyfunction]
fn encode_image(task_id: &Bound<'_, PyAny>, jpeg: &Bound<'_, PyAny>) -> PyResult<Vec<Vec<u8>>> {
    let (task, jpeg) = (to_task(task_id)?, pcm::bytes(jpeg)?);
    let chunks = frame::image_chunks(&jpeg).map_err(InputError::new_err)?;
    Ok((0..).zip(chunks).map(|(seq, chunk)| encode(kind::IMAGE, task, seq, chunk)).collect())
}

fn encode(kind: u8, task: TaskId, seq: u64, payload: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    frame::write(&mut out, Frame { kind, task, seq: (seq % u64::from(SEQ_MODULUS)) as u16, payload });
    out
}

fn to_codec(name: &str) -> PyResult<Codec> {
    match name {
        "pcm" => Ok(Codec::Pcm),
        "opus" => Ok(Codec::Opus),
        _ => Err(InputError::new_err(format!("codec must be pcm or opus; got {name:?}"))),
    }
}

fn to_task(id: &Bound<'_, PyAny>) -> PyResult<TaskId> {
    let id = text_or_bytes(id)?;
    TaskId::try_from(&*id)
        .map_err(|_| InputError::new_err(format!("a task id has 8 bytes; got {}", id.len())))
}

fn text_or_bytes<'a>(value: &'a Bound<'_, PyAny>) -> PyResult<Cow<'a, [u8]>> {
    match value.cast::<PyString>() {
        Ok(text) => Ok(Cow::Borrowed(text.to_str()?.as_bytes())),
        Err(_) => pcm::bytes(value),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<FrameParser>()?;
    module.add_function(wrap_pyfunction!(encode_frame, module)?)?;
    module.add_function(wrap_pyfunction!(encode_image, module)?)
}
