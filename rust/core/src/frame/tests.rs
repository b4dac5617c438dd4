use fastrand::Rng;

use super::*;

const TASK: TaskId = *b"a1b2c3d4";
const LIMIT: usize = 256 << 10;

type Owned = (u8, u16, Vec<u8>);

fn frame(kind: u8, seq: u16, payload: &[u8]) -> Frame<'_> {
    Frame { kind, task: TASK, seq, payload }
}

fn wire(frames: &[Owned]) -> Vec<u8> {
    let mut out = Vec::new();
    for (kind, seq, payload) in frames {
        write(&mut out, frame(*kind, *seq, payload));
    }
    out
}

fn feed(parser: &mut Parser, input: &[u8]) -> Result<Vec<Owned>, TooLarge> {
    let mut frames = Vec::new();
    parser.feed(input, |frame| {
        frames.push((frame.kind, frame.seq, frame.payload.to_vec()));
        Flow::Next
    })?;
    Ok(frames)
}

fn uplink(codec: Codec) -> Parser {
    Parser::new(Direction::Up, codec, LIMIT)
}

/// Bytes that are mostly markers and pieces of them.
fn hostile(rng: &mut Rng) -> Vec<u8> {
    let pieces: [&[u8]; 10] =
        [START, END, b"#", b"##", b"##EN", b"##STAR", b"END", b"\x02", b"\0", b"\xff\xd9"];
    (0..rng.usize(..12)).flat_map(|_| pieces[rng.usize(..pieces.len())]).copied().collect()
}

fn reads<'a>(rng: &mut Rng, mut data: &'a [u8]) -> Vec<&'a [u8]> {
    let most = 1 << rng.usize(..10);
    let next = || data.split_off(..rng.usize(1..=most).min(data.len())).filter(|read| !read.is_empty());
    std::iter::from_fn(next).collect()
}

#[test]
fn repaired_frames_survive_any_reads_and_pauses() {
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let codec = [Codec::Pcm, Codec::Opus][rng.usize(..2)];
        let form = [Form::BigEndian, Form::LittleEndian, Form::Bare][rng.usize(..3)];
        let mut make = || {
            let (kind, mut payload) = (rng.u8(1..=10), hostile(&mut rng));
            match (kind, codec) {
                (kind::AUDIO, Codec::Pcm) => payload.truncate(payload.len() & !1),
                (kind::AUDIO, Codec::Opus) => {
                    let packet = [LOST_PACKET, &std::mem::take(&mut payload)].concat();
                    form.pack(&packet, &mut payload);
                }
                _ => {}
            }
            (kind, rng.u16(..SEQ_MODULUS), repair(kind, codec, &payload).into_owned())
        };
        let sent: Vec<Owned> = (0..8).map(|_| make()).collect();
        assert!(sent.iter().all(|(.., payload)| END_FINDER.find(payload).is_none()), "seed {seed}");

        let (mut parser, mut received, stream) = (uplink(codec), Vec::new(), wire(&sent));
        for read in reads(&mut rng, &stream) {
            if rng.u8(..8) == 0 {
                parser.hold(read);
                continue;
            }
            let mut stopped = false;
            let sink = |frame: Frame<'_>| {
                assert!(!stopped, "seed {seed}");
                let flow = [Flow::Next, Flow::Next, Flow::Pause, Flow::Again][rng.usize(..4)];
                if flow != Flow::Again {
                    received.push((frame.kind, frame.seq, frame.payload.to_vec()));
                }
                stopped = flow != Flow::Next;
                flow
            };
            parser.feed(read, sink).unwrap();
        }
        received.extend(feed(&mut parser, &[]).unwrap());
        assert_eq!(received, sent, "seed {seed}");
        assert_eq!((parser.discarded(), parser.held()), (0, 0), "seed {seed}");
    }
}

#[test]
fn every_byte_of_garbage_is_delivered_discarded_or_held() {
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let stream: Vec<u8> = (0..30).flat_map(|_| hostile(&mut rng)).collect();
        let mut parser = uplink([Codec::Pcm, Codec::Opus][rng.usize(..2)]);
        let frames = reads(&mut rng, &stream).into_iter().flat_map(|read| feed(&mut parser, read).unwrap());
        let delivered: usize = frames.map(|(.., payload)| OVERHEAD + payload.len()).sum();
        assert_eq!(delivered + parser.discarded() as usize + parser.held(), stream.len(), "seed {seed}");
    }
}

#[test]
fn whole_frames_are_not_copied_even_behind_an_unfinished_one() {
    let stream = wire(&vec![(kind::AUDIO, 0, vec![1; 1920]); 4]);
    let mut parser = uplink(Codec::Pcm);
    feed(&mut parser, &stream[..100]).unwrap();
    let mut in_place = Vec::new();
    let sink = |frame: Frame<'_>| {
        in_place.push(stream.as_ptr_range().contains(&frame.payload.as_ptr()));
        Flow::Next
    };
    parser.feed(&stream[100..], sink).unwrap();
    assert_eq!(in_place, [false, true, true, true]);
}

