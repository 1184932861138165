"""Captures of one real GPU as several virtual devices, and of a graph that forks streams on it."""

import re
from collections import Counter

import pytest
from pages import make_page
from test_export import export, perfetto_slices

from scripts.gguf_models import SHAPES
from support import FIXTURES, by_name, opscope, query, report

MODEL, TOKENS = SHAPES["1B"], 220
LAYERS, TENSOR, STREAMS = (FIXTURES / f"cuda-{name}.opscope" for name in ("layers-4", "tensor-2", "streams"))


def calls_by_device(result, op):
    return {row["backend"]: row["calls"] for row in result["rows"] if row["name"] == op}


@pytest.mark.parametrize(("name", "devices"), [("2", 2), ("4", 4), ("2-exact", 2)])
def test_each_device_of_a_tensor_split_runs_every_layer_and_two_all_reduces_in_each(name, devices):
    """The exact capture is long enough to be read in two pieces, whose kernels must still find their own ops."""
    result = report(FIXTURES / f"cuda-tensor-{name}.opscope", "--phase", "decode", "--devices")
    each = {f"CUDA{device}": MODEL.layers * TOKENS for device in range(devices)}
    assert calls_by_device(result, "FLASH_ATTN_EXT") == each and result["summary"]["lost"] == {}
    assert calls_by_device(result, "ALL_REDUCE") == {device: 2 * calls for device, calls in each.items()}
    assert {row["bytes"] / row["calls"] for row in result["transfers"]} == {4 * MODEL.width}


def test_a_split_by_layer_gives_each_layer_to_one_device_and_copies_between_neighbours():
    result = report(LAYERS, "--phase", "decode", "--devices")
    calls = calls_by_device(result, "FLASH_ATTN_EXT")
    assert len(calls) == 4 and sum(calls.values()) == MODEL.layers * TOKENS
    links = {(row["source"], row["backend"]): row["bytes"] for row in result["transfers"]}
    assert links == {(f"CUDA{i}", f"CUDA{i + 1}"): 4 * MODEL.width * TOKENS for i in range(3)}


def test_prompts_of_one_micro_batch_leave_bubbles_in_a_pipeline():
    findings = {it["id"]: it["text"] for it in report(FIXTURES / "cuda-layers-2-prompts.opscope")["findings"]}
    assert "on average 1.0 of the 2 work at once" in findings["pipeline-bubbles"]


def test_the_one_capture_of_each_part_of_a_tensor_split_is_no_finding():
    steps = query(TENSOR, "SELECT start_ns FROM steps WHERE phase = 'decode'")
    result = report(TENSOR, "--phase", "decode", "--until", f"{steps[40]['start_ns']}ns")
    assert "cuda-graphs-recaptured" not in {finding["id"] for finding in result["findings"]}


def test_every_all_reduce_takes_time_and_every_copy_has_its_devices():
    """In one of the samples, building clones held the launches up."""
    sql = "SELECT avg(duration_ns = 0) AS share FROM ops WHERE name = 'ALL_REDUCE' GROUP BY step"
    assert max(row["share"] for row in query(TENSOR, sql)) < 0.05
    assert {row["backend"] for row in query(TENSOR, "SELECT backend FROM copies")} == {"CPU", "Meta(CUDA0,CUDA1)"}


def test_the_graph_of_a_tensor_split_has_the_times_of_all_devices():
    result = report(TENSOR, "--phase", "decode", "--graph", "--top", 0)
    ops_ns = sum(row["total_ns"] for row in result["rows"] if row["kind"] == "op" and row["name"] != "ALL_REDUCE")
    assert sum(row["total_ns"] or 0 for row in result["graph"]) == pytest.approx(ops_ns, rel=0.01)


def test_like_devices_are_counted_in_the_heading():
    assert "4 × NVIDIA H200 (virtual), 2 threads" in opscope("report", LAYERS).stdout


def test_the_fallback_all_reduce_of_four_devices_is_the_finding():
    assert report(FIXTURES / "cuda-tensor-4.opscope", "--phase", "decode")["findings"][0]["id"] == "transfer-bound"


@pytest.mark.parametrize("capture", [LAYERS, TENSOR, STREAMS], ids=lambda path: path.stem)
def test_the_critical_path_adds_up_to_each_step(capture):
    sql = "SELECT sum(p.duration_ns) - s.duration_ns AS rest FROM critical_path p JOIN steps s ON s.id = step"
    rests = [row["rest"] for row in query(capture, sql + " GROUP BY step")]
    assert len(rests) >= TOKENS and max(map(abs, rests)) < 3000


