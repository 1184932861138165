"""Programs other than llama.cpp's own."""

import json
import re
import sys

import pytest

from scripts import assets, sources
from scripts.hosts import SOURCES
from support import FIXTURES, by_name, execute, host, llama, op_counts, record, report


def test_python_with_two_private_copies_of_ggml():
    command = [sys.executable, SOURCES / "drive_ctypes.py", assets.synthetic_model("tiny")]
    command += [llama("5649").libraries, llama("9222").libraries]
    assert record(command).stdout == execute(command).stdout
    result = report()
    assert [
        (row["context"], row["tokens"], row["last_depth"]) for row in result["phases"] if row["name"] == "decode"
    ] == [(1, 3, 2), (2, 6, 5)]
    assert op_counts(result)["ROPE"] == 9 * 4 * 2


def test_whisper_transcribes_the_same_and_its_phases_count_as_its_log_does():
    try:
        model = assets.whisper_tiny()
    except OSError as error:
        pytest.skip(f"whisper-tiny is needed, and {error}")
    speech = sources.whisper_source() / "samples" / "jfk.wav"
    command = [
        assets.stock_whisper() / "bin" / "whisper-cli",
        "-m",
        model,
        "-f",
        speech,
        "-t",
        2,
        "-bs",
        1,
        "-ac",
        384,
        "-d",
        2500,
        "-ng",
    ]
    done = record(command)
    assert "my fellow Americans" in done.stdout and done.stdout == execute(command).stdout
    runs = {name: int(count) for name, count in re.findall(r"(\w+) time = .* ms / +(\d+) runs", done.stderr)}
    phases = by_name(report()["phases"])
    assert list(phases) == ["load", "mel", "encode", "decode", "other"]
    assert (phases["encode"]["graphs"], phases["decode"]["tokens"]) == (
        3 * runs["encode"],
        runs["decode"] + runs["batchd"],
    )


def test_stable_diffusions_phases_agree_with_its_log():
    logged = json.loads((FIXTURES / "diffusion.json").read_text())
    result = report(FIXTURES / "diffusion.opscope", "--time")
    phases = by_name(result["phases"])
    for name, seconds in logged["seconds"].items():
        assert phases[name]["total_ns"] / 1e9 == pytest.approx(seconds, rel=0.02)
    pieces = [(row["phase"], row["graphs"]) for row in result["steps"]]
    assert pieces == [("sampling", 2)] * logged["steps"] + [("vae", 1)] * logged["tiles"]


def test_an_unknown_programs_graphs_are_grouped_by_structure():
    record(host("two-kinds", graphs=5, ops=4))
    assert [(row["name"], row["graphs"]) for row in report()["phases"][:-1]] == [("graph-1", 10), ("graph-2", 5)]
    assert op_counts(report("run.opscope", "--phase", "graph-2")) == {"ADD": 5 * 8}
