"""Hosts with another C library or a sanitizer, and hosts that confine themselves. Each must behave as it does alone."""

import collections
import contextlib
import os
import platform
import re
import signal
import subprocess
from pathlib import Path

import pytest
from stand_ins import wait_until
from test_api import INCLUDE, ONE_TASK, calls
from test_attach import pytestmark as needs_ptrace
from test_attach import running

from scripts import assets
from scripts.hosts import SOURCES, compile_host
from support import BUILD, OPSCOPE, SANITIZED, driver, environment, execute, host, llama, op_counts, record, report

FORBIDDEN = 77
UNDER_RUN = [OPSCOPE, "run", "-q", "-o", "run.opscope", "--"]
THREADS_TASKS = {"outer": 12, "inner": 12}  # of api_host's scene `threads`

other_c_library = pytest.mark.skipif(SANITIZED, reason="the sanitizers' runtime needs this system's glibc")
either_way = pytest.mark.parametrize("way", ["run", "preload"])


def confined(*scene, flags=()):
    return [compile_host("confined_host", llama(), flags), *scene]


def recorded(way, command, recorder="libopscope.so", capture="run.opscope"):
    """Under `opscope run`, or with the recorder alone. A host that hangs is killed, with its children."""
    variables = {"LD_PRELOAD": BUILD / recorder, "OPSCOPE_OUTPUT": Path(capture).absolute()}
    if way == "run":
        command, variables = [OPSCOPE, "run", "-q", "-o", capture, "--", *command], {}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        list(map(str, command)), env=environment(**variables), start_new_session=True, **streams
    ) as process:
        try:
            output, errors = process.communicate(timeout=120)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return process.returncode, output, errors


def assert_recorded_whole():
    result = report()
    assert op_counts(result) == {"ADD": 200}
    assert result["summary"]["complete"] and result["summary"]["lost"] == {}


def compile_api_programs(compiler, *flags):
    """`one_task` is linked to nothing but the C library, which had no threads and no dlopen before glibc 2.34."""
    Path("one_task.c").write_text(ONE_TASK)
    execute([compiler, INCLUDE, *flags, "one_task.c", "-o", "one_task"])
    execute([compiler, INCLUDE, *flags, SOURCES / "api_host.c", "-pthread", "-ldl", "-o", "api_host"])
    assert execute(["./one_task"]).stdout == "" and execute(["./api_host", "threads"]).stdout == "done\n"


def assert_api_programs_are_recorded(way, recorder="libopscope.so"):
    assert recorded(way, ["./one_task"], recorder, "one.opscope") == (0, "", "")
    assert calls(report("one.opscope")) == {"only": 1}
    assert recorded(way, ["./api_host", "threads"], recorder) == (0, "done\n", "")
    result = report()
    assert calls(result) == THREADS_TASKS and result["summary"]["complete"]


@other_c_library
@pytest.mark.parametrize("command", [["./musl"], ["sh", "-c", "./musl; exit $?"]], ids=["itself", "child"])
def test_a_musl_program_runs(command):
    Path("musl.c").write_text('#include <stdio.h>\nint main(void) { puts("musl"); return 3; }\n')
    execute(["musl-gcc", "musl.c", "-o", "musl"])
    alone, done = execute(command, check=False), record(command, check=False)
    assert (done.returncode, done.stdout) == (alone.returncode, alone.stdout) == (3, "musl\n"), done.stderr


@other_c_library
@either_way
def test_a_musl_program_that_uses_the_api_is_recorded(way):
    compile_api_programs("musl-gcc")
    assert_api_programs_are_recorded(way)


