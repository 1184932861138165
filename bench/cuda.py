"""Holds the CUDA collector to its targets on a real GPU: cost, accuracy, identical logits, offloading and fallbacks."""

import argparse
import functools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.interleave import Driver, Variant, pin_all, recorded, report, slowdown, started, summarise, take_turns
from scripts import assets, downloads
from scripts.hosts import LlamaBuild, compile_host, compile_library

MODES = {"default": (), "--gpu every": ("--gpu", "every"), "--gpu exact": ("--gpu", "exact")}
# These have no target and are plainly slow, so two sets of processes do for them.
FAR_OFF = ("--gpu exact", "CUDA graphs off")
PROMPT_TOKENS = 512
# ggml captures its graph again every 256 tokens, and a turn must pay its share of that.
TURN_TOKENS = {"1B": 510, "8B": 254}
# Model, setting and tokens in a turn. The CPU's speed wanders, so these turns are short and many.
OFFLOADS = {"-ngl 8": ("1B", "gpu_layers=8", 2), "--cpu-moe": ("moe", "cpu_moe=1", 8)}


def decode(driver: Driver, tokens: int, depth: int = 130) -> int:
    driver.ask("c")
    driver.ask("p", depth)
    driver.ask("d", 2)
    return driver.ask("d", tokens)


def prefill(driver: Driver, batches: int) -> int:
    return sum(driver.ask("c") + driver.ask("p", PROMPT_TOKENS) for _ in range(batches))


class Bench:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options = options
        self.scratch = scratch
        self.host = compile_host("drive_llama", LlamaBuild.at(options.llama))
        self.missed = 0

    def command(self, size: str, *settings: str) -> list[str]:
        return [str(self.host), str(assets.synthetic_model(size)), *settings, "gpu_layers=99", "threads=8"]

    def judge(self, text: str, passed: bool) -> None:
        self.missed += not passed
        print(f"  {text:78} {'ok' if passed else 'MISSED'}", flush=True)

    def run_once(self, command: list[str], script: str, **variables: str) -> list[list[str]]:
        done = subprocess.run(command, input=script, env=os.environ | variables, stdout=subprocess.PIPE, text=True)
        done.check_returncode()
        return [line.split() for line in done.stdout.splitlines()]

    def compare_speed(
        self,
        title: str,
        variants: list[Variant],
        works: dict[str, Callable[[Driver], int]],
        limits: dict[str, float],
        rounds: int,
    ) -> None:
        results: dict[str, dict[str, list[float]]] = {phase: {} for phase in works}
        plain_ms: dict[str, float] = {}
        for number in range(self.options.sets):
            chosen = [variant for variant in variants if number < 2 or variant.name not in FAR_OFF]
            print(f"{title}: set {number + 1} of {self.options.sets}", file=sys.stderr)
            with started(chosen) as drivers:
                pin_all(drivers)
                for phase, work in works.items():
                    times = take_turns(drivers, work, rounds)
                    plain_ms[phase] = statistics.median(times["plain"]) / 1e6
                    for variant in chosen[1:]:
                        results[phase].setdefault(variant.name, []).append(
                            slowdown(times[variant.name], times["plain"])
                        )
        for phase, by_name in results.items():
            print(f"{title}, {phase}: slowdown of a turn of {plain_ms[phase]:.0f} ms")
            for name, values in by_name.items():
                line = f"{name:16} {summarise(values)}"
                if (limit := limits.get(f"{phase} {name}")) is None:
                    print(f"  {line}")
                else:
                    self.judge(f"{line}   at most {limit:.0%}", statistics.mean(values) <= limit)

    def variants(self, plain: list[str], modes: list[str]) -> list[Variant]:
        profiled = [Variant(m, recorded(plain, self.scratch / f"{i}.opscope", *MODES[m])) for i, m in enumerate(modes)]
        return [Variant("plain", plain), Variant("plain again", plain), *profiled]

    def overhead(self) -> None:
        for size in self.options.models:
            plain = self.command(size)
            variants = self.variants(plain, ["default"] if self.options.only_default else list(MODES))
            if not self.options.only_default:
                variants.append(Variant("CUDA graphs off", plain, {"GGML_CUDA_DISABLE_GRAPHS": "1"}))
            works: dict[str, Callable[[Driver], int]] = {
                "decode": functools.partial(decode, tokens=TURN_TOKENS[size]),
                "prefill": functools.partial(prefill, batches=15 if size == "1B" else 5),
            }
            limits = {"decode default": 0.01, "decode --gpu every": 0.05 if size == "1B" else 0.02}
            self.compare_speed(size, variants, works, limits | {"prefill default": 0.02}, self.options.rounds)

    def accuracy(self) -> None:
        prompt = f"p {PROMPT_TOKENS}\nc 0\n"
        script = prompt + "d 600\nn 0\nd 600\nn 0\n" + prompt * 20
        for size in self.options.models:
            captures = {mode: self.scratch / f"accuracy-{size}-{i}.opscope" for i, mode in enumerate(MODES)}
            for mode, capture in captures.items():
                self.run_once(recorded(self.command(size), capture, *MODES[mode]), script)
            for phase in ("decode", "prefill"):
                print(f"{size}, {phase}: time of each op above 2%, against CUPTI's")
                rows = {mode: warm_op_times(capture, phase) for mode, capture in captures.items()}
                exact = rows.pop("--gpu exact")
                for name, exact_ns in exact.items():
                    if exact_ns > 0.02 * sum(exact.values()):
                        errors = {mode: times.get(name, 0) / exact_ns - 1 for mode, times in rows.items()}
                        text = "  ".join(f"{mode} {error:+6.1%}" for mode, error in errors.items())
                        self.judge(
                            f"{name:26} {exact_ns / 1e3:7.0f} us  {text}", max(map(abs, errors.values())) <= 0.06
                        )
            summary = report(captures["--gpu exact"])["summary"]
            share = 1 - summary["lost"].get("kernel_ns_without_op", 0) / summary["op_ns"]
            whole = share >= 0.999 and "splits_without_ops" not in summary["lost"]
            self.judge(f"kernel time that has an op: {share:.3%}; lost: {summary['lost']}", whole)

    def identity(self) -> None:
        script = f"p {PROMPT_TOKENS}\nd 1100\n"
        for size in self.options.models:
            print(f"{size}: all logits of a prompt and 1100 tokens, against the unprofiled run's")
            command = self.command(size, "hash=1")
            expected = self.run_once(command, script)[-1][1]
            for mode, flags in MODES.items():
                capture = self.scratch / "identity.opscope"
                got = self.run_once(recorded(command, capture, *flags), script)[-1][1]
                calls = report(capture, "--time")["cuda_graphs"]
                captures = sum(row["calls"] for row in calls if row["name"].endswith("capture"))
                self.judge(f"{mode:12} {got} = {expected}, over {captures} captures", got == expected and captures > 3)

    def offload(self) -> None:
        for title, (size, setting, tokens) in OFFLOADS.items():
            command = self.command(size, setting)
            for phase, script in (("prefill", f"p {PROMPT_TOKENS}\n"), ("decode", "d 40\n")):
                print(f"{title}, {phase}: against what the CUDA runtime and ggml's scheduler were asked for")
                counted = self.run_once(command, script, LD_PRELOAD=str(compile_library("count_cuda")))[-1]
                capture = self.scratch / f"offload-{size}-{phase}.opscope"
                wall_ns = int(self.run_once(recorded(command, capture), script)[0][0])
                result = report(capture, "--time", "--phase", f"load,{phase}")
                got = [sum(row["splits"] for row in result["splits"]), copied(result, "H2D"), copied(result, "D2H")]
                expected = [int(word) for word in counted[1:]]
                self.judge(f"splits, bytes up and down: {got} = {expected}", got == expected)
                parts = next(row for row in result["token_time"] if row["phase"] == phase)
                total_ns = sum(value for key, value in parts.items() if key.endswith("_ns") and key != "wall_ns")
                error = total_ns * int(script.split()[1]) / wall_ns - 1
                self.judge(f"a token's parts against the program's own clock: {error:+.2%}", abs(error) <= 0.02)
            work = functools.partial(decode, tokens=tokens, depth=1)
            self.compare_speed(
                title,
                self.variants(command, ["default"]),
                {"decode": work},
                {"decode default": 0.02},
                4 * self.options.rounds,
            )

    def fallbacks(self) -> None:
        print("The program runs on, and the report says what is missing")
        cases = {
            "CUPTI missing": ({"OPSCOPE_CUPTI": "/nonexistent"}, "not found"),
            "CUPTI taken": ({"LD_PRELOAD": str(compile_library("take_cupti"))}, "another tool"),
            "no GPU": ({"CUDA_VISIBLE_DEVICES": ""}, "no usable GPU"),
        }
        command = self.command("tiny", "hash=1")
        for name, (variables, phrase) in cases.items():
            capture = self.scratch / "fallback.opscope"
            expected = self.run_once(command, "d 20\n", **variables)[0][1]
            got = self.run_once(recorded(command, capture, "--gpu", "exact"), "d 20\n", **variables)[0][1]
            result = report(capture)
            said = any(phrase in note["text"] for note in result["notes"])
            self.judge(name, got == expected and said and result["summary"]["op_count"] > 0)


