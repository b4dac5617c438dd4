use std::collections::HashSet;

use serde_json::json;
use talkover_core::call::{Command, Event};
use talkover_core::playout::Outcome::{Broken, Played, Retired};
use talkover_core::provider::Kind;

use crate::rig::{Rig, dialect};

#[test]
fn events_are_read_in_any_key_order_and_spelling() {
    let dialect = dialect();
    for text in [
        r#"{"type":"audio","delta":"+/8="}"#,
        r#" { "delta" : "\u002B\/8=" , "n" : [1, {"type": "end"}], "s": "\"type\":\\", "type" : "audio" } "#,
        r#"{"id":null,"x":{"delta":"AAAA"},"type":"audio","delta":"+/8="}"#,
    ] {
        let (message, mut pcm) = (dialect.read(text.as_bytes()), Vec::new());
        dialect.decode(message.audio, &mut pcm).unwrap();
        assert_eq!((message.kind, message.reply, pcm), (Kind::Audio, None, vec![0xfb, 0xff]), "{text}");
    }
    for text in
        [r#"{"type":"audio""#, r#"["type","audio"]"#, r#"{"type":"audio"}}"#, r#"{"type":"audio\"#, ""]
    {
        assert_eq!(dialect.read(text.as_bytes()).kind, Kind::Other, "{text}");
    }
}

#[test]
fn a8_malformed_audio_reaches_the_adapter_and_good_audio_never_does() {
    let mut rig = Rig::duplex();
    rig.reply("start", "a", 0);
    rig.reply("audio", "a", 1);
    assert_eq!(rig.forwarded("audio"), [0u32; 0]);
    rig.provider(json!({"type": "audio", "delta": "not base64"}));
    assert_eq!(rig.forwarded("audio"), [1]);
}

#[test]
fn a21_audio_without_a_known_id_follows_the_latest_start_even_a_retired_one() {
    let mut rig = Rig::duplex();
    rig.reply("text", "a", 0);
    for (kind, id, byte) in [("start", "", 0), ("audio", "", 1), ("start", "a", 0), ("audio", "other", 2)] {
        rig.reply(kind, id, byte);
    }
    rig.wait(200);
    for (kind, id, byte) in
        [("speech", "", 0), ("audio", "", 3), ("text", "", 0), ("end", "", 0), ("turn", "", 0)]
    {
        rig.reply(kind, id, byte);
    }
    for (kind, id, byte) in [("start", "", 0), ("audio", "a", 4), ("audio", "", 5), ("end", "changed", 0)] {
        rig.reply(kind, id, byte);
    }
    rig.wait(500);
    assert_eq!(rig.played(), [1, 2, 5]);
    assert_eq!((rig.forwarded("start"), rig.forwarded("text")), (vec![1, 2], vec![1]));
    assert_eq!(rig.endings(), [(1, Retired), (2, Played)]);
}

#[test]
fn a24_a28_a_reply_cut_before_its_audio_stays_silent_and_is_cancelled_once() {
    let mut rig = Rig::duplex();
    for (kind, id) in
        [("text", "a"), ("speech", ""), ("speech", ""), ("start", "a"), ("audio", ""), ("end", "a")]
    {
        rig.reply(kind, id, 1);
    }
    rig.wait(500);
    assert_eq!((rig.played(), rig.endings(), rig.cancels), (vec![], vec![(1, Retired)], 1));
}

#[test]
fn a27_a28_a_reply_that_has_all_come_is_cut_without_a_cancel() {
    let mut rig = Rig::duplex();
    for kind in ["start", "audio", "audio", "end"] {
        rig.reply(kind, "a", 1);
    }
    rig.wait(100);
    rig.reply("speech", "", 0);
    rig.wait(500);
    assert_eq!((rig.played(), rig.endings(), rig.cancels), (vec![1], vec![(1, Retired)], 0));
}

#[test]
fn a29_a_new_start_cuts_unfinished_audio_but_lets_a_finished_reply_play_out() {
    let mut rig = Rig::duplex();
    for (id, byte, kinds) in [
        ("a", 1, &["start", "audio", "end"][..]),
        ("b", 2, &["start", "audio"]),
        ("c", 3, &["start", "audio", "end"]),
    ] {
        kinds.iter().for_each(|kind| rig.reply(kind, id, byte));
    }
    rig.wait(500);
    assert_eq!((rig.played(), rig.endings()), (vec![1, 3], vec![(2, Retired), (1, Played), (3, Played)]));
}

#[test]
fn a29_a_stalled_reply_plays_all_that_came_and_then_ends() {
    let mut rig = Rig::duplex();
    rig.reply("start", "a", 0);
    (0..150).for_each(|_| rig.reply("audio", "a", 1));
    rig.wait(26_000);
    assert_eq!((rig.played().len(), rig.endings()), (150, vec![(1, Broken)]));
}

#[test]
fn a_reply_that_waited_for_a_slow_tool_still_plays() {
    let mut rig = Rig::duplex();
    rig.reply("text", "a", 0);
    rig.wait(25_000);
    ["start", "audio", "end"].iter().for_each(|kind| rig.reply(kind, "a", 1));
    rig.wait(200);
    assert_eq!((rig.played(), rig.endings()), (vec![1], vec![(1, Broken), (2, Played)]));
}

#[test]
fn f9_a_reply_aborted_before_it_came_never_plays_and_the_next_plays_whole() {
    for (a, b) in [("a", "b"), ("", "")] {
        let mut rig = Rig::duplex();
        rig.reply("turn", "", 0);
        rig.wait(100);
        rig.command(Command::Interrupt);
        rig.wait(400);
        ["text", "start", "audio", "audio", "end"].iter().for_each(|kind| rig.reply(kind, a, 1));
        ["start", "audio", "canceled", "audio", "end"].iter().for_each(|kind| rig.reply(kind, b, 2));
        rig.wait(500);
        assert_eq!((rig.played(), rig.endings()), (vec![2, 2], vec![(1, Played)]));
    }
}

#[test]
fn a29_whatever_a_provider_sends_each_reply_ends_once_and_nothing_follows_a_cut() {
    const KINDS: [&str; 9] =
        ["text", "text-end", "start", "audio", "audio", "audio", "end", "speech", "turn"];
    for seed in 0..300 {
        let (mut rng, mut rig) = (fastrand::Rng::with_seed(seed), Rig::duplex());
        let mut cuts = Vec::new();
        for step in 1..=120 {
            match rng.u8(0..30) {
                0 => rig.command(Command::Retire(rng.u32(0..8))),
                1 => rig.command(Command::Expect),
                2 => rig.connect(),
                3 => rig.wait(11_000),
                4..10 => rig.wait(rng.u64(0..200)),
                _ => {
                    let kind = KINDS[rng.usize(..KINDS.len())];
                    let id = if rng.bool() { String::new() } else { (step / 10 + rng.u8(0..2)).to_string() };
                    rig.reply(kind, &id, step);
                    cuts.extend((kind == "speech").then(|| (rig.played().len(), step)));
                }
            }
        }
        rig.wait(60_000);
        let played = rig.played();
        assert!(
            cuts.iter().all(|&(count, step)| played[count..].iter().all(|&byte| byte > step)),
            "seed {seed}"
        );

        let (mut seen, mut ended) = (HashSet::new(), HashSet::new());
        for event in &rig.events {
            match event {
                Event::Message { segment, .. } if *segment > 0 => {
                    assert!(!ended.contains(segment), "seed {seed}: an event after the end");
                    seen.insert(*segment);
                }
                Event::Ended(report) => assert!(ended.insert(report.segment), "seed {seed}: ended twice"),
                _ => {}
            }
        }
        assert!(seen.is_subset(&ended), "seed {seed}: a reply never ended");
    }
}
