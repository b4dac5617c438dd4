import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from talkover.bench import Command, Running, Scenario, measure
from talkover.errors import ConfigError, InputError, ProtocolError

SHORT = Scenario(calls=2, seconds=2, reply_seconds=1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def test_a_run_times_the_whole_path(result):
    assert result["intact"], result
    assert (result["replies"], result["connected"], result["tone_hz"]) == (8, 11, pytest.approx(1000, abs=2))
    assert (result["barge_in_ms"]["n"], result["setup_ms"]["n"], result["burst_setup_ms"]["n"]) == (2, 8, 3)
    assert result["pacing_ms"]["n"] == pytest.approx(8 * 6 * 10, rel=0.1)
    assert result["uplink_ms"]["n"] == pytest.approx(8 * 6 / 0.06, rel=0.1)
    assert result["cpu_ms_per_call_second"] > 0


@pytest.fixture
def altered(peer, pytestconfig, tmp_path):
    """The peer's command line, with one piece of its source replaced."""

    def alter(old, new):
        folder = pytestconfig.rootpath / "benches/peers"
        source = (folder / "tuned.py").read_text()
        assert old in source
        (tmp_path / "tuned.py").write_text(source.replace(old, new))
        (tmp_path / "common.py").symlink_to(folder / "common.py")
        return peer.replace(str(folder), str(tmp_path))

    return alter


def test_lost_audio_is_counted(altered):
    line = altered("frames, self.rest =", "self.queue[:320] = b''; frames, self.rest =")
    result = measure(Command(line), SHORT)
    assert not result["intact"]
    assert result["downlink_bytes_lost"] > 0
    assert result["uplink_bytes_lost"] == 0


def test_a_running_server_is_loaded_without_playing_its_provider(altered):
    line = altered(
        "self.dialling = self.loop.create_task(self.dial())", "self.on_event({'type': 'session.created'})"
    )
    port = free_port()
    with subprocess.Popen("exec " + line.format(device_port=port, provider_port=0), shell=True) as server:
        try:
            while not psutil.Process(server.pid).net_connections():
                time.sleep(0.05)
            result = measure(Running(f"tcp://127.0.0.1:{port}", ["bench"]), SHORT)
        finally:
            server.kill()
    assert result["pacing_ms"]["n"] > 0
    assert (result["connected"], result["uplink_bytes_lost"], result["first_audio_ms"]) == (2, None, None)
    assert "cpu_ms_per_call_second" not in result


def test_an_idle_server_has_a_cost_and_no_timings(peer):
    result = measure(Command(peer), Scenario(calls=0, seconds=1))
    assert result["rss_idle_mb"] > 10
    assert result["server_cpu"] < 0.5
    assert "pacing_ms" not in result


def test_a_refused_token_is_named(peer):
    with pytest.raises(ProtocolError, match=r"only 0 of 2 calls.*bad token"):
        measure(Command(peer, token_command="echo wrong"), SHORT)


def test_a_closed_port_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ProtocolError, match="refused"):
            measure(Running(f"tcp://127.0.0.1:{closed.getsockname()[1]}", ["t"]), SHORT)


def test_a_server_that_exits_is_quoted():
    with pytest.raises(ConfigError, match=r"(?s)status 3.*no such model"):
        measure(Command("echo no such model; exit 3"), SHORT)


@pytest.mark.parametrize("url", ["127.0.0.1:1", "tcp://127.0.0.1", "wss://127.0.0.1/", "tcp://127.0.0.1:x"])
def test_a_bad_url_is_refused(url):
    with pytest.raises(InputError, match=url):
        measure(Running(url, ["t"]), SHORT)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_and_the_server(peer, number):
    argv = [sys.executable, "-m", "talkover", "bench", "-n", "2", "-s", "3000", "--command", peer]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as bench:
        try:
            assert any("warm-up" in line for line in bench.stderr)
            server = psutil.Process(bench.pid).children(recursive=True)
            os.kill(bench.pid, number)
            assert bench.wait(30) == 1
        finally:
            bench.kill()
    psutil.wait_procs(server, timeout=1)
    assert server
    assert not any(process.is_running() and process.status() != psutil.STATUS_ZOMBIE for process in server)
