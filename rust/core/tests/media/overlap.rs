//! A voice over a reply, with no session behind the call.

use base64_simd::STANDARD as BASE64;
use serde_json::json;
use talkover_core::call::{Command, Event};
use talkover_core::frame::kind;
use talkover_core::opus::{self, Decoder, Encoder, Form};
use talkover_core::overlap::Step;
use talkover_core::playout::Outcome;

use crate::rig::{Rig, TASK};

/// Samples in a millisecond, and in a frame of the microphone.
const PER_MS: usize = 16;
const FRAME: usize = opus::FRAME;
const LEVEL: i16 = 10_000;

/// A recording from its first sound to its last, in a loop, with a peak of -6 dBFS.
pub fn speech(name: &str, ms: usize) -> Vec<i16> {
    let wav = std::fs::read(format!("{}/../../tests/data/{name}.wav", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let pcm: Vec<i32> = wav[44..].as_chunks().0.iter().map(|&x| i16::from_le_bytes(x).into()).collect();
    let peak = pcm.iter().map(|x| x.abs()).max().unwrap();
    let heard = |x: &i32| x.abs() > peak / 20;
    let span = pcm.iter().position(heard).unwrap()..pcm.iter().rposition(heard).unwrap();
    pcm[span].iter().cycle().take(ms * PER_MS).map(|x| (x * 16_000 / peak) as i16).collect()
}

fn voice(ms: usize) -> Vec<i16> {
    speech("capital", ms)
}

pub fn steps(events: &[Event]) -> Vec<Step> {
    let step = |event: &Event| if let Event::Overlap(step) = event { Some(*step) } else { None };
    events.iter().filter_map(step).collect()
}

struct Room {
    rig: Rig,
    /// The echo's paths, each a delay in samples and a gain.
    paths: Vec<(usize, f32)>,
    codec: Option<(Encoder, Decoder)>,
    /// Samples that the microphone has sent.
    clock: usize,
}

impl Room {
    fn new() -> Self {
        Self::opening_at(0)
    }

    /// The microphone's first sample is taken this far into the call.
    fn opening_at(ms: usize) -> Self {
        let mut rig = Rig::duplex();
        rig.command(Command::PauseOnSpeech(true));
        let mut room = Self { rig, paths: Vec::new(), codec: None, clock: 0 };
        room.mute(ms);
        room.quiet(120);
        room
    }

    /// The provider sends this much of a reply, and does not end it.
    fn reply(&mut self, pcm: &[i16]) {
        self.rig.reply("start", "a", 0);
        let delta = BASE64.encode_to_string(bytemuck::cast_slice(pcm));
        self.rig.provider(json!({"type": "audio", "id": "a", "delta": delta}));
    }

    fn playing(pcm: &[i16]) -> Self {
        let mut room = Self::new();
        room.reply(pcm);
        room.quiet(600);
        room
    }

    fn downlink(&self) -> Vec<i16> {
        let audio = self.rig.frames.iter().filter(|frame| frame.0 == kind::AUDIO);
        audio.flat_map(|frame| frame.2.as_chunks().0).map(|&x| i16::from_le_bytes(x)).collect()
    }

    /// The microphone sends nothing.
    fn mute(&mut self, ms: usize) {
        self.rig.wait(ms as u64);
        self.clock += ms * PER_MS;
    }

    fn quiet(&mut self, ms: usize) {
        self.say(&vec![0; ms * PER_MS]);
    }

    /// In real time. The first downlink frame leaves 100 ms after the call's start.
    fn say(&mut self, near: &[i16]) {
        for piece in near.chunks(FRAME) {
            self.rig.wait((FRAME / PER_MS) as u64);
            let played = self.downlink();
            let mut pcm: Vec<i16> = (0..FRAME)
                .map(|n| {
                    let at = |delay| (self.clock + n).checked_sub(100 * PER_MS + delay);
                    let path = |&(delay, gain)| at(delay).map_or(0.0, |at| f32::from(played[at]) * gain);
                    piece.get(n).unwrap_or(&0) + self.paths.iter().map(path).sum::<f32>() as i16
                })
                .collect();
            if let Some((encoder, decoder)) = &mut self.codec {
                let mut packet = Vec::new();
                encoder.encode(pcm[..].try_into().unwrap(), &mut packet);
                pcm.clear();
                decoder.decode(&packet, &mut pcm);
            }
            self.clock += FRAME;
            self.rig.device(&[(kind::AUDIO, TASK, bytemuck::cast_slice(&pcm))]);
        }
    }

    fn steps(&self) -> Vec<Step> {
        steps(&self.rig.events)
    }

    fn tapped(&self) -> Vec<u8> {
        let pcm = |event: &Event| if let Event::Mic(pcm) = event { pcm.clone() } else { Vec::new() };
        self.rig.events.iter().flat_map(pcm).collect()
    }

    /// When the first pause began and ended at the device, in ms of the call.
    fn gap(&self) -> (usize, Option<usize>) {
        let pcm = self.downlink();
        let from = 1 + pcm.windows(2).position(|pair| pair[0] != 0 && pair[1] == 0).unwrap();
        let ms = |sample: usize| 100 + sample / PER_MS;
        (ms(from), pcm[from..].iter().position(|&x| x != 0).map(|length| ms(from + length)))
    }
}

#[test]
fn an_unconfirmed_voice_pauses_a_reply_without_a_click_and_nothing_is_lost() {
    let reply: Vec<i16> = (0..32_000).map(|n| LEVEL + (n / 4) as i16).collect();
    let mut room = Room::playing(&reply);
    room.rig.reply("end", "a", 0);
    let onset = room.clock / PER_MS;
    room.say(&voice(480));
    room.quiet(3600);
    let (from, until) = room.gap();
    assert!(from - onset <= 300, "silent after {} ms", from - onset);
    assert!((1450..=1650).contains(&(until.unwrap() - onset)), "resumed at {until:?} for {onset}");
    assert_eq!(
        (room.steps(), room.rig.endings()),
        (vec![Step::Pause, Step::Resume], vec![(1, Outcome::Played)])
    );

    let pcm = room.downlink();
    let pcm = &pcm[pcm.iter().position(|&x| x != 0).unwrap()..=pcm.iter().rposition(|&x| x != 0).unwrap()];
    assert!(pcm.windows(2).all(|pair| pair[0].abs_diff(pair[1]) < 150));
    // The fade out and the fade in are the same samples, and add up to them.
    let mut parts = pcm.split(|&x| x == 0).filter(|part| !part.is_empty());
    let (before, after) = (parts.next().unwrap(), parts.next().unwrap());
    let mut whole = before.to_vec();
    whole.resize(reply.len(), 0);
    whole[reply.len() - after.len()..].iter_mut().zip(after).for_each(|(sum, x)| *sum += x);
    assert!(whole.iter().zip(&reply).all(|(a, b)| a.abs_diff(*b) <= 1));
}

#[test]
fn a_transcript_start_confirms_and_only_what_was_heard_counts() {
    let mut room = Room::playing(&[LEVEL; 80_000]);
    room.say(&voice(900));
    room.rig.provider(json!({"type": "speech"}));
    let heard = room.downlink().iter().filter(|&&x| x == LEVEL).count() as u64;
    assert!(room.rig.events.iter().any(|event| matches!(event, Event::Ended(end) if end.sent == heard)));
    room.quiet(300);
    assert_eq!(
        (room.steps(), room.rig.endings()),
        (vec![Step::Pause, Step::Resume], vec![(1, Outcome::Retired)])
    );
    assert_eq!(room.gap().1, None);
}

#[test]
fn a_dismissed_voice_does_not_keep_the_reply_waiting() {
    let mut room = Room::playing(&[LEVEL; 80_000]);
    room.say(&voice(360));
    room.quiet(480);
    assert_eq!(room.steps(), [Step::Pause]);
    room.rig.command(Command::SpeechJudged);
    assert_eq!(room.steps(), [Step::Pause, Step::Resume]);
}

#[test]
fn long_speech_ends_a_reply_that_the_provider_missed_and_cancels_it() {
    for (ms, ends) in [(1320, false), (1680, true)] {
        let mut room = Room::playing(&[LEVEL; 80_000]);
        room.say(&voice(ms));
        assert_eq!((room.rig.endings().len(), room.rig.cancels), (ends.into(), ends.into()), "{ms} ms");
        room.rig.reply("audio", "a", 9);
        room.quiet(600);
        assert_eq!(room.gap().1.is_none(), ends);
        assert_eq!(room.steps().contains(&Step::Yield), ends);
    }
}

#[test]
fn a_reply_waits_for_a_user_who_is_already_speaking() {
    for (more_ms, plays) in [(600, true), (1800, false)] {
        let (mut room, voice) = (Room::new(), voice(1800 + more_ms));
        room.say(&voice[..1800 * PER_MS]);
        room.reply(&[LEVEL; 80_000]);
        room.say(&voice[1800 * PER_MS..]);
        assert!(room.rig.played().is_empty());
        room.quiet(480);
        assert_eq!(room.downlink().contains(&LEVEL), plays);
    }
}

#[test]
fn a_device_that_falls_silent_in_a_word_gets_its_reply_back() {
    let mut room = Room::playing(&[LEVEL; 80_000]);
    room.say(&voice(480));
    room.rig.wait(1200);
    assert!(room.gap().1.is_some());
}

#[test]
fn echo_never_pauses_a_reply_and_a_voice_over_it_does() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (number, delay_ms) in (50..=300).step_by(25).enumerate() {
        for (coloured, coded) in [(false, false), (true, false), (true, true)] {
            let [reply, user] = [["capital", "interrupt"], ["interrupt", "capital"]][number % 2];
            let mut room = Room::new();
            room.paths = vec![(delay_ms * PER_MS, 0.178)];
            for _ in (0..12).filter(|_| coloured) {
                let late = rng.usize(8..1600);
                let gain = (rng.f32() - 0.5) * 0.15 * (-(late as f32) / 700.0).exp();
                room.paths.push((delay_ms * PER_MS + late, gain));
            }
            room.codec = coded.then(|| (Encoder::new(Form::BigEndian, 0), Decoder::new()));
            room.reply(&speech(reply, 6000));
            room.quiet(3000);
            assert_eq!(room.steps(), [], "{delay_ms} ms, {coloured}, {coded}");
            room.say(&speech(user, 480).iter().map(|x| x / 2).collect::<Vec<_>>());
            assert_eq!(room.steps(), [Step::Pause], "{delay_ms} ms, {coloured}, {coded}");
        }
    }
}

#[test]
fn a_near_echo_is_known_from_the_first_frame_and_after_a_gap_in_the_microphone() {
    for gap_ms in [0, 600] {
        let mut room = Room::opening_at(600);
        room.mute(gap_ms);
        room.quiet(5 * gap_ms);
        room.paths = vec![(10 * PER_MS, 0.178)];
        room.reply(&speech("interrupt", 3000));
        room.quiet(3000);
        assert_eq!(room.steps(), [], "after a gap of {gap_ms} ms");
    }
}

#[test]
fn a_tap_gets_the_whole_of_a_voice_and_none_of_the_echo() {
    let mut room = Room::new();
    room.rig.command(Command::Tap);
    room.paths = vec![(2000, 0.178)];
    room.reply(&speech("interrupt", 6000));
    room.quiet(1800);
    assert_eq!(room.tapped(), vec![0; 1800 * 2 * PER_MS]);
    room.paths.clear();
    let voice = voice(600);
    room.say(&voice);
    // Only the lulls between its sounds may be zeros.
    let tapped = room.tapped();
    let given = tapped.as_chunks().0.iter().rev().map(|&x| i16::from_le_bytes(x));
    let lost = voice.iter().rev().zip(given).map(|(&x, given)| (f64::from(x) - f64::from(given)).powi(2));
    let share = lost.sum::<f64>() / voice.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>();
    assert!(share < 0.001, "{share} of its energy is missing");
}
