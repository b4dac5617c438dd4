"""Log lines, as text or JSON. One about a call carries its `call_id` and its provider's `log_id`."""

import logging
import re
from datetime import UTC, datetime

import orjson

_FIELDS = ("call_id", "log_id")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MCP_LOGGERS = ("mcp", "client")
"""The SDK's. That of its sessions is named just `client`."""


class Formatter(logging.Formatter):
    def __init__(self, json: bool) -> None:
        super().__init__()
        self._json = json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {name: value for name in _FIELDS if (value := getattr(record, name, None))}
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        message, trace = (text.encode(errors="replace").decode() for text in (record.getMessage(), trace))
        if self._json:
            entry = {
                "time": time,
                "level": record.levelname.lower(),
                "logger": record.name,
                "message": message,
            }
            return orjson.dumps(entry | fields | ({"trace": trace} if trace else {})).decode()
        line = " ".join(
            [time, record.levelname, message, *(f"{name}={value}" for name, value in fields.items())]
        )
        # A provider's words stay on their line, and cannot drive the terminal.
        lines = [line, *trace.split("\n")] if trace else [line]
        return "\n".join(_CONTROL.sub(lambda found: repr(found[0])[1:-1], each) for each in lines)


def _unquoted(record: logging.LogRecord) -> bool:
    """The MCP SDK quotes what a server sent, which may be a tool's result. Only its place is kept."""
    if record.name.partition(".")[0] in _MCP_LOGGERS:
        what = record.exc_info[0].__name__ if record.exc_info and record.exc_info[0] else "a problem"
        record.msg = f"the MCP SDK reports {what} in {record.funcName} ({record.filename}:{record.lineno})"
        record.args = record.exc_info = None
    return True


def configure(level: str, style: str) -> None:
    """Log to stderr, unless the program has set logging up itself. Libraries stay at warnings."""
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(json=style == "json"))
    handler.addFilter(_unquoted)
    logging.basicConfig(handlers=[handler])
    logging.getLogger("talkover").setLevel(level.upper())
