"""How a request reaches the calls that are live in this process."""

from typing import Protocol


class Hooks(Protocol):
    """Called on the event loop, after the change is committed and before it is acknowledged."""

    def on_image(self, npcid: str, jpeg: bytes) -> None:
        """This is now the character's newest picture."""

    def on_push(self, npcid: str) -> None:
        """There is something to say to the character's device."""

    def on_deleted(self, npcid: str) -> None:
        """The character is gone, and its calls must end."""
