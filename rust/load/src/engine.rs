//! The run's timetable: ramp, warm-up, window, burst, drain.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use crate::plan::Plan;
use crate::stage::Stage;
use crate::{MS, Ns, SECOND, thread_time};

/// We sleep on the clock and not on the sockets, which spares the server the cost of waking us.
const TICK: Ns = MS / 4;
/// The ramp waits while this many calls have had no answer to AUTH.
const UNANSWERED_CALLS: usize = 64;
/// The burst dials this many calls in a turn of the loop (under 1 ms), so live calls keep sending.
const BURST_CALLS_PER_TURN: usize = 16;
/// Time allowed for every call to come up, beyond the ramp.
const CONNECT_LIMIT: Ns = 40 * SECOND;
/// Devices give up on the gate after 10 s.
const BURST_LIMIT: Ns = 10 * SECOND;
/// Pacing is watched this long after the burst's last gate: two frames, so that late ones arrive.
const BURST_TAIL: Ns = 200 * MS;
/// Time for the last uplink frames to come through.
const DRAIN: Ns = SECOND / 2;
const PROGRESS_PERIOD: Ns = SECOND / 2;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Phase {
    Ramp,
    WarmUp,
    Window,
    Burst,
    Drain,
}

/// Runs `plan` on this thread and returns its figures as JSON. Setting `stop` ends it with an error.
///
/// Twice a second, and as each phase begins, `report` gets JSON: the phase, the share of it that is
/// done, and the calls that are up.
pub fn run(plan: &Plan, stop: &AtomicBool, mut report: impl FnMut(String)) -> io::Result<String> {
    let mut run = Run {
        stage: Stage::new(plan)?,
        plan,
        phase: Phase::Ramp,
        began: 0,
        next_dial: 0,
        turn: 0,
        window_cpu: 0,
        burst_gated: None,
    };
    let mut next_report = 0;
    while !stop.load(Ordering::Relaxed) {
        let now = run.stage.clock.now();
        let done = run.work(now)?;
        if done >= 1.0 {
            if !run.next_phase(now) {
                return Ok(run.results().to_string());
            }
            next_report = now;
            continue;
        }
        if now >= next_report {
            report(json!({"phase": run.phase, "done": done, "calls": run.stage.tally.gated}).to_string());
            next_report = now + PROGRESS_PERIOD;
        }
        if !run.stage.poll()? {
            let rest = (now / TICK + 1) * TICK - run.stage.clock.now();
            std::thread::sleep(Duration::from_nanos(rest.max(0) as u64));
        }
    }
    Err(io::ErrorKind::Interrupted.into())
}

struct Run<'a> {
    stage: Stage<'a>,
    plan: &'a Plan,
    phase: Phase,
    began: Ns,
    next_dial: Ns,
    /// Uplink frames go round the calls, evenly spread over a frame's length. This counts them.
    turn: usize,
    window_cpu: Ns,
    /// When the burst's last gate opened, or we gave up on it.
    burst_gated: Option<Ns>,
}

impl Run<'_> {
    /// Does what is due, and returns the share of the phase that is done.
    fn work(&mut self, now: Ns) -> io::Result<f64> {
        self.stage.perform(now);
        if self.phase != Phase::Drain {
            self.speak(now);
        }
        let window = &self.stage.tally.window;
        let until =
            |end: Ns| if now < end { (now - self.began) as f64 / (end - self.began) as f64 } else { 1.0 };
        match self.phase {
            Phase::Ramp => self.ramp(now),
            Phase::WarmUp => Ok(until(window.start)),
            Phase::Window => Ok(until(window.end)),
            Phase::Burst => self.burst(now),
            Phase::Drain => Ok(until(self.began + DRAIN)),
        }
    }

    fn speak(&mut self, now: Ns) {
        let calls = self.plan.calls + self.plan.burst;
        loop {
            // The burst's calls take turns between the live ones, so that both stay evenly spread.
            let seat = self.turn % calls;
            let due = self.turn as Ns * Ns::from(self.plan.uplink_frame_ms) * MS / calls as Ns;
            if due > now {
                return;
            }
            let live_before = |seat: usize| (seat * self.plan.calls).div_ceil(calls);
            let live = live_before(seat);
            let call = if live_before(seat + 1) > live { live } else { self.plan.calls + seat - live };
            self.stage.speak(call, due);
            self.turn += 1;
        }
    }

    fn ramp(&mut self, now: Ns) -> io::Result<f64> {
        let (calls, ramp) = (self.plan.calls, Ns::from(self.plan.ramp_ms) * MS);
        let stage = &mut self.stage;
        while stage.dialled() < calls.min(stage.tally.answered + UNANSWERED_CALLS) && now >= self.next_dial {
            stage.dial()?;
            self.next_dial = self.next_dial.max(now - MS) + ramp / calls as Ns;
        }
        let tally = &stage.tally;
        let up = if self.plan.provider.is_some() { tally.paired } else { tally.gated };
        if tally.dropped > 0 || now > ramp + CONNECT_LIMIT {
            let why = tally.first_fault.as_deref().unwrap_or(if tally.gated > up {
                "their audio did not reach the provider that the bench plays"
            } else {
                "the server did not open the gate"
            });
            return Err(io::Error::other(format!("only {up} of {calls} calls came up: {why}")));
        }
        Ok(up as f64 / calls as f64)
    }

    fn burst(&mut self, now: Ns) -> io::Result<f64> {
        let calls = self.plan.calls + self.plan.burst;
        for _ in 0..BURST_CALLS_PER_TURN.min(calls - self.stage.dialled()) {
            self.stage.dial()?;
        }
        let gated = self.stage.tally.gated;
        if gated == calls || now - self.began > BURST_LIMIT {
            let since = *self.burst_gated.get_or_insert(now);
            if now > since + BURST_TAIL {
                return Ok(1.0);
            }
        }
        Ok((gated - self.plan.calls) as f64 / (self.plan.burst + 1) as f64)
    }

    /// Moves on, unless the run is over.
    fn next_phase(&mut self, now: Ns) -> bool {
        self.began = now;
        self.phase = match self.phase {
            Phase::Ramp => {
                let start = now + Ns::from(self.plan.warm_up_ms) * MS;
                self.stage.tally.window = start..start + Ns::from(self.plan.window_ms) * MS;
                self.stage.start_scripts(now);
                Phase::WarmUp
            }
            Phase::WarmUp => {
                self.window_cpu = thread_time();
                Phase::Window
            }
            Phase::Window => {
                self.window_cpu = thread_time() - self.window_cpu;
                if self.plan.burst > 0 { Phase::Burst } else { Phase::Drain }
            }
            Phase::Burst => Phase::Drain,
            Phase::Drain => return false,
        };
        true
    }

    fn results(mut self) -> Value {
        let mut results = self.stage.results();
        let tally = &self.stage.tally;
        results["load_cpu"] =
            (self.window_cpu as f64 / (tally.window.end - tally.window.start) as f64).into();
        if let Some(gated) = self.burst_gated {
            let burst = tally.window.end..gated + BURST_TAIL;
            results["burst_setup_ms"] = json!(tally.setup.summary(&burst));
            results["burst_pacing_ms"] = json!(tally.pacing.summary(&burst));
        }
        results
    }
}
