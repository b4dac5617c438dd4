"""Fetch models once, and keep what is made from them in the user's cache."""

import logging
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from platformdirs import user_cache_path

from talkover.errors import ConfigError

Fetch = Callable[[str], Path]
"""Gives the local copy of a repository's file."""

log = logging.getLogger(__name__)


def download(repo: str, filename: str) -> Path:
    """A file from Hugging Face, with a progress bar. One that is in the cache needs no network."""
    if isinstance(cached := try_to_load_from_cache(repo, filename), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repo, filename))
    except Exception as error:
        raise ConfigError(
            f"cannot download {filename} from {repo!r} on Hugging Face ({type(error).__name__}): "
            "check the name and the network, or give the path of a model on disk"
        ) from error


def is_cached(repo: str, filename: str) -> bool:
    return isinstance(try_to_load_from_cache(repo, filename), str)


def folder_of(repo: str) -> Path:
    """Where `converted` keeps a model."""
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repo):
        raise ConfigError(f"{repo!r} is neither a path that exists nor a Hugging Face name like owner/model")
    return user_cache_path("talkover") / "models" / repo.replace("/", "--")


def converted(repo: str, convert: Callable[[Fetch, Path], None]) -> Path:
    """The folder that `convert` fills from `repo`, made on first use. It appears whole or not at all."""
    folder = folder_of(repo)
    if not folder.is_dir():
        log.info("fetching %s and converting it into %s; this happens once", repo, folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as scratch:
            draft = Path(scratch, "model")
            draft.mkdir()
            convert(partial(download, repo), draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.is_dir():  # otherwise another process got there first
                    raise
    return folder


@contextmanager
def loading(name: str, expected: str) -> Iterator[None]:
    """Each runtime has its own errors for a file that it cannot use. Make them one."""
    try:
        yield
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"cannot load {name!r}, which must be {expected}: {error}") from error
