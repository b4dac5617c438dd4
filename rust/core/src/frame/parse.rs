//! Cuts a byte stream into frames, in time linear in its length however it is split into reads.

use std::fmt;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::{Codec, Direction, END, END_FINDER, Frame, HEADER, OVERHEAD, START, kind};
use crate::opus::{Form, MAX_PACKET};

/// Where one frame ends and the next begins, whatever their types.
const SEAM: &[u8] = b"##END##START";

static START_FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(START));
static SEAM_FINDER: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(SEAM));

/// What the parser does after delivering a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// Stop, and keep the remaining input for the next `feed`.
    Pause,
    /// Pause, and deliver this frame once more.
    Again,
}

/// A payload passed the limit. The parser has dropped all that it held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLarge;

impl fmt::Display for TooLarge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("frame too large")
    }
}

impl std::error::Error for TooLarge {}

/// Whole frames are delivered straight from the input. Only an unfinished frame, or what follows a
/// pause, is copied, and that memory is freed once it has been parsed.
#[derive(Debug)]
pub struct Parser {
    scanner: Scanner,
    /// Earlier input, of which `held[parsed..]` is still to be delivered.
    held: Vec<u8>,
    parsed: usize,
}

impl Parser {
    pub fn new(direction: Direction, codec: Codec, max_payload: usize) -> Self {
        let progress = Progress::default();
        let scanner = Scanner { direction, codec, max_payload, form: None, progress, discarded: 0 };
        Self { scanner, held: Vec::new(), parsed: 0 }
    }

    pub fn set_codec(&mut self, codec: Codec) {
        self.scanner.codec = codec;
    }

    pub fn set_max_payload(&mut self, max_payload: usize) {
        self.scanner.max_payload = max_payload;
    }

    /// Bytes skipped so far: those between frames, and frames of unknown type.
    pub fn discarded(&self) -> u64 {
        self.scanner.discarded
    }

    /// Bytes kept for the next `feed`.
    pub fn held(&self) -> usize {
        self.held.len() - self.parsed
    }

    /// Keeps `input` for the next `feed`. The caller bounds how much: see [`Self::held`].
    pub fn hold(&mut self, input: &[u8]) {
        // Moving no more than was parsed keeps a long run of pauses linear.
        if self.parsed >= self.held() {
            self.held.drain(..self.parsed);
            self.parsed = 0;
        }
        self.held.extend_from_slice(input);
    }

