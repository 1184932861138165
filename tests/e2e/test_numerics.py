"""`run --numerics` and `--dump`, and `diff` of such captures."""

import json
from pathlib import Path

import numpy as np
import pytest
from experiments import altered_model, dumped, error_of, experiment, findings, note

from scripts import assets
from scripts.hosts import compile_host
from support import LAVAPIPE, LLAMA_BUILDS, driver, execute, host, llama, note_ids, opscope, record, report

SCRIPT = "p 4\nd 2\n"
PLACES = {"CPU": ((), {}), "Vulkan0": (("gpu_layers=99",), LAVAPIPE)}


def plant_nan(values):
    values[5] = np.nan


@pytest.fixture(scope="module")
def real_model():
    try:
        return assets.smollm2()
    except OSError as error:
        pytest.skip(f"SmolLM2 cannot be had: {error}")


@pytest.mark.parametrize("backend", PLACES)
def test_a_planted_nan_is_traced_to_its_op_and_a_healthy_model_raises_nothing(real_model, backend):
    settings, variables = PLACES[backend]

    def measure(model):
        return experiment(driver(model, "context=256", *settings), "--numerics", stdin="d 1\n", env=variables)

    healthy = measure(real_model)
    assert healthy["findings"] == [] and note_ids(healthy) == {"experiment", "reveals-text"}
    assert sum(row["backend"] == backend for row in healthy["numerics"]) > 500

    model = altered_model(real_model, {"blk.7.ffn_norm.weight": plant_nan})
    result = measure(model)
    model.unlink()
    assert list(findings(result)) == ["non-finite"]
    assert "blk.7.ffn_norm.weight holds 1 NaN" in findings(result)["non-finite"]["text"]
    fault, activations, weight = result["first_non_finite"]
    assert [fault[key] for key in ("name", "op", "backend", "graph", "nans")] == ["ffn_norm-7", "MUL", backend, 1, 1]
    assert (activations["nans"], weight["role"], weight["nans"]) == (0, "weight", 1)


@pytest.mark.parametrize("build", LLAMA_BUILDS)
@pytest.mark.parametrize("flash", [0, 1])
def test_a_masks_infinities_are_no_fault_and_the_logits_stay_the_same(build, flash):
    command = driver("tiny", f"flash={flash}", "hash=1", build=build)
    hashes = record(command, "run.opscope", "--numerics", stdin=SCRIPT).stdout.split()[1::2]
    assert hashes == execute(command, stdin=SCRIPT).stdout.split()[1::2]
    result = report()
    assert result["findings"] == [] and result["summary"]["lost"] == {}
    assert not any(row["nans"] or row["infinities"] for row in result["numerics"])
    if flash and build in ("7700", "9222"):
        assert [row["op"] for row in result["numerics"] if row["masked"]] == ["CPY"]


def test_an_op_that_overwrites_its_input_is_shown_with_the_input_that_it_had():
    np.float32([0, 1, 4, -3, 40000]).tofile("a")
    result = experiment([compile_host("ggml_op", llama()), "log", 5], "--numerics")
    fault, source = result["first_non_finite"]
    assert (fault["op"], fault["nans"], fault["infinities"], fault["masked"]) == ("LOG", 1, 1, 0)
    assert (fault["min"], fault["max"]) == pytest.approx(np.log([2, 80000]))
    assert (source["name"], source["min"], source["max"], source["nans"]) == ("doubled", -6, 80000, 0)
    assert source["fp16_headroom"] == pytest.approx(65504 / 80000)
    assert "Its inputs are finite" in findings(result)["non-finite"]["text"]


def test_a_negative_infinity_that_no_mask_explains_is_a_fault():
    np.float32([0, 1]).tofile("a")
    result = experiment([compile_host("ggml_op", llama()), "log", 2], "--numerics")
    assert (result["first_non_finite"][0]["infinities"], list(findings(result))) == (1, ["non-finite"])


def test_a_samplers_mask_is_no_fault():
    command = [
        llama().programs / "llama-completion",
        "-m",
        assets.synthetic_model("tiny"),
        "-p",
        "w1",
        "-n",
        2,
        "-c",
        256,
    ]
    result = experiment([*command, "-no-cnv", "--backend-sampling", "--top-p", 0.9, "--min-p", 0.05], "--numerics")
    assert result["findings"] == [] and any(row["masked"] for row in result["numerics"] if row["op"] == "LOG")


@pytest.mark.parametrize("option", ["--delay", "--duration", "--keep-last"])
def test_an_experiment_refuses_a_part_of_a_run(option):
    refused = record(["true"], "run.opscope", "--numerics", option, "1s", check=False)
    assert refused.returncode == 2 and "must see the whole run" in refused.stderr