def copied(result: dict[str, Any], direction: str) -> int:
    return sum(row["bytes"] for row in result["rows"] if row["name"] == f"copy_{direction}")


def warm_op_times(capture: Path, phase: str) -> dict[str, float]:
    """Nanoseconds per graph after the first context, which loads the kernels. CUPTI's self time is its kernels'."""
    result = report(capture, "--phase", phase, "--backend", "CUDA", "--context", "2,3")
    graphs = result["summary"]["graph_count"]
    return {row["name"]: row["self_ns"] / graphs for row in result["rows"] if row["kind"] == "op"}


def main() -> int:
    checks = ["overhead", "accuracy", "identity", "offload", "fallbacks"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama", type=Path, help="a prefix or build folder with CUDA; by default conda-forge's 7700")
    parser.add_argument("--checks", nargs="+", choices=checks, default=checks)
    parser.add_argument("--models", nargs="+", choices=list(TURN_TOKENS), default=list(TURN_TOKENS))
    parser.add_argument("--sets", type=int, default=6, help="of fresh processes")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--only-default", action="store_true", help="time no other mode, so that a set is quick")
    parser.add_argument("--keep", type=Path, help="a folder for the captures")
    options = parser.parse_args()
    options.llama = options.llama or downloads.conda_package("llama.cpp ==7700 cuda130*", "llama-7700-cuda")
    # The host's share of a token differs from core to core, so all variants get the same few: one for each
    # of ggml's threads, and one for the recorder's.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-9:])
    # That build compiles its kernels on first use, and they outgrow the driver's default cache.
    os.environ.setdefault("CUDA_CACHE_MAXSIZE", str(4 << 30))
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, options.keep or Path(scratch))
        for check in options.checks:
            getattr(bench, check)()
    return 1 if bench.missed else 0


if __name__ == "__main__":
    sys.exit(main())
