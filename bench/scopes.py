"""What an empty scope of the C API costs, beside two calls of clock_gettime and two bare reads of the counter."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from bench.interleave import recorded, report, verdict
from scripts import assets

ROUNDS = 21
SCOPES_PER_ROUND = 200_000
RECORDING_LIMIT_NS = 25
IDLE_LIMIT_NS = 1


def measure(command: list[str]) -> dict[str, tuple[float, float]]:
    """For each kind, the median CPU time of one, and its mean wall time."""
    samples = defaultdict(list)
    for line in subprocess.check_output(command, text=True).splitlines():
        kind, cpu_ns, wall_ns = line.split()
        samples[kind].append((float(cpu_ns), float(wall_ns)))
    return {
        kind: (statistics.median(cpu for cpu, _ in pairs), statistics.mean(wall for _, wall in pairs))
        for kind, pairs in samples.items()
    }


def main() -> int:
    met = True
    print(
        f"{'ns':22} {'scope':>7} {'wall':>7} {'kernel':>7} {'clock pair':>11} {'counter pair':>13}  scope / clock pair"
    )
    with tempfile.TemporaryDirectory() as scratch:
        program, capture = str(Path(scratch) / "scopes"), Path(scratch) / "run.opscope"
        source = [f"-I{assets.REPOSITORY / 'include'}", str(assets.REPOSITORY / "bench" / "scopes.c")]
        subprocess.run(["cc", "-O2", "-pthread", *source, "-o", program], check=True)
        for recording in (False, True):
            for threads in sorted({1, len(os.sched_getaffinity(0))}):
                command = [program, str(threads), str(ROUNDS)]
                times = measure(recorded(command, capture) if recording else command)
                if recording and report(capture)["tasks"][0]["calls"] != threads * ROUNDS * SCOPES_PER_ROUND:
                    raise RuntimeError("scopes were lost")
                scope_ns, wall_ns = times["scope"]
                limit_ns = RECORDING_LIMIT_NS if recording else IDLE_LIMIT_NS
                met = met and scope_ns <= limit_ns
                label = f"{'recording' if recording else 'no recorder'}, {threads} thread{'s' * (threads > 1)}"
                print(
                    f"{label:22} {scope_ns:7.2f} {wall_ns:7.2f} {times['kernel'][0]:7.2f} "
                    f"{times['clock_pair'][0]:11.2f} {times['counter_pair'][0]:13.2f}  "
                    f"{scope_ns / times['clock_pair'][0]:.3f}  at most {limit_ns} ns: {verdict(scope_ns, limit_ns)}"
                )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
