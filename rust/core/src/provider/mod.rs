//! A speech provider's side of a call: its connection, its dialect and the life of its replies.

mod dialect;
mod json;
mod link;
mod router;

pub use dialect::{Dialect, Kind, Message};
pub use link::{Incoming, Link};
pub use router::{Action, Router};
