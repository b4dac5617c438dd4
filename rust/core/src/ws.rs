//! WebSocket framing (RFC 6455) after the upgrade, without extensions.
//!
//! Messages are read in place from the caller's buffer and written straight into the caller's, so
//! a connection owns memory only while a message is split across reads.

/// What a frame carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opcode {
    Text = 1,
    Binary = 2,
    Close = 8,
    Ping = 9,
    Pong = 10,
}

/// Why the peer's bytes are not WebSocket. The connection cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    TooLarge,
    Malformed(&'static str),
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::TooLarge => f.write_str("WebSocket message too large"),
            Self::Malformed(why) => write!(f, "bad WebSocket frame: {why}"),
        }
    }
}

/// Appends one frame whose payload, `len` bytes long, `fill` appends. Clients pass a `mask`.
pub fn write_with(
    out: &mut Vec<u8>,
    opcode: Opcode,
    mask: Option<[u8; 4]>,
    len: usize,
    fill: impl FnOnce(&mut Vec<u8>),
) {
    let masked = if mask.is_some() { 0x80 } else { 0 };
    out.push(0x80 | opcode as u8);
    match len {
        0..126 => out.push(masked | len as u8),
        126..65536 => out.extend([masked | 126, (len >> 8) as u8, len as u8]),
        _ => {
            out.push(masked | 127);
            out.extend((len as u64).to_be_bytes());
        }
    }
    out.extend(mask.iter().flatten());
    let start = out.len();
    fill(out);
    debug_assert_eq!(out.len() - start, len);
    if let Some(key) = mask {
        apply_mask(&mut out[start..], key);
    }
}

/// Appends one frame. Clients pass a `mask`.
pub fn write(out: &mut Vec<u8>, opcode: Opcode, mask: Option<[u8; 4]>, payload: &[u8]) {
    write_with(out, opcode, mask, payload.len(), |out| out.extend_from_slice(payload));
}

fn apply_mask(bytes: &mut [u8], key: [u8; 4]) {
    let (words, rest) = bytes.as_chunks_mut::<4>();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(key)).to_ne_bytes();
    }
    rest.iter_mut().zip(key).for_each(|(byte, key)| *byte ^= key);
}

struct Header {
    first: u8,
    mask: Option<[u8; 4]>,
    size: usize,
    payload: u64,
}

impl Header {
    fn read(bytes: &[u8]) -> Option<Self> {
        let (&[first, second], rest) = bytes.split_first_chunk()?;
        let (payload, extra) = match second & 0x7f {
            126 => (u16::from_be_bytes(*rest.first_chunk()?).into(), 2),
            127 => (u64::from_be_bytes(*rest.first_chunk()?), 8),
            short => (short.into(), 0),
        };
        let mask = if second & 0x80 == 0 { None } else { Some(*rest[extra..].first_chunk()?) };
        Some(Self { first, mask, size: 2 + extra + 4 * usize::from(mask.is_some()), payload })
    }
}

/// Turns the peer's bytes into whole messages.
pub struct Reader {
    from_client: bool,
    /// The largest message accepted, in bytes. A larger one is refused at its header.
    pub limit: usize,
    unfinished: Vec<u8>,
    fragments: Option<(Opcode, Vec<u8>)>,
}

impl Reader {
    /// A reader of a client's frames, which are masked, or of a server's, which are not.
    pub fn new(from_client: bool, limit: usize) -> Self {
        Self { from_client, limit, unfinished: Vec::new(), fragments: None }
    }

    /// Calls `sink` with each message that `input` completes. `input` is unmasked in place.
    pub fn feed(&mut self, input: &mut [u8], mut sink: impl FnMut(Opcode, &[u8])) -> Result<(), Error> {
        if self.unfinished.is_empty() {
            let used = self.read_frames(input, &mut sink)?;
            self.unfinished.extend_from_slice(&input[used..]);
        } else {
            let mut joined = std::mem::take(&mut self.unfinished);
            joined.extend_from_slice(input);
            let used = self.read_frames(&mut joined, &mut sink)?;
            self.unfinished = if used == 0 { joined } else { joined[used..].to_vec() };
        }
        Ok(())
    }

    fn read_frames(
        &mut self,
        bytes: &mut [u8],
        sink: &mut impl FnMut(Opcode, &[u8]),
    ) -> Result<usize, Error> {
        let mut at = 0;
        while let Some(header) = Header::read(&bytes[at..]) {
            let opcode = self.check(&header)?;
            let start = at + header.size;
            let Some(payload) = bytes.get_mut(start..start + header.payload as usize) else { break };
            at = start + payload.len();
            if let Some(key) = header.mask {
                apply_mask(payload, key);
            }
            let last = header.first & 0x80 != 0;
            match (opcode, &mut self.fragments) {
                (Some(opcode), _) if last => sink(opcode, payload),
                (Some(opcode), fragments) => *fragments = Some((opcode, payload.to_vec())),
                (None, Some((opcode, message))) => {
                    message.extend_from_slice(payload);
                    if last {
                        sink(*opcode, message);
                        self.fragments = None;
                    }
                }
                (None, None) => return Err(Error::Malformed("continuation of nothing")),
            }
        }
        Ok(at)
    }

    /// The frame's opcode, or `None` for a continuation.
    fn check(&self, header: &Header) -> Result<Option<Opcode>, Error> {
        let opcode = match header.first & 0x7f {
            0 => None,
            1 => Some(Opcode::Text),
            2 => Some(Opcode::Binary),
            8 => Some(Opcode::Close),
            9 => Some(Opcode::Ping),
            10 => Some(Opcode::Pong),
            _ => return Err(Error::Malformed("reserved bit or opcode")),
        };
        let control = header.first & 8 != 0;
        let held = self.fragments.as_ref().map_or(0, |(_, message)| message.len());
        if header.mask.is_some() != self.from_client {
            Err(Error::Malformed("clients must mask, and servers must not"))
        } else if control && (header.payload > 125 || header.first & 0x80 == 0) {
            Err(Error::Malformed("long or fragmented control frame"))
        } else if !control && opcode.is_some() && self.fragments.is_some() {
            Err(Error::Malformed("new message inside a fragmented one"))
        } else if !control && header.payload > self.limit.saturating_sub(held) as u64 {
            Err(Error::TooLarge)
        } else {
            Ok(opcode)
        }
    }
}
