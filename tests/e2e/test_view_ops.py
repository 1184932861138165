"""How the page draws ops: the flame graph's forms, the card of a selected op, and the legends."""

import pytest
from pages import make_page

from support import FIXTURES, report

CUDA = FIXTURES / "cuda-exact.opscope"


def frames_by_depth(tab):
    """Each row of the flame graph from left to right, as names and nanoseconds."""
    frames = tab.page.locator(".frame").evaluate_all(
        "all => all.map(frame => [frame.offsetTop, frame.offsetLeft, frame.ariaLabel, +frame.dataset.value])"
    )
    rows = {}
    for top, _, name, total_ns in sorted(frames):
        rows.setdefault(top, []).append((name, total_ns))
    return list(rows.values())


def op_times(capture, *filters):
    return {row["name"]: row["total_ns"] for row in report(capture, *filters)["rows"]}


def test_the_flame_graph_merges_layers_and_divides_an_op_among_its_weights(open_tab):
    tab = open_tab(make_page(CUDA), "view=flame&phase=decode")
    _, phase, ops, weights = frames_by_depth(tab)
    assert [name for name, _ in phase] == ["decode"]
    assert [total_ns for _, total_ns in ops] == sorted((total_ns for _, total_ns in ops), reverse=True)
    expected = op_times(CUDA, "--phase", "decode")
    for name in ("MUL_MAT", "FLASH_ATTN_EXT"):
        assert dict(ops)[name] == pytest.approx(expected[name], rel=1e-6)
    query = report(CUDA, "--phase", "decode", "--name", "blk.*.attn_q.weight")["rows"]
    assert dict(weights)["attn_q"] == pytest.approx(sum(row["total_ns"] for row in query), rel=1e-6)

    tab.click('[data-focus="layers apart"]')
    layers = dict(frames_by_depth(tab)[2])
    assert layers["layer 1"] == pytest.approx(op_times(CUDA, "--phase", "decode", "--by", "layer")["1"], rel=1e-6)


def test_the_heaviest_stacks_are_those_that_are_drawn(open_tab):
    rows = open_tab(make_page(CUDA), "view=flame").rows("flame")
    assert {row["stack"]: row["self_ns"] for row in rows}["decode;FLASH_ATTN_EXT"] == pytest.approx(
        op_times(CUDA, "--phase", "decode")["FLASH_ATTN_EXT"], rel=1e-6
    )


def test_a_diffusion_models_layers_stand_under_the_names_of_their_stacks(open_tab):
    tab = open_tab(make_page(FIXTURES / "diffusion.opscope"), "view=layers")
    assert {"unet.input_blocks", "unet.output_blocks"} <= set(tab.page.locator(".heat .stack").all_text_contents())


def test_a_diff_says_what_each_side_ran(open_tab):
    tab = open_tab(make_page(FIXTURES / "h100-1B.opscope", FIXTURES / "h200-1B.opscope"))
    assert tab.page.locator(".sides dt").all_text_contents() == ["A", "A ran", "B", "B ran"]


def test_the_inverted_flame_graph_starts_from_ops(open_tab):
    tab = open_tab(make_page(CUDA), "view=flame&form=inverted")
    _, ops, phases = frames_by_depth(tab)
    assert dict(ops)["FLASH_ATTN_EXT"] == pytest.approx(op_times(CUDA)["FLASH_ATTN_EXT"], rel=1e-6)
    assert {"prefill", "decode"} <= {name for name, _ in phases}


def test_the_differential_flame_graph_compares_times_per_token(open_tab):
    runs = FIXTURES / "cuda-every.opscope", CUDA
    tab = open_tab(make_page(*runs), "view=flame&form=change&phase=decode")
    before, after = (
        op_times(run, "--phase", "decode")["FLASH_ATTN_EXT"]
        / next(phase["tokens"] for phase in report(run)["phases"] if phase["name"] == "decode")
        for run in runs
    )
    change = tab.page.get_attribute('.frame[aria-label="FLASH_ATTN_EXT"]', "data-change")
    assert float(change) == pytest.approx(after / before - 1, abs=1e-4)


def test_a_selected_op_shows_its_calls_and_threads(llama_capture, open_tab):
    tab = open_tab(make_page(llama_capture), "phase=decode&op=MUL_MAT")
    expected = report(llama_capture, "--phase", "decode")
    (row,) = (row for row in expected["rows"] if row["name"] == "MUL_MAT")
    bars = tab.page.locator("[data-calls]").evaluate_all("all => all.map(bar => +bar.dataset.calls)")
    assert sum(bars) == row["calls"]
    threads = tab.rows("op_threads")
    assert len(threads) == 2 and all(0 < thread["work_ns"] <= row["total_ns"] + row["cold_ns"] for thread in threads)


@pytest.mark.parametrize("name", ["cuda-exact", "cuda-cpu-moe", "cuda-server-waits"])
def test_no_two_entries_of_a_legend_share_a_colour(name, open_tab):
    tab = open_tab(make_page(FIXTURES / f"{name}.opscope"))
    legends = []
    for title in tab.views():
        tab.go(title)
        legends += tab.page.locator(".legend").evaluate_all(
            "all => all.map(legend => [...legend.querySelectorAll('.swatch')].map(swatch => swatch.style.background))"
        )
    assert max(map(len, legends)) >= 5 and all(len(set(colours)) == len(colours) for colours in legends)


def test_the_longest_points_of_the_roofline_are_named(open_tab):
    tab = open_tab(make_page(CUDA), "view=roofline")
    assert "MUL_MAT, decode" in tab.page.locator(".point-name").all_text_contents()


def test_the_timeline_opens_on_the_work_and_not_on_the_loading(open_tab):
    expected = report(CUDA)
    tab = open_tab(make_page(CUDA), "view=timeline")
    start, end = tab.shown()
    work_ns = sum(phase["total_ns"] for phase in expected["phases"] if phase["name"] in ("prefill", "decode"))
    assert work_ns <= end - start < expected["summary"]["wall_ns"] / 2
