"""What a device asks over HTTP, and the operator's routes for devices."""

from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv6Network
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from talkover.errors import InputError
from talkover.fronts.xiaozhi import bootstrap
from talkover.fronts.xiaozhi.bootstrap import OTA_PATH, VISION_PATH
from talkover.server.config import Settings
from talkover.server.devices.door import Door
from talkover.server.rest import Hooks
from talkover.server.rest.access import Access
from talkover.server.rest.bodies import FORM, JSON, documented, read_body
from talkover.server.rest.characters import MAX_PAGE
from talkover.server.rest.images import MAX_UPLOAD_BYTES, Upload
from talkover.server.rest.models import Npcid
from talkover.server.store import Store
from talkover.server.store.devices import MAX_WAITING, PLACE, Device

_PHOTO_TAKEN = "The photo is taken. It comes with the user's next message, so ask what they want to know."
"""The camera's tool returns this to the model, whose picture is fixed when a turn begins."""


class Admit(BaseModel):
    code: str = Field(description="The six digits that the device shows.", coerce_numbers_to_str=True)
    npcid: Npcid | None = Field(None, description="The character that it becomes. By default, a new one.")


class Revoke(BaseModel):
    device: str = Field(description="Its id, or a MAC address for every device that gave it.")


class Listed(BaseModel):
    status: Literal["success"] = "success"
    data: list[Device]
    after: str | None = Field(description="Pass it to get the next page. Null at the end.")


class Admitted(BaseModel):
    status: Literal["success"] = "success"
    data: Device


class Revoked(BaseModel):
    status: Literal["success"] = "success"
    data: list[str] = Field(description="The ids of the devices that were forgotten.")


def device_routes(settings: Settings, store: Store, access: Access, hooks: Hooks, door: Door) -> APIRouter:
    routes = APIRouter(include_in_schema=False)

    # A device follows no redirect, so each path is served with and without its last slash.
    @routes.api_route(OTA_PATH, methods=["GET", "POST"])
    @routes.api_route(OTA_PATH + "/", methods=["GET", "POST"])
    async def boot(request: Request, response: Response) -> dict[str, Any]:
        with _refusing(400):
            who = bootstrap.identity(request.headers)
            host = request.headers.get("host", "")
            base = bootstrap.base_url(settings.public_url or f"{request.scope['scheme']}://{host}")
        device = await store.devices.announce(who.mac, who.client_id, who.board, base, _source(request))
        if device is None:
            raise HTTPException(429, f"{MAX_WAITING} devices already wait to be admitted")
        response.headers["Cache-Control"] = "no-store"
        if device.code is not None:
            return bootstrap.waiting(base, device.code)
        return bootstrap.admitted(base, door.token(device))

    @routes.post(OTA_PATH + "/activate")
    async def activate(request: Request) -> Response:
        with _refusing(400):
            who = bootstrap.identity(request.headers)
        device = await store.devices.find(who.mac, who.client_id)
        return Response("{}", 200 if device and device.npcid else 202, media_type=JSON)

    @routes.post(VISION_PATH)
    async def show(request: Request) -> dict[str, Any]:
        with _refusing(401):
            npcid, _ = await door.identify(request.headers.get("authorization", "").rpartition(" ")[2])
        jpeg = (await read_body(request, Upload, MAX_UPLOAD_BYTES)).jpeg()
        await store.images.add(npcid, jpeg)
        hooks.on_image(npcid, jpeg)
        return {"success": True, "result": _PHOTO_TAKEN}

    operator = APIRouter(prefix="/v2/devices", tags=["Devices"], dependencies=[Depends(access.doorkeeper)])

    @operator.get("")
    async def list_devices(
        limit: Annotated[int | None, Query(ge=1, le=MAX_PAGE, description="Without it, all.")] = None,
        after: Annotated[str | None, Query(pattern=PLACE, description="From the previous answer.")] = None,
        mac: Annotated[str, Query(max_length=17, description="Part of a MAC address.")] = "",
    ) -> Listed:
        """xiaozhi devices. One that waits has a `code`, and one that is admitted an `npcid`."""
        found = await store.devices.all(limit and limit + 1, after, mac)
        page = found[:limit]
        return Listed(data=page, after=page[-1].place if len(found) > len(page) else None)

    @operator.post("/admit", openapi_extra=documented(Admit, JSON, FORM))
    async def admit_device(request: Request) -> Admitted:
        """Let in the device that shows this code."""
        asked = await read_body(request, Admit)
        with _refusing(404):
            return Admitted(data=await store.devices.admit(asked.code, asked.npcid))

    @operator.post("/revoke", openapi_extra=documented(Revoke, JSON, FORM))
    async def revoke_device(request: Request) -> Revoked:
        """Void a device's token and end its calls. Its character and history stay."""
        asked = await read_body(request, Revoke)
        with _refusing(404):
            return Revoked(data=await door.revoke(asked.device))

    both = APIRouter()
    both.include_router(routes)
    both.include_router(operator)
    return both


def _source(request: Request) -> str:
    """Who is asking. One IPv6 subscriber may have a whole /48."""
    host = request.client.host if request.client else ""
    try:
        network = IPv6Network(host)
    except ValueError:
        return host
    return str(network.network_address.ipv4_mapped or network.supernet(new_prefix=48))


@contextmanager
def _refusing(status: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise HTTPException(status, str(error)) from None
