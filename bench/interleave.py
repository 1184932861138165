"""Times several variants of one program in short turns, so that a machine's drift hits them all alike."""

import contextlib
import itertools
import json
import math
import os
import random
import signal
import statistics
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from scripts import assets

OPSCOPE = assets.REPOSITORY / os.environ.get("OPSCOPE_BUILD", "build") / "opscope"


@dataclass(frozen=True)
class Variant:
    name: str
    command: list[str]
    variables: dict[str, str] = field(default_factory=dict)


def recorded(command: list[str], capture: Path, *flags: str) -> list[str]:
    return [str(OPSCOPE), "run", "--quiet", "-o", str(capture), *flags, "--", *command]


def report(capture: Path, *flags: str) -> dict[str, Any]:
    output = subprocess.run([OPSCOPE, "report", capture, "--format", "json", *flags], check=True, capture_output=True)
    parsed: dict[str, Any] = json.loads(output.stdout)
    return parsed


class Driver:
    """A running tests/hosts/drive_llama, in a process group of its own."""

    def __init__(self, group: int, commands: IO[str], answers: IO[str]) -> None:
        self.group, self._commands, self._answers = group, commands, answers
        self._groups = [group]

    def include_writer(self) -> None:
        """After a first answer. Under `opscope run`, the writer process has a group of its own."""
        for status in Path("/proc").glob("[0-9]*/status"):
            with contextlib.suppress(OSError):
                if {"Name:\tcapture-writer", f"PPid:\t{self.group}"} <= set(status.read_text().splitlines()):
                    self._groups.append(int(status.parent.name))

    def _signal(self, number: int) -> None:
        for group in self._groups:
            os.killpg(group, number)

    def ask(self, command: str, count: int = 0) -> int:
        """Returns the nanoseconds that it took."""
        return self.ask_at_once([f"{command} {count}"])[0]

    def ask_at_once(self, commands: list[str]) -> list[int]:
        """With no pause between them, in which its threads would go to sleep."""
        print("\n".join(commands), file=self._commands, flush=True)
        answers = [self._answers.readline().split() for _ in commands]
        if not all(answers):
            raise RuntimeError("drive_llama has ended")
        return [int(answer[0]) for answer in answers]

    def fork(self, pipes: Path, with_recorder: bool) -> "Driver":
        """A twin that shares this one's weights. Fork before the first graph, since threads do not survive it."""
        ends = [pipes.with_suffix(".in"), pipes.with_suffix(".out")]
        for end in ends:
            os.mkfifo(end)
        recorder = OPSCOPE.with_name("libopscope.so") if with_recorder else ""
        print(f"f {ends[0]}\t{ends[1]}\t{recorder}", file=self._commands, flush=True)
        commands, answers = ends[0].open("w"), ends[1].open()
        return Driver(int(answers.readline()), commands, answers)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Between turns it is frozen, or its writer would work during a rival's time."""
        self._signal(signal.SIGCONT)
        yield
        self._signal(signal.SIGSTOP)

    def pin(self) -> None:
        """Gives each of the program's own threads a core, and all others the first. Cores differ in speed."""
        first, *rest = sorted(os.sched_getaffinity(0))
        cores = itertools.cycle([*rest[::-1], first])
        for task in sorted(Path("/proc").glob("[0-9]*/task/*"), key=lambda task: int(task.name)):
            with contextlib.suppress(OSError):
                if os.getpgid(int(task.name)) in self._groups:
                    is_own = (task / "comm").read_text().strip() == "drive_llama"
                    os.sched_setaffinity(int(task.name), [next(cores) if is_own else first])

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self._signal(signal.SIGCONT)
        self._commands.close()
        self._answers.read()


@contextlib.contextmanager
def launched(variant: Variant) -> Iterator[Driver]:
    pipe = subprocess.PIPE
    environment = os.environ | variant.variables
    with subprocess.Popen(
        variant.command, env=environment, stdin=pipe, stdout=pipe, text=True, start_new_session=True
    ) as process:
        assert process.stdin and process.stdout
        with contextlib.closing(Driver(process.pid, process.stdin, process.stdout)) as driver:
            yield driver


@contextlib.contextmanager
def started(variants: list[Variant]) -> Iterator[dict[str, Driver]]:
    with contextlib.ExitStack() as stack:
        drivers = {variant.name: stack.enter_context(launched(variant)) for variant in variants}
        for driver in drivers.values():
            with driver.turn():
                driver.ask("c")
                driver.include_writer()
        yield drivers


def pin_all(drivers: dict[str, Driver]) -> None:
    """After a first token, which starts the threads."""
    for driver in drivers.values():
        with driver.turn():
            driver.ask("d", 1)
        driver.pin()


def take_turns(drivers: dict[str, Driver], work: Callable[[Driver], int], rounds: int) -> dict[str, list[int]]:
    """Each round runs every driver once, in a shuffled order. A first round warms up and is dropped."""
    times: dict[str, list[int]] = {name: [] for name in drivers}
    order = random.Random(1)
    for _ in range(rounds + 1):
        for name in order.sample(list(drivers), len(drivers)):
            with drivers[name].turn():
                times[name].append(work(drivers[name]))
    return {name: values[1:] for name, values in times.items()}


def slowdown(times: list[int], baseline: list[int]) -> float:
    """The median over the rounds, since other tenants of a machine disturb single rounds badly."""
    return statistics.median(time / base for time, base in zip(times, baseline, strict=True)) - 1


def summarise(slowdowns: list[float]) -> str:
    """The mean over fresh sets of processes, and twice its standard error."""
    error = 2 * statistics.stdev(slowdowns) / math.sqrt(len(slowdowns)) if len(slowdowns) > 1 else math.nan
    return f"{statistics.mean(slowdowns):+8.2%} ± {error:.2%}"


def verdict(value: float, limit: float) -> str:
    return "ok" if value <= limit else "MISSED"


def judge_slowdowns(results: dict[str, list[float]], judged: str, limit: float) -> bool:
    """Prints them all, and holds one to the limit."""
    for name, slowdowns in results.items():
        print(f"  {name:14} {summarise(slowdowns)}")
    mean = statistics.mean(results[judged])
    print(f"  {judged}, at most {limit:.0%}: {verdict(mean, limit)}")
    return mean <= limit
