"""Verdicts that must follow from what is true now: `tune` after a change, and `gate` on a machine with no GPU."""

import os
import signal
from pathlib import Path

import pytest
from stand_ins import as_json, diffusion, script, start, wait_until

from scripts import assets
from support import opscope

SEARCH = ["--objective", "generate_image", "--no-diff", "--timeout", "400s", "--try", "A=a,b"]
# The fifth run waits to be interrupted.
PROGRAM = """echo >> count; [ "$(wc -l < count)" != 5 ] || {{ touch waiting; sleep 500; }}
seconds=10; [ "$A" != "{fastest}" ] || seconds=1"""
NO_GPU = "warning: no usable GPU found, --gpu-layers option will be ignored"
GPU = "ggml_cuda_init: found 1 CUDA devices:\n  Device 0: NVIDIA H200, compute capability 9.0, VMM: yes"


def interrupt_search(*command):
    process = start("tune", *SEARCH, "--", *command)
    wait_until(Path("waiting").exists)
    os.killpg(process.pid, signal.SIGINT)
    assert "to resume" in process.communicate()[1]


def assert_searches_anew(*command):
    """Every run that the search counts is a new one."""
    summary = as_json("tune", *SEARCH, "--", *command)["summary"]
    assert (summary["winner"], summary["runs"]) == ("A=b", len(Path("count").read_text()) - 5)


@pytest.mark.parametrize("command", ["./bin/program", "program"])
def test_tune_starts_again_after_the_program_is_rebuilt(monkeypatch, command):
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    diffusion(PROGRAM.format(fastest="a"), "bin/program")
    interrupt_search(command)
    diffusion(PROGRAM.format(fastest="b"), "bin/program")
    assert_searches_anew(command)


@pytest.mark.parametrize("arguments", [["-m", "model.gguf"], ["--model=model.gguf"], ["-m", "link.gguf"]], ids=" ".join)
def test_tune_starts_again_after_the_model_is_replaced_by_one_of_the_same_size(arguments):
    program = diffusion(PROGRAM.format(fastest="$(cut -c 5 model.gguf)"))
    Path("model.gguf").write_text("GGUFa")
    Path("link.gguf").symlink_to("model.gguf")
    interrupt_search(program, *arguments)
    Path("model.gguf").write_text("GGUFb")
    assert_searches_anew(program, *arguments)


def test_tune_resumes_if_only_what_the_program_writes_has_changed():
    program = diffusion(PROGRAM.format(fastest="b") + '; date +%N > "$4"')
    Path("model.gguf").write_text("GGUF")
    command = (program, "-m", "model.gguf", "-o", "out.txt")
    interrupt_search(*command)
    summary = as_json("tune", *SEARCH, "--", *command)["summary"]
    assert (summary["winner"], summary["runs"]) == ("A=b", len(Path("count").read_text()) - 1)


def gpu_build():
    """A llama-bench that finds a GPU only if the file `gpu` exists, and is as fast either way."""
    return script(
        "llama-bench",
        f"""
if [ -e gpu ]; then echo "{GPU}" >&2; backend=CUDA gpu="NVIDIA H200"; else echo "{NO_GPU}" >&2; backend=CPU; fi
speed=${{SPEED:-50}}
echo '{{"build_commit": "0", "model_type": "x", "backends": "'$backend'", "gpu_info": "'"$gpu"'",' \\
  '"n_prompt": 0, "n_gen": 8, "avg_ns": '$((8000000000 / speed))', "avg_ts": '$speed', "stddev_ts": 0}}'""",
    )


def reasons(*arguments, status, **options):
    return as_json("gate", "-n", 1, *arguments, status=status, **options)["summary"]["reasons"]


@pytest.mark.parametrize("settings", ["", "-ngl 0", "-dev none", "-ngl 99 -dev none"])
def test_gate_passes_a_cpu_run_of_a_build_that_found_no_gpu(settings):
    assert reasons("--min", "decode=30", "--", gpu_build(), *settings.split(), status=0) == []


@pytest.mark.parametrize("settings", ["-ngl 99", "--n-gpu-layers 1", "-dev CUDA0", "--device Vulkan0"])
def test_gate_fails_if_the_command_asks_for_the_gpu_that_was_not_found(settings):
    arguments = ("--min", "decode=30", "--", gpu_build(), *settings.split())
    assert reasons(*arguments, status=1) == ["fallback"]
    assert reasons("--allow-fallback", *arguments, status=0) == []


def test_gate_fails_if_the_preset_asks_for_the_gpu_that_was_not_found():
    Path("p.toml").write_text('arguments = ["-ngl", "99"]\n[gate]\nmin.decode = 30\n')
    assert reasons("p.toml", "--", gpu_build(), status=1) == ["fallback"]


@pytest.mark.parametrize("tuned_on_gpu", [True, False])
def test_gate_needs_a_gpu_only_for_a_preset_that_was_tuned_on_one(tuned_on_gpu):
    if tuned_on_gpu:
        Path("gpu").touch()
    opscope("tune", "--no-diff", "--try", "SPEED=100", "--", gpu_build())
    assert reasons("tuned.toml", status=0) == []
    Path("gpu").unlink(missing_ok=True)
    assert reasons("tuned.toml", status=int(tuned_on_gpu)) == (["fallback"] if tuned_on_gpu else [])


@pytest.mark.parametrize("settings", ["", "-dev none"])
def test_the_manuals_gate_passes_on_a_stock_build(settings):
    command = [assets.stock_llama() / "bin" / "llama-bench", "-m", assets.synthetic_model("tiny"), *settings.split()]
    limits = ("--min", "decode=0.001", "--max", "peak_memory=6GiB")
    assert reasons(*limits, "--", *command, "-p", 0, "-n", 4, "-r", 1, "-t", 1, status=0) == []
