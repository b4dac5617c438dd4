//! What a shard asks of the kernel, where platforms differ.

use std::io;

use mio::net::TcpStream;

/// Asks for exact timers, and for a short time slice. Linux 6.12 and later lets a thread with a
/// shorter slice pre-empt one with a longer, so a shard that shares its core with Python does not
/// wait out Python's slice. Neither needs a privilege, and a refusal only costs jitter.
#[cfg(target_os = "linux")]
pub fn prefer_latency() {
    /// Long enough for a busy beat's work, and shorter than the kernel's default.
    const SLICE_NS: u64 = 600_000;
    // SAFETY: `attributes` is plain data of the size passed, and each call concerns this thread alone.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, 1);
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let read =
            libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size_of_val(&attributes), 0);
        if read == 0 && attributes.sched_policy == libc::SCHED_OTHER as u32 {
            attributes.sched_runtime = SLICE_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub fn prefer_latency() {}

/// Starts loading `value` into the cache. A busy shard's calls do not fit there, and the wait for the
/// next one can overlap this one's system calls.
#[cfg(target_arch = "x86_64")]
pub fn prefetch<T>(value: &T) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    for offset in (0..size_of::<T>()).step_by(64) {
        // SAFETY: the address is inside `value`, and every x86-64 processor has the instruction.
        unsafe { _mm_prefetch(std::ptr::from_ref(value).cast::<i8>().add(offset), _MM_HINT_T0) }
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub fn prefetch<T>(_: &T) {}

/// Keeps the next read from sending an ACK of its own. It then goes with the next write, or with the
/// kernel's delayed ACK after 40 ms. A refusal only costs that packet.
#[cfg(target_os = "linux")]
pub fn hold_ack(stream: &TcpStream) {
    let _ = socket2::SockRef::from(stream).set_tcp_quickack(false);
}

#[cfg(not(target_os = "linux"))]
pub fn hold_ack(_: &TcpStream) {}

/// Reads without the C library's wrapper, whose thread cancellation points cost 1% of a call.
#[cfg(target_os = "linux")]
pub fn receive(stream: &TcpStream, buffer: &mut [u8]) -> io::Result<usize> {
    let socket = std::os::fd::AsRawFd::as_raw_fd(stream);
    // SAFETY: the kernel writes at most `buffer.len()` bytes, and no address is asked for.
    count(unsafe {
        libc::syscall(libc::SYS_recvfrom, socket, buffer.as_mut_ptr(), buffer.len(), 0, 0usize, 0usize)
    })
}

#[cfg(target_os = "linux")]
pub fn send(stream: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
    let (socket, flags) = (std::os::fd::AsRawFd::as_raw_fd(stream), libc::MSG_NOSIGNAL);
    // SAFETY: the kernel reads at most `bytes.len()` bytes, and no address is given.
    count(unsafe {
        libc::syscall(libc::SYS_sendto, socket, bytes.as_ptr(), bytes.len(), flags, 0usize, 0usize)
    })
}

#[cfg(target_os = "linux")]
fn count(result: libc::c_long) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

#[cfg(not(target_os = "linux"))]
pub fn receive(mut stream: &TcpStream, buffer: &mut [u8]) -> io::Result<usize> {
    io::Read::read(&mut stream, buffer)
}

#[cfg(not(target_os = "linux"))]
pub fn send(mut stream: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
    io::Write::write(&mut stream, bytes)
}
