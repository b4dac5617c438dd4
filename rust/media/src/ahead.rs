//! MP3 and FLAC decoded on several cores, in batches, to exactly the samples that one decoder gives.

use std::collections::VecDeque;
use std::thread::{self, JoinHandle};

use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::CODEC_ID_MP3;
use symphonia::core::packet::Packet;

use crate::frames::Frames;
use crate::{Error, Result};

/// Samples in a batch: about 2 ms of work, and more MP3 frames than the longest lead-in.
const BATCH: u64 = 160_000;
/// With more, the threads would only wait for the one that reads and resamples.
const MAX_THREADS: usize = 6;
/// MP3 frames whose sound reaches into the next one, through the filter banks.
const OVERLAP: usize = 2;
/// Bytes of earlier frames' data that an MP3 frame may use.
const RESERVOIR: usize = 511;
/// The most bytes of an MP3 frame that are not such data: header, checksum and side information.
const OVERHEAD: usize = 38;

/// Mono audio in runs of one rate, and the fault that ended it, if one did.
pub struct Batch {
    pub runs: Vec<(u32, Vec<f32>)>,
    pub fault: Option<Error>,
}

pub struct Ahead {
    params: AudioCodecParameters,
    threads: usize,
    jobs: VecDeque<JoinHandle<Batch>>,
    /// The end of the last batch, which brings a new decoder to the state that the old one was in.
    lead: Vec<Packet>,
    ended: bool,
}

impl Ahead {
    /// `None` if there is only one core.
    pub fn new(params: &AudioCodecParameters) -> Option<Self> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        (cores > 1).then(|| Self {
            params: params.clone(),
            // One to spare, so that no core idles while the oldest batch is awaited.
            threads: (cores + 1).min(MAX_THREADS),
            jobs: VecDeque::new(),
            lead: Vec::new(),
            ended: false,
        })
    }

    /// The next batch of the packets that `source` gives. Its error comes after the audio before it.
    pub fn next(&mut self, mut source: impl FnMut() -> Result<Option<Packet>>) -> Result<Option<Batch>> {
        while !self.ended && self.jobs.len() < self.threads {
            let (mut packets, mut samples, mut fault) = (Vec::new(), 0, None);
            while !self.ended && samples < BATCH {
                match source() {
                    Ok(Some(packet)) => {
                        samples += packet.block_dur().get().max(1);
                        packets.push(packet);
                    }
                    end => (self.ended, fault) = (true, end.err()),
                }
            }
            let kept = if self.params.codec == CODEC_ID_MP3 { lead_in(&packets) } else { &[] };
            let lead = std::mem::replace(&mut self.lead, kept.to_vec());
            let frames = Frames::new(&self.params)?;
            let work = move || decode(frames, &lead, &packets, fault);
            self.jobs.push_back(thread::Builder::new().name("talkover-decode".into()).spawn(work)?);
        }
        self.jobs
            .pop_front()
            .map(|job| job.join().map_err(|_| Error::Corrupt("the decoder gave up")))
            .transpose()
    }
}

/// The last frames of an MP3 batch, on which the next batch depends.
fn lead_in(packets: &[Packet]) -> &[Packet] {
    let (mut start, mut held) = (packets.len().saturating_sub(OVERLAP), 0);
    while start > 0 && held < RESERVOIR {
        start -= 1;
        held += packets[start].data.len().saturating_sub(OVERHEAD);
    }
    &packets[start..]
}

fn decode(mut frames: Frames, lead: &[Packet], packets: &[Packet], fault: Option<Error>) -> Batch {
    let (mut runs, mut samples) = (Vec::<(u32, Vec<f32>)>::new(), Vec::new());
    for packet in lead {
        // A fault here is the last batch's to report.
        _ = frames.decode(packet, &mut samples);
    }
    for packet in packets {
        samples.clear();
        match (frames.decode(packet, &mut samples), runs.last_mut()) {
            (Ok(rate), Some((last, run))) if rate == *last => run.extend_from_slice(&samples),
            (Ok(rate), _) => runs.push((rate, samples.clone())),
            (Err(error), _) => return Batch { runs, fault: Some(error) },
        }
    }
    Batch { runs, fault }
}
