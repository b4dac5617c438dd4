//! A whole call, in each framing, given any bytes from both sides and commands at any moment.
//!
//! It must not panic, must come to rest after each step, and must write the device only whole frames.
#![no_main]

use std::sync::Arc;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use talkover_core::call::{Call, Command, Output};
use talkover_core::device::{Header, Transport};
use talkover_core::frame::{self, Codec, Direction, Flow, Frame, Parser};
use talkover_core::mic::Gate;
use talkover_core::provider::{Framing, envelope, protobuf};
use talkover_core::ws::{self, Opcode};
use talkover_core::{MS, Micros, opus};

const TASKS: [frame::TaskId; 2] = [*b"duplex00", *b"turn0001"];
/// Polls at one moment, past which a shard would be spinning.
const MAX_POLLS: usize = 10_000;

fn command(input: &mut Unstructured<'_>, framing: Framing) -> Result<Command> {
    let (segment, task) = (input.int_in_range(0..=4)?, *input.choose(&TASKS)?);
    Ok(match input.int_in_range(0..=16)? {
        0 => Command::Resume,
        1 => Command::Accept(Some(task)),
        2 => Command::Ignore(task),
        3 => Command::Gate(*input.choose(&[Gate::Closed, Gate::Open, Gate::Utterance(100), Gate::Speech])?),
        4 => Command::Stream { task, frame_ms: input.int_in_range(20..=100)? },
        5 => Command::Burst(task),
        6 => Command::Admit(segment),
        7 => Command::Retire(segment),
        8 => Command::Close(segment),
        9 => Command::Interrupt,
        10 => Command::Hold(input.arbitrary()?),
        11 => Command::Expect,
        12 => Command::StartUplink,
        13 => Command::PauseUplink,
        14 => Command::Discard,
        15 => Command::Tap,
        _ => connect(framing),
    })
}

fn connect(framing: Framing) -> Command {
    Command::Connect { epoch: 1, dialect: Arc::new(talkover_fuzz::dialect(framing)), request: Vec::new() }
}

/// Anything at all, or any payload in a proper frame.
fn from_device(input: &mut Unstructured<'_>, transport: Transport, payload: &[u8]) -> Result<Vec<u8>> {
    let (mut framed, mut wire) = (Vec::new(), Vec::new());
    match input.int_in_range(0..=11)? {
        11 => return Ok(payload.to_vec()),
        _ if transport == Transport::Messages => framed.extend(payload),
        kind => frame::write(&mut framed, Frame { kind, task: *input.choose(&TASKS)?, seq: 0, payload }),
    }
    if transport == Transport::Tcp {
        return Ok(framed);
    }
    let opcode = *input.choose(&[Opcode::Binary, Opcode::Text, Opcode::Ping, Opcode::Pong])?;
    ws::write(&mut wire, opcode, Some([1, 2, 3, 4]), &framed);
    Ok(wire)
}

/// Anything at all, any message, or a known event with any payload.
fn from_provider(input: &mut Unstructured<'_>, framing: Framing, payload: &[u8]) -> Result<Vec<u8>> {
    let (mut message, mut wire) = (Vec::new(), Vec::new());
    let (event, id) = (input.int_in_range(0..=10u8)?, input.choose(&["", "a", "b"])?);
    match framing {
        _ if event == 10 => return Ok(payload.to_vec()),
        _ if event == 9 => message.extend(payload),
        Framing::Json => {
            let (audio, other) = ("QUJD".repeat(payload.len() * 8), input.choose(&["", "q", "r"])?);
            message.extend(
                format!(r#"{{"type":"{event}","id":"{id}","item":"{other}","delta":"{audio}"}}"#).bytes(),
            );
        }
        Framing::Envelope => {
            let (kind, event) = (*input.choose(&[envelope::SERVER_AUDIO, 9])?, Some(event.into()));
            envelope::Frame { kind, event, payload: payload.into(), ..Default::default() }
                .write(&mut message);
        }
        Framing::Protobuf => {
            protobuf::write(2, protobuf::Value::Varint(event.into()), &mut message);
            protobuf::write(3, protobuf::Value::Bytes(payload), &mut message);
        }
    }
    ws::write(
        &mut wire,
        if framing == Framing::Json { Opcode::Text } else { Opcode::Binary },
        None,
        &message,
    );
    Ok(wire)
}

fn wait(call: &mut Call, now: &mut Micros, until: Micros, out: &mut Output) {
    let mut polls = 0;
    loop {
        call.poll(*now, out);
        polls = match call.deadline() {
            due if due > until => return *now = until,
            due if due <= *now => polls + 1,
            due => {
                *now = due;
                0
            }
        };
        assert!(polls < MAX_POLLS, "the call never rests");
    }
}

fn run(input: &mut Unstructured<'_>) -> Result<()> {
    let transport = *input.choose(&[Transport::Tcp, Transport::WebSocket, Transport::Messages])?;
    let framing = *input.choose(&[Framing::Json, Framing::Envelope, Framing::Protobuf])?;
    let codec = if input.ratio(1, 4)? { Codec::Opus } else { Codec::Pcm };
    let (mut call, mut now, out) = (Call::new(0, Some(transport), 0), 0, &mut Output::default());
    let down = (codec == Codec::Opus).then_some((opus::Form::BigEndian, 0));
    let greeting = if transport == Transport::Messages {
        let header = *input.choose(&[Header::None, Header::Long, Header::Short])?;
        Command::Spurts { header, complexity: 0, opening: b"start".into(), closing: b"stop".into() }
    } else {
        Command::Authenticate { up: codec, down, turns: input.arbitrary()?, idle: 60_000 * MS }
    };
    for command in [greeting, connect(framing), Command::StartUplink, Command::Gate(Gate::Open)] {
        call.command(now, command, out);
    }
    call.from_link(now, &mut b"HTTP/1.1 101 OK\r\n\r\n".to_owned(), out);
    while !input.is_empty() {
        let size = input.int_in_range(0..=255)?.min(input.len());
        let mut until = now;
        match input.int_in_range(0..=4)? {
            0 if call.wants_device_input() => {
                let payload = input.bytes(size.min(input.len()))?;
                call.from_device(now, &mut from_device(input, transport, payload)?, out);
            }
            1 => {
                let payload = input.bytes(size.min(input.len()))?;
                call.from_link(now, &mut from_provider(input, framing, payload)?, out);
            }
            2 => call.command(now, command(input, framing)?, out),
            3 => (call.blocked.device, call.blocked.link) = input.arbitrary()?,
            _ => until += size as u64 * MS,
        }
        wait(&mut call, &mut now, until, out);
    }
    if transport == Transport::Tcp {
        let mut parser = Parser::new(Direction::Down, codec, 1 << 20);
        parser.feed(&out.device, |_| Flow::Next).unwrap();
        assert_eq!((parser.discarded(), parser.held()), (0, 0));
    } else {
        ws::Reader::new(false, 1 << 20).feed(&mut out.device, |_, _| {}).unwrap();
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let _ = run(&mut Unstructured::new(data));
});
