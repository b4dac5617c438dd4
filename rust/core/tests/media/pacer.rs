use talkover_core::pacer::Pacer;
use talkover_core::playout::{Item, MAX_BYTES, Outcome, Playout, Report, Short};
use talkover_core::{MS, Micros};

use crate::counting;

#[derive(Debug, PartialEq)]
enum Got {
    Audio(Vec<u8>),
    Silence,
    Mark(&'static str),
    Ended(Report),
}

fn keep(got: &mut Vec<Got>) -> impl FnMut(Item<'_, &'static str>) {
    |item| {
        got.push(match item {
            Item::Audio(pcm) => Got::Audio(pcm.to_vec()),
            Item::Silence => Got::Silence,
            Item::Mark(mark) => Got::Mark(mark),
            Item::Ended(report) => Got::Ended(report),
        });
    }
}

fn poll(pacer: &mut Pacer, playout: &mut Playout<&'static str>, now: Micros) -> Vec<Got> {
    let mut got = Vec::new();
    pacer.poll(now, playout, &mut Vec::new(), keep(&mut got));
    got
}

fn pull(playout: &mut Playout<&'static str>, size: usize, short: Short) -> Vec<Got> {
    let mut got = Vec::new();
    playout.pull(size, short, &mut Vec::new(), &mut keep(&mut got));
    got
}

fn reply(playout: &mut Playout<&'static str>, id: u32, samples: usize) {
    playout.open(id, false);
    playout.push(id, &counting(0..samples));
}

#[test]
fn f5_late_timers_neither_starve_a_device_nor_move_its_lead() {
    const BUFFER: Micros = 20 * MS;
    for frame_ms in [20, 33, 100] {
        let mut rng = fastrand::Rng::with_seed(frame_ms.into());
        let (mut pacer, mut playout) = (Pacer::new(frame_ms, 0), Playout::default());
        let samples = 10 * 60 * 16_000;
        reply(&mut playout, 1, samples);
        playout.close(1, Outcome::Played);
        let (mut heard, mut runs_dry_at, mut lead) = (Vec::new(), BUFFER, 0);
        while pacer.deadline() < 3_600_000 * MS {
            let now = pacer.deadline() + rng.u64(0..=5 * MS);
            assert!(now <= runs_dry_at, "ran dry at {now}");
            lead = runs_dry_at - now;
            for got in poll(&mut pacer, &mut playout, now) {
                runs_dry_at += if matches!(got, Got::Ended(_)) { 0 } else { u64::from(frame_ms) * MS };
                if let Got::Audio(pcm) = got {
                    heard.extend(pcm);
                }
            }
        }
        assert!(lead.abs_diff(BUFFER) <= 5 * MS);
        assert!(
            heard[..2 * samples] == counting(0..samples)
                && heard[2 * samples..].iter().all(|&byte| byte == 0)
        );
    }
}

#[test]
fn after_a_stall_at_most_200_ms_go_at_once_and_no_speech_is_skipped() {
    let (mut pacer, mut playout) = (Pacer::new(100, 7 * MS), Playout::default());
    reply(&mut playout, 1, 16_000);
    assert_eq!(poll(&mut pacer, &mut playout, 6 * MS), []);
    let frames = [Got::Audio(counting(0..1600)), Got::Audio(counting(1600..3200))];
    assert_eq!(poll(&mut pacer, &mut playout, 5050 * MS), frames);
    assert_eq!(pacer.deadline(), 5107 * MS);
}

#[test]
fn marks_follow_their_audio_and_precede_the_next_reply() {
    let mut playout = Playout::default();
    reply(&mut playout, 1, 6);
    playout.mark(1, 0, [(0, "before"), (3, "within"), (u64::MAX, "end")]);
    playout.close(1, Outcome::Played);
    reply(&mut playout, 2, 4);

    let first = [Got::Mark("before"), Got::Audio(counting(0..4)), Got::Mark("within")];
    assert_eq!(pull(&mut playout, 8, Short::Pad), first);
    let report = Report { segment: 1, outcome: Outcome::Played, sent: 6, received: 6, marks: 3 };
    let last = [Got::Audio([counting(4..6), vec![0; 4]].concat()), Got::Mark("end"), Got::Ended(report)];
    assert_eq!(pull(&mut playout, 8, Short::Pad), last);
    assert_eq!(pull(&mut playout, 8, Short::Pad), [Got::Audio(counting(0..4))]);
    assert_eq!(pull(&mut playout, 8, Short::Pad), [Got::Silence]);
}

#[test]
fn moving_marks_never_repeats_one_that_went_out() {
    let mut playout = Playout::default();
    reply(&mut playout, 1, 8);
    playout.mark(1, 0, [(1, "a"), (99, "b")]);
    pull(&mut playout, 8, Short::Pad);
    playout.mark(1, 0, [(2, "a"), (8, "b")]);
    assert_eq!(pull(&mut playout, 8, Short::Pad), [Got::Audio(counting(4..8)), Got::Mark("b")]);
}

#[test]
fn retiring_reports_what_was_sent_and_later_commands_miss() {
    let mut playout = Playout::default();
    reply(&mut playout, 1, 10);
    playout.mark(1, 0, [(2, "said"), (9, "unsaid")]);
    pull(&mut playout, 8, Short::Pad);
    let report = Report { segment: 1, outcome: Outcome::Retired, sent: 4, received: 10, marks: 1 };
    assert_eq!(playout.retire(1), Some(report));

    reply(&mut playout, 2, 4);
    playout.push(1, &counting(0..4));
    assert_eq!(playout.retire(1), None);
    assert_eq!(pull(&mut playout, 8, Short::Pad), [Got::Audio(counting(0..4))]);
}

#[test]
fn a_short_first_chunk_leaves_no_hole_in_the_speech() {
    let mut playout = Playout::default();
    reply(&mut playout, 1, 1);
    assert_eq!(pull(&mut playout, 8, Short::Pad), [Got::Audio([vec![0; 6], counting(0..1)].concat())]);
    playout.push(1, &counting(1..3));
    assert_eq!(pull(&mut playout, 8, Short::Pad), [Got::Audio([counting(1..3), vec![0; 4]].concat())]);
}

#[test]
fn unpaced_frames_are_short_or_wait_as_the_codec_needs() {
    let mut playout = Playout::default();
    reply(&mut playout, 1, 3);
    assert_eq!(pull(&mut playout, 8, Short::Wait), []);
    assert_eq!(pull(&mut playout, 8, Short::Send), [Got::Audio(counting(0..3))]);
    assert_eq!(pull(&mut playout, 8, Short::Send), []);
}

#[test]
fn a_held_reply_lets_others_pass_and_never_cuts_in() {
    let mut playout = Playout::default();
    playout.open(1, true);
    playout.push(1, &counting(100..104));
    reply(&mut playout, 2, 8);
    assert_eq!(pull(&mut playout, 8, Short::Send), [Got::Audio(counting(0..4))]);
    playout.admit(1);
    assert_eq!(pull(&mut playout, 8, Short::Send), [Got::Audio(counting(4..8))]);
    playout.retire(2);
    assert_eq!(pull(&mut playout, 8, Short::Send), [Got::Audio(counting(100..104))]);
}

#[test]
fn a_reply_past_the_bound_plays_what_fits_and_ends_broken() {
    let mut playout = Playout::default();
    reply(&mut playout, 1, MAX_BYTES / 2);
    playout.push(1, &counting(0..1));
    let got = pull(&mut playout, MAX_BYTES, Short::Send);
    assert!(
        matches!(got[1], Got::Ended(Report { outcome: Outcome::Broken, sent, .. }) if sent == MAX_BYTES as u64 / 2)
    );
}
