"""--from and --until: what a window holds, and that the rest of a long capture is skipped."""

from pathlib import Path

import pytest
from long_runs import PIECES, WHOLE, as_json, assert_same_rows, lengthened
from pages import make_page

from support import FIXTURES, note_ids, opscope, query, report, split_chunks

SERVER = FIXTURES / "cuda-server-draft.opscope"


@pytest.fixture(scope="module")
def skippable(tmp_path_factory):
    """Long enough for a window to skip some of it, also beyond the 2 MiB that are read for definitions."""
    return lengthened("cpu-moe", 700, tmp_path_factory.mktemp("skippable"))


def window(from_ns, until_ns):
    return ["--from", f"{from_ns}ns", "--until", f"{until_ns}ns"]


def test_windows_in_pieces(long_run):
    whole = as_json(WHOLE, "report", long_run)
    cuts = [whole["summary"]["wall_ns"] * part // 100 for part in (0, 13, 55, 57, 90, 101)]
    ops = 0
    for limits in zip(cuts, cuts[1:], strict=False):
        found, expected = (as_json(env, "report", long_run, *window(*limits)) for env in (PIECES, WHOLE))
        for key in ("rows", "phases"):
            assert_same_rows(found[key], expected[key], (key, limits), whole["summary"]["sampled"])
        assert found["summary"]["wall_ns"] == whole["summary"]["wall_ns"]
        ops += found["summary"]["op_count"]
    if not whole["summary"]["sampled"]:
        assert ops == whole["summary"]["op_count"]


def test_a_window_skips_what_lies_before_it(skippable):
    chunks = split_chunks(skippable.read_bytes())
    damaged = len(chunks) // 5
    chunks[damaged] = chunks[damaged][:40] + bytes(len(chunks[damaged]) - 40)
    Path("damaged.opscope").write_bytes(b"".join(chunks))
    assert "unreadable_bytes" in as_json(PIECES, "report", "damaged.opscope")["summary"]["lost"]
    found = as_json(PIECES, "report", "damaged.opscope", "--from", "-1s")
    assert "start-skipped" in note_ids(found)
    assert found["summary"]["lost"] == {} and found["summary"]["op_count"] > 0
    assert_same_rows(found["rows"], as_json(WHOLE, "report", skippable, "--from", "-1s")["rows"], "rows")


@pytest.mark.parametrize(
    "command",
    [
        "report FILE",
        "diff FILE FILE",
        "view FILE -o -",
        "export FILE --to folded -o -",
        "query FILE SELECT/**/count(*),min(start_ns)FROM/**/ops",
    ],
)
def test_negative_times_count_from_the_end(served, command):
    wall_ns = as_json(WHOLE, "report", served[0])["summary"]["wall_ns"]
    words = [served[0] if word == "FILE" else word for word in command.split()]
    back = (-wall_ns // 2, -wall_ns // 4)
    from_end, from_start, unfiltered = (
        opscope(*words, *flags, env=PIECES).stdout
        for flags in (window(*back), window(*(wall_ns + ns for ns in back)), [])
    )
    assert from_end == from_start != unfiltered


def test_a_request_that_outlasts_the_window_keeps_all_its_tokens(served):
    def counts(result):
        return [(row["sequence"], row["prompt_tokens"], row["generated_tokens"]) for row in result["requests"]]

    capture = served[0]
    whole = as_json(WHOLE, "report", capture)
    for request in [*whole["requests"][10::80], max(whole["requests"], key=lambda row: row["generated_tokens"])]:
        limits = window(request["start_ns"] - 100_000, request["start_ns"] + 100_000)
        assert (
            counts(as_json(PIECES, "report", capture, *limits))
            == counts(as_json(WHOLE, "report", capture, *limits))
            != []
        )


@pytest.mark.parametrize("limits", [["--from", "1d"], ["--from", "-1s"], ["--from", "30s", "--until", "31s"]])
def test_a_window_knows_the_length_of_the_run(skippable, limits):
    found, whole = (as_json(PIECES, "report", skippable, *flags)["summary"] for flags in (limits, []))
    assert (found["wall_ns"], found["complete"]) == (whole["wall_ns"], whole["complete"])


def test_captures_that_were_joined_have_one_end_in_either_order(skippable):
    parts = [skippable.read_bytes(), (FIXTURES / "cuda-every.opscope").read_bytes()]
    Path("forth").write_bytes(parts[0] + parts[1])
    Path("back").write_bytes(parts[1] + parts[0])
    forth, back = (as_json(PIECES, "report", name, "--from", "-2s")["summary"] for name in ("forth", "back"))
    assert forth["op_count"] == back["op_count"] > 0
    assert forth["wall_ns"] == back["wall_ns"]


@pytest.mark.parametrize(
    ("text", "ns"), [("1.5", 1.5e9), ("1s500ms", 1.5e9), ("1h30m", 5400e9), ("2min", 120e9), ("1d", 86400e9)]
)
def test_the_report_says_which_window_it_shows(text, ns):
    assert report(SERVER, "--from", text)["summary"]["from_ns"] == ns
    assert f" from {ns / 1e9:.3f} s, of 3.30 s wall" in opscope("report", SERVER, "--from", text).stdout


@pytest.mark.parametrize("text", ["1m30", "1s-1s", "s", "1h 30m", "1m.5s"])
def test_a_time_that_is_unclear_is_refused(text):
    done = opscope("report", SERVER, "--from", text, check=False)
    assert done.returncode == 2 and "1h30m" in done.stderr


def test_counters_and_memory_open_the_window_at_their_level_and_end_with_it():
    before = query(SERVER, "SELECT value FROM counters WHERE name = 'memory CUDA0' AND time_ns < 2e9 ORDER BY time_ns")
    statement = "SELECT name, time_ns, value FROM counters ORDER BY time_ns"
    rows = as_json({}, "query", SERVER, statement, "--from", "2s", "--until", "2.5s")["rows"]
    assert all(2e9 <= row["time_ns"] < 2.5e9 for row in rows)
    assert {"name": "memory CUDA0", "time_ns": 2e9, "value": before[-1]["value"]} in rows
    levels = report(SERVER, "--memory", "--from", "2s", "--until", "2.5s")["memory_over_time"]
    assert {row["backend"] for row in levels if row["time_ns"] == 2e9} == {"CPU", "CUDA0"}


def test_the_page_opens_on_the_window(open_tab):
    tab = open_tab(make_page(SERVER, "--from", "2s", "--until", "2.5s"))
    assert "Memory" in tab.views()
    tab.go("Timeline")
    assert 500 <= float(tab.text("body").split("In view: ")[1].split(" ms")[0]) < 550


def test_a_window_without_a_sample_says_why_its_ops_are_not_timed():
    capture = FIXTURES / "cuda-sampled.opscope"
    untimed = "SELECT * FROM steps WHERE phase = 'decode' AND id NOT IN (SELECT step FROM ops WHERE backend = 'CUDA0')"
    step = query(capture, untimed)[3]
    result = report(capture, *window(step["start_ns"], step["start_ns"] + step["duration_ns"]))
    assert "window-not-sampled" in note_ids(result) - note_ids(report(capture))
