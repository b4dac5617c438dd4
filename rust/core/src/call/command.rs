//! What a session tells its call. A command for something that is gone does nothing.

use std::sync::Arc;

use super::{Call, Downlink, Epoch, Event, Output, Provider};
use crate::device::{Header, Packet, Spurts};
use crate::frame::{Codec, TaskId};
use crate::mic::Gate;
use crate::pacer::Pacer;
use crate::playout::Outcome;
use crate::provider::{Dialect, Link};
use crate::resample::Resampler;
use crate::uplink::{self, GAP, Injection};
use crate::{MS, Micros, RATE, SegmentId, opus};

pub enum Command {
    /// AUTH was accepted. With `turns` the device is read in lockstep.
    Authenticate {
        up: Codec,
        down: Option<(opus::Form, u8)>,
        turns: bool,
        idle: Micros,
    },
    Resume,
    /// Audio under this task id passes, and any other is announced first.
    Accept(Option<TaskId>),
    /// Audio under this task id is dropped.
    Ignore(TaskId),
    Gate(Gate),
    /// The microphone goes to the session and not to a provider.
    Tap,
    /// Microphone audio from the session, for a call without a device.
    Hear(Vec<u8>),
    /// Forgets microphone audio that has not reached the provider.
    Discard,
    /// Asks for `Event::Drained` with this number.
    Probe(u32),
    /// Asks for `Event::Drained(0)` once no more than this many bytes of the microphone are waiting.
    AwaitRoom(usize),
    /// Plays in real time, without pause, under this task id.
    Stream {
        task: TaskId,
        frame_ms: u32,
    },
    /// Plays as fast as the socket takes it, under this task id.
    Burst(TaskId),
    /// For `Transport::Messages`: Opus behind `header`, played in spurts between these two messages.
    /// `Stream` and `Burst` leave that as it is.
    Spurts {
        header: Header,
        complexity: u8,
        opening: Vec<u8>,
        closing: Vec<u8>,
    },
    Send(Packet),
    CloseDevice,

    /// Opens a segment for the session's own audio. Its number must not be one of the router's.
    Open(SegmentId),
    Play {
        segment: SegmentId,
        rate: u32,
        pcm: Vec<u8>,
    },
    Close(SegmentId),
    Mark {
        segment: SegmentId,
        first: usize,
        marks: Vec<(u64, Packet)>,
    },
    Admit(SegmentId),
    Retire(SegmentId),
    /// Retires everything, including a reply that is due and has not begun.
    Interrupt,
    /// Whether a provider's new replies wait for `Admit`.
    Hold(bool),
    /// Whether the provider's report of speech interrupts.
    BargeIn(bool),
    /// Whether a voice over a reply pauses it.
    PauseOnSpeech(bool),
    /// The session has confirmed or dismissed the latest voice.
    SpeechJudged,

    /// A new provider socket is there, and `request` upgrades it.
    Connect {
        epoch: Epoch,
        dialect: Arc<Dialect>,
        request: Vec<u8>,
    },
    /// The provider's session is ready for audio.
    StartUplink,
    /// No more audio goes to this provider connection.
    StopUplink,
    /// Microphone audio that comes after this waits for the next `StartUplink`.
    PauseUplink,
    Tell(Vec<u8>),
    /// Like `Tell`, but behind the microphone audio received so far.
    TellAfterAudio(Vec<u8>),
    /// The provider has been given cause to reply.
    Expect,
    Inject(Box<Injection>),
    CloseLink,
}

