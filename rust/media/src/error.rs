use std::{fmt, io};

use symphonia::core::errors::Error as Symphonia;
use talkover_core::resample::UnsupportedRate;

pub type Result<T> = std::result::Result<T, Error>;

/// Why audio cannot be read. It prints as a clause, to follow the name of the file or stream.
#[derive(Debug)]
pub enum Error {
    Empty,
    NotAudio,
    Cut,
    Corrupt(&'static str),
    Unsupported(String),
    Io(io::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("it is empty"),
            Self::NotAudio => f.write_str("it is not WAV, MP3, FLAC, Ogg, AIFF, M4A or WebM audio"),
            Self::Cut => f.write_str("it is cut short"),
            Self::Corrupt(cause) => write!(f, "it is corrupt ({cause})"),
            Self::Unsupported(cause) => f.write_str(cause),
            Self::Io(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Cut } else { Self::Io(error) }
    }
}

impl From<UnsupportedRate> for Error {
    fn from(error: UnsupportedRate) -> Self {
        Self::Unsupported(error.to_string())
    }
}

impl From<Symphonia> for Error {
    fn from(error: Symphonia) -> Self {
        match error {
            Symphonia::IoError(error) => error.into(),
            Symphonia::DecodeError(cause) | Symphonia::LimitError(cause) => Self::Corrupt(cause),
            Symphonia::Unsupported(cause) if cause.contains("missing") => Self::Cut,
            Symphonia::Unsupported(cause) if cause.contains("probe") => Self::NotAudio,
            other => Self::Unsupported(format!("it has an {other}; convert it to WAV or FLAC")),
        }
    }
}
