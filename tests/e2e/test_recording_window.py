"""Recording only part of a long run."""

import subprocess
import time
from pathlib import Path

import pytest

from support import OPSCOPE, by_name, driver, environment, note_ids, op_counts, opscope, record, report


class Driven:
    """drive_llama under `opscope run`, a command at a time."""

    def __init__(self, *flags):
        command = [str(word) for word in (OPSCOPE, "run", "-q", "-o", "run.opscope", *flags, "--", *driver())]
        self.process = subprocess.Popen(
            command, env=environment(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(self, line):
        print(line, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline()

    def decode_for(self, seconds):
        """From when it has loaded."""
        self.ask("d 0")
        tokens, end = 0, time.monotonic() + seconds
        while time.monotonic() < end:
            self.ask("c 0")
            self.ask("d 10")
            tokens += 10
            time.sleep(0.02)
        self.process.communicate()
        assert self.process.returncode == 0
        return tokens


@pytest.mark.parametrize("option", ["--delay", "--keep-last"])
def test_part_of_a_run_holds_whole_tokens(option, llama_capture):
    if option == "--delay":
        # The window is set before the program starts, so it leaves time for loading at this build's speed.
        phases = by_name(report(llama_capture)["phases"])
        delay = 2 + 4 * (phases["load"]["total_ns"] + phases["other"]["total_ns"]) / 1e9
        tokens = Driven(option, f"{delay:.1f}s", "--duration", "1s").decode_for(delay + 2)
    else:
        tokens = Driven(option, "1s").decode_for(4.5)
    result = report()
    decoded = sum(row["tokens"] for row in result["phases"] if row["name"] == "decode")
    assert 0 < decoded < tokens and not {"load", "warmup"} & {row["name"] for row in result["phases"]}
    assert result["summary"]["complete"] and result["summary"]["exit_status"] == 0
    assert result["summary"]["wall_ns"] < 4e9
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
