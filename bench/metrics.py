"""Whether `--metrics` stays flat in memory and true to a busy llama-server's replies, and what its process costs."""

import argparse
import os
import shlex
import sys
import tempfile
import time
from pathlib import Path

from bench.interleave import recorded, report, verdict
from scripts import assets
from scripts.scraping import free_port, scrape
from scripts.serving import CHAT, SLOTS, footprint, serving

CAPTURE = Path("run.opscope")


def family_of(launcher: int) -> dict[str, int]:
    """The launcher and its children, by name."""
    family = {}
    for status in Path("/proc").glob("[0-9]*/status"):
        try:
            fields = dict(line.split(":\t", 1) for line in status.read_text().splitlines() if ":\t" in line)
        except OSError:
            continue
        if launcher in (int(fields["Pid"]), int(fields["PPid"])):
            family[fields["Name"]] = int(fields["Pid"])
    return family


def sampler_of(launcher: int) -> int | None:
    """It is the writer's child, once a process is being recorded."""
    writer = family_of(launcher).get("capture-writer")
    return family_of(writer).get("capture-sampler") if writer else None


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peaks_by_quarter(family: dict[str, int], port: int, seconds: int) -> dict[str, list[int]]:
    """Resident KiB, while it is scraped every second."""
    peaks = {name: [0] * 4 for name in family}
    for second in range(seconds):
        time.sleep(1)
        scrape(port)
        for name, pid in family.items():
            quarter = 4 * second // seconds
            peaks[name][quarter] = max(peaks[name][quarter], footprint(pid)[3])
    return peaks


def compare_ops(metrics: dict[str, float]) -> None:
    rows = report(CAPTURE)["rows"]
    for row in rows:
        if row["share"] > 0.02 or row["name"] == "(ops not timed)":
            counted = metrics.get(f"op_seconds_total {row['backend'] or ''} {row['name']}", 0)
            error = 1e9 * counted / row["total_ns"] - 1
            print(f"  {row['name']}, {row['share']:.1%} of the time: {error:+.1%} against the report")
    untimed = sum(value for name, value in metrics.items() if name.endswith("(ops not timed)"))
    print(f"  not timed: {1e9 * untimed / sum(row['total_ns'] for row in rows):.1%} of the time")


def measure(options: argparse.Namespace) -> bool:
    port = free_port()
    prefix = recorded(
        [], CAPTURE, "--metrics", str(port), *(["--keep-last", options.keep_last] if options.keep_last else [])
    )
    flags = ["-np", SLOTS, "-c", 1024 * SLOTS, "--cache-ram", 0, *shlex.split(options.flags)]
    with serving(options.programs, assets.synthetic_model(options.model), prefix, flags=flags) as server:
        family = family_of(server.process.pid)
        with server.kept_busy(clients=SLOTS + 2, pause_s=options.pause, lengths=CHAT) as replies:
            peaks = peaks_by_quarter(family, port, options.seconds)
            core_shares = {name: cpu_seconds(pid) / options.seconds for name, pid in family.items()}
        time.sleep(4)
        metrics = scrape(port)
    for name, quarters in peaks.items():
        print(f"  {name}: {core_shares[name]:.1%} of a core; at most {quarters} KiB in each quarter")
    generated = sum(reply["timings"]["predicted_n"] for reply in replies)
    print(f"  {len(replies)} requests, {generated} tokens; counted {metrics['generated_tokens_total']:.0f}")
    if not options.keep_last:
        compare_ops(metrics)
    is_flat = all(last < 1.1 * max(earlier) for *earlier, last in peaks.values())
    return is_flat and generated == metrics["generated_tokens_total"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=lambda path: Path(path).absolute(), help="the folder of llama-server")
    parser.add_argument("--model", default="deep-words")
    parser.add_argument("--flags", default="-t 1")
    parser.add_argument("--seconds", type=int, default=3600)
    parser.add_argument("--pause", type=float, default=0, help="seconds between a client's requests")
    parser.add_argument("--keep-last", help="without it, the times of ops are also held against the capture's report")
    options = parser.parse_args()
    options.programs = options.programs or assets.stock_llama() / "bin"
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        met = measure(options)
    print(f"  {verdict(not met, 0)}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
