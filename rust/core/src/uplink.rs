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
/// Zeros, and audio that has had to wait, go out this many events to a write, as a device's frame does.
/// With a write for each, a server that fell behind would have three times the work, and stay behind.
const WRITE_EVENTS: u64 = 3;
/// Audio that may wait to be sent, in bytes: 131 s, which holds a long recording sent in one burst.
pub const BACKLOG_BYTES: usize = 4 << 20;
/// The root mean square below which deferred audio counts as silence.
const SILENT_RMS: i64 = 200;

/// The longest packet, in ms.
pub const MAX_PACKET_MS: usize = 200;
/// Bytes that an unpaced uplink sends before other calls get a turn: 2 s.
const BURST_BYTES: usize = 2000 * BYTES_PER_MS;

/// How a provider wants its audio.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    /// Bytes in a whole packet: a multiple of `EVENT_BYTES`, for at most `MAX_PACKET_MS`.
    pub packet: usize,
    /// Whole packets at the speed of real time. Otherwise whatever there is, at once.
    pub paced: bool,
    /// Zeros stand in for a microphone that sends nothing.
    pub fills: bool,
}

impl Default for Style {
    fn default() -> Self {
        Self { packet: EVENT_BYTES, paced: true, fills: true }
    }
}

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
    pub style: Style,
    ring: Ring,
    /// The stream offset past which nothing is sent for now.
    stop: Option<u64>,
    /// `Drained(0)` is owed once the ring holds no more than this.
    room: Option<usize>,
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
        let (style, stop, room) = Default::default();
        Self {
            style,
            ring,
            stop,
            room,
            behind,
            real: None,
            rate: 0,
            fill_at: NEVER,
            injecting: None,
            pause: None,
        }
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
        self.behind.push_back((self.end(), item));
    }

    /// Audio pushed from now on waits for `resume`, and no zeros stand in for it.
    pub fn pause(&mut self) {
        self.stop.get_or_insert(self.end());
    }

    pub fn resume(&mut self) {
        self.stop = None;
    }

    pub fn await_room(&mut self, bytes: usize) {
        self.room = Some(bytes);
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
        (self.injecting, self.stop) = (None, None);
        self.ring.set_capacity(BACKLOG_BYTES);
    }

    /// Forgets the audio that has not been sent.
    pub fn clear(&mut self) {
        self.ring.clear();
    }

    /// Bytes waiting.
    pub fn len(&self) -> usize {
        self.ring.len()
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
            None if self.ring.is_empty() && self.style.fills && self.stop.is_none() => {
                self.fill_at.max(self.rate)
            }
            None => self.next_packet(WRITE_EVENTS).map_or(NEVER, |(_, due)| due),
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
        if self.room.take_if(|bytes| self.ring.len() <= *bytes).is_some() {
            sink(Item::Drained(0));
        }
        if self.ring.is_empty() && now >= self.deadline() {
            let start = self.deadline().max(now.saturating_sub(EVENT));
            self.fill_at = start + WRITE_EVENTS * EVENT;
            self.rate = start + WRITE_EVENTS * CATCH_UP_STEP;
            let zeros = &[0; WRITE_EVENTS as usize * EVENT_BYTES];
            zeros.chunks(self.style.packet).for_each(|packet| sink(Item::Audio(packet)));
        }
    }

    fn end(&self) -> u64 {
        self.ring.position() + self.ring.len() as u64
    }

    /// Its size, and when it may go together with the packets behind it that make up to `events`.
    /// A short one waits for more audio, unless something waits for it.
    fn next_packet(&self, events: u64) -> Option<(usize, Micros)> {
        let cut = self.behind.front().map(|(after, _)| *after).into_iter().chain(self.stop).min();
        let waiting = cut.map_or(self.ring.len(), |cut| cut.saturating_sub(self.ring.position()) as usize);
        let size = waiting.min(self.style.packet);
        let together = waiting.min(events as usize * EVENT_BYTES) / self.style.packet;
        let behind = (together.saturating_sub(1) * self.style.packet / EVENT_BYTES) as u64;
        let (rate, real) = (self.rate + behind * CATCH_UP_STEP, self.real.unwrap_or(0) + behind * REAL_STEP);
        let sendable = (rate.max(real) + EVENT).saturating_sub(LEAD);
        let due = match self.style {
            Style { paced: false, .. } => 0,
            Style { packet, .. } if size == packet || cut.is_some() => sendable,
            _ => sendable.max(self.fill_at),
        };
        (size > 0).then_some((size, due))
    }

    fn send_microphone(&mut self, now: Micros, sink: &mut impl FnMut(Item<'_>)) {
        let (mut joined, mut sent) = (Vec::new(), 0);
        loop {
            let due = self.behind.iter().take_while(|(after, _)| *after <= self.ring.position()).count();
            self.behind.drain(..due).for_each(|(_, item)| sink(item));
            if self.ring.len() < EVENT_BYTES {
                self.pause = None;
            }
            let next = self.next_packet(if sent == 0 { WRITE_EVENTS } else { 1 });
            let Some((size, _)) = next.filter(|&(_, due)| now >= due && sent < BURST_BYTES) else { return };
            let mut send = |event: &[u8]| {
                if let Some((longest, length)) = &mut self.pause {
                    *length = if is_silent(event) { *length + EVENT } else { 0 };
                    if length > longest {
                        return;
                    }
                }
                if self.style.paced {
                    let share = |step: Micros| step * size as u64 / EVENT_BYTES as u64;
                    self.real = self.real.map(|real| real + share(REAL_STEP));
                    self.rate = self.rate.max(now) + share(CATCH_UP_STEP);
                }
                sent += size;
                sink(Item::Audio(event));
            };
            // A live microphone's packet lies in one piece, and is not copied.
            self.ring.pop(size, |piece| match piece.len() == size {
                true => send(piece),
                false => joined.extend_from_slice(piece),
            });
            if !joined.is_empty() {
                send(&joined);
                joined.clear();
            }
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
        if !(self.style.fills && self.style.paced) {
            return;
        }
        let missing = self.ring.len().next_multiple_of(EVENT_BYTES) - self.ring.len();
        self.ring.push(&[0; EVENT_BYTES][..missing]);
    }
}

fn is_silent(event: &[u8]) -> bool {
    let samples = event.as_chunks().0.iter().map(|&sample| i64::from(i16::from_le_bytes(sample)));
    samples.map(|sample| sample * sample).sum::<i64>() < SILENT_RMS * SILENT_RMS * (event.len() as i64 / 2)
}
