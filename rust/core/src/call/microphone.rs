//! A call's input: through the gate, then to the provider's uplink or to the session.

use super::Event;
use crate::mic::{Item, Mic};
use crate::overlap::{Overlap, Sent};
use crate::uplink::{GAP, Uplink};
use crate::{BYTES_PER_MS, MS, Micros, NEVER};

/// Zeros reach a tap in pieces this long.
const TAP_FILL: Micros = 100 * MS;

#[derive(Default)]
pub(super) struct Microphone {
    pub gate: Mic,
    pub uplink: Uplink,
    pub overlap: Option<Overlap>,
    tap: Option<Tap>,
    overflowing: bool,
}

struct Tap {
    /// Up to when the session has had audio or zeros.
    until: Micros,
    /// When zeros next stand in for a device that sends nothing. `NEVER` where gaps are normal.
    fill_at: Micros,
}

impl Microphone {
    pub fn tap(&mut self, now: Micros) {
        self.tap = Some(Tap { until: now, fill_at: NEVER });
    }

    /// The device is meant to send without pause, so a tap hears its gaps as silence.
    pub fn fill_tap(&mut self, now: Micros) {
        if let Some(tap) = &mut self.tap {
            *tap = Tap { until: now, fill_at: now + GAP };
        }
    }

    /// The device is gone, so nothing stands in for it.
    pub fn unplug(&mut self) {
        self.tap = None;
    }

    pub fn judged(&mut self, now: Micros) {
        if let Some(overlap) = &mut self.overlap {
            overlap.settle(now);
        }
    }

    /// A tap is spared the echo of what was `sent`. A provider gets the microphone as it is.
    pub fn push(&mut self, now: Micros, pcm: &[u8], sent: Option<&Sent>, events: &mut Vec<Event>) {
        let dropped = self.uplink.dropped();
        let tapped = self.tap.is_some();
        self.gate.push(now, pcm, |item| {
            let mut pass = |item: Item<'_>| pass(now, item, &mut self.tap, &mut self.uplink, events);
            if let (Item::Audio(pcm), Some(overlap), Some(sent)) = (&item, &mut self.overlap, sent) {
                overlap.hear(now, pcm, sent, tapped.then_some(|clean: &[u8]| pass(Item::Audio(clean))));
                if tapped {
                    return;
                }
            }
            pass(item);
        });
        let overflowing = self.uplink.dropped() > dropped;
        if overflowing && !self.overflowing {
            events.push(Event::Overflow);
        }
        self.overflowing = overflowing || (self.overflowing && !self.uplink.is_live());
    }

    pub fn deadline(&self) -> Micros {
        let overlap = self.overlap.as_ref().map_or(NEVER, Overlap::deadline);
        overlap.min(self.gate.deadline()).min(self.tap.as_ref().map_or(NEVER, |tap| tap.fill_at))
    }

    pub fn poll(&mut self, now: Micros, events: &mut Vec<Event>) {
        self.gate.poll(now, |item| pass(now, item, &mut self.tap, &mut self.uplink, events));
        if let Some(tap) = self.tap.as_mut().filter(|tap| now >= tap.fill_at) {
            let gap_ms = (now - tap.until).min(2 * GAP) / MS;
            events.push(Event::Mic(vec![0; gap_ms as usize * BYTES_PER_MS]));
            *tap = Tap { until: now - (now - tap.until) % MS, fill_at: now + TAP_FILL };
        }
    }
}

fn pass(now: Micros, item: Item<'_>, tap: &mut Option<Tap>, uplink: &mut Uplink, events: &mut Vec<Event>) {
    match (item, tap) {
        (Item::Audio(pcm), None) => uplink.push(now, pcm),
        (Item::Audio(pcm), Some(tap)) => {
            if tap.fill_at != NEVER {
                *tap = Tap { until: now, fill_at: now + GAP };
            }
            match events.last_mut() {
                Some(Event::Mic(earlier)) => earlier.extend_from_slice(pcm),
                _ => events.push(Event::Mic(pcm.to_vec())),
            }
        }
        (Item::SpeechStarted, _) => events.push(Event::Speech(true)),
        (Item::SpeechEnded, _) => {
            uplink.fill_from(now);
            events.push(Event::Speech(false));
        }
        (Item::Woke, _) => events.push(Event::Woke),
    }
}
