"""Groupings, filters and forms of the report."""

import csv
import io
import json
import os
import pty
import unicodedata
from itertools import pairwise

import pytest

from support import FIXTURES, OPSCOPE, by_name, environment, execute, host, opscope, record, report

KEYS = ["op", "tensor", "weight", "layer", "shape", "kernel", "backend"]


def ops_in(result):
    return [row for row in result["rows"] if row["kind"] == "op"]


def test_json_keeps_the_contract(llama_capture):
    result = report(llama_capture)
    summary = result["summary"]
    assert (result["schema"], summary["source"], summary["complete"], summary["lost"]) == (1, "opscope", True, {})
    assert all(type(summary[key]) is int for key in ("wall_ns", "graph_ns", "op_ns", "op_count"))
    assert summary["wall_ns"] > summary["graph_ns"] > summary["op_ns"] > 0
    for row in ops_in(result):
        assert all(type(row[key]) is int for key in ("calls", "total_ns", "self_ns", "bytes", "flops"))
        assert row["min_ns"] <= row["median_ns"] <= row["p99_ns"] <= row["max_ns"]
        assert row["self_ns"] + row["wait_ns"] == pytest.approx(row["total_ns"], abs=1)
        assert row["backend"] == "CPU"
    totals = [row["total_ns"] for row in result["rows"]]
    assert totals == sorted(totals, reverse=True)
    assert all(type(phase[key]) is int for phase in result["phases"] for key in ("graphs", "tokens", "total_ns"))
    assert all({"id", "text", "cost_ns"} <= set(finding) for finding in result["findings"])


@pytest.mark.parametrize("key", KEYS)
def test_every_grouping_accounts_for_all_the_time(llama_capture, key):
    result = report(llama_capture, "--by", key)
    phases = by_name(result["phases"])
    assert sum(row["calls"] for row in ops_in(result)) == result["summary"]["op_count"]
    total_ns = sum(row["total_ns"] for row in result["rows"])
    assert total_ns == pytest.approx(phases["prefill"]["total_ns"] + phases["decode"]["total_ns"], rel=1e-4)


def test_names_follow_the_model(llama_capture):
    def names(key):
        return by_name(ops_in(report(llama_capture, "--by", key, "--phase", "decode")))

    layers = names("layer")
    assert set(layers) == {"0", "1", "2", "3", "(output head)", "(no layer)"}
    assert layers["(output head)"]["calls"] == 40
    assert layers["0"]["calls"] == layers["1"]["calls"] == layers["2"]["calls"]
    assert names("tensor")["ffn_out-2"]["calls"] == 40
    assert names("shape")["MUL_MAT q4_0[512,256] × f32[512]"]["calls"] == 4 * 40
    assert by_name(report(llama_capture, "--phase", "decode")["weights"])["blk.*.ffn_down"]["calls"] == 4 * 40
    assert by_name(report(llama_capture, "--by", "phase")["rows"])["decode"]["calls"] == 40


def test_each_threads_work_and_wait_fill_the_ops(llama_capture):
    result = report(llama_capture, "--by", "thread")
    rows, summary = by_name(result["rows"]), result["summary"]
    assert set(rows) == {"thread 0", "thread 1"}
    assert all(row["wait_ns"] > 0 and row["self_ns"] > 0 for row in rows.values())
    cold_ns = sum(row["cold_ns"] or 0 for row in report(llama_capture)["rows"] if row["kind"] == "op")
    assert rows["thread 0"]["total_ns"] == pytest.approx(summary["op_ns"] + cold_ns, rel=1e-3)
    # Either may be preempted in a graph's last barrier. The worker leaves it after the leader came, within the graph.
    assert rows["thread 0"]["self_ns"] < rows["thread 1"]["total_ns"] < summary["graph_ns"]

    quiet = report(FIXTURES / "cpu-moe.opscope", "--by", "thread")
    assert [row["total_ns"] for row in quiet["rows"]] == pytest.approx([quiet["summary"]["op_ns"]] * 2, rel=1e-3)


