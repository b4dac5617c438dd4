"""What a device says about itself at boot, and what it is told."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from talkover.errors import InputError

OTA_PATH = "/xiaozhi/ota"
SOCKET_PATH = "/xiaozhi/v1"
VISION_PATH = "/xiaozhi/vision"

_MAC = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}")
_CLIENT_ID = re.compile(r"[!-~]{16,128}")
"""Firmware sends a random UUID. It is the device's only secret, so a short one is refused."""
_HOST = re.compile(r"[\w.-]{1,253}(:\d{1,5})?", re.ASCII)
_MAX_BOARD = 64
"""Characters of the User-Agent that are kept, to help the operator tell devices apart."""


@dataclass(frozen=True, slots=True)
class Identity:
    mac: str
    client_id: str = field(repr=False)
    board: str


def identity(headers: Mapping[str, str]) -> Identity:
    """Raises `InputError` unless the request names a device."""
    mac, client_id = headers.get("device-id", "").lower(), headers.get("client-id", "")
    if not _MAC.fullmatch(mac):
        raise InputError("Device-Id must be a MAC address, such as 24:0a:c4:12:34:56")
    if not _CLIENT_ID.fullmatch(client_id):
        raise InputError("Client-Id must be the device's UUID")
    return Identity(mac, client_id, re.sub(r"[^ -~]", "?", headers.get("user-agent", "")[:_MAX_BOARD]))


def base_url(url: str) -> str:
    """`url` as the firmware can parse it: with a port, and no IPv6 literal. Raises `InputError`."""
    try:
        scheme, host, path, _, _ = urlsplit(url)
    except ValueError:
        host = ""
    if not _HOST.fullmatch(host):
        raise InputError("a device needs a host name or an IPv4 address; check Host, or set public_url")
    port = "" if ":" in host else ":443" if scheme == "https" else ":80"
    return f"{scheme}://{host}{port}{path.rstrip('/')}"


def admitted(base: str, token: str) -> dict[str, Any]:
    """The keys under `websocket` stay in flash, so all three are always set. Without it MQTT is chosen."""
    return {
        "websocket": {"url": f"ws{base.removeprefix('http')}{SOCKET_PATH}/", "token": token, "version": 1},
        "server_time": {
            "timestamp": time.time_ns() // 1_000_000,
            "timezone_offset": time.localtime().tm_gmtoff // 60,
        },
    }


def waiting(base: str, code: str) -> dict[str, Any]:
    """The device shows and speaks `code`. A challenge makes it ask every 3 s whether it is admitted."""
    message = f"{urlsplit(base).hostname}\n{code}"
    return admitted(base, "") | {"activation": {"code": code, "message": message, "challenge": code}}
