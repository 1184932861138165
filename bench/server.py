"""llama-server under concurrent requests: their times, attaching again and again, and a long run with --keep-last."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.interleave import OPSCOPE, recorded, report, verdict
from scripts import assets
from scripts.serving import footprint, serving

CAPTURE = Path("run.opscope")


def requests(options: argparse.Namespace, programs: Path) -> bool:
    """8 clients on 4 slots, half of them streaming. Each prompt has another length, by which its row is found."""
    flags = ["-np", 4, "-c", 4096, *options.flags.split()]
    with (
        serving(programs, assets.synthetic_model(options.model), recorded([], CAPTURE), flags=flags) as server,
        ThreadPoolExecutor(8) as clients,
    ):
        asks = [(chr(65 + n % 26) * (5 + n), 20 + n * 7 % 30, n % 2 == 0) for n in range(options.requests)]
        replies = list(clients.map(lambda ask: server.timed(ask[0], ask[1], stream=ask[2]), asks))
    rows = sorted(report(CAPTURE)["requests"], key=lambda row: row["cached_tokens"] + row["prompt_tokens"])
    rates, waits_ms, waits, parts = [], [], [], []
    for reply, row in zip(replies, rows, strict=True):
        told = reply["timings"]
        counts = [told.get(key, 0) for key in ("cache_n", "prompt_n", "predicted_n", "draft_n", "draft_n_accepted")]
        if counts != [row[f"{key}_tokens"] for key in ("cached", "prompt", "generated", "drafted", "accepted")]:
            raise RuntimeError(f"{row} does not match {told}")
        rates.append(abs(row["generation_ns"] / 1e6 / told["predicted_ms"] - 1))
        waited_ms = reply["client_ms"] - told["prompt_ms"] - told["predicted_ms"]
        waits_ms.append(abs(row["queue_ns"] / 1e6 - waited_ms))
        waits.append(waits_ms[-1] / max(0.05 * waited_ms, 10))
        keys = ("queue", "prefill", "stalled", "decode", "drafting", "sampling", "shift", "reply")
        parts.append(abs(sum(row[f"{key}_ns"] for key in keys) / 1e6 / reply["client_ms"] - 1))
    print(
        f"  The counts of {len(rows)} requests match. At worst a rate is {max(rates):.2%} off, a wait"
        f" {max(waits_ms):.1f} ms, and the sum of the parts {max(parts):.2%} off the client's time"
    )
    if options.keep:
        shutil.copy(CAPTURE, options.keep)
        timings = [{"slot": reply["id_slot"], "client_ms": reply["client_ms"], **reply["timings"]} for reply in replies]
        options.keep.with_suffix(".json").write_text("[\n" + ",\n".join(map(json.dumps, timings)) + "\n]\n")
    return bool(max(rates) <= 0.03 and max(waits) <= 1 and max(parts) <= 0.02)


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
    parser.add_argument("--requests", type=int, default=32)
    parser.add_argument("--programs", type=Path, help="the folder of llama-server; build 9222 by default")
    parser.add_argument("--model", default="deep-words", help="for requests, as are --flags and --keep")
    parser.add_argument("--flags", default="-t 1")
    parser.add_argument("--keep", type=lambda path: Path(path).absolute(), help="where to save the capture and replies")
    parser.add_argument("--times", type=int, default=100, help="to attach")
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--pause", type=float, default=0, help="seconds between a client's requests")
    options = parser.parse_args()
    programs = options.programs.absolute() if options.programs else assets.stock_llama() / "bin"
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        met = parts[options.part](options, programs)
    print(f"  {verdict(not met, 0)}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
