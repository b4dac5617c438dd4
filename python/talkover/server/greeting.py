"""What a gateway says on standard output once it is ready."""

import os
import sys

from talkover.errors import ConfigError
from talkover.server.auth import publish
from talkover.server.gateway import Gateway


async def greet(gateway: Gateway) -> None:
    """The links are credentials, and Docker and systemd log what is printed, so only a terminal gets them."""
    settings = gateway.settings
    page, devices = await gateway.page_link(), gateway.devices_link()
    if not (sys.stdout and sys.stdout.isatty()):
        path = settings.data_dir / "links"
        try:
            publish(path, f"{page}\n{devices}", os.replace)
            page, devices = f"by the first link in {path}", "the second link"
        except ConfigError as error:
            page, devices = f"with a token from `talkover token` ({error})", "/v2/devices"
    key = "as configured" if settings.api_key else f"in {settings.data_dir / 'api-key'}"
    mode = f", as a {gateway.desk.plan.mode}" if gateway.desk.plan.mode else ""
    print(
        f"talkover is ready, on the {settings.engine} engine{mode}.\n"
        f"  Talk to it  {page}\n"
        f"  Devices     {gateway.tcp_url} and {gateway.ws_url}\n"
        f"  xiaozhi     {gateway.ota_url}, admitted at {devices}\n"
        f"  REST        {gateway.url}/docs (the API key is {key})",
        flush=True,
    )
