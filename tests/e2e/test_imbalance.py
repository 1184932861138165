"""How unevenly threads share an op: in the report, in SQL and in Perfetto's trace."""

from collections import Counter

import pytest
from test_export import export, perfetto_slices

from scripts.hosts import compile_host
from support import by_name, llama, query, record, report

GRAPHS = 60


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """Both threads work in the first op, and only one in the second."""
    path = tmp_path_factory.mktemp("imbalance") / "run.opscope"
    record([compile_host("busy_functions", llama("newest"), ("-rdynamic", "-g")), 2, GRAPHS], path, "--cpu", "every")
    return path


def test_an_op_that_one_of_two_threads_does_is_twice_as_long_as_its_mean(capture):
    rows = by_name(report(capture, "--imbalance")["imbalance"])
    alone = rows["MAP_CUSTOM2"]
    assert alone["imbalance"] == pytest.approx(1, abs=0.2) and alone["timed_calls"] == GRAPHS
    assert rows["MAP_CUSTOM1"]["imbalance"] < alone["imbalance"] and 0 < alone["lost_ns"] <= alone["total_ns"] / 2
    (in_sql,) = query(
        capture,
        "SELECT sum(most_work_ns) / sum(mean_work_ns) - 1 AS imbalance FROM imbalance JOIN ops ON ops.id = op"
        " WHERE name = 'MAP_CUSTOM2'",
    )
    assert in_sql["imbalance"] == pytest.approx(alone["imbalance"], abs=0.02)


def test_perfetto_has_a_lane_for_each_workers_time(capture):
    slices, _, _ = perfetto_slices(export(capture, "perfetto"))
    calls, worked_ns = Counter(), 0
    for name, _, duration_ns in (it for it in slices if it[1] == "opscope.worker"):
        calls[name] += 1
        worked_ns += duration_ns
    assert calls == {"MAP_CUSTOM1": 2 * GRAPHS, "MAP_CUSTOM2": 2 * GRAPHS}
    (in_sql,) = query(capture, "SELECT sum(min(work_ns, duration_ns)) AS ns FROM thread_runs JOIN runs ON runs.id = op")
    assert worked_ns == in_sql["ns"]
