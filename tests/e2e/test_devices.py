"""Several devices and streams on the fake driver, with random schedules whose critical path is worked out here."""

import functools
import itertools
import random
from collections import Counter, defaultdict

import pytest
from test_cuda import fake_driver

from scripts import newest_llama
from scripts.hosts import compile_host
from support import execute, llama, note_ids, opscope, query, record, report

ROUNDS = 12
SEEDS = range(4)
# The fake driver takes a microsecond for each launch, and ggml's other nodes two.
SLACK_NS = 60_000


def run(scene, links_us, kernels_us, *flags, rounds=ROUNDS, **variables):
    """Also checks that the devices did the same work in the same order as without opscope."""
    includes = f"-isystem{newest_llama.source() / 'ggml' / 'src'}"
    host = compile_host("fake_gpus_host", llama("newest"), ("-rdynamic", "-ldl", includes))
    times = [time for link, own in zip(links_us, kernels_us, strict=True) for time in (link, *own)]
    command = [host, scene, len(kernels_us), len(kernels_us[0]), rounds, *times]
    env = fake_driver() | variables
    assert record(command, "run.opscope", *flags, env=env).stdout == execute(command, env=env).stdout


def schedule(seed, devices, parts):
    """No two times are near each other, so that one path is the longest by far."""
    times = iter(random.Random(seed).sample(range(500, 5000, 170), devices * parts))
    return [[next(times) for _ in range(parts)] for _ in range(devices)]


