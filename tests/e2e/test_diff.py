"""`opscope diff` on real runs. The changes are large, so that no noise can hide them."""

import json
import re
import shlex

import pytest

from scripts import assets
from scripts.hosts import compile_library
from support import FIXTURES, by_name, driver, execute, host, llama, note_ids, opscope, record


def diff(*arguments, status=0):
    done = opscope("diff", *arguments, "--format", "json", check=False)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def bench(capture, *flags):
    record([llama().programs / "llama-bench", "-m", assets.synthetic_model("tiny"), "-r", "1", *flags], capture)


def test_a_capture_does_not_differ_from_itself(llama_capture):
    is_disturbed = "disturbed" in note_ids(diff(llama_capture, llama_capture))
    result = diff(llama_capture, llama_capture, "--fail-above", "0%", status=3 if is_disturbed else 0)
    assert {row["verdict"] for row in result["rows"] + result["phases"]} == {"within noise"}
    assert result["differences"] == result["findings"] == []
    assert note_ids(result) - {"disturbed", "too-noisy"} == {"single-run"}
    assert all(row["change_low"] < 0 < row["change_high"] for row in result["phases"])


@pytest.mark.parametrize("key", ["op", "weight", "tensor", "layer", "shape", "kernel"])
def test_rows_match_across_builds_fusion_quantisation_and_length(key):
    record(driver(build="7700"), "a", stdin="d 30\n")
    record(driver(assets.synthetic_model("tiny", "Q8_0")), "b", stdin="d 90\n")
    result = diff("a", "b", "--by", key)
    assert result["phases"][0]["depth"] == "0-29"
    assert sum(row["change_ns"] for row in result["rows"]) == pytest.approx(result["phases"][0]["change_ns"], abs=100)
    changes = [abs(row["change_ns"]) for row in result["rows"]]
    assert changes == sorted(changes, reverse=True)
    matched = [row for row in result["rows"] if row["name"].startswith(("MUL_MAT", "RMS_NORM", "layer"))]
    assert matched and all(row["a_ns"] and row["b_ns"] for row in matched)
    assert {"ggml version", "model"} <= set(by_name(result["differences"]))
    if key == "op":
        assert by_name(result["rows"])["MUL_MAT"]["detail"] == "CPU q4_0 → CPU q8_0"
        assert by_name(result["rows"])["RMS_NORM+MUL"]["detail"] == "CPU → CPU fused"


def test_flash_attention_is_set_against_the_ops_it_replaces():
    bench("a", "-p", "0", "-n", "20", "-fa", "0")
    bench("b", "-p", "0", "-n", "20", "-fa", "1")
    result = diff("a", "b")
    rows = by_name(result["rows"])
    assert rows["FLASH_ATTN_EXT"]["a_ns"] == rows["MUL_MAT (attention)"]["b_ns"] == rows["SOFT_MAX"]["b_ns"] == 0
    assert (rows["SOFT_MAX"]["verdict"], rows["FLASH_ATTN_EXT"]["verdict"]) == ("faster", "slower")
    assert [line.rsplit(" ", 2)[1:] for line in opscope("diff", "a", "b").stdout.splitlines()[1:3]] == [
        ["-fa", "0"],
        ["-fa", "1"],
    ]
    assert [by_name(result["differences"])["-fa"][side] for side in "ab"] == ["0", "1"]


def test_a_librarys_build_id_is_the_one_that_readelf_shows():
    record(driver(build="newest"), "a", stdin="d 2\n")
    record(driver(), "b", stdin="d 2\n")
    notes = execute(["readelf", "-n", llama("newest").libraries / "libggml-cpu.so"]).stdout
    assert (
        by_name(diff("a", "b")["differences"])["build of libggml-cpu"]["a"]
        == re.search(r"Build ID: (\w{12})", notes)[1]
    )


def test_llama_benchs_tests_pair_by_name():
    bench("a", "-p", "8,16", "-n", "0")
    bench("b", "-p", "32,16,8", "-n", "0")
    result = diff("a", "b")
    assert [phase["test"] for phase in result["phases"]] == ["pp8", "pp16"] and "unpaired" in note_ids(result)


def test_it_runs_two_commands_and_fails_on_a_planted_slowdown():
    plain = "echo d 8 | " + shlex.join(map(str, driver("135M", "threads=1")))
    slow = compile_library("slow_op", (f"-isystem{llama().includes[0]}",))
    # A fixed time, since a share of the op's own would multiply the machine's noise too.
    slowed = f'export SLOW_TENSOR=ffn_up SLOW_US=5000 LD_PRELOAD="$LD_PRELOAD:{slow}"; {plain}'
    result = diff("--run", "4", plain, slowed, "--keep", "kept", "--by", "weight", "--fail-above", "3%", status=1)
    assert (result["rows"][0]["name"], result["rows"][0]["verdict"]) == ("MUL_MAT blk.*.ffn_up", "slower")
    assert "single-run" not in note_ids(result) and "preload libslow_op" in by_name(result["differences"])
    sides = [[f"kept/{side}{run}.opscope" for run in range(1, 5)] for side in "ba"]
    assert diff(*sides[0], "--vs", *sides[1], "--fail-above", "3%")["phases"][0]["verdict"] == "faster"
    by_op = diff(*sides[1], "--vs", *sides[0])
    assert "blk.*.ffn_up" in by_op["findings"][0]["text"] and by_op["weights"][0]["name"] == "MUL_MAT blk.*.ffn_up"
    markdown = opscope("diff", sides[0][0], sides[1][0], "--format", "md").stdout.replace("\\", "")
    assert "| decode |" in markdown and "no preload libslow_op" in markdown and "1 thread on" in markdown


def test_a_cpu_run_compares_with_a_gpu_run_and_names_the_kernels():
    result = diff(FIXTURES / "cpu-moe.opscope", FIXTURES / "cuda-cpu-moe.opscope", "--by", "kernel")
    assert any("CPU q4_0 → " in (row["detail"] or "") and "mul_mat_vec_q" in row["detail"] for row in result["rows"])


def test_a_gpus_cold_tokens_are_left_out():
    result = diff(FIXTURES / "cuda-every.opscope", FIXTURES / "cuda-exact.opscope")
    decode = by_name(result["phases"])["decode"]
    # The first token takes 30 ms, and the others about 1.1 ms.
    assert decode["a_ns"] < 1_500_000 and decode["change_low"] > 0
    assert all(row["change_low"] is None or row["change_low"] >= -1 for row in result["rows"])


def test_prompts_of_different_lengths_get_a_warning():
    bench("a.opscope", "-p", "32", "-n", "0", "-ub", "32")
    bench("b.opscope", "-p", "64", "-n", "0", "-ub", "32")
    assert "prompts-differ" in note_ids(diff("a.opscope", "b.opscope"))


def test_mistakes_are_named(llama_capture):
    record(host("direct"))
    cases = {
        "two captures": [llama_capture],
        "no phase in common": [llama_capture, "run.opscope"],
        "matches the filters": [llama_capture, llama_capture, "--name", "typo", "--fail-above", "3%"],
        "percentage": [llama_capture, llama_capture, "--fail-above", "lots"],
        "status 3. Its last output:\noops": ["--run", "1", "echo oops; exit 3", "true"],
    }
    for words, arguments in cases.items():
        done = opscope("diff", *arguments, check=False)
        assert done.returncode == 2 and words in done.stderr
