"""One recorder on several generations of llama.cpp, held against what those programs say themselves."""

import json
import re
from collections import Counter
from pathlib import Path
from statistics import median

import pytest
from stand_ins import as_json

from scripts import assets
from support import LLAMA_BUILDS, SANITIZED, by_name, driver, execute, llama, op_counts, opscope, record, report

every_build = pytest.mark.parametrize("build", LLAMA_BUILDS)


def bench(*flags):
    return [llama().programs / "llama-bench", "-m", assets.synthetic_model("tiny"), "-t", "2", "-o", "json", *flags]


@every_build
def test_text_and_status_equal_the_unprofiled_runs(build):
    simple = [llama(build).programs / "llama-simple", "-m"]
    for command in ([*simple, assets.synthetic_model("tiny"), "-n", "24", "Hello"], [*simple, "missing.gguf"]):
        plain, profiled = execute(command, check=False), record(command, check=False)
        assert (profiled.stdout, profiled.returncode) == (plain.stdout, plain.returncode)
        assert (len(plain.stdout) > 24) == (plain.returncode == 0) == (report()["summary"]["op_count"] > 0)


@every_build
@pytest.mark.parametrize("model", ["tiny", "tiny-moe"])
def test_counts_equal_the_eval_callbacks_and_logits_are_identical(build, model):
    # 600 tokens make two graphs, the first with no outputs and so with empty nodes; BLAS takes their products.
    script = "p 600\np 5\nd 40\n"
    counted = execute(driver(model, "callback=1", build=build), script).stdout.splitlines()
    expected = Counter({words[1]: int(words[2]) for words in map(str.split, counted) if words[0] == "op"})
    plain = execute(driver(model, "hash=1", build=build), script)
    profiled = record(driver(model, "hash=1", build=build), stdin=script)
    result = report()
    assert op_counts(result) == expected
    assert profiled.stdout.split()[-1] == plain.stdout.split()[-1]
    assert result["summary"]["complete"] and result["summary"]["lost"] == {}
    phases = by_name(result["phases"])
    assert [phases["prefill"][key] for key in ("graphs", "tokens", "first_depth", "last_depth")] == [3, 605, 0, 600]
    assert [phases["decode"][key] for key in ("graphs", "tokens", "first_depth", "last_depth")] == [40, 40, 605, 644]


def test_fused_nodes_are_one_row(llama_capture):
    rows = by_name(report(llama_capture)["rows"])
    assert rows["RMS_NORM+MUL"]["calls"] == 41 * (2 * 4 + 1)
    assert "RMS_NORM" not in rows and "SWIGLU" in rows and "GLU" not in rows


@every_build
def test_phase_times_agree_with_the_programs_clock_and_ops_cover_the_graphs(build):
    # Clearing ends the prefill before the program prints. Medians leave out a preemption between the two clocks.
    script = "n 0\n".join(["p 8\nc 0\nd 4\n"] * 3)
    lines = record(driver("135M", "threads=1", build=build), stdin=script).stdout.splitlines()
    result = report()
    for name, answers in (("prefill", lines[0::4]), ("decode", lines[2::4])):
        phases = [row for row in result["phases"] if row["name"] == name]
        shares = [row["total_ns"] / int(line.split()[0]) for row, line in zip(phases, answers, strict=True)]
        assert median(shares) > 0.98 and max(shares) < 1.001
    sql = """SELECT 1.0 * (SELECT sum(duration_ns) FROM ops WHERE step = graph.step) / duration_ns AS share
             FROM spans graph WHERE kind = 'graph'"""
    covered = [
        row["share"] for row in json.loads(opscope("query", "run.opscope", sql, "--format", "json").stdout)["rows"]
    ]
    assert len(covered) == 15 and max(covered) <= 1
    # The rest of a graph is mostly the recorder's own work, which the sanitizers make several times as slow.
    assert median(covered) > (0.9 if SANITIZED else 0.97)
    assert 0 < result["summary"]["op_ns"] <= result["summary"]["graph_ns"]
    assert sum(row["total_ns"] for row in result["phases"]) == pytest.approx(result["summary"]["wall_ns"], rel=1e-6)


