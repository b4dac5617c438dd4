use std::f64::consts::TAU;

use super::*;

fn pairs() -> impl Iterator<Item = (u32, u32)> {
    const COMMON: [u32; 8] = [8_000, 11_025, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000];
    let rare = [11_127, 12_000, 37_800, 88_200, 96_000, 192_000].map(|from| (from, 16_000));
    COMMON.into_iter().flat_map(|from| COMMON.map(|to| (from, to))).chain(rare)
}

fn noise(length: usize) -> Vec<i16> {
    let mut rng = fastrand::Rng::with_seed(7);
    (0..length).map(|_| rng.i16(..)).collect()
}

fn tone(hz: f64, rate: u32, length: usize) -> impl Iterator<Item = f64> {
    (0..length).map(move |n| (TAU * hz * n as f64 / f64::from(rate)).cos())
}

fn in_chunks(resampler: &mut Resampler, mut pcm: &[i16], mut size: impl FnMut() -> usize) -> Vec<i16> {
    let mut out = Vec::new();
    while !pcm.is_empty() {
        let (chunk, rest) = pcm.split_at(size().min(pcm.len()));
        resampler.process(chunk, &mut out);
        pcm = rest;
    }
    resampler.flush(&mut out);
    out
}

fn at_once(from: u32, to: u32, pcm: &[i16]) -> Vec<i16> {
    in_chunks(&mut Resampler::new(from, to).unwrap(), pcm, || usize::MAX)
}

/// For a full-scale tone, the gain in phase with it and the level of everything else, in dB.
fn response(from: u32, to: u32, hz: f64) -> (f64, f64) {
    let input: Vec<f32> = tone(hz, from, from as usize / 10).map(|x| x as f32).collect();
    let mut out = Vec::new();
    Resampler::new(from, to).unwrap().process_floats(&input, &mut out).unwrap();
    let settled = || out.iter().map(|&y| f64::from(y)).zip(tone(hz, to, out.len())).skip(to as usize / 100);
    let passes = hz < f64::from(from.min(to)) / 2.0;
    let energy: f64 = settled().map(|(_, x)| x * x).sum();
    let gain = if passes { settled().map(|(y, x)| y * x).sum::<f64>() / energy } else { 0.0 };
    let rest = settled().map(|(y, x)| (y - gain * x).powi(2)).sum::<f64>() / settled().count() as f64;
    (20.0 * gain.log10(), 10.0 * (2.0 * rest).log10())
}

#[test]
fn every_pair_is_flat_aligned_and_free_of_aliases() {
    for (from, to) in pairs().filter(|(from, to)| from != to) {
        let nyquist = f64::from(from.min(to)) / 2.0;
        // Densest around the lower Nyquist frequency, where the filter is weakest.
        let sweep = (1..=20).map(|n| f64::from(n) * 0.0425);
        let edge = (0..60).map(|n| 0.851 + f64::from(n) * 0.005);
        let far = (0..40).map(|n| 1.151 + f64::from(n) * 0.123);
        for share in sweep.chain(edge).chain(far).filter(|share| share * nyquist < f64::from(from) / 2.0) {
            let (gain, rest) = response(from, to, share * nyquist);
            assert!(share > 0.8505 || gain.abs() < 0.05, "{from} to {to} at {share}: gain {gain} dB");
            assert!(rest < -85.0, "{from} to {to} at {share}: alias {rest} dB");
        }
    }
}

#[test]
fn no_more_than_the_stated_delay_is_held_back() {
    for (from, to) in pairs() {
        let mut resampler = Resampler::new(from, to).unwrap();
        let delay = resampler.delay();
        assert!(delay * 1000 <= 4 * from as usize);
        let mut out = Vec::new();
        for taken in 1..700_usize {
            resampler.process(&[1], &mut out);
            assert!(out.len() * from as usize >= taken.saturating_sub(delay) * to as usize);
        }
    }
}

#[test]
fn length_is_the_rounded_ratio() {
    for (from, to) in pairs() {
        for length in (0..40).chain([441, 1283, 4801]) {
            let expected = (length as f64 * f64::from(to) / f64::from(from)).round() as usize;
            assert_eq!(at_once(from, to, &noise(length)).len(), expected, "{length} from {from} to {to}");
        }
    }
}

