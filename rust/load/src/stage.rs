//! The devices and the provider's connections, joined to their sockets and to each other.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, ErrorKind};
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection};
use serde_json::{Value, json};
use talkover_core::frame::Codec;

use crate::Ns;
use crate::device::{Device, Scratch, Sound};
use crate::plan::Plan;
use crate::player::Expected;
use crate::provider::{Connection, Voice};
use crate::script::{Script, Step};
use crate::socket::{Clock, Inbox, Socket};
use crate::speech::{self, Recording};
use crate::tally::Tally;
use crate::uplink::{self, Uplink};

/// Device `n` has token `2n`, and provider connection `n` has `2n + 1`.
const LISTENER: Token = Token(usize::MAX);
/// Sockets served between looks at the clock: about 1 ms of work.
const EVENTS: usize = 256;

struct Call {
    device: Device,
    connection: Option<usize>,
}

pub struct Stage<'a> {
    pub clock: Clock,
    pub tally: Tally,
    plan: &'a Plan,
    calls: Vec<Call>,
    /// `None` where the server has closed one.
    connections: Vec<Option<Connection>>,
    scripts: Vec<Script>,
    agenda: BinaryHeap<Reverse<(Ns, usize)>>,
    voice: Voice,
    expected: Expected,
    speech: Option<Vec<i16>>,
    recording: Option<Recording>,
    listener: Option<TcpListener>,
    tls: Option<Arc<ServerConfig>>,
    poll: Poll,
    events: Option<Events>,
    inbox: Inbox,
    scratch: Scratch,
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, which a loopback stand-in does not need"
)]
fn tls_config(identity: &Path) -> Result<Arc<ServerConfig>, Box<dyn std::error::Error + Send + Sync>> {
    let (certificate, key) =
        (CertificateDer::from_pem_file(identity)?, PrivateKeyDer::from_pem_file(identity)?);
    let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    Ok(builder
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?
        .into())
}

impl<'a> Stage<'a> {
    pub fn new(plan: &'a Plan) -> io::Result<Self> {
        let poll = Poll::new()?;
        let (mut listener, mut tls, mut reply_ms, mut ragged) = (None, None, 0, false);
        if let Some(provider) = &plan.provider {
            // SAFETY: the plan's author keeps this descriptor open during the run.
            let owned = unsafe { BorrowedFd::borrow_raw(provider.listener) }.try_clone_to_owned()?;
            let socket = std::net::TcpListener::from(owned);
            socket.set_nonblocking(true)?;
            poll.registry().register(
                listener.insert(TcpListener::from_std(socket)),
                LISTENER,
                Interest::READABLE,
            )?;
            tls = provider.identity.as_deref().map(tls_config).transpose().map_err(io::Error::other)?;
            (reply_ms, ragged) = (provider.reply_ms, provider.ragged);
        }
        let speech = plan.speech.as_ref().map(|speech| base64_simd::STANDARD.decode_to_vec(speech));
        let speech: Option<Vec<i16>> = (speech.transpose().map_err(io::Error::other)?)
            .map(|bytes| bytes.as_chunks().0.iter().copied().map(i16::from_le_bytes).collect());
        let (reply, expected) = speech::reply(speech.as_deref(), reply_ms);
        Ok(Self {
            tally: Tally::default(),
            plan,
            calls: Vec::new(),
            connections: Vec::new(),
            scripts: Vec::new(),
            agenda: BinaryHeap::new(),
            voice: Voice::new(&reply, ragged),
            expected,
            recording: speech.as_deref().filter(|_| plan.opus).map(Recording::new),
            speech,
            listener,
            tls,
            poll,
            events: None,
            inbox: Inbox::new(),
            scratch: Scratch::default(),
            clock: Clock::start(),
        })
    }

    pub fn dialled(&self) -> usize {
        self.calls.len()
    }

