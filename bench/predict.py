"""Holds `opscope predict` against what llama.cpp itself measures once the change is made."""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from bench.interleave import OPSCOPE, recorded
from scripts import assets
from scripts.serving import serving

BENCH_FLAGS = {"--ctk": "-ctk", "--ctv": "-ctv", "--depth": "-d", "--ubatch": "-ub", "--ngl": "-ngl"}
CPU_MODELS = ("350M", "400M", "deep-moe")
GPU_MODELS = ("500M", "1.5B", "narrow-moe")
Q8_CACHE = "--ctk q8_0 --ctv q8_0"


class Baseline(NamedTuple):
    phase: str
    settings: str  # as options of `predict`, like the changes
    changes: Sequence[str]


ON_CPU = [
    Baseline("decode", "", ["--weights Q8_0", "--weights F16", "--weights Q5_0", "--depth 512", "--depth 1024"]),
    Baseline("decode", "--depth 512", [Q8_CACHE, "--depth 0"]),
    Baseline("prefill", "", ["--weights Q8_0", "--ubatch 16", "--ubatch 64", "--depth 512"]),
]
ON_GPU = [
    Baseline("decode", "", ["--weights Q8_0", "--weights F16", "--depth 4096", "--depth 16384"]),
    Baseline("decode", "--depth 4096", [Q8_CACHE]),
    Baseline("prefill", "", ["--weights Q8_0", "--ubatch 128", "--depth 4096"]),
    Baseline("decode", "--ngl 16", ["--ngl 22", "--ngl 99"]),
]


class Case(NamedTuple):
    """Rates are ratios to the baseline's."""

    measured: float
    predicted: float
    is_within: bool
    by_bandwidth: float | None
    memory_error: float
    seconds: float


def pairs_of(options: str) -> dict[str, str]:
    words = options.split()
    return dict(zip(words[::2], words[1::2], strict=True))


def llama_bench(options: argparse.Namespace, model: str, phase: str, settings: dict[str, str]) -> list[str]:
    path = assets.synthetic_model(model, settings.get("--weights", "Q4_0"))
    # With CUDA, a prompt's first two repetitions are cold: one is launched kernel by kernel, and the next is captured.
    prompt, answer, repetitions = (512, 64, 7) if options.gpu else (128, 16, 3)
    command = [options.programs / "llama-bench", "-m", path, "-t", options.threads, "-r", repetitions]
    command += [
        "-o",
        "jsonl",
        "-v",
        "-fa",
        "on",
        "-lm",
        "none",
        *(["-p", 0, "-n", answer] if phase == "decode" else ["-p", prompt, "-n", 0]),
    ]
    command += [word for name, value in settings.items() if name in BENCH_FLAGS for word in (BENCH_FLAGS[name], value)]
    return [str(word) for word in command]


def measure(command: list[str], backend: str) -> tuple[float, float]:
    """Tokens a second, and the bytes that llama.cpp says it has allocated on that backend."""
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=True)
    sizes = re.findall(rf"{backend}(?:_REPACK|_Mapped)? +(?:model|KV|compute) buffer size = +([\d.]+) MiB", done.stderr)
    return statistics.median(json.loads(done.stdout)["samples_ts"]), sum(map(float, sizes)) * 2**20


