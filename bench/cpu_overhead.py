"""What recording costs llama.cpp on the CPU, with every core in use, beside ggml's eval callback."""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from bench.interleave import Driver, Variant, recorded, slowdown, started, summarise, take_turns, verdict
from scripts import assets
from scripts.hosts import LlamaBuild, compile_host

LIMIT = 0.01


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama", type=Path, help="a prefix or build folder; the stock build's slow kernels flatter")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--sets", type=int, default=8, help="of fresh processes, each with its own memory layout")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--tokens", type=int, default=48, help="in each turn")
    options = parser.parse_args()

    host = compile_host("drive_llama", LlamaBuild.at(options.llama or assets.stock_llama()))
    plain = [str(host), str(assets.synthetic_model("135M")), f"threads={options.threads}"]

    def decode(driver: Driver) -> int:
        driver.ask("c")
        driver.ask("d", 2)
        return driver.ask("d", options.tokens)

    results: dict[str, list[float]] = {}
    rates = []
    with tempfile.TemporaryDirectory() as scratch:
        variants = [
            Variant("plain", plain),
            Variant("plain again", plain),
            Variant("opscope run", recorded(plain, Path(scratch) / "run.opscope")),
            Variant("eval callback", [*plain, "callback=1"]),
        ]
        for _ in range(options.sets):
            with started(variants) as drivers:
                times = take_turns(drivers, decode, options.rounds)
            rates.append(options.tokens * 1e9 / statistics.median(times["plain"]))
            for variant in variants[1:]:
                results.setdefault(variant.name, []).append(slowdown(times[variant.name], times["plain"]))

    print(f"Decode, 135M Q4_0, {options.threads} threads, {statistics.mean(rates):.0f} tokens/s unprofiled")
    for name, slowdowns in results.items():
        print(f"  {name:14} {summarise(slowdowns)}")
    outcome = verdict(statistics.mean(results["opscope run"]), LIMIT)
    print(f"  at most {LIMIT:.0%}: {outcome}")
    return 0 if outcome == "ok" else 1


if __name__ == "__main__":
    sys.exit(main())
