//! The kernels of the media path, each on the pieces that a call gives it.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use talkover_core::MS;
use talkover_core::frame::{self, Codec, Direction, Flow, Frame, Parser, kind};
use talkover_core::opus::{DEFAULT_COMPLEXITY, Decoder, Encoder, FRAME, Form};
use talkover_core::overlap::{Overlap, Sent};
use talkover_core::resample::Resampler;
use talkover_core::vad::Detector;
use talkover_core::ws::{self, Opcode};

/// Whole 60 ms frames of speech at 16 kHz.
fn speech() -> Vec<[i16; FRAME]> {
    let wav = include_bytes!("../../../tests/data/interrupt.wav");
    let data = memchr::memmem::find(wav, b"data").expect("a WAV file has a data chunk") + 8;
    let samples: Vec<_> = wav[data..].as_chunks().0.iter().copied().map(i16::from_le_bytes).collect();
    samples.as_chunks().0.to_vec()
}

/// Times `work`, which handles `amount` and may fill a buffer that is cleared for it.
fn time<T>(
    c: &mut Criterion,
    (group, name): (&str, &str),
    amount: Throughput,
    mut work: impl FnMut(&mut Vec<T>),
) {
    let mut out = Vec::new();
    c.benchmark_group(group).throughput(amount).bench_function(name, |b| {
        b.iter(|| {
            out.clear();
            work(black_box(&mut out));
        });
    });
}

fn bytes(data: &[u8]) -> Throughput {
    Throughput::Bytes(data.len() as u64)
}

fn frames(c: &mut Criterion) {
    let speech = speech();
    let payload = bytemuck::cast_slice(&speech[speech.len() / 2]);
    let write = |out: &mut Vec<u8>| {
        let payload = &frame::repair(kind::AUDIO, Codec::Pcm, black_box(payload));
        frame::write(out, Frame { kind: kind::AUDIO, task: *b"duplex00", seq: 1234, payload });
    };
    time(c, ("frame", "write 60 ms"), bytes(payload), write);
    let mut wire = Vec::new();
    write(&mut wire);
    let mut parser = Parser::new(Direction::Up, Codec::Pcm, 1 << 18);
    for (name, size) in [("parse 60 ms", wire.len()), ("parse 60 ms, 16 bytes at a time", 16)] {
        time(c, ("frame", name), bytes(&wire), |lengths| {
            for piece in wire.chunks(size) {
                let fed = parser.feed(piece, |frame| {
                    lengths.push(frame.payload.len());
                    Flow::Next
                });
                fed.expect("the frame is small");
            }
        });
    }
}

fn websocket(c: &mut Criterion) {
    let event = [b'A'; 900];
    let write = |out: &mut Vec<u8>| ws::write(out, Opcode::Text, black_box(Some([1, 2, 3, 4])), &event);
    time(c, ("ws", "write a 20 ms event"), bytes(&event), write);
    let mut wire = Vec::new();
    write(&mut wire);
    let mut reader = ws::Reader::new(true, 1 << 20);
    time(c, ("ws", "read a 20 ms event"), bytes(&wire), |lengths| {
        reader.feed(&mut wire, |_, message| lengths.push(message.len())).expect("the frame is well formed");
    });
}

fn resampler(c: &mut Criterion) {
    let speech = speech();
    for (from, to) in [(24_000, 16_000), (48_000, 16_000), (16_000, 24_000), (22_050, 16_000)] {
        for ms in [20, 200] {
            let chunk = &speech.as_flattened()[FRAME * 5..][..from as usize * ms / 1000];
            let mut resampler = Resampler::new(from, to).expect("the rates are supported");
            let (name, samples) =
                (format!("{from} to {to} Hz, {ms} ms"), Throughput::Elements(chunk.len() as u64));
            time(c, ("resample", &name), samples, |out| resampler.process(chunk, out));
        }
    }
}

/// The cost of these depends on the sound, so each pass goes through the whole recording.
fn speech_kernels(c: &mut Criterion) {
    let speech = speech();
    let frames = Throughput::Elements(speech.len() as u64);
    let mut encoder = Encoder::new(Form::BigEndian, DEFAULT_COMPLEXITY);
    let mut payloads = vec![Vec::new(); speech.len()];
    speech.iter().zip(&mut payloads).for_each(|(pcm, payload)| encoder.encode(pcm, payload));
    time(c, ("opus", "encode"), frames.clone(), |out| speech.iter().for_each(|pcm| encoder.encode(pcm, out)));
    let mut decoder = Decoder::new();
    time(c, ("opus", "decode"), frames.clone(), |out| {
        payloads.iter().for_each(|data| decoder.decode(data, out))
    });
    let mut detector = Detector::new(700);
    time(c, ("vad", "speech"), frames, |changes| {
        speech.iter().for_each(|pcm| detector.feed(pcm, |change| changes.push(change)));
    });
}

/// A reply's echo, 120 ms late and 18 dB down, in a microphone that is watched for a voice.
fn echo(c: &mut Criterion) {
    let reply = speech();
    let echo: Vec<_> = reply.iter().map(|pcm| pcm.map(|sample| sample / 8)).collect();
    let (mut overlap, mut sent, mut now) = (Overlap::default(), Sent::default(), 0);
    time(c, ("overlap", "echo"), Throughput::Elements(reply.len() as u64), |steps| {
        for (played, heard) in reply.iter().zip(echo.iter().cycle().skip(echo.len() - 3)) {
            now += 60 * MS;
            sent.advance(now);
            sent.push(bytemuck::cast_slice(played));
            overlap.hear(now, bytemuck::cast_slice(heard), &sent, None::<fn(&[u8])>);
            steps.extend(overlap.poll(now, || true));
        }
    });
}

criterion_group! {
    name = kernels;
    config = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .sample_size(10)
        .nresamples(10_000);
    targets = frames, websocket, resampler, speech_kernels, echo
}
criterion_main!(kernels);
