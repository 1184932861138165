"""What is made to be passed on names no folder, user or host, and what holds tensors' values is its owner's alone."""

import re
from pathlib import Path

import numpy as np
import pytest
from experiments import POCL, dumped
from leaks import as_input, assert_no_leaks, holding, outputs_fixture, stand_in, unpacked  # noqa: F401
from stand_ins import STARTED, sd_log

from scripts.hosts import compile_program
from support import FIXTURES, driver

KEY = "Zq7Kw2Xv9Tb4"
NAMES = ["marlowe", "quillbox", "heronworks", "nightjar"]
OLD_CAPTURE = FIXTURES / "secrets" / "old.capture"


def test_an_old_capture_is_shown_by_the_new_rule(outputs):
    assert all(secret in unpacked(OLD_CAPTURE) for secret in [KEY, *NAMES])
    old = as_input(OLD_CAPTURE, "wrenfield/old.opscope")
    other = as_input(FIXTURES / "cpu-moe.opscope", "wrenfield/other.opscope")
    shared = outputs.shared(old, other)
    assert all(kept in shared["shared/view.html"] for kept in ("llama-server", "tiny.gguf", "8192"))
    outputs.reports(old)
    outputs.diffs(old, other)
    outputs.opscope("gate", "--max", "wall=99s", "--log", old, "--json", "gate.json", "--junit", "gate.xml")
    assert_no_leaks(holding(shared, *NAMES, "wrenfield") + holding(outputs.texts(), KEY, "quillbox"))


def test_pages_and_exports_of_a_new_capture_hold_no_folder(outputs, tmp_path):
    program = Path(stand_in("llama-server")[0]).resolve()
    models = ["-m", "/srv/heronworks/big.gguf", "--lora=../nightjar/style.gguf", "-md", "/home/marlowe/draft.gguf"]
    variables = {"LLAMA_ARG_MMPROJ": "/mnt/quillbox/eyes.gguf"}
    outputs.record([program, *models], tmp_path / "run.opscope", "-q", env=variables)
    assert "/srv/heronworks/big.gguf" in unpacked(tmp_path / "run.opscope")
    shared = outputs.shared(tmp_path / "run.opscope")
    assert "big.gguf" in shared["shared/view.html"]
    assert_no_leaks(holding(shared, *NAMES, tmp_path.name))


def test_a_page_does_not_say_where_tensors_were_dumped(outputs, tmp_path):
    flags = ["-q", "--dump", "result_output", "--dump-to", tmp_path / "nightjar"]
    outputs.record(driver(), "run.opscope", *flags, stdin="d 1\n")
    assert_no_leaks(holding(outputs.shared("run.opscope", every_format=False), "nightjar", tmp_path.name))


PRIVATE = f"--api-key {KEY} in /srv/heronworks/marlowe/jobs from http://quillbox.example/?token={KEY}"
# For each way in which a report quotes a log: the log, and a harmless part of the line, which must still be shown.
QUOTED_LOGS = {
    "fallback": (f"[WARN ] vae.cpp:7 - falling back to CPU: {PRIVATE}\n" + sd_log(1), "falling back to CPU"),
    "failed backend": (f"ggml_cuda_init: failed to initialize CUDA: {PRIVATE}\n" + sd_log(1), "failed to initialize"),
    "flash attention": (
        f"llama_context: Flash Attention tensor is assigned to device CPU {PRIVATE}\n" + sd_log(1),
        "assigned to device",
    ),
    "assertion": (sd_log(1) + "/srv/heronworks/marlowe/ggml.c:12: GGML_ASSERT(rows > 0) failed\n", "GGML_ASSERT"),
    # This is how a shell tells of a crash: with the whole command.
    "crash": (sd_log(1) + f"run.sh: line 3: 77 Aborted (core dumped) ./sd-cli {PRIVATE}\n", "core dumped"),
    "last message": (sd_log(1) + STARTED + f"[INFO ] main.cpp:9 - saving with {PRIVATE}\n", "saving with"),
}


