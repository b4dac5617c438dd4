"""Failures, in the one shape that the protocol's clients look for."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from talkover.server.store import StoreError

logger = logging.getLogger(__name__)


class Failure(BaseModel):
    status: Literal["failure"] = "failure"
    code: int = Field(description="The HTTP status again.")
    message: str = Field(description="The cause.")


def unknown_character() -> HTTPException:
    """Clients make a new character when they see this status, so nothing else about one may use it."""
    return HTTPException(404, "unknown character")


def describe(faults: Iterable[Mapping[str, Any]]) -> str:
    """Name each field that pydantic refused and why, without its value."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc'])) or 'body'}: {fault['msg'].removeprefix('Value error, ')}"
        for fault in faults
    )


def install_error_handlers(app: FastAPI) -> None:
    """Answer every HTTP error of `app` with a `Failure`."""

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> JSONResponse:
        return _failure(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> JSONResponse:
        return _failure(400, describe(error.errors()))

    @app.exception_handler(StoreError)
    async def unavailable(_: Request, error: StoreError) -> JSONResponse:
        logger.error("a request was refused: %s", error)
        return _failure(503, "the database is unavailable; try again")

    @app.exception_handler(Exception)
    async def crashed(_: Request, _error: Exception) -> JSONResponse:
        return _failure(500, "internal error; the server's log has the cause")


def _failure(code: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse(Failure(code=code, message=message).model_dump(), code, headers)
