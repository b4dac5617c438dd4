use super::decode::MAX_PAYLOAD_SAMPLES;
use super::*;

fn tone() -> [i16; FRAME] {
    std::array::from_fn(|at| (12_000.0 * (at as f32 * std::f32::consts::TAU / 64.0).sin()) as i16)
}

fn payload(encoder: &mut Encoder, pcm: Option<&[i16; FRAME]>) -> Vec<u8> {
    let mut out = Vec::new();
    match pcm {
        Some(pcm) => encoder.encode(pcm, &mut out),
        None => encoder.silence(&mut out),
    }
    out
}

fn decode(decoder: &mut Decoder, payload: &[u8]) -> Vec<i16> {
    let mut out = Vec::new();
    decoder.decode(payload, &mut out);
    out
}

fn peak(pcm: &[i16]) -> u16 {
    pcm.iter().map(|sample| sample.unsigned_abs()).max().unwrap()
}

#[test]
fn every_form_is_detected_and_gives_the_same_audio() {
    let [big, little, bare] = [Form::BigEndian, Form::LittleEndian, Form::Bare].map(|form| {
        let (mut encoder, mut decoder) = (Encoder::new(form, DEFAULT_COMPLEXITY), Decoder::new());
        let mut step = |pcm| decode(&mut decoder, &payload(&mut encoder, pcm));
        [step(None), step(Some(&tone())), step(None)].concat()
    });
    assert!(big.len() == 3 * FRAME && peak(&big) > 10_000);
    assert!(big == little && big == bare);
}

#[test]
fn silence_brings_out_the_tail_and_the_next_reply_starts_clean() {
    let (mut encoder, mut decoder) = (Encoder::new(Form::BigEndian, DEFAULT_COMPLEXITY), Decoder::new());
    let idle = payload(&mut encoder, None);
    let first = payload(&mut encoder, Some(&tone()));
    decode(&mut decoder, &first);
    assert!(!encoder.is_idle());
    assert!(peak(&decode(&mut decoder, &payload(&mut encoder, None))[..100]) > 8_000);

    for _ in 0..50 {
        assert_eq!(payload(&mut encoder, Some(&[0; FRAME])), idle);
        assert!(encoder.is_idle());
        assert!(peak(&decode(&mut decoder, &idle)) < 30);
    }
    assert_eq!(payload(&mut encoder, Some(&tone())), first);
}

#[test]
fn a_corrupt_packet_is_concealed_and_its_neighbours_decode() {
    let (mut encoder, mut decoder) = (Encoder::new(Form::BigEndian, DEFAULT_COMPLEXITY), Decoder::new());
    let good = payload(&mut encoder, Some(&tone()));
    // Code 3 with a frame count of zero is illegal.
    let illegal = [0, 2, 0x5B, 0];
    assert_eq!(decode(&mut decoder, &[&good[..], &illegal, &good].concat()).len(), 3 * FRAME);
    assert_eq!(decoder.concealed(), 1);
    assert_eq!(decode(&mut decoder, &good[..good.len() - 1]).len(), FRAME);
    assert_eq!(decoder.concealed(), 2);
    assert!(decode(&mut decoder, &[]).is_empty());
}

#[test]
fn a_corrupt_first_payload_does_not_settle_the_form() {
    let mut decoder = Decoder::new();
    decode(&mut decoder, &[0x5B, 0, 1]);
    let good = payload(&mut Encoder::new(Form::BigEndian, DEFAULT_COMPLEXITY), Some(&tone()));
    assert_eq!(decode(&mut decoder, &good).len(), FRAME);
    assert_eq!(decoder.concealed(), 1);
}

#[test]
fn output_is_bounded_whatever_the_payload() {
    let mut decoder = Decoder::new();
    let samples = decode(&mut decoder, &[0, 1, 0x59].repeat(80_000)).len();
    assert!((MAX_PAYLOAD_SAMPLES - 2 * FRAME..=MAX_PAYLOAD_SAMPLES).contains(&samples));
    assert_eq!(decoder.concealed(), 1);

    let mut rng = fastrand::Rng::with_seed(1);
    for form in [Form::BigEndian, Form::LittleEndian, Form::Bare] {
        let mut decoder = Decoder::new();
        for _ in 0..1000 {
            let packet: Vec<u8> = (0..rng.usize(1..200)).map(|_| rng.u8(..)).collect();
            let mut payload = Vec::new();
            form.pack(&packet, &mut payload);
            assert!((1..=MAX_PAYLOAD_SAMPLES).contains(&decode(&mut decoder, &payload).len()));
        }
        assert!(decoder.concealed() > 0);
    }
}
