"""Exports, read back by opscope and by readers that share no code with it."""

import ctypes
import json
import sqlite3
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as schema

from support import FIXTURES, LLAMA_BUILDS, driver, llama, opscope, query, record, report

CAPTURES = ["cpu-moe", "cuda-sampled", "cuda-exact", "cuda-cpu-moe", "lazy-image"]
TIMELINES = [FIXTURES / f"{name}.opscope" for name in CAPTURES] + [FIXTURES / "import" / "profiler.json"]
ODD_NAME = b'=1+2 "q" \\ ; \n\xff'


def export(path, form, *flags):
    opscope("export", path, "--to", form, "-o", form, *flags)
    return Path(form)


def totals(path, *flags, kinds=("op", "copy")):
    rows = report(path, *flags)["rows"]
    return {(row["name"], row["backend"]): (row["calls"], row["total_ns"]) for row in rows if row["kind"] in kinds}


def assert_close(actual, expected, tolerance_ns=1):
    assert actual.keys() == expected.keys()
    for key, (calls, total_ns) in expected.items():
        assert actual[key] == (calls, pytest.approx(total_ns, abs=tolerance_ns)), key


@pytest.mark.parametrize("path", TIMELINES, ids=lambda path: path.stem)
def test_reading_an_export_back_keeps_counts_and_times(path):
    expected = totals(path)
    for form in ("chrome", "ggml-json"):
        json.loads(export(path, form).read_text())
        assert_close(totals(form), expected)
    assert_close(totals(export(path, "ggml-text")), expected, tolerance_ns=5_000)
    kernels = ("--by", "kernel")
    assert_close(totals("chrome", *kernels, kinds=["kernel"]), totals(path, *kernels, kinds=["kernel"]))

    database = sqlite3.connect(export(path, "sqlite"))
    sums = """SELECT name, backend, round(sum(calls)), sum(total_ns) FROM ops GROUP BY 1, 2
              UNION SELECT name, backend, sum(calls), sum(duration_ns) FROM copies GROUP BY 1, 2"""
    assert_close({(name, backend): (calls, ns) for name, backend, calls, ns in database.execute(sums)}, expected)
    assert database.execute("PRAGMA foreign_key_check").fetchall() == []


def test_folded_stacks_keep_each_ops_time():
    path = FIXTURES / "cpu-moe.opscope"
    leaves = {row["name"]: row["self_ns"] for row in report(export(path, "folded"), "--weight", "1ns")["rows"]}
    for (name, _), (_, total_ns) in totals(path).items():
        assert leaves[name] == total_ns


def test_an_exports_graphs_keep_their_tokens():
    path = FIXTURES / "cuda-cpu-moe.opscope"
    decode = next(phase for phase in report(path)["phases"] if phase["name"] == "decode")
    for form in ("chrome", "ggml-json"):
        (again,) = report(export(path, form, "--phase", "decode"), "--phase", "decode")["phases"]
        assert (again["graphs"], again["tokens"]) == (decode["graphs"], decode["tokens"])


def perfetto_slices(path):
    """By the published schema. Fails on unknown fields, undeclared tracks and slices that do not nest."""
    trace = schema.Trace.FromString(path.read_bytes())
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == path.stat().st_size
    names, categories, tracks, latest_ns = {}, {}, {}, {}
    stacks, slices, flows, counted = defaultdict(list), [], defaultdict(list), set()
    for packet in trace.packet:
        names |= {item.iid: item.name for item in packet.interned_data.event_names}
        categories |= {item.iid: item.name for item in packet.interned_data.event_categories}
        if packet.HasField("track_descriptor"):
            tracks[packet.track_descriptor.uuid] = packet.track_descriptor
        if not packet.HasField("track_event"):
            continue
        event, track = packet.track_event, tracks[packet.track_event.track_uuid]
        assert packet.timestamp >= latest_ns.get(track.uuid, 0) and track.parent_uuid in tracks
        latest_ns[track.uuid] = packet.timestamp
        if event.type == event.TYPE_SLICE_BEGIN:
            stacks[track.uuid].append((names[event.name_iid], categories[event.category_iids[0]], packet.timestamp))
            for flow in [*event.flow_ids, *event.terminating_flow_ids]:
                flows[flow].append(stacks[track.uuid][-1][1])
        elif event.type == event.TYPE_SLICE_END:
            name, category, start_ns = stacks[track.uuid].pop()
            slices.append((name, category, packet.timestamp - start_ns))
        else:
            assert track.HasField("counter")
            counted.add(track.name)
    assert not any(stacks.values())
    return slices, flows, counted


