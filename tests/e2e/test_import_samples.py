"""Real files by other people. Their notes give totals that were worked out with Python's standard library alone."""

import os
import re
from pathlib import Path

import pytest

from support import by_name, report

SAMPLES = Path(os.environ.get("OPSCOPE_SHARED", "")) / "samples"
pytestmark = pytest.mark.skipif(
    "OPSCOPE_SHARED" not in os.environ, reason="OPSCOPE_SHARED does not name the folder of real sample files"
)


def notes(folder):
    """Each file of the folder, with the line of facts about it."""
    section = (SAMPLES / "README.md").read_text().split(f"## {folder}\n")[1].split("\n## ")[0]
    found = re.findall(r"^- `(.+)`\n.*\n  - Facts: (.*)", section, re.MULTILINE)
    assert len(found) == len(list((SAMPLES / folder).iterdir()))
    return [(SAMPLES / folder / name, facts) for name, facts in found]


def number(facts, pattern):
    return float(re.search(pattern.replace("#", r"(\d+(?:\.\d+)?)"), facts)[1])


def quoted(facts):
    return re.search("`(.*)`", facts)[1]


def test_chrome_traces():
    for path, facts in notes("chrome-trace"):
        summary = report(path)["summary"]
        assert summary["wall_ns"] == 1000 * number(facts, "to # us")
        assert summary["op_count"] == sum(int(count) for count in re.findall(r"(\d+) [BX]", facts))
        assert summary["complete"] == ("no closing" not in facts and "not-enough" not in path.name)


def test_folded_stacks():
    for path, facts in notes("folded"):
        result = report(path)
        assert result["summary"]["weight"] == number(facts, "add to #")
        top = by_name(result["rows"])[quoted(facts)]["self_weight"]
        assert top == number(facts, "` #") == result["rows"][0]["self_weight"]


def test_kineto():
    for path, facts in notes("kineto"):
        kernels = [row for row in report(path, "--by", "kernel")["rows"] if row["kind"] == "kernel"]
        assert sum(row["calls"] for row in kernels) == number(facts, "# kernels")
        assert sum(row["total_ns"] for row in kernels) == round(1000 * number(facts, "totalling # us"))
        host = report(path, "--backend", "CPU")
        # In 2021 a ProfilerStep passed for an op, and the notes count it as one.
        steps = len(host["steps"]) if "2021" in path.name else 0
        assert host["summary"]["op_count"] + steps == number(facts, "# host ops") and host["summary"]["lost"] == {}
        assert host["rows"][0]["name"] == quoted(facts)
        assert host["rows"][0]["total_ns"] == round(1000 * number(facts, "` # us"))


def test_llama_bench():
    for path, facts in notes("llama-bench"):
        result = report(path)
        # Each row of llama-batched-bench is two tests, which the notes do not count.
        tests = [test for test in result["phases"] if "B=" not in (test["settings"] or "")]
        assert len(result["phases"]) - len(tests) == 2 * len(re.findall(r"^(\| +\d+ ){4}", path.read_text(), re.M))
        assert len(tests) == number(facts, "^#") and result["summary"]["complete"] == bool(tests)
        if "avg_ns" in facts:
            assert sum(test["total_ns"] for test in tests) == number(facts, "adds to #")
        if tests:
            assert max(test["tokens_per_second"] for test in tests) == number(facts, "# t/s")


def test_program_logs():
    for path, facts in notes("llama-log"):
        stages = by_name(report(path)["stages"])
        for name, words in [("prompt eval", "prompt"), ("eval", "eval"), ("total", "total")]:
            assert stages[name]["total_ns"] == round(1e6 * number(facts, words + " # ms"))
        assert (stages["prompt eval"]["tokens"], stages["eval"]["tokens"]) == (19, 399)
    for path, facts in notes("whisper-log"):
        stages = by_name(report(path)["stages"])
        assert len(stages) == number(facts, "^#")
        for name in ("encode", "total"):
            assert stages[name]["total_ns"] == round(1e6 * number(facts, name + " # ms"))
    for path, facts in notes("sd-log"):
        stages = by_name(report(path)["stages"])
        assert len(stages) == number(facts, "^#") + 1
        for name in ("sampling", "txt2img"):
            assert stages[name]["total_ns"] == round(1e9 * number(facts, name + " # s"))


def test_op_totals():
    for folder, calls, total, unit_ns in [
        ("opencl-csv", "# rows", "total # ms", 1e6),
        ("vulkan-perf", "# calls", "add to # us", 1e3),
    ]:
        for path, facts in notes(folder):
            result = report(path, "--by", "kernel")
            assert result["summary"]["op_count"] == number(facts, calls) and result["summary"]["complete"]
            assert result["summary"]["op_ns"] == pytest.approx(unit_ns * number(facts, total), abs=50)
            assert result["rows"][0]["name"] == quoted(facts)
            assert result["rows"][0]["total_ns"] == round(unit_ns * number(facts, "` #"))


@pytest.mark.parametrize(
    "name, seconds, findings",
    [
        ("step13_full_run.log", [11.81, 1.265, 175.60, 35.76], ["slowing-down"]),
        ("run_step20_qcomml_1024_fallback_v_phone.log", [13.82, 32.87], ["backend-fallback"]),
        ("step19_run_nodbg.log", [14.82, 0.255], ["unfinished-run"]),
        ("sdxl_unet_single_step.log", [1.61393], []),
        ("sdxl_unet_pyclip.log", [65.6627, 64.3368], []),
        ("benchmark_results.csv", [3.43727, 212.97, 32.87], []),
    ],
)
def test_adreno_logs(name, seconds, findings):
    result = report(SAMPLES / "adreno" / name)
    assert [phase["total_ns"] for phase in result["phases"]] == [round(1e9 * s) for s in seconds]
    assert [finding["id"] for finding in result["findings"]] == findings
    assert result["summary"]["complete"] == ("unfinished-run" not in findings)
