//! Closing a socket without losing its last words.
//!
//! Closing with input unread sends a reset, which can destroy the error frame that explains it. So
//! the socket is flushed, half closed, and read until the peer closes too.

use std::collections::BTreeMap;
use std::io;

use mio::{Registry, Token};
use talkover_core::{MS, Micros, NEVER};

use crate::socket::Socket;

/// How long a peer gets to close its end.
const LINGER: Micros = 2000 * MS;
/// Tokens from here up are lingering sockets. They rise with time, so the first is the oldest.
pub const FIRST_TOKEN: usize = usize::MAX / 2;
/// Reads per wake-up. A peer that sends more than this after our close is cut off.
const MAX_READS: usize = 64;

#[derive(Default)]
pub struct Lingering {
    sockets: BTreeMap<Token, (Socket, Micros)>,
    count: usize,
}

impl Lingering {
    pub fn add(&mut self, now: Micros, mut socket: Socket, registry: &Registry) {
        self.count += 1;
        let token = Token(FIRST_TOKEN + self.count);
        if socket.retoken(token, registry).is_ok() {
            self.sockets.insert(token, (socket, now + LINGER));
        }
    }

    pub fn on_ready(&mut self, now: Micros, token: Token, registry: &Registry, buffer: &mut [u8]) {
        let Some((socket, _)) = self.sockets.get_mut(&token) else { return };
        let mut advance = || -> io::Result<bool> {
            socket.flush(now, registry)?;
            if !socket.is_blocked() {
                socket.finish()?;
            }
            for _ in 0..MAX_READS {
                if socket.read_raw(buffer)? == 0 {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        if !advance().unwrap_or(false) {
            self.sockets.remove(&token);
        }
    }

    pub fn deadline(&self) -> Micros {
        self.sockets.first_key_value().map_or(NEVER, |(_, (_, until))| *until)
    }

    pub fn expire(&mut self, now: Micros) {
        while self.deadline() <= now {
            self.sockets.pop_first();
        }
    }
}
