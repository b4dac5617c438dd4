//! The provider's end of one call, in the Doubao Duplex dialect.

use std::io::Write;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use talkover_core::ws::{self, Opcode};

use crate::MAX_MESSAGE;
use crate::script::{COMPLETED, Step};
use crate::socket::{Head, Socket};
use crate::tally::Tally;

/// The provider's output rate, in Hz.
pub const RATE: u32 = 24_000;
/// Base64 characters in 1 ms of reply.
const CHARS_PER_MS: usize = 64;
/// Starts a transcript that names its connection, for devices whose audio cannot carry markers.
pub const INTRODUCTION: &str = "connection ";

static AUDIO_KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new(b"\"audio\""));

/// What all connections say, and room to say it in.
pub struct Voice {
    /// The whole reply, in base64.
    reply: String,
    ragged: Option<fastrand::Rng>,
    events: u64,
    json: Vec<u8>,
    wire: Vec<u8>,
}

impl Voice {
    pub fn new(reply: &[i16], ragged: bool) -> Self {
        Self {
            reply: base64_simd::STANDARD.encode_to_string(bytemuck::cast_slice(reply)),
            ragged: ragged.then(|| fastrand::Rng::with_seed(0)),
            events: 0,
            json: Vec::new(),
            wire: Vec::new(),
        }
    }

    /// Sends an event in a write of its own. No value needs escaping; one that opens with `{` is JSON.
    fn emit(&mut self, socket: &mut Socket, kind: &str, fields: &[(&str, &str)]) {
        self.events += 1;
        let id = format!("e{}", self.events);
        let mut fields = [&[("type", kind), ("event_id", &id)], fields].concat();
        self.ragged.iter_mut().for_each(|random| random.shuffle(&mut fields));
        self.json.clear();
        for (index, (key, value)) in fields.into_iter().enumerate() {
            let quote = if value.starts_with('{') { "" } else { "\"" };
            let _ =
                write!(self.json, "{}\"{key}\":{quote}{value}{quote}", if index == 0 { '{' } else { ',' });
        }
        self.json.push(b'}');
        self.wire.clear();
        ws::write(&mut self.wire, Opcode::Text, None, &self.json);
        socket.send(&self.wire);
    }

    /// One step of a user's utterance, which ends as `transcript`.
    fn transcribe(&mut self, socket: &mut Socket, step: u8, item: &str, transcript: &str) {
        let (stage, fields): (_, &[_]) = match step {
            0 => ("started", &[("item_id", item)]),
            COMPLETED => ("completed", &[("item_id", item), ("transcript", transcript)]),
            _ => ("delta", &[("item_id", item), ("delta", "今天天气")]),
        };
        self.emit(socket, &format!("conversation.item.input_audio_transcription.{stage}"), fields);
    }

    pub fn introduce(&mut self, socket: &mut Socket, connection: usize) {
        for step in [0, COMPLETED] {
            self.transcribe(socket, step, "q", &format!("{INTRODUCTION}{connection}"));
        }
    }

    /// Sends the events of one step. `replying` is called just before a reply's first audio.
    pub fn perform(&mut self, socket: &mut Socket, step: &Step, cycle: usize, replying: impl FnOnce()) {
        let item = 2 * cycle + usize::from(matches!(step, Step::Interrupt(_)));
        let (response, question) = (format!("r{cycle}"), format!("q{item}"));
        let [response, question] = [("response_id", &*response), ("question_id", &*question)];
        let words = "今天晴，";
        match step {
            Step::Ask(step) | Step::Interrupt(step) => {
                self.transcribe(socket, *step, question.1, "今天天气怎么样")
            }
            Step::Chunk(ms) => {
                if ms.start.next_multiple_of(1000) < ms.end {
                    self.emit(socket, "response.output_text.delta", &[response, question, ("delta", words)]);
                }
                if ms.start == 0 {
                    let fields = [response, question, ("tts_type", "default")];
                    self.emit(socket, "response.output_audio.started", &fields);
                    replying();
                }
                let reply = std::mem::take(&mut self.reply);
                let audio = &reply[ms.start as usize * CHARS_PER_MS..ms.end as usize * CHARS_PER_MS];
                let ids_left_out = if self.ragged.is_some() { 2 } else { 0 };
                let fields = [response, question, ("delta", audio)];
                self.emit(socket, "response.output_audio.delta", &fields[ids_left_out..]);
                self.reply = reply;
            }
            Step::Done => {
                let text = words.repeat(self.reply.len().div_ceil(1000 * CHARS_PER_MS));
                self.emit(socket, "response.output_text.done", &[response, question, ("text", &text)]);
                self.emit(socket, "response.output_audio.done", &[response, question]);
                self.emit(socket, "response.done", &[response, question]);
            }
            Step::Verdict => {}
        }
    }
}

