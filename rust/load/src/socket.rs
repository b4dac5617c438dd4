//! A connection that never blocks, and knows when its bytes really arrived.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant, SystemTime};

use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use rustls::ServerConnection;
use socket2::SockRef;

use crate::{MAX_MESSAGE, Ns};

/// The run's clock.
#[derive(Clone, Copy)]
pub struct Clock {
    start: Instant,
    /// The start by the wall clock, in which the kernel stamps packets.
    epoch: Duration,
}

impl Clock {
    pub fn start() -> Self {
        Self { epoch: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), start: Instant::now() }
    }

    pub fn now(&self) -> Ns {
        self.start.elapsed().as_nanos() as Ns
    }
}

/// Room for one read, shared by all sockets.
pub struct Inbox {
    raw: Vec<u8>,
    plain: Vec<u8>,
}

impl Inbox {
    pub fn new() -> Self {
        Self { raw: vec![0; MAX_MESSAGE], plain: Vec::new() }
    }
}

pub struct Arrival<'a> {
    pub bytes: &'a mut [u8],
    pub at: Ns,
    /// Whether the socket may hold more.
    pub more: bool,
}

pub struct Socket {
    stream: TcpStream,
    backlog: Vec<u8>,
    tls: Option<Box<ServerConnection>>,
    /// A failed write takes the socket's error, which the next read would otherwise give.
    broken: Option<io::Error>,
}

impl Socket {
    pub fn new(
        mut stream: TcpStream,
        tls: Option<ServerConnection>,
        registry: &Registry,
        token: Token,
    ) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        // A reset leaves no port in TIME_WAIT for the next run to trip over.
        SockRef::from(&stream).set_linger(Some(Duration::ZERO))?;
        #[cfg(target_os = "linux")]
        {
            // BBR would pace our writes.
            SockRef::from(&stream).set_tcp_congestion(b"reno")?;
            let on: libc::c_int = 1;
            // SAFETY: the option's value is a live int, and its size is given.
            unsafe {
                libc::setsockopt(
                    stream.as_raw_fd(),
                    libc::SOL_SOCKET,
                    libc::SO_TIMESTAMPNS,
                    (&raw const on).cast(),
                    4,
                )
            };
        }
        registry.register(&mut stream, token, Interest::READABLE | Interest::WRITABLE)?;
        let mut tls = tls.map(Box::new);
        tls.iter_mut().for_each(|tls| tls.set_buffer_limit(None));
        Ok(Self { stream, backlog: Vec::new(), tls, broken: None })
    }

    /// Writes at once, and keeps what the socket refuses. A broken socket shows when it is read.
    pub fn send(&mut self, bytes: &[u8]) {
        if let Some(tls) = &mut self.tls {
            let _ = tls.writer().write_all(bytes);
            return self.flush();
        }
        let written = if self.backlog.is_empty() { write(&self.stream, bytes, &mut self.broken) } else { 0 };
        self.backlog.extend_from_slice(&bytes[written..]);
    }

    pub fn flush(&mut self) {
        if let Some(tls) = &mut self.tls {
            while tls.wants_write() && tls.write_tls(&mut self.stream).is_ok() {}
        } else if !self.backlog.is_empty() {
            let written = write(&self.stream, &self.backlog, &mut self.broken);
            self.backlog.drain(..written);
        }
    }

    /// One read, or `None` if nothing waits. The end of the stream is an error.
    pub fn read<'a>(&mut self, inbox: &'a mut Inbox, clock: Clock) -> io::Result<Option<Arrival<'a>>> {
        let (length, stamp) = match receive(&self.stream, &mut inbox.raw) {
            Ok((0, _)) => {
                return Err(self.broken.take().unwrap_or_else(|| io::Error::other("closed by the server")));
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            other => other?,
        };
        let at = stamp.map_or_else(|| clock.now(), |at| at.saturating_sub(clock.epoch).as_nanos() as Ns);
        let mut bytes = &mut inbox.raw[..length];
        if let Some(tls) = &mut self.tls {
            inbox.plain.clear();
            let mut records = &*bytes;
            while tls.read_tls(&mut records).is_ok_and(|taken| taken > 0) {
                let ready = tls.process_new_packets().map_err(io::Error::other)?.plaintext_bytes_to_read();
                tls.reader().take(ready as u64).read_to_end(&mut inbox.plain)?;
                if records.is_empty() {
                    break;
                }
            }
            self.flush();
            bytes = &mut inbox.plain;
        }
        Ok(Some(Arrival { bytes, at, more: length == MAX_MESSAGE }))
    }
}

fn write(mut stream: &TcpStream, bytes: &[u8], broken: &mut Option<io::Error>) -> usize {
    stream.write(bytes).unwrap_or_else(|error| {
        if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::NotConnected) {
            broken.get_or_insert(error);
        }
        0
    })
}

/// Reads, with the kernel's time of arrival where it gives one, so that a busy load generator does
/// not make the server look late.
fn receive(stream: &TcpStream, room: &mut [u8]) -> io::Result<(usize, Option<Duration>)> {
    #[repr(C)]
    struct Control(libc::cmsghdr, libc::timespec);

    let mut vector = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: room.len() };
    // SAFETY: both are plain C data, for which zeros are valid.
    let (mut message, mut control): (libc::msghdr, Control) = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (&raw mut vector, 1);
    (message.msg_control, message.msg_controllen) = ((&raw mut control).cast(), size_of::<Control>() as _);
    // SAFETY: `message` points at live buffers of the sizes it states.
    let length = unsafe { libc::recvmsg(stream.as_raw_fd(), &mut message, 0) };
    let length = usize::try_from(length).map_err(|_| io::Error::last_os_error())?;
    // The timestamp is the only control message we ask for.
    let stamp = Duration::new(control.1.tv_sec as u64, control.1.tv_nsec as u32);
    Ok((length, (message.msg_controllen > 0).then_some(stamp)))
}

/// The HTTP head that opens a WebSocket, in either direction.
#[derive(Default)]
pub struct Head {
    seen: Vec<u8>,
    done: bool,
}

impl Head {
    /// Takes the head's part off the front of `bytes`, and returns the head when that completes it.
    pub fn strip(&mut self, bytes: &mut &mut [u8]) -> Option<String> {
        while !self.done {
            self.seen.push(*bytes.split_off_first_mut()?);
            self.done = self.seen.ends_with(b"\r\n\r\n") || self.seen.len() == MAX_MESSAGE;
            if self.done {
                return Some(String::from_utf8_lossy(&std::mem::take(&mut self.seen)).into_owned());
            }
        }
        None
    }
}
