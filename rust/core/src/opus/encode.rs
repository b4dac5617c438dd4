use std::borrow::Cow;
use std::sync::LazyLock;

use opus::{Application, Bandwidth, Bitrate, Channels, Signal};

use super::{FRAME, Form, MAX_PACKET};
use crate::RATE;
use crate::frame::{Codec, kind, repair};

/// On libopus's scale. The cheapest: bits buy quality for less than search does (docs/opus.md).
pub const DEFAULT_COMPLEXITY: u8 = 0;
pub const MAX_COMPLEXITY: u8 = 10;
/// Bits per second of speech: an eighth of PCM, and where wideband quality levels off.
const BITRATE: i32 = 32_000;
/// Samples that libopus holds back: 6.5 ms.
pub const LOOKAHEAD: usize = 104;

const ZEROS: &[i16; FRAME] = &[0; FRAME];

static SILENT_PACKET: LazyLock<Vec<u8>> =
    LazyLock::new(|| open(DEFAULT_COMPLEXITY).encode_vec(ZEROS, MAX_PACKET).expect("60 ms is a legal size"));

/// Makes AUDIO_FRAME payloads of one packet each. It holds libopus's state only while there is sound.
#[derive(Debug)]
pub struct Encoder {
    form: Form,
    complexity: u8,
    state: Option<opus::Encoder>,
}

impl Encoder {
    pub fn new(form: Form, complexity: u8) -> Self {
        Self { form, complexity: complexity.min(MAX_COMPLEXITY), state: None }
    }

    /// Appends one payload, which never holds the frame's end marker. All zeros count as silence.
    pub fn encode(&mut self, pcm: &[i16; FRAME], out: &mut Vec<u8>) {
        if pcm == ZEROS {
            return self.silence(out);
        }
        let state = self.state.get_or_insert_with(|| open(self.complexity));
        append(state, self.form, pcm, out);
    }

    /// Appends one payload of silence. The first after sound carries the few milliseconds that
    /// libopus held back; the rest are copies of one packet.
    pub fn silence(&mut self, out: &mut Vec<u8>) {
        match self.state.take() {
            Some(mut state) => append(&mut state, self.form, ZEROS, out),
            None => self.form.pack(&SILENT_PACKET, out),
        }
    }

    /// Forgets the sound so far, with the [`LOOKAHEAD`] that has not come out.
    pub fn reset(&mut self) {
        self.state = None;
    }

    /// Whether all the sound so far has come out, so that no [`Self::silence`] is owed.
    pub fn is_idle(&self) -> bool {
        self.state.is_none()
    }
}

fn open(complexity: u8) -> opus::Encoder {
    let configure = || {
        let mut state = opus::Encoder::new(RATE, Channels::Mono, Application::Voip)?;
        state.set_signal(Signal::Voice)?;
        state.set_bandwidth(Bandwidth::Wideband)?;
        state.set_bitrate(Bitrate::Bits(BITRATE))?;
        state.set_complexity(complexity.into())?;
        opus::Result::Ok(state)
    };
    configure().expect("every setting is in range")
}

fn append(state: &mut opus::Encoder, form: Form, pcm: &[i16; FRAME], out: &mut Vec<u8>) {
    let mut packet = [0; MAX_PACKET];
    let length = state.encode(pcm, &mut packet).expect("60 ms is a legal size");
    let start = out.len();
    form.pack(&packet[..length], out);
    if let Cow::Owned(repaired) = repair(kind::AUDIO, Codec::Opus, &out[start..]) {
        out.splice(start.., repaired);
    }
}

#[test]
fn lookahead_is_what_libopus_reports() {
    assert_eq!(open(DEFAULT_COMPLEXITY).get_lookahead().unwrap(), LOOKAHEAD as i32);
}
