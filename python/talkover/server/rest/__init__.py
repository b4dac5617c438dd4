"""The REST side of the device protocol."""

from collections.abc import Awaitable, Callable

from fastapi import APIRouter
from starlette.exceptions import HTTPException

from talkover.server.auth import Keys
from talkover.server.config import Settings
from talkover.server.rest.access import Access
from talkover.server.rest.characters import character_routes
from talkover.server.rest.errors import Failure, install_error_handlers
from talkover.server.rest.hooks import Hooks
from talkover.server.rest.images import image_routes
from talkover.server.rest.push import push_routes
from talkover.server.store import Store

__all__ = ["Hooks", "install_error_handlers", "router"]

_UNSUPPORTED = {
    "/v2/template": "templates",
    "/hippo/api/memory": "memories",
    "/v2/statistics": "statistics",
    "/v2/meeting": "meetings",
}


def router(settings: Settings, store: Store, keys: Keys, hooks: Hooks) -> APIRouter:
    """Every route. The app that includes them also needs `install_error_handlers`."""
    access = Access(store, keys)
    routes = APIRouter(responses={"4XX": {"model": Failure, "description": "The request was refused."}})
    routes.include_router(character_routes(settings, store, keys, access, hooks))
    routes.include_router(image_routes(settings, store, access, hooks))
    routes.include_router(push_routes(settings, store, access, hooks))
    for prefix, feature in _UNSUPPORTED.items():
        for path in (prefix, prefix + "/{rest:path}"):
            routes.add_api_route(path, _refusal(feature), methods=["GET", "POST"], include_in_schema=False)
    return routes


def _refusal(feature: str) -> Callable[[], Awaitable[None]]:
    async def refuse() -> None:
        # Not 404, which clients take to mean that their character is gone.
        raise HTTPException(400, f"{feature} are not supported by this server")

    return refuse