def test_filters(llama_capture):
    def count(*flags):
        return report(llama_capture, *flags)["summary"]["op_count"]

    whole = report(llama_capture)
    assert count("--phase", "prefill") + count("--phase", "decode") == count("--phase", "prefill,decode") == count()
    assert count("--name", "blk.*.ffn_down") == 4 * 41 and count("--name", "blk.1.ffn_down") == 41
    assert count("--name", "rope") == by_name(whole["rows"])["ROPE"]["calls"]
    assert count("--backend", "cpu") == count() and count("--backend", "CUDA") == 0
    ops = json.loads(opscope("query", llama_capture, "SELECT start_ns FROM ops", "--format", "json").stdout)["rows"]
    starts = sorted(op["start_ns"] for op in ops)
    cuts = [0, *(starts[len(starts) * fifth // 5] for fifth in range(1, 5)), whole["summary"]["wall_ns"]]
    parts = [count("--from", f"{begin}ns", "--to", f"{end}ns") for begin, end in pairwise(cuts)]
    assert parts == [sum(begin <= start < end for start in starts) for begin, end in pairwise(cuts)]
    assert sum(parts) == count() and max(parts) < count()
    assert report(llama_capture, "--top", "3")["rows"] == whole["rows"][:3]
    assert "Nothing matches" in opscope("report", llama_capture, "--name", "nothing").stdout


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--by", "colour"], "layer"),
        (["--top", "-1"], "whole number"),
        (["--from", "2s", "--to", "1s"], "earlier"),
        (["--context", "9"], "no context 9"),
        (["--phase", "decoding"], "decode"),
    ],
)
def test_bad_options_say_what_would_do(llama_capture, flags, words):
    done = opscope("report", llama_capture, *flags, check=False)
    assert done.returncode == 2 and words in done.stderr


def test_csv_has_the_jsons_figures_and_reads_from_a_pipe(llama_capture):
    text = opscope("report", "-", "--format", "csv", stdin=llama_capture.read_bytes()).stdout.decode()
    rows = [(row["name"], int(row["total_ns"])) for row in csv.DictReader(io.StringIO(text))]
    assert rows == [(row["name"], row["total_ns"]) for row in report(llama_capture)["rows"]]


@pytest.mark.parametrize("width", [40, 60, 80, 132])
def test_text_fits_the_terminal(llama_capture, width):
    for flags in ([], ["--all"], ["--by", "shape"]):
        lines = opscope("report", llama_capture, *flags, env={"COLUMNS": width}).stdout.splitlines()
        assert max(map(len, lines)) <= width
        assert any("MUL_MAT" in line and "%" in line for line in lines)


@pytest.mark.parametrize("variables, coloured", [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_colour_is_for_terminals_that_want_it(llama_capture, variables, coloured):
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(OPSCOPE, [OPSCOPE, "report", llama_capture], environment(**{"TERM": "xterm"} | variables))
    with open(terminal, "rb") as screen:
        assert screen.readline().startswith(b"\x1b[1m") == coloured
    os.waitpid(pid, 0)


def test_a_locale_without_unicode_gets_ascii(llama_capture):
    assert opscope("report", llama_capture, "--all", env={"LC_ALL": "C"}).stdout.isascii()


def test_names_stay_text_in_every_form():
    record(host("direct"))

    def form(name):
        return opscope("report", "run.opscope", "--by", "tensor", "--format", name, stdin=b"").stdout.decode("utf-8")

    assert {"=1+1", 'a"b,c', "line\nbreak", "\ufffd\ufffd"} <= set(
        by_name(report("run.opscope", "--by", "tensor")["rows"])
    )
    assert {"'=1+1", 'a"b,c', "line\nbreak"} <= {row["name"] for row in csv.DictReader(io.StringIO(form("csv")))}
    assert r"\<b\>\|\`x\`" in form("md") and "\x1b" not in form("text") + form("md") + form("csv")

    def column_of_share(line):
        return sum(2 if unicodedata.east_asian_width(c) == "W" else 1 for c in line[: line.index("%")])

    rows = form("text").split("Time by tensor")[1].splitlines()
    assert len({column_of_share(line) for line in rows if "%" in line}) == 1


def test_a_full_output_is_an_error(llama_capture):
    assert execute(["sh", "-c", f"'{OPSCOPE}' report '{llama_capture}' >/dev/full"], check=False).returncode == 2
