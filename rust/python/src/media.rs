//! Decoders and the Ogg writer. They work without the GIL, and hold state that may not be shared.

use std::fs::File;
use std::os::fd::BorrowedFd;
use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use talkover_media as media;

use crate::opus::own;
use crate::pcm;
use crate::resample::input_error;

/// Bytes of PCM below which decoding costs less than taking the GIL back.
const QUICK: usize = 16 << 10;

#[pyclass(module = "talkover._core")]
struct MediaDecoder {
    decoder: Mutex<media::Decoder>,
    is_pcm: bool,
}

#[pymethods]
impl MediaDecoder {
    #[staticmethod]
    fn pcm(channels: usize, from_rate: u32, rate: u32) -> PyResult<Self> {
        let decoder = media::Decoder::pcm(channels, from_rate, rate).map_err(input_error)?;
        Ok(Self { decoder: decoder.into(), is_pcm: true })
    }

    #[staticmethod]
    fn opus(rate: u32) -> PyResult<Self> {
        Ok(Self { decoder: media::Decoder::opus(rate).map_err(input_error)?.into(), is_pcm: false })
    }

    #[staticmethod]
    fn container(rate: u32) -> Self {
        Self { decoder: media::Decoder::container(rate).into(), is_pcm: false }
    }

    #[pyo3(signature = (data, /, last = false))]
    fn decode<'py>(&mut self, data: &Bound<'py, PyAny>, last: bool) -> PyResult<Bound<'py, PyBytes>> {
        let (py, data, mut out) = (data.py(), pcm::bytes(data)?, Vec::new());
        let decoder = own(&mut self.decoder);
        let mut work = || {
            decoder.decode(&data, &mut out)?;
            if last { decoder.finish(&mut out) } else { Ok(()) }
        };
        if self.is_pcm && data.len() < QUICK { work() } else { py.detach(work) }.map_err(input_error)?;
        Ok(PyBytes::new(py, bytemuck::cast_slice(&out)))
    }
}

#[pyclass(module = "talkover._core")]
struct MediaReader {
    reader: Mutex<media::Reader>,
    /// Set once the reader has ended. An error waits here until the audio before it has been taken.
    end: Option<media::Result<()>>,
}

#[pymethods]
impl MediaReader {
    #[new]
    #[pyo3(signature = (file, rate, ahead = false))]
    fn new(file: &Bound<'_, PyAny>, rate: u32, ahead: bool) -> PyResult<Self> {
        let fd = file.call_method0("fileno")?.extract()?;
        // SAFETY: `file` keeps the descriptor open while it is copied.
        let copy = File::from(unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned()?);
        let mut reader = file.py().detach(|| media::Reader::from_file(copy, rate)).map_err(input_error)?;
        if ahead {
            reader.decode_ahead();
        }
        Ok(Self { reader: reader.into(), end: None })
    }

    #[pyo3(signature = (samples, /))]
    fn read<'py>(&mut self, py: Python<'py>, samples: usize) -> PyResult<Bound<'py, PyBytes>> {
        let mut out = Vec::new();
        py.detach(|| {
            while self.end.is_none() && out.len() < samples {
                self.end = match own(&mut self.reader).read(&mut out) {
                    Ok(true) => None,
                    ended => Some(ended.map(drop)),
                };
            }
        });
        match &self.end {
            Some(Err(error)) if out.is_empty() => Err(input_error(error)),
            _ => Ok(PyBytes::new(py, bytemuck::cast_slice(&out))),
        }
    }
}

#[pyclass(module = "talkover._core")]
struct OggWriter(media::OggWriter);

#[pymethods]
impl OggWriter {
    #[new]
    fn new() -> Self {
        Self(media::OggWriter::default())
    }

    #[pyo3(signature = (packets, /, samples = None))]
    fn write(&mut self, packets: Vec<Vec<u8>>, samples: Option<u64>) -> PyResult<Vec<u8>> {
        self.0.write(packets, samples).map_err(input_error)
    }
}

#[pyfunction]
#[pyo3(signature = (packet, /))]
fn opus_microseconds(packet: &[u8]) -> PyResult<u128> {
    let duration = media::opus_duration(packet);
    duration.map(|duration| duration.as_micros()).map_err(|_| input_error("an Opus packet is corrupt"))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<MediaDecoder>()?;
    module.add_class::<MediaReader>()?;
    module.add_class::<OggWriter>()?;
    module.add_function(wrap_pyfunction!(opus_microseconds, module)?)
}
