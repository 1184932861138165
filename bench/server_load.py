"""Holds the clients of `gate` and `tune` to llama-benchy, an independent load generator, on a real llama-server.

`clients` has both send the same load to fresh servers, in turns. `tune` tunes from one slot, and has llama-benchy
measure the gain. Install llama-benchy first. Models and texts are synthetic.
"""

import argparse
import contextlib
import functools
import http.server
import json
import os
import random
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.interleave import OPSCOPE, verdict
from scripts import assets

LIMIT = 0.05
CLIENTS = 8
VOCABULARY = [first + second + "ing" for first in "bcdfghklmnprstvw" for second in "aeiou"]
Figures = dict[str, float]


def percentile(values: Sequence[float], percent: int) -> float:
    """By nearest rank."""
    return sorted(values)[-(-len(values) * percent // 100) - 1]


@contextlib.contextmanager
def book() -> Iterator[str]:
    """llama-benchy cuts its prompts from a text at a URL, and counts them with a tokenizer. Here a word is a token."""
    Path("book.txt").write_text(" ".join(random.Random(1).choices(VOCABULARY, k=100_000)))
    words = {word: number for number, word in enumerate([*VOCABULARY, "?"])}
    model = {"type": "WordLevel", "vocab": words, "unk_token": "?"}
    Path("tokenizer.json").write_text(json.dumps({"model": model, "pre_tokenizer": {"type": "Whitespace"}}))
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}/book.txt"
    server.shutdown()


@contextlib.contextmanager
def started(command: Sequence[str]) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet = subprocess.DEVNULL
    with subprocess.Popen([*command, "--port", str(port)], stdout=quiet, stderr=quiet) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def by_benchy(options: argparse.Namespace, book_url: str, command: Sequence[str]) -> Figures:
    """All clients ask at once. The figures are gate's, from the times that llama-benchy took."""
    flags = f"--model synthetic --tokenizer tokenizer.json --book-url {book_url}"
    flags += f" --pp {options.prompt_words} --tg {options.answer_tokens}"
    flags += f" --exact-tg --concurrency {CLIENTS} --runs 1 --skip-coherence --no-adapt-prompt --latency-mode none"
    Path("events.jsonl").unlink(missing_ok=True)
    with started(command) as url:
        words = [*shlex.split(options.benchy), "--base-url", url, *flags.split(), "--emit-progress", "events.jsonl"]
        done = subprocess.run(words, env=os.environ | {"HOME": os.getcwd()}, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stdout + done.stderr)
    events = [json.loads(line) for line in Path("events.jsonl").read_text().splitlines()]
    starts, firsts, ends = (
        [event for event in events if event["type"] == kind]
        for kind in ("request_start", "request_first_token", "request_end")
    )
    first_ns = [1e9 * event["ttft_s"] for event in firsts]
    token_ns = [1e9 * event["decode_seconds"] / (event["total_tokens"] - 1) for event in ends]
    figures = {"tokens_per_second": sum(event["total_tokens"] for event in ends) / (ends[-1]["ts"] - starts[0]["ts"])}
    for name, values in (("first_token", first_ns), ("token", token_ns)):
        figures |= {f"{name}_p{percent}_ns": percentile(values, percent) for percent in (50, 95)}
    return figures | {"prompt_tokens": sum(event["prompt_tokens"] for event in ends)}


def opscope(*arguments: object) -> dict[str, Any]:
    done = subprocess.run([OPSCOPE, *map(str, arguments)], stdout=subprocess.PIPE, check=True)
    result: dict[str, Any] = json.loads(done.stdout)
    return result


def load_flags(options: argparse.Namespace) -> list[object]:
    texts = [" ".join(random.Random(seed).choices(VOCABULARY, k=options.prompt_words)) for seed in range(CLIENTS)]
    chats = [{"messages": [{"role": "user", "content": text}], "ignore_eos": True} for text in texts]
    Path("requests.jsonl").write_text("\n".join(map(json.dumps, chats)))
    load = ["--clients", CLIENTS, "--requests", "requests.jsonl", "--output-tokens", options.answer_tokens]
    return [*load, "--allow-fallback", "--format", "json"]


def clients(options: argparse.Namespace, server: list[str], benchy: "functools.partial[Figures]") -> bool:
    # A batch holds at most one prompt. Otherwise microseconds decide whether the first request is read alone and then
    # stalled by the others, and two runs of one client differ by a third.
    command = [*server, "-np", "4", "-b", str(6 * options.prompt_words)]
    pairs = [
        (opscope("gate", "-n", 1, *load_flags(options), "--", *command)["clients"][0], benchy(command))
        for _ in range(options.pairs)
    ]
    errors = []
    for key in pairs[0][1]:
        ratios = [ours[key] / theirs[key] - 1 for ours, theirs in pairs]
        errors.append(statistics.median(ratios))
        middle = statistics.median(theirs[key] for _, theirs in pairs)
        print(f"  {key:20} {middle:14.1f}; ours {errors[-1]:+.1%} ({min(ratios):+.1%} to {max(ratios):+.1%})")
    return all(abs(error) <= LIMIT for error in errors)


def tune(options: argparse.Namespace, server: list[str], benchy: "functools.partial[Figures]") -> bool:
    baseline = [*server, "-np", "1"]
    flags = ["-q", "--budget", options.budget, "--no-diff", "-o", "tuned.toml", *load_flags(options)]
    flags += [word for values in options.tries for word in ("--try", values)]
    summary = opscope("tune", *flags, "--", *baseline)["summary"]
    if summary["outcome"] != "gain":
        return False
    winner = [*baseline, *summary["winner"].split()]
    gains = [benchy(winner)["tokens_per_second"] / benchy(baseline)["tokens_per_second"] for _ in range(options.pairs)]
    print(
        f"  {summary['winner']} after {summary['runs']} runs: {summary['speedup']:.2f} times the throughput"
        f" ({summary['speedup_low']:.2f} to {summary['speedup_high']:.2f});"
        f" llama-benchy finds {statistics.median(gains):.2f} ({min(gains):.2f} to {max(gains):.2f})"
    )
    return min(gains) > 1


def main() -> int:
    parts = {part.__name__: part for part in (clients, tune)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--benchy", default="llama-benchy", help="its command")
    parser.add_argument("--programs", type=Path, help="the folder of llama-server; build 9222 by default")
    parser.add_argument("--model", default="tiny-words")
    parser.add_argument("--flags", default="-t 1", help="the server's")
    parser.add_argument("--prompt-words", type=int, default=40, help="of about 6 tokens each")
    parser.add_argument("--answer-tokens", type=int, default=96)
    parser.add_argument("--pairs", type=int, default=7)
    parser.add_argument("--budget", default="3m")
    parser.add_argument("--try", dest="tries", action="append", default=[], help="as for tune")
    options = parser.parse_args()
    programs = options.programs.absolute() if options.programs else assets.stock_llama() / "bin"
    server = [str(programs / "llama-server"), "-m", str(assets.synthetic_model(options.model))]
    server += ["-c", "4096", "--temp", "0", "--cache-ram", "0", *options.flags.split()]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        with book() as url:
            met = parts[options.part](options, server, functools.partial(by_benchy, options, url))
    print(f"  {verdict(not met, 0)}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
