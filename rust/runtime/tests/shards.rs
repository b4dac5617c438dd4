//! What only real sockets and threads can show. The Python tests drive the rest.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use talkover_core::call::{Command, Event};
use talkover_core::device::{Packet, Transport};
use talkover_core::frame::kind;
use talkover_runtime::{Device, Handle, Runtime};

const TASK: [u8; 8] = *b"duplex00";

fn call(runtime: &Runtime) -> (Handle, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let device = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    device.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    let stream = listener.accept().unwrap().0;
    (runtime.open(Some(Device { stream, transport: Transport::Tcp, greeting: Vec::new() })), device)
}

fn closed(runtime: &Runtime) -> (u64, String) {
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(30) {
        for (id, event) in runtime.take_events() {
            if let Event::DeviceClosed { reason, .. } = event {
                return (id, reason);
            }
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    panic!("no call was closed");
}

#[test]
fn a_panic_ends_one_call() {
    let runtime = Runtime::start(1).unwrap();
    let ((doomed, mut first), (healthy, mut second)) = (call(&runtime), call(&runtime));
    doomed.command(Command::Stream { task: TASK, frame_ms: 0 });
    healthy.command(Command::Stream { task: TASK, frame_ms: 20 });
    assert_eq!(closed(&runtime), (doomed.id, "internal error".into()));
    assert_eq!(first.read(&mut [0]).unwrap(), 0);
    second.read_exact(&mut [0; 5 * 665]).unwrap();
}

#[test]
fn what_was_sent_before_a_release_arrives_whole() {
    let runtime = Runtime::start(1).unwrap();
    let (handle, mut device) = call(&runtime);
    handle.command(Command::Send(Packet { kind: kind::TEXT, task: TASK, payload: vec![b'x'; 4 << 20] }));
    drop(handle);
    assert_eq!(device.read_to_end(&mut Vec::new()).unwrap(), (4 << 20) + 25);
}

#[test]
fn a_device_that_stops_reading_is_closed() {
    let runtime = Runtime::start(1).unwrap();
    let (handle, _device) = call(&runtime);
    handle.command(Command::Send(Packet { kind: kind::TEXT, task: TASK, payload: vec![b'x'; 7 << 20] }));
    assert_eq!(closed(&runtime), (handle.id, "stopped reading".into()));
}
