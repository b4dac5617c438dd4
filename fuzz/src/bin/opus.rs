//! Opus packing in each form, and behind each header of the message framing.
#![no_main]

use talkover_core::device::Header;
use talkover_core::opus::{Decoder, Form};

/// In the longest packet, 120 ms, which can be as short as a byte or two.
const MAX_SAMPLES: usize = 1920;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((options, size, stream)) = talkover_fuzz::split(data) else { return };
    let mut decoder = Decoder::new();
    if let Some(&form) = [Form::BigEndian, Form::LittleEndian, Form::Bare].get(usize::from(options & 3)) {
        decoder.expect(form);
    }
    let header = Header::of_version(options >> 2 & 3).unwrap_or_default();
    for payload in stream.chunks(size).take(4).filter_map(|message| header.read(message)) {
        let mut samples = Vec::new();
        decoder.decode(payload, &mut samples);
        assert!(samples.len() <= payload.len() * MAX_SAMPLES);
        let _ = talkover_media::opus_duration(payload);
    }
});
