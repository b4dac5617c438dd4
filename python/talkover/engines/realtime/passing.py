"""Input that a realtime call does not consume."""

from talkover.stream.chunk import Chunk
from talkover.stream.output import Outbox

_REMEMBERED = 256
"""Routes whose own EOS has not come. It need not, so the oldest are forgotten."""


class Passing:
    """A call acts on a user's bare marker at once. It goes on too if its route has parts that do."""

    __slots__ = ("_outbox", "_routes")

    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._routes: dict[str, Chunk | None] = {}
        """The BOS of each route, or None once a part of it has been passed on."""

    def forward(self, chunk: Chunk) -> None:
        if chunk.role == "user" and chunk.label is None:
            if bos := self._routes.get(chunk.stream_id):
                self._outbox.forward(bos)
            self._remember(chunk.stream_id, None)
        self._outbox.forward(chunk)

    def mark(self, marker: Chunk) -> None:
        if marker.eos:
            if self._routes.pop(marker.stream_id, marker) is None:
                self._outbox.forward(marker)
        elif marker.bos:
            self._remember(marker.stream_id, marker)

    def _remember(self, route: str, bos: Chunk | None) -> None:
        self._routes[route] = bos
        if len(self._routes) > _REMEMBERED:
            del self._routes[next(iter(self._routes))]
