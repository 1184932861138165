"""What the default recording costs in time and bytes, and how near its sampled times are to the full ones."""

import argparse
import contextlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from bench.interleave import OPSCOPE, Driver, Variant, launched, pin_all, recorded, report, started, verdict
from bench.metrics import family_of
from bench.switching import Slowdown, Switch, compare
from scripts import assets
from scripts.hosts import LlamaBuild, compile_host
from scripts.serving import SLOTS, Lengths, Server, serving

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


def switched(options: argparse.Namespace, untimed: list[str], timed: list[str], warm_up_turns: int) -> bool:
    with launched(Variant("", recorded(drive_llama(options), CAPTURE))) as driver:
        # A thread that started after the pinning would share its creator's core.
        driver.ask_at_once([*untimed, *timed])
        driver.pin()

        def turn(_: int, hooked: bool) -> float:
            return sum(driver.ask_at_once([f"h {hooked:d}", *untimed, *timed])[-len(timed) :])

        slowdown, turn_ns = compare(turn, options.seconds, warm_up_turns, options.interval / 100)
    return judge(slowdown, f"{options.tokens} tokens at {options.tokens * 1e9 / turn_ns:.0f} a second", options)


def decode(options: argparse.Namespace) -> bool:
    """It warms up until the first samples are past, and the bytes that a run starts with are spent."""
    prompt = [f"p {options.depth}"] if options.depth else []
    return switched(options, ["c 0", *prompt, "d 2"], [f"d {options.tokens}"], 1000 // (options.tokens + 2))


def prefill(options: argparse.Namespace) -> bool:
    batch = ["c 0", f"p {PROMPT_TOKENS}"]
    return switched(options, batch, batch * (options.tokens // PROMPT_TOKENS), warm_up_turns=4)


def serve(
    options: argparse.Namespace, prefix: list[str], variables: dict[str, str]
) -> contextlib.AbstractContextManager[Server]:
    flags = ["-np", SLOTS, "-c", 1024 * SLOTS, "--cache-ram", 0, "-t", options.threads, "-ngl", options.gpu_layers]
    model = assets.synthetic_model(options.model)
    return serving(options.llama.programs, model, prefix, os.environ | variables, flags=flags)


def seconds_of_requests(it: Server, seed: int, tokens: int) -> float:
    """One call queues a prompt for each slot and one more, so that the same seed gives the same batches."""
    choose = random.Random(seed)
    prompts = [choose.sample(range(300, 1000), choose.randint(20, 300)) for _ in range(SLOTS + 1)]
    body = {"prompt": prompts, "n_predict": tokens, "ignore_eos": True, "cache_prompt": False}
    start = time.monotonic()
    it.ask("/completion", body | {"samplers": ["top_k"], "top_k": 1})
    return time.monotonic() - start


def server(options: argparse.Namespace) -> bool:
    switch = Switch(Path.cwd())
    with serve(options, recorded([], CAPTURE), switch.variables) as it, switch.connected() as set_hooks:

        def turn(pair: int, hooked: bool) -> float:
            set_hooks(hooked)
            return seconds_of_requests(it, pair, options.tokens)

        slowdown, turn_s = compare(turn, options.seconds, options.warm_up_turns, options.interval / 100)
    return judge(slowdown, f"{SLOTS + 1} requests in {turn_s * 1e3:.0f} ms", options)


def whole(options: argparse.Namespace) -> bool:
    """Whole processes in turns, as a user would compare them.

    Each does its 1000 tokens twice. The first time includes what opscope does only once, such as its first samples.
    """
    plain = [str(options.llama.programs / "llama-bench"), "-m", str(assets.synthetic_model(options.model))]
    plain += ["-p", "1000", "-n", "0"] if options.prompt else ["-p", "0", "-n", "1000"]
    plain += ["-r", "2", "-o", "json", "-t", str(options.threads), "-ngl", str(options.gpu_layers)]

    def rates_of(command: list[str]) -> list[float]:
        # Not a pipe, which a helper of Nsight Systems would hold open.
        with open("bench.json", "w") as log:
            subprocess.run(command, stdout=log, stderr=subprocess.DEVNULL, check=False)
        output = Path("bench.json").read_text()
        return list(json.JSONDecoder().raw_decode(output, output.index("[\n"))[0][0]["samples_ts"])

    commands, pairs = [plain, recorded(plain, CAPTURE)], list[list[list[float]]]()
    end = time.monotonic() + options.seconds
    while time.monotonic() < end or len(pairs) < 3:
        step = 1 if len(pairs) % 2 else -1
        pairs.append([rates_of(command) for command in commands[::step]][::step])
    usual = [statistics.median(without[run] for without, _ in pairs) for run in range(2)]
    for run, name in enumerate(["first", "second"]):
        slowdown = Slowdown.of([without[run] / with_opscope[run] for without, with_opscope in pairs])
        print(f"  the {name} 1000 tokens: {slowdown}, at {usual[run]:.0f} a second")
    if options.nsys:
        traced = [options.nsys, "profile", "-t", "cuda", "--cuda-graph-trace=node", "-f", "true", *plain]
        print(f"  Nsight Systems, timing each kernel: {usual[0] / rates_of(traced)[0] - 1:+.1%}")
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


def growth(options: argparse.Namespace) -> bool:
    """In the second half of the run, once the first samples are past."""
    with launched(Variant("", recorded(drive_llama(options), CAPTURE))) as driver:
        decode_for(driver, options.seconds / 2, options)
        writer = family_of(driver.group)["capture-writer"]
        before = time.monotonic_ns(), CAPTURE.stat().st_size, cpu_ns(writer)
        tokens = decode_for(driver, options.seconds / 2, options)
        after = time.monotonic_ns(), CAPTURE.stat().st_size, cpu_ns(writer)
    wall_ns, grown_bytes, writer_ns = (later - earlier for earlier, later in zip(before, after, strict=True))
    hourly_mb = grown_bytes / wall_ns * 3600e9 / 1e6
    print(f"  {hourly_mb:.0f} MB an hour at {tokens * 1e9 / wall_ns:.0f} tokens a second: {verdict(hourly_mb, 100)}")
    print(f"  the writer takes {writer_ns / wall_ns:.3%} of a core")
    return hourly_mb <= 100


def sampling(options: argparse.Namespace) -> bool:
    """Decodes in turns in the default mode and the full one: `--cpu every`, or CUPTI on a GPU."""
    full, flags = Path("full.opscope"), ("--gpu", "exact") if options.gpu_layers else ("--cpu", "every")
    command = drive_llama(options)
    variants = [Variant("sampled", recorded(command, CAPTURE)), Variant("full", recorded(command, full, *flags))]
    with started(variants) as drivers:
        pin_all(drivers)
        end = time.monotonic() + options.seconds
        while time.monotonic() < end:
            for commands in (["c 0"], *[["d 16"]] * (options.tokens // 16)):
                for driver in drivers.values():
                    with driver.turn():
                        driver.ask_at_once(commands)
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
        of_time = rows[name][key] / row[key] - 1
        of_share = rows[name][key] / all_ns / (row[key] / full_ns) - 1
        errors.append(abs(of_time if options.gpu_layers else of_share))
        print(f"  {name:24} {row[key] / full_ns:6.1%}: time {of_time:+.1%}, share {of_share:+.1%}")
    miscounted = {name: it for name, row in full_rows.items() if (it := rows[name]["calls"] - row["calls"])}
    print(f"  calls counted too often: {miscounted or 'none'}")
    return not miscounted and max(errors) <= (0.06 if options.gpu_layers else 0.03)


def mean_call_ns(capture: Path, least_share: float) -> dict[str, float]:
    """Of each op and shape of decoding. The mix of batch sizes differs from second to second."""
    rows = report(capture, "--phase", "decode", "--by", "shape")["rows"]
    return {row["name"]: row["mean_ns"] for row in rows if row["kind"] == "op" and row["share"] > least_share}


@contextlib.contextmanager
def control_server(options: argparse.Namespace) -> Iterator[Server]:
    """In a folder of its own, so that it can run beside another."""
    folder = Path("control")
    folder.mkdir(exist_ok=True)
    with contextlib.ExitStack() as stack:
        with contextlib.chdir(folder):
            process = stack.enter_context(serve(options, [], {})).process
        yield Server(process, str(folder / "server.sock"))


def attach(options: argparse.Namespace) -> bool:
    """Holds each of 20 attachments to a busy server against a run of the same load.

    Before and after them, the server takes turns with one that is left alone, since a machine's speed drifts.
    """
    lengths = Lengths(prompt=(60, 100), answer=(100, 150))
    with serve(options, recorded([], CAPTURE), {}) as it, it.kept_busy(SLOTS + 2, lengths=lengths):
        time.sleep(2 * options.seconds)
    expected = mean_call_ns(CAPTURE, least_share=0.02)
    captures = [Path(f"attach-{number}.opscope") for number in range(20)]
    with control_server(options) as control, serve(options, [], {}) as it:

        def turn(pair: int, is_attached_to: bool) -> float:
            return seconds_of_requests(it if is_attached_to else control, pair, options.tokens)

        before, _ = compare(turn, 5 * options.seconds, warm_up_turns=0)
        with it.kept_busy(SLOTS + 2, lengths=lengths) as replies:
            for capture in captures:
                command = [OPSCOPE, "attach", it.process.pid, options.seconds / 2, "-q", "-o", capture]
                subprocess.run([str(word) for word in command], check=True)
        after, _ = compare(turn, 5 * options.seconds, warm_up_turns=0)
    measured = [mean_call_ns(capture, least_share=0) for capture in captures]
    errors = {name: sorted(it.get(name, 0) / ns - 1 for it in measured) for name, ns in expected.items()}
    for name, each in errors.items():
        print(f"  {name:60} {each[0]:+.1%} to {each[-1]:+.1%}")
    failed = sum("error" in reply for reply in replies)
    print(f"  {failed} of {len(replies)} requests failed")
    print(f"  slower than the server that is left alone: {before} before, {after} after")
    return failed == 0 and max(abs(error) for each in errors.values() for error in each) <= 0.06


def main() -> int:
    parts = {part.__name__: part for part in (decode, prefill, server, whole, growth, sampling, attach)}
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
    parser.add_argument(
        "--interval", type=float, default=0, help="end early once a slowdown is known to ± this percent"
    )
    parser.add_argument("--warm-up-turns", type=int, default=60, help="of a server, for its first samples to pass")
    parser.add_argument("--limit", type=float, default=0.5, help="in percent")
    parser.add_argument("--prompt", action="store_true", help="the whole processes read their tokens as a prompt")
    parser.add_argument("--nsys", help="the path of Nsight Systems, to run beside the whole processes")
    parser.add_argument("--keep", type=Path, help="a folder for the captures")
    options = parser.parse_args()
    options.llama = LlamaBuild.at((options.llama or assets.stock_llama()).absolute())
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(options.keep or scratch)
        return 0 if parts[options.part](options) else 1


if __name__ == "__main__":
    sys.exit(main())
