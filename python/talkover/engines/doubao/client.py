"""A Doubao speech account: where the services are, and how to prove who is calling."""

import os
import re
from functools import lru_cache
from typing import Literal
from urllib.parse import urlsplit
from uuid import uuid4

from pydantic import BaseModel, ConfigDict, HttpUrl, PositiveInt, field_validator

from talkover._core import Dialect
from talkover.errors import ConfigError, ProviderError
from talkover.stream.endpoint import Endpoint
from talkover.stream.link import Link

Service = Literal["asr", "tts", "tts-http", "dialogue", "ast"]

LOG_ID_HEADER = "x-tt-logid"
_PATHS = {
    "asr": "/api/v3/sauc/",
    "tts": "/api/v3/tts/bidirection",
    "tts-http": "/api/v3/tts/unidirectional",
    "dialogue": "/api/v3/realtime/dialogue",
    "ast": "/api/v4/ast/v2/translate",
}
_SERVICE_PATH = re.compile(r"/api/v[34]/.*")
_DIALOGUE_APP_KEY = "PlgvMymc7f3tQnJ6"
"""No secret: the vendor publishes it, and it is the same for every account."""
_endpoint = lru_cache(maxsize=32)(Endpoint)
"""Each holds the trusted roots, which take milliseconds to read, and counts its dials."""
_HOST = "openspeech.bytedance.com"
_SESSIONS_PER_MINUTE = 60
"""An account's default quota for either speech-to-speech service."""


def default_dials_per_minute(url: str) -> int | None:
    return _SESSIONS_PER_MINUTE if urlsplit(url).hostname == _HOST else None


class Doubao(BaseModel):
    """It names the variable that holds the key, and reads it for each connection. It opens nothing itself."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    base_url: str = f"https://{_HOST}"
    api_key_env: str = "DOUBAO_API_KEY"
    """Holds the API key, or with `app_id` the access token."""
    app_id: str | None = None
    """Only for an account of the old console."""
    dials_per_minute: PositiveInt | None = None
    """For each service."""

    @field_validator("base_url")
    @classmethod
    def _is_web_address(cls, url: str) -> str:
        """A service's whole address will do, as `talkover simulate` prints it."""
        url = str(HttpUrl(f"http{url[2:]}" if url.startswith("ws") else url))
        return _SERVICE_PATH.sub("", url).rstrip("/")

    def url(self, service: Service) -> str:
        return self.base_url + _PATHS[service]

    def endpoint(self, service: Service, suffix: str = "") -> Endpoint:
        """`suffix` is the variant of ASR, such as `bigmodel_async`."""
        default = default_dials_per_minute(self.base_url) if service == "dialogue" else None
        return _endpoint(f"ws{self.url(service)[4:]}{suffix}", self.dials_per_minute or default)

    def headers(self, service: Service, resource_id: str) -> dict[str, str]:
        """For one connection. Raises `ConfigError` if the key is missing."""
        if not (key := os.environ.get(self.api_key_env, "").strip()):
            raise ConfigError(f"Doubao needs a credential in the environment variable {self.api_key_env}")
        headers = {
            "X-Api-Resource-Id": resource_id,
            "X-Api-Connect-Id": str(uuid4()),
            "X-Api-Request-Id": str(uuid4()),
        }
        if service == "asr":
            headers["X-Api-Sequence"] = "-1"
        if self.app_id is None:
            return headers | {"X-Api-Key": key}
        app_key = _DIALOGUE_APP_KEY if service == "dialogue" else self.app_id
        return headers | {"X-Api-Access-Key": key, "X-Api-App-Id": self.app_id, "X-Api-App-Key": app_key}

    def check(self, service: Service) -> None:
        """Raise `ConfigError` now for what would fail every call."""
        self.headers(service, "")
        _ = self.endpoint(service).tls

    async def connect(
        self, link: Link, service: Service, resource_id: str, dialect: Dialect, suffix: str = ""
    ) -> None:
        """Open `link` to a service. Raises `ProviderError` or `ConfigError`."""
        headers = self.headers(service, resource_id)
        try:
            await link.open(self.endpoint(service, suffix), dialect, headers, LOG_ID_HEADER)
        except ProviderError as error:
            raise self.explain(error, resource_id) from error.__cause__

    def explain(self, refusal: ProviderError, resource_id: str) -> ProviderError:
        """Say what to do about an HTTP 401 or 403. Any other error stays as it is."""
        if refusal.code == "401":
            refusal.message = f"Doubao refused the credential in {self.api_key_env}"
        elif refusal.code == "403":
            refusal.message = f"the Doubao account has not been granted the resource {resource_id}"
        return refusal
