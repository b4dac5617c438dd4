//! Moving a live provider connection from one call to another.

use super::{Call, Epoch, Event, Output, Provider};
use crate::provider::Router;

/// A provider connection between two calls. The router goes with it, so that the rest of a reply
/// that was retired in the one is not played in the other.
pub struct Handover {
    provider: Provider,
    router: Router,
}

impl Call {
    /// Gives up the provider without a word to it. The driver must move its socket too.
    pub fn hand_over(&mut self, out: &mut Output) -> Option<Handover> {
        let provider = self.provider.take()?;
        self.microphone.uplink.disconnect();
        self.replies.retire_all(&mut out.events);
        self.router.interrupt();
        Some(Handover { provider, router: std::mem::take(&mut self.router) })
    }

    /// For a call that has had no provider. An empty `Event::Answer` says that it has one now, and
    /// `Event::LinkClosed` that there was none to be had.
    pub fn take_over(&mut self, epoch: Epoch, handover: Option<Handover>, out: &mut Output) {
        let Some(Handover { provider, router }) = handover else {
            return out.events.push(Event::LinkClosed { epoch, reason: "it had closed".into() });
        };
        self.microphone.uplink.style = provider.dialect.uplink;
        (self.provider, self.router) = (Some(Provider { epoch, listening: false, ..provider }), router);
        out.events.push(Event::Answer { epoch, head: Vec::new() });
    }
}
