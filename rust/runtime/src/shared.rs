//! A shard that its owner's event loop shares with a thread, so that no audio waits for a wake-up.
//!
//! The owner carries out its own orders, and takes a turn whenever the descriptor is readable. The
//! thread keeps the deadlines, so pacing and keep-alives go on while the owner is blocked.

use std::os::fd::RawFd;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use talkover_core::call::Event;
use talkover_core::{MS, Micros};

use crate::CallId;
use crate::mailbox::{Inbox, lock};
use crate::shard::Shard;

/// The longest that input, a ping say, waits for a blocked owner. Each look costs a wake-up.
const LOOK: Micros = 1000 * MS;

struct State {
    shard: Shard,
    ready: mio::Events,
    /// When the thread will wake by itself.
    alarm: Micros,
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
    sooner: Condvar,
    inbox: Arc<Inbox>,
    pub descriptor: RawFd,
}

impl Shared {
    pub fn new(shard: Shard, inbox: Arc<Inbox>) -> Self {
        let descriptor = shard.descriptor();
        let state = State { shard, ready: mio::Events::with_capacity(1024), alarm: LOOK, rung: false };
        Self { state: Mutex::new(Some(state)), sooner: Condvar::new(), inbox, descriptor }
    }

    /// The thread's part, until `stop`.
    pub fn keep_time(&self) {
        let mut guard = lock(&self.state);
        while let Some(state) = guard.as_mut() {
            if state.alarm <= state.shard.now() {
                state.turn();
                self.ring(state);
                state.alarm = state.shard.next_turn().min(state.shard.now() + LOOK);
            }
            let sleep = Duration::from_micros(state.alarm.saturating_sub(state.shard.now()));
            guard = self.sooner.wait_timeout(guard, sleep).unwrap_or_else(PoisonError::into_inner).0;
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
        self.sooner.notify_one();
    }

    /// The owner's part.
    fn work(&self, work: impl FnOnce(&mut State)) {
        let mut guard = lock(&self.state);
        let Some(state) = guard.as_mut() else { return };
        work(state);
        self.ring(state);
        let next = state.shard.next_turn();
        if next < state.alarm {
            state.alarm = next;
            drop(guard);
            self.sooner.notify_one();
        }
    }

    fn ring(&self, state: &mut State) {
        if state.shard.has_events() && !std::mem::replace(&mut state.rung, true) {
            self.inbox.wake();
        }
    }
}
