"""The `##START` / `##END` device protocol."""

from talkover.fronts.device.call import DeviceCall

__all__ = ["DeviceCall"]
