//! One shard's event loop.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::{Poll, Token, Waker};
use talkover_core::call::{Call, Command, Event, Losses, Output};
use talkover_core::{MS, Micros, NEVER};

use crate::gauges::LoadMeter;
use crate::linger::{self, Lingering};
use crate::mailbox::{Events, Inbox, Order};
use crate::slot::{Context, Side, Slot};
use crate::socket::Socket;
use crate::{CallId, Device, system};

/// With this many calls, packets come about once a millisecond. From there on the shard wakes on a
/// beat and not per packet.
const BUSY_CALLS: usize = 32;
/// Input waits half of this on average. Against 1 ms it saves 8% of a call's cost, mostly by keeping
/// the kernel's network code warm; frames are due on the beat, so they wait for nothing.
const BEAT: Micros = 2 * MS;
/// The beat of the timers of a busy shard that has no device, as the library's. It has no frames to
/// be on time for, and half a 20 ms packet is the most that paced audio waits.
const SLOW_BEAT: Micros = 10 * MS;
/// On its beat, a shard gathers provider messages and reports for this long before it wakes Python,
/// which handles a batch far more cheaply than its events one by one. No audio waits for them.
const GATHER: Micros = 50 * MS;
/// Successive calls' phases differ by this many ms: a prime number of beats, which fills a frame evenly.
const PHASE_STEP: u32 = 37 * (BEAT / MS) as u32;
const WAKER: Token = Token(linger::FIRST_TOKEN - 1);

pub struct Shard {
    poll: Poll,
    started: Instant,
    context: Context,
    slots: Vec<Option<Slot>>,
    free: Vec<usize>,
    index: HashMap<CallId, usize>,
    /// An entry counts only while it equals its slot's `timer`.
    timers: BinaryHeap<Reverse<(Micros, usize)>>,
    /// Calls that stopped with work left, to go on after everyone else has had a turn.
    unfinished: Vec<usize>,
    lingering: Lingering,
    inbox: Arc<Inbox>,
    /// Empty, and kept for its memory.
    orders: Vec<(CallId, Order)>,
    gathered: Vec<(CallId, Event)>,
    publish_at: Micros,
    phase: u32,
    meter: LoadMeter,
}

impl Shard {
    pub fn new() -> io::Result<(Self, Arc<Inbox>)> {
        let poll = Poll::new()?;
        let inbox = Arc::new(Inbox::new(Waker::new(poll.registry(), WAKER)?));
        let registry = poll.registry().try_clone()?;
        let (buffers, out, finished) = Default::default();
        let shard = Self {
            poll,
            started: Instant::now(),
            context: Context { now: 0, registry, buffers, out, finished },
            slots: Vec::new(),
            free: Vec::new(),
            index: HashMap::new(),
            timers: BinaryHeap::new(),
            unfinished: Vec::new(),
            lingering: Lingering::default(),
            inbox: inbox.clone(),
            orders: Vec::new(),
            gathered: Vec::new(),
            publish_at: NEVER,
            phase: 0,
            meter: LoadMeter::default(),
        };
        Ok((shard, inbox))
    }

    /// Takes every turn on this thread, until it is told to stop.
    pub fn run(mut self, events: &Events) {
        system::prefer_latency();
        let mut ready = mio::Events::with_capacity(1024);
        loop {
            let timeout = self.timeout();
            let Some(woke) = self.turn(&mut ready, timeout) else { return };
            if !self.gathered.is_empty() && (woke >= self.publish_at || !self.is_busy()) {
                events.publish(&mut self.gathered);
                self.publish_at = NEVER;
            }
            if self.is_busy() {
                let done = self.now();
                if ready.iter().count() < ready.capacity() {
                    self.sleep_until((woke / BEAT + 1) * BEAT);
                }
                let now = self.now();
                self.meter.beat(now, now - done, &self.inbox.gauges);
            } else {
                self.meter.rest(woke, &self.inbox.gauges);
            }
        }
    }

    /// Serves the timers, the sockets and the orders once. Gives the time of waking, or `None` to stop.
    pub fn turn(&mut self, ready: &mut mio::Events, timeout: Option<Duration>) -> Option<Micros> {
        let woke = self.wait(ready, timeout);
        // Like work together: the devices, then the providers.
        for side in [Side::Device, Side::Link] {
            let mut events = ready.iter().filter(|event| event.token().0 % 2 == side as usize).peekable();
            while let Some(event) = events.next() {
                if let Some(next) = events.peek().and_then(|next| self.slots.get(next.token().0 / 2)) {
                    system::prefetch(next);
                }
                self.run_timers();
                self.on_ready(event, side);
            }
        }
        self.take_orders()?;
        for index in std::mem::take(&mut self.unfinished) {
            self.run_timers();
            self.step(index, |slot, _| slot.timer = NEVER);
        }
        self.lingering.expire(woke);
        Some(woke)
    }

