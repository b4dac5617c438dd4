"""The API key, and the tokens that let a device speak as one character."""

import hmac
import logging
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import jwt

from talkover.errors import ConfigError, InputError
from talkover.server.config import MIN_SECRET_LENGTH, Settings
from talkover.server.store import Store

logger = logging.getLogger(__name__)

_ALGORITHM = "HS256"

# The vendor's keys have 32 characters, and a client may have room for no more.
SECRETS = {"api_key": ("api-key", 32), "signing_secret": ("signing-secret", 64)}
"""For each setting, the file in `data_dir` and the length of the secret that is made if it is unset."""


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
            _secret(settings, "api_key"), _secret(settings, "signing_secret"), settings.token_lifetime_s
        )

    @classmethod
    async def shared(cls, settings: Settings, store: Store, names: Iterable[str] = SECRETS) -> Self:
        """As `load`, but with a `database_url` the secrets in `names` are those of all its nodes.

        The first node's generated ones win. Raises `ConfigError` if others set one and this node does not.
        """
        for name in names if settings.database_url else ():
            if getattr(settings, name) is not None:
                if await store.secrets.retire(name):
                    logger.warning("%s is set here: set it on every node, and restart those that run", name)
                continue
            own = _secret(settings, name)
            if (agreed := await store.secrets.agree(name, own)) is None:
                raise ConfigError(must_set(name))
            if agreed != own:
                publish(settings.data_dir / SECRETS[name][0], agreed, os.replace)
        return cls.load(settings)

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


def must_set(name: str) -> str:
    return f"other nodes on this database set {name}: give TALKOVER_{name.upper()} the same value here"


def read_secret(path: Path) -> str:
    """Raises `ConfigError`."""
    with _keeping(path):
        secret = path.read_text("utf-8-sig").strip()
    if len(secret) < MIN_SECRET_LENGTH:
        raise ConfigError(f"{path} holds under {MIN_SECRET_LENGTH} characters; delete it to get a new one")
    return secret


def _secret(settings: Settings, name: str) -> str:
    if (configured := getattr(settings, name)) is not None:
        return str(configured.get_secret_value())
    file, length = SECRETS[name]
    if not os.path.exists(path := settings.data_dir / file):
        publish(path, secrets.token_hex(length // 2), os.link)
    return read_secret(path)


def publish(path: Path, secret: str, place: Callable[[Path, Path], None]) -> None:
    """Put a finished file in place, so that nobody reads half a secret. Of two that link, the first wins."""
    with _keeping(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.touch(mode=0o600)
            with draft.open("w") as file:
                print(secret, file=file, flush=True)
                os.fsync(file.fileno())
            with suppress(FileExistsError):
                place(draft, path)


@contextmanager
def _keeping(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"cannot keep a secret in {path}; check data_dir: {error}") from None
