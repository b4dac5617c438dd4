//! What a call tells its session.

use crate::SegmentId;
use crate::frame::TaskId;
use crate::overlap::Step;
use crate::playout::Report;

/// Counts a call's provider connections, so that news of an old one is never taken for the new.
pub type Epoch = u32;

/// What was lost of a device's input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// Bytes that belonged to no frame.
    pub discarded: u64,
    /// Corrupt Opus packets.
    pub concealed: u64,
    /// Bytes of audio that overflowed the uplink's backlog.
    pub dropped: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Event {
    /// A control frame. Where the device is read in lockstep, `Command::Resume` must follow.
    Frame {
        kind: u8,
        task: TaskId,
        payload: Vec<u8>,
    },
    /// Audio waits under a new task id. `Command::Accept` or `Ignore` must follow, then `Resume`.
    Turn(TaskId),
    Image(Vec<u8>),
    /// Tapped microphone audio.
    Mic(Vec<u8>),
    /// An utterance began or ended behind `Gate::Utterance`.
    Speech(bool),
    /// A voice over a reply has had this effect. A `Pause` is always followed by a `Resume`.
    Overlap(Step),
    /// `Gate::Speech` opened.
    Woke,
    /// The uplink's backlog began to overflow.
    Overflow,
    /// The microphone audio before this `Command::Probe` has reached the engine.
    Drained(u32),
    DeviceClosed {
        reason: String,
        losses: Losses,
    },

    /// The provider's answer to the upgrade request.
    Answer {
        epoch: Epoch,
        head: Vec<u8>,
    },
    /// A provider message, with the reply that it belongs to. Audio comes here only if it is malformed.
    Message {
        epoch: Epoch,
        segment: SegmentId,
        text: Vec<u8>,
    },
    LinkClosed {
        epoch: Epoch,
        reason: String,
    },
    /// An injection is over, and this many bytes of the microphone were lost meanwhile.
    Injected(u64),

    /// Reply audio of a call without a device, at the provider's rate.
    Audio {
        segment: SegmentId,
        pcm: Vec<u8>,
    },
    /// All of a provider's reply has come, and it is this many samples long.
    Received {
        segment: SegmentId,
        samples: u64,
    },
    /// Every segment ends exactly once.
    Ended(Report),
}

/// Where a call writes. One serves every call of a shard, which empties it after each step.
#[derive(Default)]
pub struct Output {
    pub device: Vec<u8>,
    pub link: Vec<u8>,
    pub events: Vec<Event>,
    pub(super) bytes: Vec<u8>,
    pub(super) samples: Vec<i16>,
}