@pytest.mark.parametrize("kind", QUOTED_LOGS)
def test_a_quoted_log_line_loses_its_keys_and_folders(outputs, kind):
    text, harmless = QUOTED_LOGS[kind]
    Path("../run.log").write_text(text)
    assert harmless in outputs.opscope("report", "../run.log", "--format", "json").stdout
    outputs.reports("../run.log", every_format=False)
    verdicts = ["--json", "gate.json", "--junit", "gate.xml"]
    done = outputs.opscope("gate", "--max", "generate_image=9s", "--log", "../run.log", *verdicts, check=False)
    assert done.returncode in (0, 1), done.stderr
    outputs.shared("../run.log", every_format=False)
    assert_no_leaks(holding(outputs.texts(), KEY, *NAMES))


def open_to_others(*names):
    paths = [path for name in names for path in [Path(name), *Path(name).rglob("*")]]
    return [f"{path} has mode {path.stat().st_mode & 0o777:o}" for path in paths if path.stat().st_mode & 0o077]


def test_a_numerics_capture_is_its_owners_alone_even_in_place_of_an_ordinary_one(outputs):
    done = outputs.record(driver(), "run.opscope", stdin="d 1\n", umask=0o022)
    assert open_to_others("run.opscope") and "reveal" not in done.stderr
    for capture in ("new.opscope", "run.opscope"):
        done = outputs.record(driver(), capture, "--numerics", stdin="d 1\n", umask=0o022)
        assert open_to_others(capture) == []
        assert "reveal" in done.stderr


@pytest.mark.parametrize("form", ["tensor", "npy"])
def test_a_dump_is_its_owners_alone(outputs, form):
    flags = ["--dump", "result_*", "--dump-to", "dump", "--dump-format", form]
    done = outputs.record(driver(), "run.opscope", *flags, stdin="d 1\n", umask=0o022)
    assert list(Path("dump").iterdir())
    assert open_to_others("run.opscope", "dump") == []
    assert "reveal" in done.stderr


def test_a_bundle_is_its_owners_alone(outputs):
    command = [compile_program("opencl_variety", ("-ldl",)), "source"]
    done = outputs.record(command, "run.opscope", "--capture-kernels", "*", "--bundle", "bundle", env=POCL, umask=0o022)
    assert open_to_others("bundle") == []
    assert "reveal" in done.stderr
    Path("annotation.json").write_text('{"schedules": {}}')
    outputs.opscope("replay", "bundle", "--annotate", "annotation.json", env=POCL, umask=0o022)
    assert Path("bundle/manifest.json").exists() and open_to_others("bundle") == []


def values_among(text, values):
    """Those that the text holds to six digits, or as floats of either width."""
    written = {f"{abs(float(number)):.5e}" for number in re.findall(r"\d+\.\d{3,}(?:e[-+]?\d+)?", text)}
    data = text.encode("latin-1")
    return [
        value
        for value in values
        if f"{abs(value):.5e}" in written
        or any(np.array(value, kind).tobytes() in data for kind in ("<f4", "<f8", ">f8"))
    ]


def test_pages_and_exports_hold_no_values_of_a_token(outputs):
    # With one token in the run, a tensor's range over the whole run is that token's.
    flags = ["-q", "--dump", "*", "--dump-to", "../dump", "--dump-format", "npy"]
    outputs.record(driver(), "run.opscope", *flags, stdin="d 1\n")
    tensors = [np.float64(tensor) for tensor in dumped("../dump") if np.isfinite(tensor).all() and tensor.any()]
    # Headroom is the largest magnitude in another form.
    figures = [(it.min(), it.max(), np.sqrt(np.mean(it**2)), 65504 / np.abs(it).max()) for it in tensors]
    # A round number can be in any file.
    values = {float(value) for row in figures for value in row if float(f"{value:.3e}") != float(f"{value:.5e}")}
    full_report = outputs.opscope("report", "run.opscope", "--format", "json", "--top", 0).stdout
    assert len(values_among(full_report, values)) > 50

    shared = outputs.shared("run.opscope", every_format=False)
    found = {name: len(values_among(text, values)) for name, text in shared.items()}
    # One or two of several hundred may match another number by chance.
    assert_no_leaks([f"{name} holds {count} values" for name, count in found.items() if count > 2])
