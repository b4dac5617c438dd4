//! Shard threads that own sockets and drive calls. They decide nothing: `talkover_core::call` does.
//!
//! The owner sends orders through a `Handle`, and collects events from the `Runtime` when its
//! descriptor turns readable. No shard ever waits for the owner.

pub mod gauges;
mod linger;
mod mailbox;
mod shard;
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

pub struct Runtime {
    inboxes: Vec<Arc<Inbox>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    events: Arc<Events>,
    next_id: AtomicU64,
}

impl Runtime {
    pub fn start(shards: usize) -> io::Result<Self> {
        let events = Arc::new(Events::new()?);
        let mut runtime = Self { inboxes: Vec::new(), threads: Mutex::default(), events, next_id: 1.into() };
        for number in 0..shards.max(1) {
            let (shard, inbox) = Shard::new(runtime.events.clone())?;
            let thread =
                std::thread::Builder::new().name(format!("talkover-{number}")).spawn(|| shard.run())?;
            runtime.inboxes.push(inbox);
            runtime.threads.get_mut().expect("nothing has locked it").push(thread);
        }
        Ok(runtime)
    }

    /// Readable while events are waiting.
    pub fn descriptor(&self) -> RawFd {
        self.events.descriptor()
    }

    /// Each call's events are in order.
    pub fn take_events(&self) -> Vec<(CallId, Event)> {
        self.events.take()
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
        let id = self.next_id.fetch_add(1, Relaxed);
        inbox.send(id, Order::Open(device));
        Handle { id, inbox: inbox.clone() }
    }

    /// Carries out the orders sent so far, closes every socket and joins the shards.
    pub fn stop(&self) {
        self.inboxes.iter().for_each(|inbox| inbox.send(0, Order::Stop));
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
}

impl Handle {
    pub fn command(&self, command: Command) {
        self.inbox.send(self.id, Order::Command(command));
    }

    /// Gives the call a provider socket. `connect` is the `Command::Connect` that starts on it.
    pub fn link(&self, stream: TcpStream, tls: Option<rustls::ClientConnection>, connect: Command) {
        self.inbox.send(self.id, Order::Link(Box::new((stream, tls, connect))));
    }

    /// Moves the provider connection of `other` to this call, which has had none. `Call::take_over`
    /// names the events that answer.
    pub fn take_link(&self, epoch: Epoch, other: &Handle) {
        other.inbox.send(other.id, Order::HandOver(self.inbox.clone(), self.id, epoch));
    }

    /// Flushes and closes the call's sockets.
    pub fn release(&self) {
        self.inbox.send(self.id, Order::Release);
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.release();
    }
}
