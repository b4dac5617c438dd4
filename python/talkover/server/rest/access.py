"""Who is asking: the operator's backend with the API key, or a device with its token."""

import math
from typing import Annotated

from fastapi import Depends
from fastapi.security import APIKeyHeader, HTTPAuthorizationCredentials, HTTPBearer
from starlette.exceptions import HTTPException

from talkover.errors import InputError
from talkover.server.auth import Keys
from talkover.server.store import Store
from talkover.stream.quota import Quota

_bearer = HTTPBearer(
    scheme_name="Bearer", description="The API key. Pictures also take a character's token.", auto_error=False
)
_older = APIKeyHeader(
    name="api_key",
    scheme_name="api_key",
    description="The API key, as older clients send it.",
    auto_error=False,
)


async def _credential(
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)],
    older: Annotated[str | None, Depends(_older)],
) -> str:
    return bearer.credentials if bearer else older or ""


_Credential = Annotated[str, Depends(_credential)]


class Access:
    """The routes' guards, as FastAPI dependencies."""

    def __init__(self, store: Store, keys: Keys) -> None:
        self._store = store
        self._keys = keys

    async def operator(self, credential: _Credential) -> None:
        if not self._keys.is_api_key(credential):
            raise _unauthorised("missing or invalid API key; send it as Authorization: Bearer KEY")

    async def doorkeeper(self, credential: _Credential) -> None:
        """The API key, or the grant in the printed link, which is good only for managing devices."""
        if self._keys.unseal("grant", credential) is None:
            await self.operator(credential)

    async def operator_or_character(self, credential: _Credential) -> str | None:
        """Return the npcid that the caller is confined to, or None for the operator."""
        if not credential:
            raise _unauthorised("send the character's token or the API key as Authorization: Bearer VALUE")
        if self._keys.is_api_key(credential):
            return None
        try:
            npcid = self._keys.verify(credential)
        except InputError as error:
            raise _unauthorised(str(error)) from None
        if await self._store.characters.get(npcid) is None:
            raise _unauthorised("invalid token: its character was deleted")
        return npcid


class Ration:
    """A dependency that lets in so many callers without the API key in any minute."""

    def __init__(self, keys: Keys, per_minute: int, what: str) -> None:
        self._keys = keys
        self._what = what
        self._quota = Quota(per_minute)

    async def __call__(self, credential: _Credential) -> None:
        if not self._keys.is_api_key(credential) and (wait_s := self._quota.take()):
            message = f"at most {self._quota.per_minute} {self._what} a minute without the API key"
            raise HTTPException(429, message, {"Retry-After": str(math.ceil(wait_s))})


def _unauthorised(message: str) -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
