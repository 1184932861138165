"""The same files as people really save them, and input past the limits."""

import gzip
import json
import re
from pathlib import Path

import pytest

from support import FIXTURES, execute, opscope, report

IMPORTS = FIXTURES / "import"
FILES = sorted(set(IMPORTS.iterdir()) - {IMPORTS / "README.md"})


def prefixed(prefix, suffix=""):
    return lambda text: "".join(prefix + line + suffix + "\n" for line in text.split("\n")[:-1]).encode()


FORMS = {
    "crlf with a bom": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16 in gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "utf-16be": lambda text: text.encode("utf-16-be"),
    "zstd": lambda text: execute(["zstd"], stdin=text.encode()).stdout,
    "colours": prefixed("\x1b[1;32m", "\x1b[0m"),
    "logcat": prefixed("03-14 09:26:53.589  4321  4330 I llama-android: "),
    "logcat brief": prefixed("D/ggml    ( 4321): "),
    "ci and llama.cpp": prefixed("2026-03-14T09:26:53.5897932Z 0.03.533.161 I "),
    "bracketed time": prefixed("[2026-03-14 09:26:53,589] "),
    "title and fence": lambda text: f"My results, take 2\n\n```text\n{text}```\n".encode(),
}


def essence(path):
    result = report(path)
    return result["summary"], result["rows"], result["phases"], [finding["id"] for finding in result["findings"]]


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_any_form_reads_like_the_clean_file(path):
    expected = essence(path)
    text = path.read_bytes().decode()
    forms = dict(FORMS)
    if path.suffix not in (".json", ".jsonl"):
        forms["decimal commas"] = lambda text: re.sub(r"(?<=\d)\.(?=\d)", ",", text).encode()
    if path.name in ("opencl.csv", "bench.csv"):
        forms["semicolons"] = lambda text: re.sub(r"(?<=\d)\.(?=\d)", ",", re.sub(r",(?! Q4)", ";", text)).encode()
    if path.name == "bench.csv":
        forms["thousands"] = lambda text: text.replace("4096", "4,096").replace('"512"', "512.0").encode()
    for name, save in forms.items():
        Path("saved").write_bytes(save(text))
        assert essence("saved") == expected, name


@pytest.mark.parametrize(
    "name, cut_after, op_ns",
    [
        ("vulkan.log", "ADD: 4 x 2.5 us = 10 us\n", 10_000),
        ("vulkan.log", "1 x 40 us = 4", 10_000),
        ("opencl.csv", "kernel_rms_norm_mul,0.006", 255_000),
        ("opencl.csv", "0x0x0,4096x1", 255_000),
        ("hexagon.log", "4:256 : usec 4", 33_000),
        ("adreno.log", "timing detail ms=20", 900_250_000),
        ("profiler.txt", "[4096]\n", 120_500_000),
        ("profiler.json", '"tensor_name": "act', 20_000),
        ("kineto.json", '"name": "aten::add', 50_002),
        ("bench.jsonl", '"n_gen": 12', None),
        ("bench.csv", '"32.2', None),
        ("stacks.folded", "main;solve;sol", None),
    ],
)
def test_a_cut_file_gives_what_it_holds(name, cut_after, op_ns):
    text = (IMPORTS / name).read_text()
    Path("cut").write_text(text[: text.index(cut_after) + len(cut_after)])
    result = report("cut")
    assert not result["summary"]["complete"] and result["summary"]["op_ns"] == op_ns and result["rows"]


def test_a_cut_archive_gives_what_it_holds():
    events = [{"ph": "X", "name": "op", "ts": 7919 * i, "dur": 1} for i in range(20_000)]
    packed = gzip.compress(json.dumps(events).encode())
    Path("cut.gz").write_bytes(packed[: len(packed) // 2])
    result = report("cut.gz")
    assert not result["summary"]["complete"] and 5_000 < result["summary"]["op_count"] < 15_000


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: b'[{"ph": "X", "args": ' + b"[" * 100_000, "deeper than the limit of 64"),
        (lambda: b"x" * (17 << 20), "line is longer than the limit of 16 MiB"),
        (lambda: b'[{"ph": "X", "name": "' + b"x" * (17 << 20), "record is longer than the limit of 16 MiB"),
        (lambda: gzip.compress(b'[{"ph": "M"},') + gzip.compress(b" " * (1 << 20)) * 1000, "500 times its size"),
        (lambda: b"a;" * 5000 + b"b 1\n", "deeper than the limit of 4096 frames"),
        (lambda: b'[{"ph": "X", "name": "a", "ts": 1,5, "dur": 2,5}]', "decimal comma JSON does not allow"),
        (lambda: b"\x1f\x8b\x08\x00 not really", "compressed"),
        (lambda: b"Dear all; it took 5\nminutes.\nRegards\nMe\n", "nor a profile"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(make, words):
    Path("file").write_bytes(make())
    done = opscope("report", "file", check=False)
    assert done.returncode == 2 and words in done.stderr
