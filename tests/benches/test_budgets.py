import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from benches import budgets
from benches.__main__ import main
from benches.clients import DRIVERS
from talkover.bench import Scenario


@pytest.fixture
def check(tmp_path):
    """Runs the command on given figures."""

    def invoke(figures, *options):
        (tmp_path / "in.json").write_text(json.dumps({"figures": figures}))
        files = ["--reuse", str(tmp_path / "in.json"), "--save", str(tmp_path / "out.json")]
        return CliRunner().invoke(main, [*options, *files])

    return invoke


def memory(ours, **more):
    return {
        "ours": {"rss_kb_per_call": ours, "calls": 1000, **more},
        "tuned": {"rss_kb_per_call": 160, "calls": 1000},
    }


@pytest.mark.parametrize(("ours", "full", "quick"), [(80, 0, 0), (90, 1, 0), (100, 1, 1)])
def test_the_exit_status_follows_the_limit_and_quick_has_a_margin(check, ours, full, quick):
    assert check(memory(ours), "memory").exit_code == full
    assert check(memory(ours), "memory", "--quick").exit_code == quick


@pytest.mark.parametrize(
    ("figures", "why"),
    [
        (memory(1, intact=False), "not intact"),
        (memory(1, load_saturated=True), "saturated"),
        (memory(None), "no figure"),
    ],
)
def test_a_good_figure_from_a_bad_run_breaks_the_budget(check, figures, why):
    outcome = check(figures, "memory")
    assert outcome.exit_code == 1
    assert why in outcome.output


@pytest.mark.parametrize(("cpu", "status"), [(2.9, 0), (3.1, 1)])
def test_opus_may_add_a_quarter_more_than_libopus_takes(check, cpu, status):
    opus = {"cpu_ms_per_call_second": cpu, "libopus_ms_per_call_second": 2.0}
    assert check({"opus": opus, "pcm": {"cpu_ms_per_call_second": 0.5}}, "opus").exit_code == status


@pytest.mark.parametrize(("ours", "status"), [(2500, 0), (2490, 1)])
def test_capacity_must_reach_both_multiples(check, ours, status):
    calls = {"talkover": ours, "tuned": 1100, "pipecat": 250}
    assert (
        check({f"capacity_{name}": {"calls": n} for name, n in calls.items()}, "capacity").exit_code == status
    )


def test_the_chart_draws_bars_in_proportion(check, tmp_path):
    check(memory(40), "memory", "--chart", str(tmp_path / "chart.svg"))
    ours, tuned = (
        int(bar.get("width")) for bar in ElementTree.parse(tmp_path / "chart.svg").iterfind(".//{*}rect")
    )
    assert tuned == 4 * ours


@pytest.mark.parametrize("quick", [False, True])
def test_every_budget_names_a_source_and_every_run_is_a_scenario(quick):
    sheet = budgets.load(quick)
    paths = (
        path
        for group in sheet.budgets.values()
        for each in group
        for path in (each.of, each.minus, each.over)
    )
    used = {path.split(".")[0] for path in paths if path}
    clients = {f"client_{name}_{n}" for name in (*DRIVERS, "duplex") for n in (1, 200)}
    assert used - clients <= {
        *sheet.runs,
        "cpu",
        "micro",
        "interruption",
        *(f"capacity_{name}" for name in [*sheet.capacity, "talkover"]),
    }
    assert not (quick and any("pipecat" in name for name in used))
    for run in sheet.runs.values():
        Scenario(
            **{key: value for key, value in run.items() if key not in ("server", "cores", "environment")}
        )
