"""Provokes each finding on a real llama.cpp, follows its advice, and measures what that gains."""

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bench.interleave import OPSCOPE, recorded, report
from scripts import assets
from scripts.hosts import LlamaBuild

PREDICTION_LIMIT = 0.15
# Takes all of a GPU's memory but the given MiB, and holds it until its input closes.
HOG = """
import ctypes, sys
cuda, context, free, total = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
cuda.cuInit(0); cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0); cuda.cuCtxSetCurrent(context)
cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
print(cuda.cuMemAlloc_v2(ctypes.byref(total), ctypes.c_size_t(free.value - (int(sys.argv[1]) << 20))), flush=True)
sys.stdin.read()
"""


@dataclass(frozen=True)
class Case:
    finding: str  # empty for a healthy run
    model: str
    flags: str  # of llama-bench
    bad: str = ""
    good: str = ""  # empty to take the flag from the advice
    bad_variables: dict[str, str] = field(default_factory=dict)
    bad_is_stock: bool = False
    free_gpu_mib: int = 0
    script: str = ""  # for a shell to run the bad case with, as "$@"
    rival: bool = False


CORES = sorted(os.sched_getaffinity(0))
PAGE_OUT = f"{sys.executable} {Path(__file__).with_name('page_out.py')}"
DECODE = "-p 0 -n 64 -r 1"
ON_GPU = "-p 0 -n 200 -r 1 -fa 1 -t 8"
NO_GRAPHS = {"GGML_CUDA_DISABLE_GRAPHS": "1"}
CPU_CASES = [
    Case("", "135M", "-p 128 -n 128 -r 1"),
    Case("barrier-wait", "135M", "-p 0 -n 16 -r 1", f"-t {4 * len(CORES)}"),
    Case("below-roof", "135M", DECODE, bad_is_stock=True),
    Case("attention-at-depth", "135M", "-p 0 -n 32 -r 1 -d 1536", "-fa 1"),
    # One layer's pages are dropped again and again, from before the timed tokens begin.
    Case(
        "slow-layer",
        "135M:Q8_0",
        "-p 0 -n 100 -r 1 -t 1 --delay 4",
        good="--load-mode none",
        script=f'"$@" & {PAGE_OUT} $! blk.17.',
    ),
    # A rival joins it on the only core after a while, and stays to the end.
    Case(
        "slowing-down",
        "135M",
        "-p 0 -n 600 -r 1 -t 1",
        script='(sleep 3; exec taskset -c 0 yes >/dev/null) & taskset -c 0 "$@"; kill $!',
    ),
    # The model's pages are dropped from the cache again and again, as under pressure for memory. Q8_0 is not repacked.
    Case("page-faults", "135M:Q8_0", "-p 0 -n 100 -r 1", good="--load-mode none", script=f'"$@" & {PAGE_OUT} $!'),
    Case("bandwidth-bound", "1B", "-p 0 -n 16 -r 1"),
    # A rival has one of the cores, both before and after the advice.
    Case("busy-cores", "135M", "-p 0 -n 128 -r 1", f"-t {len(CORES)}", rival=True),
]
GPU_CASES = [
    Case("", "1B", "-p 512 -n 400 -r 2 -fa 1"),
    Case("cuda-graphs-off", "1B", ON_GPU, bad_variables=NO_GRAPHS),
    # The view of the KV cache grows at a depth of 256, so every second token has another graph.
    Case("cuda-graphs-recaptured", "1B", "-p 0 -n 4 -r 100 -fa 1", "-d 254", "-d 258"),
    Case("idle-gpu", "135M", ON_GPU, bad_variables={"LLAMA_GRAPH_REUSE_DISABLE": "1"}),
    Case("cpu-fallback", "1B", ON_GPU, "-ctk q8_0 -ctv q4_0", "-ctk f16 -ctv f16"),
    Case("copy-bound", "1B", "-p 2048 -n 0 -r 2 -fa 1 -ngl 0", "-ub 512", "-ub 2048"),
    Case("attention-at-depth", "1B", "-p 4096 -n 0 -r 3 -d 4096", "-fa 0"),
    Case("partial-offload", "1B", f"{DECODE} -fa 1 -t 8", "-ngl 8"),
    Case("partial-offload", "8B", f"{DECODE} -fa 1 -t 8", "-ngl 30"),
    Case("partial-offload", "8B", "-p 0 -n 16 -r 1 -fa 1 -t 8", "-ngl 22", free_gpu_mib=4800),
    Case("partial-offload", "moe", f"{DECODE} -fa 1 -t 8", "--n-cpu-moe 12"),
]


