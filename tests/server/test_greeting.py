import os
import stat
import sys

from talkover.server.greeting import greet


async def test_a_terminal_is_shown_the_links(serve_duplex, monkeypatch):
    gateway, _ = await serve_duplex()
    screen, terminal = os.openpty()
    with os.fdopen(screen) as shown, os.fdopen(terminal, "w") as output:
        monkeypatch.setattr(sys, "stdout", output)
        await greet(gateway)
        greeting = "".join(shown.readline() for _ in range(5))
    assert "#token=" in greeting and "#grant=" in greeting
    assert not (gateway.settings.data_dir / "links").exists()


async def test_a_log_is_told_of_a_private_file(serve_duplex, capsys):
    gateway, _ = await serve_duplex()
    await greet(gateway)
    greeting, file = capsys.readouterr().out, gateway.settings.data_dir / "links"
    assert str(file) in greeting and "#" not in greeting
    page, devices = file.read_text().splitlines()
    assert "#token=" in page and "#grant=" in devices
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


async def test_a_file_that_cannot_be_written_does_not_stop_the_gateway(serve_duplex, capsys):
    gateway, _ = await serve_duplex()
    (gateway.settings.data_dir / "links").mkdir()
    await greet(gateway)
    greeting = capsys.readouterr().out
    assert "check data_dir" in greeting and "#" not in greeting
