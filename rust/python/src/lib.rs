//! The `talkover._core` extension. Each module converts values for one part of the Rust side.

use pyo3::prelude::*;

mod call;
mod frame;
mod load;
mod media;
mod opus;
mod pacing;
mod pcm;
mod resample;
mod runtime;
mod vad;
mod wire;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    call::register(module)?;
    frame::register(module)?;
    load::register(module)?;
    media::register(module)?;
    opus::register(module)?;
    pacing::register(module)?;
    resample::register(module)?;
    runtime::register(module)?;
    vad::register(module)?;
    wire::register(module)
}
