//! What the targets share.

use talkover_core::MS;
use talkover_core::provider::{Dialect, Framing, Kind};

/// Takes the first byte as options, and the second as the size of the pieces that the rest arrives in.
pub fn split(data: &[u8]) -> Option<(u8, usize, &[u8])> {
    let (&[options, size], rest) = data.split_first_chunk()?;
    Some((options, usize::from(size) + 1, rest))
}

/// Events are named 1 to 8, which every framing can carry.
pub fn dialect(framing: Framing) -> Dialect {
    use Kind::*;
    let kinds = [Text, TextEnd, Start, Audio, End, Interrupt, InterruptOnce, Turn];
    Dialect {
        framing,
        kinds: (1..).map(|number: u8| number.to_string()).zip(kinds).collect(),
        audio_key: "delta".into(),
        reply_key: "id".into(),
        question_key: "item".into(),
        utterance_key: "item".into(),
        rate: 24_000,
        uplink_rate: 16_000,
        uplink: Default::default(),
        append: Default::default(),
        cancel: "cancel".into(),
        cancel_on_speech: true,
        stall: 500 * MS,
    }
}
