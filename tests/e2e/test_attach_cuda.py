"""`attach` to a program whose CUDA runtime found its driver long before: on the fake driver, and from a real one."""

import subprocess

import pytest
from test_attach import pytestmark  # noqa: F401
from test_cuda import OPS, fake_driver

from scripts.hosts import compile_host
from support import FIXTURES, by_name, environment, llama, opscope, report


def serving(runs):
    command = [compile_host("fake_cuda_host", llama(), ("-rdynamic", "-ldl")), "serves", str(runs)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=environment(**fake_driver()), stdin=pipe, stdout=pipe, text=True)


def test_ops_are_timed_at_each_attach_and_the_device_does_the_same_work():
    with serving(10**9) as host:
        assert host.stdout.readline() == "serving\n"
        for _ in range(4):
            opscope("attach", host.pid, 1, "-q", "-o", "run.opscope")
            result = report()
            rows = by_name(result["rows"])
            for name, (calls, duration_ns) in OPS.items():
                assert rows[name]["calls"] == calls * result["summary"]["graph_count"]
                assert rows[name]["median_ns"] == pytest.approx(duration_ns, abs=1000)
            assert result["summary"]["lost"] == {}
        runs, work = host.communicate()[0].split()
    with serving(runs) as alone:
        assert alone.stdout.read().split() == ["serving", runs, work]


def test_an_attach_to_a_real_server_gives_the_times_of_a_run():
    def mean_ns(fixture):
        rows = report(FIXTURES / fixture, "--phase", "decode", "--by", "shape")["rows"]
        return {row["name"]: row["mean_ns"] for row in rows if row["kind"] == "op" and row["share"] > 0.01}

    attached, run = mean_ns("cuda-server-attached.opscope"), mean_ns("cuda-server-run.opscope")
    shared = attached.keys() & run.keys()
    assert len(shared) >= 7
    assert {name: attached[name] for name in shared} == pytest.approx({name: run[name] for name in shared}, rel=0.06)
