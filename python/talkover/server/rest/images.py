"""The routes that take a picture from a device and give it back."""

import binascii
from base64 import b64decode
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from talkover.server.config import Settings
from talkover.server.rest.access import Access
from talkover.server.rest.bodies import JSON, MULTIPART, documented, read_body
from talkover.server.rest.errors import unknown_character
from talkover.server.rest.hooks import Hooks
from talkover.server.rest.models import Npcid
from talkover.server.store import Store

MAX_IMAGE_BYTES = 2 << 20
"""The same as for a picture sent in IMAGE frames."""

MAX_UPLOAD_BYTES = MAX_IMAGE_BYTES * 3 // 2
"""Base64 adds a third; line breaks, escapes and the other fields fit in the rest."""


class Upload(BaseModel):
    """One JPEG: `file` in a multipart form, or `image` in JSON."""

    npcid: Npcid | None = Field(None, description="Needed with the API key. A token names its own character.")
    file: bytes = Field(b"", description="The picture.", json_schema_extra={"format": "binary"})
    image: bytes = Field(b"", description="The picture in base64, or as a `data:` URL.")

    def jpeg(self) -> bytes:
        try:
            picture = self.file or b64decode(self.image.rpartition(b",")[2])
        except binascii.Error:
            raise HTTPException(400, "image is not valid base64") from None
        if not picture and not self.image:
            raise HTTPException(400, "send a JPEG as the multipart field file, or in base64 as image")
        if len(picture) > MAX_IMAGE_BYTES:
            raise HTTPException(413, f"the picture is larger than {MAX_IMAGE_BYTES} bytes")
        if not picture.startswith(b"\xff\xd8\xff"):
            raise HTTPException(415, "the picture is not a JPEG")
        # Cameras pad a picture and phones append to it, so the end marker need not come last.
        if b"\xff\xd9" not in picture:
            raise HTTPException(400, "the JPEG is cut short")
        return picture


class Uploaded(BaseModel):
    status: Literal["ok"] = "ok"
    path: str = Field(description="The picture's URL. Fetching it takes the same credentials.")


class NotUploaded(BaseModel):
    status: Literal["fail"] = "fail"
    code: int = Field(description="The HTTP status that another route would have used.")
    message: str = Field(description="The cause.")


def image_routes(settings: Settings, store: Store, access: Access, hooks: Hooks) -> APIRouter:
    routes = APIRouter(prefix="/duplex", tags=["Pictures"])

    @routes.post("/upload", openapi_extra=documented(Upload, MULTIPART, JSON))
    async def upload_picture(
        request: Request, caller: Annotated[str | None, Depends(access.operator_or_character)]
    ) -> Uploaded | NotUploaded:
        """Show a character a picture. **Bad input gives HTTP 200** with `"status": "fail"`."""
        try:
            upload = await read_body(request, Upload, MAX_UPLOAD_BYTES)
            if (npcid := upload.npcid or caller) is None:
                raise HTTPException(400, "npcid is needed with the API key")
            _check_owner(caller, npcid)
            jpeg = upload.jpeg()
            if (name := await store.images.add(npcid, jpeg)) is None:
                raise unknown_character()
        except HTTPException as error:
            if error.status_code == 403:
                raise
            return NotUploaded(code=error.status_code, message=error.detail)
        hooks.on_image(npcid, jpeg)
        base = settings.public_url or str(request.base_url).rstrip("/")
        return Uploaded(path=f"{base}/duplex/images/{npcid}/{name}.jpg")

    @routes.get(
        "/images/{npcid}/{name}.jpg",
        response_class=Response,
        responses={200: {"description": "The picture.", "content": {"image/jpeg": {}}}},
    )
    async def read_picture(
        npcid: str, name: str, caller: Annotated[str | None, Depends(access.operator_or_character)]
    ) -> Response:
        """The `path` of an upload, for its character's token or the API key."""
        _check_owner(caller, npcid)
        if (image := await store.images.get(npcid, name)) is None:
            raise HTTPException(404, "no such picture; it may have expired")
        headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
        return Response(image.jpeg, media_type="image/jpeg", headers=headers)

    return routes


def _check_owner(caller: str | None, npcid: str) -> None:
    if caller not in (None, npcid):
        raise HTTPException(403, "the token belongs to another character")
