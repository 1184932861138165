"""Holds the Vulkan and OpenCL collectors and step mode to ggml's own profilers. Each part is asked for by name."""

import argparse
import csv
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from bench.interleave import (
    OPSCOPE,
    Driver,
    Variant,
    judge_slowdowns,
    pin_all,
    recorded,
    report,
    slowdown,
    started,
    take_turns,
    verdict,
)
from scripts import assets, downloads
from scripts.hosts import LlamaBuild, compile_host, compile_library, compile_program

LOGGER = {"GGML_VK_PERF_LOGGER": "1"}
UNFUSED = {"GGML_VK_DISABLE_FUSION": "1"}


def on_vulkan(options: argparse.Namespace) -> list[str]:
    host = compile_host("drive_llama", LlamaBuild.at(options.llama or assets.stock_llama()))
    return [str(host), str(assets.synthetic_model(options.model)), "gpu_layers=99", "flash=0"]


def run(command: list[str], stdin: str = "", **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, input=stdin, env=os.environ | variables, capture_output=True, text=True, check=True)


def op_times(capture: Path, phase: str) -> Counter[str]:
    rows = report(capture, "--phase", phase, "--context", "2")["rows"]
    return Counter({row["name"]: row["total_ns"] for row in rows if row["kind"] == "op" and row["backend"] != "CPU"})


def logged_ns(log: str, skipped_graphs: int) -> Counter[str]:
    """By op, from what GGML_VK_PERF_LOGGER prints."""
    logged: Counter[str] = Counter()
    for block in log.split("Vulkan Timings:")[1 + skipped_graphs :]:
        for name, total_us in re.findall(r"^([A-Z_]+).* = ([\d.e+]+) us", block, re.MULTILINE):
            logged[{"MUL_MAT_VEC": "MUL_MAT", "GLU": "SWIGLU"}.get(name, name)] += round(float(total_us) * 1000)
    return logged


def decode(driver: Driver, tokens: int) -> int:
    driver.ask("c")
    driver.ask("d", 2)
    return driver.ask("d", tokens)


def workload(options: argparse.Namespace) -> tuple[str, str]:
    """A script for drive_llama and its phase. The first context builds the pipelines and wakes the GPU."""
    graphs = f"p {options.prompt}\nc 0\n" if options.prompt else "d 1\n"
    return f"{graphs * options.graphs}n 0\n{graphs * options.graphs}", "prefill" if options.prompt else "decode"


def overhead(options: argparse.Namespace, scratch: Path) -> bool:
    """Recording commands keeps the host busy, and its speed changes by the second, so the turns are many and short."""
    plain = [*on_vulkan(options), "threads=1"]  # a second thread would only spin
    close = [Variant("plain", plain), Variant("plain again", plain), Variant("opscope", recorded(plain, scratch / "a"))]
    far_off = [
        Variant("--gpu every", recorded(plain, scratch / "b", "--gpu", "every")),
        Variant("ggml's logger", ["sh", "-c", 'exec "$@" 2>/dev/null', "sh", *plain], LOGGER),
    ]
    slowdowns: dict[str, list[float]] = {}
    for number in range(options.sets):
        with started(close + far_off if number < 2 else close) as drivers:
            pin_all(drivers)
            times = take_turns(drivers, lambda driver: decode(driver, options.tokens), options.rounds)
        for name in list(times)[1:]:
            slowdowns.setdefault(name, []).append(slowdown(times[name], times["plain"]))
    return judge_slowdowns(slowdowns, "opscope", 0.02)


def exact(options: argparse.Namespace, scratch: Path) -> bool:
    command, (script, phase) = on_vulkan(options), workload(options)
    run(recorded(command, scratch / "exact", "--gpu", "exact"), script, **UNFUSED)
    ours = op_times(scratch / "exact", phase)
    logged = logged_ns(run(command, script, **LOGGER, **UNFUSED).stderr, options.graphs)
    errors = {name: ours[name] / ns - 1 for name, ns in logged.items() if ns > 0.02 * logged.total()}
    for name, error in errors.items():
        print(f"  {name:16} {logged[name] / logged.total():6.1%} of the time, {error:+.1%} from the logger")
    return all(abs(error) <= 0.1 for error in errors.values())


