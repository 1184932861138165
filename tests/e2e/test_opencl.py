"""The OpenCL collector, on PoCL."""

import json

import pytest

from scripts import downloads
from scripts.hosts import compile_program
from support import by_name, execute, opscope, record, report


@pytest.fixture(autouse=True)
def on_pocl(monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", "pocl.icd")
    monkeypatch.setenv("POCL_CACHE_DIR", str(downloads.cache_directory() / "pocl"))


def program(queue, rounds):
    return [compile_program("opencl_host", ("-lOpenCL",)), queue, rounds]


@pytest.mark.parametrize("queue", ["old", "list"])
def test_a_program_without_ggml_is_profiled_by_kernel_and_notices_nothing(queue):
    # x becomes 2x + 2 each round; the queue has no properties; the program holds the only reference to its event.
    assert record(program(queue, 5)).stdout == execute(program(queue, 5)).stdout == "94 0 1\n"
    result = report("run.opscope", "--by", "kernel", "--time")
    rows = by_name(result["rows"])
    assert [rows["twice"][key] for key in ("calls", "grid", "block", "backend")] == [5, "24x4x1", "8x2x1", "OpenCL"]
    assert [rows["add_one"][key] for key in ("calls", "grid", "block")] == [10, "96x1x1", None]
    assert 0 <= rows["twice"]["mean_until_submitted_ns"] <= rows["twice"]["mean_until_start_ns"]
    assert (rows["copy_H2D"]["bytes"], rows["copy_D2H"]["bytes"]) == (384, 8)
    assert by_name(result["driver_calls"])["program build"]["calls"] == 1
    assert 0 < result["summary"]["op_ns"] <= result["summary"]["graph_ns"] < result["summary"]["wall_ns"]
    assert result["summary"]["lost"] == {}


def test_many_launches_are_all_recorded():
    record(program("old", 4000))
    assert {row["name"]: row["calls"] for row in report()["rows"] if row["kind"] == "op"} == {
        "twice": 4000,
        "add_one": 8000,
    }


def test_the_collector_can_be_turned_off():
    record(program("old", 1), "run.opscope", "--gpu", "off")
    assert report()["rows"] == []


def test_a_run_measures_the_roofs_of_its_device():
    opscope("run", "-o", "run.opscope", "--", *program("old", 1))
    assert any(roof["device"] == "OpenCL" for roof in report("run.opscope", "--roofline")["roofs"])
    roofs = json.loads(opscope("peak", "--cached", "--format", "json").stdout)["roofs"]
    roofs = [roof for roof in roofs if roof["device"] != "CPU"]
    assert {roof["kind"] for roof in roofs} == {"memory", "h2d", "d2h", "f32"}
