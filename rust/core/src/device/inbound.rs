//! What a device sends: bytes in, PCM and control frames out.
//!
//! Reading goes in lockstep with the session wherever its answer decides what later bytes mean:
//! after AUTH, and in turn-taking modes after every control frame and before a new turn's audio.
//! With `Transport::Messages` audio names no turn, and reading pauses after every text message.

use super::messages::Messages;
use super::{Header, Transport};
use crate::frame::{Codec, Direction, Flow, Frame, Images, Parser, TaskId, kind};
use crate::opus::{Decoder, Form};
use crate::ws::{self, Opcode};
use crate::{BYTES_PER_MS, MS, Micros};

/// Payload caps, in bytes.
const MAX_BEFORE_AUTH: usize = 8 << 10;
const MAX_PAYLOAD: usize = 256 << 10;
/// A WebSocket message may hold many frames, even a whole recording.
const MAX_MESSAGE: usize = 4 << 20;
/// Where a message is a frame. Such devices can send no more.
const MAX_SINGLE_MESSAGE: usize = 64 << 10;

/// Input is charged in time, and a device may be this far in debt: 8 MB, or 800 control frames.
const MAX_DEBT: Micros = 16_000 * MS;
/// Per byte received or decoded: 500 kB/s, over 15 times what PCM needs.
const BYTE_COST: Micros = 2;
/// Per audio or image frame: 2000 a second.
const MEDIA_COST: Micros = MS / 2;
/// Per frame that wakes Python: 50 a second.
const CONTROL_COST: Micros = 20 * MS;
/// Opus is decoded a second at a time, about 0.5 ms of work, before other calls get a turn.
const DECODE_SLICE: usize = 1000 * BYTES_PER_MS;

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Pcm(&'a [u8]),
    /// Audio waits under a task id that the session has not accepted.
    Turn(TaskId),
    Image(&'a [u8]),
    Control(Frame<'a>),
    /// The answer to a ping of `Spurts`.
    Receipt([u8; 16]),
}

/// Why the connection cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The device closed it in good order.
    Left,
    /// The device must be told this.
    Refused(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reading {
    Freely,
    /// Until the session resumes it.
    Paused,
    /// Until the next poll.
    Resting,
}

pub struct Inbound {
    websocket: Option<ws::Reader>,
    parser: Parser,
    /// Takes the place of the parser.
    messages: Option<Box<Messages>>,
    frames: Frames,
}

struct Frames {
    reading: Reading,
    authenticated: bool,
    turns: bool,
    /// Reading pauses after every control frame.
    lockstep: bool,
    /// With `turns`, the task id whose audio passes.
    accepted: Option<TaskId>,
    /// The task id whose audio is dropped, until the next control frame.
    ignored: Option<TaskId>,
    opus: Option<Box<Decoder>>,
    images: Images,
    decoded: usize,
    paid_until: Micros,
    last_at: Micros,
}

impl Inbound {
    pub fn new(transport: Transport, now: Micros) -> Self {
        let messages = (transport == Transport::Messages).then(Box::default);
        let limit = if messages.is_some() { MAX_SINGLE_MESSAGE } else { MAX_MESSAGE };
        Self {
            websocket: (transport != Transport::Tcp).then(|| ws::Reader::new(true, limit)),
            messages,
            parser: Parser::new(Direction::Up, Codec::Pcm, MAX_BEFORE_AUTH),
            frames: Frames {
                reading: Reading::Freely,
                authenticated: false,
                turns: false,
                lockstep: true,
                accepted: None,
                ignored: None,
                opus: None,
                images: Images::default(),
                decoded: 0,
                paid_until: now,
                last_at: now,
            },
        }
    }

    pub fn authenticate(&mut self, codec: Codec, turns: bool) {
        self.parser.set_codec(codec);
        self.parser.set_max_payload(MAX_PAYLOAD);
        self.frames.opus = (codec == Codec::Opus).then(|| Box::new(Decoder::new()));
        (self.frames.authenticated, self.frames.turns) = (true, turns);
        self.frames.lockstep = turns || self.messages.is_some();
    }

    pub fn set_audio_header(&mut self, header: Header) {
        if let (Some(messages), Some(decoder)) = (&mut self.messages, &mut self.frames.opus) {
            messages.header = header;
            decoder.expect(Form::Bare);
        }
    }

    /// Audio under `task` passes from now on.
    pub fn accept(&mut self, task: Option<TaskId>) {
        self.frames.accepted = task;
    }

    pub fn ignore(&mut self, task: TaskId) {
        self.frames.ignored = Some(task);
    }

    pub fn resume(&mut self) {
        self.frames.reading = Reading::Resting;
    }

    pub fn wants_input(&self) -> bool {
        self.frames.reading == Reading::Freely
    }

    /// Input is held that an empty `feed` would read.
    pub fn is_resting(&self) -> bool {
        self.frames.reading == Reading::Resting
    }

    /// When the last whole frame came.
    pub fn last_at(&self) -> Micros {
        self.frames.last_at
    }

    /// Bytes that belonged to no frame, and Opus packets that were corrupt.
    pub fn losses(&self) -> (u64, u64) {
        let discarded = self.messages.as_ref().map_or(self.parser.discarded(), |messages| messages.discarded);
        (discarded, self.frames.opus.as_ref().map_or(0, |decoder| decoder.concealed()))
    }

    /// Reads the device's bytes. WebSocket pongs go to `out`; `pcm` is scratch space.
    pub fn feed(
        &mut self,
        now: Micros,
        input: &mut [u8],
        out: &mut Vec<u8>,
        pcm: &mut Vec<i16>,
        mut sink: impl FnMut(Input<'_>),
    ) -> Result<(), Fault> {
        let Self { websocket, parser, messages, frames } = self;
        let resting = frames.reading == Reading::Resting;
        if resting {
            frames.reading = Reading::Freely;
        }
        frames.decoded = 0;
        frames.paid_until = frames.paid_until.max(now) + input.len() as Micros * BYTE_COST;
        let mut fault = None;
        if resting && let Some(messages) = messages {
            messages.release(|frame| frames.take(now, frame, pcm, &mut sink));
        }
        let marked = messages.is_none();
        let mut parse = |opcode, bytes: &[u8], fault: &mut Option<Fault>| {
            if opcode == Opcode::Pong {
                bytes.try_into().into_iter().for_each(|pong| sink(Input::Receipt(pong)));
            } else if let Some(messages) = messages {
                if frames.reading != Reading::Freely {
                    messages.hold(opcode, bytes);
                } else if let Some(frame) = messages.frame(opcode, bytes) {
                    frames.take(now, frame, pcm, &mut sink);
                }
            } else if frames.reading != Reading::Freely {
                parser.hold(bytes);
            } else if parser.feed(bytes, |frame| frames.take(now, frame, pcm, &mut sink)).is_err() {
                *fault = Some(Fault::Refused("frame too large"));
            }
        };
        match websocket {
            None => parse(Opcode::Binary, input, &mut fault),
            Some(reader) => {
                if resting && marked {
                    parse(Opcode::Binary, &[], &mut fault);
                }
                let read = reader.feed(input, |opcode, payload| match opcode {
                    _ if fault.is_some() => {}
                    Opcode::Binary | Opcode::Text | Opcode::Pong => parse(opcode, payload, &mut fault),
                    Opcode::Ping => ws::write(out, Opcode::Pong, None, payload),
                    Opcode::Close => fault = Some(Fault::Left),
                });
                fault = fault.or(read.err().map(|error| match error {
                    ws::Error::TooLarge => Fault::Refused("frame too large"),
                    ws::Error::Malformed(why) => Fault::Refused(why),
                }));
            }
        }
        let flooded = frames.paid_until > now + MAX_DEBT;
        fault.or(flooded.then_some(Fault::Refused("sending too fast"))).map_or(Ok(()), Err)
    }
}

impl Frames {
    fn take(
        &mut self,
        now: Micros,
        frame: Frame<'_>,
        pcm: &mut Vec<i16>,
        sink: &mut impl FnMut(Input<'_>),
    ) -> Flow {
        self.last_at = now;
        self.paid_until += MEDIA_COST;
        match frame.kind {
            _ if self.paid_until > now + MAX_DEBT => Flow::Pause,
            kind::AUDIO if self.ignored == Some(frame.task) => Flow::Next,
            kind::AUDIO if self.authenticated && self.turns && self.accepted != Some(frame.task) => {
                self.tell(Input::Turn(frame.task), sink);
                self.reading = Reading::Paused;
                Flow::Again
            }
            kind::AUDIO if self.authenticated => self.audio(frame.payload, pcm, sink),
            kind::IMAGE if self.authenticated => {
                if let Some(jpeg) = self.images.push(frame) {
                    self.paid_until += CONTROL_COST;
                    sink(Input::Image(jpeg));
                }
                Flow::Next
            }
            _ => {
                self.ignored = None;
                self.tell(Input::Control(frame), sink);
                if !self.lockstep {
                    return Flow::Next;
                }
                self.reading = Reading::Paused;
                Flow::Pause
            }
        }
    }

    fn tell(&mut self, input: Input<'_>, sink: &mut impl FnMut(Input<'_>)) {
        self.paid_until += CONTROL_COST;
        sink(input);
    }

    fn audio(&mut self, payload: &[u8], pcm: &mut Vec<i16>, sink: &mut impl FnMut(Input<'_>)) -> Flow {
        let Some(decoder) = &mut self.opus else {
            sink(Input::Pcm(payload));
            return Flow::Next;
        };
        pcm.clear();
        decoder.decode(payload, pcm);
        let bytes = bytemuck::cast_slice(pcm);
        sink(Input::Pcm(bytes));
        self.paid_until += bytes.len() as Micros * BYTE_COST;
        self.decoded += bytes.len();
        if self.decoded < DECODE_SLICE {
            return Flow::Next;
        }
        self.reading = Reading::Resting;
        Flow::Pause
    }
}
