"""The wheel that `make wheel` has built, in a fresh environment outside the checkout."""

import json
import platform
import re
import shlex
import sys
from pathlib import Path

import pytest
from test_golden import GOLDEN, rounded
from test_stacks import busy, needs_sampling

from scripts import assets, package

from support import FIXTURES, by_name, execute, host, llama

MACHINE = platform.machine()


@pytest.fixture(scope="module")
def wheel():
    return next(package.DIST.glob(f"opscope-*_{MACHINE}.whl"))


@pytest.fixture(scope="module")
def prefix(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("an environment")
    execute([sys.executable, "-m", "venv", "--without-pip", folder])
    execute([sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-index", wheel])
    return folder


def report_by(prefix, *arguments):
    return json.loads(execute([prefix / "bin/opscope", "report", *arguments, "--format", "json"]).stdout)


def test_it_is_small_and_auditwheel_agrees_with_its_tag(wheel):
    assert wheel.stat().st_size < 20e6 and wheel.name.endswith(f"py3-none-manylinux_2_17_{MACHINE}.whl")
    verdict = " ".join(execute([sys.executable, "-m", "auditwheel", "show", wheel]).stdout.split())
    assert f'consistent with the following platform tag: "manylinux_2_17_{MACHINE}"' in verdict


def test_it_profiles_llama_cpp(prefix):
    bench = [
        llama().programs / "llama-bench",
        "-m",
        assets.synthetic_model("tiny"),
        "-p",
        0,
        "-n",
        16,
        "-r",
        1,
        "-t",
        1,
    ]
    assert "Time by op" in execute([prefix / "bin/opscope", "run", "--", *bench, "--no-warmup"]).stderr
    result = report_by(prefix, "llama-bench.opscope", "--all")
    assert by_name(result["phases"])["decode"]["tokens"] == 16 and result["roofs"]
    # Each of the 4 layers has 7 weights, and the output has one.
    assert sum(row["calls"] for row in result["weights"] if not row["name"].startswith("cache")) == 16 * (4 * 7 + 1)


@needs_sampling
def test_it_names_functions_and_lines_with_its_own_elfutils(prefix):
    execute([prefix / "bin/opscope", "run", "-q", "--stacks", "-o", "run.opscope", "--", *busy(graphs=60)])
    hottest = report_by(prefix, "run.opscope", "--by", "function")["rows"]
    assert any(row["name"] == "hidden_kernel" and row["source"].startswith("busy_functions.c:") for row in hottest)


def test_it_loads_only_the_c_library_from_the_system(prefix):
    loaded = execute([prefix / "bin/opscope"], env={"LD_TRACE_LOADED_OBJECTS": 1}).stdout
    outside = {name for name, path in re.findall(r"(\S+) => (.*) \(", loaded) if not path.startswith(str(prefix))}
    assert (
        outside <= {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"} and "libc.so.6" in outside
    )


@pytest.mark.parametrize("name", ["cpu-moe.opscope", "cuda-server-draft.opscope", "import/chrome.json"])
def test_its_reports_are_the_golden_ones(prefix, name):
    golden = json.loads((GOLDEN / f"{name}.json").read_text())
    assert json.loads(json.dumps(report_by(prefix, FIXTURES / name)), parse_float=rounded)["rows"] == golden["rows"]


def test_it_reads_utf_16_without_icus_tables(prefix):
    log = FIXTURES / "import/llama.log"
    for encoding in ("utf-16", "utf-16-be", "utf-32"):
        Path("llama.log").write_text(log.read_text(), encoding=encoding)
        assert report_by(prefix, "llama.log")["phases"] == report_by(prefix, log)["phases"] != []


def test_its_ncurses_finds_the_systems_terminals(prefix):
    shown = execute(
        ["script", "-qec", shlex.join([str(prefix / "bin/opscope"), "top", str(FIXTURES / "cpu-moe.opscope")])],
        stdin="q",
        env={"TERM": "xterm-256color"},
    )
    assert "\x1b[?1049h" in shown.stdout


def test_its_python_package_records(prefix):
    code = "import opscope\nwith opscope.record(peak=False) as run, opscope.phase('idle'): pass\n"
    code += "print(run.table('marked_phases')[0]['name'], len(run.page()) > 100_000)"
    assert execute([prefix / "bin/python", "-c", code]).stdout == "idle True\n"


def test_its_header_and_its_archive_serve_the_systems_compiler(prefix):
    Path("one.c").write_text(
        '#include <opscope/opscope.h>\nint main(void) { opscope_end(opscope_task_begin("one")); }\n'
    )
    archive = ["-Wl,-u,opscope_linked_functions", prefix / "lib/opscope/libopscope-linked.a", "-lstdc++", "-lm"]
    execute(["cc", "-I", prefix / "include", "one.c", *archive, "-pthread", "-ldl", "-o", "one"])
    execute(["./one"], env={"OPSCOPE_OUTPUT": "run.opscope"})
    assert report_by(prefix, "run.opscope", "--all")["tasks"][0]["name"] == "one"


def test_it_records_through_a_prefix_and_measures_roofs_there(prefix):
    command = [prefix / "bin/opscope", "run", "-q", "-o", "run.opscope", "--prefix", "env", "--", *host("backend")]
    assert execute(command).stderr == ""
    assert report_by(prefix, "run.opscope", "--roofline")["roofs"]
