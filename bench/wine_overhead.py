"""What recording costs llama.cpp's Windows builds on the CPU, under Wine, with the hooks in and out in turns."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from bench.interleave import Variant, launched, report, verdict
from bench.switching import compare
from scripts import assets, wine

LIMIT = 0.01
TOKENS = 16
# The first graphs of each kind are all timed in full, which a server leaves behind in its first seconds.
WARM_UP_TURNS = 1000 // TOKENS


def measure(name: str, build: Path, options: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        capture = Path(scratch) / "run.opscope"
        command = ["wine", str(wine.BUILD / "opscope.exe"), "run", "-q", "-o", wine.windows_path(capture), "--"]
        command += wine.driver(build, assets.synthetic_model("135M"), options.threads)
        with launched(Variant(name, command, wine.variables())) as driver:

            def turn(pair: int, hooked: bool) -> float:
                return driver.ask_at_once([f"h {int(hooked)}", "c 0", "d 2", f"d {TOKENS}"])[-1]

            slowdown, plain_ns = compare(turn, options.seconds, WARM_UP_TURNS)
        result = report(capture)
    # The first graph after the hooks are taken out is still seen, as it removes the last of them.
    hooked_graphs = (WARM_UP_TURNS + slowdown.pairs) * (TOKENS + 2)
    if not hooked_graphs <= result["summary"]["graph_count"] <= hooked_graphs + slowdown.pairs:
        raise RuntimeError("the recorder did not see just the turns with hooks")
    print(f"  {name}: {TOKENS * 1e9 / plain_ns:.0f} tokens/s, slowed by {slowdown}: {verdict(slowdown.mean, LIMIT)}")
    return slowdown.mean <= LIMIT


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=60, help="for each build")
    options = parser.parse_args()
    print(f"Decode, 135M Q4_0, {options.threads} threads, at most {LIMIT:.0%}")
    with wine.running_server():
        results = [measure("Clang", wine.clang_build(), options), measure("MSVC", wine.msvc_build(), options)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
