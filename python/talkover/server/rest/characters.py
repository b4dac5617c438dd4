"""The routes that make, change, read and delete characters, and issue their tokens."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request
from starlette.exceptions import HTTPException

from talkover.server.auth import Keys
from talkover.server.config import Settings
from talkover.server.rest.access import Access, Ration
from talkover.server.rest.bodies import FORM, JSON, documented, read_body
from talkover.server.rest.errors import unknown_character
from talkover.server.rest.hooks import Hooks
from talkover.server.rest.models import Body, Change, Found, HistoryPage, Login, Said, Token, Traits, Written
from talkover.server.store import Store

MAX_PAGE = 500
"""Messages. Encoding them holds the event loop for a few milliseconds."""


def character_routes(settings: Settings, store: Store, keys: Keys, access: Access, hooks: Hooks) -> APIRouter:
    operator = [Depends(access.operator)]
    v2 = APIRouter(prefix="/v2", tags=["Characters"], dependencies=operator)
    duplex = APIRouter(
        prefix="/duplex", tags=["Trial"], dependencies=[] if settings.open_duplex else operator
    )
    rationed = [Depends(Ration(keys, settings.open_characters_per_minute, "new characters"))]

    @duplex.post("/init", status_code=201, dependencies=rationed, openapi_extra=documented(Body, JSON))
    async def create_trial_character(request: Request) -> Written:
        """Make a character on the server's own settings. Needs no key if `open_duplex` is set."""
        body = await read_body(request, Body)
        return Written(code=201, data=await store.characters.create(), ignored=body.ignored)

    @v2.post("/init", status_code=201, openapi_extra=documented(Traits, JSON))
    async def create_character(request: Request) -> Written:
        """Make a character. `data` is its npcid."""
        traits = await read_body(request, Traits)
        return Written(code=201, data=await store.characters.create(**traits.given()), ignored=traits.ignored)

    @duplex.post("/login", openapi_extra=documented(Login, JSON, FORM))
    @v2.post("/login", openapi_extra=documented(Login, FORM, JSON))
    async def log_in(request: Request) -> Token:
        """Issue a token that a device can call with. The status is 404 if the character is gone."""
        npcid = (await read_body(request, Login)).npcid
        if await store.characters.get(npcid) is None:
            raise unknown_character()
        return Token(token=keys.issue(npcid), expires_in=keys.token_lifetime_s)

    @v2.post("/npc", openapi_extra=documented(Change, JSON))
    async def modify_or_delete_character(request: Request) -> Written:
        """A change applies from the next call. Deleting removes history and pictures, and voids tokens."""
        change = await read_body(request, Change)
        if change.action == "delete_npc":
            if not await store.characters.delete(change.npcid):
                raise unknown_character()
            hooks.on_deleted(change.npcid)
        elif not (traits := change.given()):
            raise HTTPException(400, "modify_npc needs at least one of name, instructions, voice and engine")
        elif not await store.characters.modify(change.npcid, **traits):
            raise unknown_character()
        return Written(data=change.npcid, ignored=change.ignored)

    @v2.get("/npc/{npcid}")
    async def read_character(npcid: str) -> Found:
        """A field that is null is left to the server's settings."""
        if (character := await store.characters.get(npcid)) is None:
            raise unknown_character()
        return Found(data=character)

    @v2.get("/npc/{npcid}/history")
    async def read_history(
        npcid: str,
        limit: Annotated[int, Query(ge=1, le=MAX_PAGE, description="Messages in the page.")] = 100,
        before: Annotated[int | None, Query(ge=0, lt=2**63, description="From the previous answer.")] = None,
    ) -> HistoryPage:
        """The latest messages. Page back with `before`; messages that arrive meanwhile shift nothing."""
        await read_character(npcid)
        entries = await store.history.page(npcid, limit + 1, before)
        page = [
            Said(time=datetime.fromtimestamp(entry.at_us / 1e6, UTC), **entry._asdict())
            for entry in entries[-limit:]
        ]
        return HistoryPage(data=page, before=page[0].id if len(entries) > limit else None)

    routes = APIRouter()
    routes.include_router(v2)
    routes.include_router(duplex)
    return routes
