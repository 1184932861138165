"""Costs, roofs, memory, the graph and findings, against figures worked out from the model's file and shape."""

import csv
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import gguf
import pytest

from scripts import assets
from scripts.gguf_models import SHAPES
from support import FIXTURES, by_name, driver, execute, host, llama, opscope, record, report

TINY = SHAPES["tiny-moe"]


@pytest.mark.parametrize("size", ["tiny", "tiny-moe"])
def test_model_bytes_per_token_equal_the_files(size):
    shape, expected = SHAPES[size], 0
    for tensor in gguf.GGUFReader(assets.synthetic_model(size)).tensors:
        share = shape.experts_used / shape.experts if "_exps" in tensor.name else 1
        expected += tensor.n_bytes * (1 / shape.vocabulary if tensor.name.startswith("token_embd") else share)
    record(driver(size), stdin="d 10\n")
    assert report("run.opscope", "--compute")["decode_limit"][0]["model_bytes_per_token"] == expected


@pytest.mark.parametrize("phase, tokens", [("prefill", 20), ("decode", 1)])
def test_flops_follow_from_the_models_shape(phase, tokens):
    record(driver("tiny-moe"), stdin="p 20\nd 1\n")
    rows = by_name(report("run.opscope", "--phase", phase)["rows"])
    # Only the last token goes through the last layer's experts and the output.
    routed = (TINY.layers - 1) * tokens + 1
    projections = 2 * TINY.width * (TINY.width + TINY.width * TINY.kv_heads // TINY.heads)
    products = TINY.layers * tokens * projections + routed * TINY.width * TINY.experts + TINY.width * TINY.vocabulary
    assert rows["MUL_MAT"]["flops"] == 2 * products
    assert rows["MUL_MAT_ID"]["flops"] == 2 * routed * TINY.experts_used * 3 * TINY.width * TINY.hidden
    # Each token attends to itself and those before it, although llama.cpp pads its view of the KV cache to 256.
    keys = sum(range(1, 21)) if phase == "prefill" else 21
    assert rows["FLASH_ATTN_EXT"]["flops"] == TINY.layers * keys * 4 * TINY.width


def test_a_convolutions_flops_equal_the_products_it_made_and_unknown_ops_have_none():
    products = float(record(host("convolution", graphs=1)).stdout)
    rows = by_name(report()["rows"])
    assert rows["CONV_2D"]["flops"] == 2 * products
    assert (rows["MAP_CUSTOM1"]["flops"], rows["MAP_CUSTOM1"]["bytes"]) == (None, None)


def test_memory_equals_llama_cpps_own_log():
    model = assets.synthetic_model("135M")
    log = record([llama("7700").programs / "llama-simple", "-m", model, "-n", "2", "abc"]).stderr
    result = report("run.opscope", "--memory")
    for words, key in {"model": "weights", "KV": "kv_cache", "compute": "compute"}.items():
        logged_mib = sum(map(float, re.findall(rf"{words} buffer size = +([\d.]+) MiB", log)))
        assert result["memory"][0][f"{key}_bytes"] / 2**20 == pytest.approx(logged_mib, abs=0.02)
    buffer = result["compute_buffers"][0]
    alive = result["high_water_tensors"]
    assert max(t["offset_bytes"] + t["bytes"] for t in alive) == buffer["high_water_bytes"] <= buffer["size_bytes"]


def test_the_graph_folds_layers_and_graphviz_draws_it(llama_capture):
    result = report(llama_capture, "--graph", "--phase", "decode")
    nodes = {node["id"]: node for node in result["graph"]}
    down = next(node for node in nodes.values() if node["weight"] == "blk.*.ffn_down.weight")
    assert (down["repeats"], down["runs"], nodes[down["parents"]]["op"]) == (4, 160, "SWIGLU")
    assert {nodes[node["fused_into"]]["op"] for node in nodes.values() if node["op"] == "MUL"} == {"RMS_NORM"}
    assert sum(node["total_ns"] or 0 for node in nodes.values()) == pytest.approx(result["summary"]["op_ns"], abs=50)
    record(host("direct"))
    for capture in (llama_capture, "run.opscope"):
        assert "ADD" in execute(["dot", "-Tsvg"], opscope("report", capture, "--format", "dot").stdout).stdout


def test_attention_is_what_grows_with_depth():
    record(driver("tiny", "threads=1"), stdin="d 30\np 1500\nd 30\n")
    growth = report("run.opscope", "--growth", "--phase", "decode")["growth"]
    assert [row["name"] for row in growth[:2]] == ["(whole token)", "FLASH_ATTN_EXT"]
    assert growth[1]["deep_depth"] > 1500 > 30 > growth[1]["shallow_depth"]


def test_a_capture_carries_its_own_machines_roofs_and_no_others(llama_capture):
    Path("roofs").write_text("CPU:memory=12.5\nCPU:int8=400\n")
    record(driver(), stdin="d 5\n")
    Path("roofs").write_text("CPU:memory=99\n")
    assert report("run.opscope", "--roofline")["roofs"][0]["gb_per_second"] == 12.5
    assert report("run.opscope", "--roofline", "--roof", "CPU:memory=7")["roofs"][0]["gb_per_second"] == 7
    assert {row["roof_share"] for row in report(llama_capture, "--compute")["compute"]} == {None}


def test_the_first_run_measures_roofs_and_peak_keeps_them():
    assert opscope("peak", "--cached", check=False).returncode == 2
    opscope("run", "-o", "run.opscope", "--", *host("direct"))
    cached = json.loads(opscope("peak", "--cached", "--format", "json").stdout)["roofs"]
    of_one_thread = [row for row in cached if row["threads"] == 1]
    assert {"memory", "cache", "f32"} <= {row["kind"] for row in of_one_thread}
    carried = report("run.opscope", "--roofline")
    assert carried["roofs"][0]["gb_per_second"] == of_one_thread[0]["gb_per_second"]
    assert carried["summary"]["complete"]


@pytest.mark.parametrize("encoding, newline", [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-be", "\r")])
def test_the_roofline_files_use_the_users_roofs(encoding, newline):
    shutil.copy(FIXTURES / "cuda-every.opscope", "run.opscope")
    Path("mine").write_bytes(newline.join(["# é", "CUDA0:memory=4000 ", "", "CUDA0:int8=1e6"]).encode(encoding))
    opscope("report", "run.opscope", "--roofline", "--roof", "mine", "--phase", "decode")
    with open("run.opscope.roofline.csv") as file:
        output = next(row for row in csv.DictReader(file) if "128256] × f32" in row["shape"])
    assert float(output["gb_per_second"]) / 4000 == pytest.approx(float(output["roof_share"]), rel=1e-4)
    assert "memory 4000 GB/s" in "".join(ElementTree.parse("run.opscope.roofline.svg").getroot().itertext())


def test_a_roof_for_other_threads_leaves_the_other_kinds_alone():
    Path("roofs").write_text("CPU:memory=12,threads=2\nCPU:int8=400,threads=2\n")
    record(driver("tiny", "threads=4"), stdin="p 64\n")
    rows = report("run.opscope", "--compute", "--roof", "CPU:memory=2000,threads=4")["compute"]
    assert "int8" in {row["bound"] for row in rows if row["name"] == "MUL_MAT"}


@pytest.mark.parametrize("roof, words", [("CUDA:memory=4000", "CUDA0"), ("CPU:cache=100", "bytes=")])
def test_a_roof_that_cannot_apply_is_pointed_out(roof, words):
    (note,) = report(FIXTURES / "cuda-every.opscope", "--compute", "--roof", roof)["notes"]
    assert note["id"] == "roof-unused" and words in note["text"]


def test_a_roof_that_is_exceeded_is_not_called_reached():
    record(driver("135M"), stdin="d 8\n")
    found = {finding["id"] for finding in report("run.opscope", "--roof", "CPU:memory=0.001")["findings"]}
    assert "roof-too-low" in found and "bandwidth-bound" not in found


def test_a_few_tokens_give_no_growth():
    assert report(FIXTURES / "cuda-every.opscope", "--growth")["growth"] == []


def test_a_build_without_uids_has_each_new_layout_of_its_graph_recorded():
    record(driver("tiny", "threads=1", build="7700"), stdin="p 250\nd 16\n")
    rows = report("run.opscope", "--by", "shape", "--phase", "decode", "--name", "FLASH_ATTN_EXT")["rows"]
    # The cache is seen in steps of 256 keys, and the model has four layers.
    assert {",512," in row["name"]: row["calls"] for row in rows} == {False: 4 * 6, True: 4 * 10}


def test_a_bad_roof_names_its_line(llama_capture):
    Path("mine").write_text("CPU:memory=40\nCPU:f32=1,5\n")
    assert "mine, line 2" in opscope("report", llama_capture, "--roof", "mine", check=False).stderr


def test_too_many_threads_are_found_on_a_real_program():
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    record([*one_core, *driver("135M", "threads=4")], stdin="d 8\n")
    finding = report()["findings"][0]
    assert (finding["id"], finding["advice"]) == ("barrier-wait", "Use -t 1.")


def test_a_rival_for_the_core_is_found_on_a_real_program():
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    with subprocess.Popen([*one_core, "yes"], stdout=subprocess.DEVNULL) as rival:
        try:
            record([*one_core, *driver("135M", "threads=1")], stdin="d 32\n")
        finally:
            rival.kill()
    (finding,) = [finding for finding in report()["findings"] if finding["id"] == "busy-cores"]
    # The scheduler halves a core between equals, and anything else on the machine can only take more.
    assert float(re.search(r"got ([\d.]+)% of the CPU time", finding["text"])[1]) < 60
    assert "taskset" in finding["advice"] and "slow-layer" not in {finding["id"] for finding in report()["findings"]}
    notes = json.loads(opscope("diff", "run.opscope", "run.opscope", "--format", "json").stdout)["notes"]
    assert any(note["id"] == "disturbed" and "other programs" in note["text"] for note in notes)
    assert opscope("diff", "run.opscope", "run.opscope", "--fail-above", "3%", check=False).returncode == 3
    prediction = json.loads(opscope("predict", "run.opscope", "--scale", "--depth", 0, "--format", "json").stdout)
    assert prediction["predictions"][0]["high"] > 1.5 * prediction["predictions"][0]["tokens_per_second"]
