"""PyTorch's and ONNX Runtime's traces, which are synthetic here, and a program that uses them instead of ggml."""

import json
import shutil
import sys

import pytest
from stand_ins import as_json
from test_import import IMPORTS
from test_import_mixed import saved

from scripts.hosts import compile_library
from support import by_name, opscope, query, record, report


def training_trace(kernel_us, category="user_annotation", name="trace.json"):
    """Three steps of 100 µs. Each launches its kernel in 10 µs, and the kernel runs during the next step."""
    events = []
    for step in range(3):
        host = {"ph": "X", "pid": 1, "tid": 1}
        launch = {"correlation": step + 1, "device": 0}
        events += [
            host | {"cat": category, "name": f"ProfilerStep#{step + 5}", "ts": 100 * step, "dur": 100},
            host | {"cat": "cpu_op", "name": "aten::mm", "ts": 100 * step + 80, "dur": 10},
            host | {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": 100 * step + 82, "dur": 2, "args": launch},
            {
                "ph": "X",
                "pid": 0,
                "tid": 7,
                "cat": "kernel",
                "name": "gemm",
                "ts": 100 * step + 105,
                "dur": kernel_us,
                "args": launch,
            },
        ]
    return saved(json.dumps({"traceEvents": events}), name)


@pytest.mark.parametrize("category", ["user_annotation", "Operator"])
def test_each_profiler_step_is_a_step_with_the_kernels_that_it_launched(category):
    trace = training_trace(90, category)
    result = report(trace)
    assert [(row["start_ns"], row["total_ns"]) for row in result["steps"]] == [(100_000 * i, 100_000) for i in range(3)]
    assert [row["ops"] for row in query(trace, "SELECT count(*) AS ops FROM ops GROUP BY step")] == [2, 2, 2]


def test_the_hosts_time_is_not_added_to_the_gpus():
    result = report(training_trace(90))
    rows = [(row["backend"], row["total_ns"], row["share"]) for row in result["rows"]]
    assert rows == [("GPU0", 270_000, 1), ("CPU", 30_000, 1)]
    assert (result["summary"]["op_ns"], result["summary"]["kernel_ns"]) == (30_000, 270_000)
    text = opscope("report", "trace.json", env={"LC_ALL": "C.UTF-8"}).stdout
    assert "share of 270 µs" in text and "share of 30.0 µs" in text
    changes = by_name(as_json("diff", "trace.json", training_trace(45, name="faster.json"))["rows"])
    assert {name: row["change"] for name, row in changes.items()} == {"aten::mm on the GPU": -0.5, "aten::mm": 0}


def test_one_short_trace_a_side_shows_no_change_of_a_size_that_comes_by_chance():
    """Synthetic times in µs. Two 10 ms runs of one PyTorch script on a shared CPU differ by this much."""

    def verdicts(scale):
        for name, (matmul, transpose) in {"a.json": (7480, 35), "b.json": (10_300, 85)}.items():
            op = {"ph": "X", "pid": 1, "tid": 1, "cat": "cpu_op"}
            events = [
                op | {"name": "aten::addmm", "ts": 0, "dur": matmul * scale},
                op | {"name": "aten::transpose", "ts": matmul * scale, "dur": transpose * scale},
            ]
            saved(json.dumps({"traceEvents": events}), name)
        result = as_json("diff", "a.json", "b.json")
        return {row["verdict"] for row in result["phases"] + result["rows"][:1]}, result["rows"][1]["verdict"]

    assert verdicts(1) == ({"within noise"}, "within noise")
    assert verdicts(1000)[0] == {"slower"}


def test_onnx_runtime_shows_its_loading_its_set_up_and_each_run():
    events = json.loads((IMPORTS / "onnxruntime.json").read_text())
    session = {"cat": "Session", "pid": 1, "tid": 1, "ph": "X"}
    events += [
        session | {"name": "model_loading_uri", "ts": 0, "dur": 4},
        session | {"name": "model_run", "ts": 2000, "dur": 20},
    ]
    result = report(saved(json.dumps(events)))
    assert [(row["name"], row["runs"], row["total_ns"]) for row in result["phases"]] == [
        ("load", 1, 4000),
        ("session set-up", 1, 900_000),
        ("run", 2, 80_000),
    ]
    assert [row["total_ns"] for row in result["steps"]] == [60_000, 20_000]


@pytest.mark.parametrize(
    "library, words", [("libtorch_cpu.so", "export_chrome_trace"), ("libonnxruntime.so.1", "enable_profiling")]
)
def test_a_python_program_is_told_how_its_framework_writes_a_trace(library, words):
    # Any library stands in for the framework's, which is known by its file's name.
    shutil.copy(compile_library("locking_allocator"), library)
    record([sys.executable, "-c", f"import ctypes; ctypes.CDLL('./{library}')"])
    (note,) = report()["notes"]
    assert note["id"] == "no-ggml" and words in note["text"] and "LD_PRELOAD" not in note["text"]
