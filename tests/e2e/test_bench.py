"""`opscope bench`: a capture's ops, run again on real builds of ggml and on builds with a planted kernel."""

import json
import shutil
from pathlib import Path

import pytest

from scripts import assets
from scripts.hosts import compile_host, compile_library
from support import FIXTURES, LLAMA_BUILDS, driver, llama, note_ids, opscope, record, report

ATTENTION = ("--name", "FLASH_ATTN_EXT", "--phase", "decode", "--top", 1)


def bench(capture, *flags, status=0, runs=2, seconds="4ms", **options):
    done = opscope(
        "bench", capture, "--format", "json", "--runs", runs, "--seconds", seconds, *flags, check=False, **options
    )
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def refusal(capture, *flags, **options):
    done = opscope("bench", capture, "--runs", 2, *flags, check=False, **options)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


def planted(kind):
    """The newest build, with a stand-in before its CPU backend."""
    build = llama("newest")
    flags = [f"-DPLANT={kind}", *(f"-isystem{include}" for include in build.includes), f"-L{build.libraries}"]
    library = compile_library("planted_kernel", (*flags, f"-Wl,-rpath,{build.libraries},--no-as-needed", "-lggml-cpu"))
    Path(kind).mkdir()
    shutil.copy(library, f"{kind}/libggml-cpu.so")
    Path(kind, "libggml-base.so").symlink_to(build.libraries / "libggml-base.so")
    return kind


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    path = tmp_path_factory.mktemp("bench") / "run.opscope"
    record(driver("tiny", "threads=1", build="newest"), path, stdin="p 100\nd 20\n")
    return path


def test_rows_are_the_hottest_shapes_of_the_report_with_their_calls_and_costs(capture):
    result = bench(capture, "--phase", "decode", "--top", 3, "--roof", "CPU:memory=40", "--roof", "CPU:int8=100")
    recorded = [row for row in report(capture, "--phase", "decode", "--by", "shape")["rows"] if row["kind"] == "op"]
    expected = {row["name"]: (row["calls"], row["bytes"], row["flops"], row["mean_ns"]) for row in recorded[:3]}
    rows = {f"{row['name']} {row['shape']}": row for row in result["rows"]}
    assert {
        name: (row["calls"], row["bytes"], row["flops"], row["recorded_ns"]) for name, row in rows.items()
    } == expected
    assert all(row["rerun_ns"] == row["mean_ns"] > 0 and row["threads"] == 1 for row in rows.values())
    product = next(row for row in rows.values() if row["name"] == "MUL_MAT")
    floor_ns = max(product["bytes"] / 40, product["flops"] / 100) / product["calls"]
    assert product["roof_share"] == pytest.approx(floor_ns / product["rerun_ns"], rel=0.01)
    assert (
        result["summary"]["passed"]
        and note_ids(result) <= {"noisy"}
        and result["summary"]["hardware"].startswith("CPU: ")
    )


@pytest.mark.parametrize(("model", "flash", "build"), [("tiny-moe", 0, "newest"), ("tiny", 1, LLAMA_BUILDS[0])])
def test_every_op_of_a_model_runs_and_two_versions_agree(model, flash, build):
    record(driver(model, f"flash={flash}", build=build), stdin="p 8\n")
    result = bench("run.opscope", "--top", 0, "--vs", llama("9222").libraries.parent)
    assert "not-run" not in note_ids(result)
    assert {row["name"] for row in result["rows"]} == {row["name"] for row in report()["rows"] if row["kind"] == "op"}
    assert {row["results"] for row in result["rows"]} == {"agree"}


def test_a_kernel_that_does_half_the_work_shows_its_gain(capture):
    (row,) = bench(
        capture, *ATTENTION, "--build", planted("kTwice"), "--vs", llama("newest").libraries, runs=3, seconds=0.5
    )["rows"]
    assert row["speedup_low"] < row["speedup"] < row["speedup_high"] and row["speedup"] > 1.3
    assert (row["results"], row["error"]) == ("agree", 0)


def test_a_kernel_with_one_wrong_value_fails_and_gets_no_speed(capture):
    done = opscope("bench", capture, *ATTENTION, "--runs", 2, "--vs", planted("kWrong"), check=False)
    assert done.returncode == 1 and done.stdout.count("| --- |") >= 1 and str(Path.cwd()) not in done.stdout
    (line,) = (line for line in done.stdout.splitlines() if line.startswith("| FLASH_ATTN_EXT"))
    assert "| DIFFER |" in line and " to " not in line


def test_a_kernel_that_crashes_is_named_and_the_others_still_run(capture):
    result = bench(capture, "--name", "*attn*", "--phase", "decode", "--top", 2, "--vs", planted("kCrash"), status=1)
    (note,) = (note for note in result["notes"] if note["id"] != "noisy")
    assert note["text"].startswith("FLASH_ATTN_EXT") and "kCrash: it crashed (Aborted)" in note["text"]
    assert [row["name"] for row in result["rows"]] == ["MUL_MAT"] and not result["summary"]["passed"]


def test_libraries_come_from_the_option_or_the_users_cache_and_never_from_the_capture(capture):
    elsewhere = {"XDG_CACHE_HOME": Path("cache").absolute()}
    assert "--build" in refusal(capture, env=elsewhere)
    assert "--build" in refusal(FIXTURES / "cpu-moe.opscope")
    assert bench(FIXTURES / "cpu-moe.opscope", "--top", 1, "--build", llama().libraries)["rows"]
    ollama = assets.stock_ollama().parent.parent
    assert bench(capture, *ATTENTION, "--build", ollama, env=elsewhere)["rows"]


def test_what_cannot_be_run_is_refused_with_its_cause(capture):
    assert "no libggml-base.so in ." in refusal(capture, "--build", ".")
    assert "no op matches" in refusal(capture, "--name", "nothing")
    assert "libggml-cuda.so" in refusal(FIXTURES / "cuda-exact.opscope", "--top", 1, "--build", llama().libraries)
    assert "does not give its tensors" in refusal(FIXTURES / "import/kineto.json", "--build", llama().libraries)
    # A custom op's parameters are a function's address.
    record([compile_host("busy_functions", llama("newest"), ("-rdynamic", "-g")), 1, 2])
    assert "inputs for MAP_CUSTOM" in refusal("run.opscope")


def test_a_filter_changes_no_ops_roof():
    roofs = ("--roof", "CPU:memory=40", "--roof", "CPU:cache=400,bytes=1000000", "--roof", "CPU:int8=1000")
    record(driver("tiny", "threads=1"), stdin="d 20\n")

    def roof_ns(*filters):
        rows = bench("run.opscope", "--top", 2, *roofs, *filters)["rows"]
        return [row["roof_share"] * row["rerun_ns"] for row in rows if "blk.*.ffn_gate" in (row["weight"] or "")]

    assert roof_ns("--name", "blk.1.ffn_gate") == pytest.approx(roof_ns(), rel=0.05) and roof_ns()
