"""`run --capture-kernels` and `opscope replay`, on PoCL."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from experiments import POCL, attention, edited_bundle, error_of, experiment, note, spied, spied_calls

from scripts.hosts import compile_program
from support import BUILD, FIXTURES, by_name, execute, opscope, record

STEPS = ["import_q", "import_k", "import_v", "score", "weigh"]


def replay(bundle, *flags, status=0, env=None):
    done = opscope("replay", bundle, "--repeat", 1, "--format", "json", *flags, env=POCL | (env or {}), check=False)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout) if status < 2 else done.stderr


def capture(command, selector="*", folder="bundle"):
    return record(command, "run.opscope", "--capture-kernels", selector, "--bundle", folder, env=POCL)


def manifest(folder="bundle"):
    return json.loads(Path(folder, "manifest.json").read_text())


def captured_inputs(bundle):
    return [
        np.fromfile(bundle / "data" / f"{name}.bin", np.float32).reshape(-1, tokens, 16)
        for name, tokens in (("q", 8), ("k", 16), ("v", 16))
    ]


def test_the_examples_bundle_replays_bit_for_bit_and_computes_attention(small_bundle):
    result = replay(small_bundle, "-o", "result.npy")
    assert result["summary"]["identical"] and result["notes"] == []
    assert [row["name"] for row in result["steps"]] == STEPS and all(row["median_ns"] > 0 for row in result["steps"])
    assert list(by_name(result["outputs"])) == ["q_half", "k_half", "v_image", "scores", "result"]
    assert error_of(np.load("result.npy").reshape(4, 8, 16), attention(*captured_inputs(small_bundle), 0.25)) < 2e-3


def test_a_bundle_of_version_1_still_replays():
    assert [row["verdict"] for row in replay(FIXTURES / "version-1.bundle")["outputs"]] == ["identical"] * 3


def test_clblasts_kernels_replay_bit_for_bit():
    capture([compile_program("clblast_host", ("-lclblast", "-lOpenCL"))])
    result = replay("bundle")
    assert result["summary"]["identical"] and len(result["outputs"]) == 3
    assert [row["kernel"] for row in result["steps"]][1:] == ["Xnrm2", "Xnrm2Epilogue"]
    replay("bundle", "--output-buffer", "cgm", "-o", "replayed")
    assert Path("replayed").read_bytes() == Path("result").read_bytes()


def variety(way):
    return [compile_program("opencl_variety", ("-ldl",)), way]


@pytest.mark.parametrize("way", ["source", "binary"])
def test_views_samplers_copies_and_the_programs_own_writes_replay(way):
    printed = capture(variety(way)).stdout
    assert printed == execute(variety(way), env=POCL).stdout == "127 554 574 591\n"
    assert list(manifest()["programs"][0]) == ["id", way]
    result = replay("bundle", "-o", "sum.npy")
    assert [row["kernel"] for row in result["steps"]] == ["apply", None, "gather", None, "gather"]
    assert result["summary"]["identical"] and list(np.load("sum.npy")[[0, 4, 8, 15]]) == [127, 554, 574, 591]
    if way == "binary":
        foreign = edited_bundle("bundle", lambda it: it.update(device="Adreno 750"))
        assert "is a binary for Adreno 750, and this device is" in replay(foreign, status=2)


def test_a_launch_that_waits_for_the_program_is_not_captured_and_does_not_hang():
    result = experiment(variety("gated"), "--capture-kernels", "*", env=POCL)
    assert "user event" in note(result, "capture-failed") and result["summary"]["exit_status"] == 0
    assert not list(Path().glob("*.bundle"))


@pytest.mark.parametrize(
    "selector, steps",
    [("import_*", STEPS[:3]), ("import_k..score", STEPS[1:4]), ("import_?@3+2", STEPS[2:4]), ("weigh+9", STEPS[4:])],
)
def test_a_selector_picks_a_stretch(example, selector, steps):
    capture([example, 4, 2, 16, 8, 16], selector)
    assert [step["id"] for step in manifest()["steps"]] == steps
    assert replay("bundle")["summary"]["identical"]


def test_a_selector_that_is_malformed_or_matches_nothing_is_explained(example):
    result = experiment([example, 4, 2, 16, 8, 16], "--capture-kernels", "softmax", env=POCL)
    assert "no OpenCL kernel matched" in note(result, "nothing-captured") and not list(Path().glob("*.bundle"))
    refused = record([example], "run.opscope", "--capture-kernels", "score+0", check=False)
    assert refused.returncode == 2 and "FIRST..LAST" in refused.stderr and refused.stdout == ""


def test_inputs_and_scalars_can_be_overridden(small_bundle):
    q, k, v = captured_inputs(small_bundle)
    np.save("v.npy", np.float64(v[:, ::-1]))
    (2 * k).tofile("k.raw")
    flags = ("--input", "v=v.npy", "--input", "2=k.raw", "--scalar", "score.scale=0.1", "--scalar", "used_keys=9")
    assert not replay(small_bundle, *flags, "-o", "result.npy")["summary"]["checked"]
    expected = attention(q, 2 * k[:, :9], v[:, ::-1][:, :9], 0.1)
    assert error_of(np.load("result.npy").reshape(q.shape), expected) < 2e-3
    replay(small_bundle, "--output-buffer", "k_half", "--type", "f16", "-o", "k.npy")
    assert np.array_equal(np.load("k.npy"), np.float16(k).ravel())


def test_whole_numbers_stay_whole(small_bundle):
    np.save("indices.npy", np.arange(-256, 256))
    replay(small_bundle, "--input", "q=indices.npy", "--output-buffer", "q", "-o", "back")
    assert np.array_equal(np.fromfile("back", np.int32), np.arange(-256, 256))


def test_other_results_fail_unless_they_are_within_the_tolerance(small_bundle):
    nudged = ("--scalar", "score.6=0.2501")
    outputs = by_name(replay(small_bundle, *nudged, status=1)["outputs"])
    assert outputs["scores"]["relative_error"] == pytest.approx(4e-4, rel=0.01)
    assert by_name(replay(small_bundle, *nudged, "--tolerance", "0.1%")["outputs"])["result"]["verdict"] == "close"
    assert replay(small_bundle, *nudged, "--output-buffer", "q_half")["summary"]["identical"]
    replay(small_bundle, "--order", "score,import_q,import_k,import_v,weigh", status=1)


def test_order_work_groups_and_finishing_reach_the_driver(small_bundle):
    def calls(*flags):
        assert replay(small_bundle, *flags, env=spied())["summary"]["identical"]
        made = spied_calls()
        return made[: len(made) // 2]

    assert calls() == [*STEPS, "finish"]
    assert calls("--finish", "each") == [call for step in STEPS for call in (step, "finish")]
    flags = ("--order", "h30_op_schedule", "--local", "score=8x2x1", "--finish", "never")
    assert calls(*flags) == ["import_q", "import_k", "score/8", "import_v", "weigh"]


def test_tune_searches_a_replay_and_discards_what_changes_its_results(small_bundle):
    tries = ("--try", "--order=weigh", "--objective", "replay", "--no-diff", "--format", "json")
    done = opscope("tune", *tries, "--", BUILD / "opscope", "replay", small_bundle, env=POCL)
    rows = by_name(json.loads(done.stdout)["candidates"])
    assert rows["baseline"]["failure"] is None and "the results differ" in rows["--order weigh"]["failure"]


def set_in(*path, to):
    def edit(manifest):
        for key in path[:-1]:
            manifest = manifest[key]
        manifest[path[-1]] = to

    return edit


@pytest.mark.parametrize(
    "edit, cause",
    [
        (set_in("bundle", to=2), "it has version 2"),
        (set_in("stpes", to=[]), "stpes is not known"),
        (set_in("steps", 3, "global", to="16"), "steps[3].global must be a list"),
        (set_in("steps", 3, "global", 0, to=-16), "steps[3].global[0] must be a whole number"),
        (set_in("steps", 3, "local", to=[4]), "local sizes and offsets must be as many"),
        (set_in("steps", 3, "local", to=[5, 1, 1]), "does not divide the global size"),
        (set_in("steps", 3, "kernel", to="scare"), "the program has no such kernel"),
        (set_in("steps", 3, "arguments", 0, "memory", to="gone"), "names the memory 'gone'"),
        (set_in("steps", 3, "arguments", 4, "value", to=1.5), "not a value of type uint"),
        (set_in("memory", 0, "bytes", to=1 << 39), "exceeds the limit of 4 GiB"),
        (set_in("memory", 0, "bytes", to=4096), "data/q.bin is cut short"),
        (set_in("memory", 1, "id", to="q"), "more than one memory has the id 'q'"),
        (set_in("memory", 5, "image", "height", to=64), "takes 4096 bytes, not 2048"),
        (set_in("memory", 0, "initial", to={"file": "../outside"}), "leaves the bundle"),
        (set_in("programs", 0, "source", "file", to="/etc/hostname"), "leaves the bundle"),
        (set_in("programs", 0, "source", "file", to="data/../../edited-too/x"), "leaves the bundle"),
        (set_in("programs", 0, "options", to="-Dfloat4=int[2]"), "does not build"),
        (set_in("schedules", "h30_io_first", 0, to="export"), "no step is called 'export'"),
        (set_in("attention", "keys", to=64), "the attention's k takes 8192 bytes, but 'k' has 2048"),
    ],
)
def test_a_wrong_manifest_is_refused_with_its_cause(small_bundle, edit, cause):
    Path("outside").write_bytes(bytes(2048))
    assert cause in replay(edited_bundle(small_bundle, edit), status=2)


def test_damaged_files_are_refused_with_their_cause(small_bundle):
    shutil.copytree(small_bundle, "bundle")
    data = Path("bundle/data/k.bin")
    Path("outside").write_bytes(data.read_bytes())
    data.write_bytes(b"?" + data.read_bytes()[1:])
    assert "data/k.bin is damaged" in replay("bundle", status=2)
    data.unlink()
    assert "k.bin: No such file" in replay("bundle", status=2)
    data.symlink_to(Path("outside").resolve())
    assert "leaves the bundle" in replay("bundle", status=2)
    text = Path("bundle/manifest.json")
    text.write_text(text.read_text()[:900])
    assert "perhaps cut short" in replay("bundle", status=2)
    text.write_text("[" * 100_000)
    assert "nested too deeply" in replay("bundle", status=2)
    assert "has no manifest.json" in replay(".", status=2)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_and_a_source_from_windows_read_like_any(small_bundle, encoding):
    shutil.copytree(small_bundle, "bundle")
    for path in (Path("bundle/manifest.json"), Path("bundle/programs/program.cl")):
        path.write_text(path.read_text(), encoding, newline="\r\n")
    assert replay("bundle/manifest.json")["summary"]["identical"]


@pytest.mark.parametrize(
    "change", [{}, {"queries": 4}, {"scale": 1}, {"type": "f16"}, {"input_layout": "token,head"}, {"k": "v", "v": "k"}]
)
def test_an_annotation_is_held_to_the_captured_data(small_bundle, change):
    shutil.copytree(small_bundle, "bundle")
    Path("more.json").write_text(json.dumps({"attention": manifest()["attention"] | change}))
    assert ("warning" in opscope("replay", "bundle", "--annotate", "more.json").stderr) == bool(change)


def test_a_kernel_that_crashes_is_explained(small_bundle):
    assert "a kernel or its driver crashed" in replay(small_bundle, "--scalar", "head_size=4000000000", status=2)


def test_a_wrong_annotation_leaves_the_manifest_as_it_was(small_bundle):
    shutil.copytree(small_bundle, "bundle")
    Path("more.json").write_text('{"schedules": {"fast": ["nothing"]}}')
    assert "no step is called 'nothing'" in replay("bundle", "--annotate", "more.json", status=2)
    assert manifest() == manifest(small_bundle)
