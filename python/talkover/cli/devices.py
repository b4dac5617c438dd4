"""`talkover devices`: who may call without a token of their own, straight in the store."""

import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from talkover.cli import options
from talkover.cli.store import with_store

if TYPE_CHECKING:
    from talkover.server.store.devices import Devices

_Result = TypeVar("_Result")


@click.group(invoke_without_command=True)
@options.config
@click.pass_context
def devices(context: click.Context, config: Path | None) -> None:
    """List, admit and revoke xiaozhi devices. Works beside a running server."""
    context.obj = config
    if context.invoked_subcommand is None:
        context.invoke(list_devices)


@devices.command("list")
@options.config
def list_devices(config: Path | None) -> None:
    """Show the devices that wait, then those that are admitted."""
    found = _run(config, lambda store: store.all())
    if not found:
        return click.echo("No devices yet. Set a device's OTA address to http://HOST:PORT/xiaozhi/ota/")
    row = "{:16}  {:17}  {:16}  {:38}  {}".format
    click.echo(row("ID", "MAC", "LAST BOOT", "CHARACTER", "BOARD"))
    for device in found:
        seen = time.strftime("%Y-%m-%d %H:%M", time.localtime(device.seen_s))
        click.echo(row(device.id, device.mac, seen, device.npcid or f"waiting: {device.code}", device.board))
    return None


@devices.command()
@click.argument("code")
@click.option("--character", metavar="NPCID", help="The character that it becomes, instead of a new one.")
@options.config
def admit(code: str, character: str | None, config: Path | None) -> None:
    """Let in the device that shows CODE."""
    device = _run(config, lambda store: store.admit(code, character))
    click.echo(f"Admitted {device.mac} as {device.npcid}")


@devices.command()
@click.argument("device")
@options.config
def revoke(device: str, config: Path | None) -> None:
    """Void the token of DEVICE, an id or a MAC address. Its character and history stay."""
    click.echo(f"Revoked {', '.join(_run(config, lambda store: store.revoke(device)))}")


def _run(config: Path | None, act: Callable[["Devices"], Awaitable[_Result]]) -> _Result:
    return with_store(config or click.get_current_context().obj, lambda _, store: act(store.devices))
