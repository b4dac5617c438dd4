//! `Call`: one method for each command. None waits.

use std::net::TcpStream;
use std::os::fd::{FromRawFd, RawFd};
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use talkover_core::call::{Command, Epoch};
use talkover_core::device::{Header, Packet, Transport};
use talkover_core::frame::{Codec, TaskId};
use talkover_core::mic::Gate;
use talkover_core::provider::{self, Framing, Kind};
use talkover_core::resample::Resampler;
use talkover_core::uplink::{EVENT_BYTES, Injection, MAX_PACKET_MS, Style};
use talkover_core::{BYTES_PER_MS, MS, RATE, SegmentId, opus};
use talkover_runtime::{CallId, Device, Handle};

use crate::pacing::{check_frame_ms, micros};
use crate::pcm;
use crate::runtime::{Runtime, Tls};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Call>()?;
    module.add_class::<Dialect>()
}

type PacketTuple = (u8, TaskId, Vec<u8>);

fn check_rate(rate: u32) -> PyResult<u32> {
    Resampler::new(rate, RATE).map(|_| rate).map_err(|error| PyValueError::new_err(error.to_string()))
}

/// Takes over a socket that Python has detached.
fn adopt(socket: &Bound<'_, PyAny>) -> PyResult<TcpStream> {
    let descriptor: RawFd = socket.call_method0(pyo3::intern!(socket.py(), "detach"))?.extract()?;
    if descriptor < 0 {
        return Err(PyValueError::new_err("the socket is closed"));
    }
    // SAFETY: `socket.detach()` gave up the descriptor, so nothing else will close it.
    Ok(unsafe { TcpStream::from_raw_fd(descriptor) })
}

#[pyclass(frozen, module = "talkover._core")]
struct Dialect(Arc<provider::Dialect>);

#[pymethods]
impl Dialect {
    #[new]
    #[pyo3(signature = (
        *, framing = "json", kinds = Vec::new(), audio_key = String::new(), reply_key = String::new(),
        question_key = String::new(), utterance_key = String::new(), rate = RATE, uplink_rate = RATE,
        packet_ms = 20, paced = true, fills = true, append = Default::default(), cancel = Vec::new(),
        cancel_on_speech = false, stall_ms = 10_000
    ))]
    #[expect(clippy::too_many_arguments, reason = "keyword arguments, one for each field")]
    fn new(
        framing: &str,
        kinds: Vec<(String, String)>,
        audio_key: String,
        reply_key: String,
        question_key: String,
        utterance_key: String,
        rate: u32,
        uplink_rate: u32,
        packet_ms: usize,
        paced: bool,
        fills: bool,
        append: (Vec<u8>, Vec<u8>),
        cancel: Vec<u8>,
        cancel_on_speech: bool,
        stall_ms: u64,
    ) -> PyResult<Self> {
        let kind = |(name, kind): (String, String)| match kind.as_str() {
            "text" => Ok((name, Kind::Text)),
            "text-end" => Ok((name, Kind::TextEnd)),
            "start" => Ok((name, Kind::Start)),
            "audio" => Ok((name, Kind::Audio)),
            "end" => Ok((name, Kind::End)),
            "interrupt" => Ok((name, Kind::Interrupt)),
            "interrupt-once" => Ok((name, Kind::InterruptOnce)),
            "turn" => Ok((name, Kind::Turn)),
            _ => Err(PyValueError::new_err(format!("unknown kind of event {kind:?}"))),
        };
        let framing = match framing {
            "json" => Framing::Json,
            "envelope" => Framing::Envelope,
            "protobuf" => Framing::Protobuf,
            _ => return Err(PyValueError::new_err(format!("unknown framing {framing:?}"))),
        };
        if !(1..=MAX_PACKET_MS).contains(&packet_ms)
            || !(packet_ms * BYTES_PER_MS).is_multiple_of(EVENT_BYTES)
        {
            return Err(PyValueError::new_err(format!(
                "packet_ms must be a multiple of 20 up to {MAX_PACKET_MS}"
            )));
        }
        Ok(Self(Arc::new(provider::Dialect {
            framing,
            uplink_rate: check_rate(uplink_rate)?,
            uplink: Style { packet: packet_ms * BYTES_PER_MS, paced, fills },
            kinds: kinds.into_iter().map(kind).collect::<PyResult<_>>()?,
            audio_key,
            reply_key,
            question_key,
            utterance_key,
            rate: check_rate(rate)?,
            append,
            cancel,
            cancel_on_speech,
            stall: stall_ms * MS,
        })))
    }
}

