"""A capture that is read in many pieces gives what it gives when read in one."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from long_runs import PIECES, WHOLE, as_json, assert_same_rows, lengthened

from scripts.browser import data_in
from scripts.gguf_models import SHAPES
from support import FIXTURES, OPSCOPE, SANITIZED, environment, note_ids, op_counts, opscope, query


@pytest.mark.parametrize("flags", ["--all", "--by phase", "--by thread", "--by kernel", "--by layer --phase decode"])
def test_report_in_pieces(long_run, flags):
    found, expected = (as_json(env, "report", long_run, *flags.split()) for env in (PIECES, WHOLE))
    assert note_ids(found) - {"varying-shapes"} == note_ids(expected)
    assert [finding["id"] for finding in found["findings"]] == [finding["id"] for finding in expected["findings"]]
    assert found.keys() == expected.keys()
    is_sampled = expected["summary"]["sampled"]
    assert_same_rows([found["summary"]], [expected["summary"]], "summary", is_sampled)
    # A lengthened run has each request many times, and any of those copies may be among the slowest.
    slowest = [[row["total_ns"] for row in result["slowest_requests"]] for result in (found, expected)]
    assert slowest[0] == pytest.approx(slowest[1], rel=0.02 if is_sampled else 0.001)
    for key in expected.keys() - {"schema", "summary", "notes", "findings", "slowest_requests"}:
        assert_same_rows(found[key], expected[key], key, is_sampled)


@pytest.mark.parametrize(("name", "times"), [("cuda-every", 700)] + ([] if SANITIZED else [("cpu-moe", 3000)]))
def test_past_two_million_ops_counts_are_exact_and_percentiles_say_that_they_are_not(name, times):
    long_run = lengthened(name, times)
    once = as_json({}, "report", FIXTURES / f"{name}.opscope")
    found, expected = (as_json(env, "report", long_run) for env in ({}, WHOLE))
    assert op_counts(found) == {op: times * calls for op, calls in op_counts(once).items()}
    assert [result["summary"]["exact_percentiles"] for result in (once, found, expected)] == [True, False, True]
    assert note_ids(found) - note_ids(expected) == {"approximate-percentiles"}
    assert_same_rows(found["rows"], expected["rows"], "rows")


def test_requests_that_span_pieces_match_the_replies(served):
    capture, replies = served
    told = [(reply["id_slot"], reply["timings"]["prompt_n"], reply["timings"]["predicted_n"]) for reply in replies]
    rows = as_json(PIECES, "report", capture)["requests"]
    assert sorted((row["sequence"], row["prompt_tokens"], row["generated_tokens"]) for row in rows) == sorted(told)


def test_the_number_of_cores_changes_nothing(long_run):
    one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
    outputs = [opscope("report", long_run, "--format", "json", env=PIECES, **how).stdout for how in ({}, one_core)]
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize("form", ["folded", "ggml-json", "chrome"])
def test_exports_in_pieces_read_back_alike(long_run, form):
    rows = []
    for name, env in (("pieces", PIECES), ("whole", WHOLE)):
        opscope("export", long_run, "--to", form, "-o", name, env=env)
        rows.append(as_json(WHOLE, "report", name)["rows"])
    assert rows[1]
    assert_same_rows(*rows, form, is_sampled="sampled" in long_run.name)


def test_op_list_in_pieces(long_run):
    found, expected = (opscope("export", long_run, "--to", "ops", "-o", "-", env=env).stdout for env in (PIECES, WHOLE))
    assert sorted(found.splitlines()) == sorted(expected.splitlines()) != []


def test_database_in_pieces(long_run):
    statements = [
        "SELECT ops.name, ops.backend, steps.phase, count(*) AS calls, sum(ops.duration_ns) AS total_ns"
        " FROM ops JOIN steps ON steps.id = ops.step GROUP BY 1, 2, 3",
        "SELECT tensor, shape, count(*) AS calls FROM ops GROUP BY 1, 2",
        "SELECT id AS request, phase, context, tokens, depth, start_ns FROM steps",
        "SELECT a.kind, a.name, b.kind AS parent, count(*) AS calls FROM spans a LEFT JOIN spans b ON a.parent = b.id"
        " GROUP BY 1, 2, 3",
        "SELECT name, phase, bytes, sum(calls) AS calls FROM copies GROUP BY 1, 2, 3",
        "SELECT name, usage, bytes, allocated_ns, freed_ns FROM buffers",
        "SELECT name, count(*) AS calls, max(value) AS bytes FROM counters GROUP BY 1",
    ]
    for name, env in (("pieces.sqlite", PIECES), ("whole.sqlite", WHOLE)):
        opscope("export", long_run, "--to", "sqlite", "-o", name, env=env)
    for statement in statements:
        answers = (query(name, statement) for name in ("pieces.sqlite", "whole.sqlite"))
        assert_same_rows(*answers, statement, is_sampled="sampled" in long_run.name)
    outside = "SELECT count(*) AS n FROM ops JOIN spans ON spans.id = span WHERE ops.start_ns < spans.start_ns - 1e5"
    assert query("pieces.sqlite", outside) == [{"n": 0}]


def test_page_in_pieces(long_run):
    def spans_by_lane(env, *flags):
        page = opscope("view", long_run, "-o", "-", *flags, env=env).stdout
        Path("page.html").write_text(page)
        return sorted((lane["holds"], lane["count"]) for lane in data_in(Path("page.html"))["runs"][0]["lanes"])

    # Stretches of one phase that are a few microseconds apart are joined in a run of several pieces.
    nearly = {"phases": 2}
    assert spans_by_lane(PIECES) == [
        (holds, pytest.approx(count, abs=nearly.get(holds, 0))) for holds, count in spans_by_lane(WHOLE)
    ]
    assert 0 < sum(count for _, count in spans_by_lane(PIECES, "--max-spans", 20_000)) <= 21_000


def test_diff_in_pieces(long_run):
    found, expected = (as_json(env, "diff", long_run, long_run) for env in (PIECES, WHOLE))
    totals = [{(row["phase"], row["name"]): row["a_ns"] for row in result["rows"]} for result in (found, expected)]
    assert totals[1]
    assert totals[0] == pytest.approx(totals[1], rel=0.02, abs=5)


@pytest.mark.parametrize("env", [PIECES, WHOLE])
@pytest.mark.parametrize(("context", "shape"), [(1, SHAPES["thin"]), (2, SHAPES["tiny"])])
def test_batches_that_were_not_sampled_take_their_work_from_ones_of_like_size(env, context, shape):
    result = as_json(env, "report", FIXTURES / "cuda-server-draft.opscope", "--context", context, "--by", "weight")
    tokens = sum(phase["computed_tokens"] or 0 for phase in result["phases"])
    flops = sum(row["flops"] for row in result["rows"] if row["name"] == "blk.*.attn_q")
    assert flops == pytest.approx(2 * shape.width**2 * shape.layers * tokens, rel=0.1)


@pytest.mark.parametrize("form", ["chrome", "sqlite"])
def test_an_export_that_is_killed_leaves_nothing_behind(form):
    long_run = lengthened("cpu-moe", 200 if SANITIZED else 2000)
    command = [OPSCOPE, "export", long_run, "--to", form, "-o", "out"]
    with subprocess.Popen(command, env=environment(TMPDIR=Path.cwd())) as export:
        while bytes_written_by(export.pid) < 1_000_000:
            time.sleep(0.01)
        export.kill()
    assert export.returncode == -signal.SIGKILL
    assert os.listdir() == [long_run.name]


def bytes_written_by(pid):
    return int(dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())["wchar"])
