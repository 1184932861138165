"""What recording costs a program with ggml linked in, whose entries are patched, beside one with a shared ggml."""

import argparse
import sys
import tempfile
from pathlib import Path

from bench.interleave import Variant, judge_slowdowns, recorded, slowdown, started, take_turns
from scripts import assets, sources
from scripts.hosts import LlamaBuild, compile_host, compile_program

LIMIT = 0.01
# As many ops in a graph as a token of the 135M model has, and of about their length.
LIKE_A_TOKEN = ("-DLAYERS=90", "-DWIDTH=576", "-DTOKENS=1")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=6, help="of fresh processes")
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()

    programs = {
        "static": compile_program("ggml_layers", (*sources.static_ggml_flags(sources.static_build()), *LIKE_A_TOKEN)),
        "shared": compile_host("ggml_layers", LlamaBuild.at(assets.stock_llama()), LIKE_A_TOKEN),
    }
    results: dict[str, list[float]] = {}
    for _ in range(options.sets):
        for name, program in programs.items():
            with tempfile.TemporaryDirectory() as scratch:
                plain = [str(program), "CPU", "-"]
                variants = [Variant("plain", plain), Variant("opscope", recorded(plain, Path(scratch) / "run.opscope"))]
                with started(variants) as drivers:
                    times = take_turns(drivers, lambda driver: driver.ask("d", 24), options.rounds)
            results.setdefault(name, []).append(slowdown(times["opscope"], times["plain"]))
    return 0 if judge_slowdowns(results, "static", LIMIT) else 1


if __name__ == "__main__":
    sys.exit(main())
