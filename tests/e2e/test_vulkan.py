"""Stock llama.cpp's real Vulkan and BLAS backends, on Mesa's lavapipe."""

import json
import re
from collections import Counter

import pytest

from scripts.hosts import compile_library
from support import FIXTURES, LAVAPIPE, by_name, driver, execute, note_ids, op_counts, opscope, record, report

VALIDATED = LAVAPIPE | {"VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation", "VK_LOADER_DEBUG": "layer"}
OFFLOADED = ("tiny", "gpu_layers=99", "hash=1", "flash=0")
TOKENS = 6
SCRIPT = f"d {TOKENS}\n"

LOGGER_NAMES = {
    "MUL_MAT_VEC": "MUL_MAT",
    "MUL_MAT_ADD": "MUL_MAT+ADD",
    "RMS_NORM_MUL": "RMS_NORM+MUL",
    "ROPE_VIEW_SET_ROWS": "ROPE+SET_ROWS",
    "GLU": "SWIGLU",
}


def logits_hash(done):
    return re.search(r"^\d+ ([0-9a-f]{8,})$", done.stdout, re.MULTILINE)[1]


def complaints(done):
    assert "VK_LAYER_KHRONOS_validation" in done.stderr, "the validation layer was not loaded"
    return set(re.findall(r"Validation \w+(?: \w+)?: \[ (\S+) \]", done.stdout + done.stderr))


def vulkan_ops(result):
    return {row["name"]: row for row in result["rows"] if row["kind"] == "op" and row["backend"] == "Vulkan0"}


@pytest.fixture(scope="module")
def plain():
    return execute(driver(*OFFLOADED), stdin=SCRIPT, env=VALIDATED)


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    capture = tmp_path_factory.mktemp("vulkan") / "run.opscope"
    return capture, record(driver(*OFFLOADED), capture, stdin=SCRIPT, env=VALIDATED)


def test_the_output_is_the_same_and_the_validation_layer_has_nothing_new(plain, sampled):
    assert logits_hash(sampled[1]) == logits_hash(plain)
    assert complaints(sampled[1]) <= complaints(plain)


def test_pipelines_submissions_and_copies_are_named(sampled):
    result = report(sampled[0], "--by", "kernel", "--time")
    kernels = by_name([row for row in result["rows"] if row["kind"] == "kernel"])
    assert kernels["swiglu_f32"]["calls"] == 4 * TOKENS and kernels["swiglu_f32"]["ops"] == "SWIGLU"
    assert by_name(result["driver_calls"])["queue submission"]["calls"] >= TOKENS
    assert sum(row["bytes"] for row in result["rows"] if row["name"] == "copy_D2H") == TOKENS * 1024 * 4
    assert result["summary"]["lost"] == {} and result["summary"]["graph_ns"] < result["summary"]["wall_ns"]


def test_uploads_are_recorded_again_once_the_hooks_are_back(sampled):
    """The benchmarks time the hooks by taking them out and putting them back, and would miss any that stayed out."""

    def uploads(capture):
        return sum(row["calls"] for row in report(capture)["rows"] if row["name"] == "copy_H2D")

    record(driver(*OFFLOADED), "away.opscope", stdin="d 2\nh 0\nd 2\n", env=LAVAPIPE)
    record(driver(*OFFLOADED), "back.opscope", stdin=f"d 2\nh 0\nd 2\nh 1\nd {TOKENS + 1}\n", env=LAVAPIPE)
    assert uploads("back.opscope") - uploads("away.opscope") >= uploads(sampled[0]) > TOKENS


def labels_opened(**variables):
    """The backend opens one for each graph while its debug markers are on."""
    env = LAVAPIPE | {"LD_PRELOAD": compile_library("count_labels")} | variables
    done = record(driver(*OFFLOADED), "run.opscope", stdin=SCRIPT, env=env)
    return int(re.search(r"^labels: (\d+)$", done.stderr, re.MULTILINE)[1])


def test_ggml_stops_labelling_its_work_once_it_has_named_a_pipeline():
    assert labels_opened() <= 1 and "vulkan-labels" not in note_ids(report())


def test_the_labels_that_the_user_asked_for_go_on():
    assert labels_opened(GGML_VK_DEBUG_MARKERS=1) == TOKENS


def test_counts_equal_those_of_ggmls_own_logger(plain, sampled):
    logger = LAVAPIPE | {"GGML_VK_PERF_LOGGER": 1}
    done = record(driver(*OFFLOADED), "run.opscope", "--gpu", "exact", stdin=SCRIPT, env=logger)
    logged = Counter()
    for name, count in re.findall(r"^([A-Z_]+).*: (\d+) x [\d.e+]+ us", done.stderr, re.MULTILINE):
        logged[LOGGER_NAMES.get(name, name)] += int(count)
    assert logged.total() > 50 * TOKENS and logits_hash(done) == logits_hash(plain)
    for capture in ("run.opscope", sampled[0]):
        assert {name: row["calls"] for name, row in vulkan_ops(report(capture)).items()} == logged


def test_stepping_times_every_op_of_a_backend_with_no_collector(sampled):
    record(driver(*OFFLOADED), "run.opscope", "--gpu", "off", "--step", stdin=SCRIPT, env=LAVAPIPE)
    result = report()
    assert op_counts(result) == op_counts(report(sampled[0]))
    assert all(row["method"].startswith("stepped") and "+" not in name for name, row in vulkan_ops(result).items())
    assert "stepped" in note_ids(result)


def test_one_capture_has_cpu_blas_and_vulkan_splits_and_suggests_stepping():
    # The output layer alone is offloaded. BLAS takes the prompt's products, unless the GPU is allowed to.
    variables = LAVAPIPE | {"GGML_OP_OFFLOAD_MIN_BATCH": 1000}
    record(driver("tiny", "gpu_layers=1"), "run.opscope", stdin="p 40\n", env=variables)
    products = {
        row["name"]: row["calls"] for row in report("run.opscope", "--by", "backend", "--name", "MUL_MAT")["rows"]
    }
    assert products.keys() >= {"BLAS", "Vulkan0"} and products["Vulkan0"] == 1
    assert {row["backend"] for row in report("run.opscope", "--time")["splits"]} == {"CPU", "BLAS", "Vulkan0"}

    record(driver("tiny", "gpu_layers=1"), "run.opscope", "--gpu", "off", stdin="d 1\n", env=variables)
    assert "no-collector" in note_ids(report()) and by_name(report()["rows"])["(ops not timed)"]["total_ns"] > 0


def test_a_real_gpus_times_agree_with_ggmls_logger():
    logged = json.loads((FIXTURES / "vulkan.json").read_text())["second_context_ns"]
    rows = by_name(report(FIXTURES / "vulkan-exact.opscope", "--context", "2", "--backend", "Vulkan")["rows"])
    for name in ("MUL_MAT", "MUL", "RMS_NORM", "ADD", "ROPE"):
        assert rows[name]["total_ns"] == pytest.approx(logged[name], rel=0.1)


def test_peak_measures_a_vulkan_device_by_the_rules():
    done = opscope("peak", "--software", "--format", "json", env=VALIDATED | {"OCL_ICD_VENDORS": "/dev/null"})
    assert complaints(done) == set()
    roofs = [roof for roof in json.loads(done.stdout)["roofs"] if roof["device"].startswith("llvmpipe")]
    assert {roof["kind"] for roof in roofs} == {"memory", "h2d", "d2h", "f32"}
