"""The CPU's ops and threads are sampled, while every graph is counted and timed."""

import os
import signal
import subprocess
import time
from collections import Counter

import pytest

from bench.metrics import family_of
from support import (
    FIXTURES,
    LLAMA_BUILDS,
    SANITIZED,
    by_name,
    driver,
    execute,
    note_ids,
    op_counts,
    query,
    record,
    report,
    start_recording,
)

FIRST_GRAPHS = 256
ROUNDS, TOKENS = 6, 250
SCRIPT = f"c 0\nd {TOKENS}\n" * ROUNDS


def graphs_with_ops(capture):
    return [row["step"] for row in query(capture, "SELECT DISTINCT step FROM runs ORDER BY step")]


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sampling")
    command = driver("thin", "hash=1")
    outputs = [record(command, folder / mode, "--cpu", mode, stdin=SCRIPT).stdout for mode in ("sampled", "every")]
    assert outputs[0].split()[-1] == outputs[1].split()[-1] == execute(command, SCRIPT).stdout.split()[-1]
    return folder / "sampled", folder / "every"


def test_a_sample_is_a_fraction_of_the_bytes_and_says_what_it_is(captures):
    sampled, every = map(report, captures)
    assert sampled["summary"]["graph_count"] == every["summary"]["graph_count"] == ROUNDS * TOKENS
    assert sampled["summary"]["sampled"] and sampled["summary"]["sampling_error"] > 0
    assert not every["summary"]["sampled"] and every["summary"]["sampling_error"] is None
    assert sampled["summary"]["lost"] == {} and "(ops not timed)" not in by_name(sampled["rows"])
    assert by_name(sampled["rows"])["MUL_MAT"]["method"] == "host clock (sampled)"
    assert len(graphs_with_ops(captures[1])) == ROUNDS * TOKENS
    assert captures[0].stat().st_size < captures[1].stat().st_size / 2


def test_the_first_graphs_all_keep_their_ops(captures):
    steps = graphs_with_ops(captures[0])
    assert steps[FIRST_GRAPHS - 1] - steps[0] == FIRST_GRAPHS - 1 and len(steps) < ROUNDS * TOKENS


def test_ops_threads_and_sql_are_scaled_to_the_whole_run(captures):
    sampled, every = map(report, captures)
    assert op_counts(sampled) == op_counts(every)
    summary = sampled["summary"]
    assert 0.8 * summary["graph_ns"] < summary["op_ns"] <= summary["graph_ns"]
    threads = [row for row in report(captures[0], "--by", "thread")["rows"] if row["kind"] == "thread"]
    assert [row["calls"] for row in threads] == [every["summary"]["op_count"]] * 2
    assert [row["total_ns"] for row in threads] == pytest.approx([summary["op_ns"]] * 2, rel=0.05)
    assert all(0 < row["wait_ns"] < row["total_ns"] for row in sampled["rows"] if row["kind"] == "op")
    (scaled,) = query(captures[0], "SELECT sum(calls) AS calls, sum(total_ns) AS ns FROM ops")
    assert scaled == pytest.approx({"calls": summary["op_count"], "ns": summary["op_ns"]}, rel=1e-3)


def test_a_cold_call_in_the_threads_sample_counts_once():
    capture = FIXTURES / "cpu-cold-sample.opscope"
    result = report(capture)
    cold_ns = by_name(result["rows"])["(cold calls)"]["total_ns"]
    threads = [row["total_ns"] for row in report(capture, "--by", "thread")["rows"] if row["kind"] == "thread"]
    assert threads == pytest.approx([result["summary"]["op_ns"] + cold_ns] * 2, abs=cold_ns / 4)


@pytest.mark.parametrize("build", LLAMA_BUILDS[-1:] if SANITIZED else LLAMA_BUILDS)
def test_counts_equal_those_of_ggmls_callback(build):
    # Prompts of several lengths, and answers that reach into a larger view of the cache.
    script = "".join(f"c 0\np {length}\nd 300\n" for length in (3, 9, 4, 12, 10))
    command = driver("thin", "threads=1", build=build)
    counted = execute([*command, "callback=1"], script).stdout.splitlines()
    expected = Counter({line.split()[1]: int(line.split()[2]) for line in counted if line.startswith("op ")})
    record(command, stdin=script)
    result = report()
    assert result["summary"]["sampled"] and op_counts(result) == expected


def test_a_graph_that_stalls_keeps_its_ops_and_counts_only_for_itself():
    stall_ns = 60e6
    with start_recording(driver("thin", "threads=1"), stdin=subprocess.PIPE) as launcher:
        launcher.stdin.write(SCRIPT + "c 0\nd 250\n")
        launcher.stdin.close()
        for _ in range(2 * ROUNDS):
            launcher.stdout.readline()
        pid = family_of(launcher.pid)["drive_llama"]
        for _ in range(8):
            os.kill(pid, signal.SIGSTOP)
            time.sleep(stall_ns / 1e9)
            os.kill(pid, signal.SIGCONT)
            time.sleep(0.02)
        launcher.stdout.read()
    slow = query(
        "run.opscope",
        "SELECT (SELECT max(duration_ns) FROM runs WHERE runs.step = spans.step) AS op_ns,"
        " (SELECT max(calls) FROM runs WHERE runs.step = spans.step) AS calls"
        f" FROM spans WHERE kind = 'split' AND duration_ns >= {stall_ns}",
    )
    # A stop may also fall between graphs, or while a split is being planned. Its ops are then as fast as ever, and
    # if that graph was due to be sampled, they rightly stand for others too.
    kept = [row for row in slow if row["calls"] is not None]
    assert len(kept) > len(slow) / 2 and max(row["op_ns"] for row in kept) >= stall_ns
    assert all(row["calls"] == 1 for row in kept if row["op_ns"] > stall_ns / 2)


def test_a_window_without_a_sample_says_so(captures):
    sampled = set(graphs_with_ops(captures[0]))
    steps = query(captures[0], "SELECT id, start_ns, duration_ns FROM steps WHERE phase = 'decode'")
    step = next(it for it in steps if not sampled & {it["id"] - 1, it["id"], it["id"] + 1})
    window = ["--from", f"{step['start_ns']}ns", "--until", f"{step['start_ns'] + step['duration_ns']}ns"]
    result = report(captures[0], *window)
    assert "(ops not timed)" in by_name(result["rows"]) and "window-not-sampled" in note_ids(result)