@pytest.mark.parametrize("capture", [LAYERS, STREAMS], ids=lambda path: path.stem)
def test_each_table_can_be_queried_alone(capture):
    tables = [row["name"] for row in query(capture, "SELECT name FROM sqlite_schema WHERE type = 'table'")]
    whole = export(capture, "sqlite")
    assert "device_waits" in tables
    for table in tables:
        sql = f"SELECT count(*) FROM {table}"
        assert query(capture, sql) == query(whole, sql), table


def test_streams_overlap_and_the_device_has_one_busy_time():
    result = report(STREAMS, "--devices", "--time")
    ((device,), (token,)) = result["devices"], result["token_time"]
    assert sum(row["total_ns"] for row in result["rows"] if row["kind"] == "op") > 1.5 * device["busy_ns"]
    assert token["device_busy_ns"] * TOKENS == pytest.approx(device["busy_ns"], rel=0.01)


def test_a_sample_that_the_window_cuts_stands_for_no_other_split():
    """The window begins in the middle of the third of five samples."""
    result = report(STREAMS, "--from", "0.537s")
    graphs = by_name(result["phases"])["compute"]["graphs"]
    assert by_name(result["rows"])["MUL_MAT"]["calls"] == pytest.approx(3 * 24 * graphs, abs=3 * 24)


def test_perfetto_has_the_path_and_flows_between_its_devices():
    slices, flows, _ = perfetto_slices(export(LAYERS, "perfetto"))
    on_path = Counter()
    for name, category, duration_ns in slices:
        on_path[name] += duration_ns if category == "opscope.path" else 0
    for row in query(LAYERS, "SELECT part, sum(duration_ns) AS ns FROM critical_path GROUP BY part"):
        assert on_path[row["part"]] == row["ns"]
    assert sum("opscope.path" in ends for ends in flows.values()) >= TOKENS


def test_the_page_draws_the_path_and_what_each_device_waits_for(open_tab):
    tab = open_tab(make_page(TENSOR, "--phase", "decode"))
    tab.go("Devices")
    bars = tab.page.locator(".parts").evaluate_all(
        "all => all.map(bar => [...bar.children].map(i => +i.style.flexGrow))"
    )
    result = report(TENSOR, "--phase", "decode", "--devices")
    assert bars[0] == pytest.approx([row["share"] for row in result["critical_path"]], abs=1e-3)
    assert [bar[0] for bar in bars[1:]] == pytest.approx([row["busy_share"] for row in result["devices"]], abs=1e-3)
    assert [sum(bar) for bar in bars] == pytest.approx([1, 1, 1], abs=1e-3)


def test_a_prompts_batch_that_was_not_sampled_borrows_from_one_with_another_copy_of_the_inputs():
    result = report(FIXTURES / "vulkan-layers-prompts.opscope", "--devices", "--phase", "prefill")
    # Two prompts of four micro-batches, and three layers on the first device.
    assert calls_by_device(result, "FLASH_ATTN_EXT")["Vulkan0"] == 2 * 4 * 3
    assert all(device["busy_ns"] for device in result["devices"])


def test_an_uneven_split_is_not_advised_the_shares_that_it_has():
    (finding,) = [it for it in report(FIXTURES / "vulkan-layers-prompts.opscope")["findings"] if "-ts" in it["advice"]]
    first, second = map(int, re.search(r"-ts (\d+)/(\d+)", finding["advice"]).groups())
    # llama.cpp shares out four layers and the output, so two layers each need a share between 1/5 and 2/5.
    assert 1 / 5 < first / (first + second) <= 2 / 5


def test_vulkans_all_reduces_fill_part_of_the_gaps_between_a_devices_ops():
    result = report(FIXTURES / "vulkan-tensor.opscope", "--devices", "--phase", "decode")
    all_reduces = [row for row in result["rows"] if row["name"] == "ALL_REDUCE"]
    assert len(all_reduces) == 2 and all(
        row["total_ns"] > 0.05 * result["phases"][0]["total_ns"] for row in all_reduces
    )
    assert all(device["busy_ns"] <= device["in_splits_ns"] for device in result["devices"])


@pytest.mark.parametrize("name", ["cuda-tensor-2", "cuda-tensor-4", "cuda-layers-4"])
def test_a_tokens_busy_time_is_no_less_than_any_one_devices(name):
    result = report(FIXTURES / f"{name}.opscope", "--devices", "--time", "--phase", "prefill")
    (parts,), (phase,) = result["token_time"], result["phases"]
    busiest_ns = max(device["busy_ns"] for device in result["devices"])
    assert parts["device_busy_ns"] * phase["tokens"] >= 0.98 * busiest_ns
