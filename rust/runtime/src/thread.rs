//! What a shard asks of the scheduler.

/// Asks for exact timers, and for a short time slice. Linux 6.12 and later lets a thread with a
/// shorter slice pre-empt one with a longer, so a shard that shares its core with Python does not
/// wait out Python's slice. Neither needs a privilege, and a refusal only costs jitter.
#[cfg(target_os = "linux")]
pub fn prefer_latency() {
    /// Long enough for a busy beat's work, and under half of the kernel's default.
    const SLICE_NS: u64 = 300_000;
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