def test_a_program_that_uses_no_backend_is_measured_too():
    assert sum(row["calls"] for row in experiment(host("direct"), "--numerics")["numerics"]) == 200


def test_dumps_hold_the_values_that_the_report_describes():
    selector = "Kcur-1, blk.2.ffn_up.weight,cache_k_l1*"
    result = experiment(driver(), "--dump", selector, "--dump-to", "npy", "--dump-format", "npy", stdin="p 4\n")
    names = [Path(row["path"]).name for row in result["saved_files"]]
    assert names == sorted(path.name for path in Path("npy").iterdir()) and names[-1].endswith("-g1-ffn_up-2.npy")
    *_, rotated, cached, product = dumped("npy")
    assert (rotated.shape, product.shape) == ((4, 2, 64), (4, 512))
    assert np.array_equal(cached, np.float16(rotated).reshape(4, 128))
    (row,) = report("run.opscope", "--name", "blk.2.ffn_up")["numerics"]
    assert (row["min"], row["max"]) == (product.min(), product.max())

    experiment(driver(), "--dump", "blk.2.ffn_up.weight", stdin="p 4\n")
    (tensor,) = Path("drive_llama.dump").iterdir()
    assert tensor.read_bytes() == np.int32([2, 8, 0, 512, 4]).tobytes() + b"ffn_up-2" + product.tobytes()


def test_a_dump_replaces_nothing_and_says_if_it_matched_nothing():
    assert "matched nothing" in note(experiment(driver(), "--dump", "ffn", stdin="p 1\n"), "nothing-dumped")
    assert note(experiment(driver(), "--dump", "ffn,l_out-0", stdin="p 1\n"), "selector-unmatched").startswith("'ffn' ")
    refused = record(driver(), "other.opscope", "--dump", "*", "--dump-to", ".", check=False)
    assert refused.returncode == 2 and "not an empty folder" in refused.stderr


def diff(*arguments):
    return json.loads(opscope("diff", "a.opscope", "b.opscope", "--format", "json", *arguments).stdout)


def test_diff_finds_where_two_runs_part_and_by_how_much():
    def enlarge(scales):
        scales[::3] *= 1.5

    models = {"a": "tiny", "b": altered_model(assets.synthetic_model("tiny"), {"blk.2.ffn_up.weight": enlarge})}
    for side, model in models.items():
        flags = ("--dump", "ffn_up-2", "--dump-to", side, "--dump-format", "npy")
        record(driver(model), f"{side}.opscope", *flags, stdin=SCRIPT)
    result = diff()
    first = result["divergence"][0]
    assert (first["graph"], first["weight"]) == (1, "blk.2.ffn_up.weight")
    assert first["difference"] == pytest.approx(error_of(dumped("a")[0], dumped("b")[0]), rel=0.3)
    assert "before it is the same" in findings(result)["diverges"]["text"]
    assert diff("--tolerance", "300%")["findings"] == []
    for limit, status in (("10%", 1), ("300%", 0)):
        assert opscope("diff", "a.opscope", "b.opscope", "--fail-above", limit, check=False).returncode == status
    assert "all are the same" in opscope("diff", "a.opscope", "a.opscope").stdout
    assert "all are the same" in opscope("diff", "a.opscope", "b.opscope", "--name", "blk.0.*").stdout
    for flags in (("--name", "nosuch"), ("--phase", "decode")):
        assert opscope("diff", "a.opscope", "b.opscope", *flags, check=False).returncode == 2


def test_diff_points_out_runs_that_had_other_input():
    record(driver(), "a.opscope", "--numerics", stdin="d 2\n")
    record(driver(), "b.opscope", "--numerics", stdin="p 2\nd 1\n")
    assert note_ids(diff()) == {"other-input", "reveals-text"}


def test_diff_matches_the_tensors_of_two_backends():
    record(driver("tiny", "flash=0"), "a.opscope", "--numerics", stdin="d 3\n")
    record(driver("tiny", "flash=0", "gpu_layers=99"), "b.opscope", "--numerics", stdin="d 3\n", env=LAVAPIPE)
    result = diff("--tolerance", "0.01%")
    assert result["summary"]["compared_results"] == sum(row["calls"] for row in report("a.opscope")["numerics"])
    # The CPU rounds a product's activations to 8 bits.
    parting = next(row for row in result["divergence"] if row["difference"] > 1e-4)
    assert (parting["weight"], parting["b_backend"]) == ("blk.0.attn_q.weight", "Vulkan0")
    assert result["divergence"][-1]["difference"] < 0.1
