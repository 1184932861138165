"""What the default recording costs in time and bytes, and how near its sampled times are to the full ones."""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.interleave import Driver, Variant, launched, recorded, report, verdict
from bench.metrics import family_of
from bench.switching import Slowdown, Switch
from scripts import assets
from scripts.hosts import LlamaBuild, compile_host
from scripts.serving import SLOTS, serving

CAPTURE = Path("run.opscope")
PROMPT_TOKENS = 512


def drive_llama(options: argparse.Namespace) -> list[str]:
    settings = [f"threads={options.threads}", f"gpu_layers={options.gpu_layers}", *options.setting]
    return [str(compile_host("drive_llama", options.llama)), str(assets.synthetic_model(options.model)), *settings]


def judge(slowdown: Slowdown, turn: str, options: argparse.Namespace) -> bool:
    summary = report(CAPTURE)["summary"]
    if summary["op_count"] == 0:
        raise RuntimeError("no op was recorded")
    print(f"  {slowdown}, of {turn}; at most {options.limit}%: {verdict(100 * slowdown.mean, options.limit)}")
    return bool(100 * slowdown.mean <= options.limit)


def switched(options: argparse.Namespace, is_prefill: bool) -> bool:
    switch = Switch(Path.cwd())
    with launched(Variant("", recorded(drive_llama(options), CAPTURE), switch.variables)) as driver:

        def decode(_: int) -> float:
            driver.ask("c")
            driver.ask("p", options.depth)
            driver.ask("d", 2)
            return driver.ask("d", options.tokens)

        def prefill(_: int) -> float:
            driver.ask("c")
            driver.ask("p", PROMPT_TOKENS)
            return sum(driver.ask("c") + driver.ask("p", PROMPT_TOKENS) for _ in range(options.tokens // PROMPT_TOKENS))

        # Past the first samples of each kind.
        warm_up_turns = 2 if is_prefill else 2 + 512 // options.tokens
        slowdown, turn_ns = switch.compare(prefill if is_prefill else decode, options.seconds, warm_up_turns)
    return judge(slowdown, f"{options.tokens} tokens at {options.tokens * 1e9 / turn_ns:.0f} a second", options)


def decode(options: argparse.Namespace) -> bool:
    return switched(options, is_prefill=False)


def prefill(options: argparse.Namespace) -> bool:
    return switched(options, is_prefill=True)


def server(options: argparse.Namespace) -> bool:
    """One call queues twice as many prompts as there are slots, so both turns of a pair run the same batches."""
    switch = Switch(Path.cwd())
    flags = ["-np", SLOTS, "-c", 1024 * SLOTS, "--cache-ram", 0, "-t", options.threads, "-ngl", options.gpu_layers]
    model = assets.synthetic_model(options.model)
    with serving(options.llama.programs, model, recorded([], CAPTURE), os.environ | switch.variables, flags=flags) as it:

        def work(pair: int) -> float:
            choose = random.Random(pair)
            prompts = [choose.sample(range(300, 1000), choose.randint(20, 300)) for _ in range(2 * SLOTS)]
            body = {"prompt": prompts, "n_predict": options.tokens, "ignore_eos": True, "cache_prompt": False}
            start = time.monotonic()
            it.ask("/completion", body | {"temperature": 0})
            return time.monotonic() - start

        slowdown, turn_s = switch.compare(work, options.seconds, warm_up_turns=8)
    return judge(slowdown, f"{2 * SLOTS} requests at {2 * SLOTS * options.tokens / turn_s:.0f} tokens a second", options)


def whole(options: argparse.Namespace) -> bool:
    """Whole processes in turns, as a user would compare them."""
    plain = [str(options.llama.programs / "llama-bench"), "-m", str(assets.synthetic_model(options.model))]
    plain += ["-p", "0", "-n", "1000", "-r", "1", "-o", "json", "-t", str(options.threads)]
    plain += ["-ngl", str(options.gpu_layers)]

    def rate(command: list[str]) -> float:
        output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        return float(json.JSONDecoder().raw_decode(output, output.index("[\n"))[0][0]["avg_ts"])

    commands, rates = [plain, recorded(plain, CAPTURE)], list[tuple[float, float]]()
    end = time.monotonic() + options.seconds
    while time.monotonic() < end or len(rates) < 3:
        step = 1 if len(rates) % 2 else -1
        first, second = [rate(command) for command in commands[::step]][::step]
        rates.append((first, second))
    usual = statistics.median(first for first, _ in rates)
    print(f"  opscope: {Slowdown.of([first / second for first, second in rates])}, at {usual:.0f} tokens a second")
    if options.nsys:
        traced = [options.nsys, "profile", "-t", "cuda", "--cuda-graph-trace=node", "-f", "true", *plain]
        print(f"  Nsight Systems, timing each kernel: {usual / rate(traced) - 1:+.1%}")
    return True


def cpu_ns(pid: int) -> int:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])


