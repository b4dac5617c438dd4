//! The sound of a run: a tone, whose every sample can be counted, or for Opus real speech, since
//! what a codec costs depends on what it is given.

use std::f64::consts::TAU;

use talkover_core::RATE;
use talkover_core::opus::{DEFAULT_COMPLEXITY, Decoder, Encoder, FRAME, Form};
use talkover_core::resample::Resampler;

use crate::player::{Expected, LOUD};
use crate::{MS, Ns, SAMPLE, SECOND, provider, thread_time};

const TONE_HZ: f64 = 1000.0;
/// -9 dBFS: far above `LOUD`, with room for a filter's overshoot.
const TONE_LEVEL: f64 = 12_000.0;
/// libopus is timed as the best of this many passes.
const PASSES: usize = 5;

/// A reply at the provider's rate, and how it should sound at the device.
pub fn reply(speech: Option<&[i16]>, ms: u32) -> (Vec<i16>, Expected) {
    let samples = |rate: u32| (ms * (rate / 1000)) as usize;
    let Some(speech) = speech else {
        let phase = |index| TAU * TONE_HZ * (index as f64 + 0.5) / f64::from(provider::RATE);
        let tone = (0..samples(provider::RATE)).map(|index| (TONE_LEVEL * phase(index).sin()) as i16);
        return (tone.collect(), Expected::Tone(samples(RATE) as i64));
    };
    let looped: Vec<_> = speech.iter().copied().cycle().take(samples(RATE)).collect();
    let mut resampler = Resampler::new(RATE, provider::RATE).expect("both rates are supported");
    let mut reply = Vec::new();
    resampler.process(&looped, &mut reply);
    resampler.flush(&mut reply);
    let mut voiced =
        (0..).zip(&looped).filter(|(_, sample)| sample.saturating_abs() > LOUD).map(|(at, _)| at);
    let first = voiced.next().unwrap_or(0);
    (reply, Expected::Speech(voiced.last().map_or(0, |last| last + 1 - first)))
}

/// Speech as AUDIO_FRAME payloads, and what libopus takes for it, with the gateway's settings and
/// nothing else to do.
pub struct Recording {
    pub payloads: Vec<Vec<u8>>,
    pub encode_ms_per_second: f64,
    pub decode_ms_per_second: f64,
}

impl Recording {
    pub fn new(speech: &[i16]) -> Self {
        let frames = speech.as_chunks::<FRAME>().0;
        let seconds = ((frames.len() * FRAME) as Ns * SAMPLE) as f64 / SECOND as f64;
        let mut payloads = vec![Vec::new(); frames.len()];
        let encoding = best_ms(|| {
            let mut encoder = Encoder::new(Form::BigEndian, DEFAULT_COMPLEXITY);
            for (frame, payload) in frames.iter().zip(&mut payloads) {
                payload.clear();
                encoder.encode(frame, payload);
            }
        });
        let mut pcm = Vec::new();
        let decoding = best_ms(|| {
            let mut decoder = Decoder::new();
            pcm.clear();
            payloads.iter().for_each(|payload| decoder.decode(payload, &mut pcm));
        });
        Self { payloads, encode_ms_per_second: encoding / seconds, decode_ms_per_second: decoding / seconds }
    }
}

fn best_ms(mut work: impl FnMut()) -> f64 {
    let passes = (0..PASSES).map(|_| {
        let start = thread_time();
        work();
        thread_time() - start
    });
    passes.min().unwrap_or(0) as f64 / MS as f64
}
