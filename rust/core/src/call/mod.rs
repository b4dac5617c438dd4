//! One call: a device, a provider, and the audio between them.
//!
//! A driver gives it bytes (`from_device`, `from_link`), `command`s and lost sockets, then calls
//! `poll`, writes out the `Output`, and calls `poll` again at `deadline`. A socket that `has_device`
//! or `has_link` no longer claims is to be flushed and closed.

mod command;
mod event;
mod handover;
mod microphone;
mod replies;

use std::sync::Arc;

pub use command::Command;
pub use event::{Epoch, Event, Losses, Output};
pub use handover::Handover;
use microphone::Microphone;
use replies::Replies;

use crate::device::{Fault, Inbound, Input, Outbound, Spurts, Transport};
use crate::overlap::Step;
use crate::pacer::{FRAME_MS, Pacer};
use crate::playout::{Item, Outcome, Short};
use crate::provider::{Action, Dialect, Incoming, Kind, Link, Message, Router};
use crate::resample::Resampler;
use crate::{BYTES_PER_MS, Micros, NEVER, uplink};

/// Frames that an unpaced downlink sends before other calls get a turn: 50 kB of PCM, or under
/// 1 ms of Opus encoding.
const BURST_PCM: usize = 16;
const BURST_OPUS: usize = 2;

enum Downlink {
    Paced(Pacer),
    /// Unpaced. `more` is set when a poll stopped with audio still waiting.
    Burst {
        more: bool,
    },
    /// Paced, and silent when idle. It is the device's need, so no mode replaces it.
    Spurts(Box<Spurts>),
}

struct Device {
    inbound: Inbound,
    outbound: Outbound,
    downlink: Downlink,
    /// The connection closes after this long without a frame.
    idle: Micros,
}

struct Provider {
    link: Link,
    epoch: Epoch,
    dialect: Arc<Dialect>,
    /// Its session takes audio.
    listening: bool,
    /// For a provider that does not take the device's rate.
    resampler: Option<Box<Resampler>>,
}

impl Provider {
    fn write_audio(&mut self, pcm: &[u8], out: &mut Output) {
        let Some(resampler) = &mut self.resampler else {
            return Link::write_audio(&mut out.link, &self.dialect, pcm);
        };
        out.samples.clear();
        // No audio asks for the resampler's tail.
        match pcm {
            [] => resampler.flush(&mut out.samples),
            pcm => resampler.process_bytes(pcm, &mut out.samples),
        }
        if !out.samples.is_empty() {
            Link::write_audio(&mut out.link, &self.dialect, bytemuck::cast_slice(&out.samples));
        }
    }

    /// Writes a message that must follow all of the audio so far.
    fn write_after_audio(&mut self, message: &[u8], out: &mut Output) {
        if self.resampler.is_some() {
            self.write_audio(&[], out);
        }
        Link::write(&mut out.link, &self.dialect, message);
    }
}

/// Which sockets still hold bytes that the kernel would not take. No audio is added to those: it
/// waits where it can be retired.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Blocked {
    pub device: bool,
    pub link: bool,
}

pub struct Call {
    device: Option<Device>,
    provider: Option<Provider>,
    microphone: Microphone,
    replies: Replies,
    router: Router,
    barge_in: bool,
    /// The ms within the frame period at which this call's frames go out.
    phase: u32,
    pub blocked: Blocked,
}

impl Call {
    /// A call with a device on `transport`, or with the session in the device's place.
    pub fn new(now: Micros, transport: Option<Transport>, phase: u32) -> Self {
        let device = transport.map(|transport| Device {
            inbound: Inbound::new(transport, now),
            outbound: Outbound::new(transport),
            downlink: Downlink::Burst { more: false },
            idle: NEVER,
        });
        Self {
            replies: Replies::new(device.is_none()),
            device,
            provider: None,
            microphone: Microphone::default(),
            router: Router::default(),
            barge_in: true,
            phase,
            blocked: Blocked::default(),
        }
    }

    pub fn has_device(&self) -> bool {
        self.device.is_some()
    }

    pub fn has_link(&self) -> bool {
        self.provider.is_some()
    }

    /// Reply audio waits for the session's word, so the session must hear of it at once.
    pub fn holds_replies(&self) -> bool {
        self.replies.hold
    }

    /// When the device's continuous stream sends its next frame. `NEVER` if it has no such stream.
    pub fn next_frame_at(&self) -> Micros {
        match &self.device {
            Some(Device { downlink: Downlink::Paced(pacer), .. }) => pacer.deadline(),
            _ => NEVER,
        }
    }

    /// While this is false the device's socket is left unread.
    pub fn wants_device_input(&self) -> bool {
        self.device.as_ref().is_some_and(|device| device.inbound.wants_input())
    }

