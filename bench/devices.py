"""Holds splits over several CUDA devices, and graphs with several streams, to their targets on a real GPU."""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from bench.interleave import Variant, launched, recorded, report
from bench.switching import compare
from scripts import assets
from scripts.hosts import LlamaBuild, compile_host

TOKENS = 200
SCRIPT = f"p 512\nc 0\np 512\nd 20\nd {TOKENS}\n"


class Setup(NamedTuple):
    variables: dict[str, str]
    split_mode: int | None  # None for the graph that forks

    @property
    def phase(self) -> str:
        return "decode" if self.split_mode else "compute"


SETUPS = {
    **{
        f"{name}-{devices}": Setup({"GGML_CUDA_DEVICES": str(devices)}, mode)
        for name, mode in {"layer": 1, "tensor": 3}.items()
        for devices in (2, 4)
    },
    "streams": Setup({"GGML_CUDA_GRAPH_OPT": "1"}, None),
}
UNEVEN_SETUP = "tensor-2"


def judge(text: str, passed: bool) -> bool:
    print(f"  {text:84} {'ok' if passed else 'MISSED'}", flush=True)
    return passed


def command_of(setup: Setup, options: argparse.Namespace, *settings: str) -> list[str]:
    if setup.split_mode is None:
        return [str(compile_host("drive_forks", options.llama))]
    model = str(assets.synthetic_model(options.model))
    return [
        str(compile_host("drive_llama", options.llama)),
        model,
        "gpu_layers=99",
        f"split_mode={setup.split_mode}",
        *settings,
    ]


def last_answer(command: list[str], setup: Setup) -> tuple[int, str]:
    """The nanoseconds of the last tokens, and the hash of all results."""
    done = subprocess.run(
        command, input=SCRIPT, env=os.environ | setup.variables, capture_output=True, text=True, check=True
    )
    time_ns, digest = done.stdout.split()[-2:]
    return int(time_ns), digest


def call_ns(capture: Path, phase: str) -> dict[str, tuple[float, float]]:
    """For each op on each device, the time of its kernels in a call, and its share of all ops' time."""
    rows = [row for row in report(capture, "--phase", phase, "--backend", "CUDA")["rows"] if row["kind"] == "op"]
    all_ns = sum(row["self_ns"] for row in rows)
    return {f"{row['name']} {row['backend']}": (row["self_ns"] / row["calls"], row["self_ns"] / all_ns) for row in rows}


def ops_agree(sampled: Path, exact: Path, phase: str) -> bool:
    ours, passed = call_ns(sampled, phase), True
    for op, (exact_ns, op_share) in call_ns(exact, phase).items():
        if op_share > 0.02:
            error = ours.get(op, (0, 0))[0] / exact_ns - 1
            text = f"{op:36} {op_share:6.1%} {exact_ns / 1e3:7.1f} us by CUPTI: {error:+.1%}"
            passed &= judge(text, abs(error) <= 0.06)
    return passed


def truth(name: str, setup: Setup, options: argparse.Namespace) -> bool:
    sampled, exact = Path(f"{name}.opscope"), Path(f"{name}-exact.opscope")
    hashing = command_of(setup, options, "hash=1")
    digests = {last_answer(command, setup)[1] for command in (hashing, recorded(hashing, sampled))}
    digests.add(last_answer(recorded(hashing, exact, "--gpu", "exact"), setup)[1])
    passed = judge(
        f"the results' hashes without opscope, with it and with CUPTI: {digests}",
        len(digests) == 1 and digests != {"0"},
    )

    summary = report(exact)["summary"]
    share = 1 - summary["lost"].get("kernel_ns_without_op", 0) / summary["op_ns"]
    passed &= judge(
        f"kernel time with an op and a device: {share:.2%}; lost {summary['lost']}",
        share >= 0.99 and "splits_without_ops" not in summary["lost"],
    )

    own_ns, _ = last_answer(recorded(command_of(setup, options), sampled), setup)
    sql = f"SELECT sum(duration_ns) AS ns FROM critical_path WHERE step > (SELECT max(id) FROM steps) - {TOKENS}"
    path_ns = int(
        subprocess.check_output([recorded([], sampled)[0], "query", sampled, sql, "--format", "csv"]).split()[-1]
    )
    passed &= judge(
        f"the critical path against the program's clock: {path_ns / own_ns - 1:+.2%}", abs(path_ns / own_ns - 1) <= 0.02
    )

    return ops_agree(sampled, exact, setup.phase) and passed


def uneven(_name: str, setup: Setup, options: argparse.Namespace) -> bool:
    """Virtual devices wait for each other's kernels to leave the chip, and only CUPTI leaves that wait out of an op.

    With seven eighths of a split by tensor, the first device has the chip nearly to itself, as a real GPU would.
    """
    sampled, exact = Path("uneven.opscope"), Path("uneven-exact.opscope")
    for capture, flags in ((sampled, []), (exact, ["--gpu", "exact"])):
        last_answer(recorded(command_of(setup, options, "first_share=7"), capture, *flags), setup)
    return ops_agree(sampled, exact, setup.phase)


def cost(name: str, setup: Setup, options: argparse.Namespace) -> bool:
    with launched(
        Variant("", recorded(command_of(setup, options), Path(f"{name}-cost.opscope")), setup.variables)
    ) as driver:
        driver.ask("d", 1)
        driver.pin()

        def turn(_: int, hooked: bool) -> float:
            return driver.ask_at_once([f"h {hooked:d}", "c 0", "d 3", f"d {options.tokens}"])[-1]

        slowdown, turn_ns = compare(turn, options.seconds, warm_up_turns=8)
    return judge(f"slowdown: {slowdown}, at {turn_ns / options.tokens / 1e6:.2f} ms a token", slowdown.mean <= 0.01)


def main() -> int:
    checks = {"truth": truth, "uneven": uneven, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama", type=Path, required=True, help="a prefix or build folder of the newest, with CUDA")
    parser.add_argument("--setups", nargs="+", choices=SETUPS, default=list(SETUPS))
    parser.add_argument("--checks", nargs="+", choices=checks, default=list(checks))
    parser.add_argument("--model", default="1B")
    parser.add_argument("--seconds", type=float, default=20, help="for each cost")
    parser.add_argument("--tokens", type=int, default=24, help="in each turn")
    parser.add_argument("--keep", type=os.path.abspath, help="a folder for the captures")
    options = parser.parse_args()
    options.llama = LlamaBuild.at(options.llama.resolve())
    if options.checks == ["uneven"] and UNEVEN_SETUP not in options.setups:
        parser.error(f"the check uneven needs the set-up {UNEVEN_SETUP}")
    passed = True
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(options.keep or scratch):
        for name in options.setups:
            print(name)
            for check in options.checks:
                if check != "uneven" or name == UNEVEN_SETUP:
                    passed &= checks[check](name, SETUPS[name], options)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
