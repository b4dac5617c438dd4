"""The API key, and the tokens that let a device speak as one character."""

import hmac
import os
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Self

import jwt
from pydantic import SecretStr

from talkover.errors import ConfigError, InputError
from talkover.server.config import MIN_SECRET_LENGTH, Settings

_ALGORITHM = "HS256"


@dataclass(frozen=True, slots=True)
class Keys:
    """The secrets of one gateway, or of all the nodes that share them."""

    api_key: str = field(repr=False)
    signing_secret: str = field(repr=False)
    token_lifetime_s: int

    @classmethod
    def load(cls, settings: Settings) -> Self:
        """Take each secret from the settings, or else from `data_dir`, where it is made on first use."""
        return cls(
            # The vendor's keys have 32 characters, and a client may have room for no more.
            _secret(settings.api_key, settings.data_dir / "api-key", 32),
            _secret(settings.signing_secret, settings.data_dir / "signing-secret", 64),
            settings.token_lifetime_s,
        )

    def is_api_key(self, candidate: str) -> bool:
        """Compare in constant time."""
        return hmac.compare_digest(candidate.encode(), self.api_key.encode())

    def issue(self, npcid: str) -> str:
        claims = {"npcid": npcid, "exp": int(time.time()) + self.token_lifetime_s}
        return jwt.encode(claims, self.signing_secret, _ALGORITHM)

    def verify(self, token: str) -> str:
        """Return the token's npcid, or raise `InputError`. The store says if that character still exists."""
        try:
            claims = jwt.decode(
                token, self.signing_secret, [_ALGORITHM], options={"require": ["exp", "npcid"]}
            )
        except jwt.ExpiredSignatureError:
            raise InputError("invalid token: it has expired") from None
        except (jwt.InvalidTokenError, UnicodeError):
            raise InputError("invalid token") from None
        return str(claims["npcid"])

    def seal(self, purpose: str, subject: str, *, expires: bool = False) -> str:
        """A credential that is good for `purpose` and for nothing else."""
        expiry = {"exp": int(time.time()) + self.token_lifetime_s} if expires else {}
        return jwt.encode({"aud": purpose, "sub": subject} | expiry, self.signing_secret, _ALGORITHM)

    def unseal(self, purpose: str, credential: str) -> str | None:
        """The subject, if the credential is ours, current and for `purpose`."""
        try:
            return str(jwt.decode(credential, self.signing_secret, [_ALGORITHM], audience=purpose)["sub"])
        except (jwt.InvalidTokenError, UnicodeError):
            return None


def _secret(configured: SecretStr | None, path: Path, length: int) -> str:
    if configured is not None:
        return configured.get_secret_value()
    try:
        if not path.exists():
            _publish(path, secrets.token_hex(length // 2))
        secret = path.read_text("utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"cannot keep a secret in {path}; check data_dir: {error}") from None
    if len(secret) < MIN_SECRET_LENGTH:
        raise ConfigError(f"{path} holds under {MIN_SECRET_LENGTH} characters; delete it to get a new one")
    return secret


def _publish(path: Path, secret: str) -> None:
    """Link a finished file into place: of two processes one wins, and neither reads half a secret."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=path.parent) as draft:  # Made with mode 0600.
        print(secret, file=draft, flush=True)
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
