//! What a device is sent: PCM and control frames in, bytes out.

use super::{Header, Transport};
use crate::frame::{self, Codec, Frame, TaskId, kind};
use crate::opus::{self, Encoder};
use crate::ws::{self, Opcode};
use crate::{BYTES_PER_MS, pacer};

const SILENCE: &[u8] = &[0; *pacer::FRAME_MS.end() as usize * BYTES_PER_MS];

/// A frame other than audio. It gets its sequence number when it goes out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    pub kind: u8,
    pub task: TaskId,
    pub payload: Vec<u8>,
}

pub struct Outbound {
    transport: Transport,
    pub audio_header: Header,
    /// The task id of reply audio, and the count of its AUDIO, TEXT and END frames.
    task: TaskId,
    seq: u16,
    opus: Option<Box<(Encoder, Vec<u8>)>>,
}

impl Outbound {
    pub fn new(transport: Transport) -> Self {
        Self { transport, audio_header: Header::None, task: [b'0'; 8], seq: 0, opus: None }
    }

    pub fn use_opus(&mut self, form: opus::Form, complexity: u8) {
        self.opus = Some(Box::new((Encoder::new(form, complexity), Vec::new())));
    }

    /// The one frame length that the codec allows, in ms, if it has one.
    pub fn fixed_frame_ms(&self) -> Option<u32> {
        self.opus.as_ref().map(|_| (opus::FRAME * 2 / BYTES_PER_MS) as u32)
    }

    /// Reply audio goes under `task` from now on, counting from zero.
    pub fn begin(&mut self, task: TaskId) {
        (self.task, self.seq) = (task, 0);
    }

    pub fn audio(&mut self, pcm: &[u8], out: &mut Vec<u8>) {
        let (framing, frame) = ((self.transport, self.audio_header), self.header(kind::AUDIO, self.task));
        match self.opus.as_deref_mut() {
            Some((encoder, payload)) => {
                let mut samples = [0; opus::FRAME];
                bytemuck::cast_slice_mut(&mut samples).copy_from_slice(pcm);
                payload.clear();
                encoder.encode(&samples, payload);
                write(framing, Frame { payload, ..frame }, out);
            }
            None => {
                write(framing, Frame { payload: &frame::repair(kind::AUDIO, Codec::Pcm, pcm), ..frame }, out)
            }
        }
    }

    pub fn silence(&mut self, bytes: usize, out: &mut Vec<u8>) {
        let (framing, frame) = ((self.transport, self.audio_header), self.header(kind::AUDIO, self.task));
        match self.opus.as_deref_mut() {
            Some((encoder, payload)) => {
                payload.clear();
                encoder.silence(payload);
                write(framing, Frame { payload, ..frame }, out);
            }
            None => write(framing, Frame { payload: &SILENCE[..bytes], ..frame }, out),
        }
    }

    /// No audio follows on from the last, so the encoder's memory can go.
    pub fn rest(&mut self) {
        if let Some((encoder, _)) = self.opus.as_deref_mut() {
            encoder.reset();
        }
    }

    pub fn packet(&mut self, packet: &Packet, out: &mut Vec<u8>) {
        if self.transport == Transport::Messages {
            return ws::write(out, Opcode::Text, None, &packet.payload);
        }
        let payload = &frame::repair(packet.kind, Codec::Pcm, &packet.payload);
        write(
            (self.transport, self.audio_header),
            Frame { payload, ..self.header(packet.kind, packet.task) },
            out,
        );
    }

    /// Tells the device, if the framing has a way to.
    pub fn error(&mut self, reason: &str, out: &mut Vec<u8>) {
        if self.transport == Transport::Messages {
            return;
        }
        let payload = format!("##ERROR:{reason}").into_bytes();
        self.packet(&Packet { kind: kind::STATUS, task: [b'0'; 8], payload }, out);
    }

    pub fn close(self, out: &mut Vec<u8>) {
        if self.transport != Transport::Tcp {
            ws::write(out, Opcode::Close, None, &1000u16.to_be_bytes());
        }
    }

    fn header(&mut self, kind: u8, task: TaskId) -> Frame<'static> {
        let mut seq = 0;
        if task == self.task && matches!(kind, kind::AUDIO | kind::TEXT | kind::END) {
            (seq, self.seq) = (self.seq, (self.seq + 1) % 10_000);
        }
        Frame { kind, task, seq, payload: &[] }
    }
}

fn write((transport, header): (Transport, Header), frame: Frame<'_>, out: &mut Vec<u8>) {
    match transport {
        Transport::Tcp => frame::write(out, frame),
        Transport::Messages => header.write(frame.payload, out),
        Transport::WebSocket => {
            let len = frame::OVERHEAD + frame.payload.len();
            ws::write_with(out, Opcode::Binary, None, len, |out| frame::write(out, frame));
        }
    }
}
