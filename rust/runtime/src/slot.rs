//! A call joined to its sockets.

use std::io::{self, ErrorKind};

use mio::{Registry, Token};
use talkover_core::call::{Blocked, Call, Epoch, Handover, Output};
use talkover_core::{MS, Micros, NEVER};

use crate::CallId;
use crate::socket::{Buffers, Socket};

/// The ACK of a device's audio rides on our next frame if that leaves within this time, which saves a
/// packet. With a beat's wait it is under the 40 ms for which Linux delays such a stream's ACKs anyway.
const ACK_RIDE: Micros = 38 * MS;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Device = 0,
    Link = 1,
}

/// What the calls of one shard share.
pub struct Context {
    pub now: Micros,
    pub registry: Registry,
    pub buffers: Buffers,
    pub out: Output,
    /// Sockets that their calls are through with, to be closed in good order.
    pub finished: Vec<Socket>,
}

pub struct Slot {
    pub id: CallId,
    pub call: Call,
    pub sockets: [Option<Socket>; 2],
    /// The deadline under which the shard's timers hold this call.
    pub timer: Micros,
}

impl Slot {
    pub fn on_writable(&mut self, side: Side, context: &mut Context) {
        if let Some(socket) = &mut self.sockets[side as usize] {
            match socket.flush(context.now, &context.registry) {
                Ok(()) => self.note_blocked(),
                Err(error) => self.lose(side, &error, context),
            }
        }
    }

    /// Reads each socket that has bytes once, does what is due, and writes each socket once.
    pub fn step(&mut self, context: &mut Context) {
        for side in [Side::Device, Side::Link] {
            if self.can_read(side) {
                self.read(side, context);
            }
        }
        self.call.poll(context.now, &mut context.out);
        self.write(context);
    }

    /// Writes out what the call has produced, and lets go of the sockets that it is through with.
    pub fn write(&mut self, context: &mut Context) {
        for side in [Side::Link, Side::Device] {
            let (bytes, wanted) = match side {
                Side::Device => (&mut context.out.device, self.call.has_device()),
                Side::Link => (&mut context.out.link, self.call.has_link()),
            };
            let place = &mut self.sockets[side as usize];
            match place.as_mut().map(|socket| socket.write(context.now, bytes, &context.registry)) {
                Some(Err(error)) => {
                    if side == Side::Link {
                        // A provider says why before it hangs up.
                        self.read(side, context);
                    }
                    self.lose(side, &error, context);
                }
                Some(Ok(())) if !wanted => context.finished.extend(place.take()),
                Some(Ok(())) => {}
                None => bytes.clear(),
            }
        }
        self.note_blocked();
    }

    pub fn deadline(&self) -> Micros {
        if self.can_read(Side::Device) || self.can_read(Side::Link) {
            return 0;
        }
        let sockets = self.sockets.iter().flatten().map(Socket::deadline).min();
        self.call.deadline().min(sockets.unwrap_or(NEVER))
    }

    pub fn lose(&mut self, side: Side, error: &io::Error, context: &mut Context) {
        self.sockets[side as usize] = None;
        let hung_up = matches!(
            error.kind(),
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe
        );
        let reason = if hung_up { "hung up".into() } else { error.to_string() };
        let out = &mut context.out;
        match side {
            Side::Device => {
                self.call.close_device(&reason, out);
                out.device.clear();
            }
            Side::Link => {
                self.call.close_link(&reason, out);
                out.link.clear();
            }
        }
    }

    pub fn hand_over(&mut self, context: &mut Context) -> Option<Box<(Socket, Handover)>> {
        self.write(context);
        let handover = self.call.hand_over(&mut context.out)?;
        let socket = self.sockets[Side::Link as usize].take()?.leave(&context.registry).ok()?;
        Some(Box::new((socket, handover)))
    }

    pub fn take_over(
        &mut self,
        epoch: Epoch,
        moved: Option<Box<(Socket, Handover)>>,
        token: Token,
        context: &mut Context,
    ) {
        let joined = moved.and_then(|moved| Some((moved.0.join(token, &context.registry).ok()?, moved.1)));
        let (socket, handover) = joined.unzip();
        self.sockets[Side::Link as usize] = socket;
        self.call.take_over(epoch, handover, &mut context.out);
    }

    fn can_read(&self, side: Side) -> bool {
        self.sockets[side as usize].as_ref().is_some_and(|socket| socket.readable)
            && (side == Side::Link || self.call.wants_device_input())
    }

    fn read(&mut self, side: Side, context: &mut Context) {
        let Some(socket) = &mut self.sockets[side as usize] else { return };
        let (now, out) = (context.now, &mut context.out);
        if side == Side::Device && self.call.next_frame_at() < now + ACK_RIDE {
            socket.hold_ack();
        }
        let read = socket.read(&mut context.buffers, |bytes| match side {
            Side::Device => self.call.from_device(now, bytes, out),
            Side::Link => self.call.from_link(now, bytes, out),
        });
        if let Err(error) = read {
            self.lose(side, &error, context);
        }
    }

    fn note_blocked(&mut self) {
        let [device, link] =
            self.sockets.each_ref().map(|socket| socket.as_ref().is_some_and(Socket::is_blocked));
        self.call.blocked = Blocked { device, link };
    }
}