/// A connection from the server.
pub struct Connection {
    pub socket: Socket,
    /// Known once its audio, or its introduction, has named the call.
    pub call: Option<usize>,
    /// Audio that came before the call was known, in bytes.
    pub unclaimed: usize,
    head: Head,
    reader: ws::Reader,
}

impl Connection {
    pub fn new(socket: Socket) -> Self {
        Self {
            socket,
            call: None,
            unclaimed: 0,
            head: Head::default(),
            reader: ws::Reader::new(true, MAX_MESSAGE),
        }
    }

    /// Answers the server, and gives `on_audio` the base64 of each append event.
    pub fn feed(
        &mut self,
        mut bytes: &mut [u8],
        voice: &mut Voice,
        tally: &mut Tally,
        mut on_audio: impl FnMut(&[u8], &mut Tally),
    ) -> Result<(), String> {
        let socket = &mut self.socket;
        if let Some(head) = self.head.strip(&mut bytes) {
            socket.send(upgrade(&head).ok_or("not a WebSocket upgrade")?.as_bytes());
        }
        let read = self.reader.feed(bytes, |opcode, message| match opcode {
            Opcode::Text => match audio(message) {
                Some(base64) => on_audio(base64, tally),
                None => answer(message, socket, voice, tally),
            },
            Opcode::Ping | Opcode::Close => {
                let mut echo = Vec::new();
                ws::write(
                    &mut echo,
                    if opcode == Opcode::Ping { Opcode::Pong } else { opcode },
                    None,
                    message,
                );
                socket.send(&echo);
            }
            Opcode::Pong => {}
            Opcode::Binary => tally.error("a binary message was sent to the provider"),
        });
        read.map_err(|error| error.to_string())
    }
}

fn upgrade(head: &str) -> Option<String> {
    let mut headers = head.lines().filter_map(|line| line.split_once(':'));
    let (_, key) = headers.find(|(name, _)| name.eq_ignore_ascii_case("sec-websocket-key"))?;
    let digest =
        sha1_smol::Sha1::from(format!("{}258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key.trim())).digest();
    Some(format!(
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
         Sec-WebSocket-Accept: {}\r\n\r\n",
        base64_simd::STANDARD.encode_to_string(digest.bytes())
    ))
}

/// The string under the key `audio`.
fn audio(event: &[u8]) -> Option<&[u8]> {
    let rest = event[AUDIO_KEY.find(event)? + AUDIO_KEY.needle().len()..].trim_ascii_start();
    let value = rest.strip_prefix(b":")?.trim_ascii_start().strip_prefix(b"\"")?;
    Some(&value[..memchr::memchr(b'"', value)?])
}

fn answer(event: &[u8], socket: &mut Socket, voice: &mut Voice, tally: &mut Tally) {
    let session = [("session", r#"{"id":"bench"}"#)];
    match serde_json::from_slice::<serde_json::Value>(event).unwrap_or_default()["type"].as_str() {
        Some("session.create") => voice.emit(socket, "session.created", &session),
        Some("session.update") => voice.emit(socket, "session.updated", &session),
        Some("session.close") => voice.emit(socket, "session.closed", &[]),
        Some("response.cancel") => voice.emit(socket, "response.canceled", &[]),
        Some(_) => {}
        None => tally.error("the provider was sent something that is not a JSON event"),
    }
}
