//! Audio in any known format, pulled from a file or a pipe.

use std::fs::File;
use std::os::unix::fs::FileExt;

use symphonia::core::io::{
    MediaSource, MediaSourceStream, MediaSourceStreamOptions, ReadBytes, ReadOnlySource, SeekBuffered,
};

use crate::container::Container;
use crate::wav::{Opened, Wav};
use crate::{Error, Result};

/// How audio files other than MP4 and untagged MP3 begin.
const MARKS: [&[u8]; 6] = [b"RIFF", b"ID3", b"fLaC", b"OggS", b"FORM", b"\x1A\x45\xDF\xA3"];

fn is_mp4(head: &[u8; 12]) -> bool {
    head[4..].starts_with(b"ftyp")
}

/// The bytes decide the format, not a name or a MIME type.
pub struct Reader(Format);

enum Format {
    Wav(Box<Wav<'static>>),
    Container(Box<Container<'static>>),
}

impl Reader {
    /// Only MP4, whose index may come last, is read out of order. Given a source that can seek,
    /// symphonia guesses an MP3's length from its first frames and drops what lies beyond.
    pub fn from_file(file: File, rate: u32) -> Result<Self> {
        let mut head = [0; 12];
        if file.read_exact_at(&mut head, 0).is_ok() && is_mp4(&head) {
            Self::open(Box::new(file), rate)
        } else {
            Self::open(Box::new(ReadOnlySource::new(file)), rate)
        }
    }

    /// Reads the header. Audio will come out as mono at `rate`.
    pub(crate) fn open(source: Box<dyn MediaSource>, rate: u32) -> Result<Self> {
        let mut source = MediaSourceStream::new(source, MediaSourceStreamOptions::default());
        let mut head = [0; 12];
        match source.read_buf_exact(&mut head).map_err(Error::from) {
            Err(Error::Cut) if source.pos() == 0 => return Err(Error::Empty),
            Err(Error::Cut) => return Err(Error::NotAudio),
            other => other?,
        }
        if matches!(&head[..4], b"RIFF" | b"RF64") && head.ends_with(b"WAVE") {
            match Wav::open(source, rate)? {
                Opened::Plain(wav) => return Ok(Self(Format::Wav(wav))),
                Opened::Compressed(returned) => source = returned,
            }
        }
        source.seek_buffered(0);
        match Container::open(source, rate) {
            Ok(container) => Ok(Self(Format::Container(Box::new(container)))),
            Err(error @ Error::Io(_)) => Err(error),
            Err(error) if is_mp4(&head) || MARKS.iter().any(|mark| head.starts_with(mark)) => Err(error),
            // Symphonia searches on for a mark, and any large file holds one by chance.
            Err(_) => Err(Error::NotAudio),
        }
    }

    /// Before the first read: use other cores where the format allows, reading well ahead to feed them.
    pub fn decode_ahead(&mut self) {
        if let Format::Container(container) = &mut self.0 {
            container.decode_ahead();
        }
    }

    /// Appends a little audio, and says whether more may follow. The end, or an error, brings the tail.
    pub fn read(&mut self, out: &mut Vec<i16>) -> Result<bool> {
        let more = match &mut self.0 {
            Format::Wav(wav) => wav.read(out),
            Format::Container(container) => container.read(out),
        };
        if !matches!(more, Ok(true)) {
            match &mut self.0 {
                Format::Wav(wav) => wav.flush(out),
                Format::Container(container) => container.flush(out),
            }
        }
        more
    }
}
