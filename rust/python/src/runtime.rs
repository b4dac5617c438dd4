//! `Runtime`: the shards, and their events as Python values.

use std::os::fd::RawFd;

use pyo3::exceptions::PyOSError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString, PyTuple};
use talkover_core::call::Event;
use talkover_core::overlap::Step;
use talkover_runtime::gauges::{Gauges, LATENESS_BOUNDS};

use crate::pacing::Ended;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Runtime>()?;
    module.add_class::<Tls>()
}

#[pyclass(frozen, module = "talkover._core")]
pub struct Tls(pub talkover_runtime::Tls);

#[pymethods]
impl Tls {
    #[new]
    fn new(py: Python<'_>) -> PyResult<Self> {
        py.detach(talkover_runtime::Tls::load).map(Self).map_err(PyOSError::new_err)
    }
}

#[pyclass(frozen, module = "talkover._core")]
pub struct Runtime(pub talkover_runtime::Runtime);

#[pymethods]
impl Runtime {
    #[new]
    #[pyo3(signature = (shards))]
    fn new(shards: Option<usize>) -> PyResult<Self> {
        Ok(Self(shards.map_or_else(talkover_runtime::Runtime::share, talkover_runtime::Runtime::start)?))
    }

    fn fileno(&self) -> RawFd {
        self.0.descriptor()
    }

    fn events<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let list = PyList::empty(py);
        for (id, event) in self.0.take_events() {
            let (handler, arguments) = convert(py, event)?;
            list.append((id, handler, arguments))?;
        }
        Ok(list)
    }

    fn loads(&self) -> Vec<f64> {
        self.0.gauges().map(Gauges::load).collect()
    }

    fn lateness(&self) -> (Vec<f64>, Vec<u64>, f64) {
        let (mut counts, mut total) = (vec![0; LATENESS_BOUNDS.len() + 1], 0);
        for (more, sum) in self.0.gauges().map(Gauges::lateness) {
            counts.iter_mut().zip(more).for_each(|(count, more)| *count += more);
            total += sum;
        }
        (LATENESS_BOUNDS.map(|bound| bound as f64 / 1e6).into(), counts, total as f64 / 1e6)
    }

    fn is_running(&self) -> bool {
        self.0.is_running()
    }

    fn stop(&self, py: Python<'_>) {
        py.detach(|| self.0.stop());
    }
}

/// The name of the handler that takes an event, and its arguments.
fn convert(py: Python<'_>, event: Event) -> PyResult<(&Bound<'_, PyString>, Bound<'_, PyTuple>)> {
    macro_rules! to {
        ($handler:literal $(, $argument:expr)*) => {
            Ok((intern!(py, $handler), ($($argument,)*).into_pyobject(py)?))
        };
    }
    let bytes = |bytes: &[u8]| PyBytes::new(py, bytes);
    match event {
        Event::Frame { kind, task, payload } => to!("on_frame", kind, bytes(&task), bytes(&payload)),
        Event::Turn(task) => to!("on_turn", bytes(&task)),
        Event::Image(jpeg) => to!("on_image", bytes(&jpeg)),
        Event::Mic(pcm) => to!("on_mic", bytes(&pcm)),
        Event::Speech(speaking) => to!("on_speech", speaking),
        Event::Overlap(Step::Pause) => to!("on_overlap", "pause"),
        Event::Overlap(Step::Yield) => to!("on_overlap", "yield"),
        Event::Overlap(Step::Resume) => to!("on_overlap", "resume"),
        Event::Woke => to!("on_woke"),
        Event::Drained(probe) => to!("on_drained", probe),
        Event::Overflow => to!("on_overflow"),
        Event::DeviceClosed { reason, losses } => {
            to!("on_device_closed", reason, losses.discarded, losses.concealed, losses.dropped)
        }
        Event::Answer { epoch, head } => to!("on_answer", epoch, bytes(&head)),
        Event::Message { epoch, segment, text } => to!("on_message", epoch, segment, bytes(&text)),
        Event::LinkClosed { epoch, reason } => to!("on_link_closed", epoch, reason),
        Event::Injected(dropped) => to!("on_injected", dropped),
        Event::Audio { segment, pcm } => to!("on_audio", segment, bytes(&pcm)),
        Event::Received { segment, samples } => to!("on_received", segment, samples),
        Event::Ended(report) => to!("on_ended", Ended::from(report)),
    }
}
