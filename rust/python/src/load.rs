//! `run_load`. The engine gets a thread of its own, so drawing progress never holds up the load.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use talkover_load::Plan;

#[pyfunction]
fn run_load(py: Python<'_>, plan: &str, report: Py<PyAny>) -> PyResult<String> {
    let plan: Plan = plan.parse().map_err(PyValueError::new_err)?;
    let stop = AtomicBool::new(false);
    let (sender, progress) = mpsc::channel();
    py.detach(|| {
        std::thread::scope(|scope| {
            let (plan, stop) = (&plan, &stop);
            let engine = scope.spawn(move || talkover_load::run(plan, stop, |news| drop(sender.send(news))));
            // Progress comes twice a second, which is often enough to notice Ctrl-C.
            let reported = progress.into_iter().try_for_each(|news| {
                Python::attach(|py| py.check_signals().and_then(|()| report.call1(py, (news,)).map(drop)))
            });
            stop.store(true, Ordering::Relaxed);
            let results = engine.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            reported?;
            Ok(results?)
        })
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(run_load, module)?)
}
