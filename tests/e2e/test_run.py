"""`opscope run` leaves the program as it is, and records all of it."""

import os
import pty
import shutil
import signal
import sys
from pathlib import Path

import pytest
from stand_ins import wait_until

from scripts import assets
from scripts.hosts import compile_host, compile_library
from support import (
    BUILD,
    FIXTURES,
    OPSCOPE,
    SANITIZED,
    by_name,
    environment,
    execute,
    host,
    llama,
    note_ids,
    op_counts,
    opscope,
    record,
    report,
    split_chunks,
    start_recording,
    unpack,
)


def test_streams_and_status_pass_through():
    done = opscope("run", "--", "sh", "-c", "cat; echo oops >&2; exit 7", stdin="in\n", check=False)
    assert (done.stdout, done.returncode) == ("in\n", 7)
    assert done.stderr.startswith("oops\n")


def test_arguments_reach_the_program_untouched():
    arguments = ["a b", "--help", "-o", "", "--", "$(x)", "[1,2]", "'"]
    for separator in (["--"], []):
        assert opscope("run", "-q", *separator, "printf", "%s|", *arguments).stdout == "|".join(arguments) + "|"


def send_last_signal(pid):
    """opscope passes signals on one at a time, so this SIGUSR1 reaches the program after any copy of an earlier one."""
    wait_until(lambda: "ShdPnd:\t0000000000000000" in Path(f"/proc/{pid}/status").read_text())
    os.kill(pid, signal.SIGUSR1)


def test_the_terminal_is_the_programs_and_ctrl_c_reaches_it_once():
    script = (
        "import os, signal, time\n"
        "got = []\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])\n"
        "signal.signal(signal.SIGINT, lambda *_: got.append(1))\n"
        "print('ready', os.isatty(0), os.tcgetpgrp(0) == os.getpgrp(), flush=True)\n"
        "while not got: time.sleep(0.01)\n"
        "print('interrupted', flush=True); signal.sigwait([signal.SIGUSR1]); print('count', len(got))"
    )
    pid, terminal = pty.fork()
    if pid == 0:
        os.execve(OPSCOPE, [OPSCOPE, "run", "-q", "--", sys.executable, "-c", script], environment())
    with open(terminal, errors="replace") as screen:
        assert screen.readline().split() == ["ready", "True", "True"]
        os.write(terminal, b"\x03")
        assert "interrupted" in screen.readline()
        send_last_signal(pid)
        assert screen.readline().split()[-1] == "1"
        assert os.waitpid(pid, 0)[1] == 0


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_to_opscope_or_to_its_group_arrives_once(send):
    script = (
        "import signal\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGUSR1]); print(flush=True)\n"
        "signal.sigwait([signal.SIGTERM]); signal.sigwait([signal.SIGUSR1])\n"
        "print(signal.sigtimedwait([signal.SIGTERM], 0))"
    )
    process = start_recording([sys.executable, "-c", script])
    process.stdout.readline()
    send(process.pid, signal.SIGTERM)
    send_last_signal(process.pid)
    assert (process.communicate()[0], process.returncode) == ("None\n", 0)


def test_death_by_a_signal_is_passed_on():
    assert record(["sh", "-c", "kill -TERM $$"], check=False).returncode == -signal.SIGTERM


def test_the_users_preload_is_kept():
    preloads = record(["printenv", "LD_PRELOAD"], env={"LD_PRELOAD": "libm.so.6"}).stdout
    assert "libm.so.6:" in preloads and preloads.strip().endswith("libopscope.so")


def test_an_earlier_capture_is_overwritten_only_if_named():
    opscope("run", "--", *host("direct", graphs=1))
    first = Path("ggml_host.opscope").read_bytes()
    assert "ggml_host-2.opscope" in opscope("run", "--", *host("direct", graphs=2)).stderr
    assert record(["./no-such-program"], "ggml_host.opscope", check=False).returncode == 127
    assert opscope("run", "-o", "ggml_host.opscope", "--top", "x", "--", "true", check=False).returncode == 2
    assert Path("ggml_host.opscope").read_bytes() == first
    record(host("direct", graphs=3), "ggml_host.opscope")
    assert report("ggml_host.opscope")["summary"]["graph_count"] == 3


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["run"], 2, "name a program"),
        (["run", "--", "no-such-program"], 127, "not on the PATH"),
        (["run", "--", "./model.gguf"], 126, "Permission denied"),
        (["run", "-o", "missing/x.opscope", "--", "true"], 2, "No such file"),
        (["run", "-o", "model.gguf", "--", "cat", "model.gguf"], 2, "would overwrite"),
        (["run", "--gpu", "fast", "--", "true"], 2, "--gpu"),
        (["llama-cli"], 2, "opscope run -- llama-cli"),
    ],
)
def test_mistakes_are_named_before_anything_runs(arguments, status, words):
    Path("model.gguf").write_text("weights")
    done = opscope(*arguments, check=False)
    assert (done.returncode, done.stdout) == (status, "")
    assert words in done.stderr


