"""`python -m fuzz`."""

import asyncio
import inspect
import itertools
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import AsyncExitStack
from random import Random

import click
import uvloop

from fuzz import calls, native, parsers, providers, xiaozhi
from fuzz.wires import open_wires

PYTHON = {
    target.__name__: target for module in (parsers, calls, providers, xiaozhi) for target in module.TARGETS
}
NAMES = [*native.TARGETS, *PYTHON]
HANG_S = 30
"""Past every time-out that a call can be waiting on."""


async def _mutate(target: Callable[..., object], seconds: int, first_seed: int) -> bool:
    async with AsyncExitStack() as stack:
        wires = await stack.enter_async_context(open_wires()) if inspect.iscoroutinefunction(target) else None
        deadline = time.monotonic() + seconds
        for seed in itertools.count(first_seed):
            try:
                if wires:
                    await asyncio.wait_for(target(Random(seed), wires), HANG_S)
                    await asyncio.wait_for(wires.settle(), HANG_S)
                else:
                    target(Random(seed))
            except Exception:
                traceback.print_exc()
                click.echo(f"Again: python -m fuzz {target.__name__} --seed {seed}")
                return False
            if time.monotonic() > deadline:
                break
    click.echo(f"{seed - first_seed + 1} inputs")
    return True


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--seconds", type=click.IntRange(1), default=20, show_default=True, help="For each target.")
@click.option("--seed", default=0, help="Of a Python target's first input.")
def main(names: tuple[str, ...], seconds: int, seed: int) -> None:
    """Fuzz the named targets, or all, one at a time."""
    failed = []
    for name in names or NAMES:
        click.echo(f"== {name}")
        if not (
            uvloop.run(_mutate(PYTHON[name], seconds, seed)) if name in PYTHON else native.run(name, seconds)
        ):
            failed.append(name)
    sys.exit(f"found something: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
