"""`run --q4-routes`, against NumPy's float16."""

import shlex

import gguf
import numpy as np
import pytest
from experiments import altered_model, dumped, error_of, experiment, findings, note

from scripts import assets, sources
from scripts.hosts import compile_host, compile_program
from support import FIXTURES, LAVAPIPE, driver, execute, llama, opscope, record, report

CHUNKED, ITERATIONS = "SD_OCL_Q4_GEMM_FP16_CHUNK_ACC_SUBSTR", "SD_OCL_Q4_GEMM_FP16_CHUNK_ITERS"
SINGLE, NO_AUTO = "SD_OCL_Q4_GEMM_F32_ACT_SUBSTR", "SD_OCL_Q4_GEMM_F32_ACT_NO_AUTO"
Q4_0 = gguf.GGMLQuantizationType.Q4_0


def by_numpy(weights, activations, kind, chunk):
    """Adds a product at a time in `kind`, and each chunk's sum into an f32 total."""
    with np.errstate(all="ignore"):
        weights, activations = kind(weights), kind(activations)
        total = np.zeros((len(activations), len(weights)), np.float32)
        for first in range(0, weights.shape[1], chunk):
            partial = np.zeros_like(total, kind)
            for i in range(first, min(first + chunk, weights.shape[1])):
                partial += np.outer(activations[:, i], weights[:, i])
            total += partial
    return total


@pytest.fixture
def operands():
    """The columns reach from fp16's smallest numbers to past its largest."""
    random = np.random.default_rng(11)
    blocks = gguf.quantize(np.float32(random.normal(0, 1, (24, 320))), Q4_0)
    activations = np.float32(random.normal(0, 1, (5, 320)) * [[1e-6], [1e-3], [1], [2000], [30000]])
    blocks.tofile("a")
    activations.tofile("b")
    return gguf.dequantize(blocks, Q4_0), activations


def product(build, name="blk.0.w"):
    if build == "stock":
        return [compile_host("ggml_op", llama()), "product", name, 320, 24, 5]
    program = compile_program("ggml_op", sources.static_ggml_flags(sources.static_build()))
    command = [program, "product", name, 320, 24, 5, "repack"]
    if execute(command, check=False).returncode == 3:
        pytest.skip("ggml repacks no q4_0 weights on this processor")
    return command


@pytest.mark.parametrize("build", ["stock", "repacking"])
def test_each_route_gives_numpys_bits(operands, build):
    exact = np.float64(operands[1]) @ operands[0].T
    for variables, route, kind, chunk in (
        ({}, "fp16", np.float16, 320),
        ({CHUNKED: "0.w"}, "chunked", np.float16, 128),
        ({CHUNKED: "0.w", ITERATIONS: 3}, "chunked", np.float16, 12),
        ({SINGLE: "0.w"}, "f32", np.float32, 320),
    ):
        (row,) = experiment(product(build), "--q4-routes", env=variables)["q4_routes"]
        expected = by_numpy(*operands, kind, chunk)
        np.testing.assert_array_equal(np.fromfile("result", np.float32).reshape(5, 24), expected)
        assert (row["route"], row[f"{route}_overflows"]) == (route, np.sum(~np.isfinite(expected)))
    assert row["fp16_overflows"] > 24 and row["cheapest_route"] == "f32"
    assert row["f32_error"] == pytest.approx(error_of(expected, exact), rel=1e-3)
    assert row["largest_result"] == pytest.approx(np.abs(exact).max())


@pytest.mark.parametrize(
    "name, variables, route",
    [
        ("layers.3.attention.out.weight", {}, "f32"),
        ("layers.3.attention.qkv.weight", {CHUNKED: "qkv"}, "f32"),
        ("layers.3.attention.out.weight", {NO_AUTO: 0}, "fp16"),
        ("layers.3.attention.out.weight", {NO_AUTO: 1, CHUNKED: "out"}, "chunked"),
        ("blk.3.up", {SINGLE: "down ,, k.3 "}, "f32"),
        ("blk.3.up", {SINGLE: "UP, ,", CHUNKED: ""}, "fp16"),
    ],
)
def test_selectors_and_the_automatic_rule_choose_the_route(operands, name, variables, route):
    assert experiment(product("stock", name), "--q4-routes", env=variables)["q4_routes"][0]["route"] == route


def test_the_variables_alone_change_nothing(operands):
    execute(product("stock"))
    usual = np.fromfile("result", np.uint32)
    assert "does nothing here" in record(product("stock"), env={SINGLE: "w", CHUNKED: "w", NO_AUTO: 1}).stderr
    assert np.array_equal(np.fromfile("result", np.uint32), usual)
    assert "warning" not in record(product("stock"), "run.opscope", "--q4-routes", env={SINGLE: "w"}).stderr


