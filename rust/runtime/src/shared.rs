//! A shard that its owner's event loop shares with a thread, so that no audio waits for a wake-up.
//!
//! The owner carries out its own orders, and takes a turn whenever the descriptor is readable. The
//! thread keeps the deadlines, so pacing and keep-alives go on while the owner is blocked.

use std::io;
use std::os::fd::RawFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use talkover_core::call::Event;
use talkover_core::{MS, Micros, NEVER};

use crate::CallId;
use crate::alarm::Alarm;
use crate::mailbox::{Inbox, lock};
use crate::shard::Shard;

/// The longest that input, a ping say, waits for a blocked owner. Each look costs a wake-up.
const LOOK: Micros = 1000 * MS;
/// An alarm this near is put off if nothing is due by then. A live microphone's next chunk comes within it.
const NEAR: Micros = 110 * MS;

struct State {
    shard: Shard,
    ready: mio::Events,
    /// When the thread will wake.
    alarm_at: Micros,
    /// The descriptor has been made readable since the last turn.
    rung: bool,
}

impl State {
    fn turn(&mut self) {
        self.rung = false;
        self.shard.turn(&mut self.ready, Some(Duration::ZERO));
    }
}

pub struct Shared {
    /// `None` once stopped.
    state: Mutex<Option<State>>,
    alarm: Alarm,
    inbox: Arc<Inbox>,
    pub descriptor: RawFd,
}

impl Shared {
    pub fn new(shard: Shard, inbox: Arc<Inbox>) -> io::Result<Self> {
        let (descriptor, alarm) = (shard.descriptor(), Alarm::new()?);
        alarm.set(Duration::from_micros(LOOK));
        let state = State { shard, ready: mio::Events::with_capacity(1024), alarm_at: LOOK, rung: false };
        Ok(Self { state: Mutex::new(Some(state)), alarm, inbox, descriptor })
    }

    /// The thread's part, until `stop`.
    pub fn keep_time(&self) {
        loop {
            self.alarm.wait();
            let turn = |state: &mut State| {
                state.turn();
                state.alarm_at = NEVER;
            };
            if !self.work(turn) {
                return;
            }
        }
    }

    /// Carries out what is in the inbox, and the orders that those give in turn.
    pub fn obey(&self) {
        self.work(|state| {
            state.shard.read_clock();
            while state.shard.take_orders().is_some_and(|count| count > 0) {}
        });
    }

    pub fn take_events(&self) -> Vec<(CallId, Event)> {
        let mut events = Vec::new();
        self.work(|state| {
            state.turn();
            events = state.shard.take_events();
        });
        events
    }

    pub fn stop(&self) {
        *lock(&self.state) = None;
        self.alarm.set(Duration::ZERO);
    }

    /// Does `work`, and then sees to it that the owner and the thread wake for what is left. False once stopped.
    fn work(&self, work: impl FnOnce(&mut State)) -> bool {
        let mut guard = lock(&self.state);
        let Some(state) = guard.as_mut() else { return false };
        work(state);
        if state.shard.has_events() && !std::mem::replace(&mut state.rung, true) {
            self.inbox.wake();
        }
        let now = state.shard.now();
        let is_near = state.alarm_at < now + NEAR;
        if is_near {
            state.shard.postpone_timers();
        }
        let next = state.shard.next_turn().min(now + LOOK);
        if next < state.alarm_at || (is_near && next > now + NEAR) {
            state.alarm_at = next;
            self.alarm.set(Duration::from_micros(next.saturating_sub(now)));
        }
        true
    }
}
