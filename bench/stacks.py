"""What sampling call stacks costs, and how its shares and `opscope bench`'s times compare with other measurements.

`cost` switches a sampler's events off and on from outside, for which it must run as root.
"""

import argparse
import contextlib
import ctypes
import fcntl
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.interleave import OPSCOPE, Variant, launched, recorded, report, verdict
from bench.metrics import sampler_of
from bench.switching import compare
from scripts import assets, newest_llama
from scripts.hosts import LlamaBuild, compile_host

CAPTURE = Path("run.opscope")
PIDFD_GETFD, ENABLE_EVENT, DISABLE_EVENT = 438, 0x2400, 0x2401
PERF_RECORD = ["perf", "record", "-o", "perf.data", "-q", "-N", "-e", "cpu-clock"]


@contextlib.contextmanager
def switch_of(sampler: int) -> Iterator[Callable[[bool], None]]:
    """Yields a function that stops or continues this process along with its events."""
    process = os.pidfd_open(sampler)
    numbers = [int(it.name) for it in Path(f"/proc/{sampler}/fd").iterdir() if "perf_event" in os.readlink(it)]
    events = [ctypes.CDLL(None).syscall(PIDFD_GETFD, process, number, 0) for number in numbers]
    if not events or min(events) < 0:
        raise RuntimeError("the sampler has no events, or they cannot be reached")

    def switch(is_on: bool) -> None:
        for event in events:
            fcntl.ioctl(event, ENABLE_EVENT if is_on else DISABLE_EVENT, 0)
        os.kill(sampler, signal.SIGCONT if is_on else signal.SIGSTOP)

    try:
        yield switch
    finally:
        switch(True)
        for descriptor in (process, *events):
            os.close(descriptor)


def slowdown_of(name: str, command: list[str], switches_hooks: bool, options: argparse.Namespace) -> float:
    with launched(Variant(name, command)) as driver:
        driver.ask("d", 200)
        with switch_of(sampler_of(driver.group) or driver.group) as switch:

            def turn(_: int, is_on: bool) -> float:
                switch(is_on)
                hooks = [f"h {is_on:d}"] if switches_hooks else []
                return driver.ask_at_once([*hooks, "c 0", "d 2", f"d {options.tokens}"])[-1]

            slowdown, _ = compare(turn, options.seconds, warm_up_turns=4)
    print(f"  {name:42} {slowdown}", flush=True)
    return slowdown.mean


def cost(options: argparse.Namespace) -> bool:
    program = [
        str(compile_host("drive_llama", options.llama)),
        str(assets.synthetic_model("135M")),
        f"threads={options.threads}",
    ]
    slowdown_of("the default's samples alone", recorded(program, CAPTURE), False, options)
    slowdown_of("the default, with the recorder", recorded(program, CAPTURE), True, options)
    dense = slowdown_of("--stacks, with the recorder", recorded(program, CAPTURE, "--stacks"), True, options)
    slowdown_of("perf record -g", [*PERF_RECORD, "-g", "--", *program], False, options)
    print(f"  --stacks, at most 2%: {verdict(dense, 0.02)}")
    return dense <= 0.02


def llama_bench(options: argparse.Namespace, *test: str) -> list[str]:
    model = assets.synthetic_model(options.model)
    return [str(options.llama.programs / "llama-bench"), "-m", str(model), "-t", str(options.threads), *test]


def shares(options: argparse.Namespace) -> bool:
    """Both sample the same run."""
    command = recorded(llama_bench(options, "-p", "512", "-n", "256", "-r", "4"), CAPTURE, "--stacks")
    subprocess.run([*PERF_RECORD, "-F", "997", "--", *command], check=True, capture_output=True)
    listing = [
        "perf",
        "report",
        "-i",
        "perf.data",
        "--stdio",
        "--comms",
        "llama-bench",
        "--percentage",
        "relative",
        "--sort",
    ]
    text = "".join(
        subprocess.run([*listing, key], check=True, capture_output=True, text=True).stdout for key in ("sym", "dso")
    )
    theirs = [(float(share) / 100, name) for share, name in re.findall(r"([\d.]+)%  (.+)", text)]
    worst = 0.0
    for row in (row for row in report(CAPTURE, "--by", "function")["rows"] if row["share"] > 0.04 and row["module"]):
        name = row["module"] if row["name"].startswith("(") else row["name"].split("<")[0]
        share = sum(share for share, their_name in theirs if name in their_name)
        print(f"  {row['name']:52} wall {row['share']:6.1%}  CPU {row['cpu_share']:6.1%}  perf {share:6.1%}")
        worst = max(worst, abs(row["cpu_share"] - share))
    print(f"  the shares of CPU time differ by {100 * worst:.1f} points; at most 2: {verdict(worst, 0.02)}")
    return worst <= 0.02


def reruns(options: argparse.Namespace) -> bool:
    """Recordings and reruns take turns, since the machine's speed drifts."""
    changes: dict[str, list[float]] = {}
    for _ in range(options.rounds):
        subprocess.run(
            recorded(llama_bench(options, "-p", "256", "-n", "128", "-r", "1"), CAPTURE),
            check=True,
            capture_output=True,
        )
        for phase in ("decode", "prefill"):
            command = [
                str(OPSCOPE),
                "bench",
                str(CAPTURE),
                "--phase",
                phase,
                "--runs",
                "3",
                "--seconds",
                "0.6",
                "--format",
                "json",
            ]
            for row in json.loads(subprocess.check_output(command))["rows"]:
                changes.setdefault(f"{phase} {row['name']} {row['shape']}", []).append(row["against_recorded"])
    for name, values in sorted(changes.items()):
        spread = f"from {min(values):+.0%} to {max(values):+.0%} in {len(values)}"
        print(f"  {name:60} {statistics.median(values):+6.1%}, {spread}")
    worst = max(abs(statistics.median(values)) for values in changes.values())
    print(f"  the medians are off by {worst:.1%}; at most 10%: {verdict(worst, 0.1)}")
    return worst <= 0.1


def main() -> int:
    measurements = {"cost": cost, "shares": shares, "reruns": reruns}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("--llama", type=Path, help="a prefix or build folder; by default the tests' newest llama.cpp")
    parser.add_argument("--model", default="135M")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=60, help="for each cost")
    parser.add_argument("--tokens", type=int, default=8, help="in each turn")
    parser.add_argument("--rounds", type=int, default=9, help="of reruns")
    options = parser.parse_args()
    options.llama = LlamaBuild.at((options.llama or newest_llama.build()).resolve())
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        return 0 if measurements[options.measurement](options) else 1


if __name__ == "__main__":
    sys.exit(main())