    pub fn dial(&mut self) -> io::Result<()> {
        let (plan, index) = (self.plan, self.calls.len());
        let socket =
            Socket::new(TcpStream::connect(plan.server)?, None, self.poll.registry(), Token(2 * index))?;
        let mut device = Device::new(
            socket,
            &plan.tokens[index % plan.tokens.len()],
            if self.recording.is_some() { Codec::Opus } else { Codec::Pcm },
            Uplink::new(plan.uplink_frame_ms),
            (index < plan.calls).then_some(self.expected),
        );
        device.greet(plan.websocket.as_ref(), self.clock.now(), &mut self.scratch);
        self.calls.push(Call { device, connection: None });
        Ok(())
    }

    /// Sends a call's uplink frame that was due at `due`, if its gate is open.
    pub fn speak(&mut self, index: usize, due: Ns) {
        let Some(call) = self.calls.get_mut(index).filter(|call| call.device.session.gated) else { return };
        let now = self.clock.now();
        self.tally.lag.add(due, now - due);
        let asking = || self.scripts.get(index).is_some_and(Script::is_asking);
        let sound = match (&self.recording, &self.speech) {
            (Some(recording), _) => Sound::Recording(&recording.payloads),
            (None, Some(speech)) => Sound::Room(asking().then_some(speech)),
            (None, None) => Sound::Markers,
        };
        call.device.speak(index, sound, now, &mut self.scratch);
    }

    pub fn start_scripts(&mut self, now: Ns) {
        let Some(provider) = &self.plan.provider else { return };
        for index in 0..self.plan.calls {
            let script = Script::new(index, self.plan.calls, provider.reply_ms, provider.ragged, now);
            if script.step != Step::Ask(0) {
                self.act(index, &Step::Ask(0), 0);
            }
            self.agenda.push(Reverse((script.due(), index)));
            self.scripts.push(script);
        }
    }

    /// Takes every step of the scripts that is due.
    pub fn perform(&mut self, now: Ns) {
        while let Some(&Reverse((due, index))) = self.agenda.peek()
            && due <= now
        {
            self.agenda.pop();
            let Script { step, cycle, .. } = &self.scripts[index];
            match (step.clone(), &mut self.calls[index].device.session.player) {
                (Step::Verdict, Some(player)) => player.judge(due, &mut self.tally),
                (step, _) => self.act(index, &step, *cycle),
            }
            self.scripts[index].advance();
            self.agenda.push(Reverse((self.scripts[index].due(), index)));
        }
    }

    fn act(&mut self, index: usize, step: &Step, cycle: usize) {
        let call = &mut self.calls[index];
        let connection = call.connection.and_then(|connection| self.connections[connection].as_mut());
        let (Some(connection), Some(player)) = (connection, &mut call.device.session.player) else { return };
        if *step == Step::Interrupt(0) {
            player.reply.barge_in = Some(self.clock.now());
        }
        self.voice.perform(&mut connection.socket, step, cycle, || {
            player.reply.first_delta = Some(self.clock.now())
        });
    }

