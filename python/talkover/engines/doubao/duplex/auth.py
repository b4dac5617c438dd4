"""The three ways to prove an account to the service, and the search for the one that works."""

import os
from collections.abc import Awaitable, Callable
from typing import get_args
from uuid import uuid4

from talkover.engines.doubao.duplex.config import AuthForm, DuplexConfig
from talkover.errors import ConfigError, ProviderError

_FORMS: tuple[AuthForm, ...] = get_args(AuthForm)


class Credentials:
    """Values are read from the environment for every connection, so a rotated key applies to the next."""

    def __init__(self, config: DuplexConfig) -> None:
        self._config = config
        self._worked: AuthForm | None = None

    def forms(self) -> list[tuple[AuthForm, dict[str, str]]]:
        """The headers of each form to try, in order. Raises `ConfigError` if there is none."""
        if self._config.auth_mode != "auto":
            return [(self._config.auth_mode, self._headers(self._config.auth_mode))]
        forms: list[tuple[AuthForm, dict[str, str]]] = []
        for form in sorted(_FORMS, key=lambda form: form != self._worked):
            if form != "app-key" or (self._config.app_id and os.environ.get(self._config.app_key_env)):
                forms.append((form, self._headers(form)))
        return forms

    async def open(self, connect: Callable[[dict[str, str]], Awaitable[None]]) -> None:
        """Call `connect` with each form's headers until one is not refused with 401."""
        forms = self.forms()
        for form, headers in forms:
            try:
                await connect(headers)
            except ProviderError as error:
                if error.code != "401":
                    raise
                log_id = error.log_id
            else:
                self._worked = form
                return
        tried = ", ".join(form for form, _ in forms)
        message = f"Doubao refused the key in {self._config.api_key_env}; auth forms tried: {tried}"
        raise ProviderError(message, code="401", log_id=log_id)

    def _headers(self, form: AuthForm) -> dict[str, str]:
        key = _variable(self._config.api_key_env)
        if form == "x-api-key":
            return {"X-Api-Key": key}
        if form == "bearer":
            return {"Authorization": f"Bearer {key}"}
        if not self._config.app_id:
            raise ConfigError("the app-key auth form needs the setting duplex.app_id")
        return {
            "X-Api-App-ID": self._config.app_id,
            "X-Api-Access-Key": key,
            "X-Api-Resource-Id": self._config.resource_id,
            "X-Api-App-Key": _variable(self._config.app_key_env),
            "X-Api-Connect-Id": str(uuid4()),
        }


def _variable(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise ConfigError(f"Doubao Duplex needs a credential in the environment variable {name}")
    return value