def step(options: argparse.Namespace, scratch: Path) -> bool:
    command, (script, phase) = [*on_vulkan(options), "hash=1"], workload(options)
    hashes, rankings = set(), []
    for name, flags in {"native": ("--gpu", "every"), "stepped": ("--gpu", "off", "--step")}.items():
        hashes.add(run(recorded(command, scratch / name, *flags), script, **UNFUSED).stdout.split()[-1])
        top = op_times(scratch / name, phase).most_common(5)
        rankings.append([op for op, _ in top])
        print(f"  {name:8}", ", ".join(f"{op} {ns / 1e3 / options.graphs:.0f} us" for op, ns in top))
    print(" ", *(note["text"] for note in report(scratch / "stepped")["notes"]))
    print(f"  logits are {'identical' if len(hashes) == 1 else 'different'}")
    return rankings[0] == rankings[1]


def events(_: argparse.Namespace, scratch: Path) -> bool:
    host = str(compile_program("opencl_host", ("-lOpenCL",)))
    run([host, "old", "1"])  # building the kernels takes far more memory than finding them cached
    peaks_kib = []
    for launches in (100_002, 1_000_002):
        peaks_kib.append(int(run(recorded([host, "old", str(launches // 3)], scratch / "events")).stderr.split()[-2]))
        count = report(scratch / "events")["summary"]["op_count"]
        print(f"  {count} of {launches} launches recorded; peak memory {peaks_kib[-1]} KiB")
    return bool(count == launches and peaks_kib[1] < 1.05 * peaks_kib[0])


def ggml_opencl(options: argparse.Namespace, scratch: Path) -> bool:
    """Needs --llama with GGML_OPENCL_PROFILING on and the Adreno kernels off, and Intel's runtime for CPUs."""
    runtime = downloads.conda_package("intel-opencl-rt ==2025.2.0", "intel-opencl")
    command = recorded(
        [str(compile_host("ggml_layers", LlamaBuild.at(options.llama))), "GPUOpenCL", "3"], scratch / "cl"
    )
    preload = f"{runtime}/lib/libstdc++.so.6 {compile_library('intel_opencl')}"
    os.chdir(scratch)
    run(command, LD_PRELOAD=preload, OCL_ICD_VENDORS=f"{runtime}/etc/OpenCL/vendors")
    run([str(OPSCOPE), "export", "cl", "--to", "sqlite", "-o", "cl.db"])
    query = "SELECT tensor, kernels.name, kernels.duration_ns FROM kernels JOIN ops ON ops.id = kernels.op"
    launches = sqlite3.connect("cl.db").execute(query).fetchall()
    rows = list(csv.reader(Path("cl_profiling.csv").read_text().splitlines()))[1:]
    matched = sum((row[0], row[1], round(float(row[2]) * 1e6)) in launches for row in rows)
    print(f"  {matched} of the CSV's {len(rows)} rows match a launch in tensor, kernel and nanoseconds")
    return matched == len(rows)


PARTS = {part.__name__.replace("_", "-"): part for part in (overhead, exact, step, events, ggml_opencl)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--llama", type=Path, help="a prefix or build folder, in place of the stock build")
    parser.add_argument("--model", default="1B", help="`tiny` suits lavapipe, with GGML_VK_VISIBLE_DEVICES=0")
    parser.add_argument("--tokens", type=int, default=8, help="in a turn of `overhead`")
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--graphs", type=int, default=64, help="for `exact` and `step`")
    parser.add_argument("--prompt", type=int, help="the tokens of each of those, to compare prefill")
    parser.add_argument("--sets", type=int, default=8, help="of fresh processes")
    parser.add_argument("--keep", type=Path, help="a folder for the captures")
    options = parser.parse_args()
    missed = 0
    for name in options.parts:
        print(name)
        with tempfile.TemporaryDirectory() as scratch:
            met = PARTS[name](options, options.keep or Path(scratch))
        print(f"  {verdict(not met, 0)}")
        missed += not met
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
