"""`run --replay`: the example's bundle in the place of ggml's attention."""

from pathlib import Path

import numpy as np
import pytest
from experiments import (
    POCL,
    attention,
    capture_example,
    dumped,
    edited_bundle,
    error_of,
    experiment,
    findings,
    note,
    spied,
    spied_calls,
)

from scripts.hosts import compile_host
from support import LAVAPIPE, driver, llama, record

SCALE = 0.2
NEW, OLD = "GGML_OPENCL_REPLAY_", "GGML_OPENCL_MLDRIFT_"
ON = POCL | {"GGML_OPENCL_REPLAY_FA": 1}


class Node:
    """One attention with seeded operands, in a program that uses stock ggml."""

    def __init__(self, bundle, queries=8, keys=16, heads=4, masked=False):
        random = np.random.default_rng(5)
        self.bundle = bundle
        self.q = np.float32(random.normal(0, 1, (heads, queries, 16)))
        self.k, self.v = np.float16(random.normal(0, 1, (2, 2, keys, 16)))
        self.mask = np.float16(np.triu(np.full((queries, keys), -np.inf if masked else 0), 1 + keys - queries))
        for name, values in zip("abcd", (self.q, self.k, self.v, self.mask)[: 4 if masked else 3], strict=False):
            values.tofile(name)
        self.command = [compile_host("ggml_op", llama()), "attention", SCALE, 16, heads, 2, queries, keys]

    def run(self, *flags, env=ON):
        """The result, as [head][token][value]."""
        self.report = experiment(self.command, "--replay", self.bundle, *flags, env=env)
        self.raw = np.fromfile("result", np.float32)
        return self.raw.reshape(-1, len(self.q), 16).swapaxes(0, 1)

    def replayed(self, **variables):
        result = self.run(env=ON | variables)
        assert self.report["summary"]["attention_replayed"] == 1, self.report["notes"]
        return result

    def refusal(self, env=ON):
        assert error_of(self.run(env=env), self.expected()) < 5e-3
        (row,) = self.report["replay"]
        assert (row["by"], row["calls"]) == ("ggml", 1)
        return row["reason"]

    def expected(self, scale=SCALE, keys=slice(None)):
        return attention(self.q, self.k[:, keys], self.v[:, keys], scale, self.mask[:, keys])


def close(actual, expected):
    return error_of(actual, expected) < 2e-3


either_name = pytest.mark.parametrize("prefix", [NEW, OLD])


def test_the_bundle_stands_in_for_attention_in_stock_llama_cpp(example):
    # llama.cpp pads its ten keys to 256, and masks the rest.
    bundle = capture_example(example, Path.cwd(), 4, 2, 64, 8, 32)

    def logits(folder, *flags):
        flags = (*flags, "--dump", "result_output", "--dump-to", folder, "--dump-format", "npy")
        result = experiment(driver(), *flags, stdin="p 8\nd 2\np 9\n", env=ON | {NEW + "DYNAMIC_4352": 1})
        return result, np.array(dumped(folder))

    result, replayed = logits("replayed", "--replay", bundle, "--replay-check")
    assert (result["summary"]["attention_replayed"], result["summary"]["attention_by_ggml"]) == (3 * 4, 4)
    assert 0 < result["replay"][0]["relative_error"] < 1e-2 and result["findings"] == []
    assert "more than the bundle's 8 queries" in result["replay"][1]["reason"]
    # ggml rounds activations to 8 bits, which magnifies any change.
    assert 0 < error_of(replayed, logits("usual")[1]) < 0.05


@pytest.mark.parametrize("masked", [False, True])
def test_the_result_is_attention_and_the_reported_error_is_the_one_against_ggml(small_bundle, masked):
    node = Node(small_bundle, masked=masked)
    ggmls = node.run(env=POCL)
    assert close(node.run("--replay-check"), node.expected())
    assert node.report["replay"][0]["relative_error"] == pytest.approx(error_of(node.run(), ggmls), rel=1e-3)


def test_either_name_turns_it_on_and_the_new_one_wins(small_bundle):
    node = Node(small_bundle)
    assert "GGML_OPENCL_REPLAY_FA is not on" in node.refusal(POCL)
    assert "is not on" in node.refusal(POCL | {"GGML_OPENCL_REPLAY_FA": 0, "GGML_OPENCL_MLDRIFT": 1})
    node.run(env=POCL | {"GGML_OPENCL_MLDRIFT": 1})
    assert node.report["summary"]["attention_replayed"] == 1
    assert close(node.replayed(**{NEW + "Q_SCALE_MUL": 2, OLD + "Q_SCALE_MUL": 3}), node.expected(2 * SCALE))


@either_name
def test_q_scale_and_no_scale(small_bundle, prefix):
    node = Node(small_bundle)
    assert close(node.run("--replay-check", env=ON | {prefix + "Q_SCALE_MUL": 0.5}), node.expected(SCALE / 2))
    assert list(findings(node.report)) == ["replay-differs"]
    # What is left is the kernels' own scale.
    assert close(node.replayed(**{prefix + "NO_SCALE": 1, prefix + "Q_SCALE_MUL": 3}), node.expected(0.25))


@pytest.mark.parametrize("prefix, swapped", [(NEW, "q,v,k"), (OLD, "042")])
def test_input_map(small_bundle, prefix, swapped):
    node = Node(small_bundle)
    assert close(node.replayed(**{prefix + "INPUT_MAP": swapped}), attention(node.q, node.v, node.k, SCALE))