/// Work that grew with the square of the length would take hours here.
#[test]
fn trickled_markers_take_linear_time() {
    // Each marker is at an odd offset and inside a packet, so neither PCM nor Opus looks whole there.
    let payload = b"\0\x06\0##END".repeat(200_000);
    let sent = [(kind::AUDIO, 0, payload)];
    for codec in [Codec::Pcm, Codec::Opus] {
        let mut parser = Parser::new(Direction::Up, codec, usize::MAX);
        let stream = wire(&sent);
        let received: Vec<_> = stream.chunks(1).flat_map(|byte| feed(&mut parser, byte).unwrap()).collect();
        assert!(received == sent);
    }
}

#[test]
fn the_limit_is_exact_however_the_bytes_arrive() {
    for read in [1, 7, 1000] {
        let parse = |length| -> Result<usize, TooLarge> {
            let mut parser = Parser::new(Direction::Up, Codec::Pcm, 100);
            let stream = wire(&[(kind::TEXT, 0, vec![b'#'; length])]);
            stream.chunks(read).map(|read| feed(&mut parser, read).map(|frames| frames.len())).sum()
        };
        assert_eq!([parse(100), parse(101)], [Ok(1), Err(TooLarge)]);
    }
}

#[test]
fn a_pause_lets_the_limit_and_codec_change_before_the_next_frame() {
    let audio = (kind::AUDIO, 0, [&[0, 99][..], &[0x58; 99]].concat());
    let mut parser = Parser::new(Direction::Up, Codec::Pcm, 10);
    parser.feed(&wire(&[(kind::AUTH, 0, b"token".into()), audio.clone()]), |_| Flow::Pause).unwrap();
    parser.set_max_payload(LIMIT);
    parser.set_codec(Codec::Opus);
    assert_eq!(feed(&mut parser, &[]), Ok(vec![audio]));
}

#[test]
fn unknown_types_and_junk_are_counted_and_a_bad_seq_is_not_refused() {
    let mut parser = uplink(Codec::Pcm);
    let stream = b"junk##START\x0ba1b2c3d40000abc##END##START\x04a1b2c3d4[00]hi##END";
    assert_eq!(feed(&mut parser, stream), Ok(vec![(kind::TEXT, 0, b"hi".into())]));
    assert_eq!(parser.discarded(), 4 + 28);
}

#[test]
fn a_downlink_image_is_text_and_ends_at_the_first_marker() {
    let stream = wire(&[(kind::IMAGE, 0, b"a##ENDb".into())]);
    let mut parser = Parser::new(Direction::Down, Codec::Pcm, LIMIT);
    assert_eq!(feed(&mut parser, &stream), Ok(vec![(kind::IMAGE, 0, b"a".into())]));
}

#[test]
fn a_cut_jpeg_completes_once_and_unchanged() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let body: Vec<u8> = (0..rng.usize(..200)).flat_map(|_| hostile(&mut rng)).collect();
        let jpeg = [b"\xff\xd8", &body[..], b"\xff\xd9"].concat();
        let chunks = image_chunks(&jpeg).unwrap();
        assert!(chunks.iter().all(|chunk| chunk.len() <= 1012 && END_FINDER.find(chunk).is_none()));
        assert!(chunks.last().unwrap().ends_with(b"\xff\xd9"), "seed {seed}");
        let mut images = Images::default();
        let push = |(seq, chunk)| images.push(frame(kind::IMAGE, seq, chunk)).map(<[u8]>::to_vec);
        assert_eq!((0..).zip(chunks).filter_map(push).collect::<Vec<_>>(), [&jpeg[..]], "seed {seed}");
    }
}

#[test]
fn images_restart_extend_and_drop() {
    let mut images = Images::default();
    let mut push = |task: &TaskId, seq, payload: &[u8]| {
        images.push(Frame { kind: kind::IMAGE, task: *task, seq, payload }).map(<[u8]>::len)
    };
    let (start, end) = (b"\xff\xd8", b"\xff\xd9");
    assert_eq!(push(b"img00001", 0, end), None, "not a JPEG");

    assert_eq!([push(b"img00002", 0, start), push(b"img00003", 0, start)], [None, None]);
    assert_eq!(push(b"img00002", 1, end), None, "abandoned");
    assert_eq!(push(b"img00003", 1, end), Some(4));
    assert_eq!(push(b"img00003", 2, end), Some(6), "the first end was a thumbnail's");
    assert_eq!([push(b"img00003", 4, end), push(b"img00003", 3, end)], [None, None], "a gap");

    for (body, expected) in [((2 << 20) - 4, Some(2 << 20)), ((2 << 20) - 3, None)] {
        push(b"img00004", 0, start);
        push(b"img00004", 1, &vec![0; body]);
        assert_eq!(push(b"img00004", 2, end), expected);
    }
}