def decode_for(driver: Driver, seconds: float, options: argparse.Namespace) -> int:
    tokens, end = 0, time.monotonic() + seconds
    while time.monotonic() < end:
        driver.ask("c")
        driver.ask("d", options.tokens)
        tokens += options.tokens
    return tokens


def sampling(options: argparse.Namespace) -> bool:
    """Decodes for a while in the default mode and then in the full one: `--cpu every`, or CUPTI on a GPU."""
    with launched(Variant("", recorded(drive_llama(options), CAPTURE))) as driver:
        tokens = decode_for(driver, options.seconds / 2, options)
        writer = family_of(driver.group)["capture-writer"]
        before = time.monotonic_ns(), CAPTURE.stat().st_size, cpu_ns(writer)
        tokens += decode_for(driver, options.seconds / 2, options)
        after = time.monotonic_ns(), CAPTURE.stat().st_size, cpu_ns(writer)
    wall_ns, grown_bytes, writer_ns = (later - earlier for earlier, later in zip(before, after, strict=True))
    hourly_mb = grown_bytes / wall_ns * 3600e9 / 1e6
    print(f"  {tokens} tokens; then {hourly_mb:.0f} MB an hour, and {writer_ns / wall_ns:.3%} of a core in the writer")
    full, flags = Path("full.opscope"), ("--gpu", "exact") if options.gpu_layers else ("--cpu", "every")
    with launched(Variant("", recorded(drive_llama(options), full, *flags))) as driver:
        full_tokens = decode_for(driver, options.full_seconds or options.seconds, options)
    ours, theirs = (report(capture, "--phase", "decode,warmup") for capture in (CAPTURE, full))
    print(f"  stated error: {ours['summary']['sampling_error']:.1%}")
    # CUPTI's own time is its kernels', without the gaps that it causes.
    key = "self_ns" if options.gpu_layers else "total_ns"
    rows, full_rows = ({row["name"]: row for row in it["rows"] if row["kind"] == "op"} for it in (ours, theirs))
    all_ns, full_ns = (sum(row[key] for row in it.values()) for it in (rows, full_rows))
    errors = []
    for name, row in full_rows.items():
        if row[key] < 0.02 * full_ns:
            continue
        of_time = rows[name][key] / tokens / (row[key] / full_tokens) - 1
        of_share = rows[name][key] / all_ns / (row[key] / full_ns) - 1
        errors.append(abs(of_time if options.gpu_layers else of_share))
        print(f"  {name:24} {row[key] / full_ns:6.1%}: time {of_time:+.1%}, share {of_share:+.1%}")
    exact = all(rows[name]["calls"] * full_tokens == row["calls"] * tokens for name, row in full_rows.items())
    print(f"  calls for each token are {'equal' if exact else 'different'}")
    return exact and (max(errors) <= 0.06 if options.gpu_layers else max(errors) <= 0.03 and hourly_mb <= 100)


def main() -> int:
    parts = {part.__name__: part for part in (decode, prefill, server, whole, sampling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--llama", type=Path, help="a prefix or build folder; the stock build's slow kernels flatter")
    parser.add_argument("--model", default="135M", help="a server needs one with words, such as deep-words")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--gpu-layers", type=int, default=0)
    parser.add_argument("--setting", action="append", default=[], help="for drive_llama, such as flash=0")
    parser.add_argument("--tokens", type=int, default=16, help="in each turn, or of each answer")
    parser.add_argument("--depth", type=int, default=0, help="the prompt before each turn of decoding")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--full-seconds", type=float, help="for the full mode, if it is to be shorter")
    parser.add_argument("--limit", type=float, default=0.5, help="in percent")
    parser.add_argument("--nsys", help="the path of Nsight Systems, to run beside the whole processes")
    parser.add_argument("--keep", type=Path, help="a folder for the captures")
    options = parser.parse_args()
    options.llama = LlamaBuild.at((options.llama or assets.stock_llama()).absolute())
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(options.keep or scratch)
        return 0 if parts[options.part](options) else 1


if __name__ == "__main__":
    sys.exit(main())