    /// Gives `sink` each frame that `input` completes. Empty input resumes after a pause.
    pub fn feed(&mut self, input: &[u8], mut sink: impl FnMut(Frame<'_>) -> Flow) -> Result<(), TooLarge> {
        self.parse(input, &mut sink).inspect_err(|_| {
            self.scanner.progress = Progress::default();
            self.release();
        })
    }

    fn parse(&mut self, input: &[u8], sink: &mut impl FnMut(Frame<'_>) -> Flow) -> Result<(), TooLarge> {
        // Copy only as much as finishes what is held, then go on in place.
        let mut at = 0;
        while self.held() > 0 {
            let taken = SEAM_FINDER.find(&input[at..]).map_or(input.len(), |seam| at + seam + SEAM.len());
            self.hold(&input[at..taken]);
            at = taken;
            let (used, flow) = self.scanner.scan(&self.held[self.parsed..], sink)?;
            self.parsed += used;
            let stop = flow != Flow::Next || at == input.len();
            if self.held() <= at {
                at -= self.held();
                self.release();
            }
            if stop {
                self.hold(&input[at..]);
                return Ok(());
            }
        }
        let (used, _) = self.scanner.scan(&input[at..], sink)?;
        if at + used < input.len() {
            self.hold(&input[at + used..]);
        }
        Ok(())
    }

    fn release(&mut self) {
        self.held = Vec::new();
        self.parsed = 0;
    }
}

/// How far the unfinished frame has been examined, as offsets into its payload.
#[derive(Debug, Default)]
struct Progress {
    /// No real end marker begins before this.
    searched: usize,
    /// Where the chain of Opus lengths has reached, read in each byte order.
    big_endian: usize,
    little_endian: usize,
}

#[derive(Debug)]
struct Scanner {
    direction: Direction,
    codec: Codec,
    max_payload: usize,
    /// How Opus packets are packed, once a payload has shown it.
    form: Option<Form>,
    progress: Progress,
    discarded: u64,
}

impl Scanner {
    /// Delivers the frames in `data`, and returns how many bytes are done with.
    fn scan(
        &mut self,
        data: &[u8],
        sink: &mut impl FnMut(Frame<'_>) -> Flow,
    ) -> Result<(usize, Flow), TooLarge> {
        let mut at = 0;
        while at < data.len() {
            if !data[at..].starts_with(START) {
                let junk = junk_length(&data[at..]);
                self.discarded += junk as u64;
                at += junk;
            }
            let Some((header, body)) = data[at..].split_first_chunk::<HEADER>() else { break };
            let [_, _, _, _, _, _, _, kind, task @ .., s0, s1, s2, s3] = *header;
            let Some(length) = self.payload_length(kind, body)? else { break };
            self.progress = Progress::default();

            let payload = &body[..length];
            let flow = if (kind::AUTH..=kind::IMAGE).contains(&kind) {
                if self.form.is_none() && (kind, self.codec) == (kind::AUDIO, Codec::Opus) && length > 0 {
                    self.form = Some(Form::detect(payload));
                }
                sink(Frame { kind, task, seq: seq([s0, s1, s2, s3]), payload })
            } else {
                self.discarded += (OVERHEAD + length) as u64;
                Flow::Next
            };
            if flow != Flow::Again {
                at += OVERHEAD + length;
            }
            if flow != Flow::Next {
                return Ok((at, flow));
            }
        }
        Ok((at, Flow::Next))
    }

    /// Where the payload ends in `body`, or `None` if more bytes are needed to tell.
    fn payload_length(&mut self, kind: u8, body: &[u8]) -> Result<Option<usize>, TooLarge> {
        let binary = kind == kind::AUDIO || (kind == kind::IMAGE && self.direction == Direction::Up);
        let limit = self.max_payload.saturating_add(END.len());
        let window = &body[..body.len().min(limit)];
        while let Some(found) = window.get(self.progress.searched..).and_then(|rest| END_FINDER.find(rest)) {
            let end = self.progress.searched + found;
            let after = &body[end + END.len()..];
            if !binary || after.starts_with(START) {
                return Ok(Some(end));
            }
            if START.starts_with(after) {
                self.progress.searched = end;
                return Ok((kind != kind::AUDIO || self.is_whole_audio(&body[..end])).then_some(end));
            }
            self.progress.searched = end + END.len();
        }
        if body.len() >= limit {
            return Err(TooLarge);
        }
        self.progress.searched = self.progress.searched.max(body.len().saturating_sub(END.len() - 1));
        Ok(None)
    }

    fn is_whole_audio(&mut self, payload: &[u8]) -> bool {
        let Progress { big_endian, little_endian, .. } = &mut self.progress;
        match (self.codec, self.form) {
            (Codec::Pcm, _) => payload.len().is_multiple_of(2),
            (Codec::Opus, Some(Form::LittleEndian)) => Form::LittleEndian.fits_from(little_endian, payload),
            (Codec::Opus, Some(form)) => form.fits_from(big_endian, payload),
            // A first payload that fits no chain is a bare packet, unless it opens like a prefixed one.
            (Codec::Opus, None) => {
                Form::BigEndian.fits_from(big_endian, payload)
                    || Form::LittleEndian.fits_from(little_endian, payload)
                    || Form::BigEndian.length(payload).is_none_or(|length| length > MAX_PACKET)
            }
        }
    }
}

/// How many leading bytes of `data` cannot belong to a frame.
fn junk_length(data: &[u8]) -> usize {
    START_FINDER.find(data).unwrap_or_else(|| {
        let tail = data.len().saturating_sub(START.len() - 1);
        (tail..data.len()).find(|&at| START.starts_with(&data[at..])).unwrap_or(data.len())
    })
}

/// No frame is rejected for its seq, so one that is not a number counts as 0.
fn seq(digits: [u8; 4]) -> u16 {
    let add = |seq, digit: &u8| digit.is_ascii_digit().then(|| seq * 10 + u16::from(digit - b'0'));
    digits.iter().try_fold(0, add).unwrap_or(0)
}
