//! What a device hears: pacing, and each reply's fate in two model players.
//!
//! One player starts each reply `BUFFER` after its first frame. The other, "fifo", plays every
//! sample in order, silence too, so a server that sends ahead or re-phases pays for it there.

use crate::tally::Tally;
use crate::{MS, Ns, SAMPLE};

const BUFFER: Ns = 20 * MS;
/// A sample beyond this (-30 dBFS) is voice.
pub const LOUD: i16 = 1000;
/// A long stretch is cut after this many frames, so that the clocks' drift is not taken for error.
const STRETCH_FRAMES: usize = 512;
/// Silence within this many samples of a reply's length (100 ms) is its end, not a gap.
const ENDING_SAMPLES: i64 = 1600;
/// The edges of the server's filter and of our detector may cost a tone 2 ms.
const TONE_SLACK_SAMPLES: i64 = 32;
/// Opus may take a faint syllable, 250 ms, under `LOUD` at the ends of speech.
const SPEECH_SLACK_SAMPLES: i64 = 4000;

/// What a whole reply sounds like.
#[derive(Clone, Copy)]
pub enum Expected {
    /// This many voiced samples.
    Tone(i64),
    /// This many samples from the first voiced one to the last, with pauses between.
    Speech(i64),
}

/// The reply under way, from the provider's first delta to the verdict.
#[derive(Default)]
pub struct Reply {
    pub first_delta: Option<Ns>,
    pub barge_in: Option<Ns>,
    pub prompted: bool,
    pub texted: bool,
    pub ended: bool,
    pub started: bool,
    finished: bool,
    voiced: i64,
    /// From the first voiced sample to the last, as places in the stream.
    span: std::ops::Range<i64>,
    play_end: Ns,
    voice_end: Ns,
    fifo_voice_end: Ns,
    underrun: Ns,
}

pub struct Player {
    pub reply: Reply,
    expected: Expected,
    previous: i16,
    samples: i64,
    fifo_end: Ns,
    /// Each frame of this reply or silence: its arrival, and that less the audio before it.
    stretch: Vec<(Ns, Ns)>,
}

fn loud(sample: i16) -> bool {
    !(-LOUD..=LOUD).contains(&sample)
}

/// Counts neighbours of which either is loud, so that a tone's zero crossings are voice too, and
/// neighbours of opposite sign. The sums are 16 bits wide so that they vectorise.
fn count(previous: i16, pcm: &[i16]) -> (i64, i64) {
    let pair = |a: i16, b: i16| (u16::from(loud(a) | loud(b)), u16::from((a ^ b) < 0));
    let first = pair(previous, pcm[0]);
    let blocks = pcm.chunks(u16::MAX.into()).zip(pcm[1..].chunks(u16::MAX.into()));
    blocks.fold((first.0.into(), first.1.into()), |sum, (a, b)| {
        let block = a.iter().zip(b).map(|(&a, &b)| pair(a, b)).fold((0, 0), |s, p| (s.0 + p.0, s.1 + p.1));
        (sum.0 + i64::from(block.0), sum.1 + i64::from(block.1))
    })
}

impl Player {
    pub fn new(expected: Expected) -> Self {
        Self { reply: Reply::default(), expected, previous: 0, samples: 0, fifo_end: 0, stretch: Vec::new() }
    }

    /// Samples of the reply not heard so far.
    fn owed(&self) -> i64 {
        match self.expected {
            Expected::Tone(samples) => samples - self.reply.voiced,
            Expected::Speech(samples) => samples - (self.reply.span.end - self.reply.span.start),
        }
    }

    /// A frame arrived at `now`.
    pub fn hear(&mut self, pcm: &[i16], now: Ns, tally: &mut Tally) {
        let Some(&last) = pcm.last() else { return };
        let length = pcm.len() as i64;
        let previous = std::mem::replace(&mut self.previous, last);
        let (voiced, crossings) = count(previous, pcm);
        let speaking = self.reply.first_delta.filter(|_| voiced > loud(previous).into());
        if tally.window.contains(&now) {
            tally.samples += length;
            tally.reply_samples += if self.reply.started && !self.reply.finished { length } else { 0 };
            if matches!(self.expected, Expected::Tone(_)) && length > 160 && voiced >= length - 1 {
                tally.tone_samples += length;
                tally.crossings += crossings;
            }
        }

        let over = self.reply.barge_in.is_some() || self.owed() < ENDING_SAMPLES;
        let starts = speaking.filter(|_| !self.reply.started);
        let stops = speaking.is_none() && self.reply.started && !self.reply.finished && over;
        if starts.is_some() || stops || self.stretch.len() == STRETCH_FRAMES {
            self.close_stretch(tally);
        }
        if now > self.fifo_end {
            self.fifo_end = now + if self.samples == 0 { BUFFER } else { 0 };
        }

        let reply = &mut self.reply;
        if let Some(first_delta) = starts {
            let first = pcm.iter().position(|&sample| loud(sample)).unwrap_or(0) as i64;
            (reply.started, reply.span.start, reply.play_end) = (true, self.samples + first, now + BUFFER);
            tally.first_audio.add(now, now + first * SAMPLE - first_delta);
            tally.first_audio_fifo.add(now, self.fifo_end + first * SAMPLE - first_delta);
        } else {
            self.stretch.push((now, now - self.samples * SAMPLE));
        }
        if speaking.is_some() {
            let end = pcm.iter().rposition(|&sample| loud(sample)).unwrap_or(0) as i64 + 1;
            reply.underrun += (now - reply.play_end).max(0);
            reply.play_end = reply.play_end.max(now);
            reply.voiced += voiced;
            reply.span.end = self.samples + end;
            reply.voice_end = reply.play_end + end * SAMPLE;
            reply.fifo_voice_end = self.fifo_end + end * SAMPLE;
        }
        reply.finished |= stops;
        reply.play_end += length * SAMPLE;
        self.fifo_end += length * SAMPLE;
        self.samples += length;
    }

