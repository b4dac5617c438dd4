//! Everything a run counts and times.

use std::ops::Range;

use serde::Serialize;
use serde_json::{Value, json};

use crate::{MS, Ns, SAMPLE, SECOND};

/// Timings, each with the moment it was taken.
#[derive(Default)]
pub struct Series(Vec<Timing>);

struct Timing {
    at_ms: u32,
    ms: f32,
}

impl Series {
    pub fn add(&mut self, at: Ns, value: Ns) {
        self.0.push(Timing { at_ms: (at / MS) as u32, ms: value as f32 / MS as f32 });
    }

    fn within(&self, span: &Range<Ns>) -> impl Iterator<Item = &Timing> {
        let span = span.start / MS..span.end / MS;
        self.0.iter().filter(move |timing| span.contains(&timing.at_ms.into()))
    }

    /// The distribution of the timings taken in `span`, if there are any.
    pub fn summary(&self, span: &Range<Ns>) -> Option<Summary> {
        Summary::of(self.within(span).map(|timing| timing.ms).collect())
    }

    /// The 99th percentile of each second of `span`.
    fn by_second(&self, span: &Range<Ns>) -> Vec<Option<f64>> {
        let mut seconds = vec![Vec::new(); ((span.end - span.start) as u64).div_ceil(SECOND as u64) as usize];
        for timing in self.within(span) {
            seconds[(Ns::from(timing.at_ms) - span.start / MS) as usize / 1000].push(timing.ms);
        }
        seconds.into_iter().map(|ms| Summary::of(ms).map(|summary| summary.p99)).collect()
    }
}

/// A distribution, in milliseconds.
#[derive(Serialize)]
pub struct Summary {
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
    pub n: usize,
    /// Percentiles 0 to 99.
    percentiles: Vec<f64>,
}

impl Summary {
    fn of(mut ms: Vec<f32>) -> Option<Self> {
        ms.sort_unstable_by(f32::total_cmp);
        let rounded = |ms: f32| (f64::from(ms) * 1e3).round() / 1e3;
        let (max, n) = (rounded(*ms.last()?), ms.len());
        let percentiles: Vec<_> = (0..100).map(|percent| rounded(ms[n * percent / 100])).collect();
        Some(Self { p50: percentiles[50], p99: percentiles[99], max, n, percentiles })
    }
}

/// Series take every timing and are cut to the window when reported; counts check it themselves.
#[derive(Default)]
pub struct Tally {
    /// The measured window: empty until every call is up.
    pub window: Range<Ns>,
    pub pacing: Series,
    pub uplink: Series,
    pub uplink_tail: Series,
    pub first_audio: Series,
    pub first_audio_fifo: Series,
    pub barge_in: Series,
    pub barge_in_fifo: Series,
    /// AUTH to gate, at the moment of AUTH.
    pub setup: Series,
    /// Our own lateness in writing and reading.
    pub lag: Series,
    pub answered: usize,
    pub gated: usize,
    pub paired: usize,
    pub dropped: usize,
    pub errors: usize,
    pub first_fault: Option<String>,
    pub replies: i64,
    pub silent_replies: i64,
    pub missing_frames: i64,
    pub underrun: Ns,
    pub samples: i64,
    pub reply_samples: i64,
    pub lost_samples: i64,
    pub gap_samples: i64,
    pub tone_samples: i64,
    pub crossings: i64,
}

impl Tally {
    /// The server did something that the protocols do not allow.
    pub fn error(&mut self, what: impl ToString) {
        self.errors += 1;
        self.first_fault.get_or_insert_with(|| what.to_string());
    }

    /// The server ended a connection of a call.
    pub fn drop_call(&mut self, why: String) {
        self.dropped += 1;
        self.first_fault.get_or_insert(why);
    }

    /// Seconds of audio per call and second, given `samples` in the window.
    pub fn rate(&self, samples: i64, calls: usize) -> f64 {
        (samples * SAMPLE) as f64 / (self.window.end - self.window.start) as f64 / calls as f64
    }

    pub fn report(&self, calls: usize) -> Value {
        let window = &self.window;
        let per_reply = |time: Ns| time as f64 / MS as f64 / self.replies.max(1) as f64;
        json!({
            "pacing_ms": self.pacing.summary(window),
            "uplink_ms": self.uplink.summary(window),
            "uplink_tail_ms": self.uplink_tail.summary(window),
            "first_audio_ms": self.first_audio.summary(window),
            "first_audio_fifo_ms": self.first_audio_fifo.summary(window),
            "barge_in_ms": self.barge_in.summary(window),
            "barge_in_fifo_ms": self.barge_in_fifo.summary(window),
            "setup_ms": self.setup.summary(&(0..window.start)),
            "load_lag_ms": self.lag.summary(window),
            "pacing_p99_by_second": self.pacing.by_second(window),
            "uplink_p99_by_second": self.uplink.by_second(window),
            "underrun_ms_per_reply": per_reply(self.underrun),
            "gap_ms_per_reply": per_reply(self.gap_samples * SAMPLE),
            "downlink_bytes_lost": 2 * self.lost_samples,
            "downlink_rate": self.rate(self.samples, calls),
            "tone_hz": (self.crossings * SECOND / SAMPLE / 2 + self.tone_samples / 2).checked_div(self.tone_samples),
            "replies": self.replies,
            "silent_replies": self.silent_replies,
            "missing_frames": self.missing_frames,
            "connected": self.gated,
            "dropped": self.dropped,
            "errors": self.errors,
            "first_fault": self.first_fault,
        })
    }
}
