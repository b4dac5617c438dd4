//! A time that one thread sleeps until and any other can move. Putting it off wakes nobody on Linux.

pub use platform::Alarm;

#[cfg(target_os = "linux")]
mod platform {
    use std::fs::File;
    use std::io::{self, Read};
    use std::os::fd::{AsRawFd, FromRawFd};
    use std::time::Duration;

    pub struct Alarm(File);

    impl Alarm {
        pub fn new() -> io::Result<Self> {
            // SAFETY: it takes no pointer.
            match unsafe { libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC) } {
                -1 => Err(io::Error::last_os_error()),
                // SAFETY: the descriptor is new, so nothing else will close it.
                descriptor => Ok(Self(unsafe { File::from_raw_fd(descriptor) })),
            }
        }

        pub fn set(&self, delay: Duration) {
            // SAFETY: `timer` is plain data, and no old value is asked for.
            let result = unsafe {
                let mut timer: libc::itimerspec = std::mem::zeroed();
                timer.it_value.tv_sec = delay.as_secs() as _;
                // All zeros would disarm it.
                timer.it_value.tv_nsec = delay.subsec_nanos().max(1) as _;
                libc::timerfd_settime(self.0.as_raw_fd(), 0, &raw const timer, std::ptr::null_mut())
            };
            assert_eq!(result, 0, "the timer is open, and the time is legal");
        }

        pub fn wait(&self) {
            (&self.0).read_exact(&mut [0; 8]).expect("the timer is open");
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::io;
    use std::sync::{Condvar, Mutex, PoisonError};
    use std::time::{Duration, Instant};

    use crate::mailbox::lock;

    pub struct Alarm(Mutex<Instant>, Condvar);

    impl Alarm {
        pub fn new() -> io::Result<Self> {
            Ok(Self(Mutex::new(Instant::now()), Condvar::new()))
        }

        pub fn set(&self, delay: Duration) {
            let due = Instant::now() + delay;
            if due < std::mem::replace(&mut lock(&self.0), due) {
                self.1.notify_one();
            }
        }

        pub fn wait(&self) {
            let mut due = lock(&self.0);
            while let Some(left) = due.checked_duration_since(Instant::now()) {
                due = self.1.wait_timeout(due, left).unwrap_or_else(PoisonError::into_inner).0;
            }
        }
    }
}
