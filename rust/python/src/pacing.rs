//! `Pacer` and `Ring`.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use talkover_core::pacer::{self, FRAME_MS};
use talkover_core::playout::{Item, Outcome, Playout, Report};
use talkover_core::{Micros, SegmentId, ring};

use crate::pcm;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Pacer>()?;
    module.add_class::<Ended>()?;
    module.add_class::<Ring>()
}

pub fn micros(seconds: f64) -> Micros {
    (seconds * 1e6).round() as Micros
}

pub fn check_frame_ms(frame_ms: u32) -> PyResult<u32> {
    let error = || PyValueError::new_err(format!("frame_ms must be within {FRAME_MS:?}, not {frame_ms}"));
    FRAME_MS.contains(&frame_ms).then_some(frame_ms).ok_or_else(error)
}

#[pyclass(frozen, get_all, module = "talkover._core")]
pub struct Ended {
    segment: SegmentId,
    outcome: &'static str,
    sent: u64,
    received: u64,
    marks: usize,
}

impl From<Report> for Ended {
    fn from(Report { segment, outcome, sent, received, marks }: Report) -> Self {
        let outcome = match outcome {
            Outcome::Played => "played",
            Outcome::Retired => "retired",
            Outcome::Broken => "broken",
        };
        Self { segment, outcome, sent, received, marks }
    }
}

#[pymethods]
impl Ended {
    fn __repr__(&self) -> String {
        let Self { segment, outcome, sent, received, marks } = self;
        format!(
            "Ended(segment={segment}, outcome='{outcome}', sent={sent}, received={received}, marks={marks})"
        )
    }
}

#[pyclass(module = "talkover._core")]
struct Pacer {
    pacer: pacer::Pacer,
    playout: Playout<String>,
    count: SegmentId,
}

#[pymethods]
impl Pacer {
    #[new]
    #[pyo3(signature = (start, frame_ms = 100))]
    fn new(start: f64, frame_ms: u32) -> PyResult<Self> {
        let pacer = pacer::Pacer::new(check_frame_ms(frame_ms)?, micros(start));
        Ok(Self { pacer, playout: Playout::default(), count: 0 })
    }

    #[getter]
    fn deadline(&self) -> f64 {
        self.pacer.deadline() as f64 / 1e6
    }

    fn open(&mut self) -> SegmentId {
        self.count += 1;
        self.playout.open(self.count, false);
        self.count
    }

    fn push(&mut self, segment: SegmentId, audio: &Bound<'_, PyAny>) -> PyResult<()> {
        self.playout.push(segment, &pcm::bytes(audio)?);
        Ok(())
    }

    fn mark(&mut self, segment: SegmentId, label: String) {
        self.playout.mark_end(segment, label);
    }

    fn close(&mut self, segment: SegmentId) {
        self.playout.close(segment, Outcome::Played);
    }

    fn retire(&mut self, segment: SegmentId) -> Option<Ended> {
        self.playout.retire(segment).map(Ended::from)
    }

    fn poll<'py>(&mut self, py: Python<'py>, now: f64) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (mut items, size) = (Vec::new(), self.pacer.frame_bytes());
        self.pacer.poll(micros(now), &mut self.playout, &mut Vec::new(), |item| {
            items.push(match item {
                Item::Audio(pcm) => Ok(PyBytes::new(py, pcm).into_any()),
                Item::Silence => PyBytes::new_with(py, size, |_| Ok(())).map(Bound::into_any),
                Item::Mark(label) => label.into_bound_py_any(py),
                Item::Ended(report) => Ended::from(report).into_bound_py_any(py),
            });
        });
        items.into_iter().collect()
    }
}

#[pyclass(module = "talkover._core")]
struct Ring(ring::Ring);

#[pymethods]
impl Ring {
    #[new]
    fn new(capacity: usize) -> Self {
        Self(ring::Ring::new(capacity))
    }

    fn push(&mut self, audio: &Bound<'_, PyAny>) -> PyResult<()> {
        self.0.push(&pcm::bytes(audio)?);
        Ok(())
    }

    #[pyo3(signature = (size = None))]
    fn pop<'py>(&mut self, py: Python<'py>, size: Option<usize>) -> PyResult<Bound<'py, PyBytes>> {
        let size = size.unwrap_or(usize::MAX).min(self.0.len()) & !1;
        PyBytes::new_with(py, size, |mut room| {
            self.0.pop(size, |bytes| {
                room.split_off_mut(..bytes.len()).expect("sized above").copy_from_slice(bytes)
            });
            Ok(())
        })
    }

    #[getter]
    fn dropped(&self) -> u64 {
        self.0.dropped()
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }
}
