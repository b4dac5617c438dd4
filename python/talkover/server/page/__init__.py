"""The page at `/`, and the browser client that it and other apps import from `/talkover.js`."""

from collections.abc import Awaitable, Callable
from importlib.resources import files

from fastapi import APIRouter, Response

# The client loads its audio worklet from a blob. Trusted types make it an error to use a string as markup.
_POLICY = (
    "default-src 'none'; script-src 'self' blob:; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_ALWAYS = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"}


def router() -> APIRouter:
    """The files are public: what lets a visitor in is the token, which the device protocol checks."""
    routes = APIRouter(include_in_schema=False)
    for path, name, media_type, headers in (
        ("/", "index.html", "text/html", {"Content-Security-Policy": _POLICY}),
        ("/talkover.js", "talkover.js", "text/javascript", {"Access-Control-Allow-Origin": "*"}),
        ("/page/app.js", "app.js", "text/javascript", {}),
        ("/page/captions.js", "captions.js", "text/javascript", {}),
        ("/page/devices.js", "devices.js", "text/javascript", {}),
        ("/page/words.js", "words.js", "text/javascript", {}),
        ("/page/style.css", "style.css", "text/css", {}),
        ("/page/icon.svg", "icon.svg", "image/svg+xml", {}),
    ):
        routes.add_api_route(path, _endpoint(name, media_type, _ALWAYS | headers), methods=["GET", "HEAD"])
    return routes


def _endpoint(name: str, media_type: str, headers: dict[str, str]) -> Callable[[], Awaitable[Response]]:
    content = files(__name__).joinpath(name).read_bytes()

    async def endpoint() -> Response:
        return Response(content, headers=headers, media_type=media_type)

    return endpoint
