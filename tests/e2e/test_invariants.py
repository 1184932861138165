"""What must hold in every report: on each fixture, whole and under seeded filters."""

import math
import random
import re
from collections import Counter

import pytest
from test_golden import INPUTS

from support import FIXTURES, opscope, query, report

CAPTURES = [name for name in INPUTS if name.endswith(".opscope")]
KEYS = ["op", "weight", "layer", "shape", "tensor", "backend", "kernel"]
UNITS_NS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}


# The devices or streams that work at once in a capture. Each of them may be busy all the time.
QUEUES = {"cuda-layers-4.opscope": 4, "cuda-streams.opscope": 3, "cuda-tensor-4.opscope": 4}
QUEUES |= dict.fromkeys(["cuda-tensor-2.opscope", "cuda-tensor-2-exact.opscope", "cuda-layers-2-prompts.opscope"], 2)
QUEUES |= dict.fromkeys(["vulkan-tensor.opscope", "vulkan-layers-prompts.opscope"], 2)


def seeded_filters(name, whole):
    """No filter, a phase, and a window."""
    chooser = random.Random(name)
    phases = [row["name"] for row in whole["phases"] if row["graphs"]]
    start_ns = chooser.uniform(0.3, 0.9) * whole["summary"]["wall_ns"]
    return [
        [],
        *[["--phase", phase] for phase in chooser.sample(phases, min(len(phases), 1))],
        ["--from", f"{start_ns:.0f}ns"],
    ]


def assert_parts_fit(row):
    slack = 2 + 1e-6 * row["total_ns"]
    assert -slack <= row["self_ns"] <= row["total_ns"] + slack and (row["wait_ns"] or 0) <= row["total_ns"] + slack, row
    spread = [row[key] for key in ("min_ns", "median_ns", "p99_ns", "max_ns") if row[key] is not None]
    assert spread == sorted(spread), row


@pytest.mark.parametrize("name", CAPTURES)
def test_shares_add_up_and_parts_fit_their_whole(name):
    whole = report(FIXTURES / name)
    assert sum(row["share"] for row in whole["phases"]) == pytest.approx(1, abs=0.01) or name == "late-worker.opscope"
    for flags in seeded_filters(name, whole):
        key = random.Random(f"{name}{flags}").choice(KEYS)
        result = report(FIXTURES / name, *flags, "--by", key, "--time", "--compute", "--memory")
        if not result["rows"]:
            continue
        # Threads and kernels that overlap have more time than has passed, and a window may cut an op.
        shares = sum(row["share"] for row in result["rows"])
        assert 0.999 <= shares <= 1.06 * QUEUES.get(name, 1) or name == "late-worker.opscope", (flags, key)
        for row in result["rows"]:
            assert_parts_fit(row)
        assert sum(row["total_ns"] for row in result["weights"]) <= result["summary"]["op_ns"] + len(result["weights"])
        for row in result["compute"]:
            rate = row["gb_per_second" if row["bound"] in ("memory", "cache") else "gflops_per_second"]
            assert row["roof_rate"] is None or row["roof_share"] == pytest.approx(rate / row["roof_rate"])
        for row in result["compute_buffers"]:
            assert row["alive_bytes"] <= row["high_water_bytes"] <= row["size_bytes"]


@pytest.mark.parametrize("name", INPUTS)
def test_sql_has_the_jsons_ops(name):
    rows = [row for row in report(FIXTURES / name)["rows"] if row["kind"] == "op"]
    columns = "sum(total_ns) AS total_ns, sum(cold_ns) AS cold_ns, sum(flops * calls) AS flops"
    sql = f"SELECT name, {columns} FROM ops GROUP BY 1"
    in_sql = {row["name"]: row for row in query(FIXTURES / name, sql)}
    assert set(in_sql) == {row["name"] for row in rows}
    for key, tolerance in (("total_ns", 1e-6), ("cold_ns", 0), ("flops", 1e-3)):
        sums = Counter()
        for row in rows:
            sums[row["name"]] += math.nan if row[key] is None else row[key]
        for op, value in sums.items():
            # A sampled server's ops stand in for larger batches too, and SQL has each op as it ran.
            if not math.isnan(value) and not (
                key == "flops" and "server" in name or key == "flops" and "ollama" in name
            ):
                assert in_sql[op][key] == pytest.approx(value, rel=tolerance, abs=2), (op, key)


@pytest.mark.parametrize("name", CAPTURES)
def test_the_terminals_shares_follow_from_the_times_beside_them(name):
    text = opscope("report", FIXTURES / name, "--by", "op", env={"COLUMNS": 200, "LC_ALL": "C.UTF-8"}).stdout
    checked = 0
    for table in text.split("\n\n"):
        if not (whole := re.search(r"share of ([\d.]+) (\S+)", table)):
            continue
        for time, unit, share in re.findall(r"  ([\d.]+) (ns|µs|ms|s) (?: +[\d.]+ \S+ )? +([\d.]+)%", table):
            expected = 100 * float(time) * UNITS_NS[unit] / (float(whole[1]) * UNITS_NS[whole[2]])
            assert float(share) == pytest.approx(expected, rel=0.012, abs=0.06), table
            checked += 1
    assert checked > 1


@pytest.mark.parametrize(
    "name", [name for name in CAPTURES if name not in ("experiments.opscope", "lazy-image.opscope")]
)
def test_every_run_of_ggml_gets_a_verdict(name):
    assert report(FIXTURES / name)["findings"]