def paths_of_rounds(steps_of_round=1):
    """For each round, its parts in order with their nanoseconds, without the host's and the briefest."""
    rounds = defaultdict(list)
    for row in query("run.opscope", "SELECT * FROM critical_path WHERE part NOT IN ('host', 'launch gaps')"):
        rounds[row["step"] // steps_of_round].append((row["part"], row["duration_ns"]))
    return [merged([it for it in path if it[1] > SLACK_NS]) for path in rounds.values()]


def merged(path):
    return [(part, sum(ns for _, ns in its)) for part, its in itertools.groupby(path, lambda it: it[0])]


def assert_usual_path(paths, expected_us):
    """A busy machine may hold the host up in some rounds, and then the path rightly goes through the host."""
    expected = [(part, pytest.approx(1000 * us, abs=4 * SLACK_NS)) for part, us in merged(expected_us)]
    assert sum(path == expected for path in paths) >= ROUNDS // 2, (paths, expected_us)


def rows_of(result, table, key="name"):
    return {row[key]: row for row in result[table]}


@pytest.mark.parametrize("seed", SEEDS)
def test_the_path_through_a_pipeline_is_its_longest_chain(seed):
    devices, copy_us = 2 + seed % 3, 300
    kernels_us = schedule(seed, devices, 4)
    run("layers", [copy_us] * devices, kernels_us, "--gpu", "every")

    @functools.cache
    def longest_chain(device, batch):
        """To the end of that kernel. A device's queue also holds the copy of each result to the next device."""
        copy = [("copies", copy_us)]
        ways = [longest_chain(device - 1, batch) + copy] if device > 0 else [[]]
        if batch > 0:
            ways.append(longest_chain(device, batch - 1) + (copy if device < devices - 1 else []))
        return [*max(ways, key=lambda way: sum(us for _, us in way)), (f"CUDA{device}", kernels_us[device][batch])]

    assert_usual_path(paths_of_rounds(4), longest_chain(devices - 1, 3))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("eager", [{}, {"FAKE_GPUS_EAGER": 1}], ids=["graphs", "eager"])
def test_the_path_through_a_tensor_split_takes_the_last_device_to_each_all_reduce(seed, eager):
    devices, reduce_us = 2 + 2 * (seed % 2), 400
    kernels_us = schedule(seed, devices, 5)
    run("nccl", [reduce_us] * devices, kernels_us, "--gpu", "every", **eager)
    slowest = [max((kernels_us[device][layer], device) for device in range(devices)) for layer in range(5)]
    expected = [it for us, device in slowest for it in ((f"CUDA{device}", us), ("all-reduce", reduce_us))]
    assert_usual_path(paths_of_rounds(), expected)


@pytest.mark.parametrize("fast", [0, 1])
def test_a_device_that_finishes_its_output_early_is_not_taken_to_have_begun_late(fast):
    kernels_us = [[500, 500, 500] if device == fast else [1000, 1000, 4000] for device in range(2)]
    run("nccl", [400, 400], kernels_us, "--gpu", "every", FAKE_GPUS_HEAD=1)
    slow = f"CUDA{1 - fast}"
    assert_usual_path(paths_of_rounds(), [*[(slow, 1000), ("all-reduce", 400)] * 2, (slow, 4000)])


@pytest.mark.parametrize("mode", ["sampled", "every"])
def test_a_part_with_nothing_to_compute_costs_a_tensor_split_none_of_its_ops(mode):
    run("nccl", [200, 200], [[500] * 3] * 2, "--gpu", mode, FAKE_GPUS_HEAD=0)
    result = report()
    assert result["summary"]["lost"] == {}
    assert [row["calls"] for row in result["rows"] if row["name"] == "MUL_MAT"] == [4 * ROUNDS] * 2


def test_a_copy_that_skips_a_device_has_its_true_source():
    run("layers", [0, 200, 200], [[1000]] * 3, FAKE_GPUS_MASK=1)
    links = {(row["source"], row["backend"]): row["calls"] for row in report()["transfers"]}
    assert links == dict.fromkeys([("CUDA0", "CUDA1"), ("CUDA1", "CUDA2"), ("CUDA0", "CUDA2")], ROUNDS)


@pytest.mark.parametrize("mode", ["sampled", "every"])
@pytest.mark.parametrize(
    ("scene", "devices", "reduce_us"), [("nccl", 2, 200), ("fallback", 2, 200), ("fallback", 4, 600)]
)
def test_each_device_of_a_tensor_split_has_its_ops_waits_and_all_reduces(scene, devices, reduce_us, mode):
    """In the fallback the slow device sends once. Of four, it then waits for its partner's answer, and sends again."""
    rounds, layers = 80, 3
    kernels_us = [[1500 if device == 1 else 500] * layers for device in range(devices)]
    run(scene, [200] * devices, kernels_us, "--gpu", mode, rounds=rounds)
    result = report("run.opscope", "--devices", "--time")
    assert (
        result["summary"]["lost"] == {}
        and note_ids(result) == set()
        and result["summary"]["sampled"] == (mode == "sampled")
    )
    for device, (own_us, *_) in enumerate(kernels_us):
        rows = {row["name"]: row for row in result["rows"] if row["backend"] == f"CUDA{device}"}
        assert (rows["MUL_MAT"]["calls"], rows["ALL_REDUCE"]["calls"]) == (2 * layers * rounds, layers * rounds)
        assert rows["MUL_MAT"]["total_ns"] == pytest.approx(1000 * own_us * layers * rounds, rel=0.05)
        assert rows["ALL_REDUCE"]["bytes"] == 64 * 4 * layers * rounds
    transfer = rows_of(result, "transfers", "backend")["CUDA1"]
    assert transfer["gb_per_second"] == pytest.approx(transfer["bytes"] / transfer["total_ns"], rel=0.01)
    reduce = next(row for row in result["rows"] if (row["name"], row["backend"]) == ("ALL_REDUCE", "CUDA1"))
    assert reduce["median_ns"] == pytest.approx(1000 * reduce_us, rel=0.1)

    waits = {(row["backend"], row["name"]): row["total_ns"] for row in result["device_waits"]}
    assert waits["CUDA0", "CUDA1"] == pytest.approx(1e6 * layers * rounds, rel=0.1)
    assert waits.get(("CUDA1", "CUDA0"), 0) < 0.05 * waits["CUDA0", "CUDA1"]
    phase = rows_of(result, "phases")["compute"]
    assert sum(row["total_ns"] for row in result["critical_path"]) == pytest.approx(phase["total_ns"], abs=10)
    for row in result["devices"]:
        waited_ns = sum(ns for (backend, _), ns in waits.items() if backend == row["backend"])
        assert row["busy_ns"] + waited_ns == pytest.approx(phase["total_ns"], abs=10) and row["memory_bytes"] > 0
    on_path = {row["backend"]: row["path_share"] for row in result["path_ops"] if row["name"] == "MUL_MAT"}
    assert on_path["CUDA1"] > 0.9 and on_path["CUDA0"] < 0.1
    assert "Meta" not in str(report("run.opscope", "--memory")["memory"])


@pytest.mark.parametrize("seed", SEEDS[:2])
@pytest.mark.parametrize("eager", [{}, {"FAKE_GPUS_EAGER": 1}], ids=["graphs", "eager"])
def test_ops_on_streams_keep_their_overlap_and_busy_time_is_their_union(seed, eager):
    (kernels_us,) = schedule(seed, 1, 9)
    run("forks", [0], [kernels_us], "--gpu", "every", **eager)
    sql = "SELECT tensor, duration_ns, tracks.name AS track FROM ops JOIN tracks ON tracks.id = track"
    sql += " WHERE ops.name = 'MUL_MAT'"
    right = Counter()
    for row in query("run.opscope", sql):
        _, part, _, stream = row["tensor"].split()
        assert row["track"] == f"CUDA0 queue 1 stream {stream}"
        right[part] += row["duration_ns"] == pytest.approx(1000 * kernels_us[int(part)], abs=SLACK_NS)
    assert len(right) == 9 and min(right.values()) >= ROUNDS // 2
    result = report("run.opscope", "--devices")
    longest_ns = 1000 * ROUNDS * sum(max(kernels_us[first : first + 3]) for first in (0, 3, 6))
    assert result["devices"][0]["busy_ns"] == pytest.approx(longest_ns, rel=0.05)
    assert rows_of(result, "path_ops")["MUL_MAT"]["path_ns"] == pytest.approx(longest_ns, rel=0.05)
    assert result["notes"] == [] and "more than 100%" in opscope("report", "run.opscope").stdout


def findings():
    return {finding["id"]: finding["text"] for finding in report()["findings"]}


def test_a_slow_device_gets_a_smaller_share():
    run("nccl", [50, 50], [[1000] * 4, [3000] * 4], rounds=40)
    assert (
        "CUDA1 takes 3.0 times as long as CUDA0" in findings()["slow-device"]
        and "shares of 10 to 3" in findings()["slow-device"]
    )
    assert "uneven-split" not in findings()


def test_all_reduces_that_dominate_suggest_a_split_by_layer_and_never_one_by_row():
    run("nccl", [2000, 2000], [[500] * 4] * 2, rounds=40)
    assert (
        "4 a graph, each of 256 B" in findings()["transfer-bound"]
        and "a split by layer" in findings()["transfer-bound"]
    )
    assert set(findings()) <= {"transfer-bound", "largest-cost"}


def test_one_slow_link_among_several_is_named():
    run("layers", [0, 200, 4000], [[1000]] * 3, rounds=40)
    links = {row["backend"]: row for row in report()["transfers"]}
    assert [(row["source"], row["calls"], row["bytes"]) for row in links.values()] == [
        (f"CUDA{i}", 40, 40 * 64 * 64 * 4) for i in (0, 1)
    ]
    assert links["CUDA2"]["mean_ns"] == pytest.approx(4e6, rel=0.1)
    assert findings()["slow-link"].startswith("Copies from CUDA1 to CUDA2") and "transfer-bound" not in findings()


def test_a_balanced_split_has_no_finding_of_its_own():
    run("nccl", [50, 50], [[2000] * 4] * 2, rounds=40)
    assert set(findings()) <= {"largest-cost", "idle-gpu"}


def test_without_a_collector_the_busy_time_is_unknown():
    run("nccl", [50, 50], [[2000] * 4] * 2, "--gpu", "off")
    (device,) = report()["devices"]
    assert (device["backend"], device["busy_ns"], device["idle_ns"]) == ("Meta(CUDA0,CUDA1)", None, None) and device[
        "in_splits_ns"
    ] > 0
