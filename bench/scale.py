"""The size of captures, the speed and memory of reports, and the recorder's memory, as runs grow."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.interleave import OPSCOPE, recorded, report, verdict
from scripts import assets
from scripts.hosts import LlamaBuild, compile_host

THREADS = 2
OPS_PER_GRAPH = 1000
MEGABYTE = 1e6
EVERY_OP = ("--cpu", "every")  # A sampled capture counts every op, but holds the spans of only a few.


def measure(command: list[str], commands_in: str = "") -> tuple[float, float]:
    """Seconds, and the peak resident bytes of the largest process."""
    start = time.monotonic()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        assert process.stdin
        process.stdin.write(commands_in)
        process.stdin.close()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise RuntimeError(f"{command} failed")
    return time.monotonic() - start, usage.ru_maxrss * 1024


def growth_with_contexts(build: LlamaBuild, scratch: Path) -> list[tuple[str, float, float]]:
    """A server that reloads its model, or a long llama-bench, has a context for each time."""
    llama = [str(compile_host("drive_llama", build)), str(assets.synthetic_model("tiny")), "threads=1"]
    few, many = scratch / "few.opscope", scratch / "many.opscope"
    for capture, contexts in ((few, 100), (many, 1000)):
        measure(recorded(llama, capture), "d 4\nn\n" * contexts)

    def seconds(words: str, capture: Path) -> float:
        command = [str(OPSCOPE), *(str(capture) if word == "FILE" else word for word in words.split())]
        return min(measure(command)[0] for _ in range(3))

    return [
        (f"times as long to {words.split()[0]} ten times the contexts", seconds(words, many) / seconds(words, few), 12)
        for words in ("report FILE --compute", "diff FILE FILE")
    ]


def main() -> int:
    build = LlamaBuild.at(Path(sys.argv[1]) if len(sys.argv) > 1 else assets.stock_llama())
    lines: list[tuple[str, float, float]] = []
    with tempfile.TemporaryDirectory() as scratch:
        capture = Path(scratch) / "run.opscope"
        llama = [str(compile_host("drive_llama", build)), str(assets.synthetic_model("135M")), f"threads={THREADS}"]
        measure(recorded(llama, capture, *EVERY_OP), "d 512\n")
        spans = report(capture)["summary"]["op_count"] * THREADS
        lines.append(("bytes per thread and op, 512 tokens of 135M", capture.stat().st_size / spans, 4))

        seconds = {}
        for spans in (10_000_000, 100_000_000):
            graphs = spans // THREADS // OPS_PER_GRAPH
            host = [str(compile_host("ggml_host", build)), "direct", str(THREADS), str(graphs), str(OPS_PER_GRAPH)]
            measure(recorded(host, capture, *EVERY_OP))
            summary = report(capture)["summary"]
            if summary["op_count"] * THREADS != spans or summary["lost"]:
                raise RuntimeError(f"spans were lost: {summary}")
            lines.append(
                (f"MB of host and recorder together, {spans:,} spans", summary["peak_resident_bytes"] / MEGABYTE, 64)
            )
            seconds[spans], peak_bytes = min(measure([str(OPSCOPE), "report", str(capture)]) for _ in range(3))
            if spans == 10_000_000:
                lines.append(("seconds to report 10,000,000 spans", seconds[spans], 1))
                lines.append(("MB to report them", peak_bytes / MEGABYTE, 500))
        lines.append(("times as long for ten times as many", seconds[100_000_000] / seconds[10_000_000], 12))
        lines += growth_with_contexts(build, Path(scratch))

    for name, value, limit in lines:
        print(f"{name:50} {value:8.2f}  at most {limit:<4} {verdict(value, limit)}")
    return 0 if all(value <= limit for _, value, limit in lines) else 1


if __name__ == "__main__":
    sys.exit(main())
