//! How packets are laid out in an AUDIO_FRAME's payload.

/// Bytes in a length prefix.
const PREFIX: usize = 2;

/// Either any number of packets, each behind its length, or one packet alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    BigEndian,
    LittleEndian,
    Bare,
}

impl Form {
    /// The first form that accounts for every byte of `payload`.
    pub(crate) fn detect(payload: &[u8]) -> Self {
        let fits = |form: &Self| form.fits_from(&mut 0, payload);
        [Self::BigEndian, Self::LittleEndian].into_iter().find(fits).unwrap_or(Self::Bare)
    }

    /// Whether the last packet ends where `payload` does. `at` is a packet boundary and is moved
    /// along, so asking again about a longer payload does not start over.
    pub(crate) fn fits_from(self, at: &mut usize, payload: &[u8]) -> bool {
        while let Some(length) = payload.get(*at..).and_then(|rest| self.length(rest)) {
            *at += PREFIX + length;
        }
        self == Self::Bare || *at == payload.len()
    }

    /// The length prefix that `data` opens with.
    pub(crate) fn length(self, data: &[u8]) -> Option<usize> {
        let prefix = *data.first_chunk()?;
        match self {
            Self::BigEndian => Some(u16::from_be_bytes(prefix).into()),
            Self::LittleEndian => Some(u16::from_le_bytes(prefix).into()),
            Self::Bare => None,
        }
    }

    /// The first packet of `payload` and what follows it, unless the packet is cut short.
    pub(super) fn unpack(self, payload: &[u8]) -> Option<(&[u8], &[u8])> {
        if self == Self::Bare {
            return Some((payload, &[]));
        }
        let length = self.length(payload)?;
        payload[PREFIX..].split_at_checked(length)
    }

    pub(crate) fn pack(self, packet: &[u8], out: &mut Vec<u8>) {
        let length = packet.len() as u16;
        match self {
            Self::BigEndian => out.extend_from_slice(&length.to_be_bytes()),
            Self::LittleEndian => out.extend_from_slice(&length.to_le_bytes()),
            Self::Bare => {}
        }
        out.extend_from_slice(packet);
    }
}
