"""Times a recorded program with its hooks in and out, in turns. One process is far steadier than two."""

import contextlib
import math
import os
import random
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from scripts.hosts import compile_library

PAIRS_BETWEEN_LOOKS = 50


@dataclass(frozen=True)
class Slowdown:
    mean: float
    error: float  # the half-width of its 95% interval
    pairs: int

    @staticmethod
    def of(ratios: list[float]) -> "Slowdown":
        """Without the tenth of the pairs at each end, which other tenants disturbed. The error is Yuen's."""
        logs = sorted(map(math.log, ratios))
        cut = len(logs) // 10
        kept = logs[cut : len(logs) - cut]
        spread = statistics.stdev([kept[0]] * cut + kept + [kept[-1]] * cut)
        t = 1.96 + 2.7 / (len(kept) - 1)
        return Slowdown(math.expm1(statistics.mean(kept)), t * spread * math.sqrt(len(logs)) / len(kept), len(logs))

    def __str__(self) -> str:
        return f"{self.mean:+.3%} ± {self.error:.3%} in {self.pairs} pairs"


def compare(
    turn: Callable[[int, bool], float], seconds: float, warm_up_turns: int, enough_error: float = 0
) -> tuple[Slowdown, float]:
    """`turn(pair, hooked)` returns how long it took. Also returns the median of that without the hooks.

    It ends before `seconds` are over if the interval's half-width has fallen to `enough_error`.
    """
    order = random.Random(1)
    ratios, plain_times = list[float](), list[float]()
    for number in range(warm_up_turns):
        turn(-1 - number, True)
    end = time.monotonic() + seconds
    while time.monotonic() < end or len(ratios) < 5:
        times = {hooked: turn(len(ratios), hooked) for hooked in order.sample([False, True], 2)}
        ratios.append(times[True] / times[False])
        plain_times.append(times[False])
        if len(ratios) % PAIRS_BETWEEN_LOOKS == 0 and Slowdown.of(ratios).error <= enough_error:
            break
    return Slowdown.of(ratios), statistics.median(plain_times)


class Switch:
    """For a program that cannot switch the hooks itself, as drive_llama can."""

    def __init__(self, folder: Path) -> None:
        self._pipes = [folder / "switch.in", folder / "switch.out"]
        for pipe in self._pipes:
            pipe.unlink(missing_ok=True)
            os.mkfifo(pipe)
        self.variables = {"LD_PRELOAD": ":".join([*os.environ.get("LD_PRELOAD", "").split(), self._library()])}
        self.variables["SWITCH_HOOKS"] = str(folder / "switch")

    @staticmethod
    def _library() -> str:
        return str(compile_library("switch_hooks", ("-pthread",)))

    @contextlib.contextmanager
    def connected(self) -> Iterator[Callable[[bool], None]]:
        """Once the program has started with `variables`. Yields a function that puts the hooks in or takes them out."""
        with self._pipes[0].open("w") as commands, self._pipes[1].open() as answers:

            def set_hooks(wanted: bool) -> None:
                print(int(wanted), end="", file=commands, flush=True)
                if answers.read(1) != str(int(wanted)):
                    raise RuntimeError("the hooks could not be switched")

            yield set_hooks
