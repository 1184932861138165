"""llama-server under concurrent requests: their times, attaching again and again, and a long run with --keep-last."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.interleave import OPSCOPE, recorded, report, verdict
from scripts import assets
from scripts.serving import footprint, serving

CAPTURE = Path("run.opscope")


def requests(options: argparse.Namespace, programs: Path) -> bool:
    with (
        serving(programs, assets.synthetic_model("135M"), recorded([], CAPTURE)) as server,
        server.kept_busy(6) as replies,
    ):
        while len(replies) < options.requests:
            time.sleep(0.1)
    rows = report(CAPTURE)["requests"]
    errors = []
    for slot in range(4):
        told = [reply["timings"] for reply in replies if reply["id_slot"] == slot]
        found = [row for row in rows if row["sequence"] == slot]
        for timings, row in zip(told, found, strict=True):
            if (timings["prompt_n"], timings["predicted_n"]) != (row["prompt_tokens"], row["generated_tokens"]):
                raise RuntimeError(f"{row} does not match {timings}")
            errors.append(
                (
                    row["first_token_ns"] / 1e6 / timings["prompt_ms"] - 1,
                    row["generation_ns"] / 1e6 / timings["predicted_ms"] - 1,
                )
            )
    worst = [max(column, key=abs) for column in zip(*errors, strict=True)]
    print(f"  {len(errors)} requests match; at worst, first token {worst[0]:+.2%} and generation {worst[1]:+.2%}")
    return bool(max(map(abs, worst)) <= 0.05)


def attach(options: argparse.Namespace, programs: Path) -> bool:
    with (
        serving(programs, assets.synthetic_model("tiny")) as server,
        server.kept_busy(pause_s=options.pause) as replies,
    ):
        pid, ops = server.process.pid, 0
        while len(replies) < 100:
            time.sleep(0.1)
        sizes = {0: footprint(pid)}
        for count in range(1, options.times + 1):
            subprocess.run([OPSCOPE, "attach", str(pid), "0.2", "-q", "-o", CAPTURE], check=True)
            ops += report(CAPTURE)["summary"]["op_count"] > 0
            if count in (1, 10, options.times // 2, options.times):
                sizes[count] = footprint(pid)
    failed = sum("error" in reply for reply in replies)
    for count, size in sizes.items():
        print("  after {:3}: {} threads, {} files, {} KiB mapped, {} KiB resident".format(count, *size))
    print(f"  {failed} of {len(replies)} requests failed; {ops} captures had ops")
    return failed == 0 and sizes[options.times][:2] == sizes[0][:2] and sizes[options.times][3] < 1.02 * sizes[10][3]


def keep_last(options: argparse.Namespace, programs: Path) -> bool:
    prefix = recorded([], CAPTURE, "--keep-last", "30s")
    with (
        serving(programs, assets.synthetic_model("tiny"), prefix) as server,
        server.kept_busy(pause_s=options.pause) as replies,
    ):
        launcher = server.process.pid
        children = Path(f"/proc/{launcher}/task/{launcher}/children").read_text().split()
        peaks = []
        for quarter in range(1, 5):
            samples = []
            for _ in range(options.minutes * 15):
                time.sleep(1)
                samples.append(
                    (
                        max(footprint(int(pid))[3] for pid in children),
                        footprint(launcher)[3],
                        CAPTURE.stat().st_size >> 10,
                    )
                )
            peaks.append([max(column) for column in zip(*samples, strict=True)])
            print(
                "  quarter {}: at most {} KiB in the server, {} in opscope, {} on disk".format(quarter, *peaks[-1]),
                flush=True,
            )
    summary = report(CAPTURE)["summary"]
    print(f"  {len(replies)} requests; kept {summary['wall_ns'] / 1e9:.0f} s; lost {summary['lost']}")
    return all(last < 1.1 * max(earlier) for *earlier, last in zip(*peaks, strict=True))


def main() -> int:
    parts = {part.__name__.replace("_", "-"): part for part in (requests, attach, keep_last)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--requests", type=int, default=16)
    parser.add_argument("--times", type=int, default=100, help="to attach")
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--pause", type=float, default=0, help="seconds between a client's requests")
    options = parser.parse_args()
    programs = assets.stock_llama() / "bin"
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        met = parts[options.part](options, programs)
    print(f"  {verdict(not met, 0)}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
