//! Decoding of a stream that arrives in chunks.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;

use symphonia::core::io::ReadOnlySource;

use crate::packets::Opus;
use crate::pcm::{Mono, Pcm, Sample};
use crate::{Error, Reader, Result};

/// Chunks in, mono PCM16 out. After [`Self::finish`] the next chunk starts a new stream.
pub struct Decoder {
    kind: Kind,
    rate: u32,
}

enum Kind {
    Pcm(Pcm),
    Opus(Opus, Mono),
    Container(Option<Worker>),
}

impl Decoder {
    /// For interleaved PCM16, cut anywhere.
    pub fn pcm(channels: usize, from: u32, rate: u32) -> Result<Self> {
        Ok(Self { kind: Kind::Pcm(Pcm::new(Sample::I16, channels, from, rate)?), rate })
    }

    /// For one bare Opus packet in each chunk.
    pub fn opus(rate: u32) -> Result<Self> {
        let opus = Opus::new(rate);
        let mono = Mono::new(opus.rate, rate)?;
        Ok(Self { kind: Kind::Opus(opus, mono), rate })
    }

    /// For anything that [`Reader`] reads, cut anywhere.
    pub fn container(rate: u32) -> Self {
        Self { kind: Kind::Container(None), rate }
    }

    /// Appends all the audio that `data` completes.
    pub fn decode(&mut self, data: &[u8], out: &mut Vec<i16>) -> Result<()> {
        match &mut self.kind {
            _ if data.is_empty() => Ok(()),
            Kind::Pcm(pcm) => pcm.decode(data, out),
            Kind::Opus(opus, mono) => mono.convert(opus.decode(data)?, out),
            Kind::Container(Some(worker)) => worker.exchange(data, out),
            Kind::Container(slot) => slot.insert(Worker::start(self.rate)?).exchange(data, out),
        }
    }

    /// Appends the tail.
    pub fn finish(&mut self, out: &mut Vec<i16>) -> Result<()> {
        match &mut self.kind {
            Kind::Pcm(pcm) => pcm.flush(out),
            Kind::Opus(opus, mono) => {
                mono.flush(out);
                *opus = Opus::new(self.rate);
            }
            Kind::Container(slot) => {
                return slot.take().map_or(Ok(()), |mut worker| worker.exchange(&[], out));
            }
        }
        Ok(())
    }
}

/// Symphonia can only pull, so a reader runs as a coroutine: on a thread of its own, and only while
/// the caller waits for it. Dropping the worker ends its input, and so the thread.
struct Worker {
    input: SyncSender<Vec<u8>>,
    /// One message each time the reader stops: `None` for want of input, or its result.
    stops: Receiver<Option<Result<()>>>,
    audio: Arc<Mutex<Vec<i16>>>,
    ended: bool,
}

impl Worker {
    fn start(rate: u32) -> Result<Self> {
        let ((input, chunks), (stop, stops)) = (sync_channel(1), sync_channel(1));
        let audio = Arc::<Mutex<Vec<i16>>>::default();
        let feed = Feed { chunks: Mutex::new(chunks), stop: stop.clone(), chunk: None };
        let shared = audio.clone();
        let run = move || {
            let mut reader = Reader::open(Box::new(ReadOnlySource::new(feed)), rate)?;
            let mut out = Vec::new();
            loop {
                let more = reader.read(&mut out);
                shared.lock().expect("no holder panics").append(&mut out);
                // A live stream may stop anywhere.
                if let Ok(false) | Err(Error::Cut) = more {
                    return Ok(());
                }
                more?;
            }
        };
        thread::Builder::new().name("talkover-decode".into()).spawn(move || stop.send(Some(run())))?;
        Ok(Self { input, stops, audio, ended: false })
    }

    /// Empty `data` ends the input. Bytes after the end of the audio, such as tags, are dropped.
    fn exchange(&mut self, data: &[u8], out: &mut Vec<i16>) -> Result<()> {
        if self.ended {
            return Ok(());
        }
        let stop = self.input.send(data.to_vec()).ok().and_then(|()| self.stops.recv().ok());
        let result = stop.unwrap_or(Some(Err(Error::Corrupt("the decoder gave up"))));
        out.append(&mut self.audio.lock().expect("no holder panics"));
        self.ended = matches!(result, Some(Ok(())));
        result.unwrap_or(Ok(()))
    }
}

/// The reader's end of a [`Worker`].
struct Feed {
    /// Symphonia wants a source that is `Sync`.
    chunks: Mutex<Receiver<Vec<u8>>>,
    stop: SyncSender<Option<Result<()>>>,
    chunk: Option<Cursor<Vec<u8>>>,
}

impl Read for Feed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(chunk) = &mut self.chunk {
            let count = chunk.read(buffer)?;
            if count > 0 || buffer.is_empty() || chunk.get_ref().is_empty() || self.stop.send(None).is_err() {
                return Ok(count);
            }
        }
        let next = self.chunks.get_mut().expect("never locked").recv().unwrap_or_default();
        self.chunk.insert(Cursor::new(next)).read(buffer)
    }
}