@contextlib.contextmanager
def gpu_with_free(mib: int) -> Iterator[None]:
    if not mib:
        yield
        return
    with subprocess.Popen([sys.executable, "-c", HOG, str(mib)], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as hog:
        assert hog.stdout and hog.stdout.readline().strip() == b"0"
        yield


@contextlib.contextmanager
def rival_on_last_core() -> Iterator[None]:
    with subprocess.Popen(["taskset", "-c", str(CORES[-1]), "yes"], stdout=subprocess.DEVNULL) as rival:
        try:
            yield
        finally:
            rival.kill()


def profile(prefix: Path, case: Case, flags: str, variables: dict[str, str], capture: Path) -> dict[str, Any]:
    command = [
        str(LlamaBuild.at(prefix).programs / "llama-bench"),
        "-m",
        str(assets.synthetic_model(*case.model.split(":"))),
    ]
    command += [*case.flags.split(), *flags.split()]
    if case.script and (capture.name != "b" or case.good):
        command = ["sh", "-c", case.script, "sh", *command]
    subprocess.run(recorded(command, capture), env=os.environ | variables, check=True, capture_output=True)
    return report(capture, "--compute", "--roofline")


def rate(result: dict[str, Any]) -> float:
    return float(
        [phase for phase in result["phases"] if phase["name"] in ("prefill", "decode")][-1]["tokens_per_second"]
    )


def try_case(case: Case, prefix: Path, capture: Path) -> bool:
    before = profile(assets.stock_llama() if case.bad_is_stock else prefix, case, case.bad, case.bad_variables, capture)
    found = {finding["id"]: finding for finding in before["findings"]}
    highest = max(row["roof_share"] or 0 for row in before["roofline"])
    print(f"{case.finding or 'healthy':20} {case.model:5} found {list(found)}; highest share of a roof {highest:.0%}")
    if case.finding in ("", "bandwidth-bound"):
        return set(found) <= {"bandwidth-bound", "largest-cost"} and (not case.finding or case.finding in found)
    if case.finding not in found:
        return False
    advice = found[case.finding]["advice"]
    flag = re.search(r"(-t|-fa|-ngl|--n-cpu-moe) \d+", advice)
    good = case.good or (flag[0] if flag and case.bad else "")
    after = rate(profile(prefix, case, good, {}, capture.with_name("b")))
    print(f"  {found[case.finding]['text']}\n  {rate(before):.1f} -> {after:.1f} tokens/s")
    if expected := re.search(r"expect about ([\d.]+)", advice):
        print(f"  prediction off by {float(expected[1]) / after - 1:+.1%}")
        return abs(float(expected[1]) / after - 1) <= PREDICTION_LIMIT
    return after > rate(before)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llama", type=Path, help="the prefix or build folder of a native build, or of a CUDA one")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--keep", type=Path, help="a folder for the captures")
    parser.add_argument("--cases", nargs="+", type=int, help="their places in the list, from 0")
    options = parser.parse_args()
    subprocess.run([OPSCOPE, "peak"], check=True, capture_output=True)
    missed = 0
    with tempfile.TemporaryDirectory() as scratch:
        for index, case in enumerate(GPU_CASES if options.gpu else CPU_CASES):
            if options.cases and index not in options.cases:
                continue
            with gpu_with_free(case.free_gpu_mib), rival_on_last_core() if case.rival else contextlib.nullcontext():
                passed = try_case(case, options.llama, (options.keep or Path(scratch)) / f"case-{index}.opscope")
            print("  ok" if passed else "  MISSED", flush=True)
            missed += not passed
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
