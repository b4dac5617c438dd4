import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from talkover.cli import main


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-n -1", "'--calls'"),
        ("--uplink-frame-ms 5", "'--uplink-frame-ms'"),
        ("--codec opus --uplink-frame-ms 20", "always 60 ms"),
        ("-n 0 --burst 5", "at least one live call"),
        ("--url tcp://127.0.0.1:1", "needs --tokens"),
        ("--provider-port 9", "needs --url"),
        ("--html no/such/folder/report.html", "no folder"),
    ],
)
def test_bad_options_are_refused_before_anything_starts(options, message):
    outcome = CliRunner().invoke(main, ["bench", *options.split()])
    assert outcome.exit_code == 2
    assert message in outcome.stderr


@pytest.mark.parametrize(
    "options", ["--websocket --tls --ragged --uplink-frame-ms 20", "--codec opus --burst 2"]
)
def test_our_gateway_carries_each_path_intact(options, tmp_path):
    short = f"bench -n 4 -s 6 --reply-seconds 1 --json --html report.html {options}"
    done = subprocess.run(
        [sys.executable, "-m", "talkover", *short.split()], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done
    result = json.loads(done.stdout)
    assert (result["replies"], result["barge_in_ms"]["n"]) == (4, 1)
    assert result["uplink_ms"]["n"] > 0
    assert ("libopus_ms_per_call_second" in result) == ("opus" in options)
    assert "<svg" in (tmp_path / "report.html").read_text()
