"""Builds of ggml and llama.cpp that differ from what the recorder expects: newer ones, forks and odd backends."""

import json
import platform
import re
import shutil
import sys
from pathlib import Path

import pytest

from scripts import assets, gguf_models
from scripts.hosts import SOURCES, compile_host, compile_library, compile_program, linking_to
from scripts.serving import serving
from support import OPSCOPE, by_name, environment, execute, llama, note_ids, op_counts, opscope, record, report

LAYERS = gguf_models.SHAPES["tiny"].layers
x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="this library or code is for x86-64")


def newest(program, *flags):
    return [llama("newest").programs / program, "-m", assets.synthetic_model("tiny"), "-t", 1, *flags]


def lines_of(kind, done):
    return [line.split(maxsplit=1)[1] for line in done.stdout.splitlines() if line.startswith(f"{kind} ")]


def unhooked_lines(done):
    return [line for line in done.stdout.splitlines() if not line.startswith("hooked ")]


def test_the_newest_llama_completion_writes_the_same_text():
    command = newest("llama-completion", "-p", "abc", "-n", 9, "--ignore-eos", "--temp", 0, "-no-cnv", "-c", 64)
    alone = execute(command).stdout
    assert len(alone) > 12 and record(command).stdout == alone
    result = report()
    assert result["summary"]["complete"] and result["summary"]["lost"] == {}
    assert by_name(result["phases"])["decode"]["tokens"] == 8
    assert op_counts(report("run.opscope", "--phase", "decode"))["ROPE"] == 8 * 2 * LAYERS


def test_the_newest_llama_bench_has_the_tokens_that_it_reports():
    prompt, generation = json.loads(record(newest("llama-bench", "-p", 16, "-n", 4, "-r", 2, "-o", "json")).stdout)
    phases = by_name([phase for phase in report()["phases"] if phase["name"] in ("prefill", "decode")])
    assert (phases["prefill"]["tokens"], phases["decode"]["tokens"]) == (
        2 * prompt["n_prompt"],
        2 * generation["n_gen"],
    )


def test_the_newest_llama_server_answers_the_same():
    def answers(*prefix):
        with serving(llama("newest").programs, assets.synthetic_model("tiny"), prefix, environment()) as server:
            body = {"prompt": [1, 300, 400], "n_predict": 6, "temperature": 0, "n_probs": 2, "ignore_eos": True}
            reply = server.ask("/completion", body | {"logit_bias": [[500, 1000]]})
            return reply["content"], reply["completion_probabilities"]

    assert answers(OPSCOPE, "run", "-q", "-o", "run.opscope", "--") == answers()
    assert op_counts(report("run.opscope", "--phase", "decode"))["ROPE"] == 5 * 2 * LAYERS


def drive_ik(way):
    model, library = assets.synthetic_model("tiny"), assets.ik_llama() / "lib64" / "libllama.so"
    slots = compile_library("import_slots")
    if way == "ctypes":
        return [sys.executable, SOURCES / "drive_ik.py", model, library, slots]
    flags = (str(library), str(slots), f"-Wl,-rpath,{library.parent},--allow-shlib-undefined")
    return [compile_program("drive_ik", flags), model]


@x86_64
@pytest.mark.parametrize("way", ["linked", "ctypes"])
def test_ik_llama_computes_the_same_and_is_named_as_unknown(way):
    alone = execute(drive_ik(way))
    assert lines_of("state", alone) and lines_of("logits", alone)
    if way == "linked":
        _, decoded, restored = lines_of("logits", alone)
        assert decoded == restored
    assert unhooked_lines(record(drive_ik(way))) == alone.stdout.splitlines()
    result = report()
    assert "unknown-layout" in note_ids(result) and not op_counts(result)


@x86_64
@pytest.mark.parametrize("way", ["linked", "ctypes"])
def test_ik_llama_gets_no_hook(way):
    assert lines_of("hooked", record(drive_ik(way))) == []


