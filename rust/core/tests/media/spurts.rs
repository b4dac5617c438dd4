//! Message framing and the downlink in spurts, against a player with a queue of 20 packets.

use std::collections::VecDeque;

use talkover_core::call::{Call, Command, Event, Output};
use talkover_core::device::{Header, Packet, Transport, cue};
use talkover_core::mic::Gate;
use talkover_core::opus::{Decoder, Encoder, FRAME, Form, LOOKAHEAD};
use talkover_core::overlap::Step;
use talkover_core::ws::{self, Opcode};
use talkover_core::{MS, NEVER};

use crate::overlap::speech;

/// A device behind a link that takes any number of bytes. Times are in ms.
#[derive(Default)]
struct Player {
    now: u64,
    latency: u64,
    stall: std::ops::Range<u64>,
    deaf_to_pings: bool,
    header: Header,
    link: VecDeque<(u64, Vec<u8>)>,
    /// It takes audio from then on.
    speaking: Option<u64>,
    queue: VecDeque<Vec<u8>>,
    busy_until: u64,
    played: Vec<Vec<u8>>,
    dropped: usize,
    gaps: usize,
    cues: Vec<String>,
    stopped_early: bool,
    out: Output,
}

fn masked(opcode: Opcode, payload: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    ws::write(&mut bytes, opcode, Some([1, 2, 3, 4]), payload);
    bytes
}

fn sweep(ms: usize) -> Vec<i16> {
    (0..ms * 16).map(|n| ((n as f64 * (0.1 + n as f64 * 2e-7)).sin() * 8000.0) as i16 | 1).collect()
}

impl Player {
    fn dial(&mut self) -> Call {
        let mut call = Call::new(0, Some(Transport::Messages), 0);
        let (opening, closing) = ("start".into(), "stop".into());
        self.tell(&mut call, Command::Spurts { header: self.header, complexity: 0, opening, closing });
        call
    }

    fn tell(&mut self, call: &mut Call, command: Command) {
        call.command(self.now * MS, command, &mut self.out);
        call.poll(self.now * MS, &mut self.out);
    }

    fn reply(&mut self, call: &mut Call, segment: u32, pcm: &[i16]) {
        let end = Packet { kind: cue::CLOSE, task: [0; 8], payload: Vec::new() };
        self.tell(call, Command::Open(segment));
        self.tell(call, Command::Mark { segment, first: 0, marks: vec![(u64::MAX, end)] });
        self.tell(call, Command::Play { segment, rate: 16_000, pcm: bytemuck::cast_slice(pcm).to_vec() });
        self.tell(call, Command::Close(segment));
    }

    fn run(&mut self, call: &mut Call, ms: u64) {
        for _ in 0..ms {
            if call.deadline() <= self.now * MS {
                call.poll(self.now * MS, &mut self.out);
                assert!(call.deadline() > self.now * MS, "a poll must clear what is due");
            }
            self.link.push_back((self.now + self.latency, std::mem::take(&mut self.out.device)));
            while !self.stall.contains(&self.now) && self.link.front().is_some_and(|(at, _)| *at <= self.now)
            {
                let mut bytes = self.link.pop_front().unwrap().1;
                let mut reader = ws::Reader::new(false, 1 << 16);
                reader.feed(&mut bytes, |opcode, payload| self.take(call, opcode, payload)).unwrap();
            }
            if self.now >= self.busy_until
                && let Some(packet) = self.queue.pop_front()
            {
                self.gaps += usize::from(self.now > self.busy_until && !self.played.is_empty());
                self.busy_until = self.now + 60;
                self.played.push(packet);
            }
            self.now += 1;
        }
    }

    fn take(&mut self, call: &mut Call, opcode: Opcode, payload: &[u8]) {
        match opcode {
            Opcode::Ping if self.deaf_to_pings => {}
            Opcode::Ping => {
                call.from_device(self.now * MS, &mut masked(Opcode::Pong, payload), &mut self.out);
                call.poll(self.now * MS, &mut self.out);
            }
            Opcode::Text => {
                self.cues.push(String::from_utf8(payload.to_vec()).unwrap());
                self.speaking = (payload == b"start").then_some(self.now + 60);
                self.stopped_early |= self.now < self.busy_until || !self.queue.is_empty();
            }
            _ if self.queue.len() < 20 && self.speaking.is_some_and(|from| self.now >= from) => {
                self.queue.push_back(self.header.read(payload).unwrap().to_vec());
            }
            _ => self.dropped += 1,
        }
    }
}

