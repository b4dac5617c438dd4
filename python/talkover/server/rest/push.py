"""The route by which a backend speaks to a device."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, Field, StringConstraints
from starlette.exceptions import HTTPException

from talkover.agent.observations import MAX_TEXT
from talkover.server.config import Settings
from talkover.server.rest.access import Access
from talkover.server.rest.bodies import JSON, documented, read_body
from talkover.server.rest.errors import unknown_character
from talkover.server.rest.hooks import Hooks
from talkover.server.rest.models import Body, Npcid, Written
from talkover.server.store import Store
from talkover.stream.text import Speakable


class Words(BaseModel):
    text: Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_TEXT)] = Field(
        description="Spoken as written."
    )


class Push(Body):
    npcid: Npcid
    type: Literal["speak"] = "speak"
    payload: Words


def push_routes(settings: Settings, store: Store, access: Access, hooks: Hooks) -> APIRouter:
    routes = APIRouter(tags=["Push"], dependencies=[Depends(access.operator)])
    limit = settings.tasks.max_pending_observations
    # A reference to a nested model would point at nothing in the OpenAPI document.
    body = documented(Push, JSON)
    schema = body["requestBody"]["content"][JSON]["schema"]
    schema["properties"]["payload"] = schema.pop("$defs")["Words"]

    @routes.post("/push/api/push", openapi_extra=body)
    async def push(request: Request) -> Written:
        """Have a text spoken once: at the next free moment of a call, or else on the next call."""
        asked = await read_body(request, Push)
        if not Speakable().clean(asked.payload.text):
            raise HTTPException(400, "payload.text has no word to speak")
        if not await store.tasks.push(asked.npcid, asked.payload.text, limit):
            if await store.characters.get(asked.npcid) is None:
                raise unknown_character()
            raise HTTPException(429, f"{limit} messages already wait for this character's next call")
        hooks.on_push(asked.npcid)
        return Written(data=asked.npcid, ignored=asked.ignored)

    return routes
