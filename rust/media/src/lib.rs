//! Audio files and encoded streams to mono PCM16 at a wanted rate, and Opus packets to Ogg.
//!
//! This work has no deadline and its cost depends on the input, so it never runs on a shard.

mod ahead;
mod container;
mod error;
mod frames;
mod ogg;
mod packets;
mod pcm;
mod push;
mod reader;
mod wav;

pub use self::error::{Error, Result};
pub use self::ogg::OggWriter;
pub use self::packets::opus_duration;
pub use self::push::Decoder;
pub use self::reader::Reader;
