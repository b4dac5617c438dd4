"""Request bodies: read after the caller is known, within bounds, as JSON or as a form."""

import asyncio
from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message

from talkover.errors import InputError
from talkover.fronts.json import read_json
from talkover.server.rest.errors import describe

MAX_BODY_BYTES = 256 << 10
"""Room for the longest instructions with every character escaped."""

BODY_TIMEOUT_S = 60.0
"""Lets the largest picture through at 400 kbit/s, and frees what a stalled sender holds."""

_MAX_FIELDS = 64
"""Far more than any request has. It bounds the work that a body of tiny fields can cause."""

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"

_Model = TypeVar("_Model", bound=BaseModel)


async def read_body(request: Request, model: type[_Model], limit: int = MAX_BODY_BYTES) -> _Model:
    """Raise a 4xx `HTTPException` unless the body fits both `limit` and `model`."""
    try:
        async with asyncio.timeout(BODY_TIMEOUT_S):
            fields = await _fields(_bounded(request, limit))
        return model.model_validate(fields)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "the body did not arrive in time") from None
    except InputError as error:
        raise HTTPException(400, f"the body is {error}") from None
    except ValidationError as error:
        raise HTTPException(400, describe(error.errors())) from None


def documented(model: type[BaseModel], *media_types: str) -> dict[str, Any]:
    """The `openapi_extra` of a route that calls `read_body`, whose body FastAPI cannot see."""
    schema = model.model_json_schema()
    content = {media_type: {"schema": schema} for media_type in media_types}
    return {"requestBody": {"required": "required" in schema, "content": content}}


def _bounded(request: Request, limit: int) -> Request:
    too_large = HTTPException(413, f"the body is larger than {limit} bytes")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise too_large
        return message

    return Request(request.scope, receive)


async def _fields(request: Request) -> dict[str, Any]:
    body = await request.body()
    if not body:
        return {}
    # `curl -d '{...}'` labels JSON as a form.
    is_form = request.headers.get("content-type", "").startswith((FORM, MULTIPART))
    if is_form and not body.lstrip().startswith(b"{"):
        async with request.form(max_files=1, max_fields=_MAX_FIELDS) as form:
            return {
                name: await value.read() if isinstance(value, UploadFile) else value
                for name, value in form.items()
            }
    fields = read_json(body.removeprefix(b"\xef\xbb\xbf"))
    if not isinstance(fields, dict) or len(fields) > _MAX_FIELDS:
        raise HTTPException(400, f"the body must be a JSON object with at most {_MAX_FIELDS} fields")
    return fields
