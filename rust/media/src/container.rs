//! Compressed audio in a container. Symphonia finds the packets, and decodes all but Opus.

use symphonia::core::codecs::audio::well_known::{CODEC_ID_MP3, CODEC_ID_OPUS};
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error as Symphonia;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::well_known::{FORMAT_ID_ISOMP4, FORMAT_ID_MKV};
use symphonia::core::formats::{FormatOptions, FormatReader, Track, TrackType};
use symphonia::core::io::MediaSourceStream;
use symphonia::core::meta::MetadataOptions;
use symphonia::core::packet::Packet;
use symphonia::core::units::Duration;

use crate::packets::{CLOCK, Opus};
use crate::pcm::Mono;
use crate::{Error, Result};

/// Samples by which a packet may be late: about 20 ms, as recorders stamp by a jittery clock.
const MAX_GAP: i64 = 1000;

pub struct Container<'a> {
    format: Box<dyn FormatReader + 'a>,
    track: Track,
    codec: Codec,
    rate: u32,
    /// Made from the first packet, since a header may misstate the rate.
    mono: Option<Mono>,
    /// Samples of this track so far, at its own rate.
    decoded: u64,
    /// When the next packet should start.
    due: Option<i64>,
    /// Of the last MP3 frame.
    layout: Option<(u8, u8, bool)>,
}

enum Codec {
    /// `skip` is what remains of the encoder's delay, in ticks of `CLOCK`.
    Opus {
        opus: Opus,
        skip: u64,
    },
    Other {
        decoder: Box<dyn AudioDecoder>,
        planes: Vec<Vec<f32>>,
    },
}

impl<'a> Container<'a> {
    pub fn open(source: MediaSourceStream<'a>, rate: u32) -> Result<Self> {
        let (options, metadata) = (FormatOptions::default(), MetadataOptions::default());
        let format = symphonia::default::get_probe().probe(&Hint::new(), source, options, metadata)?;
        let (track, codec) = select(&*format, rate)?;
        Ok(Self { format, track, codec, rate, mono: None, decoded: 0, due: None, layout: None })
    }

    /// Appends the audio of one packet, and says whether more may follow.
    pub fn read(&mut self, out: &mut Vec<i16>) -> Result<bool> {
        match self.format.next_packet() {
            Ok(Some(packet)) if packet.track_id == self.track.id => {
                self.follow(&packet)?;
                self.decode(packet, out)?;
            }
            Ok(Some(_)) => {}
            Ok(None) if self.is_short() => return Err(Error::Cut),
            Ok(None) => return Ok(false),
            // Ogg streams may be chained.
            Err(Symphonia::ResetRequired) => {
                (self.track, self.codec) = select(&*self.format, self.rate)?;
                (self.decoded, self.due) = (0, None);
            }
            Err(error) => match error.into() {
                // Symphonia finds the end of a WebM stream only by running into it.
                Error::Cut if self.format.format_info().format == FORMAT_ID_MKV => return Ok(false),
                error => return Err(error),
            },
        }
        Ok(true)
    }

    pub fn flush(&mut self, out: &mut Vec<i16>) {
        if let Some(mono) = &mut self.mono {
            mono.flush(out);
        }
    }

    /// Whether times are in samples. MP4 and Matroska have units of their own.
    fn counts_samples(&self) -> bool {
        ![FORMAT_ID_ISOMP4, FORMAT_ID_MKV].contains(&self.format.format_info().format)
    }

    /// Whether the header promised more.
    fn is_short(&self) -> bool {
        self.counts_samples() && self.track.num_frames.is_some_and(|promised| self.decoded < promised)
    }

    /// Symphonia skips a page or frame whose checksum is wrong, and only the times show it.
    fn follow(&mut self, packet: &Packet) -> Result<()> {
        let (start, length) = (packet.pts.get(), packet.block_dur().get());
        let due = self.due.replace(start.saturating_add_unsigned(length));
        if self.counts_samples() && due.is_some_and(|due| start.saturating_sub(due) > MAX_GAP) {
            return Err(Error::Corrupt("a part is missing"));
        }
        Ok(())
    }

