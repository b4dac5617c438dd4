//! Replies waiting to be heard: numbered segments of audio, with marks at places in them.

use std::collections::VecDeque;

use crate::blocks::Queue;
use crate::overlap::Sent;
use crate::{BYTES_PER_MS, SegmentId};

/// Reply audio that one call may have waiting, in bytes: 11 minutes.
pub const MAX_BYTES: usize = 11 * 60_000 * BYTES_PER_MS;

/// Bytes over which a pause fades out, and its end fades in: 8 ms, too slow for a click.
const FADE: usize = 8 * BYTES_PER_MS;

/// How a segment ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Played,
    /// Cut by barge-in or by a command.
    Retired,
    /// Its source fell silent or outran `MAX_BYTES`. What had come was played.
    Broken,
}

/// The last word on a segment. Lengths are in samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    pub segment: SegmentId,
    pub outcome: Outcome,
    pub sent: u64,
    pub received: u64,
    /// How many of its marks went out. The others never will.
    pub marks: usize,
}

/// What playout gives, in the order that the listener must get it.
#[derive(Debug, PartialEq, Eq)]
pub enum Item<'a, M> {
    Audio(&'a [u8]),
    /// A whole frame with nothing to play.
    Silence,
    Mark(M),
    Ended(Report),
}

/// What to do when less than a frame is waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Short {
    /// Fill the frame with zeros: the stream never pauses.
    Pad,
    /// Wait for a whole frame, and fill only a segment's last.
    Wait,
    /// Send it as it is.
    Send,
}

struct Segment<M> {
    id: SegmentId,
    audio: Queue,
    sent: u64,
    held: bool,
    /// The last frame ended with this segment's audio, so the next must start with it.
    flowing: bool,
    /// A pause has faded its next audio out, so that is played again, fading in.
    faded: bool,
    end: Option<Outcome>,
    marks: VecDeque<(u64, M)>,
    fired: usize,
}

impl<M> Segment<M> {
    /// Bytes waiting, in whole samples.
    fn waiting(&self) -> usize {
        self.audio.len() & !1
    }

    fn received(&self) -> u64 {
        self.sent + self.waiting() as u64 / 2
    }

    fn report(&self, outcome: Outcome) -> Report {
        Report { segment: self.id, outcome, sent: self.sent, received: self.received(), marks: self.fired }
    }

    fn is_over(&self) -> bool {
        self.end.is_some() && self.waiting() == 0
    }

    /// Makes a frame that takes the sound down to silence, unless it is there already.
    fn fade_out(&mut self, size: usize, frame: &mut Vec<u8>) -> bool {
        let sounding = self.sent > 0 && !std::mem::replace(&mut self.faded, true);
        self.flowing = false;
        if sounding {
            frame.clear();
            frame.extend(self.audio.peek().take(self.waiting().min(FADE)));
            ramp(frame, |share| 1.0 - share);
            frame.resize(size, 0);
        }
        sounding
    }

    fn fire(&mut self, sink: &mut impl FnMut(Item<'_, M>)) {
        let reached = if self.is_over() && self.end == Some(Outcome::Played) { u64::MAX } else { self.sent };
        let due = self.marks.iter().take_while(|(at, _)| *at <= reached).count();
        self.fired += due;
        self.marks.drain(..due).for_each(|(_, mark)| sink(Item::Mark(mark)));
    }
}

/// Segments play in the order they were opened, each to its end. One that is held, or that has no
/// audio yet, lets later ones pass. A call that names a segment which has ended does nothing.
pub struct Playout<M> {
    segments: Vec<Segment<M>>,
    paused: bool,
    /// If set, it gets every frame of audio that goes out, whatever paces them.
    pub sent: Option<Sent>,
}

impl<M> Default for Playout<M> {
    fn default() -> Self {
        Self { segments: Vec::new(), paused: false, sent: None }
    }
}

impl<M> Playout<M> {
    pub fn open(&mut self, id: SegmentId, held: bool) {
        let (audio, marks) = Default::default();
        self.segments.push(Segment {
            id,
            audio,
            sent: 0,
            held,
            flowing: false,
            faded: false,
            end: None,
            marks,
            fired: 0,
        });
    }

    pub fn admit(&mut self, id: SegmentId) {
        if let Some(segment) = self.find(id) {
            segment.held = false;
        }
    }

    /// Adds audio cut anywhere, even inside a sample.
    pub fn push(&mut self, id: SegmentId, pcm: &[u8]) {
        let room = MAX_BYTES - self.segments.iter().map(|segment| segment.audio.len()).sum::<usize>();
        match self.find(id) {
            Some(segment) if segment.end.is_some() => {}
            Some(segment) if pcm.len() > room => segment.end = Some(Outcome::Broken),
            Some(segment) => segment.audio.push(pcm),
            None => {}
        }
    }

