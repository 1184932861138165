"""stable-diffusion.cpp's blocks, convolutions, tiles and steps, against the synthetic model and the program's log."""

import json
import math
import re
from collections import Counter

import pytest
from pages import make_page

from scripts import diffusion_model, sources
from scripts.hosts import compile_program
from support import FIXTURES, by_name, execute, record, report

UNNAMED = FIXTURES / "diffusion.opscope"
CUT = FIXTURES / "diffusion-cut.opscope"
SHAPES = dict(diffusion_model.tensors())


def test_weights_get_the_names_that_the_loader_has_for_them():
    program = compile_program("unnamed_weights", sources.static_ggml_flags(sources.static_build()), "c++")
    assert record([program]).stdout == execute([program]).stdout
    weights = by_name(report()["weights"])
    assert set(weights) == {"model.diffusion_model.input_blocks.*.conv", "first_stage_model.decoder.up.*.conv"}
    for row in weights.values():
        # The image, the filter and the result: the unfolded image is no part of a convolution's work.
        assert row["calls"] == 1 and row["gb_per_second"] * row["total_ns"] == pytest.approx(2 * 4096 + 2 * 144)
        assert row["gflops_per_second"] * row["total_ns"] == pytest.approx(2 * 16 * 16 * 4 * 36)
    blocks = {row["name"] for row in report("run.opscope", "--by", "layer")["rows"] if row["kind"] == "op"}
    assert blocks == {"model.diffusion_model.input_blocks.5", "first_stage_model.decoder.up.5"}


def test_blocks_and_weights_are_those_of_the_models_file():
    modules = {name.removesuffix(".weight") for name, shape in SHAPES.items() if len(shape) > 1}
    modules -= {name for name in modules if ".embeddings." in name}
    patterns = [re.compile(re.escape(row["name"]).replace(r"\*", r"\d+")) for row in report(CUT)["weights"]]
    assert all(any(pattern.fullmatch(name) for name in modules) for pattern in patterns)
    assert all(any(pattern.fullmatch(name) for pattern in patterns) for name in modules)
    rows = [row for row in report(CUT, "--by", "layer")["rows"] if row["kind"] == "op"]
    blocks = [row for row in rows if any(name.startswith(row["name"] + ".") for name in SHAPES)]
    assert sum(row["total_ns"] for row in blocks) > 0.99 * sum(row["total_ns"] for row in rows)


def test_a_blocks_flops_follow_from_its_weights():
    # A residual block of 2 convolutions, at the VAE's full size of 64 by 64.
    block = "first_stage_model.decoder.up.0.block.1"
    products = sum(math.prod(SHAPES[f"{block}.conv{number}.weight"]) for number in (1, 2)) * 64 * 64
    row = by_name(report(CUT, "--by", "layer", "--name", "MUL_MAT")["rows"])[block]
    assert row["flops"] == 2 * products


def test_without_names_the_networks_own_cuts_keep_its_blocks_apart():
    calls = {row["name"]: row["calls"] for row in report(UNNAMED, "--by", "layer", "--name", "MUL_MAT")["rows"]}
    # Each of 2 prompts passes 6 weights and attention's 2 products.
    assert calls["clip_text.layers.5"] == 2 * 8
    assert {"unet.input_blocks.5", "unet.output_blocks.5"} <= set(calls) and "5" not in calls


def test_a_convolution_is_one_call_of_its_filter():
    tiles = json.loads(UNNAMED.with_suffix(".json").read_text())["tiles"]
    filters = Counter(shape for name, shape in SHAPES.items() if name.startswith("first_stage") and len(shape) == 4)
    rows = {row["name"]: row["calls"] for row in report(UNNAMED, "--phase", "vae")["weights"]}
    extents = {shape: ",".join(map(str, shape[::-1])) for shape in filters}
    assert rows == {f"f16[{extents[shape]}]": count * tiles for shape, count in filters.items()}
    by_weight = by_name(report(UNNAMED, "--phase", "vae", "--by", "weight")["rows"])
    assert {name: by_weight[name]["calls"] for name in rows} == rows and "IM2COL" not in by_weight


def test_the_direct_kernels_are_suggested_for_the_phases_that_would_gain():
    advice = {finding["id"]: finding["advice"] for finding in report(UNNAMED, "--phase", "vae")["findings"]}
    assert (
        "--vae-conv-direct" in advice["unfolded-convolutions"] and "--diffusion" not in advice["unfolded-convolutions"]
    )


@pytest.mark.parametrize("capture", [UNNAMED, CUT], ids=["whole", "cut"])
@pytest.mark.parametrize("phase", ["conditioning", "sampling", "vae"])
def test_the_graph_counts_every_op_of_its_phase(capture, phase):
    result = report(capture, "--graph", "--phase", phase)
    assert sum(node["runs"] or 0 for node in result["graph"]) == result["summary"]["op_count"]


def test_phases_and_steps_hold_when_a_network_is_cut():
    logged = json.loads(CUT.with_suffix(".json").read_text())
    result = report(CUT, "--time")
    phases = by_name(result["phases"])
    for name, seconds in logged["seconds"].items():
        assert phases[name]["total_ns"] / 1e9 == pytest.approx(seconds, rel=0.03, abs=0.01)
    steps = [row["graphs"] for row in result["steps"] if row["phase"] == "sampling"]
    assert len(steps) == logged["steps"] and min(steps) > 10


@pytest.mark.parametrize("capture", [UNNAMED, CUT], ids=["whole", "cut"])
def test_the_page_has_the_terminals_steps_and_blocks(capture, open_tab):
    tab = open_tab(make_page(capture), "view=overview&phase=sampling")
    steps = json.loads(capture.with_suffix(".json").read_text())["steps"]
    assert tab.page.locator("svg.steps").first.get_attribute("data-steps") == str(steps)
    tab.go("Layers")
    block = next(row for row in report(capture, "--by", "layer")["rows"] if row["name"].endswith("input_blocks.5"))
    cells = tab.page.locator(f'.cell[aria-label$=", {block["name"]}"]').evaluate_all(
        "all => all.map(c => +c.dataset.value)"
    )
    assert 0.5 * block["total_ns"] < sum(cells) <= block["total_ns"] + 1