#[pyclass(frozen, subclass, module = "talkover._core")]
struct Call(Handle);

#[pymethods]
impl Call {
    #[new]
    #[pyo3(signature = (runtime, device = None, upgrade = None, messages = false))]
    fn new(
        runtime: &Runtime,
        device: Option<&Bound<'_, PyAny>>,
        upgrade: Option<&[u8]>,
        messages: bool,
    ) -> PyResult<Self> {
        let transport = match upgrade {
            Some(_) if messages => Transport::Messages,
            Some(_) => Transport::WebSocket,
            None => Transport::Tcp,
        };
        let greeting = upgrade.unwrap_or_default().to_vec();
        let device = device.map(adopt).transpose()?.map(|stream| Device { stream, transport, greeting });
        Ok(Self(runtime.0.open(device)))
    }

    #[getter]
    fn id(&self) -> CallId {
        self.0.id
    }

    #[pyo3(signature = (*, opus_up, opus_down, complexity, turns, idle_s))]
    fn authenticate(
        &self,
        opus_up: bool,
        opus_down: Option<&str>,
        complexity: Option<u8>,
        turns: bool,
        idle_s: f64,
    ) -> PyResult<()> {
        let up = if opus_up { Codec::Opus } else { Codec::Pcm };
        let form = opus_down.map(crate::opus::to_form).transpose()?;
        let down = form.map(|form| (form, complexity.unwrap_or(opus::DEFAULT_COMPLEXITY)));
        self.0.command(Command::Authenticate { up, down, turns, idle: micros(idle_s) });
        Ok(())
    }

    fn resume(&self) {
        self.0.command(Command::Resume);
    }

    fn accept(&self, task: Option<TaskId>) {
        self.0.command(Command::Accept(task));
    }

    fn ignore(&self, task: TaskId) {
        self.0.command(Command::Ignore(task));
    }

    fn close_mic(&self) {
        self.0.command(Command::Gate(Gate::Closed));
    }

    fn open_mic(&self) {
        self.0.command(Command::Gate(Gate::Open));
    }

    fn open_mic_for_utterance(&self, silence_ms: u32) {
        self.0.command(Command::Gate(Gate::Utterance(silence_ms)));
    }

    fn open_mic_on_speech(&self) {
        self.0.command(Command::Gate(Gate::Speech));
    }

    fn tap_mic(&self) {
        self.0.command(Command::Tap);
    }

    fn hear(&self, audio: &Bound<'_, PyAny>) -> PyResult<()> {
        self.0.command(Command::Hear(pcm::bytes(audio)?.into_owned()));
        Ok(())
    }

    fn discard_mic(&self) {
        self.0.command(Command::Discard);
    }

    fn probe(&self, number: u32) {
        self.0.command(Command::Probe(number));
    }

    fn await_room(&self, size: usize) {
        self.0.command(Command::AwaitRoom(size));
    }

    fn stream(&self, task: TaskId, frame_ms: u32) -> PyResult<()> {
        self.0.command(Command::Stream { task, frame_ms: check_frame_ms(frame_ms)? });
        Ok(())
    }

    fn burst(&self, task: TaskId) {
        self.0.command(Command::Burst(task));
    }

