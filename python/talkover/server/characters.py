"""The characters that talkover makes for its own use."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from talkover.server.auth import Keys
from talkover.server.config import Settings
from talkover.server.store import Store


@asynccontextmanager
async def temporary_token(settings: Settings) -> AsyncIterator[str]:
    """The token of a new character, which is deleted with its history on the way out."""
    async with aclosing(await Store.open(settings)) as store:
        keys = await Keys.shared(settings, store, ["signing_secret"])
        npcid = await store.characters.create()
        try:
            yield keys.issue(npcid)
        finally:
            await store.characters.delete(npcid)


async def page_token(store: Store, keys: Keys) -> str:
    """A fresh token of the page's character, which keeps its history from one run to the next."""
    return keys.issue(await store.characters.for_purpose("page"))
