"""Recording only part of a long run."""

import math
import subprocess
import time
from pathlib import Path

import pytest

from support import OPSCOPE, driver, environment, note_ids, op_counts, opscope, record, report


class Driven:
    """drive_llama under `opscope run`, a command at a time."""

    def __init__(self, *flags):
        command = [str(word) for word in (OPSCOPE, "run", "-q", "-o", "run.opscope", *flags, "--", *driver())]
        self.tokens, self.started = 0, time.monotonic()
        self.process = subprocess.Popen(
            command, env=environment(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def age(self):
        return time.monotonic() - self.started

    def ask(self, line):
        print(line, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline()

    def decode(self):
        self.ask("c 0")
        self.ask("d 10")
        self.tokens += 10

    def decode_until(self, condition):
        deadline = time.monotonic() + 600
        while not condition():
            assert time.monotonic() < deadline
            self.decode()
            time.sleep(0.02)

    def finish(self):
        self.process.communicate()
        assert self.process.returncode == 0


def start_with_window(*options):
    """Gives each option the same seconds: at least twice what this very run took to load and decode its first tokens.

    They must be chosen before the program starts, so a run that turns out too slow for them is started again.
    """
    seconds = 1
    for _ in range(5):
        run = Driven(*(word for option in options for word in (option, f"{seconds}s")))
        run.decode()
        if (taken := run.age()) < seconds / 2:
            return run, seconds
        run.finish()
        seconds = math.ceil(3 * taken)
    pytest.fail("each start was slower than the one before")


@pytest.mark.parametrize("option", ["--delay", "--keep-last"])
def test_part_of_a_run_holds_whole_tokens(option, llama_capture):
    if option == "--delay":
        run, window = start_with_window("--delay", "--duration")
        # Reading the capture pauses the decoding, which should be under way as the window opens and closes.
        run.decode_until(lambda: run.age() > 2.5 * window and report()["summary"]["complete"])
        longest = min(run.age() - window, 4 * window)
        run.decode()
    else:
        run, window = start_with_window("--keep-last")
        run.decode_until(lambda: run.age() > 5 * window and "trimmed" in note_ids(report()))
        longest = 4 * window
    run.finish()
    result = report()
    decoded = sum(row["tokens"] for row in result["phases"] if row["name"] == "decode")
    assert 0 < decoded < run.tokens and not {"load", "warmup"} & {row["name"] for row in result["phases"]}
    assert result["summary"]["complete"] and result["summary"]["exit_status"] == 0
    assert result["summary"]["wall_ns"] < longest * 1e9
    products = op_counts(report(llama_capture, "--phase", "decode"))["MUL_MAT"] // 40
    # Trimming may cut the oldest tokens off from their graph: those that ran while the writer changed segments.
    whole_tokens = range(decoded - (1 + decoded // 10 if option == "--keep-last" else 0), decoded + 1)
    assert op_counts(report("run.opscope", "--phase", "decode"))["MUL_MAT"] / products in whole_tokens
    assert [path.name for path in Path().glob("run.*")] == ["run.opscope"]


def test_a_window_that_never_opens_says_so():
    record(driver(), "run.opscope", "--delay", "10m", stdin="d 2\n")
    assert note_ids(report()) == {"window-missed"} and report()["rows"] == []


@pytest.mark.parametrize(
    "flags, cause", [(("--duration", "0"), "more than 0"), (("--keep-last", "soon"), "--keep-last")]
)
def test_a_bad_window_is_refused_before_the_program_starts(flags, cause):
    done = opscope("run", *flags, "--", "touch", "ran", check=False)
    assert done.returncode == 2 and cause in done.stderr and not Path("ran").exists()
