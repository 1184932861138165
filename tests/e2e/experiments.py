"""What the tests of numerics, routes and bundles share."""

import json
import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest

from scripts import assets, downloads
from scripts.hosts import compile_library
from support import execute, opscope, record, report

POCL = {"OCL_ICD_VENDORS": "pocl.icd", "POCL_CACHE_DIR": downloads.cache_directory() / "pocl"}


def findings(result):
    return {finding["id"]: finding for finding in result["findings"]}


def note(result, wanted):
    return next(it["text"] for it in result["notes"] if it["id"] == wanted)


def experiment(command, *flags, capture="run.opscope", **options):
    record(command, capture, *flags, **options)
    return report(capture)


def error_of(actual, expected):
    return np.linalg.norm(np.float64(actual) - expected) / np.linalg.norm(expected)


def dumped(folder):
    return [np.load(path) for path in sorted(Path(folder).iterdir())]


def altered_model(source, changes, path="altered.gguf"):
    """`changes` has a function for each tensor to change in place. That of a quantised one is given its scales."""
    shutil.copyfile(source, path)
    for tensor in gguf.GGUFReader(path, "r+").tensors:
        if tensor.name in changes:
            block_bytes = gguf.GGML_QUANT_SIZES[tensor.tensor_type][1]
            is_quantised = tensor.data.dtype == np.uint8
            scales = tensor.data.view(np.float16).reshape(-1, block_bytes // 2)[:, 0] if is_quantised else None
            changes[tensor.name](tensor.data if scales is None else scales)
    return Path(path)


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    source = assets.REPOSITORY / "examples" / "cl_attention"
    build = tmp_path_factory.mktemp("cl_attention")
    execute(["cmake", "-S", source, "-B", build, "-G", "Ninja", "-DCMAKE_C_FLAGS=-O2 -Wall -Wextra -Werror"])
    execute(["cmake", "--build", build])
    return build / "cl_attention"


def capture_example(example, folder, *extents):
    """Its bundle, annotated with what it prints."""
    flags = ("--capture-kernels", "*", "--bundle", folder / "bundle")
    done = record([example, *extents], folder / "example.opscope", *flags, env=POCL)
    (folder / "annotation.json").write_text(done.stdout)
    opscope("replay", folder / "bundle", "--annotate", folder / "annotation.json")
    return folder / "bundle"


@pytest.fixture(scope="session")
def small_bundle(example, tmp_path_factory):
    """4 heads and 2 KV heads of size 16, with 8 queries and 16 keys."""
    return capture_example(example, tmp_path_factory.mktemp("small"), 4, 2, 16, 8, 16)


def edited_bundle(source, edit, folder="edited"):
    shutil.copytree(source, folder)
    manifest = json.loads(Path(folder, "manifest.json").read_text())
    edit(manifest)
    Path(folder, "manifest.json").write_text(json.dumps(manifest))
    return Path(folder)


def spied():
    """Variables with which the driver's launches and finishes go into the file `calls`."""
    return {"OPENCL_LAYERS": compile_library("opencl_spy")}


def spied_calls():
    calls = Path("calls").read_text().split()
    Path("calls").unlink()
    return calls


def attention(q, k, v, scale, mask=0):
    """By NumPy, from and to [head][token][value]."""
    k, v = (np.repeat(np.float64(it), len(q) // len(it), axis=0) for it in (k, v))
    scores = np.float64(q) @ k.swapaxes(1, 2) * scale + mask
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    return weights / weights.sum(axis=2, keepdims=True) @ v
