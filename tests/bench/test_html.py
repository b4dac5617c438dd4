import re
from xml.etree import ElementTree

from talkover.bench import find_capacity
from talkover.bench.html import render


def plots(page):
    return [ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", page)]


def test_the_report_holds_the_figures_and_needs_no_other_file(result):
    page = render(result)
    assert f"<td>{result['pacing_ms']['p99']:.2f}</td>" in page
    assert [len(plot.findall("g/polyline")) for plot in plots(page)] == [2] * 5
    assert not re.search(r"src=|href=|url\(|<script", page)


def test_what_the_server_said_stays_text(result):
    page = render(result | {"intact": False, "first_fault": "<script>", "load_saturated": True})
    assert "Not intact: &lt;script&gt;" in page
    assert "load generator was the bottleneck" in page


def test_a_search_is_plotted_with_its_best_run(result):
    steady = result | {"load_saturated": False, "uplink_ms": None}
    page = render(
        find_capacity(lambda calls: steady | {"calls": calls, "intact": calls <= 9}, 8, pacing_ms=1e6)
    )
    assert "carries 9 calls" in page
    assert "<h1>9 calls for 6 s" in page
    assert len(plots(page)) == 7
