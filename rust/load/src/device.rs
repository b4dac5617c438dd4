//! One simulated device, over TCP or WebSocket.

use talkover_core::frame::{self, Codec, Direction, Flow, Frame, Parser, SEQ_MODULUS, kind};
use talkover_core::opus::Decoder;
use talkover_core::ws::{self, Opcode};

use crate::plan::WebSocket;
use crate::player::{Expected, Player};
use crate::provider::INTRODUCTION;
use crate::room::Room;
use crate::socket::{Arrival, Head, Socket};
use crate::tally::Tally;
use crate::uplink::Uplink;
use crate::{MAX_MESSAGE, Ns};

/// Buffers that all devices share.
#[derive(Default)]
pub struct Scratch {
    markers: Vec<[i16; 8]>,
    pcm: Vec<i16>,
    wire: Vec<u8>,
}

/// What a microphone sends.
pub enum Sound<'a> {
    Markers,
    /// Opus payloads, in a loop.
    Recording(&'a [Vec<u8>]),
    /// This speech, or else the echo of the downlink.
    Room(Option<&'a [i16]>),
}

pub struct Device {
    /// `None` once the server has dropped it.
    pub socket: Option<Socket>,
    pub uplink: Uplink,
    pub session: Session,
    websocket: Option<(Head, ws::Reader)>,
    /// Waits for the WebSocket upgrade.
    auth: Option<String>,
    parser: Parser,
}

/// What the server's frames have told a device.
pub struct Session {
    /// `None` for a call of the burst, which only sets up and sends.
    pub player: Option<Player>,
    pub gated: bool,
    /// The provider connection that a transcript has just named.
    pub introduced: Option<usize>,
    auth_sent: Ns,
    answered: bool,
    decoder: Option<Decoder>,
    /// Made by the first `Sound::Room`.
    room: Option<Room>,
}

impl Device {
    pub fn new(
        socket: Socket,
        token: &str,
        codec: Codec,
        uplink: Uplink,
        expected: Option<Expected>,
    ) -> Self {
        let format = if codec == Codec::Opus { "opus" } else { "pcm" };
        Self {
            socket: Some(socket),
            uplink,
            session: Session {
                player: expected.map(Player::new),
                gated: false,
                introduced: None,
                auth_sent: 0,
                answered: false,
                decoder: (codec == Codec::Opus).then(Decoder::new),
                room: None,
            },
            websocket: None,
            auth: Some(format!("{token}##mode:duplex##format:{format}##input_audio_format:{format}")),
            parser: Parser::new(Direction::Down, codec, MAX_MESSAGE),
        }
    }

    pub fn greet(&mut self, websocket: Option<&WebSocket>, now: Ns, scratch: &mut Scratch) {
        let (Some(WebSocket { host, path }), Some(socket)) = (websocket, &mut self.socket) else {
            return self.authenticate(now, scratch);
        };
        let key = base64_simd::STANDARD.encode_to_string(fastrand::u128(..).to_ne_bytes());
        let request = format!(
            "GET {path} HTTP/1.1\r\nHost: {host}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
             Sec-WebSocket-Key: {key}\r\nSec-WebSocket-Version: 13\r\n\r\n"
        );
        socket.send(request.as_bytes());
        self.websocket = Some((Head::default(), ws::Reader::new(false, MAX_MESSAGE)));
    }

    fn authenticate(&mut self, now: Ns, scratch: &mut Scratch) {
        let Some(auth) = self.auth.take() else { return };
        self.session.auth_sent = now;
        self.send(
            Frame { kind: kind::AUTH, task: *b"00000000", seq: 0, payload: auth.as_bytes() },
            &mut scratch.wire,
        );
    }

    fn send(&mut self, frame: Frame<'_>, wire: &mut Vec<u8>) {
        wire.clear();
        if self.websocket.is_some() {
            let length = frame::OVERHEAD + frame.payload.len();
            ws::write_with(wire, Opcode::Binary, mask(), length, |wire| frame::write(wire, frame));
        } else {
            frame::write(wire, frame);
        }
        self.socket.iter_mut().for_each(|socket| socket.send(wire));
    }

    /// Sends the microphone's next frame.
    pub fn speak(&mut self, call: usize, sound: Sound<'_>, now: Ns, scratch: &mut Scratch) {
        let payload = match sound {
            Sound::Markers => {
                self.uplink.markers(call, &mut scratch.markers);
                bytemuck::cast_slice(&scratch.markers)
            }
            Sound::Recording(payloads) => &payloads[self.uplink.frames % payloads.len()][..],
            Sound::Room(speech) => {
                let room = self.session.room.get_or_insert_default();
                room.record(self.uplink.frame_samples(), speech, &mut scratch.pcm);
                bytemuck::cast_slice(&scratch.pcm)
            }
        };
        let seq = (self.uplink.frames % usize::from(SEQ_MODULUS)) as u16;
        self.uplink.sent(now);
        self.send(Frame { kind: kind::AUDIO, task: *b"duplex00", seq, payload }, &mut scratch.wire);
    }

    pub fn feed(
        &mut self,
        arrival: Arrival,
        now: Ns,
        scratch: &mut Scratch,
        tally: &mut Tally,
    ) -> Result<(), String> {
        let Arrival { mut bytes, at, .. } = arrival;
        if let Some(head) = self.websocket.as_mut().and_then(|(head, _)| head.strip(&mut bytes)) {
            if !head.starts_with("HTTP/1.1 101") {
                return Err(format!("the upgrade was answered with {:?}", head.lines().next().unwrap_or("")));
            }
            self.authenticate(now, scratch);
        }
        let mut parse = |bytes: &[u8], tally: &mut Tally| {
            let discarded = self.parser.discarded();
            let fed = self.parser.feed(bytes, |frame| {
                self.session.on_frame(frame, at, &mut scratch.pcm, tally);
                Flow::Next
            });
            if fed.is_err() || self.parser.discarded() > discarded {
                tally.error("the server sent bytes that are not a frame");
            }
        };
        let Some((_, reader)) = &mut self.websocket else {
            parse(bytes, tally);
            return Ok(());
        };
        let read = reader.feed(bytes, |opcode, message| match (opcode, &mut self.socket) {
            (Opcode::Binary, _) => parse(message, tally),
            (Opcode::Text, _) => tally.error("a device was sent a text message"),
            (Opcode::Ping, Some(socket)) => {
                scratch.wire.clear();
                ws::write(&mut scratch.wire, Opcode::Pong, mask(), message);
                socket.send(&scratch.wire);
            }
            _ => {}
        });
        read.map_err(|error| error.to_string())
    }
}

fn mask() -> Option<[u8; 4]> {
    Some(fastrand::u32(..).to_ne_bytes())
}

impl Session {
    fn on_frame(&mut self, frame: Frame<'_>, at: Ns, pcm: &mut Vec<i16>, tally: &mut Tally) {
        tally.answered += usize::from(!std::mem::replace(&mut self.answered, true));
        let payload = frame.payload;
        match (frame.kind, &mut self.player) {
            (kind::AUDIO, Some(player)) => {
                if let Some(decoder) = &mut self.decoder {
                    let concealed = decoder.concealed();
                    pcm.clear();
                    decoder.decode(payload, pcm);
                    if decoder.concealed() > concealed {
                        tally.error("the server sent a corrupt Opus packet");
                    }
                } else if payload.len().is_multiple_of(2) {
                    pcm.resize(payload.len() / 2, 0);
                    bytemuck::cast_slice_mut(pcm).copy_from_slice(payload);
                } else {
                    return tally.error("the server sent PCM of odd length");
                }
                self.room.iter_mut().for_each(|room| room.play(pcm));
                player.hear(pcm, at, tally);
            }
            (kind::TEXT, Some(Player { reply, .. })) => reply.texted |= reply.started,
            (kind::END, Some(Player { reply, .. })) => reply.ended |= reply.started,
            (kind::LISTEN, _) if !self.gated => {
                self.gated = true;
                tally.gated += 1;
                tally.setup.add(self.auth_sent, at - self.auth_sent);
            }
            (kind::STATUS, player) => {
                let status = String::from_utf8_lossy(payload);
                if status.starts_with("##ERROR") {
                    tally.error(format!("the server said {status:?}"));
                } else if let Some(heard) = status.strip_prefix("##INFO:prompt:") {
                    match heard.trim().strip_prefix(INTRODUCTION) {
                        Some(connection) => self.introduced = connection.parse().ok(),
                        None => player.iter_mut().for_each(|player| player.reply.prompted = true),
                    }
                }
            }
            _ => {}
        }
    }
}
