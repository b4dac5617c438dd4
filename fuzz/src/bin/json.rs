//! The JSON scanner, as a dialect uses it, finds the type and the audio that a full parser finds.
#![no_main]

use serde_json::Value;
use talkover_core::provider::{Framing, Kind};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let dialect = talkover_fuzz::dialect(Framing::Json);
    let message = dialect.read(data);
    dialect.decode(message.audio, &mut Vec::new());
    let Ok(Value::Object(event)) = serde_json::from_slice(data) else { return };
    // Written again, it has no repeated key and no needless escape, which the scanner leaves undefined.
    let plain = serde_json::to_vec(&event).unwrap();
    let message = dialect.read(&plain);
    let string = |key| event.get(key).and_then(Value::as_str).unwrap_or_default();
    let kind = dialect.kinds.iter().find(|(name, _)| name == string("type"));
    assert_eq!(message.kind, kind.map_or(Kind::Other, |(_, kind)| *kind));
    assert_eq!([b"\"", message.audio, b"\""].concat(), serde_json::to_vec(string("delta")).unwrap());
});
