//! A call with a model device and a model provider around it.

use std::sync::Arc;

use base64_simd::STANDARD as BASE64;
use serde_json::{Value, json};
use talkover_core::call::{Call, Command, Event, Output};
use talkover_core::device::Transport;
use talkover_core::frame::{self, Codec, Direction, Flow, Frame, Parser, TaskId, kind};
use talkover_core::mic::Gate;
use talkover_core::playout::Outcome;
use talkover_core::provider::{Dialect, Framing, Kind};
use talkover_core::ws::{self, Opcode};
use talkover_core::{MS, Micros};

pub const TASK: TaskId = *b"duplex00";

/// Reply audio comes at the device's rate, so that it arrives unchanged.
pub fn dialect() -> Dialect {
    let kinds = [
        ("text", Kind::Text),
        ("text-end", Kind::TextEnd),
        ("start", Kind::Start),
        ("audio", Kind::Audio),
        ("end", Kind::End),
        ("speech", Kind::Interrupt),
        ("turn", Kind::Turn),
    ];
    Dialect {
        framing: Framing::Json,
        uplink_rate: 16_000,
        uplink: Default::default(),
        kinds: kinds.map(|(name, kind)| (name.into(), kind)).into(),
        audio_key: "delta".into(),
        reply_key: "id".into(),
        question_key: "question".into(),
        utterance_key: "item".into(),
        rate: 16_000,
        append: (r#"{"audio":""#.into(), r#""}"#.into()),
        cancel: r#"{"cancel":1}"#.into(),
        cancel_on_speech: true,
        stall: 10_000 * MS,
    }
}

pub struct Rig {
    pub call: Call,
    pub now: Micros,
    pub events: Vec<Event>,
    /// What the device got.
    pub frames: Vec<(u8, u16, Vec<u8>)>,
    /// What the provider got.
    pub uplink: Vec<u8>,
    pub cancels: usize,
    out: Output,
    parser: Parser,
}

impl Rig {
    pub fn authenticated(turns: bool) -> Self {
        let (events, frames, uplink, out) = Default::default();
        let parser = Parser::new(Direction::Down, Codec::Pcm, 1 << 20);
        let call = Call::new(0, Some(Transport::Tcp), 0);
        let mut rig = Self { call, now: 0, events, frames, uplink, cancels: 0, out, parser };
        rig.command(Command::Authenticate { up: Codec::Pcm, down: None, turns, idle: 300_000 * MS });
        rig
    }

    pub fn duplex() -> Self {
        let mut rig = Self::authenticated(false);
        rig.connect();
        rig.command(Command::Gate(Gate::Open));
        rig.command(Command::Stream { task: TASK, frame_ms: 100 });
        rig
    }

    pub fn connect(&mut self) {
        self.command(Command::Connect { epoch: 1, dialect: Arc::new(dialect()), request: Vec::new() });
        self.call.from_link(self.now, &mut b"HTTP/1.1 101 OK\r\n\r\n".to_owned(), &mut self.out);
        self.command(Command::StartUplink);
    }

    pub fn command(&mut self, command: Command) {
        self.call.command(self.now, command, &mut self.out);
        self.wait(0);
    }

    pub fn device(&mut self, frames: &[(u8, TaskId, &[u8])]) {
        let mut bytes = Vec::new();
        for &(kind, task, payload) in frames {
            frame::write(&mut bytes, Frame { kind, task, seq: 0, payload });
        }
        self.call.from_device(self.now, &mut bytes, &mut self.out);
        self.wait(0);
    }

    pub fn provider(&mut self, event: Value) {
        let mut bytes = Vec::new();
        ws::write(&mut bytes, Opcode::Text, None, event.to_string().as_bytes());
        self.call.from_link(self.now, &mut bytes, &mut self.out);
        self.wait(0);
    }

    /// An event of reply `id`. An `audio` carries 100 ms in which every byte is `byte`.
    pub fn reply(&mut self, kind: &str, id: &str, byte: u8) {
        let audio = if kind == "end" { &[][..] } else { &[byte; 3200] };
        self.provider(json!({"type": kind, "id": id, "delta": BASE64.encode_to_string(audio)}));
    }

    pub fn wait(&mut self, ms: u64) {
        let until = self.now + ms * MS;
        loop {
            self.call.poll(self.now, &mut self.out);
            self.collect();
            if self.call.deadline() > until {
                self.now = until;
                return;
            }
            self.now = self.now.max(self.call.deadline());
        }
    }

    /// The first byte of each frame of speech that the device got.
    pub fn played(&self) -> Vec<u8> {
        let audio = self.frames.iter().filter(|frame| frame.0 == kind::AUDIO);
        audio.map(|frame| frame.2[0]).filter(|&byte| byte != 0).collect()
    }

    pub fn endings(&self) -> Vec<(u32, Outcome)> {
        let ending = |event: &Event| match event {
            Event::Ended(report) => Some((report.segment, report.outcome)),
            _ => None,
        };
        self.events.iter().filter_map(ending).collect()
    }

    /// The segment of each event of this type that reached the adapter.
    pub fn forwarded(&self, kind: &str) -> Vec<u32> {
        let segment = |event: &Event| match event {
            Event::Message { segment, text, .. } => {
                (serde_json::from_slice::<Value>(text).unwrap()["type"] == kind).then_some(*segment)
            }
            _ => None,
        };
        self.events.iter().filter_map(segment).collect()
    }

    fn collect(&mut self) {
        self.events.append(&mut self.out.events);
        let keep = |frame: Frame<'_>| {
            self.frames.push((frame.kind, frame.seq, frame.payload.to_vec()));
            Flow::Next
        };
        self.parser.feed(&std::mem::take(&mut self.out.device), keep).unwrap();
        let keep = |opcode, text: &[u8]| match serde_json::from_slice::<Value>(text) {
            _ if opcode != Opcode::Text => {}
            Ok(event) if event["cancel"] == 1 => self.cancels += 1,
            event => {
                BASE64.decode_append(event.unwrap()["audio"].as_str().unwrap(), &mut self.uplink).unwrap()
            }
        };
        ws::Reader::new(true, 1 << 20).feed(&mut std::mem::take(&mut self.out.link), keep).unwrap();
    }
}
