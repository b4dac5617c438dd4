"""A call as Python sees it."""

from collections.abc import Callable


class Line:
    on_mic: Callable[[bytes], None]

    def tap(self, on_mic: Callable[[bytes], None]) -> None:
        """Send the microphone to `on_mic`, as whole samples of 16 kHz PCM16."""
        self.on_mic = on_mic
