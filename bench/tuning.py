"""Holds `opscope tune` against an exhaustive search, from a bad start on real llama.cpp."""

import argparse
import itertools
import json
import random
import statistics
import subprocess
import tempfile
from pathlib import Path

from bench.interleave import OPSCOPE, verdict
from scripts import assets

# The first value of each is the bad start.
GRID = {"-t": ["8", "1", "2", "4"], "-ub": ["8", "32", "128", "512"], "-b": ["8", "64", "512"], "-fa": ["0", "1"]}

Setting = tuple[str, ...]


def command(program: list[str], setting: Setting) -> list[str]:
    return [*program, *itertools.chain.from_iterable(zip(GRID, setting, strict=True))]


def speeds(program: list[str], settings: list[Setting], rounds: int, seed: int = 1) -> dict[Setting, list[float]]:
    """Tokens a second, in rounds that each run every setting once in a shuffled order."""
    found: dict[Setting, list[float]] = {setting: [] for setting in settings}
    order = random.Random(seed)
    for _ in range(rounds):
        for setting in order.sample(settings, len(settings)):
            output = subprocess.run(command(program, setting), check=True, capture_output=True).stdout
            found[setting].append(json.loads(output)["avg_ts"])
    return found


def tune(program: list[str]) -> tuple[Setting, int, float]:
    """The winner, the runs that it took, and its speedup."""
    tries = [word for flag, values in GRID.items() for word in ("--try", f"{flag}={','.join(values)}")]
    start = command(program, tuple(values[0] for values in GRID.values()))
    with tempfile.TemporaryDirectory() as folder:
        arguments = [str(OPSCOPE), "tune", "-q", "--no-diff", "--format", "json", *tries, "--", *start]
        summary = json.loads(subprocess.run(arguments, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)[
            "summary"
        ]
    words = summary["command"]
    return tuple(words[words.index(flag) + 1] for flag in GRID), summary["runs"], summary["speedup"] or 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="tiny", help="the size of a synthetic model")
    parser.add_argument("--tokens", default="128", help="in the prompt")
    parser.add_argument("--repeats", type=int, default=3, help="of each combination in the exhaustive search")
    parser.add_argument("--searches", type=int, default=3, help="how often to run tune")
    parser.add_argument("--state", type=Path, help="keeps the exhaustive search's rounds, so that it can be resumed")
    options = parser.parse_args()
    model = str(assets.synthetic_model(options.model))
    bench = Path(assets.stock_llama(), "bin", "llama-bench")
    program = [str(bench), "-m", model, "-p", options.tokens, "-n", "0", "-r", "1", "-o", "jsonl"]

    grid = list(itertools.product(*GRID.values()))
    all_runs = len(grid) * options.repeats
    rounds = json.loads(options.state.read_text()) if options.state and options.state.exists() else []
    while len(rounds) < options.repeats:
        found = speeds(program, grid, 1, seed=len(rounds))
        rounds.append([found[setting][0] for setting in grid])
        if options.state:
            options.state.write_text(json.dumps(rounds))
    speed, best = max((statistics.median(runs), setting) for setting, *runs in zip(grid, *rounds, strict=True))
    print(f"exhaustive: {' '.join(command([], best))} in {all_runs} runs, {speed:.0f} tokens/s", flush=True)
    for _ in range(options.searches):
        winner, runs, speedup = tune(program)
        # The exhaustive search's own figure for its best is partly luck, so the two meet in fresh runs.
        fresh = speeds(program, sorted({best, winner}), 21 if winner != best else 1)
        loss = 1 - statistics.median(ours / theirs for ours, theirs in zip(fresh[winner], fresh[best], strict=True))
        print(
            f"tune: {' '.join(command([], winner))}, {speedup:.1f} times the start; {loss:+.1%} behind the best"
            f" ({verdict(loss, 0.03)}) in {runs} of {all_runs} runs ({verdict(runs / all_runs, 1 / 3)})",
            flush=True,
        )


if __name__ == "__main__":
    main()
