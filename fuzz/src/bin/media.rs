//! WAV, Ogg and the other containers, arriving in pieces.
#![no_main]

use talkover_media::Decoder;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let (mut decoder, mut samples) = (Decoder::container(16_000), Vec::new());
    if file.chunks(1021).try_for_each(|piece| decoder.decode(piece, &mut samples)).is_ok() {
        let _ = decoder.finish(&mut samples);
    }
});
