"""Finds the operator's own code by the `module:name` that a setting gives."""

import importlib
import os
import sys
from operator import attrgetter
from pathlib import Path
from typing import Any

from talkover.errors import ConfigError


def load(reference: str, folder: Path) -> Any:
    """The object, from a module in `folder`, in the current folder, or installed. Raises `ConfigError`."""
    module_name, _, name = reference.partition(":")
    module_name = module_name.removesuffix(".py")
    if not all(module_name.split(".")) or not name:
        raise ConfigError(f"{reference!r} must look like module:name")
    for place in (os.getcwd(), str(folder)):
        if place not in sys.path:
            sys.path.insert(0, place)
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise ConfigError(f"cannot import {module_name}: {type(error).__name__}: {error}") from error
    try:
        return attrgetter(name)(module)
    except AttributeError:
        raise ConfigError(f"module {module_name} has nothing named {name}") from None
