//! Uncompressed WAV. It is read here because streamed files hold sizes that symphonia refuses.

use std::io::Read;

use symphonia::core::io::{MediaSourceStream, ReadBytes, SeekBuffered};

use crate::pcm::{Pcm, Sample};
use crate::{Error, Result};

/// Bytes read at a time.
const BLOCK: usize = 32 << 10;
const EXTENSIBLE: u16 = 0xFFFE;

pub struct Wav<'a> {
    source: MediaSourceStream<'a>,
    pcm: Pcm,
    /// Bytes of audio to come, if the header says.
    left: Option<u64>,
    block: Vec<u8>,
}

pub enum Opened<'a> {
    Plain(Box<Wav<'a>>),
    Compressed(MediaSourceStream<'a>),
}

/// Whether a writer that could not go back to its header would leave this size there: zero, or
/// just under 2 or 4 GiB.
fn is_placeholder(size: u32) -> bool {
    size == 0 || (0x7FFF_0000..=0x8000_0000).contains(&size) || size >= 0xFFFF_0000
}

impl<'a> Wav<'a> {
    /// Reads the chunks after `WAVE`, as far as the first sample.
    pub fn open(mut source: MediaSourceStream<'a>, rate: u32) -> Result<Opened<'a>> {
        let (mut pcm, mut long_size) = (None, None);
        loop {
            let (name, size) = (source.read_quad_bytes()?, source.read_u32()?);
            let end = source.pos() + u64::from(size).next_multiple_of(2);
            match &name {
                b"fmt " => match format(&mut source, rate)? {
                    None => return Ok(Opened::Compressed(source)),
                    plain => pcm = plain,
                },
                // RF64 keeps its sizes here: the file's, then the audio's.
                b"ds64" => long_size = Some([source.read_u64()?, source.read_u64()?][1]).filter(|&n| n > 0),
                b"data" => {
                    let pcm = pcm.ok_or(Error::Corrupt("wav: no format comes before the audio"))?;
                    let left = if is_placeholder(size) { long_size } else { Some(size.into()) };
                    return Ok(Opened::Plain(Box::new(Self { source, pcm, left, block: vec![0; BLOCK] })));
                }
                _ => {}
            }
            let rest = end.checked_sub(source.pos()).ok_or(Error::Corrupt("wav: a chunk is too short"))?;
            source.ignore_bytes(rest)?;
        }
    }

    /// Appends some audio, and says whether more may follow.
    pub fn read(&mut self, out: &mut Vec<i16>) -> Result<bool> {
        let wanted = self.left.map_or(BLOCK, |left| left.min(BLOCK as u64) as usize);
        if wanted == 0 {
            return Ok(false);
        }
        // Only the first byte is waited for.
        self.block[0] = match self.source.read_byte().map_err(Error::from) {
            Err(Error::Cut) if self.left.is_none() => return Ok(false),
            byte => byte?,
        };
        let count = wanted.min(1 + self.source.unread_buffer_len());
        self.source.read_exact(&mut self.block[1..count])?;
        self.left = self.left.map(|left| left - count as u64);
        self.pcm.decode(&self.block[..count], out).map(|()| true)
    }

    pub fn flush(&mut self, out: &mut Vec<i16>) {
        self.pcm.flush(out);
    }
}

/// The decoder that a `fmt ` chunk asks for, unless the audio is compressed.
fn format(source: &mut MediaSourceStream, to: u32) -> Result<Option<Pcm>> {
    let (mut tag, channels, from) = (source.read_u16()?, source.read_u16()?, source.read_u32()?);
    source.ignore_bytes(6)?;
    let bits = source.read_u16()?;
    if tag == EXTENSIBLE {
        source.ignore_bytes(8)?;
        tag = source.read_u16()?;
    }
    let sample = match (tag, bits.div_ceil(8)) {
        (1, 1) => Sample::U8,
        (1, 2) => Sample::I16,
        (1, 3) => Sample::I24,
        (1, 4) => Sample::I32,
        (3, 4) => Sample::F32,
        (3, 8) => Sample::F64,
        (6, 1) => Sample::ALaw,
        (7, 1) => Sample::MuLaw,
        _ => return Ok(None),
    };
    Pcm::new(sample, channels.into(), from, to).map(Some)
}
