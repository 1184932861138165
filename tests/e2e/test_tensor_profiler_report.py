"""Rebuilds a synthetic event file from the rows of tensor-profiler's own report, and expects that report back."""

import os
import re
from pathlib import Path

import pytest
from event_file import FUSION, Events

from support import opscope

SHARED = os.environ.get("OPSCOPE_SHARED")
pytestmark = pytest.mark.skipif(not SHARED, reason="OPSCOPE_SHARED does not name the folder with the original report")

DTYPE = r"(UINT8|UINT16|REAL32|UNKNOWN)"
NUMBER = r"([\d.]+)"
# The ops and bytes of each call, in the order in which they ran. The report gives only their rates.
WORK = [(11_059_200, 1_844_224), (5_760_002, 1_305_600), (4_608_002, 768_000), (1_920_002, 512_000)]
WORK += [(128_000, 256_000), (128_000, 384_000), (128_000, 384_000)]


def ns(ms):
    return round(float(ms) * 1e6)


def shares(total, count):
    return [total // count + (i < total % count) for i in range(count)]


class Original:
    def __init__(self):
        self.text = (Path(SHARED) / "reference/tensor-profiler-report.txt").read_text()
        self.summary = self.rows("Summary", "Kernel execution", r"(.+?) ([\d.]+) ms ")
        self.kernels = self.rows("avg_ms", "Library tasks", rf"(\S+) {DTYPE} (\d+) {NUMBER} {NUMBER}")
        self.tasks = self.rows("avg_us bytes", "JIT cache", rf"(\S+) {DTYPE} (\d+) {NUMBER} {NUMBER} (\d+)")
        self.jit = self.rows("bitcode_bytes", "Memory traffic", rf"(.+?) {DTYPE} (\d+) {NUMBER} {NUMBER} (\d+) ")
        self.cache = self.rows("JIT cache", "task", r"hits: (\d+) cache misses: (\d+) hit rate: (\S+)")
        self.memory = self.rows(
            "lazy pool", "Operation graph", r"(\D+) (\d\S*)(?: (\d+))?(?: logical)?(?: bytes)?(?: moved)? "
        )
        self.nodes = self.rows("parents", "kernel sequence", rf"(N\d+) (\S+) (0x\w+) {DTYPE} (\d+) {NUMBER} \[(\S*)\]")
        self.rates = self.rows("OP/byte", "OP rates", rf"(\S+) {DTYPE} (\w+) {NUMBER} {NUMBER} {NUMBER}")

    def between(self, start, end):
        return self.text.split(start + " ", 1)[1].split(end, 1)[0]

    def rows(self, start, end, pattern):
        return re.findall(pattern, self.between(start, end))

    def figure(self, name, place=1):
        return next(row[place] for row in self.summary + self.memory if row[0].endswith(name))


def kernel_ns(original, name, dtype, ms, work):
    """Within the rounding of its time, the nearest that also gives its rates."""
    _, _, _, gops, gb, _ = next(row for row in original.rates if row[:2] == (name, dtype))
    times = sorted(range(ns(ms) - 499, ns(ms) + 500), key=lambda time: abs(time - ns(ms)))
    return next((time for time in times if (f"{work[0] / time:.3f}", f"{work[1] / time:.3f}") == (gops, gb)), ns(ms))


def add_jit(events, rows):
    for name, dtype, calls, total_ms, _, code_bytes in rows:
        for time in shares(ns(total_ms), int(calls)):
            kind = "JIT_LOOKUP" if "LOOKUP" in name else "JIT_COMPILE"
            events.scope(kind, name, time, dtype, bytes=int(code_bytes) // int(calls))


def add_kernels(events, original):
    code_of = {row[0]: row for row in original.jit}
    start = events.now
    name, dtype, _, ms, _ = original.kernels[0]
    ran = [(None, name, hex(FUSION | 2), dtype, 1, ms, ""), *original.nodes[4:]]
    for (node, name, code, dtype, _, ms, _), work in zip(ran, WORK, strict=True):
        time = kernel_ns(original, name, dtype, ms, work)
        if node == "N9":
            add_jit(events, [code_of["tensor_op_00030003_4_5"]])
            events.now = start + ns(original.figure("kernel span")) - time
        number = node and 100 + int(node[1:])
        with events.kernel(name, time, dtype, node=number, operation=int(code, 16), ops=work[0], bytes=work[1]):
            inside = {"N7": "tensor_op_00030004_4_4", "N8": "tensor_op_00030003_5_4"}.get(node)
            add_jit(events, [code_of[inside]] if inside else [])


def synthesise(original):
    events = Events()
    start = events.now
    for node, _, _, dtype, runs, ms, parents in original.nodes:
        events.node(100 + int(node[1:]), dtype, *(100 + int(number) for number in re.findall(r"\d+", parents)))
        if runs == "1" and float(ms) == 0:
            events.add("NODE_END", id=100 + int(node[1:]))
    heap = [921_600, 1024]
    for name, dtype, calls, _, mean_us, total_bytes in original.tasks:
        times = [round(float(mean_us) * 1000)] * int(calls)
        # The means are rounded, and sum to 1 ns less than the report's total allows.
        times[0] += name == "mem_free"
        sizes = shares(int(total_bytes), int(calls))
        if name == "mem_alloc":
            sizes = heap + shares(int(total_bytes) - sum(heap), int(calls) - len(heap))
        work = None
        if name == "tensor_lazy_view_to" or (name, dtype) == ("tensor_lazy_op_dispatch", "UINT8"):
            times, work = [sum(times) - 1000 * (len(times) - 1)] + [1000] * (len(times) - 1), name
        for i, (time, size) in enumerate(zip(times, sizes, strict=True)):
            with events.around("LIB", name, time, dtype, bytes=size, operation=int(name == "mem_alloc" and i >= 2)):
                if i == 0 and work == "tensor_lazy_op_dispatch":
                    add_jit(events, original.jit[:5])
                if i == 0 and work == "tensor_lazy_view_to":
                    add_jit(events, [row for row in original.jit[5:] if "LOOKUP" in row[0]])
                    add_kernels(events, original)
    capacity, used = int(original.figure("committed bytes")), int(original.figure("high-water"))
    events.add("POOL_PLAN", ops=int(original.figure("planned bytes")))
    for left in reversed(range(int(original.figure("block allocations")))):
        events.add("POOL_ALLOC", bytes=capacity, ops=used - left * 1000)
    for kind, count in zip(("JIT_CACHE_HIT", "JIT_CACHE_MISS"), original.cache[0][:2], strict=True):
        for _ in range(int(count)):
            events.add(kind)
    for size in heap:
        events.add("HEAP_RELEASE", bytes=size)
    while len(events.rows) < int(re.search(r"(\d+) events", original.text)[1]) - 1:
        events.add("NODE_REQUEST", id=109)
    events.now = start + ns(original.figure("capture span"))
    events.add("POOL_SHUTDOWN", bytes=capacity)
    return events


def test_every_row_comes_out_to_its_last_digit():
    original = Original()
    text = opscope("report", synthesise(original).save(), "--all").stdout
    lines = [
        " ".join(re.sub(r"(?<=\d),(?=\d)| - ", lambda m: " " * (m[0] != ","), line).split()) + " "
        for line in text.splitlines()
    ]
    nodes = [(*row[:6], "NET", *filter(None, row[6].split(","))) for row in original.nodes]
    rates = [(*row[:3], row[5], *row[3:5]) for row in original.rates]
    tables = [original.summary, original.kernels, original.tasks, original.jit, original.cache, original.memory]
    assert [len(rows) for rows in (*tables, nodes, rates)] == [5, 6, 24, 10, 1, 11, 10, 6]
    for row in (row for rows in (*tables, nodes, rates) for row in rows):
        pattern = re.escape(" ".join(filter(None, row)) + " ").replace("NET", r"\S+")
        assert any(re.match(pattern, line) for line in lines), row

    flowing = " ".join(text.split())
    assert "349 events · 10 graph nodes" in flowing and "bitcode bytes" in flowing
    assert "F0:fused[BRIGHTNESS+LUT] -> " + original.between("each node):", " Algorithmic") in flowing
    assert "F0 fused[BRIGHTNESS+LUT] 0xf0000002 UINT8 1 3.805 3.805 N0 N2" in flowing
    assert "kernel work that was compilation 34.387" in flowing and "34.4 ms of the 45.3 ms" in flowing
