//! A call's output before it is paced: audio at any rate goes into playout at the device's.

use super::{Event, Output};
use crate::device::Packet;
use crate::playout::{Outcome, Playout};
use crate::resample::Resampler;
use crate::{RATE, SegmentId};

pub(super) struct Replies {
    pub playout: Playout<Packet>,
    /// New provider replies wait to be admitted.
    pub hold: bool,
    /// There is no device, so audio goes to the session as it comes. Playout only keeps the order,
    /// and the session admits a segment when its own player is through with it.
    to_session: bool,
    resamplers: Vec<(SegmentId, u32, Resampler)>,
}

impl Replies {
    pub fn new(to_session: bool) -> Self {
        Self { playout: Playout::default(), hold: to_session, to_session, resamplers: Vec::new() }
    }

    /// Adds audio cut anywhere. `rate` must be one that the resampler takes.
    pub fn play(&mut self, segment: SegmentId, rate: u32, pcm: &[u8], out: &mut Output) {
        if !self.playout.is_open(segment) {
            return;
        }
        out.samples.clear();
        let known = self.resamplers.iter().position(|&(id, from, _)| (id, from) == (segment, rate));
        let index = known.unwrap_or_else(|| {
            self.flush(segment, &mut out.samples);
            let to = if self.to_session { rate } else { RATE };
            self.resamplers.push((segment, rate, Resampler::new(rate, to).expect("callers check the rate")));
            self.resamplers.len() - 1
        });
        self.resamplers[index].2.process_bytes(pcm, &mut out.samples);
        self.deliver(segment, out);
    }

    /// No more audio will come. Gives the segment's length in samples.
    pub fn close(&mut self, segment: SegmentId, outcome: Outcome, out: &mut Output) -> Option<u64> {
        out.samples.clear();
        self.flush(segment, &mut out.samples);
        self.deliver(segment, out);
        self.playout.close(segment, outcome)
    }

    /// A reply's source is gone. What has come still plays; if nothing has, it ends without admission.
    pub fn abandon(&mut self, segment: SegmentId, out: &mut Output) {
        self.close(segment, Outcome::Broken, out);
        if !self.playout.has_audio(segment) {
            self.playout.admit(segment);
        }
    }

    pub fn retire(&mut self, segment: SegmentId, events: &mut Vec<Event>) {
        self.forget(segment);
        events.extend(self.playout.retire(segment).map(Event::Ended));
    }

    pub fn retire_all(&mut self, events: &mut Vec<Event>) {
        while let Some(segment) = self.playout.first() {
            self.retire(segment, events);
        }
    }

    pub fn forget(&mut self, segment: SegmentId) {
        self.resamplers.retain(|&(id, ..)| id != segment);
    }

    fn flush(&mut self, segment: SegmentId, samples: &mut Vec<i16>) {
        if let Some(index) = self.resamplers.iter().position(|&(id, ..)| id == segment) {
            self.resamplers.swap_remove(index).2.flush(samples);
        }
    }

    fn deliver(&mut self, segment: SegmentId, out: &mut Output) {
        if !self.to_session {
            self.playout.push(segment, bytemuck::cast_slice(&out.samples));
        } else if !out.samples.is_empty() {
            out.events.push(Event::Audio { segment, pcm: bytemuck::cast_slice(&out.samples).to_vec() });
        }
    }
}