    /// Serves the sockets that are ready, without waiting. Returns whether more may be.
    pub fn poll(&mut self) -> io::Result<bool> {
        let mut events = self.events.take().unwrap_or_else(|| Events::with_capacity(EVENTS));
        match self.poll.poll(&mut events, Some(Duration::ZERO)) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Ok(true),
            other => other?,
        }
        for event in &events {
            let Token(token) = event.token();
            let (index, closing) = (token / 2, event.is_read_closed());
            let readable = event.is_readable() || event.is_error() || closing;
            if event.token() == LISTENER {
                self.accept()?;
            } else if token % 2 == 0 {
                if let Err(why) = self.serve_device(index, readable, closing) {
                    self.calls[index].device.socket = None;
                    self.tally.drop_call(format!("a device's connection ended: {why}"));
                }
            } else if let Err(why) = self.serve_provider(index, readable, closing)
                && self.connections[index].take().is_some_and(|connection| connection.call.is_some())
            {
                self.tally.drop_call(format!("a provider connection ended: {why}"));
            }
        }
        Ok(self.events.insert(events).iter().count() == EVENTS)
    }

    fn accept(&mut self) -> io::Result<()> {
        while let Some(listener) = &self.listener {
            let stream = match listener.accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                accepted => accepted?.0,
            };
            let tls = self.tls.clone().map(ServerConnection::new).transpose().map_err(io::Error::other)?;
            let token = Token(2 * self.connections.len() + 1);
            self.connections.push(Some(Connection::new(Socket::new(
                stream,
                tls,
                self.poll.registry(),
                token,
            )?)));
        }
        Ok(())
    }

    /// Events are edge-triggered: one read drains a socket, unless it filled the inbox or the end follows.
    fn serve_device(&mut self, index: usize, mut readable: bool, closing: bool) -> io::Result<()> {
        let device = &mut self.calls[index].device;
        device.socket.iter_mut().for_each(Socket::flush);
        while readable
            && let Some(socket) = &mut device.socket
            && let Some(arrival) = socket.read(&mut self.inbox, self.clock)?
        {
            let now = self.clock.now();
            self.tally.lag.add(arrival.at, now - arrival.at);
            readable = arrival.more || closing;
            device.feed(arrival, now, &mut self.scratch, &mut self.tally).map_err(io::Error::other)?;
        }
        if let Some(named) = device.session.introduced.take()
            && let Some(Some(connection)) = self.connections.get_mut(named)
        {
            let call = &mut self.calls[index];
            (connection.call, call.connection) = (Some(index), Some(named));
            self.tally.paired += 1;
            call.device.uplink.arrived(connection.unclaimed, None, self.clock.now(), &mut self.tally);
        }
        Ok(())
    }

    fn serve_provider(&mut self, index: usize, mut readable: bool, closing: bool) -> io::Result<()> {
        let Some(connection) = &mut self.connections[index] else { return Ok(()) };
        connection.socket.flush();
        while readable && let Some(arrival) = connection.socket.read(&mut self.inbox, self.clock)? {
            let at = arrival.at;
            self.tally.lag.add(at, self.clock.now() - at);
            readable = arrival.more || closing;
            let (mut owner, mut unclaimed) = (connection.call, connection.unclaimed);
            let on_audio = |base64: &[u8], tally: &mut Tally| match (&self.speech, owner) {
                (Some(_), None) => unclaimed += uplink::decoded_len(base64),
                (Some(_), Some(call)) => {
                    self.calls[call].device.uplink.arrived(uplink::decoded_len(base64), None, at, tally);
                }
                (None, _) => uplink::read_markers(base64, |length, place| {
                    if let (None, Some(place)) = (owner, place)
                        && let Some(Call { connection: free @ None, .. }) = self.calls.get_mut(place.call)
                    {
                        (owner, *free) = (Some(place.call), Some(index));
                        tally.paired += 1;
                    }
                    if place.is_some_and(|place| owner != Some(place.call)) {
                        tally.error("a call's audio came over another connection than its own");
                    } else if let Some(call) = owner {
                        self.calls[call].device.uplink.arrived(length, place, at, tally);
                    }
                }),
            };
            connection
                .feed(arrival.bytes, &mut self.voice, &mut self.tally, on_audio)
                .map_err(io::Error::other)?;
            if connection.unclaimed == 0 && unclaimed > 0 {
                self.voice.introduce(&mut connection.socket, index);
            }
            (connection.call, connection.unclaimed) = (owner, unclaimed);
        }
        Ok(())
    }

    pub fn results(&mut self) -> Value {
        let players = self.calls.iter_mut().filter_map(|call| call.device.session.player.as_mut());
        players.for_each(|player| player.close_stretch(&mut self.tally));
        let mut results = self.tally.report(self.plan.calls);
        let lost = || self.calls.iter().map(|call| call.device.uplink.bytes_lost()).sum::<i64>();
        results["uplink_bytes_lost"] = json!(self.listener.is_some().then(lost));
        if let Some(recording) = &self.recording {
            let spoken = self.tally.rate(self.tally.reply_samples, self.plan.calls);
            results["libopus_ms_per_call_second"] =
                json!(recording.decode_ms_per_second + spoken * recording.encode_ms_per_second);
        }
        results
    }
}
