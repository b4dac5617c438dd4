//! Shard threads that own sockets and drive calls. They decide nothing: `talkover_core::call` does.
//!
//! The owner sends orders through a `Handle`, and collects events from the `Runtime` when its
//! descriptor turns readable. No deadline ever waits for the owner.

mod alarm;
pub mod gauges;
mod linger;
mod mailbox;
mod shard;
mod shared;
mod slot;
mod socket;
mod system;
mod tls;

use std::io;
use std::net::TcpStream;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use gauges::Gauges;
use mailbox::{Events, Inbox, Order};
use shard::Shard;
use shared::Shared;
use talkover_core::call::{Command, Epoch, Event};
use talkover_core::device::Transport;
pub use tls::Tls;

/// Never reused within a runtime.
pub type CallId = u64;

/// A connected device. `greeting` is written before anything else.
pub struct Device {
    pub stream: TcpStream,
    pub transport: Transport,
    pub greeting: Vec<u8>,
}

/// Where the owner finds its events.
enum Source {
    Threads(Arc<Events>),
    Shared(Arc<Shared>),
}

pub struct Runtime {
    inboxes: Vec<Arc<Inbox>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    source: Source,
    next_id: AtomicU64,
}

impl Runtime {
    /// Shards that each have a thread to themselves.
    pub fn start(shards: usize) -> io::Result<Self> {
        let events = Arc::new(Events::new()?);
        let mut runtime = Self::new(Source::Threads(events.clone()));
        for _ in 0..shards.max(1) {
            let ((shard, inbox), events) = (Shard::new()?, events.clone());
            runtime.spawn(inbox, move || shard.run(&events))?;
        }
        Ok(runtime)
    }

    /// One shard for calls without a device. The owner does its work, within each order and
    /// `take_events`, and leaves only the deadlines to a thread.
    pub fn share() -> io::Result<Self> {
        let (shard, inbox) = Shard::new()?;
        let shared = Arc::new(Shared::new(shard, inbox.clone())?);
        let mut runtime = Self::new(Source::Shared(shared.clone()));
        runtime.spawn(inbox, move || shared.keep_time())?;
        Ok(runtime)
    }

    fn new(source: Source) -> Self {
        Self { inboxes: Vec::new(), threads: Mutex::default(), source, next_id: 1.into() }
    }

    fn spawn(&mut self, inbox: Arc<Inbox>, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let thread =
            std::thread::Builder::new().name(format!("talkover-{}", self.inboxes.len())).spawn(work)?;
        self.inboxes.push(inbox);
        mailbox::lock(&self.threads).push(thread);
        Ok(())
    }

    /// Readable while `take_events` has something to do.
    pub fn descriptor(&self) -> RawFd {
        match &self.source {
            Source::Threads(events) => events.descriptor(),
            Source::Shared(shared) => shared.descriptor,
        }
    }

    /// Each call's events are in order.
    pub fn take_events(&self) -> Vec<(CallId, Event)> {
        match &self.source {
            Source::Threads(events) => events.take(),
            Source::Shared(shared) => shared.take_events(),
        }
    }

    pub fn gauges(&self) -> impl Iterator<Item = &Gauges> {
        self.inboxes.iter().map(|inbox| &inbox.gauges)
    }

    /// No shard has stopped.
    pub fn is_running(&self) -> bool {
        let threads = mailbox::lock(&self.threads);
        !threads.is_empty() && !threads.iter().any(JoinHandle::is_finished)
    }

    /// Starts a call on the shard that has fewest.
    pub fn open(&self, device: Option<Device>) -> Handle {
        let inbox =
            self.inboxes.iter().min_by_key(|inbox| Arc::strong_count(inbox)).expect("one shard or more");
        let shared = match &self.source {
            Source::Threads(_) => None,
            Source::Shared(shared) => Some(shared.clone()),
        };
        let id = self.next_id.fetch_add(1, Relaxed);
        let handle = Handle { id, inbox: inbox.clone(), shared, process: std::process::id() };
        handle.send(Order::Open(device));
        handle
    }

    /// Carries out the orders sent so far, closes every socket and joins the shards.
    pub fn stop(&self) {
        match &self.source {
            Source::Threads(_) => self.inboxes.iter().for_each(|inbox| inbox.send(0, Order::Stop)),
            Source::Shared(shared) => shared.stop(),
        }
        for thread in mailbox::lock(&self.threads).drain(..) {
            // A shard that panicked has reported it already.
            let _ = thread.join();
        }
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.stop();
    }
}

/// The owner's end of one call. The call lasts until `release` or the handle's drop.
pub struct Handle {
    pub id: CallId,
    inbox: Arc<Inbox>,
    shared: Option<Arc<Shared>>,
    process: u32,
}

impl Handle {
    pub fn command(&self, command: Command) {
        self.send(Order::Command(command));
    }

    /// Gives the call a provider socket. `connect` is the `Command::Connect` that starts on it.
    pub fn link(&self, stream: TcpStream, tls: Option<rustls::ClientConnection>, connect: Command) {
        self.send(Order::Link(Box::new((stream, tls, connect))));
    }

    /// Moves the provider connection of `other` to this call, which has had none. `Call::take_over`
    /// names the events that answer.
    pub fn take_link(&self, epoch: Epoch, other: &Handle) {
        other.send(Order::HandOver(self.inbox.clone(), self.id, epoch));
    }

    /// Flushes and closes the call's sockets.
    pub fn release(&self) {
        self.send(Order::Release);
    }

    fn send(&self, order: Order) {
        self.inbox.send(self.id, order);
        if let Some(shared) = &self.shared {
            shared.obey();
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // A forked child's collector drops handles too. There the shard's sockets and timer are the
        // parent's, and its lock may be held by a thread that was not copied.
        if self.process == std::process::id() {
            self.release();
        }
    }
}
