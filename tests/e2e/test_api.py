"""The C API, from programs that are compiled with its header."""

import csv
import signal
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from stand_ins import wait_until
from test_attach import running, thread_names

from scripts import assets
from scripts.hosts import SOURCES, compile_host, compile_library
from support import (
    BUILD,
    SANITIZED,
    by_name,
    execute,
    llama,
    note_ids,
    op_counts,
    opscope,
    record,
    report,
    split_chunks,
)

INCLUDE = f"-I{assets.REPOSITORY / 'include'}"
STRICT = ["-O2", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror", INCLUDE]
ONE_TASK = '#include <opscope/opscope.h>\nint main(void) { opscope_end(opscope_task_begin("only")); return 0; }\n'


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    program = tmp_path_factory.mktemp("api") / "api_host"
    execute(["cc", "-std=c99", *STRICT, SOURCES / "api_host.c", "-pthread", "-ldl", "-o", program])
    return program


def play(host, *scene, **options):
    done = record([host, *scene], **options)
    assert done.stdout.endswith("done\n") and done.stderr == ""
    return report("run.opscope", "--all", "--top", "0")


def calls(result):
    return {row["name"]: row["calls"] for row in result["tasks"]}


def test_without_a_recorder_it_does_nothing(host):
    for scene in ("misuse", "device", "fork"):
        assert execute([host, scene]).stdout == "done\n"
    assert execute([host, "stop"]).stdout == "00done\n"
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    "flags", [["-no-pie", "-fno-pic"], ["-flto", "-Wl,--gc-sections", "-s"], ["-x", "c++", "-std=c++11", "-O0"]]
)
def test_the_recorder_finds_every_kind_of_build(flags):
    Path("main.c").write_text(ONE_TASK)
    Path("other.c").write_text(ONE_TASK.replace("main", "other"))
    execute(["cc", *STRICT, *flags, "main.c", "other.c"])
    record(["./a.out"])
    assert calls(report()) == {"only": 1}


def test_one_macro_compiles_it_out():
    Path("empty.cpp").write_text("int f(int n) { return n; }\n")
    Path("marked.cpp").write_text(
        '#include <opscope/opscope.h>\nint f(int n) { OPSCOPE_TASK("f"); OPSCOPE_KERNEL("k", "f32", 1, 2, 3);\n'
        'opscope_counter("n", n); opscope_flush(); return n + opscope_recording(); }\n'
    )
    codes = []
    for name in ("empty.cpp", "marked.cpp"):
        assembly = execute(["c++", *STRICT, "-DOPSCOPE_DISABLE", "-S", "-o", "-", name]).stdout
        codes.append([line for line in assembly.splitlines() if not line.startswith((".LF", "\t.file"))])
    assert codes[0] == codes[1]


def test_threads_lose_no_event_and_there_is_no_cap(host):
    result = play(host, "threads", 10_000)
    assert calls(result) == {"outer": 120_000, "inner": 120_000}
    assert result["summary"]["event_count"] == 480_000
    assert result["summary"]["misuse"] == result["summary"]["lost"] == {} and result["notes"] == []
    tasks = by_name(result["tasks"])
    assert tasks["outer"]["self_ns"] == tasks["outer"]["total_ns"] - tasks["inner"]["total_ns"]


def test_misuse_is_harmless_and_counted(host):
    result = play(host, "misuse")
    assert result["summary"]["misuse"] == {
        "crossed_scopes": 1,
        "ends_without_a_begin": 1,
        "begins_without_an_end": 2,
        "ends_on_another_thread": 1,
        "null_names": 3,
        "uses_of_unknown_nodes": 1,
        "reused_node_ids": 1,
        "circular_links": 2,
        "reused_block_ids": 1,
        "frees_of_unknown_blocks": 2,
        "counter_values_that_are_not_finite": 1,
        "device_spans_with_impossible_times": 1,
        "calls_during_shutdown": 2,
    }
    assert calls(result) == {"first": 1, "second": 1, "(unnamed)": 1, "late": 1}
    assert result["throughput"][0]["ops"] is None
    assert "crossed scopes: 1" in opscope("report", "run.opscope").stdout