    /// Carries out the orders that are waiting. Gives their number, or `None` to stop.
    pub fn take_orders(&mut self) -> Option<usize> {
        let mut taken = std::mem::take(&mut self.orders);
        self.inbox.take(&mut taken);
        let count = taken.len();
        let mut orders = taken.drain(..).peekable();
        while let Some((id, order)) = orders.next() {
            if matches!(order, Order::Stop) {
                return None;
            }
            // A run of orders for one call ends in one write.
            let more = orders.peek().is_some_and(|(next, _)| *next == id);
            self.obey(id, order, more);
        }
        drop(orders);
        self.orders = taken;
        Some(count)
    }

    /// Readable while a turn would find a socket ready, or after `Inbox::wake`.
    pub fn descriptor(&self) -> RawFd {
        self.poll.as_raw_fd()
    }

    pub fn has_events(&self) -> bool {
        !self.gathered.is_empty()
    }

    pub fn take_events(&mut self) -> Vec<(CallId, Event)> {
        std::mem::take(&mut self.gathered)
    }

    /// When a shard that has no device needs a turn, even if no socket is ready.
    pub fn next_turn(&self) -> Micros {
        let beat = if self.is_busy() { SLOW_BEAT } else { MS };
        let next = if self.unfinished.is_empty() { self.deadline() } else { 0 };
        next.checked_next_multiple_of(beat).unwrap_or(NEVER)
    }

    /// A call's timer stays when its deadline moves later. This refiles such timers until the first is true.
    pub fn postpone_timers(&mut self) {
        while let Some(&Reverse((due, index))) = self.timers.peek() {
            if let Some(slot) = self.slots[index].as_mut().filter(|slot| slot.timer == due) {
                let deadline = slot.deadline();
                if deadline <= due {
                    return;
                }
                slot.timer = deadline;
                self.timers.extend((deadline != NEVER).then_some(Reverse((deadline, index))));
            }
            self.timers.pop();
        }
    }

    pub fn now(&self) -> Micros {
        self.started.elapsed().as_micros() as Micros
    }

    /// Brings the calls' clock up to date, for orders that come between turns.
    pub fn read_clock(&mut self) {
        self.context.now = self.now();
    }

    fn deadline(&self) -> Micros {
        self.timers.peek().map_or(NEVER, |timer| timer.0.0).min(self.lingering.deadline())
    }

    fn is_busy(&self) -> bool {
        self.index.len() >= BUSY_CALLS
    }

    fn sleep_until(&self, when: Micros) {
        if self.unfinished.is_empty() {
            std::thread::sleep(Duration::from_micros(when.saturating_sub(self.now())));
        }
    }

    /// How long the next poll may wait. It counts in whole ms, so the last fraction of one is slept here.
    fn timeout(&self) -> Option<Duration> {
        if self.is_busy() || !self.unfinished.is_empty() || !self.inbox.may_sleep() {
            return Some(Duration::ZERO);
        }
        let next = self.deadline();
        let whole_ms = next.saturating_sub(self.now()) / MS;
        if whole_ms == 0 {
            self.sleep_until(next);
        }
        (next != NEVER).then_some(Duration::from_millis(whole_ms))
    }

    /// Runs the timers that are due and finds the sockets that are ready. Gives the time of waking.
    fn wait(&mut self, ready: &mut mio::Events, timeout: Option<Duration>) -> Micros {
        match self.poll.poll(ready, timeout) {
            Err(error) if error.kind() != ErrorKind::Interrupted => panic!("the shard cannot poll: {error}"),
            _ => {}
        }
        let woke = self.now();
        // Noted before any frame goes out, so that one due now has what its provider has just sent.
        for event in ready.iter() {
            let Token(token) = event.token();
            let slot = self.slots.get_mut(token / 2).and_then(Option::as_mut);
            if let Some(socket) = slot.and_then(|slot| slot.sockets[token % 2].as_mut()) {
                socket.closing |= event.is_read_closed() || event.is_error();
                socket.readable |= event.is_readable() || socket.closing;
            }
        }
        self.run_timers();
        woke
    }

    /// Called between all other work, so that no burst of input makes a frame late.
    fn run_timers(&mut self) {
        self.read_clock();
        while let Some(&Reverse((due, index))) =
            self.timers.peek().filter(|timer| timer.0.0 <= self.context.now)
        {
            self.timers.pop();
            if let Some(&Reverse((_, next))) = self.timers.peek() {
                system::prefetch(&self.slots[next]);
            }
            if self.slots[index].as_ref().is_some_and(|slot| slot.timer == due) {
                self.inbox.gauges.note_lateness(self.context.now - due);
                self.step(index, |slot, _| slot.timer = NEVER);
            }
        }
    }

