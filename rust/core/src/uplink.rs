//! The one pacer of a provider's uplink, which is that provider's clock and its keep-alive.

use std::collections::VecDeque;

use crate::ring::Ring;
use crate::{BYTES_PER_MS, MS, Micros, NEVER};

const EVENT: Micros = 20 * MS;
pub const EVENT_BYTES: usize = 20 * BYTES_PER_MS;
/// How far the uplink may run ahead of real time, so that a device's whole frame leaves at once.
const LEAD: Micros = 100 * MS;
/// What an event counts for against real time. A device's clock may run 0.1% fast without a backlog.
const REAL_STEP: Micros = EVENT * 1000 / 1001;
/// What an event counts for while late audio catches up, at 1.1 times real time.
const CATCH_UP_STEP: Micros = (EVENT * 10).div_ceil(11);
/// A microphone this quiet is taken to be gone, and zeros stand in for it.
pub const GAP: Micros = 250 * MS;
/// Zeros go out this many events to a write.
const FILL_EVENTS: u64 = 3;
/// Audio that may wait to be sent, in bytes: 131 s, which holds a long recording sent in one burst.
pub const BACKLOG_BYTES: usize = 4 << 20;
/// The root mean square below which deferred audio counts as silence.
const SILENT_RMS: i64 = 200;

#[derive(Debug, PartialEq, Eq)]
pub enum Item<'a> {
    Audio(&'a [u8]),
    Message(Vec<u8>),
    /// The audio before this probe has gone.
    Drained(u32),
    /// An injection is over. This many bytes of the microphone were lost to the bound meanwhile.
    Injected(u64),
}

/// A recording to play in place of the microphone, which is held until `commit` has followed it.
pub struct Injection {
    pub pcm: Vec<u8>,
    pub commit: Vec<u8>,
    /// The bound on the held microphone, in bytes.
    pub capacity: usize,
    /// While the held audio catches up, a pause is cut to this length.
    pub pause: Micros,
}

struct Injecting {
    injection: Injection,
    played: usize,
    due: Micros,
    dropped_before: u64,
}

pub struct Uplink {
    ring: Ring,
    /// Messages and probes that wait behind audio, with the stream offset that each follows.
    behind: VecDeque<(u64, Item<'static>)>,
    /// Up to when the microphone has been sent, counting from its first sample.
    real: Option<Micros>,
    /// Up to when anything has been sent, at the catch-up rate.
    rate: Micros,
    fill_at: Micros,
    injecting: Option<Box<Injecting>>,
    /// While held audio catches up: the longest pause that is kept, and the length of this one.
    pause: Option<(Micros, Micros)>,
}

impl Default for Uplink {
    fn default() -> Self {
        let (ring, behind) = (Ring::new(BACKLOG_BYTES), VecDeque::new());
        Self { ring, behind, real: None, rate: 0, fill_at: NEVER, injecting: None, pause: None }
    }
}

impl Uplink {
    pub fn push(&mut self, now: Micros, pcm: &[u8]) {
        self.real.get_or_insert(now);
        self.ring.push(pcm);
        self.fill_at = now + GAP;
    }

    /// Zeros follow what is held, from `when` on.
    pub fn fill_from(&mut self, when: Micros) {
        self.fill_at = when;
    }

    /// Gives `item` once the audio pushed so far has gone.
    pub fn then(&mut self, item: Item<'static>) {
        self.pad();
        self.behind.push_back((self.ring.position() + self.ring.len() as u64, item));
    }

    pub fn inject(&mut self, now: Micros, injection: Injection) {
        let dropped_before = self.ring.dropped();
        self.ring.set_capacity(injection.capacity.max(self.ring.len()));
        self.injecting =
            Some(Box::new(Injecting { injection, played: 0, due: now.max(self.rate), dropped_before }));
    }

    /// The provider is gone, and with it whatever was meant for that session alone. The microphone stays.
    pub fn disconnect(&mut self) {
        self.behind.retain(|(_, item)| matches!(item, Item::Drained(_)));
        self.injecting = None;
        self.ring.set_capacity(BACKLOG_BYTES);
    }