def test_a_library_is_recorded_from_its_constructor_to_its_destructor(host):
    library = Path("libapi.so").resolve()
    execute(["cc", *STRICT, "-shared", "-fPIC", SOURCES / "api_library.c", "-o", library])
    execute(["cc", "-x", "c", "-", "-x", "none", "-Wl,--no-as-needed", library], stdin="int main(void) { return 0; }")
    record(["./a.out"])
    result = report()
    # A sanitized recorder cannot start before its own constructor.
    assert calls(result) == ({"unload": 1} if SANITIZED else {"load": 1, "unload": 1})
    assert result["summary"]["complete"] and result["summary"]["misuse"] == {"calls_during_shutdown": 2}
    assert calls(play(host, "dlopen", env={"LIBRARY": library})) == {"load": 2, "unload": 2}


def test_exit_while_another_thread_records(host):
    assert calls(play(host, "exit-busy"))["main"] == 1


def test_calls_from_a_signal_handler_leave_the_others_whole(host):
    result = play(host, "interrupted", 100_000)
    assert calls(result)["outer"] == calls(result)["inner"] == 100_000
    assert result["summary"]["lost"] == {} and set(result["summary"]["misuse"]) <= {"calls_from_signal_handlers"}


def test_names_are_copied_and_stay_text(host):
    result = play(host, "names")
    assert calls(result) == {f"name {i}": 10 for i in range(300)} | {"x" * 1000: 1}
    for picture in ("flame", "roofline"):
        assert ElementTree.parse(f"run.opscope.{picture}.svg").getroot().tag.endswith("svg")
    assert Path("run.opscope.flame.folded").read_text().rsplit(" ", 1)[0] == 'tensor;kernels;=<b>&:"\\x0a\\xff'
    with open("run.opscope.roofline.csv", newline="") as file:
        assert [row["kernel"] for row in csv.DictReader(file)] == ["'=<b>&;\"\n\\xff"]


def test_stop_and_start(host):
    assert record([host, "stop"]).stdout == "01done\n"
    result = report()
    assert calls(result) == {"around": 1, "seen": 1} and result["summary"]["misuse"] == {}


def test_what_was_flushed_survives_a_kill(host):
    assert record([host, "flush"], check=False).returncode in (-signal.SIGKILL, 128 + signal.SIGKILL)
    result = report()
    assert calls(result) == {"flushed": 1} and [row["name"] for row in result["marked_phases"]] == ["serving"]
    assert not result["summary"]["complete"] and result["summary"]["misuse"] == {}


def test_a_forked_child_records_on_its_own(host):
    result = play(host, "fork")
    assert calls(result) == {"around": 1, "parent": 1, "child": 1}
    assert result["summary"]["process_count"] == 2 and result["summary"]["complete"] and result["notes"] == []


def fork_as_the_window_opens(host, capture, lead_s):
    """False if the machine was too slow to start the recorder's thread before that."""
    preload = f"{BUILD / 'libopscope.so'}:{compile_library('locking_allocator')}"
    window_ns = time.monotonic_ns() + lead_s * 10**9
    variables = [f"LD_PRELOAD={preload}", f"OPSCOPE_OUTPUT={capture}", f"OPSCOPE_WINDOW_NS={window_ns}"]
    with running(["env", *variables, host, "fork"]) as process:
        wait_until(lambda: process.poll() is not None or "opscope" in thread_names(process.pid))
        if time.monotonic_ns() >= window_ns:
            return False
        assert process.wait(300) == 0
    return True


@pytest.mark.skipif(SANITIZED, reason="a sanitizer brings its own allocator")
def test_a_fork_waits_until_the_recorders_thread_holds_no_lock(host):
    # Only a recorder with no launcher has a thread. That allocates when it opens a window, and the fork comes then.
    for lead_s in (1, 4, 16, 64):
        if fork_as_the_window_opens(host, capture := f"{lead_s}.opscope", lead_s):
            break
    else:
        pytest.fail("the recorder's thread never started before its window")
    assert calls(report(capture, "--all"))["child"] == 1


