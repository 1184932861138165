"""The reader of tensor-profiler's event file, and the report on it. Every file here is synthetic."""

import csv
import random
from collections import Counter
from pathlib import Path

import pytest
from event_file import FUSION, HEADER, Events

from support import by_name, opscope, report

MS = 1_000_000


def pipeline():
    """scale and clamp are fused; blur runs three times and compiles in its first."""
    events = Events()
    events.node(1, "REAL32")
    for node in (2, 3, 4):
        events.node(node, "REAL32", node - 1)
    events.scope("LIB", "mem_alloc", 1000, bytes=700)
    events.scope("LIB", "mem_alloc", 3000, bytes=5000, operation=1)
    events.add("POOL_PLAN", ops=800_000)
    events.add("POOL_ALLOC", bytes=1_000_000, ops=600_000)
    with events.around("LIB", "evaluate", 40 * MS, "REAL32"):
        events.scope("JIT_COMPILE", "fused_code", 5 * MS, "REAL32", bytes=111)
        with events.kernel("fused[SCALE+CLAMP]", 2 * MS, "REAL32", operation=FUSION | 2, bytes=4 * MS, ops=6 * MS):
            pass
        for ns in (21 * MS, MS, 2 * MS):
            with events.kernel("blur", ns, "REAL32", node=4, operation=0x30001, bytes=MS, ops=4 * MS):
                events.add("JIT_CACHE_MISS" if ns > 2 * MS else "JIT_CACHE_HIT")
                if ns > 2 * MS:
                    events.scope("JIT_MATERIALIZE", "blur_code", 20 * MS, "REAL32", bytes=222)
        events.scope("LIB", "mem_copy", 500, bytes=96)
    events.add("HEAP_RELEASE", bytes=700)
    events.add("SOMETHING_NEW")
    events.add("POOL_SHUTDOWN", bytes=1_000_000)
    return events


def cells(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def test_compilation_fusion_and_self_time_are_worked_out():
    events = pipeline()
    result = report(events.save(), "--all")
    assert (result["summary"]["event_count"], result["summary"]["node_count"]) == (len(events.rows), 4)
    assert dict(cells(result["work"], "id", "total_ns")) == {
        "capture_span": 40 * MS + 4000,
        "kernel_span": 26 * MS,
        "kernel_work": 26 * MS,
        "compile_in_kernels": 20 * MS,
        "net_kernel_work": 6 * MS,
        "library_work": 40 * MS + 4500,
        "library_self": 9 * MS + 4000,
        "jit_work": 25 * MS,
    }
    blur = by_name(result["kernels"])["blur"]
    assert (blur["net_ns"], blur["cold_mean_ns"], blur["warm_mean_ns"]) == (4 * MS, 21 * MS, 1.5 * MS)
    assert cells(result["throughput"], "operation_class", "gops_per_second", "net_gops_per_second") == [
        ("float", 0.5, 3),
        ("float", 3, 3),
    ]
    assert cells(result["nodes"], "id", "op", "runs", "parents", "fused_into") == [
        ("N0", "ALLOC", 0, "", None),
        ("N1", "ALLOC", 0, "N0", "F0"),
        ("N2", "ALLOC", 0, "N1", "F0"),
        ("F0", "fused[SCALE+CLAMP]", 1, "N0", None),
        ("N3", "blur", 3, "N2", None),
    ]
    rows = by_name(result["rows"])
    assert cells([rows["blur"], rows["SCALE+CLAMP"]], "total_ns", "self_ns") == [(24 * MS, 4 * MS), (2 * MS, 2 * MS)]
    assert rows["(compiling)"]["total_ns"] == 5 * MS
    memory = {row["id"]: row for row in result["memory_traffic"]}
    assert (memory["pool_utilization"]["share"], memory["plan_realization"]["share"]) == (0.6, 0.75)
    assert cells([memory["heap_allocations"], memory["copies"]], "count", "bytes") == [(1, 700), (1, 96)]
    assert [finding["id"] for finding in result["findings"]] == ["compile-in-kernel", "pool-unused"]


def test_side_files_have_the_originals_names_and_columns():
    opscope("report", pipeline().save(), "--roofline", "--flame", "--roof", "CPU:memory=10", "--roof", "CPU:f32=50")
    with open("events.csv.roofline.csv", newline="") as file:
        header, blur, _ = (",".join(row[:10]) for row in csv.reader(file))
    assert header == (
        "kernel,dtype,operation_class,count,time_ns,bytes,ops,operational_intensity,gops_per_second,gb_per_second"
    )
    assert blur == "blur,REAL32,float,3,24000000,3000000,12000000,4,0.5,0.125"
    assert (
        Path("events.csv.flame.folded").read_text()
        == "tensor;kernels;blur 24000\ntensor;kernels;fused[SCALE+CLAMP] 2000\n"
    )
    assert "7.5% of the memory roof" in Path("events.csv.roofline.svg").read_text()


@pytest.mark.parametrize(
    "flag, titles",
    [
        ("--time", {"Kernel execution", "Library tasks"}),
        ("--jit", {"JIT"}),
        ("--memory", {"Memory traffic and pool"}),
        ("--graph", {"Operation graph"}),
        ("--compute", {"Algorithmic throughput and tensor traffic"}),
    ],
)
def test_sections_follow_their_flags(flag, titles):
    every = {"Kernel execution", "Library tasks", "JIT", "Memory traffic and pool", "Operation graph"}
    lines = set(opscope("report", pipeline().save(), flag).stdout.splitlines())
    assert lines & (every | {"Algorithmic throughput and tensor traffic"}) == titles and "Summary" in lines
    assert [path.name for path in Path().iterdir()] == ["events.csv"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: ("A title\n\n" + text.replace(",", ";") + ";;;;;;;;;;\n").encode(),
        lambda text: "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines()).encode(),
        lambda text: "".join(",".join(line.split(",")[::-1]) + "\n" for line in text.splitlines()).encode(),
    ],
)
def test_it_reads_as_people_save_it(saved):
    expected = report(pipeline().save(), "--time", "--graph", "--jit")
    Path("events.csv").write_bytes(saved(pipeline().text()))
    assert report("events.csv", "--time", "--graph", "--jit") == expected