def test_a_program_without_ggml_is_explained():
    assert "opscope doctor" in opscope("run", "-o", "run.opscope", "--", "true").stderr
    assert note_ids(report()) == {"no-ggml"}


def test_a_ggml_of_unknown_layout_is_left_alone_and_named():
    script = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).compute()"
    assert record([sys.executable, "-c", script, compile_library("strange_ggml")]).stdout == "still runs\n"
    assert note_ids(report()) == {"unknown-layout"}


def test_prompts_and_credentials_are_not_stored():
    command = [llama().programs / "llama-completion", "-m", assets.synthetic_model("tiny"), "-n", "2", "-no-cnv"]
    command += ["-p", "SECRET", "-hft", "SECRET"]
    record(command, env={"LLAMA_API_KEY": "SECRET", "HF_TOKEN": "SECRET", "GGML_EXAMPLE": "64"})
    stored = b"".join(unpack(chunk) for chunk in split_chunks(Path("run.opscope").read_bytes()))
    assert b"SECRET" not in stored and b"GGML_EXAMPLE=64" in stored and b"ffn_down" in stored


@pytest.mark.parametrize(
    "scene, threads, chains, processes",
    [
        ("direct", 2, 1, 1),
        ("backend", 3, 1, 1),
        ("concurrent", 2, 3, 1),
        ("fork", 1, 3, 2),
        ("exec", 2, 2, 2),
        ("close-files", 1, 2, 1),
    ],
)
def test_threads_and_children_are_recorded(scene, threads, chains, processes):
    assert record(host(scene, threads)).stdout == "21\n" * chains
    result = report()
    assert op_counts(result) == {"ADD": chains * 10 * 20}
    assert [result["summary"][key] for key in ("complete", "lost", "process_count")] == [True, {}, processes]
    rows = report("run.opscope", "--by", "thread")["rows"]
    assert len(rows) == threads * (2 if scene == "fork" else 1)
    assert sum(row["calls"] for row in rows) == threads * chains * 10 * 20


def test_programs_that_a_script_runs_at_once_share_one_capture():
    command = " ".join(map(str, host("direct", graphs=3000)))
    record(["sh", "-c", f"{command} & {command} & {command}; wait"])
    summary = report()["summary"]
    assert (summary["op_count"], summary["process_count"], summary["lost"]) == (3 * 3000 * 20, 3, {})


def test_a_library_that_is_opened_late_and_privately_is_recorded():
    library = compile_host("ggml_host", llama(), ("-shared", "-fPIC"))
    script = (
        "import ctypes, sys\nctypes.CDLL(sys.argv[1]).main(5, (ctypes.c_char_p * 5)(*map(str.encode, sys.argv[1:])))"
    )
    record([sys.executable, "-c", script, library, "backend", 2, 10, 20])
    assert by_name(report()["rows"])["ADD"]["calls"] == 200


def test_it_works_from_a_folder_with_awkward_characters():
    folder = Path("my tools: $x")
    folder.mkdir()
    for name in ("opscope", "libopscope.so"):
        shutil.copy(BUILD / name, folder)
    execute([folder.resolve() / "opscope", "run", "-o", "run.opscope", "--", *host("direct")])
    assert op_counts(report()) == {"ADD": 200}


@pytest.mark.skipif(SANITIZED, reason="a sanitizer adds its own runtime and symbols")
def test_the_recorder_needs_only_libc_and_exports_only_its_entry_points():
    recorder = BUILD / "libopscope.so"
    needed = [line.split()[1] for line in execute(["objdump", "-p", recorder]).stdout.splitlines() if "NEEDED" in line]
    assert needed == ["libc.so.6", "libpthread.so.0", "libdl.so.2", "libm.so.6"]
    assert execute(["nm", "-D", "--defined-only", "-j", recorder]).stdout.split() == [
        "__gmon_start__",
        "opscope_control",
        "opscope_vulkan_layer",
    ]


def test_a_worker_is_found_in_a_lane_that_another_teams_worker_has_left():
    result = report(FIXTURES / "late-worker.opscope")
    assert op_counts(result) == {"ADD": 3 * 10 * 20} and result["summary"]["lost"] == {}
