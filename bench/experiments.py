"""How much longer a prompt takes under each experiment, side by side with a plain run."""

import statistics
import subprocess
import tempfile
from pathlib import Path

from bench.interleave import recorded
from scripts import assets
from scripts.hosts import LlamaBuild, compile_host

ROUNDS = 3
TOKENS = 16


def prompt_ns(command: list[str]) -> int:
    """Of the second prompt, since the first also pages the model in."""
    return int(subprocess.check_output(command, input=f"p 2\np {TOKENS}\n", text=True).split()[2])


def main() -> None:
    program = [
        str(compile_host("drive_llama", LlamaBuild.at(assets.stock_llama()))),
        str(assets.synthetic_model("135M")),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        for flag in ("--numerics", "--q4-routes"):
            experiment = recorded(program, Path(scratch) / "run.opscope", flag)
            ratios = [prompt_ns(experiment) / prompt_ns(program) for _ in range(ROUNDS)]
            print(f"{flag:12} {statistics.median(ratios):.1f} times as long ({min(ratios):.1f} to {max(ratios):.1f})")


if __name__ == "__main__":
    main()
