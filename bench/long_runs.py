"""Memory and speed on one llama-server run of a billion ops, beside the same on a tenth of it.

The run is synthetic: bench/lengthen.cpp repeats the work of a real server with six clients. It needs 10 GB in TMPDIR.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.interleave import OPSCOPE, recorded, report, verdict
from bench.scale import MEGABYTE, measure
from scripts import assets, newest_llama
from scripts.hosts import LlamaBuild
from scripts.serving import BRIEF, CHAT, Lengths, serving

SERVING_SECONDS = 20
MOST_MEGABYTES = 300
EXPORTS = ("perfetto", "chrome", "folded", "ggml-json", "ggml-text", "ggml-summary", "ops", "sqlite")

Line = tuple[str, float, float]  # what was measured, its value, and the most that it may be


class Server:
    """A real capture, from which runs of any length are made."""

    def __init__(self, lengths: Lengths) -> None:
        self._capture = Path("server.opscope")
        with (
            serving(
                LlamaBuild.at(newest_llama.build()).programs,
                assets.synthetic_model("thin"),
                recorded([], self._capture),
                context=4096,
            ) as server,
            server.kept_busy(6, lengths=lengths),
        ):
            time.sleep(SERVING_SECONDS)
        self._ops: int = report(self._capture)["summary"]["op_count"]

    def lengthened(self, least_ops: int) -> tuple[str, int]:
        """Its path, and how many ops it has."""
        times = -(-least_ops // self._ops)
        path = f"{times}-times.opscope"
        if not os.path.exists(path):
            subprocess.run([OPSCOPE.with_name("lengthen"), self._capture, path, str(times)], check=True)
        return path, times * self._ops


def run(words: str, capture: str) -> tuple[float, float]:
    """Seconds and megabytes. The output goes to /dev/null."""
    seconds, peak_bytes = measure([str(OPSCOPE), *(capture if word == "FILE" else word for word in words.split())])
    print(f"  {words} on {capture}: {seconds:.1f} s, {peak_bytes / MEGABYTE:.0f} MB", file=sys.stderr, flush=True)
    return seconds, peak_bytes / MEGABYTE


def beside_a_tenth(name: str, words: str, server: Server, ops: int) -> tuple[list[Line], float]:
    """Also gives the ops a second."""
    (tenth, few), (whole, many) = server.lengthened(ops // 10), server.lengthened(ops)
    (tenth_s, tenth_mb), (whole_s, whole_mb) = run(words, tenth), run(words, whole)
    lines = [
        (f"{name}: MB", whole_mb, MOST_MEGABYTES),
        (f"{name}: memory against a tenth's", whole_mb / tenth_mb, 2),
        (f"{name}: time per op against a tenth's", (whole_s / many) / (tenth_s / few), 1.25),
    ]
    return lines, many / whole_s


def reading(server: Server, ops: int) -> list[Line]:
    whole, count = server.lengthened(ops)
    lines, ops_per_second = beside_a_tenth("report", "report FILE", server, ops)
    lines.append(("report: nanoseconds per op", 1e9 / ops_per_second, 50))
    summary = report(Path(whole))["summary"]
    if summary["op_count"] != count or summary["lost"]:
        raise RuntimeError(f"{count} ops were written, and the report has {summary}")
    middle_s = summary["wall_ns"] // 2_000_000_000
    for name, window in (("in the middle", f"--from {middle_s} --until {middle_s + 1}"), ("at the end", "--from -1s")):
        lines.append((f"report of one second {name}: seconds", run(f"report FILE {window}", whole)[0], 1))
    lines += beside_a_tenth("diff", "diff FILE FILE", server, ops)[0]
    lines.append(("view: MB", run("view FILE -o -", whole)[1], 1000))
    return lines


def exporting(server: Server, ops: int) -> list[Line]:
    return [
        line
        for form in EXPORTS
        for line in beside_a_tenth(f"export to {form}", f"export FILE --to {form} -o -", server, ops // 20)[0]
    ]


def main() -> int:
    parts = {part.__name__: part for part in (reading, exporting)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--ops", type=int, default=1_000_000_000, help="exports get a twentieth of them")
    parser.add_argument(
        "--brief", action="store_true", help="requests of a few tokens, so that half the steps differ in shape"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        server = Server(BRIEF if options.brief else CHAT)
        chosen = [part for name, part in parts.items() if options.only in (None, name)]
        lines = [line for part in chosen for line in part(server, options.ops)]
    for name, value, limit in lines:
        print(f"{name:58} {value:8.2f}  at most {limit:<5} {verdict(value, limit)}")
    return 0 if all(value <= limit for _, value, limit in lines) else 1


if __name__ == "__main__":
    sys.exit(main())
