"""Whether attention's counted FLOPs follow its measured time, from a depth of 16 to one of 4096."""

import subprocess
import sys
import tempfile
from pathlib import Path

from bench.interleave import recorded, report, verdict
from scripts import assets
from scripts.hosts import LlamaBuild

DEPTHS = (16, 64, 256, 1024, 4096)
MOST_RATIO = 2.0


def main() -> int:
    """The argument is the prefix or build folder of a native build."""
    program = LlamaBuild.at(Path(sys.argv[1])).programs / "llama-bench"
    command = [str(program), "-m", str(assets.synthetic_model("135M")), "-p", "0", "-n", "16", "-r", "1", "-fa", "1"]
    with tempfile.TemporaryDirectory() as scratch:
        capture = Path(scratch) / "depths.opscope"
        depths = ["-t", "1", "-d", ",".join(map(str, DEPTHS))]
        subprocess.run(recorded([*command, *depths], capture), check=True, capture_output=True)
        rows = report(capture, "--compute", "--phase", "decode", "--name", "FLASH_ATTN_EXT")["compute"]
    rates = []
    for depth, row in zip(DEPTHS, sorted(rows, key=lambda row: row["context"]), strict=True):
        rates.append(row["median_gflops_per_second"])
        print(f"depth {depth:5}: {row['total_ns'] / row['calls'] / 1e3:8.1f} us a call, {rates[-1]:5.1f} GFLOP/s")
    ratio = max(rates) / min(rates)
    print(f"the highest rate is {ratio:.2f} times the lowest: {verdict(ratio, MOST_RATIO)}")
    return 0 if ratio <= MOST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
