"""What recording costs llama.cpp on the CPU, with every core in use, beside ggml's eval callback."""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
from pathlib import Path

from bench.interleave import (
    Driver,
    Variant,
    judge_slowdowns,
    launched,
    report,
    slowdown,
    take_turns,
)
from scripts import assets
from scripts.hosts import LlamaBuild, compile_host

LIMIT = 0.01


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama", type=Path, help="a prefix or build folder; the stock build's slow kernels flatter")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--sets", type=int, default=6, help="of fresh processes")
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--tokens", type=int, default=24, help="in each turn")
    options = parser.parse_args()

    host = compile_host("drive_llama", LlamaBuild.at(options.llama or assets.stock_llama()))
    plain = [str(host), str(assets.synthetic_model("135M")), f"threads={options.threads}"]

    def decode(driver: Driver) -> int:
        driver.ask("c")
        driver.ask("d", 2)
        return driver.ask("d", options.tokens)

    results: dict[str, list[float]] = {}
    rates = []
    for _ in range(options.sets):
        with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
            capture = Path(scratch) / "run.opscope"
            parent = stack.enter_context(launched(Variant("parent", plain, {"OPSCOPE_OUTPUT": str(capture)})))
            drivers = {"eval callback": stack.enter_context(launched(Variant("callback", [*plain, "callback=1"])))}
            for name in ("plain", "plain again", "opscope"):
                twin = parent.fork(Path(scratch) / name, with_recorder=name == "opscope")
                drivers[name] = stack.enter_context(contextlib.closing(twin))
            times = take_turns(drivers, decode, options.rounds)
            stack.close()
            if report(capture)["summary"]["graph_count"] != (options.rounds + 1) * (options.tokens + 2):
                raise RuntimeError("the recorder did not see every token")
        rates.append(options.tokens * 1e9 / statistics.median(times["plain"]))
        for name in ("plain again", "opscope", "eval callback"):
            results.setdefault(name, []).append(slowdown(times[name], times["plain"]))

    print(f"Decode, 135M Q4_0, {options.threads} threads, {statistics.mean(rates):.0f} tokens/s unprofiled")
    return 0 if judge_slowdowns(results, "opscope", LIMIT) else 1


if __name__ == "__main__":
    sys.exit(main())
