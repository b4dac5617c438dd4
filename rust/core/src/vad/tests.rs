use std::f32::consts::TAU;

use super::*;

const SECOND: usize = RATE as usize;
const MS: usize = SECOND / 1000;

/// The recordings, from their first to their last sample within 40 dB of the peak, which is then 1.
fn recordings() -> [Vec<f32>; 2] {
    ["capital", "interrupt"].map(|name| {
        let wav =
            std::fs::read(format!("{}/../../tests/data/{name}.wav", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let pcm: Vec<f32> = wav[44..].as_chunks().0.iter().map(|&x| i16::from_le_bytes(x).into()).collect();
        let peak = pcm.iter().fold(0.0, |peak, x| x.abs().max(peak));
        let heard = |x: &f32| x.abs() > peak / 100.0;
        let span = pcm.iter().position(heard).unwrap()..=pcm.iter().rposition(heard).unwrap();
        pcm[span].iter().map(|x| x / peak).collect()
    })
}

fn harmonics(hz: f32, count: u8, n: usize) -> f32 {
    let phase = TAU * (f64::from(hz) * n as f64 / f64::from(RATE)).fract() as f32;
    (1..=count).map(f32::from).map(|k| (k * phase + k * k).sin() / k).sum()
}

/// Steady noises with a root mean square of 1.
fn noises(length: usize) -> impl Iterator<Item = (&'static str, Vec<f32>)> {
    ["white", "pink", "brown", "hum", "buzz", "fan", "tone", "beep", "dial tone"].into_iter().map(
        move |kind| {
            let mut rng = fastrand::Rng::with_seed(3);
            let [mut slow, mut middle, mut fast] = [0.0; 3];
            let sample = |n| {
                let white = rng.f32() - 0.5;
                (slow, middle, fast) = (0.99 * slow + white, 0.9 * middle + white, 0.4 * fast + white);
                match kind {
                    "white" => white,
                    "pink" => 0.1 * slow + 0.3 * middle + fast,
                    "brown" => slow,
                    "hum" => harmonics(50.0, 10, n),
                    "buzz" => harmonics(120.0, 30, n) + 0.1 * white,
                    "fan" => middle * (1.0 + 0.15 * harmonics(17.0, 1, n)) + 0.3 * harmonics(136.0, 4, n),
                    "tone" => harmonics(220.0, 1, n),
                    "beep" => harmonics(1000.0, 3, n),
                    _ => harmonics(350.0, 1, n) + harmonics(440.0, 1, n),
                }
            };
            let noise: Vec<f32> = (0..length).map(sample).collect();
            let scale = rms(&noise);
            (kind, noise.iter().map(|x| x / scale).collect())
        },
    )
}

fn rms(sound: &[f32]) -> f32 {
    (sound.iter().map(|x| x * x).sum::<f32>() / sound.len() as f32).sqrt()
}

/// Sounds, each with its first sample and its gain in dB, mixed into `length` samples.
fn mix(length: usize, parts: &[(&[f32], usize, f32)]) -> Vec<i16> {
    let mut sum = vec![0.0; length];
    for &(sound, start, db) in parts {
        let gain = 32768.0 * 10_f32.powf(db / 20.0);
        sum[start..].iter_mut().zip(sound).for_each(|(sum, x)| *sum += gain * x);
    }
    sum.iter().map(|&x| x as i16).collect()
}

/// Each change, after the number of samples fed when it was reported.
fn changes(detector: &mut Detector, pcm: &[i16], chunk: usize) -> Vec<(usize, Change)> {
    let mut found = Vec::new();
    for (n, piece) in pcm.chunks(chunk).enumerate() {
        detector.feed(piece, |change| found.push(((n + 1) * chunk, change)));
    }
    found
}

fn detect(pcm: &[i16]) -> Vec<(usize, Change)> {
    changes(&mut Detector::new(700), pcm, MS)
}

/// The one utterance in `pcm`: when its start was reported, its onset and its end.
#[track_caller]
fn utterance(pcm: &[i16], what: &str) -> [usize; 3] {
    match detect(pcm)[..] {
        [(fired, Change::Start(onset)), (_, Change::End(end))] => [fired, onset as usize, end as usize],
        ref other => panic!("{what}: {other:?}"),
    }
}

#[test]
fn loud_and_quiet_speech_is_found_promptly_and_placed_well() {
    for speech in recordings() {
        for (start, peak) in [(0, -3.0), (SECOND, -3.0), (SECOND + 100, -20.0), (SECOND + 200, -35.0)] {
            let [fired, onset, end] = utterance(&mix(6 * SECOND, &[(&speech, start, peak)]), "clean");
            assert!(fired - start <= 130 * MS, "at {peak} dB, fired after {} ms", (fired - start) / MS);
            assert!(onset.abs_diff(start) <= 50 * MS, "at {peak} dB, onset {onset} for {start}");
            assert!(end.abs_diff(start + speech.len()) <= 200 * MS, "at {peak} dB, end {end}");
        }
    }
}

#[test]
fn steady_noise_is_not_speech_however_it_starts() {
    for (kind, noise) in noises(3 * SECOND) {
        for db in [-60.0, -45.0, -30.0, -12.0] {
            for start in [0, SECOND + 1, SECOND + 90, SECOND + 190] {
                assert_eq!(
                    detect(&mix(5 * SECOND, &[(&noise, start, db)])),
                    [],
                    "{kind} at {db} dB from {start}"
                );
            }
        }
    }
}

/// Five seconds of clicks, `gap` samples apart.
fn clicks(gap: usize) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(5);
    (0..5 * SECOND).map(|n| (2.0 * rng.f32() - 1.0) * (-((n % gap) as f32) / 30.0).exp()).collect()
}

#[test]
fn clicks_neither_start_an_utterance_nor_keep_one_open() {
    let [speech, _] = recordings();
    for gap in [70 * MS, 130 * MS, 400 * MS] {
        let clicks = clicks(gap);
        assert_eq!(detect(&mix(5 * SECOND, &[(&clicks, 0, -3.0)])), []);
        let [.., end] = utterance(&mix(5 * SECOND, &[(&speech, 0, -6.0), (&clicks, 0, -6.0)]), "clicks");
        assert!(end < speech.len() + 400 * MS);
    }
}

#[test]
fn f8_speech_over_noise_is_one_utterance_whose_onset_is_within_the_pre_roll() {
    for (kind, noise) in noises(7 * SECOND) {
        for speech in recordings() {
            let ten_db_under = 20.0 * rms(&speech).log10() - 20.0;
            let pcm = mix(7 * SECOND, &[(&speech, 2 * SECOND, -10.0), (&noise, 0, ten_db_under)]);
            let [fired, onset, end] = utterance(&pcm, kind);
            assert!(fired - 2 * SECOND <= 200 * MS, "{kind}: fired at {fired}");
            assert!(fired - onset <= PRE_ROLL_MS as usize * MS);
            assert!(end.abs_diff(2 * SECOND + speech.len()) <= 400 * MS, "{kind}: end {end}");
        }
    }
}

#[test]
fn noise_that_switches_on_during_speech_does_not_keep_it_open() {
    let [speech, _] = recordings();
    for (kind, noise) in noises(6 * SECOND) {
        let [.., end] =
            utterance(&mix(6 * SECOND, &[(&speech, 0, -6.0), (&noise, 3 * SECOND / 2, -25.0)]), kind);
        assert!(end < speech.len() + 1500 * MS, "{kind}: end {end}");
    }
}

#[test]
fn only_a_pause_longer_than_the_setting_splits() {
    let [first, second] = recordings();
    for (pause, utterances) in [(200, 1), (600, 1), (800, 2)] {
        let pcm = mix(8 * SECOND, &[(&first, 0, -6.0), (&second, first.len() + pause * MS, -6.0)]);
        assert_eq!(detect(&pcm).len(), 2 * utterances, "{pause} ms");
    }
}

#[test]
fn a_held_vowel_does_not_end_the_utterance() {
    let [speech, _] = recordings();
    let held: Vec<f32> = (0..SECOND).map(|n| harmonics(140.0, 20, n)).collect();
    let pcm = mix(4 * SECOND, &[(&speech[..300 * MS], 0, -6.0), (&held, 300 * MS, -20.0)]);
    let [.., end] = utterance(&pcm, "held");
    assert!(end.abs_diff(1300 * MS) <= 100 * MS, "end {end}");
}

#[test]
fn chunking_changes_nothing() {
    let [first, second] = recordings();
    let (_, noise) = noises(9 * SECOND).nth(1).unwrap();
    let pcm = mix(9 * SECOND, &[(&first, 5000, -6.0), (&second, 4 * SECOND, -6.0), (&noise, 0, -45.0)]);
    let cut = |size| changes(&mut Detector::new(700), &pcm, size).iter().map(|c| c.1).collect::<Vec<_>>();
    let whole = cut(pcm.len());
    assert_eq!(whole.len(), 4);
    for size in [1, 7, 255, 256, 257, 960, 1600] {
        assert_eq!(cut(size), whole);
    }
}

#[test]
fn quiet_ms_counts_the_pause_until_the_end() {
    let [speech, _] = recordings();
    let mut detector = Detector::new(700);
    changes(&mut detector, &mix(speech.len() + 400 * MS, &[(&speech, 0, -6.0)]), 320);
    assert!(detector.speaking() && (350..500).contains(&detector.quiet_ms()));
    changes(&mut detector, &[0; 400 * MS], 320);
    assert!(!detector.speaking() && detector.quiet_ms() == 0);
}

#[test]
fn after_a_reset_speech_starts_again_but_never_before_it() {
    let [speech, _] = recordings();
    let pcm = mix(4 * SECOND, &[(&speech, 0, -6.0)]);
    for cut in (200 * MS..1200 * MS).step_by(997) {
        let mut detector = Detector::new(700);
        changes(&mut detector, &pcm[..cut], 320);
        detector.reset();
        assert!(!detector.speaking());
        let after = changes(&mut detector, &pcm[cut..], 320);
        assert!(matches!(after[..], [(_, Change::Start(onset)), (_, Change::End(_))] if onset >= cut as u64));
    }
}

#[test]
fn a_quiet_microphone_allocates_nothing() {
    let (_, noise) = noises(2 * SECOND).nth(1).unwrap();
    let mut detector = Detector::new(700);
    changes(&mut detector, &mix(3 * SECOND, &[(&noise, SECOND, -68.0)]), 320);
    assert!(detector.voicing.is_none());
}