    /// Replaces the segment's marks from number `first` on, except those that already went out.
    /// A mark follows the frame that holds its sample; one past the end follows the last frame.
    pub fn mark(&mut self, id: SegmentId, first: usize, marks: impl IntoIterator<Item = (u64, M)>) {
        if let Some(segment) = self.find(id) {
            segment.marks.truncate(first.saturating_sub(segment.fired));
            segment.marks.extend(marks.into_iter().skip(segment.fired.saturating_sub(first)));
        }
    }

    /// Adds a mark after the audio pushed so far.
    pub fn mark_end(&mut self, id: SegmentId, mark: M) {
        if let Some(segment) = self.find(id) {
            segment.marks.push_back((segment.received(), mark));
        }
    }

    /// No more audio will come. Gives the segment's length in samples.
    pub fn close(&mut self, id: SegmentId, outcome: Outcome) -> Option<u64> {
        let segment = self.find(id)?;
        segment.end.get_or_insert(outcome);
        Some(segment.received())
    }

    pub fn retire(&mut self, id: SegmentId) -> Option<Report> {
        let mut segment = self.segments.remove(self.segments.iter().position(|segment| segment.id == id)?);
        let report = segment.report(Outcome::Retired);
        segment.audio.clear();
        Some(report)
    }

    /// The next frame fades out, and no audio follows until `resume`. None is lost.
    pub fn pause(&mut self) {
        self.paused = true;
    }

    pub fn resume(&mut self) {
        self.paused = false;
    }

    /// Whether a reply has begun and not ended, or has audio and leave to begin.
    pub fn is_replying(&self) -> bool {
        self.playing().is_some()
    }

    pub fn first(&self) -> Option<SegmentId> {
        self.segments.first().map(|segment| segment.id)
    }

    /// Whether the segment still takes audio.
    pub fn is_open(&self, id: SegmentId) -> bool {
        self.segments.iter().any(|segment| segment.id == id && segment.end.is_none())
    }

    pub fn has_audio(&self, id: SegmentId) -> bool {
        self.segments.iter().any(|segment| segment.id == id && segment.waiting() > 0)
    }

    /// Gives the next frame of `size` bytes with the marks around it, and says whether there was one.
    /// A frame never mixes two segments, so one reply's marks precede the next one's audio.
    pub fn pull(
        &mut self,
        size: usize,
        short: Short,
        frame: &mut Vec<u8>,
        sink: &mut impl FnMut(Item<'_, M>),
    ) -> bool {
        let mut sent = false;
        while !sent && let Some(index) = self.playing() {
            let segment = &mut self.segments[index];
            if self.paused && !segment.is_over() {
                sent = segment.fade_out(size, frame);
                if sent {
                    give(frame, &mut self.sent, sink);
                }
                break;
            }
            segment.fire(sink);
            let (have, open) = (segment.waiting().min(size), segment.end.is_none());
            sent = have == size || (have > 0 && !(open && short == Short::Wait));
            if sent {
                frame.clear();
                // Zeros go before a beginning, where they leave no hole in the speech that follows.
                let leads = short == Short::Pad && open && !segment.flowing;
                frame.resize(if leads { size - have } else { 0 }, 0);
                let start = frame.len();
                segment.audio.pop(have, |bytes| frame.extend_from_slice(bytes));
                if std::mem::take(&mut segment.faded) {
                    ramp(&mut frame[start..][..have.min(FADE)], |share| share);
                }
                segment.flowing = frame.len() == size;
                frame.resize(if short == Short::Send { have } else { size }, 0);
                segment.sent += have as u64 / 2;
                give(frame, &mut self.sent, sink);
                segment.fire(sink);
            } else {
                segment.flowing = false;
            }
            match segment.end {
                Some(outcome) if segment.is_over() => {
                    sink(Item::Ended(self.segments.remove(index).report(outcome)))
                }
                _ => break,
            }
        }
        if !sent && short == Short::Pad {
            sink(Item::Silence);
        }
        sent
    }

    fn playing(&self) -> Option<usize> {
        let ready = |segment: &Segment<M>| !segment.held && (segment.waiting() > 0 || segment.end.is_some());
        let begun = self.segments.iter().position(|segment| segment.sent > 0);
        begun.or_else(|| self.segments.iter().position(ready))
    }

    fn find(&mut self, id: SegmentId) -> Option<&mut Segment<M>> {
        self.segments.iter_mut().find(|segment| segment.id == id)
    }
}

fn give<M>(frame: &[u8], record: &mut Option<Sent>, sink: &mut impl FnMut(Item<'_, M>)) {
    if let Some(record) = record {
        record.push(frame);
    }
    sink(Item::Audio(frame));
}

/// Scales each sample by the `gain` of its share of the way through.
fn ramp(pcm: &mut [u8], gain: impl Fn(f32) -> f32) {
    let samples = pcm.as_chunks_mut().0;
    let count = samples.len() as f32;
    for (n, sample) in samples.iter_mut().enumerate() {
        let scaled = f32::from(i16::from_le_bytes(*sample)) * gain((n as f32 + 0.5) / count);
        *sample = (scaled.round() as i16).to_le_bytes();
    }
}