    fn on_ready(&mut self, event: &mio::event::Event, side: Side) {
        let Token(token) = event.token();
        if token >= linger::FIRST_TOKEN {
            let Context { now, registry, buffers, .. } = &mut self.context;
            self.lingering.on_ready(*now, event.token(), registry, &mut buffers.wire);
        } else if event.token() != WAKER {
            self.step(token / 2, |slot, context| {
                if event.is_writable() {
                    slot.on_writable(side, context);
                }
            });
        }
    }

    fn obey(&mut self, id: CallId, order: Order, more: bool) {
        let index = match order {
            Order::Open(ref device) => self.insert(id, device.as_ref()),
            _ => match (self.index.get(&id), &order) {
                (Some(&index), _) => index,
                (None, Order::HandOver(inbox, to, epoch)) => {
                    return inbox.send(*to, Order::TakeOver(*epoch, None));
                }
                (None, _) => return,
            },
        };
        let released = matches!(order, Order::Release);
        self.guard(index, |slot, context| carry_out(order, index, slot, context));
        if released || !more {
            self.step(index, |_, _| ());
            self.run_timers();
        }
        if released {
            self.remove(index);
        }
    }

    fn insert(&mut self, id: CallId, device: Option<&Device>) -> usize {
        self.phase = (self.phase + PHASE_STEP) % 3000;
        let call = Call::new(self.context.now, device.map(|device| device.transport), self.phase);
        let index = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[index] = Some(Slot { id, call, sockets: [None, None], timer: NEVER });
        self.index.insert(id, index);
        index
    }

    fn remove(&mut self, index: usize) {
        if let Some(slot) = self.slots[index].take() {
            self.index.remove(&slot.id);
            self.free.push(index);
        }
    }

    /// Does `first`, then the call's step, and files its next deadline.
    fn step(&mut self, index: usize, first: impl FnOnce(&mut Slot, &mut Context)) {
        self.guard(index, |slot, context| {
            first(slot, context);
            slot.step(context);
        });
        let Some(slot) = &mut self.slots[index] else { return };
        let deadline = slot.deadline();
        if deadline <= self.context.now && slot.timer != 0 {
            slot.timer = 0;
            self.unfinished.push(index);
        } else if deadline < slot.timer {
            slot.timer = deadline;
            self.timers.push(Reverse((deadline, index)));
        }
    }

    /// Runs `work` on a call and collects what it reports. A panic in it ends that call alone.
    fn guard(&mut self, index: usize, work: impl FnOnce(&mut Slot, &mut Context)) {
        let (Some(slot), context) = (&mut self.slots[index], &mut self.context) else { return };
        let (id, patient) = (slot.id, !slot.call.holds_replies());
        if catch_unwind(AssertUnwindSafe(|| work(slot, context))).is_err() {
            context.out = Output::default();
            context
                .out
                .events
                .push(Event::DeviceClosed { reason: "internal error".into(), losses: Losses::default() });
            self.remove(index);
        }
        let Context { now, registry, out, finished, .. } = &mut self.context;
        for event in out.events.drain(..) {
            let can_wait = matches!(event, Event::Message { .. } | Event::Received { .. } | Event::Ended(_));
            self.publish_at = self.publish_at.min(if can_wait && patient { *now + GATHER } else { 0 });
            self.gathered.push((id, event));
        }
        finished.drain(..).for_each(|socket| self.lingering.add(*now, socket, registry));
    }
}

fn carry_out(order: Order, index: usize, slot: &mut Slot, context: &mut Context) {
    let token = |side: Side| Token(2 * index + side as usize);
    let attach = |side: Side, stream, tls, slot: &mut Slot, context: &mut Context| match Socket::new(
        stream,
        tls,
        &context.registry,
        token(side),
    ) {
        Ok(socket) => slot.sockets[side as usize] = Some(socket),
        Err(error) => slot.lose(side, &error, context),
    };
    match order {
        Order::Open(Some(Device { stream, greeting, .. })) => {
            context.out.device.extend(greeting);
            attach(Side::Device, stream, None, slot, context);
        }
        Order::Command(command) => slot.call.command(context.now, command, &mut context.out),
        Order::Link(link) => {
            let (stream, tls, connect) = *link;
            slot.call.command(context.now, Command::CloseLink, &mut context.out);
            slot.write(context);
            slot.call.command(context.now, connect, &mut context.out);
            attach(Side::Link, stream, tls, slot, context);
        }
        Order::HandOver(inbox, to, epoch) => inbox.send(to, Order::TakeOver(epoch, slot.hand_over(context))),
        Order::TakeOver(epoch, moved) => slot.take_over(epoch, moved, token(Side::Link), context),
        Order::Release => {
            slot.call.command(context.now, Command::CloseLink, &mut context.out);
            slot.call.command(context.now, Command::CloseDevice, &mut context.out);
        }
        Order::Open(None) | Order::Stop => {}
    }
}
