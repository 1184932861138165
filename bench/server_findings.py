"""Provokes each finding about requests on a real llama-server, and measures what following its advice gains.

The gain is the client's own figure, without the recorder: the median ratio of alternating pairs of fresh servers.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.interleave import recorded, report
from scripts import assets
from scripts.server_troubles import Traffic, Trouble, troubles
from scripts.serving import Reply, serving

CAPTURE = Path("run.opscope")


def replies_of(
    programs: Path, trouble: Trouble, flags: Sequence[object], traffic: Traffic, prefix: Sequence[object] = ()
) -> list[Reply]:
    with serving(programs, assets.synthetic_model(trouble.model), prefix, flags=["-t", 1, *flags]) as server:
        return traffic(server)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("findings", nargs="*", help="all by default")
    parser.add_argument("--programs", type=Path, help="the folder of llama-server; build 9222 by default")
    parser.add_argument("--pairs", type=int, default=3)
    arguments = parser.parse_args()
    programs = arguments.programs.absolute() if arguments.programs else assets.stock_llama() / "bin"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for trouble in troubles():
            if arguments.findings and trouble.finding not in arguments.findings:
                continue
            replies_of(programs, trouble, trouble.flags, trouble.traffic, recorded([], CAPTURE))
            findings = report(CAPTURE)["findings"]
            ratios = [
                trouble.cost_ms(replies_of(programs, trouble, trouble.flags, trouble.traffic))
                / trouble.cost_ms(
                    replies_of(programs, trouble, trouble.mended_flags, trouble.mended_traffic or trouble.traffic)
                )
                for _ in range(arguments.pairs)
            ]
            print(f"{trouble.finding}: found {[finding['id'] for finding in findings]}")
            for finding in findings[:1]:
                print(f"  {finding['text']}")
            print(
                f"  Its advice divides {trouble.measure} by {statistics.median(ratios):.2f}"
                f" ({min(ratios):.2f} to {max(ratios):.2f})",
                flush=True,
            )


if __name__ == "__main__":
    main()
