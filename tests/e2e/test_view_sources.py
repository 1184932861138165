"""Pages of what is not a ggml capture: the example runtime's capture, and other tools' files."""

import json
import os
import shutil
from pathlib import Path

import pytest
from pages import MARKUP, assert_same_rows, assert_same_totals, make_page

from support import FIXTURES, report


def write_kineto_trace(path, outer, inner, kernel):
    """Synthetic, in Kineto's layout: five times an op within another, which launches a kernel."""
    events = []
    for i in range(5):
        host = {"ph": "X", "pid": 7, "tid": 7}
        shapes = {"Input Dims": [[64], [8, 32], [32, 64]], "Input type": ["float"] * 3}
        links = {"External id": 2 * i + 2, "correlation": 100 + i}
        events += [
            host | {"cat": "cpu_op", "name": outer, "ts": 1000 * i, "dur": 500, "args": {"External id": 2 * i + 1}},
            host | {"cat": "cpu_op", "name": inner, "ts": 1000 * i + 100, "dur": 300, "args": links | shapes},
            host | {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": 1000 * i + 200, "dur": 20, "args": links},
            {"ph": "X", "pid": 0, "tid": 3, "cat": "kernel", "name": kernel, "ts": 1000 * i + 250, "dur": 600}
            | {"args": links | {"device": 0, "stream": 3}},
        ]
    Path(path).write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    return path


def look_at_every_view(tab):
    for title in tab.views():
        tab.go(title)
        assert not any(word in tab.page.inner_html("main") for word in ("NaN", "undefined", "Infinity")), title
        assert tab.page.locator("img").count() == 0


def assert_has_the_reports_totals(tab, path):
    rows = report(path)["rows"]
    tab.go("Tree")
    assert_same_totals(tab.rows("tree", 'tr[aria-level="1"]'), rows)
    own_ns = sum(row["self_ns"] for row in tab.rows("tree", 'tr[aria-level="1"]'))
    assert own_ns == pytest.approx(sum(row["self_ns"] for row in rows), abs=len(rows))


def test_the_example_runtime(open_tab):
    capture = shutil.copy(FIXTURES / "lazy-image.opscope", ".")  # --all writes files beside it
    expected = report(capture, "--all")
    tab = open_tab(make_page(capture))
    assert tab.views() == ["Overview", "Timeline", "Tree", "Flame", "Roofline", "Memory", "Graph", "Tables"]
    tab.click('[data-finding="compiled-twice"] a')
    assert tab.page.get_attribute(".evidence", "data-card") == "jit"
    for key in ("jit", "kernels", "tasks", "memory_traffic"):
        assert_same_rows(tab.rows(key), expected[key])

    tab.page.go_back()
    tab.click('[data-finding="compile-in-kernel"] a')
    tab.wait_for("timeline")
    assert tab.text("output") == f"{expected['jit_cache'][0]['misses']} matches"
    whole = tab.shown()
    for key in ("Enter", "f"):
        tab.page.keyboard.press(key)
    assert "compile brightness+lookup" in tab.text(".details h2") and tab.shown()[1] < whole[1] / 2

    tab.page.keyboard.press("Escape")
    tab.go("Graph")
    tab.click('.node[aria-label^="brightness+lookup"]')
    assert tab.state()["op"] == "brightness+lookup"
    assert_has_the_reports_totals(tab, capture)
    look_at_every_view(tab)


def test_a_kineto_trace_whose_names_are_markup(open_tab):
    names = [f"{MARKUP}{number}" for number in range(3)]
    trace = write_kineto_trace("trace.json", *names)
    tab = open_tab(make_page(trace), "view=timeline")
    assert not {"Layers", "Memory", "Graph"} & set(tab.views())
    ranged = {(row["kind"], row["name"]): (row["calls"], row["total_ns"]) for row in tab.rows("range")}
    assert ranged["op", names[0]] == (5, 5 * 500_000) and ranged["kernel", names[2]] == (5, 5 * 600_000)
    tab.page.fill("input", names[2])
    tab.page.keyboard.press("Enter")
    assert names[2] in tab.text(".details")
    tab.page.fill("input", "")
    assert_has_the_reports_totals(tab, trace)
    tab.go("Flame")
    tab.page.locator(".frame").last.hover()
    assert MARKUP in tab.text(".tooltip")
    look_at_every_view(tab)


@pytest.mark.skipif("OPSCOPE_SHARED" not in os.environ, reason="needs OPSCOPE_SHARED, a folder of others' samples")
@pytest.mark.parametrize("name", ["a100-alexnet", "v100-resnet50-2021"])
def test_a_real_kineto_trace(name, open_tab):
    trace = Path(os.environ["OPSCOPE_SHARED"]) / "samples" / "kineto" / f"{name}.json.gz"
    tab = open_tab(make_page(trace), "view=timeline&search=conv")
    whole = tab.shown()
    for key in ("Enter", "f"):
        tab.page.keyboard.press(key)
    assert "conv" in tab.text(".details").lower() and tab.shown() != whole
    tab.click('.details a:text-is("Select this op")')
    selected = tab.state()["op"]
    tab.go("Tree")
    assert [row["name"] for row in tab.rows("tree", "tr.on")] == [selected]
    tab.page.keyboard.press("Escape")
    while tab.page.locator("td.link").count() > 0:
        tab.click("td.link")
    assert_has_the_reports_totals(tab, trace)
    look_at_every_view(tab)


def test_files_without_a_timeline_get_none(open_tab):
    Path("stacks.txt").write_text("main;load 3\nmain;run;step 7\n")
    tab = open_tab(make_page("stacks.txt"), "view=flame")
    assert tab.views() == ["Overview", "Flame", "Tables"]
    frames = tab.page.locator(".frame").evaluate_all("all => all.map(frame => frame.textContent)")
    assert frames == ["all10", "main10", "run7", "step7", "load3"]
    look_at_every_view(tab)

    Path("llama.log").write_text(
        "llama_perf_context_print: prompt eval time = 200.0 ms / 50 tokens (4.0 ms per token, 250 tokens per second)\n"
        "llama_perf_context_print: eval time = 1000.00 ms / 40 runs (25.00 ms per token, 40.00 tokens per second)\n"
    )
    tab.open(make_page("llama.log"))
    assert "Timeline" not in tab.views() and tab.text(".tile") == "eval40.0tokens/s"
    assert_same_rows(tab.rows("stages"), report("llama.log")["stages"])
    look_at_every_view(tab)