@pytest.mark.parametrize(
    "name", ["cuda-exact.opscope", "lazy-image.opscope", "import/profiler.json", "import/kineto.json"]
)
def test_perfettos_schema_reads_equal_totals(name):
    slices, flows, counted = perfetto_slices(export(FIXTURES / name, "perfetto"))
    expected = Counter()
    for row in report(FIXTURES / name)["rows"]:
        expected[row["name"]] += row["total_ns"] + row["cold_ns"] if row["kind"] != "other" else 0
    actual = Counter()
    for op, category, duration_ns in slices:
        actual[op] += duration_ns if category.endswith(("op", "copy")) else 0
    assert +actual == +expected
    if name in ("cuda-exact.opscope", "import/kineto.json"):
        assert flows and all(sorted(ends) == ["opscope.kernel", "opscope.task"] for ends in flows.values())
        assert counted & {"memory CUDA0", "bytes on GPU0"}


def test_overlapping_spans_get_lanes_of_their_own():
    events = [{"ph": "X", "name": "op", "ts": i, "dur": 20} for i in range(50)]
    Path("overlap.json").write_text(json.dumps(events))
    slices, _, _ = perfetto_slices(export("overlap.json", "perfetto"))
    assert [ns for name, _, ns in slices if name == "op"] == [20_000] * 50


@pytest.mark.parametrize("build", LLAMA_BUILDS)
def test_an_op_lists_ids_are_those_of_the_recorded_ggml(build):
    record(driver(build=build), stdin="d 2\n")
    lines = [line.split() for line in export("run.opscope", "ops").read_text().splitlines()]
    ggml = ctypes.CDLL(str(next(llama(build).libraries.glob("libggml-base.so*"))))
    ggml.ggml_op_name.restype = ctypes.c_char_p
    listed = {ggml.ggml_op_name(int(line[0])).decode() for line in lines}
    recorded = {op for name, _ in totals("run.opscope", kinds=["op"]) for op in name.split("+")}
    assert listed - {"UNARY", "GLU"} == recorded - {"SILU", "SWIGLU"} and listed & {"UNARY", "GLU"}
    assert all(len(line) == 25 + 9 * int(line[23]) for line in lines)
    assert len({tuple(line[:-1]) for line in lines}) == len(lines)
    if build == "9222":
        assert export("run.opscope", "ops", "--ggml", "0.12.0").read_text().splitlines() == list(map(" ".join, lines))


def test_an_op_lists_row_numbers_have_no_gaps():
    """A router's choice of experts is a view with gaps, which test-backend-ops would leave uninitialised."""
    lines = [
        list(map(int, line.split()[:-1]))
        for line in export(FIXTURES / "cpu-moe.opscope", "ops").read_text().splitlines()
    ]
    indices = [line[-8:] for line in lines if line[0] == 40 and line[-7] > 1]
    assert indices and all(index[5] == 4 * index[0] for index in indices)


def test_an_op_list_has_no_op_with_a_source_left_out():
    profile = json.loads((FIXTURES / "import" / "profiler.json").read_text())
    product = next(record for record in profile["records"] if record["name"] == "MUL_MAT")
    keys = ("ne_src", "nb_src", "type_src")
    short = product | {key: product[key][:1] for key in keys} | {"tensor_name": "short"}
    # As in attention with a list of rows and no sinks.
    none = {"ne_src": [0] * 4, "nb_src": [0] * 4, "type_src": -1}
    gapped = product | {key: [*product[key][:2], none[key], product[key][1]] for key in keys}
    gapped |= {"tensor_name": "gapped", "ne": [7, 7, 1, 1]}
    fp8 = product | {"type_src": [43, *product["type_src"][1:]], "tensor_name": "fp8"}
    Path("p.json").write_text(json.dumps(profile | {"records": [short, gapped, fp8]}))
    assert [line.split()[-1] for line in export("p.json", "ops").read_text().splitlines()] == ["fp8"]
    assert any("f8_e4m3[" in row["name"] for row in report("p.json", "--by", "shape")["rows"])


