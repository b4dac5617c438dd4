//! A JPEG goes up in IMAGE frames that share a task id. Only its own last two bytes mark the end.

use super::{END, END_FINDER, Frame, SEQ_MODULUS, TaskId};

const JPEG_START: &[u8] = &[0xFF, 0xD8];
const JPEG_END: &[u8] = &[0xFF, 0xD9];
/// Payload bytes per IMAGE frame: the vendor's limit.
const MAX_CHUNK: usize = 1012;
/// Bytes per image. A camera frame is 20 to 40 kB; this admits a photo and bounds a call's memory.
const MAX_IMAGE: usize = 2 << 20;

/// Puts uplink images together again, one at a time.
#[derive(Debug, Default)]
pub struct Images {
    /// The task id and seq of the chunk that would continue `jpeg`.
    expected: Option<(TaskId, u16)>,
    jpeg: Vec<u8>,
}

impl Images {
    /// Takes an IMAGE frame, and returns the JPEG if it now looks complete. An embedded thumbnail
    /// can make it look so early; it is then returned again, longer.
    pub fn push(&mut self, chunk: Frame<'_>) -> Option<&[u8]> {
        if chunk.seq == 0 && chunk.payload.starts_with(JPEG_START) {
            self.jpeg.clear();
            self.expected = Some((chunk.task, 0));
        }
        let (task, seq) = self.expected.filter(|(task, _)| *task == chunk.task)?;
        if chunk.seq != seq || self.jpeg.len() + chunk.payload.len() > MAX_IMAGE {
            *self = Self::default();
            return None;
        }
        self.jpeg.extend_from_slice(chunk.payload);
        self.expected = Some((task, (seq + 1) % SEQ_MODULUS));
        (!chunk.payload.is_empty() && self.jpeg.ends_with(JPEG_END)).then_some(&self.jpeg)
    }
}

/// The IMAGE payloads of `jpeg`, or why it cannot be sent. None holds the frame's end marker, and
/// only the last ends as a JPEG does. Data that a camera appended after the picture is left out.
pub fn image_chunks(jpeg: &[u8]) -> Result<Vec<&[u8]>, &'static str> {
    if !jpeg.starts_with(JPEG_START) {
        return Err("the image is not a JPEG");
    }
    let end = memchr::memmem::rfind(jpeg, JPEG_END).ok_or("the JPEG is cut short")?;
    let mut rest = &jpeg[..end + JPEG_END.len()];
    if rest.len() > MAX_IMAGE {
        return Err("the JPEG is larger than 2 MiB");
    }
    let mut chunks = Vec::new();
    while !rest.is_empty() {
        let most = rest.len().min(MAX_CHUNK);
        let mut length = END_FINDER.find(&rest[..most]).map_or(most, |at| at + END.len() - b"END".len());
        while length < rest.len() && (rest[..length].ends_with(JPEG_END) || rest.len() - length == 1) {
            length -= 1;
        }
        let (chunk, after) = rest.split_at(length);
        chunks.push(chunk);
        rest = after;
    }
    Ok(chunks)
}
