//! The two queues between shards and their owner. Each wakes its reader only when it was empty.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use talkover_core::call::{Command, Epoch, Event, Handover};

use crate::gauges::Gauges;
use crate::socket::Socket;
use crate::{CallId, Device};

/// Nothing panics while it holds one of these locks with the data half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub enum Order {
    Open(Option<Device>),
    Command(Command),
    Link(Box<(TcpStream, Option<rustls::ClientConnection>, Command)>),
    /// Sends the provider connection to another call, on any shard, as a `TakeOver`.
    HandOver(Arc<Inbox>, CallId, Epoch),
    TakeOver(Epoch, Option<Box<(Socket, Handover)>>),
    Release,
    Stop,
}

#[derive(Default)]
struct Orders {
    queue: Vec<(CallId, Order)>,
    /// The shard may be asleep for long. On its beat it looks by itself.
    asleep: bool,
}

pub struct Inbox {
    orders: Mutex<Orders>,
    waker: mio::Waker,
    pub gauges: Gauges,
}

impl Inbox {
    pub fn new(waker: mio::Waker) -> Self {
        Self { orders: Mutex::default(), waker, gauges: Gauges::default() }
    }

    pub fn send(&self, id: CallId, order: Order) {
        let mut orders = lock(&self.orders);
        orders.queue.push((id, order));
        if std::mem::take(&mut orders.asleep) {
            drop(orders);
            self.wake();
        }
    }

    pub fn wake(&self) {
        self.waker.wake().expect("the waker's descriptor is open for as long as it exists");
    }

    /// Swaps the waiting orders into `empty`.
    pub fn take(&self, empty: &mut Vec<(CallId, Order)>) {
        let mut orders = lock(&self.orders);
        orders.asleep = false;
        std::mem::swap(&mut orders.queue, empty);
    }

    /// Asks to be woken by the next order. False if one is waiting already.
    pub fn may_sleep(&self) -> bool {
        let mut orders = lock(&self.orders);
        orders.asleep = orders.queue.is_empty();
        orders.asleep
    }
}

pub struct Events {
    queue: Mutex<Vec<(CallId, Event)>>,
    bell: (UnixStream, UnixStream),
}

impl Events {
    pub fn new() -> io::Result<Self> {
        let bell = UnixStream::pair()?;
        bell.0.set_nonblocking(true)?;
        bell.1.set_nonblocking(true)?;
        Ok(Self { queue: Mutex::default(), bell })
    }

    pub fn descriptor(&self) -> RawFd {
        self.bell.0.as_raw_fd()
    }

    pub fn publish(&self, events: &mut Vec<(CallId, Event)>) {
        let mut queue = lock(&self.queue);
        let was_empty = queue.is_empty();
        queue.append(events);
        drop(queue);
        if was_empty {
            // A full bell is still ringing.
            let _ = (&self.bell.1).write(&[0]);
        }
    }

    pub fn take(&self) -> Vec<(CallId, Event)> {
        // Silenced first: a ring for events that come after this is then never lost.
        let _ = (&self.bell.0).read(&mut [0; 64]);
        std::mem::take(&mut lock(&self.queue))
    }
}