def test_odd_names_stay_text_in_every_writer():
    text = (FIXTURES / "import" / "profiler.json").read_bytes()
    escaped = ODD_NAME.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
    Path("odd.json").write_bytes(text.replace(b"ffn_up-0", escaped).replace(b"GET_ROWS", escaped))
    name = ODD_NAME.decode(errors="replace")
    assert name in {event["name"] for event in json.loads(export("odd.json", "chrome").read_text())["traceEvents"]}
    assert json.loads(export("odd.json", "ggml-json").read_text())["records"][0]["tensor_name"] == name
    assert name in {op for op, _, _ in perfetto_slices(export("odd.json", "perfetto"))[0]}
    assert sqlite3.connect(export("odd.json", "sqlite")).execute(
        "SELECT count(*) FROM ops WHERE name = ?", [name]
    ).fetchone() == (3,)
    for form in ("folded", "ggml-text", "ggml-summary"):
        again = report(export("odd.json", form))
        assert again["summary"]["lost"] == {} and sum(row["name"].startswith("=1+2") for row in again["rows"]) == 1
    assert all(
        len(line.split()) == 25 + 9 * int(line.split()[23])
        for line in export("odd.json", "ops").read_text().splitlines()
    )
    assert "\n\"'=1+2" in opscope("query", "odd.json", "SELECT DISTINCT name FROM ops", "--format", "csv").stdout


def test_an_export_never_replaces_its_input_or_an_unnamed_file():
    Path("run.json").write_bytes(original := (FIXTURES / "import" / "chrome.json").read_bytes())
    assert opscope("export", "run.json", "--to", "chrome", "-o", "./run.json", check=False).returncode == 2
    assert "run.pftrace" in opscope("export", "run.json", "--to", "perfetto").stderr
    assert "run-2.pftrace" in opscope("export", "run.json", "--to", "perfetto").stderr
    assert "No space" in opscope("export", "run.json", "--to", "chrome", "-o", "/dev/full", check=False).stderr
    assert Path("run.json").read_bytes() == original


def test_query_asks_any_file_or_a_saved_database():
    sql = "SELECT layer, sum(total_ns) AS total_ns FROM ops WHERE layer IS NOT NULL GROUP BY 1"
    expected = [{"layer": 0, "total_ns": 255_000}, {"layer": 1, "total_ns": 1_009_125}]
    path = FIXTURES / "import" / "opencl.csv"
    assert query(path, sql) == expected == query(export(path, "sqlite"), sql)
    assert opscope("query", path, sql).stdout.split() == ["layer", "total_ns", "0", "255", "µs", "1", "1.01", "ms"]


@pytest.mark.parametrize(
    "sql, words",
    [
        ("SELECT nope FROM ops", "no such column"),
        ("DELETE FROM runs", "only read"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("ATTACH 'other' AS other", "not authorized"),
    ],
)
def test_a_query_only_reads(sql, words):
    done = opscope("query", FIXTURES / "import" / "opencl.csv", sql, check=False)
    assert done.returncode == 2 and words in done.stderr and not list(Path().iterdir())


def test_the_manuals_queries_run_and_its_schema_is_whole():
    manual = (FIXTURES.parent.parent / "docs" / "query.md").read_text()
    database = export(FIXTURES / "cuda-exact.opscope", "sqlite")
    examples = [block.split("```")[0] for block in manual.split("```sql\n")[1:]]
    assert len(examples) >= 4 and all(query(database, sql) for sql in examples)
    columns = "SELECT t.name AS t, c.name AS c FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    for row in query(database, columns):
        line = next(line for line in manual.splitlines() if line.startswith(f"| `{row['t']}` |"))
        assert f"`{row['c']}`" in line, row


def test_a_query_gives_exact_numbers_and_the_schemas_version(llama_capture):
    assert opscope("query", llama_capture, "SELECT 35483648.25 AS x", "--format", "csv").stdout == "x\n35483648.25\n"
    assert opscope("query", llama_capture, "PRAGMA user_version", "--format", "csv").stdout.split()[1] == "1"
