use talkover_core::call::{Blocked, Command, Event};
use talkover_core::frame::kind;
use talkover_core::mic::Gate;

use crate::counting;
use crate::rig::{Rig, TASK};

const RECORDING: &[u8] = include_bytes!("../../../../tests/data/capital.wav");

fn speech() -> &'static [u8] {
    &RECORDING[memchr::memmem::find(RECORDING, b"data").unwrap() + 8..]
}

fn last_status(rig: &Rig) -> &str {
    str::from_utf8(&rig.frames.iter().rfind(|frame| frame.0 == kind::STATUS).unwrap().2).unwrap()
}

#[test]
fn the_downlink_never_pauses_and_its_counter_wraps() {
    let mut rig = Rig::duplex();
    for _ in 0..11 {
        rig.device(&[(kind::AUDIO, TASK, &[])]);
        rig.wait(100_000);
    }
    assert_eq!(rig.frames.len(), 11_000);
    for (number, (kind, seq, pcm)) in rig.frames.iter().enumerate() {
        assert!(*kind == kind::AUDIO && usize::from(*seq) == number % 10_000 && *pcm == [0; 3200]);
    }
}

#[test]
fn f3_odd_pieces_give_the_same_samples_and_half_a_sample_never_enters_the_next_reply() {
    let (mut rig, pcm) = (Rig::duplex(), counting(0..3200));
    let mut rest = &pcm[..];
    rig.command(Command::Open(100));
    for length in [4063, 1697, 1, 639] {
        let piece = rest.split_off(..length).unwrap();
        rig.device(&[(kind::AUDIO, TASK, piece)]);
        rig.command(Command::Play { segment: 100, rate: 16_000, pcm: piece.to_vec() });
    }
    // A frame of odd length is known to have ended only when the next begins.
    rig.device(&[(kind::AUDIO, TASK, &[])]);
    for command in [
        Command::Play { segment: 100, rate: 16_000, pcm: vec![9] },
        Command::Close(100),
        Command::Open(101),
        Command::Play { segment: 101, rate: 16_000, pcm: pcm.clone() },
    ] {
        rig.command(command);
    }
    rig.wait(400);
    assert_eq!(rig.uplink[..6400], pcm);
    assert_eq!(rig.frames.iter().flat_map(|frame| frame.2.clone()).collect::<Vec<_>>(), pcm.repeat(2));
}

#[test]
fn f8_speech_that_wakes_a_resting_call_reaches_a_slow_provider_whole_and_once() {
    let mut rig = Rig::authenticated(false);
    rig.command(Command::Gate(Gate::Speech));
    let mut woke_at = None;
    for frame in [vec![0; 64_000], speech().to_vec()].concat().chunks(1920) {
        rig.device(&[(kind::AUDIO, TASK, frame)]);
        rig.wait(60);
        woke_at = woke_at.or(rig.events.contains(&Event::Woke).then_some(rig.now));
        if woke_at.is_some_and(|at| rig.now >= at + 800_000) && !rig.call.has_link() {
            rig.connect();
        }
    }
    rig.wait(5000);
    let start = memchr::memmem::find(&rig.uplink, speech()).expect("every sample, in order");
    let (before, after) = (&rig.uplink[..start], &rig.uplink[start + speech().len()..]);
    assert!(before.iter().chain(after).all(|&byte| byte == 0));
}

#[test]
fn an_utterance_ends_even_if_the_device_just_stops_sending() {
    let mut rig = Rig::authenticated(false);
    rig.command(Command::Tap);
    rig.command(Command::Gate(Gate::Utterance(700)));
    rig.device(&[(kind::AUDIO, TASK, &speech()[..32_000])]);
    rig.wait(1000);
    assert_eq!(
        rig.events,
        [Event::Speech(true), Event::Mic(speech()[..32_000].to_vec()), Event::Speech(false)]
    );
}

#[test]
fn in_turn_modes_nothing_is_read_past_a_frame_until_the_session_has_answered() {
    let (mut rig, a, b) = (Rig::authenticated(true), *b"aaaaaaaa", *b"bbbbbbbb");
    rig.command(Command::Tap);
    rig.command(Command::Gate(Gate::Open));
    rig.device(&[
        (kind::AUDIO, a, b"11"),
        (kind::AUDIO, b, b"22"),
        (kind::AUDIO, a, b"33"),
        (kind::END, a, b""),
    ]);
    assert_eq!(std::mem::take(&mut rig.events), [Event::Turn(a)]);
    assert!(!rig.call.wants_device_input());

    rig.command(Command::Accept(Some(a)));
    rig.command(Command::Resume);
    assert_eq!(std::mem::take(&mut rig.events), [Event::Mic(b"11".into()), Event::Turn(b)]);
    rig.command(Command::Ignore(b));
    rig.command(Command::Resume);
    assert_eq!(
        rig.events,
        [Event::Mic(b"33".into()), Event::Frame { kind: kind::END, task: a, payload: vec![] }]
    );
}

#[test]
fn a_blocked_socket_gets_no_audio_and_loses_none() {
    let mut rig = Rig::duplex();
    rig.reply("start", "a", 0);
    (1..=5).for_each(|byte| rig.reply("audio", "a", byte));
    rig.call.blocked = Blocked { device: true, link: true };
    rig.device(&[(kind::AUDIO, TASK, &counting(0..960))]);
    rig.wait(3000);
    assert!(rig.frames.is_empty() && rig.uplink.is_empty());

    rig.call.blocked = Blocked::default();
    rig.wait(300);
    assert_eq!((rig.played(), &rig.uplink[..1920]), (vec![1, 2, 3], &counting(0..960)[..]));
}

#[test]
fn a_silent_device_times_out_and_a_flood_is_refused() {
    let mut rig = Rig::duplex();
    rig.wait(299_000);
    assert!(rig.call.has_device());
    rig.wait(1100);
    assert_eq!((rig.call.has_device(), last_status(&rig)), (false, "##ERROR:idle timeout"));

    let mut rig = Rig::duplex();
    rig.device(&[(kind::STATUS, TASK, &b"##PING"[..]); 2000]);
    assert_eq!((rig.call.has_device(), last_status(&rig)), (false, "##ERROR:sending too fast"));
    assert!(rig.events.len() < 800);
}
