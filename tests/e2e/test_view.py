"""`opscope view`: the command, what its page gives away, and that its numbers are the report's."""

import json
import os
import shutil
import socket
from pathlib import Path

import pytest
from pages import MARKUP, assert_same_rows, assert_same_totals, make_page

from scripts.browser import data_in
from support import FIXTURES, host, opscope, record, report

CUDA = FIXTURES / "cuda-exact.opscope"
NO_DESKTOP = {"DISPLAY": "", "WAYLAND_DISPLAY": "", "BROWSER": ""}


def spans_in(page):
    lanes = data_in(page)["runs"][0]["lanes"]
    return sum(lane["count"] * (1 + lane["threads"]) for lane in lanes if lane["holds"] != "phases")


def test_without_a_display_it_prints_the_path():
    shutil.copy(CUDA, "run.opscope")
    done = opscope("view", "run.opscope", env=NO_DESKTOP)
    assert (done.stdout, done.stderr) == (f"{Path.cwd()}/run.opscope.html\n", "")
    assert opscope("view", "run.opscope", "-o", "-").stdout == Path("run.opscope.html").read_text()


def test_with_a_display_it_opens_the_page():
    os.mkfifo("opened")
    Path("xdg-open").write_text('#!/bin/sh\necho "$1" > opened\n')
    Path("xdg-open").chmod(0o755)
    opscope("view", CUDA, "-o", "a $b.html", env=NO_DESKTOP | {"DISPLAY": ":0", "PATH": Path.cwd()})
    assert Path("opened").read_text() == f"{Path.cwd()}/a $b.html\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["view", "absent.opscope"], "absent.opscope"),
        (["view", "run.opscope", "-o", "./run.opscope"], "would overwrite ./run.opscope"),
        (["report", "run.opscope", "--html-viewer", "run.opscope"], "would overwrite run.opscope"),
        (["view", "run.opscope", "-o", "absent/page.html"], "cannot write absent/page.html"),
        (["view", "run.opscope", "--max-spans", "many"], "--max-spans"),
        (["view", "run.opscope", "--context", "7"], "no context 7"),
        (["view", "run.opscope", "run.opscope", "run.opscope"], "--vs"),
    ],
)
def test_mistakes_are_named_and_lose_nothing(arguments, message):
    shutil.copy(CUDA, "run.opscope")
    done = opscope(*arguments, check=False, env=NO_DESKTOP)
    assert done.returncode == 2 and message in done.stderr
    assert Path("run.opscope").read_bytes() == CUDA.read_bytes()
    assert not list(Path().glob("*.html"))


def test_report_takes_the_flags_of_the_ggml_profiler():
    done = opscope("report", CUDA, "--html-viewer", "few.html", "--html-max-records", "900")
    assert "Time by op" in done.stdout and "The timeline holds" in done.stderr
    assert 450 < spans_in(Path("few.html")) <= 900


def test_a_page_without_all_spans_keeps_exact_totals_and_says_so(open_tab):
    record(host("direct", threads=2, graphs=200, ops=50))
    page = make_page("run.opscope", "--max-spans", "5000")
    # A graph and its split, and for each op a span of its own and one for each thread.
    # The graph is built once.
    every = 200 * (2 + 50 * 3) + 1
    assert spans_in(make_page("run.opscope", "--max-spans", "0", name="all.html")) == every
    assert 4800 < spans_in(page) <= 5000
    tab = open_tab(page)
    assert f"holds {spans_in(page):,} of {every:,} spans" in tab.text('[data-note="detail-left-out"]')
    tab.go("Tree")
    assert_same_totals(tab.rows("tree", 'tr[aria-level="1"]'), report()["rows"])
    tab.go("Timeline")
    assert "without the spans left out" in tab.text(".details h2")


