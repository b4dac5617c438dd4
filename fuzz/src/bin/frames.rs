//! The device frame parser and the image assembler. No frame is over the limit, and nothing held is either.
#![no_main]

use talkover_core::frame::{Codec, Direction, Flow, Images, OVERHEAD, Parser};

const LIMIT: usize = 512;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((options, size, stream)) = talkover_fuzz::split(data) else { return };
    let direction = if options & 1 == 0 { Direction::Up } else { Direction::Down };
    let codec = if options & 2 == 0 { Codec::Pcm } else { Codec::Opus };
    let (mut parser, mut images, mut delivered) =
        (Parser::new(direction, codec, LIMIT), Images::default(), 0);
    for piece in stream.chunks(size) {
        let fed = parser.feed(piece, |frame| {
            assert!(frame.payload.len() <= LIMIT);
            delivered += OVERHEAD + frame.payload.len();
            images.push(frame);
            Flow::Next
        });
        if fed.is_err() {
            return;
        }
        assert!(parser.held() <= LIMIT + 2 * OVERHEAD);
    }
    assert_eq!(
        delivered + parser.discarded() as usize + parser.held(),
        stream.len(),
        "a byte is unaccounted for"
    );
});
