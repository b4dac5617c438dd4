//! The pure media path on a simulated clock.

mod call;
mod overlap;
mod pacer;
mod provider;
mod rig;
mod ring;
mod spurts;
mod uplink;
mod ws;

/// PCM whose every sample names its place, so that a loss, a repeat or a swap shows. None is zero.
fn counting(samples: std::ops::Range<usize>) -> Vec<u8> {
    samples.flat_map(|index| (1000 + (index % 30_000) as i16).to_le_bytes()).collect()
}

/// `bytes` in pieces of random length.
fn pieces<'a>(rng: &mut fastrand::Rng, mut bytes: &'a [u8], longest: usize) -> Vec<&'a [u8]> {
    let mut pieces = Vec::new();
    while !bytes.is_empty() {
        pieces.push(bytes.split_off(..rng.usize(1..=longest).min(bytes.len())).unwrap());
    }
    pieces
}
