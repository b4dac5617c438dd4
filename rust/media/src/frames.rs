//! The packets of any codec but Opus, decoded by symphonia and mixed to mono.

use symphonia::core::audio::conv::IntoSample;
use symphonia::core::audio::sample::Sample;
use symphonia::core::audio::{Audio, AudioBuffer, GenericAudioBufferRef};
use symphonia::core::codecs::audio::well_known::CODEC_ID_MP3;
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia::core::packet::Packet;

use crate::Result;

pub struct Frames {
    decoder: Box<dyn AudioDecoder>,
    /// Of the last MP3 frame.
    layout: Option<(u8, u8, bool)>,
}

impl Frames {
    pub fn new(params: &AudioCodecParameters) -> Result<Self> {
        let options = AudioDecoderOptions::default();
        Ok(Self {
            decoder: symphonia::default::get_codecs().make_audio_decoder(params, &options)?,
            layout: None,
        })
    }

    pub fn params(&self) -> &AudioCodecParameters {
        self.decoder.codec_params()
    }

    /// Appends the samples of `packet`, and returns their rate.
    pub fn decode(&mut self, packet: &Packet, out: &mut Vec<f32>) -> Result<u32> {
        if self.params().codec == CODEC_ID_MP3 {
            // The header's version, rate, and whether it is mono: a decoder keeps to one of each.
            let layout = packet.data.first_chunk().map(|&[_, a, b, c]| (a & 0x18, b & 0x0C, c >= 0xC0));
            if self.layout.is_some_and(|last| Some(last) != layout) {
                *self = Self::new(self.params())?;
            }
            self.layout = layout;
        }
        let audio = self.decoder.decode(packet)?;
        match audio {
            GenericAudioBufferRef::U8(planes) => mix(planes, out),
            GenericAudioBufferRef::U16(planes) => mix(planes, out),
            GenericAudioBufferRef::U24(planes) => mix(planes, out),
            GenericAudioBufferRef::U32(planes) => mix(planes, out),
            GenericAudioBufferRef::S8(planes) => mix(planes, out),
            GenericAudioBufferRef::S16(planes) => mix(planes, out),
            GenericAudioBufferRef::S24(planes) => mix(planes, out),
            GenericAudioBufferRef::S32(planes) => mix(planes, out),
            GenericAudioBufferRef::F32(planes) => mix(planes, out),
            GenericAudioBufferRef::F64(planes) => mix(planes, out),
        }
        Ok(audio.spec().rate())
    }
}

fn mix<S: Sample + IntoSample<f32>>(audio: &AudioBuffer<S>, out: &mut Vec<f32>) {
    let (start, gain) = (out.len(), 1.0 / audio.num_planes() as f32);
    let mut planes = audio.iter_planes();
    out.extend(planes.next().unwrap_or_default().iter().map(|&sample| sample.into_sample() * gain));
    for plane in planes {
        out[start..].iter_mut().zip(plane).for_each(|(sum, &sample)| *sum += sample.into_sample() * gain);
    }
}
