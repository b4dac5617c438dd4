"""The routes under uvicorn, on a loopback port."""

import asyncio
import socket
from contextlib import aclosing
from dataclasses import dataclass, field

import httpx
import pytest
import uvicorn
from fastapi import FastAPI

from talkover.server.auth import Keys
from talkover.server.config import Settings
from talkover.server.rest import install_error_handlers, router
from talkover.server.store import Store


@dataclass
class Gateway:
    """The hooks of a gateway with no calls, and clients with and without its key."""

    store: Store
    keys: Keys
    operator: httpx.AsyncClient
    stranger: httpx.AsyncClient
    events: list = field(default_factory=list)

    def on_image(self, npcid, jpeg):
        self.events.append(("image", npcid, jpeg))

    def on_push(self, npcid):
        self.events.append(("push", npcid))

    def on_deleted(self, npcid):
        self.events.append(("deleted", npcid))

    async def device(self):
        """A new character's npcid, and the headers that carry its token."""
        npcid = await self.store.characters.create()
        return npcid, {"Authorization": f"Bearer {self.keys.issue(npcid)}"}


@pytest.fixture
def options():
    return {}


@pytest.fixture
async def gateway(tmp_path, options):
    settings = Settings(data_dir=tmp_path, **options)
    keys = Keys.load(settings)
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    client = {"base_url": url, "trust_env": False, "timeout": 60}
    async with (
        aclosing(await Store.open(settings)) as store,
        httpx.AsyncClient(headers={"Authorization": f"Bearer {keys.api_key}"}, **client) as operator,
        httpx.AsyncClient(**client) as stranger,
    ):
        gateway = Gateway(store, keys, operator, stranger)
        app = FastAPI()
        app.include_router(router(settings, store, keys, gateway))
        install_error_handlers(app)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
        serving = asyncio.create_task(server.serve([listener]))
        yield gateway
        server.should_exit = True
        await serving