def test_damage_is_counted_or_refused_with_its_cause():
    text = pipeline().text()
    Path("cut.csv").write_text(text[: text.index("KERNEL_END") + 14])
    summary = report("cut.csv")["summary"]
    assert not summary["complete"] and summary["misuse"] == {"begins_without_an_end": 2}
    Path("rounded.csv").write_text(HEADER + "\n8.64E+13,1,1,LIB_BEGIN,0,0,0,0,0,0,f\n")
    refusal = opscope("report", "rounded.csv", check=False)
    assert refusal.returncode == 2 and "line 2" in refusal.stderr and "spreadsheet" in refusal.stderr


@pytest.mark.parametrize("seed", range(3))
def test_inclusive_and_self_times_of_random_nestings_in_any_order(seed):
    chance, events = random.Random(seed), Events()
    calls, total, own = Counter(), Counter(), Counter()

    def add(ns):
        name = chance.choice("abc")
        calls[name] += 1
        total[name] += ns
        own[name] += ns
        with events.around("LIB", name, ns):
            for _ in range(chance.randrange(4) if ns > 100 else 0):
                events.now += 1
                inner_ns = add(chance.randrange(1, ns // 4))
                own[name] -= inner_ns
        return ns

    # The original stops at 65,536 events.
    while len(events.rows) < (70_000 if seed == 0 else 500):
        events.thread = chance.randrange(4)
        events.now += 1
        add(chance.randrange(1, MS))
    chance.shuffle(events.rows)
    result = report(events.save(), "--time")
    assert {name: row for name, *row in cells(result["tasks"], "name", "calls", "total_ns", "self_ns")} == {
        name: [calls[name], total[name], own[name]] for name in calls
    }
    assert result["summary"]["misuse"] == {}


@pytest.mark.parametrize("seed", range(8))
def test_nonsense_gives_a_report(seed):
    chance, events = random.Random(seed), pipeline()
    columns = list(zip(*events.rows, strict=True))
    for _ in range(600):
        row = list(chance.choice(events.rows))
        for place in chance.sample([0, 2, 4, 5, 6, 8, 9], 2):
            row[place] = chance.choice([chance.choice(columns[place]), chance.randrange(5), 2**64 - 1])
        events.rows.append(tuple(row))
    result = report(events.save(), "--all")
    assert result["summary"]["event_count"] == len(events.rows)
    assert all(0 <= row["self_ns"] <= row["total_ns"] for row in result["tasks"] if row["total_ns"] is not None)