    /// Forgets the audio that has not been sent.
    pub fn clear(&mut self) {
        self.ring.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.ring.is_empty()
    }

    /// No more audio is waiting than a live device's frames bring.
    pub fn is_live(&self) -> bool {
        self.ring.len() <= (LEAD / MS) as usize * BYTES_PER_MS
    }

    /// Bytes lost to the bound so far.
    pub fn dropped(&self) -> u64 {
        self.ring.dropped()
    }

    pub fn deadline(&self) -> Micros {
        match &self.injecting {
            Some(injecting) => injecting.due,
            None if self.ring.len() >= EVENT_BYTES => self.sendable_at(),
            None => self.fill_at.max(self.rate),
        }
    }

    pub fn poll(&mut self, now: Micros, mut sink: impl FnMut(Item<'_>)) {
        self.play_injection(now, &mut sink);
        if self.injecting.is_some() {
            return;
        }
        if now >= self.fill_at {
            self.pad();
        }
        self.send_microphone(now, &mut sink);
        if self.ring.is_empty() && now >= self.deadline() {
            let start = self.deadline().max(now.saturating_sub(EVENT));
            self.fill_at = start + FILL_EVENTS * EVENT;
            self.rate = start + FILL_EVENTS * CATCH_UP_STEP;
            (0..FILL_EVENTS).for_each(|_| sink(Item::Audio(&[0; EVENT_BYTES])));
        }
    }

    fn sendable_at(&self) -> Micros {
        (self.rate.max(self.real.unwrap_or(0)) + EVENT).saturating_sub(LEAD)
    }

    fn send_microphone(&mut self, now: Micros, sink: &mut impl FnMut(Item<'_>)) {
        loop {
            let due = self.behind.iter().take_while(|(after, _)| *after <= self.ring.position()).count();
            self.behind.drain(..due).for_each(|(_, item)| sink(item));
            if self.ring.len() < EVENT_BYTES {
                self.pause = None;
                return;
            }
            if now < self.sendable_at() {
                return;
            }
            let (mut event, mut at) = ([0; EVENT_BYTES], 0);
            self.ring.pop(EVENT_BYTES, |bytes| {
                event[at..at + bytes.len()].copy_from_slice(bytes);
                at += bytes.len();
            });
            if let Some((longest, length)) = &mut self.pause {
                *length = if is_silent(&event) { *length + EVENT } else { 0 };
                if length > longest {
                    continue;
                }
            }
            self.real = self.real.map(|real| real + REAL_STEP);
            self.rate = self.rate.max(now) + CATCH_UP_STEP;
            sink(Item::Audio(&event));
        }
    }

    fn play_injection(&mut self, now: Micros, sink: &mut impl FnMut(Item<'_>)) {
        let Some(state) = self.injecting.as_deref_mut() else { return };
        state.due = state.due.max(now.saturating_sub(LEAD - EVENT));
        for event in state.injection.pcm[state.played..].chunks(EVENT_BYTES) {
            if state.due > now {
                return;
            }
            state.due += EVENT;
            state.played += event.len();
            sink(Item::Audio(event));
        }
        sink(Item::Message(std::mem::take(&mut state.injection.commit)));
        sink(Item::Injected(self.ring.dropped() - state.dropped_before));
        self.rate = state.due;
        self.pause = Some((state.injection.pause, state.injection.pause));
        self.injecting = None;
        self.ring.set_capacity(BACKLOG_BYTES.max(self.ring.len()));
    }

    /// Completes the last event with zeros.
    fn pad(&mut self) {
        let missing = self.ring.len().next_multiple_of(EVENT_BYTES) - self.ring.len();
        self.ring.push(&[0; EVENT_BYTES][..missing]);
    }
}

fn is_silent(event: &[u8; EVENT_BYTES]) -> bool {
    let samples = event.as_chunks().0.iter().map(|&sample| i64::from(i16::from_le_bytes(sample)));
    samples.map(|sample| sample * sample).sum::<i64>() < SILENT_RMS * SILENT_RMS * (EVENT_BYTES as i64 / 2)
}
