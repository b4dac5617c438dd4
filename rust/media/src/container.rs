//! Compressed audio in a container. Symphonia finds the packets, and decodes all but Opus.

use symphonia::core::codecs::audio::well_known::CODEC_ID_OPUS;
use symphonia::core::errors::Error as Symphonia;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::well_known::{FORMAT_ID_FLAC, FORMAT_ID_ISOMP4, FORMAT_ID_MKV, FORMAT_ID_MP3};
use symphonia::core::formats::{FormatId, FormatOptions, FormatReader, Track, TrackType};
use symphonia::core::io::MediaSourceStream;
use symphonia::core::meta::MetadataOptions;
use symphonia::core::packet::Packet;
use symphonia::core::units::Duration;

use crate::ahead::Ahead;
use crate::frames::Frames;
use crate::packets::{CLOCK, Opus};
use crate::pcm::Mono;
use crate::{Error, Result};

/// Samples by which a packet may be late: about 20 ms, as recorders stamp by a jittery clock.
const MAX_GAP: i64 = 1000;

pub struct Container<'a> {
    packets: Packets<'a>,
    codec: Codec,
    ahead: Option<Ahead>,
    rate: u32,
    /// Made from the first packet, since a header may misstate the rate.
    mono: Option<Mono>,
    /// Samples of this track so far, at its own rate.
    decoded: u64,
}

enum Codec {
    /// `skip` is what remains of the encoder's delay, in ticks of `CLOCK`.
    Opus {
        opus: Opus,
        skip: u64,
    },
    Other {
        frames: Frames,
        samples: Vec<f32>,
    },
}

impl<'a> Container<'a> {
    pub fn open(source: MediaSourceStream<'a>, rate: u32) -> Result<Self> {
        let (options, metadata) = (FormatOptions::default(), MetadataOptions::default());
        let format = symphonia::default::get_probe().probe(&Hint::new(), source, options, metadata)?;
        let (track, codec) = select(&*format, rate)?;
        let packets = Packets { format, track, due: None, chained: false };
        Ok(Self { packets, codec, ahead: None, rate, mono: None, decoded: 0 })
    }

    /// Before the first read. Only bare MP3 and FLAC gain: other decoders cannot start in the middle.
    pub fn decode_ahead(&mut self) {
        if let Codec::Other { frames, .. } = &self.codec
            && self.packets.is_in(&[FORMAT_ID_MP3, FORMAT_ID_FLAC])
        {
            self.ahead = Ahead::new(frames.params());
        }
    }

    /// Appends the audio of one packet or batch, and says whether more may follow.
    pub fn read(&mut self, out: &mut Vec<i16>) -> Result<bool> {
        if let Some(ahead) = &mut self.ahead {
            if let Some(batch) = ahead.next(|| self.packets.next())? {
                for (from, samples) in &batch.runs {
                    self.decoded += samples.len() as u64;
                    at_rate(&mut self.mono, *from, self.rate, out)?.convert(samples, out)?;
                }
                return batch.fault.map_or(Ok(true), Err);
            }
        } else if let Some(packet) = self.packets.next()? {
            self.decode(&packet, out)?;
            return Ok(true);
        } else if std::mem::take(&mut self.packets.chained) {
            (self.packets.track, self.codec) = select(&*self.packets.format, self.rate)?;
            (self.decoded, self.packets.due) = (0, None);
            return Ok(true);
        }
        let promised = self.packets.track.num_frames.filter(|_| self.packets.counts_samples());
        if promised.is_some_and(|promised| self.decoded < promised) { Err(Error::Cut) } else { Ok(false) }
    }

    pub fn flush(&mut self, out: &mut Vec<i16>) {
        if let Some(mono) = &mut self.mono {
            mono.flush(out);
        }
    }

    fn decode(&mut self, packet: &Packet, out: &mut Vec<i16>) -> Result<()> {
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
                mono.convert(&samples[(start / step) as usize..(end / step) as usize], out)
            }
            Codec::Other { frames, samples } => {
                samples.clear();
                let from = frames.decode(packet, samples)?;
                self.decoded += samples.len() as u64;
                at_rate(&mut self.mono, from, self.rate, out)?.convert(samples, out)
            }
        }
    }
}

/// Those of one track.
struct Packets<'a> {
    format: Box<dyn FormatReader + 'a>,
    track: Track,
    /// When the next packet should start.
    due: Option<i64>,
    /// The track has ended, and another Ogg stream follows it.
    chained: bool,
}

impl Packets<'_> {
    fn next(&mut self) -> Result<Option<Packet>> {
        let mut packet = loop {
            match self.format.next_packet() {
                Ok(Some(packet)) if packet.track_id == self.track.id => break packet,
                Ok(Some(_)) => {}
                Ok(None) => return Ok(None),
                Err(Symphonia::ResetRequired) => {
                    self.chained = true;
                    return Ok(None);
                }
                Err(error) => match error.into() {
                    // Symphonia finds the end of a WebM stream only by running into it.
                    Error::Cut if self.is_in(&[FORMAT_ID_MKV]) => return Ok(None),
                    error => return Err(error),
                },
            }
        };
        self.follow(&packet)?;
        // MP3 files may be joined end to end, and the first one's length is then not the end.
        let end = self.track.num_frames.unwrap_or(0) + u64::from(self.track.padding.unwrap_or(0));
        if self.is_in(&[FORMAT_ID_MP3]) && packet.pts.get() >= end as i64 {
            packet.trim_end = Duration::ZERO;
        }
        Ok(Some(packet))
    }

    fn is_in(&self, formats: &[FormatId]) -> bool {
        formats.contains(&self.format.format_info().format)
    }

    /// Whether times are in samples. MP4 and Matroska have units of their own.
    fn counts_samples(&self) -> bool {
        !self.is_in(&[FORMAT_ID_ISOMP4, FORMAT_ID_MKV])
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
        Codec::Other { frames: Frames::new(params)?, samples: Vec::new() }
    };
    Ok((track.clone(), codec))
}
