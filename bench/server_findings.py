"""Provokes each finding about requests on a real llama-server, and measures what following its advice gains.

The gain is the client's own figure, without the recorder: the median ratio of alternating pairs of fresh servers.
"""

import argparse
import json
import statistics
import subprocess
from collections.abc import Sequence
from pathlib import Path

from bench.programs import OPSCOPE, in_scratch_folder
from scripts import assets
from scripts.server_troubles import Traffic, Trouble, troubles
from scripts.serving import Reply, serving


def replies_of(
    programs: Path, trouble: Trouble, flags: Sequence[object], traffic: Traffic, prefix: Sequence[object] = ()
) -> list[Reply]:
    with serving(programs, assets.synthetic_model(trouble.model), prefix, flags=["-t", 1, *flags]) as server:
        return traffic(server)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, help="the folder of llama-server; build 9222 by default")
    parser.add_argument("--pairs", type=int, default=3)
    arguments = parser.parse_args()
    programs = arguments.programs.absolute() if arguments.programs else assets.stock_llama() / "bin"
    with in_scratch_folder():
        for trouble in troubles():
            replies_of(programs, trouble, trouble.flags, trouble.traffic, [OPSCOPE, "run", "-q", "-o", "a.opscope", "--"])
            report = json.loads(subprocess.check_output([OPSCOPE, "report", "a.opscope", "--format", "json"]))
            ratios = [
                trouble.cost_ms(replies_of(programs, trouble, trouble.flags, trouble.traffic))
                / trouble.cost_ms(
                    replies_of(programs, trouble, trouble.mended_flags, trouble.mended_traffic or trouble.traffic)
                )
                for _ in range(arguments.pairs)
            ]
            print(f"{trouble.finding}: found {[finding['id'] for finding in report['findings']]}")
            for finding in report["findings"][:1]:
                print(f"  {finding['text']}\n  {finding['advice']}")
            print(
                f"  Its advice divides {trouble.measure} by {statistics.median(ratios):.2f}"
                f" ({min(ratios):.2f} to {max(ratios):.2f})",
                flush=True,
            )


if __name__ == "__main__":
    main()
