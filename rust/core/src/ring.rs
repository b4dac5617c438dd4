//! The deferred-input ring: microphone audio that cannot be sent yet.

use crate::blocks::Queue;

/// PCM16 in order of arrival, bounded in bytes. Past the bound the oldest samples go, and are counted.
pub struct Ring {
    queue: Queue,
    capacity: usize,
    /// The first half of a sample whose second has yet to come.
    half: Option<u8>,
    dropped: u64,
    removed: u64,
}

impl Ring {
    pub fn new(capacity: usize) -> Self {
        Self { queue: Queue::default(), capacity: capacity & !1, half: None, dropped: 0, removed: 0 }
    }

    pub fn set_capacity(&mut self, capacity: usize) {
        self.capacity = capacity & !1;
        self.make_room(0);
    }

    /// Bytes held, in whole samples.
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Bytes lost to the bound so far.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// The stream offset of the oldest byte held.
    pub fn position(&self) -> u64 {
        self.removed + self.dropped
    }

    /// Adds audio cut anywhere, even inside a sample.
    pub fn push(&mut self, mut pcm: &[u8]) {
        if let (Some(low), Some((&high, rest))) = (self.half, pcm.split_first()) {
            self.half = None;
            self.push_samples(&[low, high]);
            pcm = rest;
        }
        let (samples, half) = pcm.split_at(pcm.len() & !1);
        self.push_samples(samples);
        self.half = half.first().copied().or(self.half);
    }

    /// Removes up to `count` bytes of whole samples, oldest first, and shows them to `take`.
    pub fn pop(&mut self, count: usize, take: impl FnMut(&[u8])) {
        let count = count.min(self.len()) & !1;
        self.removed += count as u64;
        self.queue.pop(count, take);
    }

    /// Forgets what is held, without counting it as lost.
    pub fn clear(&mut self) {
        self.half = None;
        self.pop(self.len(), |_| ());
    }

    fn push_samples(&mut self, samples: &[u8]) {
        let (lost, kept) = samples.split_at(samples.len().saturating_sub(self.capacity));
        self.dropped += lost.len() as u64;
        self.make_room(kept.len());
        self.queue.push(kept);
    }

    fn make_room(&mut self, wanted: usize) {
        let excess = (self.len() + wanted).saturating_sub(self.capacity);
        self.dropped += excess as u64;
        self.queue.pop(excess, |_| ());
    }
}
