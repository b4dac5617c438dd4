//! What to run. `talkover.bench` writes it as JSON, having checked the ranges.

use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::str::FromStr;

use serde::Deserialize;

/// One run.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub(crate) server: SocketAddr,
    pub(crate) websocket: Option<WebSocket>,
    /// Dealt out to the calls in turn.
    pub(crate) tokens: Vec<String>,
    pub(crate) calls: usize,
    /// Further calls, all dialled at once when the window ends.
    pub(crate) burst: usize,
    pub(crate) ramp_ms: u32,
    pub(crate) warm_up_ms: u32,
    pub(crate) window_ms: u32,
    pub(crate) uplink_frame_ms: u32,
    /// 16 kHz PCM16 in base64. With it both sides say this in a loop.
    pub(crate) speech: Option<String>,
    /// It needs `speech`, which the devices then send without pause.
    pub(crate) opus: bool,
    pub(crate) provider: Option<Provider>,
}

impl FromStr for Plan {
    type Err = String;

    fn from_str(json: &str) -> Result<Self, String> {
        let plan: Self = serde_json::from_str(json).map_err(|error| format!("bad load plan: {error}"))?;
        if [plan.calls, plan.tokens.len(), plan.window_ms as usize, plan.uplink_frame_ms as usize]
            .contains(&0)
        {
            return Err("bad load plan: it needs calls, tokens, a window and a frame length".into());
        }
        Ok(plan)
    }
}

/// The devices' upgrade request.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WebSocket {
    pub host: String,
    pub path: String,
}

/// The provider that we play.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Provider {
    /// A listening socket, which the caller keeps open during the run.
    pub listener: RawFd,
    /// A PEM file that holds the certificate and its key.
    pub identity: Option<PathBuf>,
    pub reply_ms: u32,
    /// Chunks of any length, keys in any order, and no ids on audio.
    pub ragged: bool,
}
