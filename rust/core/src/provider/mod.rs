//! A speech provider's side of a call: its connection, its dialect and the life of its replies.

mod dialect;
pub mod envelope;
mod json;
mod link;
pub mod protobuf;
mod router;

pub use dialect::{Dialect, Framing, Kind, Message};
pub use link::{Incoming, Link};
pub use router::{Action, Router};
