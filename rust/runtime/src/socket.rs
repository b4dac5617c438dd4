//! A non-blocking socket, with or without TLS, that never waits and never reads in vain.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;

use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use rustls::ClientConnection;
use talkover_core::{MS, Micros, NEVER};

use crate::system;

/// A peer that takes no byte for this long is taken to be gone.
const WRITE_DEADLINE: Micros = 10_000 * MS;
/// Bytes that may wait for one socket. Audio never does, so only a flood of messages gets here.
const MAX_PENDING: usize = 8 << 20;
/// Unsent bytes that the kernel may hold, where they cannot be retired: 200 ms of PCM.
#[cfg(target_os = "linux")]
const KERNEL_UNSENT: u32 = 6400;

pub struct Socket {
    stream: TcpStream,
    token: Token,
    tls: Option<Box<ClientConnection>>,
    /// What the kernel has not taken yet, and when to give up on it.
    pending: Vec<u8>,
    give_up_at: Micros,
    /// Bytes may be waiting. Readiness comes once per arrival, so it is remembered until they are read.
    pub readable: bool,
    /// The peer has closed, so a short read is not the last.
    pub closing: bool,
}

impl Socket {
    pub fn new(
        stream: std::net::TcpStream,
        tls: Option<ClientConnection>,
        registry: &Registry,
        token: Token,
    ) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&stream).set_tcp_notsent_lowat(KERNEL_UNSENT)?;
        let mut stream = TcpStream::from_std(stream);
        registry.register(&mut stream, token, Interest::READABLE)?;
        let (tls, pending) = (tls.map(Box::new), Vec::new());
        Ok(Self { stream, token, tls, pending, give_up_at: NEVER, readable: false, closing: false })
    }

    pub fn is_blocked(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn deadline(&self) -> Micros {
        self.give_up_at
    }

    pub fn hold_ack(&self) {
        system::hold_ack(&self.stream);
    }

    /// Reads once, and shows `take` the plain bytes. The peer's close is `UnexpectedEof`.
    pub fn read(&mut self, buffers: &mut Buffers, mut take: impl FnMut(&mut [u8])) -> io::Result<()> {
        let count = self.read_raw(&mut buffers.wire)?;
        let Some(tls) = &mut self.tls else {
            take(&mut buffers.wire[..count]);
            return Ok(());
        };
        let (mut wire, plain) = (&buffers.wire[..count], &mut buffers.plain);
        plain.clear();
        let mut decrypt = || {
            while !wire.is_empty() && tls.read_tls(&mut wire)? > 0 {
                let state =
                    tls.process_new_packets().map_err(|error| io::Error::other(format!("TLS: {error}")))?;
                let start = plain.len();
                plain.resize(start + state.plaintext_bytes_to_read(), 0);
                tls.reader().read_exact(&mut plain[start..])?;
            }
            Ok(())
        };
        let decrypted = decrypt();
        take(plain);
        decrypted
    }

    /// Reads once without decrypting. Zero means that nothing was there.
    pub fn read_raw(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match system::receive(&self.stream, buffer) {
            Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => {
                self.readable = count == buffer.len() || self.closing;
                Ok(count)
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                self.readable = false;
                Ok(0)
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => Ok(0),
            Err(error) => Err(error),
        }
    }

    /// Writes `bytes` in one system call, keeps what is refused, and leaves `bytes` empty.
    pub fn write(&mut self, now: Micros, bytes: &mut Vec<u8>, registry: &Registry) -> io::Result<()> {
        let result = self.encrypt(bytes).and_then(|()| self.queue(now, bytes, registry));
        bytes.clear();
        result
    }

    /// The kernel has room again.
    pub fn flush(&mut self, now: Micros, registry: &Registry) -> io::Result<()> {
        if !self.is_blocked() {
            return Ok(());
        }
        let sent = send(&self.stream, &self.pending)?;
        self.pending.drain(..sent);
        if self.pending.is_empty() {
            (self.pending, self.give_up_at) = (Vec::new(), NEVER);
            registry.reregister(&mut self.stream, self.token, Interest::READABLE)?;
        } else if sent > 0 {
            self.give_up_at = now + WRITE_DEADLINE;
        }
        Ok(())
    }

    /// Reports readiness under another token from now on.
    pub fn retoken(&mut self, token: Token, registry: &Registry) -> io::Result<()> {
        self.token = token;
        registry.reregister(&mut self.stream, token, Interest::READABLE | Interest::WRITABLE)
    }

    /// Leaves its shard, with whatever it has yet to write.
    pub fn leave(mut self, registry: &Registry) -> io::Result<Self> {
        registry.deregister(&mut self.stream).map(|()| self)
    }

    /// Joins a shard after `leave`.
    pub fn join(mut self, token: Token, registry: &Registry) -> io::Result<Self> {
        let interest =
            if self.is_blocked() { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
        self.token = token;
        registry.register(&mut self.stream, token, interest).map(|()| self)
    }

    /// Sends the end of the stream. Reading still works.
    pub fn finish(&mut self) -> io::Result<()> {
        self.stream.shutdown(Shutdown::Write)
    }

    fn encrypt(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let Some(tls) = &mut self.tls else { return Ok(()) };
        if !bytes.is_empty() {
            tls.writer().write_all(bytes)?;
            bytes.clear();
        }
        while tls.wants_write() {
            tls.write_tls(bytes)?;
        }
        Ok(())
    }

    fn queue(&mut self, now: Micros, bytes: &[u8], registry: &Registry) -> io::Result<()> {
        if self.is_blocked() {
            self.pending.extend_from_slice(bytes);
            if now >= self.give_up_at || self.pending.len() > MAX_PENDING {
                return Err(io::Error::new(ErrorKind::TimedOut, "stopped reading"));
            }
        } else if !bytes.is_empty() {
            let sent = send(&self.stream, bytes)?;
            if sent < bytes.len() {
                (self.pending, self.give_up_at) = (bytes[sent..].to_vec(), now + WRITE_DEADLINE);
                registry.reregister(&mut self.stream, self.token, Interest::READABLE | Interest::WRITABLE)?;
            }
        }
        Ok(())
    }
}

fn send(stream: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
    match system::send(stream, bytes) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        result => result,
    }
}

/// What every socket of a shard reads into.
pub struct Buffers {
    pub wire: Vec<u8>,
    plain: Vec<u8>,
}

impl Default for Buffers {
    fn default() -> Self {
        // One read is one socket's turn: a second of a provider's audio, some 50 µs of work.
        Self { wire: vec![0; 64 << 10], plain: Vec::new() }
    }
}
