"""xiaozhi devices: their bootstrap, their calls, and the operator's say over who is let in."""

from talkover.server.devices.door import Door
from talkover.server.devices.routes import device_routes

__all__ = ["Door", "device_routes"]