impl Call {
    pub fn command(&mut self, now: Micros, command: Command, out: &mut Output) {
        match command {
            Command::Gate(gate) => {
                self.microphone.gate.set(gate);
                if gate == Gate::Closed {
                    self.microphone.uplink.fill_from(now);
                }
            }
            Command::Tap => self.microphone.tap(now),
            Command::Hear(pcm) => self.microphone.push(now, &pcm, None, &mut out.events),
            Command::Discard => self.microphone.uplink.clear(),
            Command::Probe(probe) if self.microphone.uplink.is_empty() => {
                out.events.push(Event::Drained(probe))
            }
            Command::Probe(probe) => self.microphone.uplink.then(uplink::Item::Drained(probe)),
            Command::AwaitRoom(bytes) if self.microphone.uplink.len() <= bytes => {
                out.events.push(Event::Drained(0))
            }
            Command::AwaitRoom(bytes) => self.microphone.uplink.await_room(bytes),
            Command::CloseDevice => self.close_device("closed by the gateway", out),

            Command::Open(segment) => self.replies.playout.open(segment, false),
            Command::Play { segment, rate, pcm } => self.replies.play(segment, rate, &pcm, out),
            Command::Close(segment) => {
                let samples = self.replies.close(segment, Outcome::Played, out);
                let samples = samples.filter(|_| self.router.finish(segment));
                out.events.extend(samples.map(|samples| Event::Received { segment, samples }));
            }
            Command::Mark { segment, first, marks } => self.replies.playout.mark(segment, first, marks),
            Command::Admit(segment) => self.replies.playout.admit(segment),
            Command::Retire(segment) => {
                self.replies.retire(segment, &mut out.events);
                let unfinished = self.router.retire(segment);
                self.cancel(unfinished, out);
            }
            Command::Interrupt => {
                self.replies.retire_all(&mut out.events);
                let unfinished = self.router.interrupt();
                self.cancel(unfinished, out);
            }
            Command::Hold(hold) => self.replies.hold = hold,
            Command::BargeIn(barge_in) => self.barge_in = barge_in,
            Command::PauseOnSpeech(false) => {
                (self.microphone.overlap, self.replies.playout.sent) = (None, None);
                self.replies.playout.resume();
            }
            Command::PauseOnSpeech(true) => {
                self.microphone.overlap.get_or_insert_default();
                self.replies.playout.sent.get_or_insert_default();
            }
            Command::SpeechJudged => self.microphone.judged(now),

            Command::Connect { epoch, dialect, request } => {
                self.drop_link(out);
                self.microphone.uplink.style = dialect.uplink;
                let resampler = (dialect.uplink_rate != RATE).then(|| {
                    Box::new(Resampler::new(RATE, dialect.uplink_rate).expect("callers check the rate"))
                });
                self.provider =
                    Some(Provider { link: Link::default(), epoch, dialect, listening: false, resampler });
                out.link.extend(request);
            }
            Command::Expect => self.router.expect(None),
            Command::CloseLink => {
                if let Some(link) = self.drop_link(out) {
                    link.close(&mut out.link);
                }
            }

            Command::Authenticate { .. }
            | Command::Resume
            | Command::Accept(_)
            | Command::Ignore(_)
            | Command::Stream { .. }
            | Command::Burst(_)
            | Command::Spurts { .. }
            | Command::Send(_) => self.command_device(now, command, out),

            Command::StartUplink
            | Command::StopUplink
            | Command::PauseUplink
            | Command::Tell(_)
            | Command::TellAfterAudio(_)
            | Command::Inject(_) => self.command_provider(now, command, out),
        }
    }

    fn command_device(&mut self, now: Micros, command: Command, out: &mut Output) {
        let Some(device) = &mut self.device else { return };
        match command {
            Command::Authenticate { up, down, turns, idle } => {
                device.inbound.authenticate(up, turns);
                if let Some((form, complexity)) = down {
                    device.outbound.use_opus(form, complexity);
                }
                device.idle = idle;
            }
            Command::Ignore(task) => device.inbound.ignore(task),
            Command::Resume => device.inbound.resume(),
            Command::Accept(task) => {
                device.inbound.accept(task);
                self.microphone.gate.realign();
            }
            Command::Spurts { header, complexity, opening, closing } => {
                device.inbound.authenticate(Codec::Opus, false);
                device.inbound.set_audio_header(header);
                device.outbound.use_opus(opus::Form::Bare, complexity);
                device.outbound.audio_header = header;
                let spurts = Spurts::new(now, opening, closing, &mut out.device);
                device.downlink = Downlink::Spurts(Box::new(spurts));
            }
            Command::Stream { .. } if matches!(device.downlink, Downlink::Spurts(_)) => {
                self.microphone.fill_tap(now);
            }
            Command::Burst(_) if matches!(device.downlink, Downlink::Spurts(_)) => {}
            Command::Stream { task, frame_ms } => {
                let frame_ms = device.outbound.fixed_frame_ms().unwrap_or(frame_ms);
                let (period, next_ms) = (u64::from(frame_ms), now / MS + 1);
                let first = (next_ms + (u64::from(self.phase) + period - next_ms % period) % period) * MS;
                device.outbound.begin(task);
                device.downlink = Downlink::Paced(Pacer::new(frame_ms, first));
                self.microphone.fill_tap(now);
            }
            Command::Burst(task) => {
                device.outbound.begin(task);
                device.downlink = Downlink::Burst { more: false };
            }
            Command::Send(packet) => match &mut device.downlink {
                Downlink::Spurts(spurts) => spurts.send(now, &packet, &mut out.device),
                _ => device.outbound.packet(&packet, &mut out.device),
            },
            _ => unreachable!("`command` sends only the device's commands here"),
        }
    }

    fn command_provider(&mut self, now: Micros, command: Command, out: &mut Output) {
        let Some(provider) = &mut self.provider else { return };
        let uplink = &mut self.microphone.uplink;
        match command {
            Command::StartUplink => {
                provider.listening = true;
                uplink.resume();
                uplink.fill_from(now + GAP);
            }
            Command::StopUplink => provider.listening = false,
            Command::PauseUplink => uplink.pause(),
            Command::Tell(message) => Link::write(&mut out.link, &provider.dialect, &message),
            Command::TellAfterAudio(text) => uplink.then(uplink::Item::Message(text)),
            Command::Inject(injection) => uplink.inject(now, *injection),
            _ => unreachable!("`command` sends only the provider's commands here"),
        }
    }

    fn cancel(&self, unfinished: bool, out: &mut Output) {
        if unfinished && let Some(provider) = &self.provider {
            Link::write(&mut out.link, &provider.dialect, &provider.dialect.cancel);
        }
    }
}