    fn decode(&mut self, mut packet: Packet, out: &mut Vec<i16>) -> Result<()> {
        match &mut self.codec {
            Codec::Opus { opus, skip } => {
                let mono = at_rate(&mut self.mono, opus.rate, self.rate, out)?;
                let step = u64::from(CLOCK / opus.rate);
                let samples = opus.decode(&packet.data)?;
                let ticks = samples.len() as u64 * step;
                let end = ticks.saturating_sub(packet.trim_end.get());
                let start = end.min(*skip);
                *skip -= start;
                self.decoded += ticks;
                mono.samples.extend_from_slice(&samples[(start / step) as usize..(end / step) as usize]);
                mono.drain(out)
            }
            Codec::Other { decoder, planes } => {
                // MP3 files may be joined end to end, and the first one's length is then not the end.
                let end = self.track.num_frames.unwrap_or(0) + u64::from(self.track.padding.unwrap_or(0));
                if decoder.codec_params().codec == CODEC_ID_MP3 {
                    if packet.pts.get() >= end as i64 {
                        packet.trim_end = Duration::ZERO;
                    }
                    // The header's version, rate, and whether it is mono: a decoder keeps to one of each.
                    let next = packet.data.first_chunk().map(|&[_, a, b, c]| (a & 0x18, b & 0x0C, c >= 0xC0));
                    if std::mem::replace(&mut self.layout, next).is_some_and(|last| Some(last) != next) {
                        *decoder = open_decoder(decoder.codec_params())?;
                    }
                }
                let audio = decoder.decode(&packet)?;
                self.decoded += audio.frames() as u64;
                audio.copy_to_vecs_planar(planes);
                let mono = at_rate(&mut self.mono, audio.spec().rate(), self.rate, out)?;
                let gain = 1.0 / planes.len() as f32;
                mono.samples.resize(audio.frames(), 0.0);
                for plane in planes {
                    mono.samples.iter_mut().zip(plane).for_each(|(sum, sample)| *sum += *sample * gain);
                }
                mono.drain(out)
            }
        }
    }
}

/// The converter from `from`. If the rate has changed, the old one's tail goes to `out`.
fn at_rate<'a>(slot: &'a mut Option<Mono>, from: u32, to: u32, out: &mut Vec<i16>) -> Result<&'a mut Mono> {
    if let Some(mut old) = slot.take_if(|mono| mono.rate != from) {
        old.flush(out);
    }
    match slot {
        Some(mono) => Ok(mono),
        None => Ok(slot.insert(Mono::new(from, to)?)),
    }
}

fn select(format: &dyn FormatReader, rate: u32) -> Result<(Track, Codec)> {
    let unsupported = |cause: &str| Error::Unsupported(cause.into());
    let (track, params) = format
        .default_track(TrackType::Audio)
        .and_then(|track| Some((track, track.codec_params.as_ref()?.audio()?)))
        .ok_or_else(|| unsupported("it has no audio track"))?;
    let codec = if params.codec == CODEC_ID_OPUS {
        // The identification header of RFC 7845, 5.1.
        let head = params.extra_data.as_deref().and_then(<[u8]>::first_chunk::<19>);
        let head = head.ok_or(Error::Corrupt("opus: no header"))?;
        if head[9] > 2 {
            return Err(unsupported("it is Opus with more than two channels"));
        }
        let mut opus = Opus::new(rate);
        opus.set_gain(i16::from_le_bytes([head[16], head[17]]));
        Codec::Opus { opus, skip: u16::from_le_bytes([head[10], head[11]]).into() }
    } else {
        Codec::Other { decoder: open_decoder(params)?, planes: Vec::new() }
    };
    Ok((track.clone(), codec))
}

fn open_decoder(params: &AudioCodecParameters) -> Result<Box<dyn AudioDecoder>> {
    Ok(symphonia::default::get_codecs().make_audio_decoder(params, &AudioDecoderOptions::default())?)
}