def test_phase_times_agree_with_llama_bench():
    command = bench("-p", "64", "-n", "32", "-r", "2", "--no-warmup")
    command[2] = assets.synthetic_model("135M")
    tests = json.loads(record(command).stdout)
    phases = by_name(report()["phases"])
    assert "warmup" not in phases
    for name, test in zip(("prefill", "decode"), tests, strict=True):
        assert phases[name]["total_ns"] == pytest.approx(sum(test["samples_ns"]), rel=0.01)


def test_llama_benchs_tests_stay_apart():
    tests = json.loads(record(bench("-p", "16,48", "-n", "4", "-d", "0,48", "-fa", "0,1", "-r", "2")).stdout)
    result = report()
    assert len(result["contexts"]) == len(tests) == 12
    for context, test in zip(result["contexts"], tests, strict=True):
        name = f"pp{test['n_prompt']}" if test["n_prompt"] else f"tg{test['n_gen']}"
        assert context["test"] == name + (f" @ d{test['n_depth']}" if test["n_depth"] else "")
        assert (context["flash_attention"] == "on") == bool(test["flash_attn"])
        alone = report("run.opscope", "--context", context["context"])
        phases = by_name(alone["phases"])
        timed = phases["prefill" if test["n_prompt"] else "decode"]
        assert (timed["tokens"], timed["first_depth"]) == (2 * (test["n_prompt"] + test["n_gen"]), test["n_depth"])
        assert phases["warmup"]["tokens"] == (test["n_prompt"] or 1)
        assert ("FLASH_ATTN_EXT" in op_counts(alone)) == bool(test["flash_attn"])


@pytest.mark.parametrize("build, program", [("5649", "llama-cli"), ("9222", "llama-completion")])
def test_warm_up_and_sampling_are_told_from_the_work(build, program):
    model = assets.synthetic_model("tiny")
    record(
        [llama(build).programs / program, "-m", model, "-p", "abc", "-n", "9", "--ignore-eos", "-no-cnv", "-c", "64"]
    )
    result = report()
    assert [phase["name"] for phase in result["phases"]] == ["load", "warmup", "prefill", "decode", "other"]
    assert by_name(result["phases"])["decode"]["tokens"] == 8
    assert by_name(result["rows"])["(sampling)"]["total_ns"] > 0


def test_sampling_includes_making_the_candidates_as_in_the_programs_own_figure():
    command = [llama("9222").programs / "llama-completion", "-m", assets.synthetic_model("wordy"), "-t", 1, "-p", "abc"]
    done = record([*command, "-n", 200, "--ignore-eos", "-no-cnv", "-c", 256])
    # Of that, the samplers alone take about half.
    logged_ms = float(re.search(r"sampling time = +([\d.]+) ms", done.stderr)[1])
    assert by_name(report()["rows"])["(sampling)"]["total_ns"] / 1e6 == pytest.approx(logged_ms, rel=0.25)


@pytest.mark.parametrize("build, program", [("5649", "llama-cli"), ("9222", "llama-completion")])
def test_a_log_that_lists_sampling_apart_agrees_with_its_own_capture(build, program):
    command = [llama(build).programs / program, "-m", assets.synthetic_model("tiny"), "-t", 1, "-p", "abc", "-n", 200]
    # Sorting the whole vocabulary makes sampling a large part of each token.
    done = record([*command, "--ignore-eos", "-no-cnv", "-c", 256, "--top-k", 0, "--typical", 0.99])
    Path("run.log").write_text(done.stderr)
    decode = by_name(as_json("diff", "run.log", "run.opscope")["phases"])["decode"]
    with_sampling_ns = 1e9 / by_name(report()["phases"])["decode"]["tokens_per_second"]
    assert abs(decode["change_ns"]) < (with_sampling_ns - decode["a_ns"]) / 4


def test_a_draft_model_is_a_context_of_its_own():
    models = ["-m", assets.synthetic_model("tiny-moe"), "-md", assets.synthetic_model("tiny")]
    record([llama("7700").programs / "llama-speculative-simple", *models, "-p", "abc", "-n", "12", "-c", "256"])
    with_experts = ["MUL_MAT_ID" in op_counts(report("run.opscope", "--context", number)) for number in (1, 2)]
    assert with_experts == [True, False]
