"""What recording costs llama.cpp's Windows build on the CPU, under Wine."""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
from pathlib import Path

from bench.interleave import Driver, Variant, judge_slowdowns, launched, report, slowdown, take_turns
from scripts import assets, wine

LIMIT = 0.01
# The first graphs of each kind are all timed in full, which a server leaves behind in its first seconds.
SETTLING_TOKENS = 300


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", choices=["clang", "msvc"], default="clang")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--sets", type=int, default=8, help="of fresh processes")
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--tokens", type=int, default=24, help="in each turn")
    options = parser.parse_args()
    build = wine.clang_build() if options.build == "clang" else wine.msvc_build()
    plain = wine.driver(build, assets.synthetic_model("135M"), options.threads)
    # OpenMP's idle threads would otherwise spin into a rival's turn.
    variables = wine.variables() | {"KMP_BLOCKTIME": "1"}

    def decode(driver: Driver) -> int:
        return driver.ask_at_once(["c 0", "d 2", f"d {options.tokens}"])[-1]

    results: dict[str, list[float]] = {}
    rates = []
    with wine.running_server():
        for _ in range(options.sets):
            with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
                capture = Path(scratch) / "run.opscope"
                launcher = [str(wine.BUILD / "opscope.exe"), "run", "-q", "-o", wine.windows_path(capture), "--"]
                commands = {"plain": plain, "plain again": plain, "opscope": [*launcher, *plain]}
                drivers = {
                    name: stack.enter_context(launched(Variant(name, ["wine", *command], variables)))
                    for name, command in commands.items()
                }
                for driver in drivers.values():
                    driver.ask("d", SETTLING_TOKENS)
                times = take_turns(drivers, decode, options.rounds)
                stack.close()
                graphs = SETTLING_TOKENS + (options.rounds + 1) * (options.tokens + 2)
                if report(capture)["summary"]["graph_count"] != graphs:
                    raise RuntimeError("the recorder did not see every token")
            rates.append(options.tokens * 1e9 / statistics.median(times["plain"]))
            for name in ("plain again", "opscope"):
                results.setdefault(name, []).append(slowdown(times[name], times["plain"]))

    print(f"Decode, 135M Q4_0, {options.threads} threads, {statistics.mean(rates):.0f} tokens/s unprofiled")
    return 0 if judge_slowdowns(results, "opscope", LIMIT) else 1


if __name__ == "__main__":
    sys.exit(main())
