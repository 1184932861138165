"""Reports a large JSON of llama.cpp's cross-backend profiler, beside Python's json.load with a group-by."""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.interleave import OPSCOPE, report, verdict
from bench.scale import MEGABYTE, measure

BASELINE = """
import collections, json, sys
totals = collections.Counter()
for record in json.load(open(sys.argv[1]))["records"]:
    totals[record["name"], record["type"], record["backend_id"]] += record["duration_ns"]
json.dump(sum(totals.values()), open(sys.argv[2], "w"))
"""
LAYERS = 32
WIDTH = 4096
HEAD = """{
  "version": 3,
  "profiler": "ggml",
  "backends": [
    {"id": 0, "name": "CUDA0", "device": "synthetic", "device_type": 1},
    {"id": 1, "name": "CPU", "device": "CPU", "device_type": 0}
  ],
  "records": [
"""


def graph_at(depth: int) -> list[str]:
    """The records of one token of a llama, with `%d` for their start and duration."""

    def record(op: str, name: str, result: int, *sources: tuple[int, int], backend: int = 0) -> str:
        fields = {"type": 0, "name": op, "backend_id": backend, "split_id": 1 - backend}
        fields |= {"start_ns": "?", "duration_ns": "?", "bytes": 4 * result, "extra": None, "tensor_name": name}
        fields |= {"ne": [result, 1, 1, 1], "out_type": 0, "n_src": len(sources)}
        fields |= {"ne_src": [[a, b, 1, 1] for a, b in sources]}
        fields |= {"nb_src": [[4, 4 * a, 4 * a * b, 4 * a * b] for a, b in sources]}
        fields |= {"type_src": [0] * len(sources), "op_params": [0] * 16, "sub_op": -1}
        return "    " + json.dumps(fields).replace('"?"', "%d")

    row = (WIDTH, 1)
    records = []
    for layer in range(LAYERS):
        for name in ("Qcur", "Kcur", "Vcur", "attn_out", "ffn_gate", "ffn_up", "ffn_out"):
            records.append(record("MUL_MAT", f"{name}-{layer}", WIDTH, (WIDTH, WIDTH), row))
        for index, op in enumerate(("RMS_NORM", "MUL", "ROPE", "ROPE", "SET_ROWS", "SET_ROWS", "ADD", "MUL", "ADD")):
            records.append(record(op, f"node{index}-{layer}", WIDTH, row, row))
        records.append(record("FLASH_ATTN_EXT", f"fattn-{layer}", WIDTH, row, (128, depth), (128, depth), (depth, 1)))
    return [*records, record("GET_ROWS", "embd", WIDTH, (WIDTH, 32000), (1, 1), backend=1)]


def write_profile(path: Path, megabytes: int) -> None:
    """Synthetic. The KV cache grows in steps of 256 tokens, as llama.cpp's does."""
    chance = random.Random(1)
    now_ns = 10**12
    with path.open("w") as file:
        file.write(HEAD)
        token = 0
        while file.tell() < megabytes * MEGABYTE:
            if token % 256 == 0:
                graph = graph_at(token + 256)
            lines = []
            for line in graph:
                duration_ns = chance.randrange(1_000, 60_000)
                lines.append(line % (now_ns, duration_ns))
                now_ns += duration_ns
            file.write((",\n" if token else "") + ",\n".join(lines))
            token += 1
        file.write("\n  ]\n}\n")


def main() -> int:
    ours = {}
    with tempfile.TemporaryDirectory() as scratch:
        profile, total = Path(scratch) / "profile.json", Path(scratch) / "total"
        for megabytes in (50, 500):
            write_profile(profile, megabytes)
            subprocess.run(["sync", profile], check=True)
            ours[megabytes] = min(measure([str(OPSCOPE), "report", str(profile)]) for _ in range(3))
        python = measure([sys.executable, "-c", BASELINE, str(profile), str(total)])
        if report(profile)["summary"]["op_ns"] != json.loads(total.read_text()):
            raise RuntimeError("the totals differ")

    for name, (seconds, peak_bytes) in {
        "opscope, 50 MB": ours[50],
        "opscope, 500 MB": ours[500],
        "Python, 500 MB": python,
    }.items():
        print(f"{name:20} {seconds:7.2f} s {peak_bytes / MEGABYTE:7.0f} MB")
    lines = [
        ("share of Python's time", ours[500][0] / python[0], 0.1),
        ("share of Python's memory", ours[500][1] / python[1], 0.2),
        ("times as long for ten times as much", ours[500][0] / ours[50][0], 12),
    ]
    for name, value, limit in lines:
        print(f"{name:40} {value:7.3f}  at most {limit:<4} {verdict(value, limit)}")
    return 0 if all(value <= limit for _, value, limit in lines) else 1


if __name__ == "__main__":
    sys.exit(main())
