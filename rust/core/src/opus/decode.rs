use opus::Channels;

use super::{FRAME, Form};
use crate::RATE;

/// Samples in the longest legal packet, 120 ms.
const MAX_PACKET_SAMPLES: usize = 2 * FRAME;
/// Samples from one payload (8.2 s): what the largest PCM payload holds. Three bytes can stand for
/// 120 ms, so without a bound one frame could ask for hours.
pub(super) const MAX_PAYLOAD_SAMPLES: usize = 128 << 10;

/// Turns AUDIO_FRAME payloads into 16 kHz mono. The first good payload settles their [`Form`].
#[derive(Debug)]
pub struct Decoder {
    state: opus::Decoder,
    form: Option<Form>,
    /// Samples in the last good packet, and so the best guess at a corrupt one.
    duration: usize,
    concealed: u64,
}

impl Default for Decoder {
    fn default() -> Self {
        Self::new()
    }
}

impl Decoder {
    pub fn new() -> Self {
        let state = opus::Decoder::new(RATE, Channels::Mono).expect("16 kHz mono is legal");
        Self { state, form: None, duration: FRAME, concealed: 0 }
    }

    /// Settles the form, where the framing leaves no doubt about it.
    pub fn expect(&mut self, form: Form) {
        self.form = Some(form);
    }

    /// Appends the audio of `payload`. Packets past 8.2 s are dropped, and count as one corrupt packet.
    pub fn decode(&mut self, mut payload: &[u8], out: &mut Vec<i16>) {
        let form = self.form.unwrap_or_else(|| Form::detect(payload));
        let limit = out.len() + MAX_PAYLOAD_SAMPLES;
        let mut pcm = [0; MAX_PACKET_SAMPLES];
        while !payload.is_empty() {
            if out.len() + MAX_PACKET_SAMPLES > limit {
                self.concealed += 1;
                return;
            }
            let (packet, rest) = form.unpack(payload).unwrap_or_default();
            payload = rest;
            if !packet.is_empty()
                && let Ok(samples) = self.state.decode(packet, &mut pcm, false)
            {
                self.form = Some(form);
                self.duration = samples;
            } else {
                self.concealed += 1;
                // With no packet, libopus extrapolates as much as the buffer holds.
                self.state.decode(&[], &mut pcm[..self.duration], false).expect("a packet had this duration");
            }
            out.extend_from_slice(&pcm[..self.duration]);
        }
    }

    /// Corrupt packets so far.
    pub fn concealed(&self) -> u64 {
        self.concealed
    }
}