/// A player whose microphone is open, and hears it 15 dB down.
struct Room {
    player: Player,
    call: Call,
    /// In samples, as `speaker` is.
    delay: usize,
    speaker: Vec<i16>,
    decoded: usize,
    codec: (Encoder, Decoder),
}

impl Room {
    fn playing(reply: &[i16], delay_ms: usize, latency: u64) -> Self {
        let mut player = Player { latency, ..Player::default() };
        let mut call = player.dial();
        player.tell(&mut call, Command::PauseOnSpeech(true));
        player.tell(&mut call, Command::Tap);
        player.tell(&mut call, Command::Gate(Gate::Open));
        let mut codec = (Encoder::new(Form::Bare, 0), Decoder::new());
        codec.1.expect(Form::Bare);
        let mut room = Self { player, call, delay: delay_ms * 16, speaker: Vec::new(), decoded: 0, codec };
        room.say(&[0; 3 * FRAME]);
        room.player.reply(&mut room.call, 1, reply);
        room
    }

    fn say(&mut self, near: &[i16]) {
        for piece in near.as_chunks::<FRAME>().0 {
            let from = self.player.now as usize * 16;
            for _ in 0..60 {
                self.player.run(&mut self.call, 1);
                if let Some(packet) = self.player.played.get(self.decoded) {
                    self.speaker.resize((self.player.now as usize - 1) * 16, 0);
                    self.codec.1.decode(packet, &mut self.speaker);
                    self.decoded += 1;
                }
            }
            let echo = |n: usize| self.speaker.get(n.checked_sub(self.delay)?);
            let pcm = std::array::from_fn(|n| piece[n] + echo(from + n).map_or(0, |x| x / 45 * 8));
            let mut packet = Vec::new();
            self.codec.0.encode(&pcm, &mut packet);
            let (now, out) = (self.player.now * MS, &mut self.player.out);
            self.call.from_device(now, &mut masked(Opcode::Binary, &packet), out);
            self.call.poll(now, out);
        }
    }

    fn steps(&self) -> Vec<Step> {
        crate::overlap::steps(&self.player.out.events)
    }
}

#[test]
fn echo_never_pauses_a_spurt_and_a_voice_over_it_pauses_it_without_loss() {
    let (mut wrong, mut delays) = (Vec::new(), Vec::new());
    for [reply, user] in [["capital", "interrupt"], ["interrupt", "capital"]] {
        for (delay_ms, latency) in (50..=300).step_by(50).flat_map(|ms| [(ms, 2), (ms, 40)]) {
            let mut room = Room::playing(&speech(reply, 3990), delay_ms, latency);
            room.say(&[0; 30 * FRAME]);
            let (by_echo, onset) = (room.steps(), room.player.now);
            room.say(&speech(user, 960).iter().map(|x| x / 2).collect::<Vec<_>>());
            room.say(&[0; 4 * FRAME]);
            // The last packet holds only the fade.
            delays.push(room.player.busy_until as i64 - 60 - onset as i64);
            room.say(&[0; 60 * FRAME]);
            let Player { played, dropped, cues, stopped_early, .. } = &room.player;
            let seen = (by_echo, room.steps(), played.len(), *dropped, cues.len(), *stopped_early);
            if seen != (vec![], vec![Step::Pause, Step::Resume], 67 + 1, 0, 2, false) {
                wrong.push((reply, delay_ms, latency, seen));
            }
        }
    }
    delays.sort_unstable();
    assert_eq!(wrong, []);
    assert!(delays[delays.len() / 2] <= 400, "{delays:?}");
}

fn packets(pcm: &[i16]) -> Vec<Vec<u8>> {
    let mut encoder = Encoder::new(Form::Bare, 0);
    let mut padded = pcm.to_vec();
    padded.resize((pcm.len() + LOOKAHEAD).next_multiple_of(FRAME), 0);
    let encode = |frame| {
        let mut packet = Vec::new();
        encoder.encode(frame, &mut packet);
        packet
    };
    padded.as_chunks().0.iter().map(encode).collect()
}

#[test]
fn f6_thirty_seconds_at_once_survive_a_stall_of_two() {
    let pcm = sweep(30_000 - 10);
    let mut player = Player { stall: 15_000..17_000, latency: 5, ..Player::default() };
    let mut call = player.dial();
    player.reply(&mut call, 1, &pcm);
    player.run(&mut call, 34_000);
    assert_eq!((player.played.len(), player.dropped, player.gaps), (500, 0, 1));
    assert!(player.played == packets(&pcm));
    assert_eq!((player.cues, player.stopped_early), (vec!["start".into(), "stop".into()], false));
}

