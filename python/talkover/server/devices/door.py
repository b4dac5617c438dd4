"""From a device's token to its character, and from its socket to a call."""

import socket
from functools import partial
from urllib.parse import parse_qs

from websockets.http11 import Request

from talkover.errors import InputError
from talkover.fronts.xiaozhi import REVOKED, Admission, XiaozhiCall
from talkover.fronts.xiaozhi.bootstrap import VISION_PATH
from talkover.server.auth import Keys
from talkover.server.calls import Calls
from talkover.server.store import Store
from talkover.server.store.devices import Device
from talkover.stream.line import Line


class Door:
    def __init__(self, store: Store, keys: Keys, calls: Calls) -> None:
        self._store = store
        self._keys = keys
        self._calls = calls

    def token(self, device: Device) -> str:
        """A device fetches it only at boot, so it never expires. It is void once the device's row is gone."""
        return self._keys.seal("device", device.id)

    async def identify(self, token: str) -> tuple[str, str]:
        """The device's npcid and base URL. Raises `InputError` unless it is admitted."""
        device_id = self._keys.unseal("device", token)
        device = await self._store.devices.get(device_id) if device_id else None
        if device is None or device.npcid is None:
            raise InputError(REVOKED)
        return device.npcid, device.base_url

    def adopt(self, connection: socket.socket, upgrade: bytes, request: Request) -> None:
        # Browsers cannot set the header.
        query = parse_qs(request.path.partition("?")[2])
        given = request.headers.get_all("Authorization") or query.get("authorization", [""])
        token = given[0].rpartition(" ")[2]
        line = Line(self._calls.switchboard, connection, upgrade, messages=True)
        device_id = self._keys.unseal("device", token)
        self._calls.adopt(XiaozhiCall(line, self._calls, device_id, partial(self._admission, token)))

    async def revoke(self, name: str) -> list[str]:
        """Calls on this node end now, and those on others when the news reaches them."""
        ids = await self._store.devices.revoke(name)
        for device_id in ids:
            self._calls.on_revoked(device_id)
        return ids

    async def _admission(self, token: str) -> Admission:
        npcid, base_url = await self.identify(token)
        return Admission(self._keys.issue(npcid), {"url": base_url + VISION_PATH, "token": token})
