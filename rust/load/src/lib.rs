//! The load engine of `talkover bench`: one thread plays every device and the provider, on one clock.
//!
//! `uplink`, `player` and `script` are pure and hold the definitions of what is measured. `device`
//! and `provider` put them on the wire, `stage` joins the two, and `engine` keeps the time.

mod device;
mod engine;
mod plan;
mod player;
mod provider;
mod room;
mod script;
mod socket;
mod speech;
mod stage;
mod tally;
mod uplink;

pub use engine::run;
pub use plan::Plan;

/// A moment since the run began, or a span, in nanoseconds.
type Ns = i64;

const MS: Ns = 1_000_000;
const SECOND: Ns = 1000 * MS;
/// One sample of device audio.
const SAMPLE: Ns = SECOND / talkover_core::RATE as Ns;
/// The largest message taken from the server, and the size of one read, in bytes.
const MAX_MESSAGE: usize = 1 << 20;

/// Processor time used by this thread.
fn thread_time() -> Ns {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec * SECOND + time.tv_nsec
}
