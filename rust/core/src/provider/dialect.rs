//! A provider's wire dialect, as data that its adapter supplies.

use std::hash::{DefaultHasher, Hasher};

use base64_simd::STANDARD as BASE64;

use super::json;

/// What an event means to the media path. All but `Audio` also reach the adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Reply text, which may announce its reply before any audio.
    Text,
    TextEnd,
    Start,
    Audio,
    End,
    /// The user began to speak.
    Interrupt,
    /// The user finished, so a reply is due.
    Turn,
    Other,
}

/// Events are JSON objects with a `type`, and audio is base64 PCM16 inside them.
#[derive(Debug)]
pub struct Dialect {
    pub kinds: Vec<(String, Kind)>,
    pub audio_key: String,
    pub reply_key: String,
    /// The key by which a reply names the utterance that it answers.
    pub question_key: String,
    /// The key by which an utterance names itself.
    pub utterance_key: String,
    /// Sample rate of reply audio, in Hz.
    pub rate: u32,
    /// The text before and after the base64 of an uplink audio event.
    pub append: (String, String),
    /// The message that stops a reply.
    pub cancel: String,
    /// Whether speech, and not only a command, sends `cancel`.
    pub cancel_on_speech: bool,
    /// A reply with nothing left to play ends after this long without an event.
    pub stall: crate::Micros,
}

/// An event as the router needs it. Ids are hashed, and an empty id is an absent one.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    pub kind: Kind,
    pub reply: Option<u64>,
    /// The utterance that a reply answers, or that a `Turn` ends.
    pub question: Option<u64>,
    pub audio: &'a [u8],
}

impl Dialect {
    /// Anything unreadable is `Other`, for the adapter to report.
    pub fn read<'a>(&self, text: &'a [u8]) -> Message<'a> {
        let mut message = Message { kind: Kind::Other, reply: None, question: None, audio: &[] };
        let shaped = json::strings(text, |key, value| {
            if key == b"type" {
                let known = self.kinds.iter().find(|(name, _)| name.as_bytes() == value);
                message.kind = known.map_or(Kind::Other, |&(_, kind)| kind);
            } else if key == self.audio_key.as_bytes() {
                message.audio = value;
            } else if key == self.reply_key.as_bytes() {
                message.reply = hash(value);
            } else if key == self.question_key.as_bytes() {
                message.question = hash(value).or(message.question);
            } else if key == self.utterance_key.as_bytes() {
                message.question = message.question.or(hash(value));
            }
        });
        Message { kind: shaped.map_or(Kind::Other, |()| message.kind), ..message }
    }

    /// Puts the PCM of an audio event in `pcm`. `None` if it is not base64.
    pub fn decode(&self, audio: &[u8], pcm: &mut Vec<u8>) -> Option<()> {
        pcm.clear();
        let plain = BASE64.decode_append(audio, pcm).ok();
        plain.or_else(|| BASE64.decode_append(json::unescape_ascii(audio)?, pcm).ok())
    }

    pub fn append_len(&self, pcm: &[u8]) -> usize {
        self.append.0.len() + BASE64.encoded_length(pcm.len()) + self.append.1.len()
    }

    pub fn write_append(&self, pcm: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(self.append.0.as_bytes());
        BASE64.encode_append(pcm, out);
        out.extend_from_slice(self.append.1.as_bytes());
    }
}

fn hash(id: &[u8]) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    hasher.write(id);
    (!id.is_empty()).then(|| hasher.finish())
}
