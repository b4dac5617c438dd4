"""Log lines, as text or JSON. One about a call carries its `call_id` and its provider's `log_id`."""

import logging
import re
from datetime import UTC, datetime

import orjson

_FIELDS = ("call_id", "log_id")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Formatter(logging.Formatter):
    def __init__(self, json: bool) -> None:
        super().__init__()
        self._json = json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {name: value for name in _FIELDS if (value := getattr(record, name, None))}
        message = record.getMessage().encode(errors="replace").decode()
        trace = self.formatException(record.exc_info) if record.exc_info else ""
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
        line = _CONTROL.sub(lambda found: repr(found[0])[1:-1], line)
        return f"{line}\n{trace}" if trace else line


def configure(level: str, style: str) -> None:
    """Log to stderr, unless the program has set logging up itself. Libraries stay at warnings."""
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(json=style == "json"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("talkover").setLevel(level.upper())