#[test]
fn every_kernel_ignores_chunking_and_agrees_with_the_portable_one() {
    let pcm = noise(12_000);
    let mut rng = fastrand::Rng::with_seed(1);
    for (from, to) in pairs() {
        let portable = in_chunks(&mut Resampler::on(Kernel::PORTABLE, from, to).unwrap(), &pcm, || 480);
        for kernel in Kernel::detected().chain([Kernel::PORTABLE]) {
            let mut resampler = Resampler::on(kernel, from, to).unwrap();
            let whole = in_chunks(&mut resampler, &pcm, || usize::MAX);
            assert_eq!(whole.len(), portable.len());
            assert!(whole.iter().zip(&portable).all(|(a, b)| a.abs_diff(*b) <= 1), "{kernel:?} {from} {to}");
            for most in [20, 700, 6000] {
                let cut = in_chunks(&mut resampler, &pcm, || rng.usize(..most));
                assert!(cut == whole, "{kernel:?} {from} {to} in chunks under {most}");
            }
        }
    }
}

#[test]
fn equal_rates_pass_every_value_through_at_once() {
    let pcm: Vec<i16> = (i16::MIN..=i16::MAX).collect();
    let mut out = Vec::new();
    Resampler::new(16_000, 16_000).unwrap().process(&pcm, &mut out);
    assert_eq!(out, pcm);
}

#[test]
fn overshoot_saturates() {
    for level in [i16::MAX, i16::MIN] {
        let out = at_once(16_000, 24_000, &[level; 400]);
        assert!(out.contains(&level));
        assert!(out.iter().all(|sample| sample.signum() == level.signum()));
    }
}

#[test]
fn streams_on_one_thread_do_not_leak_into_each_other() {
    let (mut loud, mut silent) =
        (Resampler::new(48_000, 8_000).unwrap(), Resampler::new(22_050, 16_000).unwrap());
    let mut out = Vec::new();
    for size in 1..200 {
        loud.process_floats(&[f32::MAX; 3000], &mut Vec::new()).unwrap();
        assert_eq!(loud.process_floats(&[f32::NAN; 3000], &mut Vec::new()), Err(NotFinite));
        silent.process_floats(&vec![0.0; size], &mut out).unwrap();
    }
    assert!(!out.is_empty() && out.iter().all(|&sample| sample == 0.0));
}

#[test]
fn an_unsupported_rate_is_named_beside_the_supported_ones() {
    for (from, to) in [(960_000, 16_000), (16_000, 960_000), (960_000, 960_000)] {
        let message = Resampler::new(from, to).err().unwrap().to_string();
        assert!(message.contains("960000") && message.contains("4000 to 48000"), "{message}");
    }
}

#[test]
fn f1_no_clicks_at_chunk_edges() {
    let pcm: Vec<i16> = tone(440.0, 16_000, 32_000).map(|x| (x * 20_000.0) as i16).collect();
    let whole = at_once(16_000, 24_000, &pcm);
    for size in [1, 7, 160, 333] {
        assert!(in_chunks(&mut Resampler::new(16_000, 24_000).unwrap(), &pcm, || size) == whole);
    }
}

#[test]
fn f2_a_stall_swallows_nothing() {
    let pcm = noise(24_000);
    // The resampler has no clock: to it, 300 ms of stall are 15 empty chunks.
    let mut sizes = [12_000].into_iter().chain([0; 15]);
    let out =
        in_chunks(&mut Resampler::new(24_000, 16_000).unwrap(), &pcm, || sizes.next().unwrap_or(12_000));
    assert_eq!(out.len(), 16_000);
    assert!(out == at_once(24_000, 16_000, &pcm));
}

#[test]
fn f3_odd_bytes_are_carried_over_but_not_into_the_next_reply() {
    let pcm = noise(3200);
    let bytes: Vec<u8> = pcm.iter().flat_map(|sample| sample.to_le_bytes()).collect();
    for from in [16_000, 24_000] {
        let mut resampler = Resampler::new(from, 16_000).unwrap();
        for _reply in 0..2 {
            let (mut out, mut rest) = (Vec::new(), &bytes[..]);
            for size in [4063, 0, 1697, 1, 639] {
                resampler.process_bytes(rest.split_off(..size).unwrap(), &mut out);
            }
            resampler.process_bytes(&[0x7f], &mut out);
            resampler.flush(&mut out);
            assert!(out == at_once(from, 16_000, &pcm));
        }
    }
}