    #[pyo3(signature = (*, version, complexity, opening, closing))]
    fn spurts(
        &self,
        version: u8,
        complexity: Option<u8>,
        opening: Vec<u8>,
        closing: Vec<u8>,
    ) -> PyResult<()> {
        let header =
            Header::of_version(version).ok_or_else(|| PyValueError::new_err("version must be 1, 2 or 3"))?;
        let complexity = complexity.unwrap_or(opus::DEFAULT_COMPLEXITY);
        self.0.command(Command::Spurts { header, complexity, opening, closing });
        Ok(())
    }

    fn send(&self, kind: u8, task: TaskId, payload: &[u8]) {
        self.0.command(Command::Send(Packet { kind, task, payload: payload.to_vec() }));
    }

    fn close_device(&self) {
        self.0.command(Command::CloseDevice);
    }

    fn open_segment(&self, segment: SegmentId) {
        self.0.command(Command::Open(segment));
    }

    fn play(&self, segment: SegmentId, audio: &Bound<'_, PyAny>, rate: u32) -> PyResult<()> {
        self.0.command(Command::Play {
            segment,
            rate: check_rate(rate)?,
            pcm: pcm::bytes(audio)?.into_owned(),
        });
        Ok(())
    }

    fn close_segment(&self, segment: SegmentId) {
        self.0.command(Command::Close(segment));
    }

    fn mark(&self, segment: SegmentId, first: usize, marks: Vec<(u64, PacketTuple)>) {
        let marks = marks.into_iter().map(|(at, (kind, task, payload))| (at, Packet { kind, task, payload }));
        self.0.command(Command::Mark { segment, first, marks: marks.collect() });
    }

    fn admit(&self, segment: SegmentId) {
        self.0.command(Command::Admit(segment));
    }

    fn retire(&self, segment: SegmentId) {
        self.0.command(Command::Retire(segment));
    }

    fn interrupt(&self) {
        self.0.command(Command::Interrupt);
    }

    fn hold_replies(&self, hold: bool) {
        self.0.command(Command::Hold(hold));
    }

    fn pause_on_speech(&self, on: bool) {
        self.0.command(Command::PauseOnSpeech(on));
    }

    fn speech_judged(&self) {
        self.0.command(Command::SpeechJudged);
    }

    fn allow_barge_in(&self, allow: bool) {
        self.0.command(Command::BargeIn(allow));
    }

    fn connect(
        &self,
        epoch: Epoch,
        socket: &Bound<'_, PyAny>,
        tls: Option<(Bound<'_, Tls>, String)>,
        dialect: &Dialect,
        request: &[u8],
    ) -> PyResult<()> {
        let tls =
            tls.map(|(tls, host)| tls.get().0.client(&host)).transpose().map_err(PyValueError::new_err)?;
        let connect = Command::Connect { epoch, dialect: dialect.0.clone(), request: request.to_vec() };
        self.0.link(adopt(socket)?, tls, connect);
        Ok(())
    }

    fn take_link(&self, epoch: Epoch, other: &Self) {
        self.0.take_link(epoch, &other.0);
    }

    fn start_uplink(&self) {
        self.0.command(Command::StartUplink);
    }

    fn stop_uplink(&self) {
        self.0.command(Command::StopUplink);
    }

    fn pause_uplink(&self) {
        self.0.command(Command::PauseUplink);
    }

    fn tell(&self, message: &[u8]) {
        self.0.command(Command::Tell(message.to_vec()));
    }

    fn tell_after_audio(&self, message: &[u8]) {
        self.0.command(Command::TellAfterAudio(message.to_vec()));
    }

    fn expect_reply(&self) {
        self.0.command(Command::Expect);
    }

    fn inject(
        &self,
        audio: &Bound<'_, PyAny>,
        commit: &[u8],
        capacity: usize,
        pause_ms: u64,
    ) -> PyResult<()> {
        let (pcm, commit) = (pcm::bytes(audio)?.into_owned(), commit.to_vec());
        self.0.command(Command::Inject(Box::new(Injection { pcm, commit, capacity, pause: pause_ms * MS })));
        Ok(())
    }

    fn close_link(&self) {
        self.0.command(Command::CloseLink);
    }

    fn release(&self) {
        self.0.release();
    }
}