    /// Times the stretch's frames against the earliest grid that none of them came ahead of.
    pub fn close_stretch(&mut self, tally: &mut Tally) {
        let grid = self.stretch.iter().map(|&(_, offset)| offset).min().unwrap_or(0);
        self.stretch.drain(..).for_each(|(at, offset)| tally.pacing.add(at, offset - grid));
    }

    /// The reply has had its time.
    pub fn judge(&mut self, now: Ns, tally: &mut Tally) {
        let owed = self.owed();
        let reply = std::mem::take(&mut self.reply);
        if !tally.window.contains(&now) {
            return;
        }
        let whole = reply.barge_in.is_none();
        let (slack, gap) = match self.expected {
            Expected::Tone(_) => (TONE_SLACK_SAMPLES, reply.span.end - reply.span.start - reply.voiced),
            Expected::Speech(_) => (SPEECH_SLACK_SAMPLES, -owed),
        };
        tally.replies += 1;
        tally.silent_replies += i64::from(!reply.started);
        tally.missing_frames +=
            [!reply.prompted, !reply.ended, whole && !reply.texted].map(i64::from).iter().sum::<i64>();
        tally.underrun += reply.underrun;
        tally.lost_samples += if whole && owed > slack { owed } else { 0 };
        tally.gap_samples += if gap > slack { gap } else { 0 };
        if let (true, Some(barge_in)) = (reply.started, reply.barge_in) {
            tally.barge_in.add(now, reply.voice_end - barge_in);
            tally.barge_in_fifo.add(now, reply.fifo_voice_end - barge_in);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::SECOND;

    /// Plays 100 ms frames (`#` voice, `.` silence) of a 500 ms reply whose first delta left at 70 ms.
    fn heard(frames: &str, late: (usize, Ns), barge_in: Option<Ns>) -> Value {
        let mut tally = Tally { window: 0..2 * SECOND, ..Tally::default() };
        let mut player = Player::new(Expected::Tone(8000));
        player.reply = Reply { first_delta: Some(70 * MS), barge_in, prompted: true, ..Reply::default() };
        for (index, frame) in frames.chars().enumerate() {
            let now = 1 + index as Ns * 100 * MS + if index == late.0 { late.1 } else { 0 };
            player.hear(&[if frame == '#' { 9000 } else { 0 }; 1600], now, &mut tally);
        }
        player.judge(SECOND, &mut tally);
        player.close_stretch(&mut tally);
        tally.report(1)
    }

    #[test]
    fn a_perfect_reply_costs_only_its_wait_for_a_frame() {
        let report = heard(".#####..", (0, 0), None);
        assert_eq!(report["pacing_ms"]["max"], 0.0);
        assert_eq!(report["first_audio_ms"]["p50"], 30.0);
        assert_eq!(report["first_audio_fifo_ms"]["p50"], 50.0);
        assert_eq!(report["downlink_bytes_lost"], 0);
        assert_eq!(report["missing_frames"], 2, "neither TEXT nor END_FRAME came");
    }

    #[test]
    fn a_late_frame_is_a_pacing_error_and_starves_the_player() {
        let report = heard(".#####..", (3, 45 * MS), None);
        assert_eq!(report["pacing_ms"]["max"], 45.0);
        assert_eq!(report["underrun_ms_per_reply"], 25.0);
    }

    #[test]
    fn missing_audio_is_loss_and_inserted_zeros_are_a_gap() {
        assert_eq!(heard(".####...", (0, 0), None)["downlink_bytes_lost"], 3200);
        assert_eq!(heard(".##.###.", (0, 0), None)["gap_ms_per_reply"], 100.0);
        assert_eq!(heard("........", (0, 0), None)["silent_replies"], 1);
    }

    #[test]
    fn speech_that_was_paused_has_a_gap() {
        let mut tally = Tally { window: 0..2 * SECOND, ..Tally::default() };
        let mut player = Player::new(Expected::Speech(4800));
        player.reply.first_delta = Some(0);
        // The middle frame of three is a pause between words, and four more are put in.
        for (index, level) in (0..).zip([9000, 0, 0, 0, 0, 0, 9000]) {
            player.hear(&[level; 1600], 1 + index * 100 * MS, &mut tally);
        }
        player.judge(SECOND, &mut tally);
        assert_eq!(tally.report(1)["gap_ms_per_reply"], 400.0);
    }

    #[test]
    fn barge_in_lasts_until_the_last_voiced_sample_has_played() {
        let report = heard(".##.....", (0, 0), Some(250 * MS));
        assert_eq!(report["barge_in_ms"]["p50"], 70.0);
        assert_eq!(report["downlink_bytes_lost"], 0);
    }
}
