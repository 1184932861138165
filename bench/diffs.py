"""Whether `opscope diff` names the right ops, stays quiet on equal runs, and finds a small planted slowdown."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from bench.interleave import OPSCOPE
from scripts import assets
from scripts.hosts import LlamaBuild, compile_library

# These builds decode alike, but the later one has a tiled kernel for attention over a batch.
PROMPT = "-p 256 -n 0 -fa 1"


def bench(prefix: Path, weight_type: str = "Q4_0", test: str = "-p 0 -n 32") -> str:
    command = [LlamaBuild.at(prefix).programs / "llama-bench", "-m", assets.synthetic_model("135M", weight_type)]
    return shlex.join(map(str, command)) + f" {test} -r 1 "


def diff(runs: int, a: str, b: str, *flags: str) -> dict[str, Any]:
    command = [str(OPSCOPE), "diff", "--run", str(runs), a, b, "--format", "json", "--fail-above", "3%", *flags]
    result: dict[str, Any] = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    return result


def names(title: str, result: dict[str, Any], expected: str) -> bool:
    rows = [row for row in result["rows"] if row["verdict"] != "within noise"][:3]
    print(f"{title}:", ", ".join(f"{row['name']} {row['change_ns'] / 1e3:+.0f} us" for row in rows), flush=True)
    if not rows:
        print("  nothing beyond noise; the phase changed by", f"{result['phases'][0]['change']:+.1%}")
    return any(expected in row["name"] for row in rows[:2])


def count_false_alarms(command: str, pairs: int, is_busy: bool) -> int:
    """Of single runs of one command: the diffs that call any phase, op or weight changed."""
    with subprocess.Popen(["yes" if is_busy else "true"], stdout=subprocess.DEVNULL) as rival:
        results = [diff(1, command, command) for _ in range(pairs)]
        rival.kill()
    alarms = sum(
        any(row["verdict"] != "within noise" for key in ("phases", "rows", "weights") for row in result[key])
        for result in results
    )
    disturbed = sum(any(note["id"] == "disturbed" for note in result["notes"]) for result in results)
    print(f"{'busy' if is_busy else 'idle'}: {alarms} of {pairs} pairs changed, {disturbed} disturbed", flush=True)
    return alarms


def share_found(runs: int, trials: int, a: str, b: str) -> float:
    results = [diff(runs, a, b) for _ in range(trials)]
    found = sum(
        any(row["name"] == "MUL_MAT output" and "slower" in row["verdict"] for row in r["weights"]) for r in results
    )
    print(f"output 10% slower, {runs} runs a side: found in {found} of {trials}", flush=True)
    return found / trials


def main() -> int:
    """The argument is the prefix or build folder of a native build."""
    native, stock = Path(sys.argv[1]), assets.stock_llama()
    plain = bench(native)
    slow = compile_library("slow_op", (f"-isystem{stock / 'include'}",))
    slowed = f'SLOW_TENSOR=result_output LD_PRELOAD="$LD_PRELOAD:{slow}" SLOW_PERCENT='
    passed = [
        names("Q4_0 against Q8_0", diff(3, plain, bench(native, "Q8_0")), "MUL_MAT"),
        names("flash attention on against off", diff(5, plain + "-fa 1", plain + "-fa 0"), "(attention)"),
        names(
            "7700 against 9222",
            diff(5, bench(assets.stock_llama(7700), test=PROMPT), bench(stock, test=PROMPT)),
            "FLASH_ATTN_EXT",
        ),
        sum(count_false_alarms(bench(native, test="-p 32 -n 16"), 20, is_busy) for is_busy in (False, True)) <= 2,
        share_found(24, 10, f"{slowed}0 {plain}", f"{slowed}10 {plain}") >= 0.9,
        share_found(8, 16, f"{slowed}0 {plain}", f"{slowed}10 {plain}") >= 9 / 16,
    ]
    failures = sum(diff(3, plain, plain)["summary"]["failed"] for _ in range(20))
    print(f"--fail-above 3% failed {failures} of 20 comparisons of a command with itself")
    return 0 if all(passed) and failures <= 1 else 1


if __name__ == "__main__":
    sys.exit(main())
