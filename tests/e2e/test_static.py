"""Programs that have ggml linked in."""

import functools
import json
import shutil
from pathlib import Path

import pytest
from test_cuda import fake_driver

from scripts import assets, sources
from scripts.hosts import SOURCES, compile_program
from support import BUILD, OPSCOPE, SANITIZED, driver, execute, note_ids, op_counts, opscope, record, report

GRAPHS = 7
COUNTS = dict.fromkeys(("RMS_NORM", "MUL", "MUL_MAT", "ROPE", "SOFT_MAX", "ADD"), 3 * GRAPHS)


@functools.cache
def static_layers(*flags):
    return compile_program("ggml_layers", (*sources.static_ggml_flags(sources.static_build()), *flags))


def doctor(program):
    return json.loads(opscope("doctor", "--format", "json", "--", program).stdout)


def assert_recorded_whole(program):
    command = [program, "CPU", GRAPHS]
    assert record(command).stdout == execute(command).stdout
    result = report("run.opscope", "--by", "thread")
    assert op_counts(report()) == COUNTS and result["notes"] == []
    assert len([row for row in result["rows"] if row["kind"] == "thread"]) == 2
    assert doctor(program)["summary"]["recordable"]


@pytest.mark.parametrize("flags", [(), ("-no-pie",)])
def test_a_program_with_symbols_is_patched(flags):
    assert_recorded_whole(static_layers(*flags))


def test_a_stripped_program_runs_and_the_doctor_says_what_to_do():
    record([static_layers("-s"), "CPU", 1])
    assert note_ids(report()) == {"no-ggml"}
    result = doctor(static_layers("-s"))
    assert not result["summary"]["recordable"] and "opscope::recorder" in json.dumps(result["program"])
    said = " ".join(opscope("doctor", "--", static_layers("-s")).stdout.split())
    assert (
        "- opscope cannot record" in said and "its symbols stripped, so opscope cannot find ggml's functions." in said
    )


def test_a_backends_cursor_is_observed_where_it_cannot_be_replaced():
    # Linked statically, ggml_is_empty calls nothing, so the compiler may have relied on its sparing registers.
    program = compile_program("fake_cuda_host", sources.static_ggml_flags(sources.static_build()))
    variables = fake_driver()
    assert record([program, "graphs", 5], env=variables).stdout == execute([program, "graphs", 5], env=variables).stdout
    calls = {row["name"]: row["calls"] for row in report()["rows"] if row["kind"] == "op"}
    assert calls == {"GET_ROWS": 5, "RMS_NORM+MUL": 15, "MUL_MAT": 15, "ADD": 15}


@pytest.mark.skipif(SANITIZED, reason="the recorder to link in is not built with sanitizers")
def test_the_installed_target_records_stripped_and_fully_static_programs():
    execute(["cmake", "--install", BUILD, "--prefix", "prefix"])
    include, *libraries = sources.static_ggml_flags(sources.static_build())
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(host C)
        find_package(opscope REQUIRED)
        foreach(name stripped whole)
          add_executable(${{name}} "{SOURCES}/ggml_layers.c")
          target_compile_options(${{name}} PRIVATE "{include}")
          target_link_libraries(${{name}} PRIVATE opscope::recorder {" ".join(f'"{it}"' for it in libraries)} -s)
        endforeach()
        target_link_options(whole PRIVATE -static -Wl,--gc-sections)
    """)
    execute(["cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={Path('prefix').resolve()}"])
    execute(["cmake", "--build", "build"])
    for program in ("build/stripped", "build/whole"):
        assert_recorded_whole(program)
        execute([program, "CPU", GRAPHS], env={"OPSCOPE_OUTPUT": f"{program}.opscope"})
        assert op_counts(report(f"{program}.opscope")) == COUNTS


def test_the_doctor_lists_a_shared_builds_backends_without_running_it():
    result = doctor(driver()[0])
    assert [row["name"] for row in result["backends"]] == ["BLAS", "CPU", "Vulkan"]
    opscope("doctor", "--", "touch", "ran")
    assert not Path("ran").exists()
    assert execute([OPSCOPE, "doctor", "--", "no-such-program"], check=False).returncode == 127


ARM_RECORDER = assets.REPOSITORY / "build-aarch64" / "libopscope.so"


@pytest.mark.skipif(
    SANITIZED or not ARM_RECORDER.exists() or not shutil.which("qemu-aarch64"), reason="needs `make test-aarch64`"
)
def test_the_aarch64_recorder_writes_what_this_machine_reads():
    compilers = ("-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc", "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++")
    target = ("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64", "-DGGML_NATIVE=OFF")
    build = sources.static_build("ggml", "aarch64", *compilers, *target)
    command = [compile_program("ggml_layers", sources.static_ggml_flags(build), "aarch64-linux-gnu-gcc"), "CPU", GRAPHS]
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", "LD_LIBRARY_PATH=/usr/aarch64-linux-gnu/lib"]
    preloaded = ["-E", f"LD_PRELOAD={ARM_RECORDER}", "-E", "OPSCOPE_OUTPUT=run.opscope"]
    assert execute([*qemu, *preloaded, *command]).stdout == execute([*qemu, *command]).stdout
    assert op_counts(report()) == COUNTS and report()["notes"] == []