    pub fn from_device(&mut self, now: Micros, input: &mut [u8], out: &mut Output) {
        let Some(device) = &mut self.device else { return };
        let events = &mut out.events;
        let read = device.inbound.feed(now, input, &mut out.device, &mut out.samples, |input| match input {
            Input::Pcm(pcm) => self.microphone.push(now, pcm, self.replies.playout.sent.as_ref(), events),
            Input::Receipt(pong) => {
                if let Downlink::Spurts(spurts) = &mut device.downlink {
                    spurts.receipt(now, pong);
                }
            }
            Input::Turn(task) => events.push(Event::Turn(task)),
            Input::Image(jpeg) => events.push(Event::Image(jpeg.to_vec())),
            Input::Control(frame) => {
                events.push(Event::Frame {
                    kind: frame.kind,
                    task: frame.task,
                    payload: frame.payload.to_vec(),
                });
            }
        });
        match read {
            Ok(()) => {}
            Err(Fault::Left) => self.close_device("hung up", out),
            Err(Fault::Refused(reason)) => self.refuse_device(reason, out),
        }
    }

    pub fn from_link(&mut self, now: Micros, input: &mut [u8], out: &mut Output) {
        let Some(Provider { link, epoch, dialect, .. }) = &mut self.provider else { return };
        let (epoch, replies, router) = (*epoch, &mut self.replies, &mut self.router);
        let (mut wire, mut pcm) = (std::mem::take(&mut out.link), std::mem::take(&mut out.bytes));
        let read = link.feed(input, &mut wire, |incoming, wire| {
            let text = match incoming {
                Incoming::Answer(head) => {
                    return out.events.push(Event::Answer { epoch, head: head.to_vec() });
                }
                Incoming::Message(text) => text,
            };
            let message = dialect.read(text);
            if router.hears_speech(&message) && self.barge_in {
                replies.retire_all(&mut out.events);
                self.microphone.judged(now);
                if router.interrupt() && dialect.cancel_on_speech {
                    Link::write(wire, dialect, &dialect.cancel);
                }
            }
            let mut act = |action| match action {
                Action::Open(segment) => replies.playout.open(segment, replies.hold),
                Action::Retire(segment) => replies.retire(segment, &mut out.events),
                Action::Play(segment) if dialect.decode(message.audio, &mut pcm).is_some() => {
                    replies.play(segment, dialect.rate, &pcm, out);
                }
                Action::Close(segment) => {
                    let samples = replies.close(segment, Outcome::Played, out);
                    out.events.extend(samples.map(|samples| Event::Received { segment, samples }));
                }
                Action::Play(segment) | Action::Forward(segment) => {
                    out.events.push(Event::Message { epoch, segment, text: text.to_vec() });
                }
            };
            if message.kind == Kind::End && !message.audio.is_empty() {
                router.route(now, &Message { kind: Kind::Audio, ..message }, &mut act);
            }
            router.route(now, &message, act);
        });
        (out.link, out.bytes) = (wire, pcm);
        if let Err(reason) = read {
            self.close_link(&reason, out);
        }
    }

    /// Ends the device's part. Replies are retired first, so the session knows what was heard.
    pub fn close_device(&mut self, reason: &str, out: &mut Output) {
        let Some(device) = self.device.take() else { return };
        let (discarded, concealed) = device.inbound.losses();
        let losses = Losses { discarded, concealed, dropped: self.microphone.uplink.dropped() };
        device.outbound.close(&mut out.device);
        self.microphone.unplug();
        self.replies.retire_all(&mut out.events);
        self.router.interrupt();
        out.events.push(Event::DeviceClosed { reason: reason.into(), losses });
    }

    pub fn close_link(&mut self, reason: &str, out: &mut Output) {
        let Some(epoch) = self.provider.as_ref().map(|provider| provider.epoch) else { return };
        if let Some(link) = self.drop_link(out) {
            link.close(&mut out.link);
        }
        out.events.push(Event::LinkClosed { epoch, reason: reason.into() });
    }

    /// Does whatever is due.
    pub fn poll(&mut self, now: Micros, out: &mut Output) {
        if let Some(device) = &self.device {
            if device.inbound.is_resting() {
                self.from_device(now, &mut [], out);
            } else if now >= device.inbound.last_at().saturating_add(device.idle) {
                self.refuse_device("idle timeout", out);
            }
        }
        self.microphone.poll(now, &mut out.events);
        self.poll_overlap(now, out);
        self.poll_provider(now, out);
        self.poll_downlink(now, out);
    }

