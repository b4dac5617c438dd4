//! The downlink of a device that plays only between two cues, from a short queue that overflows silently.
//!
//! Audio goes out a little ahead of a model of the device's player, and nothing goes out when idle.
//! TCP would take seconds of audio during a stall and then deliver them at once, so WebSocket pings
//! serve as receipts: they bound the audio in flight, and a late one sets the model back.

use super::{Outbound, Packet};
use crate::frame::kind;
use crate::playout::{Item, Playout, Report, Short};
use crate::ws::{self, Opcode};
use crate::{BYTES_PER_MS, MS, Micros, NEVER, opus};

const FRAME_BYTES: usize = opus::FRAME * 2;
const PERIOD: Micros = (FRAME_BYTES / BYTES_PER_MS) as Micros * MS;
/// The next packet leaves when the device has this much left. It rides out Wi-Fi jitter, and is
/// still heard after an interruption.
const LEAD: Micros = 3 * PERIOD;
/// From the opening cue to the first packet. The device empties its queue some time after the cue.
const WARM_UP: Micros = 100 * MS;
/// From the modelled end of playout to the closing cue, for the device's decoder and its jitter.
const TAIL: Micros = PERIOD;
/// Packets without a receipt. With the lead they fit a queue of 20, and cover a round trip of 600 ms.
const WINDOW: u64 = 15;
/// Packets to a ping.
const PING_EVERY: u64 = 5;
/// The round trip that counts as usual until a quicker one is seen.
const SLOW_ROUND_TRIP: Micros = 600 * MS;

/// The kinds of `Packet` that steer a spurt. Any other is a plain message.
pub mod cue {
    /// Opens a spurt ahead of its audio, which then need not wait for the warm-up.
    pub const OPEN: u8 = super::kind::SPEAK;
    /// Closes the spurt, if there is one, once it has been heard. More audio keeps it open instead.
    pub const CLOSE: u8 = super::kind::END;
    /// Sends the closing cue now, whatever the state.
    pub const CUT: u8 = super::kind::LISTEN;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Closed,
    Open,
    Closing,
}

pub struct Spurts {
    opening: Vec<u8>,
    closing: Vec<u8>,
    state: State,
    /// Output that waits for `ready_at`, the end of the warm-up.
    held: Vec<u8>,
    ready_at: Micros,
    /// When the opening cue left, until its receipt comes. A stall must not bunch the audio behind it.
    unconfirmed: Option<Micros>,
    /// When the device will have played all that it was sent.
    ends_at: Micros,
    /// The latest that the receipts allow for the same, of the packets that they cover.
    heard_by: Micros,
    /// Playout had no frame when it was last asked.
    starved: bool,
    /// The encoder is holding back the end of a sound.
    ringing: bool,
    /// Counts of packets. A device that has never answered a ping has no `received`, and no window.
    sent: u64,
    pinged: u64,
    received: Option<u64>,
    round_trip: Micros,
}

impl Spurts {
    /// `opening` and `closing` are the text messages that start and stop the device's player.
    pub fn new(now: Micros, opening: Vec<u8>, closing: Vec<u8>, out: &mut Vec<u8>) -> Self {
        let mut spurts = Self {
            opening,
            closing,
            state: State::Closed,
            held: Vec::new(),
            ready_at: 0,
            unconfirmed: None,
            ends_at: 0,
            heard_by: 0,
            starved: true,
            ringing: false,
            sent: 0,
            pinged: 0,
            received: None,
            round_trip: SLOW_ROUND_TRIP,
        };
        spurts.ping(now, out);
        spurts
    }

    /// Takes a packet that has no place in the audio.
    pub fn send(&mut self, now: Micros, packet: &Packet, out: &mut Vec<u8>) {
        match packet.kind {
            cue::OPEN => self.open(now, out),
            cue::CLOSE if self.state == State::Closed => {}
            cue::CLOSE => self.state = State::Closing,
            cue::CUT => self.close(out),
            _ => ws::write(out, Opcode::Text, None, &packet.payload),
        }
    }

