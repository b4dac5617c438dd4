//! The socket work alone: every read, write, mask and base64 pass of the standard call, on a 1 ms
//! beat, with no JSON parser and no resampler (it keeps two thirds of each chunk). A yardstick for
//! `talkover bench`, not a gateway.
//!
//! Usage: floor DEVICE_PORT PROVIDER_PORT

use std::collections::VecDeque;
use std::error::Error;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use base64_simd::STANDARD;
use memchr::memmem::{self, Finder};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Registry, Token};
use talkover_core::frame::{self, Codec, Direction, Flow, Frame, Parser, SEQ_MODULUS, kind};
use talkover_core::ws::{self, Opcode};

const BEAT: Duration = Duration::from_millis(1);
const PERIOD: Duration = Duration::from_millis(100);
const FRAME_BYTES: usize = 3200;
/// The size of one read, and the largest message, in bytes.
const ROOM: usize = 1 << 20;
/// The standard provider names an event's type and ids within this many bytes.
const TYPE_BYTES: usize = 128;
const LISTENER: Token = Token(usize::MAX);
const UPGRADE: &[u8] = b"GET / HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
    Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n";
const APPEND: &[u8] = br#"{"type":"input_audio_buffer.append","audio":""#;
const GATE: &[u8] = br#"{"taskid":"duplex00","type":"listen","state":"start","mode":"duplex"}"#;

static DELTA: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"\"delta\":\""));

/// A call's way down to its device.
#[derive(Default)]
struct Playout {
    seq: u16,
    audio: Vec<u8>,
    played: usize,
    done: bool,
}

impl Playout {
    fn put(&mut self, out: &mut Vec<u8>, kind: u8, payload: &[u8]) {
        self.seq = (self.seq + 1) % SEQ_MODULUS;
        frame::write(out, Frame { kind, task: *b"duplex00", seq: self.seq, payload });
    }

    fn end(&mut self, out: &mut Vec<u8>) {
        self.audio.clear();
        (self.played, self.done) = (0, false);
        self.put(out, kind::END, b"");
    }

    fn tick(&mut self, out: &mut Vec<u8>) {
        let mut pcm = [0; FRAME_BYTES];
        let length = FRAME_BYTES.min(self.audio.len() - self.played);
        pcm[..length].copy_from_slice(&self.audio[self.played..][..length]);
        self.played += length;
        self.put(out, kind::AUDIO, &pcm);
        if self.done && self.played == self.audio.len() {
            self.put(out, kind::TEXT, b"reply");
            self.end(out);
        }
    }

    /// Returns whether the event opens the gate.
    fn on_event(&mut self, event: &[u8], out: &mut Vec<u8>) -> bool {
        let head = &event[..event.len().min(TYPE_BYTES)];
        let Some(name) = head.split(|&byte| byte == b'"').nth(3) else { return false };
        if name.ends_with(b"output_audio.delta") {
            let base64 =
                DELTA.find(event).map_or(&[][..], |at| &event[at + DELTA.needle().len()..event.len() - 2]);
            let kept = self.audio.len() + base64.len() / 2;
            STANDARD.decode_append(base64, &mut self.audio).expect("the provider sends base64");
            self.audio.truncate(kept);
        } else if name.ends_with(b"output_audio.done") {
            self.done = true;
        } else if name.ends_with(b"transcription.completed") {
            self.put(out, kind::STATUS, b"##INFO:prompt:speech");
        } else if name.ends_with(b"transcription.started") && !self.audio.is_empty() {
            self.end(out);
        } else if name == b"session.created" {
            self.put(out, kind::LISTEN, GATE);
            return true;
        }
        false
    }
}

struct Call {
    device: TcpStream,
    parser: Parser,
    provider: TcpStream,
    /// `None` until the upgrade is answered.
    reader: Option<ws::Reader>,
    playout: Playout,
}

fn to_provider(out: &mut Vec<u8>, length: usize, fill: impl FnOnce(&mut Vec<u8>)) {
    ws::write_with(out, Opcode::Text, Some(fastrand::u32(1..).to_ne_bytes()), length, fill);
}

/// The load engine always reads, so a socket that is full means a run past all use.
fn send(mut socket: &TcpStream, out: &mut Vec<u8>) -> io::Result<()> {
    let written = socket.write_all(out);
    out.clear();
    written
}

/// One read drains a socket, since a call never has `ROOM` bytes waiting.
fn receive<'a>(mut socket: &TcpStream, room: &'a mut [u8]) -> io::Result<&'a mut [u8]> {
    match socket.read(room) {
        Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(&mut []),
        length => Ok(&mut room[..length?]),
    }
}