@pytest.mark.parametrize("prefix, memory", [(NEW, "q"), (OLD, "0")])
def test_output_buffer(small_bundle, prefix, memory):
    node = Node(small_bundle)
    node.replayed(**{prefix + "OUTPUT_BUF": memory})
    assert close(node.raw, node.q.ravel() * SCALE / 0.25)


@either_name
def test_no_reorder(small_bundle, prefix):
    node = Node(small_bundle)
    node.replayed(**{prefix + "NO_REORDER_OUT": 1})
    assert close(node.raw, node.expected().ravel())


@either_name
@pytest.mark.parametrize(
    "knobs, kept",
    [
        ({"KV_KEEP_HEAD": 5, "KV_KEEP_TAIL": 1}, np.r_[0:5, 13:24]),
        ({"KV_KEEP_TAIL": 3, "KV_CROP_TAIL": 1}, np.r_[0:13, 21:24]),
        ({"KV_CROP_TAIL": 1}, np.r_[8:24]),
    ],
)
def test_longer_keys_are_cropped_as_told(small_bundle, prefix, knobs, kept):
    node = Node(small_bundle, keys=24, masked=True)
    assert close(node.replayed(**{prefix + name: value for name, value in knobs.items()}), node.expected(keys=kept))


@pytest.mark.parametrize("prefix, dropped", [(NEW, "mask"), (OLD, "key_count")])
def test_dynamic_length_hides_its_padding_by_a_mask_or_a_count(small_bundle, prefix, dropped):
    node = Node(edited_bundle(small_bundle, lambda it: it["attention"].pop(dropped)), queries=5, keys=11)
    assert "DYNAMIC_4352 is off" in node.refusal()
    assert close(node.replayed(**{prefix + "DYNAMIC_4352": 1}), node.expected())


@either_name
@pytest.mark.parametrize(
    "knobs, calls",
    [
        ([], "import_q import_k import_v score weigh"),
        (["FORCE_FINISH"], "import_q import_k import_v score weigh finish"),
        (["H30_OP_SCHEDULE"], "import_q import_k score import_v weigh"),
        (["H30_SIMPLE_ORDER", "H30_OP_SCHEDULE"], "import_k import_q import_v score weigh"),
        (["H30_IO_FIRST", "H30_SIMPLE_ORDER"], "import_v import_k import_q score weigh"),
    ],
)
def test_schedules_and_a_forced_finish_reach_the_driver(small_bundle, prefix, knobs, calls):
    node = Node(small_bundle)
    assert close(node.replayed(**spied(), **{prefix + knob: 1 for knob in knobs}), node.expected())
    assert spied_calls() == calls.split()


def test_halves_and_tokens_first_are_laid_out_as_the_manifest_says(small_bundle):
    def pass_q_through(manifest):
        manifest["attention"].update(type="f16", input_layout="token,head", output_layout="token,head", output="q")

    node = Node(edited_bundle(small_bundle, pass_q_through))
    assert np.array_equal(node.replayed(**{NEW + "NO_SCALE": 1}), np.float16(node.q))


def test_shapes_that_do_not_fit_go_to_ggml_and_are_counted(small_bundle):
    assert "it has 6 heads" in Node(small_bundle, heads=6).refusal()
    assert "no KV variable crops them" in Node(small_bundle, keys=17).refusal()
    maskless = edited_bundle(small_bundle, lambda it: it["attention"].pop("mask"))
    assert "the bundle takes none" in Node(maskless, masked=True).refusal()


def as_foreign_binary(manifest):
    manifest["programs"][0]["binary"] = manifest["programs"][0].pop("source")
    manifest["device"] = "Adreno 750"


@pytest.mark.parametrize(
    "edit, variables, cause",
    [
        (as_foreign_binary, {}, "is a binary for Adreno 750"),
        (lambda it: it.pop("schedules"), {OLD + "H30_IO_FIRST": 1}, "MLDRIFT_H30_IO_FIRST needs a schedule"),
        (len, {NEW + "INPUT_MAP": "q,k"}, "must name the memories for q, k and v"),
        (len, {NEW + "OUTPUT_BUF": "mask"}, "takes 2048 bytes, but 'mask' has 512"),
        (len, {NEW + "Q_SCALE_MUL": "1,5"}, "must be a number above 0"),
    ],
)
def test_a_bundle_that_cannot_be_used_leaves_attention_to_ggml(small_bundle, edit, variables, cause):
    node = Node(edited_bundle(small_bundle, edit))
    assert "could not be used" in node.refusal(ON | variables) and cause in note(node.report, "replay-failed")


def test_a_bundle_that_is_no_attention_is_refused_before_the_program_starts(small_bundle):
    bundle = edited_bundle(small_bundle, lambda it: it.pop("attention"))
    refused = record(["touch", "started"], "run.opscope", "--replay", bundle, check=False)
    assert refused.returncode == 2 and "--annotate" in refused.stderr and not Path("started").exists()


def test_other_backends_are_refused_by_name(small_bundle):
    result = experiment(driver("tiny", "gpu_layers=99"), "--replay", small_bundle, stdin="d 1\n", env=ON | LAVAPIPE)
    assert "Vulkan0" in note(result, "replay-refused") and result["summary"]["attention_by_ggml"] == 4