def test_a_weights_name_stays_text_in_the_settings_to_paste(operands):
    name = "w; touch owned $(id)"
    settings = experiment(product("stock", name), "--q4-routes")["summary"]["q4_selectors"]
    assert execute(["sh", "-c", f"{settings} printenv {SINGLE}"]).stdout == name + "\n"


# 40 tokens send the products to BLAS, in splits of their own.
@pytest.mark.parametrize("script", ["p 8\np 8\n", "p 40\n"])
def test_two_weights_that_overflow_are_found_in_one_run_and_mended_by_the_printed_settings(script):
    def logits(model, folder, *flags, **variables):
        flags = (*flags, "--dump", "result_output", "--dump-to", folder, "--dump-format", "npy")
        return experiment(driver(model), *flags, stdin=script, env=variables), np.array(dumped(folder))

    healthy, _ = logits("tiny", "healthy")
    peaks = {row["weight"]: max(row["max"], -row["min"]) for row in healthy["numerics"]}
    slightly, greatly = "blk.1.attn_output.weight", "blk.2.attn_output.weight"
    changes = {
        name: lambda scales, factor=peak / peaks[name]: np.copyto(scales, np.float32(scales) * factor, "same_kind")
        for name, peak in ((slightly, 80_000), (greatly, 800_000))
    }
    model = altered_model(assets.synthetic_model("tiny"), changes)
    measured, reference = logits(model, "reference")
    assert healthy["findings"] == [] and list(findings(measured)) == ["fp16-overflow"]
    assert [row["weight"] for row in measured["fp16_overflows"]] == [greatly, slightly]

    broken, values = logits(model, "broken", "--q4-routes", **{ITERATIONS: 2})
    assert not np.isfinite(values).any() and "routes-unjudged" not in str(broken["notes"])
    needs = {row["weight"]: row["cheapest_route"] for row in broken["q4_routes"] if row["cheapest_route"] != "fp16"}
    assert needs == {greatly: "f32", slightly: "chunked"}
    printed = next(line for line in opscope("report", "run.opscope").stdout.splitlines() if NO_AUTO in line)
    settings = dict(word.split("=") for word in shlex.split(printed))
    assert settings == {NO_AUTO: "1", SINGLE: greatly, CHUNKED: slightly, ITERATIONS: "2"}

    mended, values = logits(model, "mended", "--q4-routes", **settings)
    assert error_of(values, reference) < 0.03 and list(findings(mended)) == ["fp16-overflow"]
    # What was judged behind the overflow is what the mended run really has.
    largest = [{row["weight"]: row["largest_result"] for row in it["q4_routes"]} for it in (broken, mended)]
    assert largest[0] == pytest.approx(largest[1], rel=0.02)


def test_a_whole_kind_of_weight_gets_one_selector_and_a_needless_one_is_pointed_out():
    def enlarge(scales):
        scales[:] = np.float32(scales) * 2e6

    model = altered_model(assets.synthetic_model("tiny"), {f"blk.{i}.attn_output.weight": enlarge for i in range(4)})
    result = experiment(driver(model), "--q4-routes", stdin="p 4\n", env={SINGLE: "attn"})
    assert result["summary"]["q4_selectors"] == f"{NO_AUTO}=1 {SINGLE}=attn_output.weight"
    assert list(findings(result)) == ["route-costly"]


def test_a_weight_that_holds_a_nan_gets_no_selector():
    model = altered_model(assets.synthetic_model("tiny"), {"blk.1.ffn_up.weight": lambda scales: scales.put(3, np.nan)})
    result = experiment(driver(model), "--q4-routes", stdin="p 4\n", env={CHUNKED: "ffn_upp"})
    assert list(findings(result)) == ["no-finite-route"] and result["summary"]["q4_selectors"] == f"{NO_AUTO}=1"
    assert note(result, "selector-unmatched") == "'ffn_upp' selected nothing."


def test_a_weight_without_a_name_is_known_by_its_place(operands):
    assert experiment(product("stock", ""), "--q4-routes")["q4_routes"][0]["weight"] == "unnamed-at-0.weight"


def test_a_stored_capture_with_experiments_opens_whole():
    result = report(FIXTURES / "experiments.opscope")
    scaled = "blk.1.attn_output.weight,blk.2.attn_output.weight"
    assert result["summary"]["q4_selectors"] == f"{NO_AUTO}=1 {SINGLE}={scaled}" and result["summary"]["lost"] == {}
    assert result["first_non_finite"][0]["name"] == "attn_out-1" and result["summary"]["attention_replayed"] == 4


def test_other_backends_are_refused_by_name():
    result = experiment(driver("tiny", "gpu_layers=99", "flash=0"), "--q4-routes", stdin="d 1\n", env=LAVAPIPE)
    assert "Vulkan0" in note(result, "routes-refused") and result["q4_routes"] == []
    assert result["q4_unrouted"] == [{"calls": 4 * 7 + 1, "reason": "it ran on Vulkan0"}]
