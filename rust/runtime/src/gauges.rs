//! What a shard shows of itself. It alone writes; anyone reads.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use talkover_core::{MS, Micros};

/// Upper bounds of the lateness histogram's buckets. One more bucket takes the rest.
pub const LATENESS_BOUNDS: [Micros; 9] = [250, 500, MS, 2 * MS, 5 * MS, 10 * MS, 20 * MS, 50 * MS, 200 * MS];
/// Load is the lesser of two windows this long, so that one burst is not an overload.
const WINDOW: Micros = 500 * MS;

#[derive(Default)]
pub struct Gauges {
    counts: [AtomicU64; LATENESS_BOUNDS.len() + 1],
    total: AtomicU64,
    load: AtomicU64,
}

impl Gauges {
    pub fn note_lateness(&self, late: Micros) {
        self.counts[LATENESS_BOUNDS.iter().take_while(|&&bound| late > bound).count()].fetch_add(1, Relaxed);
        self.total.fetch_add(late, Relaxed);
    }

    /// The count in each bucket, and the sum of all.
    pub fn lateness(&self) -> ([u64; LATENESS_BOUNDS.len() + 1], Micros) {
        (self.counts.each_ref().map(|count| count.load(Relaxed)), self.total.load(Relaxed))
    }

    /// The share of its time that the shard works. Zero while it has too few calls to keep a beat.
    pub fn load(&self) -> f64 {
        f64::from_bits(self.load.load(Relaxed))
    }
}

/// Works out `Gauges::load` from the time spent asleep.
#[derive(Default)]
pub struct LoadMeter {
    since: Micros,
    slept: Micros,
    earlier: f64,
}

impl LoadMeter {
    pub fn beat(&mut self, now: Micros, slept: Micros, gauges: &Gauges) {
        self.slept += slept;
        if now - self.since >= WINDOW {
            let load = 1.0 - self.slept as f64 / (now - self.since) as f64;
            gauges.load.store(load.min(self.earlier).max(0.0).to_bits(), Relaxed);
            *self = Self { since: now, slept: 0, earlier: load };
        }
    }

    pub fn rest(&mut self, now: Micros, gauges: &Gauges) {
        *self = Self { since: now, ..Self::default() };
        gauges.load.store(0, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lasting_work_counts_as_load() {
        let (gauges, mut meter) = (Gauges::default(), LoadMeter::default());
        let mut after = |window: u64, slept| {
            meter.beat(window * WINDOW, slept, &gauges);
            gauges.load()
        };
        assert_eq!([after(1, WINDOW / 2), after(2, 0), after(3, 0), after(4, WINDOW)], [0.0, 0.5, 1.0, 0.0]);
    }
}
