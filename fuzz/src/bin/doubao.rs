//! The envelope and the protobuf reader: what they read, written and read again, is the same.
#![no_main]

use talkover_core::provider::envelope::Frame;
use talkover_core::provider::protobuf::{self, Value};

fn fields(message: &[u8]) -> Option<Vec<(u64, Value<'_>)>> {
    let mut found = Vec::new();
    protobuf::fields(message, |number, value| found.push((number, value))).map(|()| found)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(frame) = Frame::read(data) {
        let mut again = Vec::new();
        frame.write(&mut again);
        assert_eq!(Frame::read(&again), Ok(frame));
    }
    if let Some(found) = fields(data) {
        let mut again = Vec::new();
        found.iter().for_each(|&(number, value)| protobuf::write(number, value, &mut again));
        assert_eq!(fields(&again), Some(found));
    }
});
