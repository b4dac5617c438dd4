use talkover_core::uplink::{EVENT_BYTES, Injection, Item, Uplink};
use talkover_core::{MS, Micros};

use crate::counting;

/// What a provider gets, by the ms at which it leaves.
#[derive(Default)]
struct Wire {
    uplink: Uplink,
    now: Micros,
    audio: Vec<(u64, Vec<u8>)>,
    others: Vec<(usize, String)>,
}

impl Wire {
    fn run_to(&mut self, ms: u64) {
        loop {
            self.uplink.poll(self.now, |item| match item {
                Item::Audio(pcm) => self.audio.push((self.now / MS, pcm.to_vec())),
                other => self.others.push((self.audio.len(), format!("{other:?}"))),
            });
            assert!(self.uplink.deadline() > self.now, "a poll leaves nothing due");
            if self.now == ms * MS {
                return;
            }
            self.now = self.uplink.deadline().min(ms * MS);
        }
    }

    fn push(&mut self, ms: u64, pcm: &[u8]) {
        self.run_to(ms);
        self.uplink.push(self.now, pcm);
        self.run_to(ms);
    }

    fn sound(&self) -> Vec<u8> {
        self.audio.iter().filter(|(_, pcm)| pcm[..2] != [0, 0]).flat_map(|(_, pcm)| pcm.clone()).collect()
    }

    /// The most audio, in ms, that left within any two seconds.
    fn densest(&self) -> usize {
        let within = |index: usize| {
            self.audio[index..].iter().take_while(move |(ms, _)| *ms < self.audio[index].0 + 2000)
        };
        (0..self.audio.len()).map(|index| 20 * within(index).count()).max().unwrap()
    }
}

#[test]
fn a11_live_frames_leave_at_once_as_events_of_20_ms_even_from_a_fast_clock() {
    let mut wire = Wire::default();
    for frame in 0..60_000 {
        let ms = frame * 60 - frame * 60 / 2000;
        wire.push(ms, &counting(0..960));
        assert_eq!(
            std::mem::take(&mut wire.audio).iter().map(|(at, pcm)| (*at, pcm.len())).collect::<Vec<_>>(),
            [(ms, 640); 3]
        );
    }
}

#[test]
fn a11_a_file_waits_for_its_deadlines() {
    let mut wire = Wire::default();
    wire.push(0, &counting(0..160_000));
    wire.run_to(10_000);
    assert_eq!(wire.sound(), counting(0..160_000));
    for (index, (ms, _)) in wire.audio.iter().enumerate().take(500) {
        let ahead = 20 * (index as u64 + 1) - ms;
        assert!(index < 4 || (60..=111).contains(&ahead), "event {index} left {ahead} ms ahead");
    }
}

#[test]
fn a11_zeros_fill_a_gap_and_late_audio_catches_up_whole() {
    let mut wire = Wire::default();
    let frame = |number: usize| counting(number * 960..(number + 1) * 960);
    for number in 0..600 {
        let due = number as u64 * 60;
        wire.push(if (1020..3000).contains(&due) { 3000 } else { due }, &frame(number));
    }
    let zeros: Vec<u64> =
        wire.audio.iter().filter(|(_, pcm)| pcm[..2] == [0, 0]).map(|(ms, _)| *ms).collect();
    assert_eq!((zeros[0], zeros.len()), (960 + 250, 90));
    assert_eq!(wire.sound(), counting(0..600 * 960), "all of it has left, so the delay is gone");
    assert!((2200..=2300).contains(&wire.densest()), "{}", wire.densest());
}

/// A write for each event would triple the cost of every call that a busy server has fallen behind on.
#[test]
fn late_audio_catches_up_in_as_few_writes_as_live_audio_takes() {
    let mut wire = Wire::default();
    for number in 0..100 {
        let due = number as u64 * 60;
        let ms = if (600..840).contains(&due) { 780 } else { due };
        wire.push(ms, &counting(number * 960..(number + 1) * 960));
    }
    assert_eq!(wire.sound(), counting(0..100 * 960));
    let writes = wire.audio.chunk_by(|one, next| one.0 == next.0).count();
    assert!(writes <= 105, "{writes} writes");
}

#[test]
fn a11_a_commit_waits_behind_its_audio_and_the_last_samples_are_padded() {
    let mut wire = Wire::default();
    wire.uplink.push(0, &counting(0..3210));
    wire.uplink.then(Item::Message(vec![7]));
    wire.run_to(200);
    assert_eq!(wire.others, [(11, "Message([7])".into())]);
    assert_eq!(wire.audio[10].1, [counting(3200..3210), vec![0; 620]].concat());
}

fn injection(capacity: usize) -> Injection {
    Injection { pcm: vec![9; 50 * EVENT_BYTES], commit: vec![7], capacity, pause: 200 * MS }
}

#[test]
fn a56_a59_a_trigger_is_paced_and_the_microphone_follows_its_commit_in_order() {
    let mut wire = Wire::default();
    wire.uplink.inject(0, injection(1 << 19));
    for number in 0..300 {
        wire.push(number as u64 * 60, &counting(number * 960..(number + 1) * 960));
    }
    assert!(wire.audio[..50].iter().map(|(ms, _)| *ms).eq((0..50).map(|event| event * 20)));
    assert_eq!(wire.others, [(50, "Message([7])".into()), (50, "Injected(0)".into())]);
    assert_eq!(wire.sound(), [injection(0).pcm, counting(0..300 * 960)].concat());
    assert!(wire.densest() <= 2300);
}

#[test]
fn a59_past_the_bound_the_oldest_microphone_audio_goes_and_is_counted() {
    let mut wire = Wire::default();
    wire.uplink.inject(0, injection(6400));
    wire.push(500, &counting(0..8000));
    wire.run_to(2000);
    assert_eq!(wire.others[1].1, "Injected(9600)");
    assert_eq!(wire.sound()[50 * EVENT_BYTES..], counting(4800..8000));
}

#[test]
fn a60_held_silence_is_skipped_at_the_head_and_past_the_pause_but_speech_never() {
    let mut wire = Wire::default();
    wire.uplink.inject(0, injection(1 << 19));
    let quiet = |events: usize| [1, 0].repeat(events * 320);
    wire.push(900, &[quiet(30), counting(0..640), quiet(40), counting(640..960)].concat());
    wire.run_to(3000);
    assert_eq!(wire.sound()[50 * EVENT_BYTES..], [counting(0..640), quiet(10), counting(640..960)].concat());
}
