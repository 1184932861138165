"""Records the captures in tests/fixtures, with counts from independent sources.

usage: cpu | cuda PREFIX | cuda-series PREFIX | cuda-warm PREFIX | cuda-deep PREFIX | vulkan PREFIX
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from bench.backends import LOGGER, UNFUSED, logged_ns
from bench.interleave import recorded
from scripts import assets, downloads
from scripts.hosts import LlamaBuild, compile_host, compile_library

FIXTURES = assets.REPOSITORY / "tests" / "fixtures"


def execute(command: list[str], script: str, **variables: str) -> subprocess.CompletedProcess[str]:
    # Relative paths and a bare environment keep the machine out of the captures.
    names = ("LD_LIBRARY_PATH", "HOME", "PATH", "VK_DRIVER_FILES", "__EGL_VENDOR_LIBRARY_FILENAMES")
    kept = {name: value for name, value in os.environ.items() if name in names}
    return subprocess.run(
        command,
        input=script,
        text=True,
        env=kept | variables,
        cwd=downloads.cache_directory(),
        capture_output=True,
        check=True,
    )


def run(command: list[str], script: str, **variables: str) -> list[list[str]]:
    return [line.split() for line in execute(command, script, **variables).stdout.splitlines()]


def driver(prefix: Path, size: str, *settings: str) -> list[str]:
    host = compile_host("drive_llama", LlamaBuild.at(prefix))
    return [str(host.relative_to(downloads.cache_directory())), assets.synthetic_model(size).name, *settings]


def count_ops(command: list[str], script: str) -> dict[str, int]:
    return {words[1]: int(words[2]) for words in run([*command, "callback=1"], script) if words[0] == "op"}


def record_each_mode(name: str, command: list[str], script: str) -> None:
    for mode in ("sampled", "every", "exact"):
        run(recorded(command, FIXTURES / f"{name}-{mode}.opscope", "--gpu", mode), script)


def record_cpu() -> None:
    command, script = driver(assets.stock_llama(), "tiny-moe"), "p 8\nd 6\n"
    run(recorded(command, FIXTURES / "cpu-moe.opscope"), script)
    (FIXTURES / "cpu.json").write_text(json.dumps({"ops": count_ops(command, script)}, indent=1) + "\n")


def record_cuda(prefix: Path) -> None:
    dense, script = driver(prefix, "1B", "gpu_layers=99"), "p 64\nd 16\n"
    record_each_mode("cuda", dense, script)
    moe, moe_script = driver(prefix, "tiny-moe", "gpu_layers=99", "cpu_moe=1"), "p 32\nd 8\n"
    run(recorded(moe, FIXTURES / "cuda-cpu-moe.opscope"), moe_script)
    counted = map(int, run(moe, moe_script, LD_PRELOAD=str(compile_library("count_cuda")))[-1][1:])
    expected = {
        "dense": {"ops": count_ops(dense, script)},
        "cpu-moe": {"counted": dict(zip(("splits", "H2D", "D2H"), counted, strict=True))},
    }
    (FIXTURES / "cuda.json").write_text(json.dumps(expected, indent=1) + "\n")


def record_cuda_series(prefix: Path) -> None:
    """Needs a build that cuts a long graph into several, and starts kernels early."""
    command, script = driver(prefix, "8B", "gpu_layers=99"), "d 12\n"
    record_each_mode("cuda-series", command, script)
    (FIXTURES / "cuda-series.json").write_text(json.dumps({"ops": count_ops(command, script)}, indent=1) + "\n")


def record_cuda_warm(prefix: Path) -> None:
    """The second context finds its kernels loaded, so its times can be held against CUPTI's."""
    prompt = "p 512\nc 0\n"
    command, script = driver(prefix, "1B", "gpu_layers=99"), prompt + "d 2\nn 0\nd 24\nc 0\n" + prompt * 4
    record_each_mode("cuda-warm", command, script)


def record_cuda_deep(prefix: Path) -> None:
    """Needs a build that starts kernels early. At this depth, attention takes all registers of an H100."""
    command, script = driver(prefix, "700M", "gpu_layers=99", "context=8192"), "p 2048\np 2048\nd 16\n"
    for mode in ("sampled", "exact"):
        run(recorded(command, FIXTURES / f"cuda-deep-{mode}.opscope", "--gpu", mode), script)


def record_vulkan(prefix: Path) -> None:
    command, script = driver(prefix, "8B", "gpu_layers=99", "flash=0"), "d 12\nn 0\nd 4\n"
    logged = logged_ns(execute(command, script, **LOGGER, **UNFUSED).stderr, 12)
    run(recorded(command, FIXTURES / "vulkan-exact.opscope", "--gpu", "exact"), script, **UNFUSED)
    (FIXTURES / "vulkan.json").write_text(json.dumps({"second_context_ns": logged}, indent=1) + "\n")


if __name__ == "__main__":
    if sys.argv[1] == "cpu":
        record_cpu()
    else:
        recorders = {
            "cuda": record_cuda,
            "cuda-series": record_cuda_series,
            "cuda-warm": record_cuda_warm,
            "cuda-deep": record_cuda_deep,
            "vulkan": record_vulkan,
        }
        recorders[sys.argv[1]](Path(sys.argv[2]))