@other_c_library
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the old glibc is for x86-64")
@pytest.mark.parametrize(
    "way, recorder", [("run", "libopscope.so"), ("preload", "libopscope.so"), ("preload", "experiments/libopscope.so")]
)
def test_the_recorder_works_with_glibc_2_17(way, recorder):
    root = assets.oldest_glibc()
    libraries = root / "lib64"
    flags = [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{libraries}"]
    # Unlike a RUNPATH, an RPATH also serves what the recorder needs.
    flags.append(f"-Wl,--dynamic-linker={libraries}/ld-2.17.so,-rpath={libraries},--disable-new-dtags")
    compile_api_programs("cc", *flags)
    loaded = execute(["./one_task"], env={"LD_TRACE_LOADED_OBJECTS": 1, "LD_PRELOAD": BUILD / recorder}).stdout
    assert {Path(path).parent for path in re.findall(r"=> (/\S+)", loaded)} == {libraries}, loaded
    assert_api_programs_are_recorded(way, recorder)


@pytest.mark.skipif(SANITIZED, reason="this run preloads ASan's runtime and sets its options, which hides the fault")
@pytest.mark.parametrize(
    "scene, options, status",
    [("nothing", None, 0), ("leak", None, 1), ("leak", "exitcode=42", 42), ("leak", "detect_leaks=0", 0)],
)
@pytest.mark.parametrize("parent", [[], ["sh", "-c", '"$@"; exit $?', "sh"]], ids=["itself", "child"])
def test_a_host_with_asan_finds_its_own_leaks_and_no_others(scene, options, status, parent, monkeypatch):
    def outcome(done):
        return done.returncode, done.stdout, re.findall(r"SUMMARY: .*", done.stderr)

    monkeypatch.delenv("ASAN_OPTIONS", raising=False)
    command = [*parent, *confined(scene, flags=("-fsanitize=address",))]
    variables = {"ASAN_OPTIONS": options} if options else {}
    alone = execute(command, check=False, env=variables)
    if "LeakSanitizer has encountered a fatal error" in alone.stderr:
        pytest.skip("LeakSanitizer needs ptrace, which this system forbids")
    assert (alone.returncode, alone.stdout) == (status, "200\n")
    done = record(command, check=False, env=variables)
    assert outcome(done) == outcome(alone), done.stderr
    assert op_counts(report()) == {"ADD": 200}


@either_way
@pytest.mark.parametrize("when", [[], ["first"]], ids=["later", "first"])
def test_a_host_whose_main_thread_leaves_by_pthread_exit_ends(way, when):
    assert execute(confined("pthread_exit", *when)).stdout == "200\n"
    assert recorded(way, confined("pthread_exit", *when)) == (0, "200\n", "")
    assert_recorded_whole()


@pytest.mark.parametrize("scene", ["open-kills", "open-fails", "clone-kills", "unshare", "setuid", "chroot"])
@pytest.mark.parametrize("when", [[], ["first"]], ids=["later", "first"])
def test_a_host_that_confines_itself_is_unchanged_and_recorded_whole(scene, when):
    if SANITIZED and scene == "open-kills":
        pytest.skip("the sanitizers' runtime opens files of its own")
    alone = execute(confined(scene, *when), check=False)
    if alone.returncode == FORBIDDEN:
        pytest.skip(f"this system or user may not do that: {alone.stderr.strip()}")
    assert (alone.returncode, alone.stdout) == (0, "200\n")
    assert recorded("run", confined(scene, *when)) == (0, "200\n", "")
    assert_recorded_whole()


@either_way
def test_descriptors_0_to_2_stay_free_while_the_host_has_them_closed(way):
    assert execute(confined("reopen")).stdout == "200\n"
    assert recorded(way, confined("reopen")) == (0, "200\n", "")
    assert op_counts(report())["ADD"] > 200


@pytest.mark.parametrize(
    "way, scene, capture", [("run", "data+open-fails", "run.opscope"), ("preload", "data", "/dev/full")]
)
def test_no_warning_goes_into_a_file_that_the_host_has_as_descriptor_2(way, scene, capture):
    status, output, _ = recorded(way, confined(scene, "first"), capture=capture)
    if status == FORBIDDEN:
        pytest.skip("this system has no seccomp")
    assert (status, output, Path("data").read_text()) == (0, "200\n", "descriptor 2\n")


def test_descriptors_that_are_closed_from_the_start_are_the_hosts_to_take():
    def data_written_by(command):
        Path("data").unlink(missing_ok=True)
        execute(["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh", *command])
        return Path("data").read_text()

    expected = "descriptor 0\ndescriptor 1\ndescriptor 2\n200\n"
    assert data_written_by(confined("data")) == expected
    assert data_written_by([*UNDER_RUN, *confined("data")]) == expected
    assert_recorded_whole()


def test_the_host_gets_no_thread_and_no_child():
    assert record(confined("census")).stdout == execute(confined("census")).stdout == "threads 1, children 0\n200\n"


def test_the_recorder_alone_gives_the_host_no_child():
    assert "children 0" in recorded("preload", confined("census"))[1]
    assert_recorded_whole()


def test_a_host_that_is_killed_loses_no_op():
    assert record(confined("die"), check=False).returncode == -signal.SIGKILL
    result = report()
    assert op_counts(result) == {"ADD": 100} and not result["summary"]["complete"]


@needs_ptrace
@pytest.mark.parametrize("reaped", [True, False], ids=["reaped", "zombie"])
def test_attach_fails_and_says_so_when_the_host_dies(reaped):
    with open("progress", "w") as progress, running(host("endless"), progress) as process:
        wait_until(lambda: Path("progress").stat().st_size > 0)
        command = [OPSCOPE, "attach", process.pid, "-o", "run.opscope"]
        with running(command, stderr=subprocess.PIPE, text=True) as attached:
            assert "Ctrl-C" in attached.stderr.readline()
            wait_until(lambda: op_counts(report()))
            process.kill()
            if reaped:
                process.wait()
            assert attached.wait(60) > 0
            assert re.search("died|killed", attached.stderr.read())
    result = report()
    assert op_counts(result) and not result["summary"]["complete"]


@needs_ptrace
def test_attach_succeeds_when_the_host_ends_by_itself():
    with running(driver(), stdin=subprocess.PIPE, text=True) as process:
        wait_until(lambda: "gguf" in Path(f"/proc/{process.pid}/maps").read_text())
        with running([OPSCOPE, "attach", process.pid, "-o", "run.opscope"], stderr=subprocess.PIPE, text=True) as it:
            assert "Ctrl-C" in it.stderr.readline()
            wait_until(lambda: report()["summary"]["process_count"] == 1)
            process.communicate("d 2\n")
            assert (it.wait(60), it.stderr.read()) == (0, "")


@pytest.mark.skipif(SANITIZED, reason="a sanitized recorder is linked in the usual way")
@needs_ptrace
@pytest.mark.parametrize(("scene", "is_fatal"), [("open-kills", True), ("clone-kills", True), ("ptrace-kills", False)])
def test_attach_refuses_a_host_whose_seccomp_filter_would_kill_it(scene, is_fatal):
    with running(confined(f"{scene}+wait"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        if process.stdout.readline() != "waiting\n":
            pytest.skip("this system forbids seccomp")
        done = execute([OPSCOPE, "attach", process.pid, "0.1", "-q", "-o", "run.opscope"], check=False)
        assert (process.communicate("\n", timeout=120)[0], process.returncode) == ("200\n", 0)
    may_not_read_filter = "Use sudo" in done.stderr
    assert done.returncode == (2 if is_fatal or may_not_read_filter else 0), done.stderr
    assert ("seccomp" in done.stderr) == (done.returncode == 2)


@needs_ptrace
def test_a_host_survives_when_attach_is_killed_while_it_borrows_a_thread():
    for _ in range(4):
        with running(confined("wait"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            process.stdout.readline()
            maps = Path(f"/proc/{process.pid}/maps")
            with running([OPSCOPE, "attach", process.pid, "-q", "-o", "run.opscope"]) as attached:
                while attached.poll() is None and "libopscope" not in maps.read_text():
                    pass
            assert (process.communicate("\n", timeout=120)[0], process.returncode) == ("200\n", 0)


@pytest.mark.skipif(SANITIZED, reason="the sanitizers' runtime maps terabytes")
def test_a_tool_that_uses_no_ggml_keeps_its_address_space():
    script = "ulimit -v 50000; dd if=/dev/zero of=/dev/null bs=20M count=1 status=none"
    assert execute(["bash", "-c", script]).returncode == 0
    assert recorded("run", ["bash", "-c", script]) == (0, "", "")


def test_processes_in_pid_namespaces_give_their_places_back():
    isolate = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
    if execute([*isolate, "true"], check=False).returncode != 0:
        pytest.skip("this system forbids namespaces")
    isolate = isolate if os.geteuid() != 0 else ["unshare", "--pid", "--fork"]
    record(["bash", "-c", 'for i in $(seq 140); do "$@"; done', "bash", *isolate, *host("direct", 1, 1, 5)])
    result = report()
    assert op_counts(result) == {"ADD": 140 * 5} and result["summary"]["lost"] == {}


def test_a_library_that_starts_before_the_c_library_does_not_turn_the_recorder_off():
    Path("data.c").write_text("const int data = 1;\n")
    Path("one_task.c").write_text(ONE_TASK)
    execute(["cc", "-shared", "-fPIC", "-nodefaultlibs", "data.c", "-o", "libdata.so"])
    needing = ["-Wl,--no-as-needed", "-Wl,-rpath,.", "-L."]
    execute(["cc", "-shared", "-fPIC", "data.c", *needing, "-ldata", "-o", "libuser.so"])
    execute(["cc", INCLUDE, "one_task.c", *needing, "-luser", "-o", "one_task"])
    assert recorded("run", ["./one_task"]) == (0, "", "")
    assert calls(report()) == {"only": 1}


def test_the_splits_of_an_unseen_scheduler_make_one_graph():
    record(host("splits", 1, 5, 8))
    result = report()
    assert (result["summary"]["graph_count"], op_counts(result)) == (5, {"ADD": 40})


def test_work_that_moves_between_threads_is_not_counted_twice():
    record(host("turns", 1, 1, 2000))
    result = report()
    assert result["summary"]["graph_count"] == 20
    assert sum(phase["total_ns"] for phase in result["phases"]) <= result["summary"]["wall_ns"]


@pytest.mark.skipif(SANITIZED, reason="a sanitized recorder is linked in the usual way")
def test_the_recorder_calls_no_function_whose_first_version_is_unchecked():
    """It asks for no versions, and so gets glibc's first of each function. These are known to behave as it needs."""
    checked = {"exp", "glob", "memcpy", "sched_getaffinity"}
    addresses = collections.defaultdict(set)
    for name in ("libc.so.6", "libm.so.6"):
        library = execute(["cc", f"-print-file-name={name}"]).stdout.strip()
        for line in execute(["nm", "-D", "--defined-only", library]).stdout.splitlines():
            address, _, symbol = line.split()
            addresses[name, symbol.split("@")[0]].add(address)
    with_versions = {symbol for (_, symbol), found in addresses.items() if len(found) > 1}
    called = execute(["nm", "-D", "-u", "-j", BUILD / "libopscope.so", BUILD / "experiments" / "libopscope.so"])
    assert {"memcpy"} <= with_versions & set(called.stdout.split()) <= checked
