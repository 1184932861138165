"""`opscope peak` and the cost model beside independent tools: likwid-bench, or PyTorch and Nsight Compute on a GPU."""

import csv
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.interleave import OPSCOPE, recorded, report, verdict
from scripts import assets
from scripts.hosts import LlamaBuild, compile_host

LIMIT = 0.1
Comparison = tuple[str, float, float]
BYTES_READ = "dram__bytes_read.sum"
MULTIPLY_ADDS_A_CYCLE = "sm__sass_thread_inst_executed_op_ffma_pred_on.sum.peak_sustained"
CYCLES_A_SECOND = "sm__cycles_elapsed.avg.per_second"

# likwid-bench's read-only kernels take two arrays at most, and some processors get more from memory with several.
FOUR_STREAMS = "STREAMS 4\nTYPE DOUBLE\nFLOPS 0\nBYTES 32\nLOOP 8\n" + "".join(
    f"vmovapd ymm1, [STR{stream} + GPR1*8 + {offset}]\n" for stream in range(4) for offset in (0, 32)
)

TORCH = """
import torch, triton.testing as t
def ms(work): return t.do_bench(work, return_mode="min")
x = torch.ones(1 << 30, device="cuda"); h = torch.ones(1 << 26).pin_memory()
a = torch.full((8192, 8192), 0.065, device="cuda", dtype=torch.half); f = a.float()
print(4 * 2**30 / ms(x.sum) / 1e6, 2 * 8192**3 / ms(lambda: a @ a.T) / 1e6, 2 * 8192**3 / ms(lambda: f @ f) / 1e6,
      4 * 2**26 / ms(lambda: x[: 1 << 26].copy_(h, non_blocking=True)) / 1e6)
"""


def peak(on_cpu: bool) -> dict[str, float]:
    """The last of each kind: that of the most threads."""
    rows = json.loads(subprocess.check_output([OPSCOPE, "peak", "--format", "json"]))["roofs"]
    rows = [row for row in rows if (row["device"] == "CPU") == on_cpu]
    return {row["kind"]: row["gb_per_second"] or row["gflops_per_second"] for row in rows}


def likwid(kernel: str, size: str, iterations: int, unit: str) -> float:
    group = f"N:{size}:{len(os.sched_getaffinity(0))}"
    huge_pages = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "four_streams.ptt").write_text(FOUR_STREAMS)
        command = ["likwid-bench", "-t", kernel, "-w", group, "-i", str(iterations)]
        output = subprocess.run(command, cwd=folder, env=huge_pages, capture_output=True, text=True)
    return float(re.findall(rf"{unit}/s:\s+([\d.]+)", output.stdout)[0]) / 1000


def on_cpu() -> list[Comparison]:
    """A roof is a best case, so each side gets its best of five turns."""
    turns = [
        (
            peak(True),
            max(likwid(kernel, "512MB", 2, "MByte") for kernel in 3 * ["load_avx", "ddot_avx", *2 * ["four_streams"]]),
            likwid("peakflops_sp_avx_fma", "32kB", 100_000, "MFlops"),
        )
        for _ in range(5)
    ]
    return [
        ("memory GB/s", max(turn[0]["memory"] for turn in turns), max(turn[1] for turn in turns)),
        ("f32 GFLOP/s", max(turn[0]["f32"] for turn in turns), max(turn[2] for turn in turns)),
    ]


def count_with_ncu(command: list[str], metrics: list[str]) -> dict[str, list[float]]:
    """For each product with quantised weights in one token."""
    ncu = ["ncu", "--csv", "--clock-control", "none", "--print-units", "base", "--metrics", ",".join(metrics)]
    output = subprocess.check_output([*ncu, "-k", "regex:mul_mat_vec_q", *command], input="d 1\n", text=True)
    counted: dict[str, list[float]] = {metric: [] for metric in metrics}
    for row in csv.DictReader(line for line in output.splitlines() if line.startswith('"')):
        counted[row["Metric Name"]].append(float(row["Metric Value"].replace(",", "")))
    return counted


def product_bytes(command: list[str], counted: list[float]) -> list[Comparison]:
    """The largest products of one token. Nsight Compute empties the caches before each kernel."""
    with tempfile.TemporaryDirectory() as scratch:
        capture = Path(scratch) / "run.opscope"
        subprocess.run(recorded(command, capture), input=b"d 1\n", check=True, capture_output=True)
        rows = [row for row in report(capture, "--by", "weight")["rows"] if row["kind"] == "op"]
    # A token ends with these three, in this order.
    names = ["blk.*.ffn_gate+ffn_up", "blk.*.ffn_down", "output"]
    modelled = {row["name"]: row["bytes"] / row["calls"] for row in rows}
    return [(f"MB of {name}", modelled[name] / 1e6, read / 1e6) for name, read in zip(names, counted[-3:], strict=True)]


def on_gpu(prefix: Path) -> list[Comparison]:
    """No matrix product reaches the f32 roof, so that is held to the one in Nsight Compute's own roofline."""
    host = compile_host("drive_llama", LlamaBuild.at(prefix))
    command = [str(host), str(assets.synthetic_model("1B")), "gpu_layers=99"]
    counted = count_with_ncu(command, [BYTES_READ, MULTIPLY_ADDS_A_CYCLE, CYCLES_A_SECOND])
    ours = peak(False)
    memory, f16, f32_product, upload = map(float, subprocess.check_output([sys.executable, "-c", TORCH]).split())
    print(f"PyTorch's f32 product reaches {f32_product:.0f} GFLOP/s, {f32_product / ours['f32']:.0%} of the roof")
    f32 = 2 * counted[MULTIPLY_ADDS_A_CYCLE][-1] * counted[CYCLES_A_SECOND][-1] / 1e9
    theirs = {"memory": memory, "f16": f16, "f32": f32, "h2d": upload}
    return [(kind, ours[kind], rate) for kind, rate in theirs.items()] + product_bytes(command, counted[BYTES_READ])


def main() -> int:
    """With the prefix of a CUDA build of llama.cpp as the argument, it checks the GPU."""
    comparisons = on_gpu(Path(sys.argv[1])) if len(sys.argv) > 1 else on_cpu()
    for name, ours, theirs in comparisons:
        error = ours / theirs - 1
        print(f"{name:30} {ours:10.1f} against {theirs:10.1f} {error:+7.1%} {verdict(abs(error), LIMIT)}")
    return 0 if all(abs(ours / theirs - 1) <= LIMIT for _, ours, theirs in comparisons) else 1


if __name__ == "__main__":
    sys.exit(main())
