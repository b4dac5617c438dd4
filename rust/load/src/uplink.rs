//! The microphone's stream, and its arrival at the provider.
//!
//! A PCM microphone is a run of quiet markers (below -44 dBFS), each naming its call and its place.
//! So the server may cut the stream anywhere, or pad it, and every byte can still be accounted for.

use std::collections::VecDeque;

use crate::Ns;
use crate::tally::Tally;

/// A marker's first sample, and the negative of its last. The six between hold a byte each.
const MARK: i16 = 200;
const MARKER_BYTES: usize = 16;
/// One marker is read in every 10 ms of audio; decoding all of it would double our cost.
const STRIDE_BYTES: usize = 320;
/// The bytes that surely hold a whole marker, starting from a base64 group.
const PROBE_BYTES: usize = 36;

/// A place in one call's stream.
#[derive(Clone, Copy)]
pub struct Place {
    pub call: usize,
    byte: i64,
}

/// Walks an append event's audio. `visit` gets each piece's length and, if it is long enough to
/// hold a marker, its place. Pieces of the server's own padding are left out.
pub fn read_markers(base64: &[u8], mut visit: impl FnMut(usize, Option<Place>)) {
    let bytes = decoded_len(base64);
    for at in (0..bytes).step_by(STRIDE_BYTES) {
        let (length, from) = (STRIDE_BYTES.min(bytes - at), at / 6 * 6);
        if bytes - from < PROBE_BYTES {
            visit(length, None);
        } else if let Some(place) = probe(&base64[from / 3 * 4..][..PROBE_BYTES / 3 * 4], (at - from) / 2) {
            visit(length, Some(place));
        }
    }
}

pub fn decoded_len(base64: &[u8]) -> usize {
    base64_simd::STANDARD.decoded_length(base64).unwrap_or(0)
}

/// The place of sample `start` of `base64`, by the next marker.
fn probe(base64: &[u8], start: usize) -> Option<Place> {
    let mut samples = [0i16; PROBE_BYTES / 2];
    let out = base64_simd::Out::from_slice(bytemuck::cast_slice_mut(&mut samples));
    base64_simd::STANDARD.decode(base64, out).ok()?;
    let (skipped, m) =
        samples[start..].windows(8).enumerate().find(|(_, m)| m[0] == MARK && m[7] == -MARK)?;
    let index = u32::from_le_bytes([m[3] as u8, m[4] as u8, m[5] as u8, m[6] as u8]);
    Some(Place {
        call: u16::from_le_bytes([m[1] as u8, m[2] as u8]).into(),
        byte: i64::from(index) * MARKER_BYTES as i64 - 2 * skipped as i64,
    })
}

/// One call's account of what was sent and what came through.
pub struct Uplink {
    frame_bytes: i64,
    pub frames: usize,
    /// When the latest frames were sent, back to the oldest that has not wholly arrived.
    in_flight: VecDeque<Ns>,
    position: i64,
    received: i64,
}

impl Uplink {
    pub fn new(frame_ms: u32) -> Self {
        let frame_bytes = i64::from(frame_ms * talkover_core::RATE / 500);
        Self { frame_bytes, frames: 0, in_flight: VecDeque::new(), position: 0, received: 0 }
    }

    pub fn frame_samples(&self) -> usize {
        self.frame_bytes as usize / 2
    }

    /// Replaces `samples` with the next frame of markers.
    pub fn markers(&self, call: usize, samples: &mut Vec<[i16; 8]>) {
        let count = self.frame_bytes as usize / MARKER_BYTES;
        let byte = |value: usize, index: usize| i16::from((value >> (8 * index)) as i8);
        samples.clear();
        samples.extend((self.frames * count..(self.frames + 1) * count).map(|at| {
            [MARK, byte(call, 0), byte(call, 1), byte(at, 0), byte(at, 1), byte(at, 2), byte(at, 3), -MARK]
        }));
    }

    pub fn sent(&mut self, now: Ns) {
        self.frames += 1;
        self.in_flight.push_back(now);
    }

    /// The provider got `length` bytes, from `place` or else from where the last ones ended.
    pub fn arrived(&mut self, length: usize, place: Option<Place>, now: Ns, tally: &mut Tally) {
        let from = place.map_or(self.position, |place| place.byte);
        if from < self.position {
            return tally.error("uplink audio was repeated or reordered");
        }
        self.position = from + length as i64;
        self.received += length as i64;
        while let Some(&sent) = self.in_flight.front() {
            let start = (self.frames - self.in_flight.len()) as i64 * self.frame_bytes;
            if (from..self.position).contains(&start) {
                tally.uplink.add(now, now - sent);
            }
            if start + self.frame_bytes > self.position {
                break;
            }
            if start + self.frame_bytes > from {
                tally.uplink_tail.add(now, now - sent);
            }
            self.in_flight.pop_front();
        }
    }

    pub fn bytes_lost(&self) -> i64 {
        (self.frames as i64 * self.frame_bytes - self.received).max(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{MS, SECOND};

    /// Sends ten frames at time zero, and delivers what `relay` makes of them 3 ms later.
    fn relayed(relay: impl FnOnce(&[u8]) -> Vec<Vec<u8>>) -> (Uplink, Tally) {
        let (mut uplink, mut tally) = (Uplink::new(60), Tally::default());
        let (mut stream, mut frame) = (Vec::new(), Vec::new());
        for _ in 0..10 {
            uplink.markers(40_000, &mut frame);
            uplink.sent(0);
            stream.extend_from_slice(bytemuck::cast_slice(&frame));
        }
        for event in relay(&stream) {
            read_markers(base64_simd::STANDARD.encode_to_string(event).as_bytes(), |length, place| {
                assert!(place.is_none_or(|place| place.call == 40_000));
                uplink.arrived(length, place, 3 * MS, &mut tally);
            });
        }
        (uplink, tally)
    }

    #[test]
    fn a_stream_cut_anywhere_arrives_whole() {
        for size in (2..2000).step_by(2) {
            let (uplink, tally) = relayed(|stream| stream.chunks(size).map(Vec::from).collect());
            assert_eq!((uplink.bytes_lost(), tally.errors), (0, 0), "events of {size} bytes");
            for series in [tally.uplink, tally.uplink_tail] {
                let summary = series.summary(&(0..SECOND)).unwrap();
                assert_eq!((summary.n, summary.max), (10, 3.0));
            }
        }
    }

    #[test]
    fn padding_does_not_hide_a_loss() {
        let (uplink, tally) = relayed(|s| vec![s[..640].into(), vec![0; 640], s[1280..].into()]);
        assert_eq!((uplink.bytes_lost(), tally.errors), (640, 0));
    }

    #[test]
    fn a_repeat_is_an_error() {
        assert!(relayed(|s| vec![s[..1280].into(), s[640..].into()]).1.errors > 0);
    }
}