#[test]
fn f6_no_stall_at_any_moment_loses_a_packet_or_the_tail() {
    let (pcm, mut rng) = (sweep(2400), fastrand::Rng::with_seed(6));
    for _ in 0..60 {
        let from = rng.u64(1000..3700);
        let (stall, latency) = (from..from + rng.u64(400..3000), rng.u64(0..300));
        let mut player = Player { stall: stall.clone(), latency, ..Player::default() };
        let mut call = player.dial();
        player.run(&mut call, 1000);
        player.reply(&mut call, 1, &pcm);
        player.run(&mut call, 9000);
        let seen = (player.played.len(), player.dropped, player.cues.len(), player.stopped_early);
        assert_eq!(seen, (41, 0, 2, false), "{stall:?} at {latency} ms");
    }
}

#[test]
fn f7_the_last_packet_is_padded_and_heard_before_the_stop() {
    let pcm = sweep(1010);
    for (header, latency, deaf_to_pings) in
        [(Header::None, 0, false), (Header::Long, 500, false), (Header::Short, 20, true)]
    {
        let mut player = Player { header, latency, deaf_to_pings, ..Player::default() };
        let mut call = player.dial();
        player.reply(&mut call, 1, &pcm);
        player.run(&mut call, 3000);
        assert_eq!((player.played.len(), player.gaps, player.cues.len()), (17, 0, 2));
        assert!(player.played == packets(&pcm) && !player.stopped_early);
        assert_eq!(call.deadline(), NEVER, "an idle call costs nothing");
    }
}

#[test]
fn a_cut_stops_at_once_and_leaves_only_the_lead() {
    let mut player = Player::default();
    let mut call = player.dial();
    player.reply(&mut call, 1, &sweep(5000));
    player.run(&mut call, 1000);
    player.tell(&mut call, Command::Interrupt);
    player.tell(&mut call, Command::Send(Packet { kind: cue::CUT, task: [0; 8], payload: Vec::new() }));
    player.run(&mut call, 1);
    assert_eq!(player.cues, ["start", "stop"]);
    player.run(&mut call, 1000);
    assert!(player.busy_until <= 1000 + 240 && player.dropped == 0);
}

#[test]
fn audio_behind_a_text_message_waits_for_the_session_however_it_is_cut() {
    let (packets, mut rng) = (packets(&sweep(1500)), fastrand::Rng::with_seed(1));
    let (mut decoder, mut expected) = (Decoder::new(), Vec::new());
    decoder.expect(Form::Bare);
    packets.iter().for_each(|packet| decoder.decode(packet, &mut expected));
    for header in [Header::None, Header::Long, Header::Short] {
        let mut player = Player { header, ..Player::default() };
        let mut call = player.dial();
        player.tell(&mut call, Command::Tap);
        let mut bytes = masked(Opcode::Text, b"listen");
        for packet in &packets {
            let mut message = Vec::new();
            header.write(packet, &mut message);
            let add = |opcode, payload: &[u8]| bytes.extend(masked(opcode, payload));
            ws::Reader::new(false, 1 << 16).feed(&mut message, add).unwrap();
        }
        for piece in crate::pieces(&mut rng, &bytes, 700) {
            call.from_device(0, &mut piece.to_vec(), &mut player.out);
        }
        assert!(matches!(&player.out.events[..], [Event::Frame { payload, .. }] if payload == b"listen"));
        player.tell(&mut call, Command::Gate(Gate::Open));
        player.tell(&mut call, Command::Resume);
        player.run(&mut call, 5);
        let Some(Event::Mic(heard)) = player.out.events.last() else { panic!("no audio came") };
        assert!(heard == bytemuck::cast_slice::<_, u8>(&expected));
    }
}

#[test]
fn a_header_that_claims_too_much_gives_no_packet() {
    assert_eq!(Header::Short.read(&[0, 0, 0, 2, 7]), None);
    assert_eq!(Header::Short.read(&[0, 0, 0, 1, 7, 8]), Some(&[7][..]));
    assert_eq!(Header::Long.read(&[255; 40]), None);
    assert_eq!(Header::Long.read(&[0; 15]), None);
}
