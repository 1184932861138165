"""The example runtime under opscope, held to its own counters."""

import json
import shlex
from pathlib import Path

import pytest

from scripts import assets
from support import BUILD, FIXTURES, OPSCOPE, SANITIZED, by_name, execute, opscope, record, report

EXAMPLE = BUILD / "lazy_image"
FRAMES = 12


@pytest.fixture(scope="session")
def example_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    flags = ["--all", "--trace", "run.opscope", "--no-peak", "--roof", "CPU:memory=20", "--roof", "CPU:int8=100"]
    done = execute([OPSCOPE, "run", *flags, "--", EXAMPLE, FRAMES], cwd=folder, env={"OPSCOPE_ROOFS": folder / "none"})
    return folder / "run.opscope", json.loads(done.stdout), done.stderr


def test_every_section_is_shown_and_the_side_files_are_written(example_run):
    capture, _, text = example_run
    titles = ["Summary", "Kernel execution", "Library tasks", "JIT", "Memory traffic and pool", "Operation graph"]
    assert {*titles, "Algorithmic throughput and tensor traffic", "Counters", "Roofs"} <= set(text.splitlines())
    assert "F0:brightness+lookup -> N4:slice -> N5:permute -> N6:slice -> N7:reshape" in " ".join(text.split())
    assert "memory 20.0 GB/s" in Path(f"{capture}.roofline.svg").read_text()
    assert "compile permute" in Path(f"{capture}.flame.svg").read_text()


def test_the_report_counts_what_the_runtime_counted(example_run):
    capture, counters, _ = example_run
    result = report(capture, "--all")
    memory = {row["id"]: row for row in result["memory_traffic"]}
    nodes = [row for row in result["nodes"] if row["id"].startswith("N")]
    assert counters == {
        "graphs": result["summary"]["graph_count"],
        "nodes": sum(row["declarations"] for row in nodes),
        "fusions": sum(row["runs"] for row in result["nodes"] if row["id"].startswith("F")),
        "kernel_calls": sum(row["calls"] for row in result["kernels"]),
        "kernel_ops": sum(row["ops"] for row in result["throughput"]),
        "kernel_bytes": sum(row["bytes"] for row in result["throughput"]),
        "jit_hits": result["jit_cache"][0]["hits"],
        "jit_misses": result["jit_cache"][0]["misses"],
        "code_bytes": sum(row["code_bytes"] for row in result["jit"]),
        "heap_allocations": memory["heap_allocations"]["count"],
        "heap_bytes": memory["heap_releases"]["bytes"],
        "copied_bytes": memory["copies"]["bytes"],
        "pool_allocations": memory["pool_allocations"]["count"],
        "pool_committed": memory["pool_committed"]["bytes"],
        "pool_high_water": memory["pool_high_water"]["bytes"],
    }
    assert len(nodes) == 10 and all(row["declarations"] == FRAMES for row in nodes)
    assert sum(row["cold_calls"] for row in result["kernels"]) == counters["jit_misses"]
    assert result["summary"]["op_count"] == counters["kernel_calls"] and result["notes"] == []
    assert {"compiled-twice", "pool-unused"} <= {finding["id"] for finding in result["findings"]}


def test_the_tables_of_ggml_work_on_it(example_run):
    capture, counters, _ = example_run
    for key in ("op", "tensor", "weight", "layer", "shape", "kernel", "backend", "thread"):
        rows = [row for row in report(capture, "--by", key)["rows"] if row["kind"] in ("op", "thread")]
        assert sum(row["calls"] for row in rows) == counters["kernel_calls"], key
    phases = by_name(report(capture, "--by", "phase")["rows"])
    assert {name: row["calls"] for name, row in phases.items()} == {"first frame": 1, "steady": FRAMES - 1}
    steady = report(capture, "--phase", "steady", "--time", "--jit")
    assert [row["kind"] for row in steady["jit"]] == ["lookup", "lookup"]
    assert by_name(steady["rows"])["brightness+lookup"]["calls"] == FRAMES - 1
    graph = execute(["dot", "-Tplain"], stdin=opscope("report", capture, "--format", "dot").stdout).stdout
    assert graph.count("\nedge ") == 9


def test_diff_matches_a_fused_kernel_with_its_parts(example_run):
    record([EXAMPLE, FRAMES, "--no-fusion"])
    result = json.loads(opscope("diff", example_run[0], "run.opscope", "--format", "json").stdout)
    assert {row["name"] for row in result["phases"]} == {"first frame", "steady"}
    steady = by_name([row for row in result["rows"] if row["phase"] == "steady"])
    assert steady["brightness+lookup"]["detail"] == "CPU fused → CPU" and "brightness" not in steady
    assert "(compiling)" not in steady and "(compiling)" in {row["name"] for row in result["rows"]}


@pytest.mark.skipif(SANITIZED, reason="a sanitized build is not packaged")
def test_an_installed_copy_is_found_by_cmake_and_pkg_config():
    execute(["cmake", "--install", BUILD, "--prefix", "first"])
    prefix = Path("first").rename("moved prefix").resolve()
    source = assets.REPOSITORY / "examples/lazy_image"
    execute(["cmake", "-S", source, "-B", "example", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}"])
    assert f'-isystem "{prefix}/include"' in Path("example/build.ninja").read_text()
    flags = execute(
        ["pkg-config", "--cflags", "--libs", "opscope"], env={"PKG_CONFIG_PATH": prefix / "share/pkgconfig"}
    )
    program = "#include <opscope/opscope.h>\nint main(void) { return 7 * opscope_recording(); }"
    execute(["cc", *shlex.split(flags.stdout), "-x", "c", "-"], stdin=program)
    assert execute([prefix / "bin/opscope", "run", "-q", "./a.out"], check=False).returncode == 7


def test_a_capture_of_an_earlier_release_opens_whole():
    result = report(FIXTURES / "lazy-image.opscope")
    assert (result["summary"]["op_count"], result["summary"]["node_count"], result["notes"]) == (20 * 7, 10, [])
