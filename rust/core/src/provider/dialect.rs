//! A provider's wire dialect, as data that its adapter supplies.

use std::hash::{DefaultHasher, Hasher};

use base64_simd::STANDARD as BASE64;

use super::envelope::{self, Frame};
use super::json;
use super::protobuf::{self, Value};
use crate::uplink::Style;

/// Fields of the translation service's response, of its request, and of the audio in that.
const EVENT_FIELD: u64 = 2;
const DATA_FIELD: u64 = 3;
const SOURCE_AUDIO_FIELD: u64 = 4;
const BINARY_DATA_FIELD: u64 = 14;

/// What an event means to the media path. All but `Audio` also reach the adapter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// Reply text, which may announce its reply before any audio.
    Text,
    TextEnd,
    Start,
    Audio,
    /// It may carry the last of the audio.
    End,
    /// The user began to speak.
    Interrupt,
    /// The same, from a provider that may report one utterance twice.
    InterruptOnce,
    /// The user finished, so a reply is due.
    Turn,
    #[default]
    Other,
}

/// How events are written. Audio is PCM16 in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Text messages: objects with a `type`, and audio in base64.
    Json,
    /// Doubao's envelope around JSON or audio. An event's name is its number.
    Envelope,
    /// The messages of Doubao's translation service. An event's name is its number.
    Protobuf,
}

#[derive(Debug)]
pub struct Dialect {
    pub framing: Framing,
    pub kinds: Vec<(String, Kind)>,
    pub audio_key: String,
    pub reply_key: String,
    /// The key by which a reply names the utterance that it answers.
    pub question_key: String,
    /// The key by which an utterance names itself.
    pub utterance_key: String,
    /// Sample rate of reply audio, in Hz.
    pub rate: u32,
    /// Sample rate of the audio that the provider takes, in Hz.
    pub uplink_rate: u32,
    pub uplink: Style,
    /// What goes before and after the audio of an uplink event, its length aside.
    pub append: (Vec<u8>, Vec<u8>),
    /// The message that stops a reply. Empty if the adapter sees to that.
    pub cancel: Vec<u8>,
    /// Whether speech, and not only a command, sends `cancel`.
    pub cancel_on_speech: bool,
    /// A reply with nothing left to play ends after this long without an event.
    pub stall: crate::Micros,
}

/// An event as the router needs it. Ids are hashed, and an empty id is an absent one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Message<'a> {
    pub kind: Kind,
    pub reply: Option<u64>,
    /// The utterance that a reply answers, or that a `Turn` ends.
    pub question: Option<u64>,
    pub audio: &'a [u8],
}

impl Dialect {
    /// Anything unreadable is `Other`, for the adapter to report.
    pub fn read<'a>(&self, bytes: &'a [u8]) -> Message<'a> {
        let mut message = Message::default();
        let shaped = match self.framing {
            _ if self.kinds.is_empty() => None,
            Framing::Json => json::strings(bytes, |key, value| {
                if key == b"type" {
                    message.kind = self.kind(|name| name.as_bytes() == value);
                } else if key == self.audio_key.as_bytes() {
                    message.audio = value;
                } else {
                    self.read_id(key, value, &mut message);
                }
            }),
            Framing::Envelope => Frame::read(bytes).ok().map(|frame| {
                message.kind = self.kind(|name| name.parse().ok() == frame.event);
                if frame.kind == envelope::SERVER_AUDIO {
                    message.audio = bytes;
                } else if message.kind != Kind::Other {
                    json::strings(&frame.payload, |key, value| self.read_id(key, value, &mut message));
                }
            }),
            Framing::Protobuf => protobuf::fields(bytes, |number, value| match (number, value) {
                (EVENT_FIELD, Value::Varint(event)) => {
                    message.kind = self.kind(|name| name.parse() == Ok(event))
                }
                (DATA_FIELD, Value::Bytes(data)) => message.audio = data,
                _ => {}
            }),
        };
        shaped.map_or(Message::default(), |()| message)
    }

    /// Puts the PCM of `Message::audio` in `pcm`. `None` if it is malformed.
    pub fn decode(&self, audio: &[u8], pcm: &mut Vec<u8>) -> Option<()> {
        pcm.clear();
        match self.framing {
            Framing::Json => {
                let plain = BASE64.decode_append(audio, pcm).ok();
                return plain.or_else(|| BASE64.decode_append(json::unescape_ascii(audio)?, pcm).ok());
            }
            Framing::Envelope => pcm.extend_from_slice(&Frame::read(audio).ok()?.payload),
            Framing::Protobuf => pcm.extend_from_slice(audio),
        }
        Some(())
    }

    pub fn append_len(&self, pcm: &[u8]) -> usize {
        let audio = match self.framing {
            Framing::Json => BASE64.encoded_length(pcm.len()),
            Framing::Envelope => size_of::<u32>() + pcm.len(),
            Framing::Protobuf => protobuf::field_len(protobuf::field_len(pcm.len())),
        };
        self.append.0.len() + audio + self.append.1.len()
    }

    pub fn write_append(&self, pcm: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(&self.append.0);
        match self.framing {
            Framing::Json => BASE64.encode_append(pcm, out),
            Framing::Envelope => envelope::write_sized(pcm, out),
            Framing::Protobuf => {
                protobuf::write_head(SOURCE_AUDIO_FIELD, protobuf::field_len(pcm.len()), out);
                protobuf::write(BINARY_DATA_FIELD, Value::Bytes(pcm), out);
            }
        }
        out.extend_from_slice(&self.append.1);
    }

    fn kind(&self, is_it: impl Fn(&str) -> bool) -> Kind {
        self.kinds.iter().find(|(name, _)| is_it(name)).map_or(Kind::Other, |&(_, kind)| kind)
    }

    fn read_id(&self, key: &[u8], value: &[u8], message: &mut Message<'_>) {
        if key == self.reply_key.as_bytes() {
            message.reply = hash(value);
        } else if key == self.question_key.as_bytes() {
            message.question = hash(value).or(message.question);
        } else if key == self.utterance_key.as_bytes() {
            message.question = message.question.or(hash(value));
        }
    }
}

fn hash(id: &[u8]) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    hasher.write(id);
    (!id.is_empty()).then(|| hasher.finish())
}
