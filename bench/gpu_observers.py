"""What opscope's samples and sensors cost a program on an NVIDIA GPU, and how true their figures are.

`cost` must run as root, as `bench.stacks` does.
"""

import argparse
import contextlib
import ctypes
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from bench.interleave import Variant, launched, recorded, report, verdict
from bench.stacks import CAPTURE, slowdown_of
from scripts import assets
from scripts.hosts import LlamaBuild, compile_host
from scripts.server_troubles import clients
from scripts.serving import SLOTS, serving


def drive_llama(options: argparse.Namespace) -> list[str]:
    return [str(compile_host("drive_llama", options.llama)), str(assets.synthetic_model("1B")), "gpu_layers=99"]


def cost(options: argparse.Namespace) -> bool:
    program = drive_llama(options)
    slowdown_of("the default's samples alone", recorded(program, CAPTURE, "--no-sensors"), False, options)
    slowdown_of("the samples and the sensors", recorded(program, CAPTURE), False, options)
    dense = slowdown_of("--stacks, with the recorder", recorded(program, CAPTURE, "--stacks"), True, options)
    print(f"  --stacks, at most 2%: {verdict(dense, 0.02)}")
    return dense <= 0.02


def joules_so_far() -> float:
    nvml, device, millijoules = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.c_void_p(), ctypes.c_ulonglong()
    if (
        nvml.nvmlInit_v2()
        or nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(device))
        or nvml.nvmlDeviceGetTotalEnergyConsumption(device, ctypes.byref(millijoules))
    ):
        raise RuntimeError("NVML has no energy counter for the first GPU")
    return millijoules.value / 1e3


def energy(options: argparse.Namespace) -> bool:
    """Holds the energy of the phase decode against NVML's counter, read here just before and after it."""
    with launched(Variant("", recorded(drive_llama(options), CAPTURE))) as driver:
        driver.ask("p", 64)
        before, end = joules_so_far(), time.monotonic() + options.seconds
        while time.monotonic() < end:
            driver.ask_at_once(["d 1000", "c 0"])
        counted = joules_so_far() - before
    rows = [row for row in report(CAPTURE)["power"] if row["phase"] == "decode" and "NVIDIA" in row["sensor"]]
    error = sum(row["joules"] for row in rows) / counted - 1
    print(f"  NVML counted {counted:.0f} J; the report is off by {error:+.2%}: {verdict(abs(error), 0.03)}")
    return abs(error) <= 0.03


def throughput(options: argparse.Namespace, flags: Sequence[object], prefix: Sequence[object] = ()) -> float:
    """Tokens a second, for six clients whose answers differ in length."""
    usual = ["-np", SLOTS, "-c", 1024 * SLOTS, "-ngl", 99]
    with serving(options.llama.programs, assets.synthetic_model("1B-words"), prefix, flags=[*usual, *flags]) as server:
        no_bytes = [[token, False] for token in range(259)]
        clients(SLOTS, SLOTS, logit_bias=no_bytes)(server)
        start = time.monotonic()
        replies = clients(SLOTS + 2, 24, prompt=100, answer=128, temperature=0.8, logit_bias=no_bytes)(server)
        return float(sum(reply["timings"]["predicted_n"] for reply in replies)) / (time.monotonic() - start)


def idle(options: argparse.Namespace) -> bool:
    """How much of a server's time between graphs has a function's name, and what the flags of `--advice` gain."""
    throughput(options, [], recorded([], CAPTURE, "--stacks"))
    result = report(CAPTURE, "--functions", "--phase", "decode")
    for finding in report(CAPTURE)["findings"]:
        print(f"  {finding['id']}: {finding['text']}")
    calls = result["host_calls"]
    unnamed_ns = sum(row["total_ns"] for row in calls if row["depth"] == 1 and row["name"].startswith("("))
    share = 1 - float(unnamed_ns / sum(row["total_ns"] for row in calls if row["depth"] == 0))
    print(f"  {share:.1%} of the time between graphs has a function's name: {verdict(1 - share, 0.1)}")
    for advice in options.advice:
        gains = [throughput(options, advice.split()) / throughput(options, []) for _ in range(options.pairs)]
        print(f"  {advice}: {statistics.median(gains):.2f} times the throughput ({min(gains):.2f} to {max(gains):.2f})")
    return share >= 0.9


def main() -> int:
    measurements = {"cost": cost, "energy": energy, "idle": idle}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("--llama", type=Path, required=True, help="a prefix or build folder with CUDA")
    parser.add_argument("--seconds", type=float, default=20, help="of decoding, for each figure")
    parser.add_argument("--tokens", type=int, default=250, help="in each turn; it must span a reading of the sensors")
    parser.add_argument("--advice", action="append", default=[], help="flags of llama-server to try, as one word")
    parser.add_argument("--pairs", type=int, default=3, help="of servers, for each advice")
    parser.add_argument("--keep", type=os.path.abspath, help="a folder for the capture")
    options = parser.parse_args()
    options.llama = LlamaBuild.at(options.llama.resolve())
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(options.keep or scratch):
        return 0 if measurements[options.measurement](options) else 1


if __name__ == "__main__":
    sys.exit(main())
