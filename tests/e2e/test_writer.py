"""The writer process, when it or its launcher is stopped or killed, and when it outlives its run."""

import os
import signal
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

from stand_ins import wait_until
from test_attach import running
from test_long_runs import bytes_written_by
from test_survival import child_named, graphs_written

from support import OPSCOPE, host, op_counts, record, report


def endless_run(*flags):
    command = [OPSCOPE, "run", "-q", "-o", "run.opscope", *flags, "--", *host("endless")]
    return running(command, stdout=DEVNULL, stderr=PIPE, text=True)


def writer_and_program(launcher):
    wait_until(lambda: Path("run.opscope").exists() and graphs_written() > 0)
    return child_named(launcher.pid, "capture-writer"), child_named(launcher.pid, "ggml_host")


def end_orphans(writer, program):
    os.kill(program, signal.SIGKILL)
    status = Path(f"/proc/{writer}/status")
    wait_until(lambda: not status.exists() or "State:\tZ" in status.read_text())


def test_a_stopped_writer_is_continued_and_does_not_show_the_command():
    with endless_run() as launcher:
        writer, program = writer_and_program(launcher)
        assert Path(f"/proc/{writer}/cmdline").read_text().strip("\0") == "capture-writer"
        os.kill(writer, signal.SIGSTOP)
        os.kill(program, signal.SIGKILL)
        assert launcher.communicate(timeout=120)[1] == ""


def test_run_says_so_if_the_writer_was_killed():
    with endless_run() as launcher:
        for process in writer_and_program(launcher):
            os.kill(process, signal.SIGKILL)
        assert "capture-writer was killed" in launcher.communicate(timeout=120)[1]


def test_keep_last_goes_on_trimming_without_the_launcher():
    with endless_run("--keep-last", "0.5s") as launcher:
        writer, program = writer_and_program(launcher)
    orphaned_ns = time.monotonic_ns()
    try:
        # These bytes go only when newer records have been written and the older ones trimmed.
        newest = Path("run.opscope").read_bytes()[-200:]
        wait_until(lambda: newest not in Path("run.opscope").read_bytes())
        # The capture is longer for a while whenever the machine holds the writer up.
        wait_until(lambda: 0 < report()["summary"]["wall_ns"] < 2.5e9)
    finally:
        end_orphans(writer, program)
    since_ns = time.monotonic_ns() - orphaned_ns
    # A trimmed capture is dated from a quarter of a second before its first chunk.
    assert 0 < report()["summary"]["wall_ns"] < since_ns + 0.25e9


def test_a_program_left_over_from_an_earlier_run_stays_out_of_the_next_capture():
    with endless_run() as launcher:
        writer, program = writer_and_program(launcher)
    record(host("direct", 1, 3, 7))
    # It prints a line of under 50 bytes after each round of graphs, and its writer writes those out before it ends.
    printed = bytes_written_by(program)
    wait_until(lambda: bytes_written_by(program) > printed + 100)
    end_orphans(writer, program)
    assert op_counts(report()) == {"ADD": 21}