def tensor_split(build):
    return [compile_host("tensor_split", llama(build), ("-DHAS_REPEATS",) if build == "newest" else ())]


@pytest.mark.parametrize("build", ["9222", "newest"])
@pytest.mark.parametrize("flags", [[], ["--step"], ["--numerics"]], ids=["plain", "step", "numerics"])
def test_a_tensor_split_keeps_its_values(build, flags):
    assert execute(tensor_split(build)).stdout == "4097\n" * 5
    assert record(tensor_split(build), "run.opscope", *flags).stdout == "4097\n" * 5


@pytest.mark.parametrize("build", ["9222", "newest"])
def test_nothing_recommends_stepping_a_tensor_split(build):
    record(tensor_split(build))
    assert report()["summary"]["graph_count"] == 5
    assert "--step" not in opscope("report", "run.opscope", "--all").stdout


@pytest.mark.parametrize("flags", [[], ["--numerics"]], ids=["plain", "numerics"])
def test_a_hooked_function_gets_arguments_that_opscope_does_not_know_of(flags):
    stand_in = compile_library("wide_library", ("-Wl,--no-as-needed", *linking_to(llama(), with_llama=True)))
    libraries = (str(stand_in), str(compile_library("import_slots")))
    command = [compile_program("wide_llama_host", (*libraries, *linking_to(llama(), with_llama=True)))]
    command.append(assets.synthetic_model("tiny"))
    functions = {"new_sd_ctx", *re.findall(r"ROW\([^,]+, (\w+),", (SOURCES / "wide_calls.h").read_text())}
    alone, done = execute(command), record(command, "run.opscope", *flags)
    assert sorted(lines_of("whole", alone)) == sorted(functions) and lines_of("hooked", alone) == []
    assert functions - set(lines_of("whole", done)) == set()
    assert unhooked_lines(done) == alone.stdout.splitlines()
    # With no hooks in the way, this would have shown nothing.
    assert {"llama_decode", "ggml_backend_graph_compute_async"} <= set(lines_of("hooked", done))
    assert flags or op_counts(report())["SQR"] == 3


def ggml_in_which_these_return_null(functions):
    """A folder with a copy of libggml-base, whose functions start with `xor eax, eax; ret`."""
    copy = Path("patched/libggml-base.so.0").absolute()
    copy.parent.mkdir()
    shutil.copy(llama().libraries / copy.name, copy)
    with open(copy, "r+b") as library:
        for function in functions:
            listing = execute(["objdump", "--file-offsets", f"--disassemble={function}", copy]).stdout
            library.seek(int(re.search(rf"<{function}(?:@@\w+)?> \(File Offset: (\w+)\):", listing)[1], 16))
            library.write(b"\x31\xc0\xc3")
    return copy.parent


@x86_64
@pytest.mark.parametrize(
    "functions, has_ops",
    [
        ("ggml_version ggml_commit", True),
        ("ggml_backend_dev_description ggml_backend_dev_name", True),
        ("ggml_backend_buffer_name ggml_backend_buft_name", False),
        ("ggml_backend_name", False),
        ("ggml_op_name", False),
        ("ggml_op_desc", False),
        ("ggml_type_name", False),
        ("ggml_get_name", False),
    ],
)
def test_a_library_that_returns_null_for_a_name_crashes_nothing(functions, has_ops):
    """Where a name is needed to make sense of a graph, the recorder may leave the library alone."""
    command = [compile_host("nameless_host", llama())]
    variables = {"LD_LIBRARY_PATH": ggml_in_which_these_return_null(functions.split())}
    alone = execute(command, env=variables)
    assert set(lines_of("null", alone)) >= set(functions.split())
    for capture, flags in (("run.opscope", []), ("step.opscope", ["--step"]), ("numerics.opscope", ["--numerics"])):
        assert record(command, capture, *flags, env=variables).stdout == alone.stdout
        assert report(capture)["summary"]["complete"]
    assert not has_ops or op_counts(report()) == {"MUL_MAT": 3}