def test_device_spans_keep_the_callers_times(host):
    result = play(host, "device")
    (kernel,) = result["kernels"]
    assert (kernel["backend"], kernel["cold_mean_ns"], kernel["warm_mean_ns"]) == ("NPU", 2000, 6000)
    assert (result["throughput"][0]["gops_per_second"], result["throughput"][0]["operation_class"]) == (2, "float")
    rows = by_name(result["rows"])
    assert (rows["conv"]["total_ns"], rows["copy_H2D"]["total_ns"], rows["copy_H2D"]["bytes"]) == (8000, 500, 4096)
    assert by_name(result["tasks"])["fence"]["total_ns"] == 700
    assert [result["counters"][0][key] for key in ("samples", "min", "mean", "last")] == [3, 1.5, 3, 4.5]


def test_waste_is_found(host):
    findings = {finding["id"]: finding["text"] for finding in play(host, "wasteful")["findings"]}
    assert set(findings) == {"compiled-twice", "low-hit-rate", "pool-unused", "never-released"}
    assert "add (7 times)" in findings["compiled-twice"] and "1 of 8" in findings["low-hit-rate"]
    assert "768 KiB" in findings["pool-unused"] and "3.00 MiB in 1 heap block" in findings["never-released"]


def test_a_lost_chunk_is_not_blamed_on_the_program(host):
    record([host, "nested", 600_000])
    chunks = split_chunks(Path("run.opscope").read_bytes())
    chunks.remove(max(chunks[:-1], key=len))
    Path("run.opscope").write_bytes(b"".join(chunks))
    result = report()
    assert result["summary"]["lost"]["missing_chunks"] == 1 and "misuse" not in note_ids(result)
    assert set(calls(result)) == {"outer", "inner"} and calls(result)["inner"] < 600_000


def test_a_ggml_program_marks_its_phases():
    record([compile_host("api_ggml_host", llama(), (INCLUDE,))])
    result = report()
    assert {row["name"]: row["graphs"] for row in result["phases"]} == {"encoder": 3, "decoder": 5, "other": 0}
    assert op_counts(report("run.opscope", "--phase", "decoder")) == {"MUL": 5}
    refusal = opscope("report", "run.opscope", "--phase", "decodr", check=False)
    assert refusal.returncode == 2 and "encoder, decoder" in refusal.stderr


def test_kernels_on_workers_join_the_graph_that_is_open(host):
    result = play(host, "pool")
    assert (result["summary"]["graph_count"], result["summary"]["op_count"]) == (5, 15)


def test_nested_kernels_and_compilations_count_once_in_the_summary(host):
    result = play(host, "within")
    kernels, module = by_name(result["kernels"]), by_name(result["jit"])["module"]["total_ns"]
    work = {row["name"]: row["total_ns"] for row in result["work"]}
    assert work["kernel work (sum of kernel calls)"] == kernels["outer"]["total_ns"]
    assert work["JIT compile work"] == kernels["outer"]["compile_ns"] == kernels["inner"]["compile_ns"] == module


def test_an_export_of_a_phase_has_its_tasks(host):
    play(host, "within")
    text = opscope("export", "run.opscope", "--to", "chrome", "--phase", "serve", "-o", "-").stdout
    assert '"serve"' in text and '"prepare"' in text and '"afterwards"' not in text


def test_nodes_and_pools_may_be_shared(host):
    result = play(host, "shared")
    assert result["summary"]["misuse"] == {} and op_counts(result) == {"SCALE": 2, "ADD": 1, "MUL": 1, "CONV": 2}
    assert [row["kernel"] for row in result["kernel_sequence"]] == ["ADD", "MUL", "im2col", "gemm"]
    assert by_name(result["memory_traffic"])["pool bump high-water"]["bytes"] == (1 << 20) + 16


def test_events_before_an_exec_with_listed_arguments_are_kept(host):
    assert calls(play(host, "exec")) == {"before": 1}


def test_a_kernel_that_hangs_lasts_until_its_program_is_killed(host):
    record([host, "hang"], check=False)
    assert by_name(report()["rows"])["stuck"]["total_ns"] >= 400e6