def predict(capture: Path, phase: str, *flags: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The last context's rates and memory. llama-bench fills a context to its depth in an earlier one."""
    output = subprocess.check_output([OPSCOPE, "predict", capture, "--phase", phase, "--format", "json", *flags])
    result = json.loads(output)
    return result["predictions"][-1], result["memory"]


def cases_of(options: argparse.Namespace, model: str, baseline: Baseline, number: int) -> Iterator[Case]:
    backend, settings = "CUDA0" if options.gpu else "CPU", pairs_of(baseline.settings)
    command, capture = llama_bench(options, model, baseline.phase, settings), Path(f"{model}-{number}.opscope")
    subprocess.run(recorded(command, capture), check=True, capture_output=True)
    before, _ = measure(command, backend)
    for change in baseline.changes:
        changed, ratios = llama_bench(options, model, baseline.phase, settings | pairs_of(change)), []
        for _round in range(options.rounds):
            rate, allocated = measure(changed, backend)
            earlier, (before, _) = before, measure(command, backend)
            ratios.append(2 * rate / (earlier + before))
        start = time.monotonic()
        row, memory = predict(capture, baseline.phase, *change.split())
        title = f"{model:5} {baseline.phase:8}{baseline.settings:13}{change:22}"
        if row["tokens_per_second"] is None:
            print(f"{title} no number: {row['why_not']}", flush=True)
            continue
        measured, recorded_rate = statistics.median(ratios), row["recorded_tokens_per_second"]
        rule = row["bandwidth_rule_tokens_per_second"]
        case = Case(
            measured,
            row["tokens_per_second"] / recorded_rate,
            row["low"] <= measured * recorded_rate <= row["high"],
            rule and rule / recorded_rate,
            next(it["total_bytes"] for it in reversed(memory) if it["backend"] == backend) / allocated - 1,
            time.monotonic() - start,
        )
        print(
            f"{title} measured {measured:6.3f}  predicted {case.predicted:6.3f}",
            f"({case.predicted / measured - 1:+6.1%},",
            f"±{row['high'] / row['tokens_per_second'] - 1:3.0%} {'in' if case.is_within else 'OUT'}, {row['method']})",
            f" bandwidth {case.by_bandwidth or 0:6.3f}  memory {case.memory_error:+.1%}  {case.seconds:.1f} s",
            f" the last two baselines are {before / earlier - 1:+.1%} apart",
            flush=True,
        )
        yield case


def changes(options: argparse.Namespace) -> bool:
    subprocess.run([OPSCOPE, "peak"], check=True, stdout=subprocess.DEVNULL)
    cases = [
        case
        for model in options.models
        for number, baseline in enumerate(ON_GPU if options.gpu else ON_CPU)
        for case in cases_of(options, model, baseline, number)
    ]
    errors = [abs(case.predicted / case.measured - 1) for case in cases]
    of_rule = [abs(case.by_bandwidth / case.measured - 1) for case in cases if case.by_bandwidth]
    within = sum(case.is_within for case in cases)
    memory_error, seconds = max(abs(case.memory_error) for case in cases), max(case.seconds for case in cases)
    print(
        f"{len(cases)} changes: median error {statistics.median(errors):.1%}, worst {max(errors):.1%}, {within} within"
    )
    print(f"bytes over bandwidth: median error {statistics.median(of_rule):.1%}, worst {max(of_rule):.1%}")
    print(f"worst memory error {memory_error:.1%}; slowest prediction {seconds:.1f} s")
    is_accurate = statistics.median(errors) <= 0.05 and max(errors) <= 0.15 and within >= 0.9 * len(cases)
    return is_accurate and memory_error <= 0.03 and seconds < 10


def served_rate(options: argparse.Namespace, model: Path, clients: int, flags: list[Any], capture: str = "") -> float:
    """Of all clients together, while they decode."""
    prefix = recorded([], Path(capture)) if capture else []
    flags = ["-np", clients, "-c", 512 * clients, "-t", options.threads, "--cache-ram", 0, *flags]
    with serving(options.programs, model, prefix, flags=flags) as server, ThreadPoolExecutor(clients) as pool:
        tokens = 256 if options.gpu else 96
        replies = list(pool.map(lambda n: server.timed(f"The story of day {n}:", tokens), range(4 * clients)))
    return clients * statistics.median(float(reply["timings"]["predicted_per_second"]) for reply in replies[clients:])


def slots(options: argparse.Namespace) -> bool:
    model = assets.synthetic_model("1B-words" if options.gpu else "deep-words")
    served_rate(options, model, 1, [], "slots.opscope")
    errors = []
    for count in (2, 4, 8):
        measured = served_rate(options, model, count, []) / served_rate(options, model, 1, [])
        predicted = 1 + predict(Path("slots.opscope"), "decode", "--slots", str(count))[0]["gain"]
        errors.append(abs(predicted / measured - 1))
        print(f"{count} slots: measured {measured:.3f}, predicted {predicted:.3f} ({predicted / measured - 1:+.1%})")
    return bool(max(errors) <= 0.15)


def draft(options: argparse.Namespace) -> bool:
    """The draft model is the same model in fewer bits, so that some of its tokens are accepted."""
    target, small = assets.smollm2("F16"), assets.smollm2("Q4_0")

    def rate_with(length: int, capture: str = "") -> float:
        flags = ["-md", small, "--spec-type", "draft-simple", "--spec-draft-p-min", 0, "--spec-draft-n-max", length]
        return served_rate(options, target, 1, flags, capture)

    rate_with(6, "draft.opscope")
    lengths = (1, 2, 3, 4, 6, 8)
    rounds = [{length: rate_with(length) for length in order} for order in (lengths, lengths[::-1])]
    measured = {length: statistics.mean(rates[length] for rates in rounds) for length in lengths}
    gains = {length: predict(Path("draft.opscope"), "decode", "--draft", str(length))[0]["gain"] for length in lengths}
    for length in lengths:
        print(f"draft of {length}: measured {measured[length] / measured[6]:.3f}, predicted {1 + gains[length]:.3f}")
    share = measured[max(lengths, key=lambda length: gains[length])] / max(measured.values())
    print(f"the predicted best has {share:.1%} of the best rate")
    return share >= 0.95


def tune(options: argparse.Namespace) -> bool:
    """Counts the runs until the winner's first, and all runs. Each search's log is kept as a file."""
    command = llama_bench(options, "700M", "decode", {"--ngl": "12", "--depth": "256"})
    command = [word for word in command if word != "-v"]
    search = [str(OPSCOPE), "tune", "--try", "-ngl=4,8,16,20,99", "--try", "-ctk=q8_0", "--try", "-ctv=q8_0"]
    search += ["--budget", options.budget, "--force", "-o", "tuned.toml"]
    counts = []
    for name, flags in {"with-predictions": [], "without-predictions": ["--no-predict"]}.items():
        log = Path(f"{name}.log")
        with log.open("w") as file:
            subprocess.run([*search, *flags, "--", *command], stdout=file, stderr=file, check=False)
        runs = re.findall(r"^.*\[\d+ of \d+ s\] ([^:]+): (.*?): ", log.read_text(), re.MULTILINE)
        confirmed = [candidate for turn, candidate in runs if turn == "confirming" and candidate != runs[0][1]]
        if not confirmed:
            raise RuntimeError(f"the search {name} confirmed no winner:\n{log.read_text()[-1000:]}")
        counts.append([candidate for _, candidate in runs].index(confirmed[-1]) + 1)
        print(f"{name}: {confirmed[-1]} first ran in run {counts[-1]} of {len(runs)}", flush=True)
    return 2 * counts[0] <= counts[1]


def main() -> int:
    checks = {"changes": changes, "slots": slots, "draft": draft, "tune": tune}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--programs", type=lambda text: Path(text).resolve(), required=True, help="llama.cpp's bin")
    parser.add_argument("--gpu", action="store_true", help="the programs use CUDA")
    parser.add_argument("--models", nargs="+", help="synthetic shapes; by default three that suit the backend")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=1, help="runs of each change, of which the median counts")
    parser.add_argument("--budget", default="10m", help="of each search by `tune`")
    parser.add_argument("--keep", type=os.path.abspath, help="a folder for the captures")
    options = parser.parse_args()
    options.models = options.models or (GPU_MODELS if options.gpu else CPU_MODELS)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(options.keep or scratch):
        return 0 if checks[options.check](options) else 1


if __name__ == "__main__":
    sys.exit(main())