    pub fn deadline(&self) -> Micros {
        let device = self.device.as_ref().map_or(NEVER, |device| match &device.downlink {
            _ if device.inbound.is_resting() => 0,
            Downlink::Burst { more: true } if !self.blocked.device => 0,
            Downlink::Burst { .. } => device.inbound.last_at().saturating_add(device.idle),
            Downlink::Paced(pacer) => pacer.deadline(),
            Downlink::Spurts(_) if self.blocked.device => NEVER,
            Downlink::Spurts(spurts) => spurts.deadline(),
        });
        let provider = self.provider.as_ref().map_or(NEVER, |provider| {
            let sending = provider.listening && !self.blocked.link;
            let uplink = if sending { self.microphone.uplink.deadline() } else { NEVER };
            uplink.min(self.router.quiet_since().saturating_add(provider.dialect.stall))
        });
        device.min(provider).min(self.microphone.deadline())
    }

    fn poll_overlap(&mut self, now: Micros, out: &mut Output) {
        let (Some(overlap), playout) = (&mut self.microphone.overlap, &mut self.replies.playout) else {
            return;
        };
        if let Some(sent) = &mut playout.sent {
            sent.advance(now);
        }
        let Some(step) = overlap.poll(now, || playout.is_replying()) else { return };
        match step {
            Step::Pause => playout.pause(),
            Step::Resume => playout.resume(),
            Step::Yield => self.command(now, Command::Interrupt, out),
        }
        out.events.push(Event::Overlap(step));
    }

    fn poll_provider(&mut self, now: Micros, out: &mut Output) {
        let Some(provider) = &mut self.provider else { return };
        if provider.listening && !self.blocked.link {
            self.microphone.uplink.poll(now, |item| match item {
                uplink::Item::Audio(pcm) => provider.write_audio(pcm, out),
                uplink::Item::Message(message) => provider.write_after_audio(&message, out),
                uplink::Item::Drained(probe) => out.events.push(Event::Drained(probe)),
                uplink::Item::Injected(dropped) => out.events.push(Event::Injected(dropped)),
            });
        }
        if now >= self.router.quiet_since().saturating_add(provider.dialect.stall)
            && let Some(segment) = self.router.stall(now, |segment| self.replies.playout.has_audio(segment))
        {
            self.replies.abandon(segment, out);
        }
    }

    fn poll_downlink(&mut self, now: Micros, out: &mut Output) {
        let (playout, events) = (&mut self.replies.playout, &mut out.events);
        let first_new = events.len();
        match &mut self.device {
            Some(Device { outbound, downlink, .. }) => {
                let fixed_ms = outbound.fixed_frame_ms();
                let size = match downlink {
                    Downlink::Paced(pacer) => pacer.frame_bytes(),
                    _ => fixed_ms.unwrap_or(*FRAME_MS.end()) as usize * BYTES_PER_MS,
                };
                let mut send = |item: Item<'_, _>| match item {
                    Item::Audio(pcm) => outbound.audio(pcm, &mut out.device),
                    Item::Silence => outbound.silence(size, &mut out.device),
                    Item::Mark(packet) => outbound.packet(&packet, &mut out.device),
                    Item::Ended(report) => events.push(Event::Ended(report)),
                };
                match downlink {
                    Downlink::Spurts(_) if self.blocked.device => {}
                    Downlink::Spurts(spurts) => {
                        let ended = |report| events.push(Event::Ended(report));
                        spurts.poll(now, playout, outbound, (&mut out.bytes, &mut out.device), ended);
                    }
                    Downlink::Paced(pacer) if self.blocked.device => drop(pacer.advance(now)),
                    Downlink::Paced(pacer) => pacer.poll(now, playout, &mut out.bytes, send),
                    Downlink::Burst { more } if self.blocked.device => *more = true,
                    Downlink::Burst { more } => {
                        let (frames, short) =
                            fixed_ms.map_or((BURST_PCM, Short::Send), |_| (BURST_OPUS, Short::Wait));
                        *more = (0..frames).all(|_| playout.pull(size, short, &mut out.bytes, &mut send));
                    }
                }
            }
            None => {
                let mut note = |item: Item<'_, _>| {
                    if let Item::Ended(report) = item {
                        events.push(Event::Ended(report));
                    }
                };
                while playout.pull(usize::MAX, Short::Send, &mut out.bytes, &mut note) {}
            }
        }
        for event in &events[first_new..] {
            if let Event::Ended(report) = event {
                self.replies.forget(report.segment);
                self.router.ended(report.segment);
            }
        }
    }

    fn refuse_device(&mut self, reason: &str, out: &mut Output) {
        if let Some(device) = &mut self.device {
            device.outbound.error(reason, &mut out.device);
        }
        self.close_device(reason, out);
    }

    fn drop_link(&mut self, out: &mut Output) -> Option<Link> {
        let provider = self.provider.take()?;
        self.microphone.uplink.disconnect();
        self.router.disconnect().into_iter().for_each(|segment| self.replies.abandon(segment, out));
        Some(provider.link)
    }
}
