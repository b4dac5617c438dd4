//! The WebSocket reader gives the same messages however the stream is cut.
#![no_main]

use talkover_core::ws::Reader;

const LIMIT: usize = 512;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((options, size, stream)) = talkover_fuzz::split(data) else { return };
    let read = |size| {
        let (mut reader, mut messages) = (Reader::new(options & 1 == 0, LIMIT), Vec::new());
        let result = stream.to_vec().chunks_mut(size).try_for_each(|piece| {
            reader.feed(piece, |opcode, message| {
                assert!(message.len() <= LIMIT);
                messages.push((opcode, message.to_vec()));
            })
        });
        (messages, result)
    };
    assert_eq!(read(size), read(usize::MAX));
});