    /// Takes the payload of a pong: the count and the time that its ping carried.
    pub fn receipt(&mut self, now: Micros, pong: [u8; 16]) {
        let both = u128::from_be_bytes(pong);
        let (count, pinged_at, before) = ((both >> 64) as u64, both as Micros, self.received.unwrap_or(0));
        let Some(round_trip) = now.checked_sub(pinged_at) else { return };
        if !(before..=self.sent).contains(&count) {
            return;
        }
        if round_trip > self.round_trip + LEAD && self.unconfirmed.is_none() {
            // The device ran dry, and may only now have got everything since the last receipt.
            self.ends_at = self.ends_at.max(now + (self.sent - before).min(WINDOW) * PERIOD);
        }
        self.heard_by = self.heard_by.max(now) + (count - before) * PERIOD;
        (self.received, self.round_trip) = (Some(count), self.round_trip.min(round_trip));
        if self.unconfirmed.take_if(|opened_at| pinged_at >= *opened_at).is_some() {
            self.heard_by = 0;
            self.delay(now + WARM_UP.saturating_sub(self.round_trip));
        }
    }

    pub fn deadline(&self) -> Micros {
        if self.unconfirmed.is_some() {
            NEVER
        } else if !self.held.is_empty() {
            self.ready_at
        } else if !self.starved && self.in_flight() < WINDOW {
            self.ends_at.saturating_sub(LEAD).min(self.closes_at())
        } else {
            self.closes_at()
        }
    }

    /// Sends what is due. `frame` is scratch space.
    pub fn poll(
        &mut self,
        now: Micros,
        playout: &mut Playout<Packet>,
        outbound: &mut Outbound,
        (frame, out): (&mut Vec<u8>, &mut Vec<u8>),
        mut ended: impl FnMut(Report),
    ) {
        if !self.held.is_empty() {
            self.delay(now);
        }
        self.starved = false;
        while !self.starved && self.in_flight() < WINDOW && self.ends_at <= now.max(self.ready_at) + LEAD {
            if let Some(sent) = &mut playout.sent {
                sent.next_at = self.ends_at.max(self.ready_at);
            }
            self.starved = !playout.pull(FRAME_BYTES, Short::Wait, frame, &mut |item| match item {
                Item::Audio(pcm) => {
                    self.open(now, out);
                    self.ringing = pcm.iter().rev().take(2 * opus::LOOKAHEAD).any(|&byte| byte != 0);
                    outbound.audio(pcm, &mut self.held);
                    self.count(now);
                }
                Item::Silence => {}
                Item::Mark(packet) if packet.kind == cue::CLOSE => self.send(now, &packet, out),
                Item::Mark(packet) => outbound.packet(&packet, &mut self.held),
                Item::Ended(report) => {
                    if std::mem::take(&mut self.ringing) {
                        outbound.silence(FRAME_BYTES, &mut self.held);
                        self.count(now);
                    }
                    ended(report);
                }
            });
        }
        if now < self.ready_at || self.unconfirmed.is_some() {
            return;
        }
        out.append(&mut self.held);
        if self.sent - self.pinged >= if self.state == State::Closing { 1 } else { PING_EVERY } {
            self.ping(now, out);
        }
        if now >= self.closes_at() {
            self.close(out);
        }
        if self.state == State::Closed {
            outbound.rest();
        }
    }

    fn in_flight(&self) -> u64 {
        self.received.map_or(0, |received| self.sent - received)
    }

    fn closes_at(&self) -> Micros {
        match self.state {
            State::Closing if self.pinged < self.sent => self.ready_at,
            State::Closing if self.in_flight() == 0 => self.heard_by.max(self.ends_at + TAIL),
            _ => NEVER,
        }
    }

    /// What is held begins to play no earlier than `until`.
    fn delay(&mut self, until: Micros) {
        self.ends_at += until.saturating_sub(self.ready_at);
        self.ready_at = self.ready_at.max(until);
    }

    fn count(&mut self, now: Micros) {
        self.sent += 1;
        self.ends_at = self.ends_at.max(now).max(self.ready_at) + PERIOD;
    }

    fn open(&mut self, now: Micros, out: &mut Vec<u8>) {
        if std::mem::replace(&mut self.state, State::Open) == State::Closed {
            ws::write(out, Opcode::Text, None, &self.opening);
            (self.ready_at, self.ends_at) = (now + WARM_UP, now + WARM_UP);
            self.unconfirmed = self.received.map(|_| now);
            self.ping(now, out);
        }
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        ws::write(out, Opcode::Text, None, &self.closing);
        (self.state, self.held, self.ready_at, self.ringing) = (State::Closed, Vec::new(), 0, false);
        self.unconfirmed = None;
    }

    fn ping(&mut self, now: Micros, out: &mut Vec<u8>) {
        self.pinged = self.sent;
        ws::write(out, Opcode::Ping, None, &(u128::from(self.sent) << 64 | u128::from(now)).to_be_bytes());
    }
}
