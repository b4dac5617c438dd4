"""The HTTP side: REST and the page."""

from importlib.metadata import version

from fastapi import FastAPI

from talkover.server import monitoring, page, rest
from talkover.server.auth import Keys
from talkover.server.calls import Calls
from talkover.server.config import Settings
from talkover.server.devices import Door, device_routes
from talkover.server.rest.access import Access
from talkover.server.store import Store


def make_app(settings: Settings, store: Store, keys: Keys, calls: Calls, door: Door) -> FastAPI:
    app = FastAPI(title="talkover", version=version("talkover"), redoc_url=None)
    rest.install_error_handlers(app)
    app.include_router(rest.router(settings, store, keys, calls))
    app.include_router(monitoring.router(calls, store, Access(store, keys)))
    app.include_router(device_routes(settings, store, Access(store, keys), calls, door))
    app.include_router(page.router())
    return app