@pytest.mark.parametrize("name", ["llama", "cuda-exact", "cuda-sampled", "cuda-cpu-moe"])
def test_every_number_is_the_reports(name, llama_capture, open_tab):
    capture = shutil.copy(llama_capture if name == "llama" else FIXTURES / f"{name}.opscope", "run.opscope")
    expected = report(capture, "--all")
    page = make_page(capture)
    tab = open_tab(page, "view=tables&" + "&".join(f"all.{key}=1" for key in expected))
    tables = tab.page.locator("[data-table]").evaluate_all("tables => tables.map(table => table.dataset.table)")
    assert {"phases", "rows", "weights", "memory", "graph", "roofline"} <= set(tables)
    for key in set(tables) - {"threads"}:
        assert_same_rows(tab.rows(key), expected[key])

    # And they are written as the terminal writes them.
    lines = opscope("report", capture, "--top", "0", env={"COLUMNS": 400}).stdout.splitlines()
    for row in tab.page.locator('[data-table="rows"] tbody tr').evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent).filter(text => text !== '–'))"
    ):
        assert any(all(cell in line for cell in row) for line in lines), row

    tab.go("Tree")
    for key in ("weight", "layer"):
        tab.click(f'[data-focus="by {key}"]')
        assert_same_totals(tab.rows("tree", 'tr[aria-level="1"]'), report(capture, "--by", key)["rows"])
    tab.page.select_option("select", "decode")
    decode = report(capture, "--phase", "decode", "--by", "layer")["rows"]
    assert_same_totals(tab.rows("tree", 'tr[aria-level="1"]'), decode)
    shares = {row["name"]: row["share"] for row in tab.rows("tree", 'tr[aria-level="1"]')}
    assert shares["1"] == pytest.approx(next(row["share"] for row in decode if row["name"] == "1"))

    tab.go("Layers")
    cells = tab.page.locator('.cell[aria-label$=", layer 1"]').evaluate_all("all => all.map(c => +c.dataset.value)")
    assert sum(cells) == pytest.approx(next(row["total_ns"] for row in decode if row["name"] == "1"), abs=1)
    tab.go("Overview")
    assert_same_rows(tab.rows("rows"), report(capture, "--phase", "decode")["rows"])


def test_a_diff_shows_its_changes_and_both_runs(open_tab):
    a, b = FIXTURES / "cuda-every.opscope", CUDA
    opscope("view", a, b, "--no-open")
    tab = open_tab(Path("cuda-every-vs-cuda-exact.html"), "all.rows=1")
    for key in ("op", "layer"):
        expected = json.loads(opscope("diff", a, b, "--by", key, "--format", "json").stdout)
        tab.click(f'[data-focus="changes {key}"]')
        assert_same_rows(tab.rows("rows"), expected["rows"])
    assert_same_rows(tab.rows("phases"), expected["phases"])
    tab.click('[data-table="rows"] td[data-key="name"][data-value="layer 3"]')
    tab.go("Tree")
    assert tab.state()["layer"] == "3"
    for side, capture in (("B", b), ("A", a)):
        tab.click(f'[data-focus="run {side}"]')
        assert_same_totals(tab.rows("tree", 'tr[aria-level="1"]'), report(capture)["rows"])


def test_the_page_names_neither_the_users_home_nor_the_host(tmp_path):
    home, machine = tmp_path / "staff" / "grace", socket.gethostname()
    secrets = {"GGML_A": f"{home}/a.gguf", "GGML_B": "/home/ada/b.gguf", "GGML_C": f"{machine}.gguf"}
    capture = f"{machine}.opscope"
    record(host("direct"), capture, env=secrets)
    assert str(home) in opscope("report", capture, "--format", "json").stdout
    opscope("view", capture, tmp_path / capture, "--no-open", "-o", "page.html", env={"HOME": home})
    data = data_in(Path("page.html"))
    variables = set(data["runs"][0]["report"]["summary"]["variables"])
    masked = "localhost" if machine == "localhost" else "<host>"
    assert {"GGML_A=a.gguf", "GGML_B=b.gguf", f"GGML_C={masked}.gguf"} <= variables
    assert [run["name"] for run in data["runs"]] == [f"{masked}.opscope"] * 2
    assert not any(text in json.dumps(data) + Path("page.html").read_text() for text in (str(home), "/home/"))


def test_names_stay_text(open_tab):
    name = MARKUP.replace("/", "")
    # The registry lets this variable hold any text.
    record(host("direct"), name, env={"LLAMA_ARG_OVERRIDE_TENSOR": name})
    page = make_page(name)
    assert "onerror" not in page.read_text()
    tab = open_tab(page, f"op={MARKUP}&search={MARKUP}")
    assert tab.page.title() == f"{name} · opscope"
    assert MARKUP in tab.text(".chip")
    tab.page.keyboard.press("Escape")
    for title in tab.views():
        tab.go(title)
        assert tab.page.locator("img").count() == 0
    assert f"LLAMA_ARG_OVERRIDE_TENSOR={name}" in tab.text('[data-card="summary"]')
    assert {"<b>|`x`", "\\xff\\xfe", "层-*"} <= {row["name"] for row in tab.rows("graph")}


def test_a_run_without_graphs_has_only_the_views_that_say_why(open_tab):
    record(["true"])
    tab = open_tab(make_page("run.opscope"), "view=timeline")
    assert tab.views() == ["Overview", "Tables"]
    assert tab.text('[data-note="no-ggml"]')
