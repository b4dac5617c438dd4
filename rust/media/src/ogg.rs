//! Mono Opus packets into an Ogg stream (RFC 7845).

use ogg::{PacketWriteEndInfo, PacketWriter};
use talkover_core::RATE;
use talkover_core::opus::LOOKAHEAD;

use crate::Result;
use crate::packets::{CLOCK, ticks};

const TICKS_PER_SAMPLE: u64 = (CLOCK / RATE) as u64;
const PRE_SKIP: u64 = LOOKAHEAD as u64 * TICKS_PER_SAMPLE;

/// Wraps the packets of [`talkover_core::opus::Encoder`]. The last page marks where the sound ends,
/// so the newest packet waits for the next.
pub struct OggWriter {
    pages: PacketWriter<'static, Vec<u8>>,
    serial: u32,
    held: Option<Vec<u8>>,
    ticks: u64,
}

impl Default for OggWriter {
    fn default() -> Self {
        let pages = PacketWriter::new(Vec::new());
        let mut writer = Self { pages, serial: fastrand::u32(..), held: None, ticks: 0 };
        // Version 1 and one channel; at the end, no gain and channel mapping 0.
        let head = [&b"OpusHead\x01\x01"[..], &(PRE_SKIP as u16).to_le_bytes(), &RATE.to_le_bytes(), &[0; 3]];
        writer.put(head.concat(), PacketWriteEndInfo::EndPage, 0);
        writer.put(b"OpusTags\x08\0\0\0talkover\0\0\0\0".to_vec(), PacketWriteEndInfo::EndPage, 0);
        writer
    }
}

impl OggWriter {
    /// The pages that `packets` complete. With `samples`, the length of all the sound, the stream ends.
    pub fn write(&mut self, packets: Vec<Vec<u8>>, samples: Option<u64>) -> Result<Vec<u8>> {
        let mut packets = packets.into_iter().peekable();
        while let Some(packet) = packets.next() {
            let duration = ticks(&packet)?;
            if let Some(previous) = self.held.replace(packet) {
                let more = packets.peek().is_some();
                let end = if more { PacketWriteEndInfo::NormalPacket } else { PacketWriteEndInfo::EndPage };
                self.put(previous, end, self.ticks);
            }
            self.ticks += duration;
        }
        if let Some(samples) = samples
            && let Some(last) = self.held.take()
        {
            self.put(
                last,
                PacketWriteEndInfo::EndStream,
                self.ticks.min(PRE_SKIP + samples * TICKS_PER_SAMPLE),
            );
        }
        Ok(std::mem::take(self.pages.inner_mut()))
    }

    fn put(&mut self, packet: Vec<u8>, end: PacketWriteEndInfo, position: u64) {
        self.pages.write_packet(packet, self.serial, end, position).expect("a Vec takes any write");
    }
}