impl Call {
    fn open(
        mut device: TcpStream,
        provider: SocketAddr,
        registry: &Registry,
        index: usize,
    ) -> io::Result<Self> {
        let provider = std::net::TcpStream::connect(provider)?;
        provider.set_nonblocking(true)?;
        let mut provider = TcpStream::from_std(provider);
        for (socket, token) in [(&mut device, 2 * index), (&mut provider, 2 * index + 1)] {
            socket.set_nodelay(true)?;
            registry.register(socket, Token(token), Interest::READABLE)?;
        }
        let parser = Parser::new(Direction::Up, Codec::Pcm, ROOM);
        Ok(Self { device, parser, provider, reader: None, playout: Playout::default() })
    }

    fn serve_device(&mut self, room: &mut [u8], out: &mut Vec<u8>) -> io::Result<()> {
        let mut welcome = Vec::new();
        let fed = self.parser.feed(receive(&self.device, room)?, |frame| {
            if frame.kind == kind::AUDIO {
                to_provider(out, APPEND.len() + STANDARD.encoded_length(frame.payload.len()) + 2, |out| {
                    out.extend_from_slice(APPEND);
                    STANDARD.encode_append(frame.payload, out);
                    out.extend_from_slice(b"\"}");
                });
            } else if frame.kind == kind::AUTH {
                self.playout.put(
                    &mut welcome,
                    kind::STATUS,
                    "##INFO:认证成功，NPCID: x, 模式: duplex".as_bytes(),
                );
                out.extend_from_slice(UPGRADE);
            }
            Flow::Next
        });
        send(&self.provider, out)?;
        send(&self.device, &mut welcome)?;
        fed.map_err(|_| ErrorKind::InvalidData.into())
    }

    /// Returns whether the gate opened.
    fn serve_provider(&mut self, room: &mut [u8], out: &mut Vec<u8>) -> io::Result<bool> {
        let bytes = receive(&self.provider, room)?;
        let mut gate = false;
        if let Some(reader) = &mut self.reader {
            let fed = reader.feed(bytes, |_, event| gate |= self.playout.on_event(event, out));
            send(&self.device, out)?;
            fed.map_err(|_| ErrorKind::InvalidData)?;
        } else if memmem::find(bytes, b"\r\n\r\n").is_some() {
            let create = br#"{"type":"session.create"}"#;
            self.reader = Some(ws::Reader::new(false, ROOM));
            to_provider(out, create.len(), |out| out.extend_from_slice(create));
            send(&self.provider, out)?;
        }
        Ok(gate)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let address = |index| -> Result<SocketAddr, Box<dyn Error>> {
        let port = std::env::args().nth(index).ok_or("usage: floor DEVICE_PORT PROVIDER_PORT")?;
        Ok((Ipv4Addr::LOCALHOST, port.parse()?).into())
    };
    let (mut listener, provider) = (TcpListener::bind(address(1)?)?, address(2)?);
    socket2::SockRef::from(&listener).listen(4096)?;
    #[cfg(target_os = "linux")]
    // SAFETY: this call takes no pointer.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, 1)
    };
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(512));
    poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
    let (mut room, mut out) = (vec![0; ROOM], Vec::new());
    let mut calls: Vec<Option<Call>> = Vec::new();
    // All periods are equal, so a queue is a timer heap.
    let mut timers: VecDeque<(Instant, usize)> = VecDeque::new();
    let start = Instant::now();
    loop {
        let now = Instant::now();
        while let Some(&(due, index)) = timers.front().filter(|(due, _)| *due <= now) {
            timers.pop_front();
            let Some(call) = &mut calls[index] else { continue };
            call.playout.tick(&mut out);
            match send(&call.device, &mut out) {
                Ok(()) => timers.push_back((due + PERIOD, index)),
                Err(_) => calls[index] = None,
            }
        }
        let beat = start + BEAT * ((now - start).as_nanos() / BEAT.as_nanos() + 1) as u32;
        std::thread::sleep(beat.saturating_duration_since(Instant::now()));
        poll.poll(&mut events, Some(Duration::ZERO))?;
        for event in &events {
            let Token(token) = event.token();
            if event.token() == LISTENER {
                while let Ok((device, _)) = listener.accept() {
                    calls.push(Some(Call::open(device, provider, poll.registry(), calls.len())?));
                }
            } else if let Some(call) = &mut calls[token / 2] {
                let served = match token % 2 {
                    0 => call.serve_device(&mut room, &mut out).map(|()| false),
                    _ => call.serve_provider(&mut room, &mut out),
                };
                match served {
                    Ok(true) => timers.push_back((Instant::now() + PERIOD, token / 2)),
                    Ok(false) => {}
                    Err(_) => calls[token / 2] = None,
                }
            }
        }
    }
}
