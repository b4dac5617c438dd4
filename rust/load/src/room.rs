//! A microphone that is never idle: it hears its user's turns, and in between its own loudspeaker.

use std::collections::VecDeque;

/// The echo is the reply divided by this: 15.6 dB down.
const LOSS: i16 = 6;
/// Samples by which the echo trails the downlink: 100 ms, so that it never runs dry between frames.
const DELAY: usize = 1600;

#[derive(Default)]
pub struct Room {
    echo: VecDeque<i16>,
    /// The user's place in the speech.
    place: usize,
}

impl Room {
    pub fn play(&mut self, pcm: &[i16]) {
        if self.echo.is_empty() {
            self.echo.resize(DELAY, 0);
        }
        self.echo.extend(pcm.iter().map(|sample| sample / LOSS));
    }

    /// Replaces `pcm` with the next `count` samples: the echo, or `speech` in a loop if there is any.
    pub fn record(&mut self, count: usize, speech: Option<&[i16]>, pcm: &mut Vec<i16>) {
        pcm.clear();
        pcm.extend(self.echo.drain(..count.min(self.echo.len())));
        pcm.resize(count, 0);
        if let Some(speech) = speech {
            for sample in pcm {
                (*sample, self.place) = (speech[self.place], (self.place + 1) % speech.len());
            }
        }
    }
}
