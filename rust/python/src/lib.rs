//! The `talkover._core` extension. Each module converts values for one part of the Rust side.

use pyo3::prelude::*;

mod frame;
mod load;
mod opus;
mod pcm;
mod resample;
mod vad;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    frame::register(module)?;
    load::register(module)?;
    opus::register(module)?;
    resample::register(module)?;
    vad::register(module)
}
