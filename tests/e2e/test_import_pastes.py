"""What people paste into bug reports. The inputs are synthetic, and the expected values follow from their numbers."""

from pathlib import Path

import pytest
from stand_ins import as_json, refusal, shared_file
from test_import import IMPORTS, finding_ids
from test_import_mixed import HEADER, saved

from support import by_name, report

EVAL = "eval time = 2000.00 ms / 50 tokens ( 40.00 ms per token, 25.00 tokens per second)\n"


def stages(result):
    return [(row["name"], row["settings"], row["tokens"], round(row["total_ns"] / 1e6)) for row in result["stages"]]


@pytest.mark.parametrize(
    "name, expected",
    [
        (
            "ollama-verbose.log",
            [("total", None, 123_250), ("load", None, 250), ("prompt eval", 30, 3000), ("eval", 240, 120_000)],
        ),
        ("kobold.log", [("prompt eval", 1003, 4012), ("eval", 60, 3000)]),
        # The second row's eight sequences share one prompt.
        ("batched.md", [("pp100", 200, 200), ("tg10", 20, 500), ("pp100", 100, 100), ("tg10", 80, 1000)]),
        (
            "sweep.md",
            [("pp200", 200, 500), ("tg50", 50, 2000), ("pp200 @ d200", 200, 1000), ("tg50 @ d200", 50, 2500)],
        ),
        ("comparison.md", [("tg32 @ d1024", 32, 800), ("tg32 @ d1024", 32, 640)]),
    ],
)
def test_tokens_and_times(name, expected):
    result = report(IMPORTS / name)
    assert [(stage, tokens, ms) for stage, _, tokens, ms in stages(result)] == expected
    assert result["summary"]["complete"] and result["summary"]["lost"] == {}
    assert len({stage[:2] for stage in stages(result)}) == len(expected)


@pytest.mark.parametrize(
    "figures",
    [
        "CtxLimit:650/4096, Init:0.03s, Processed:600 in 0.30s (2000.00T/s), Generated:50/900 in 2.00s (25.00T/s)",
        "ContextLimit: 650/2048, Processing:0.30s (0.5ms/T), Generation:2.00s (40.0ms/T), Total:2.30s (21.74T/s)",
    ],
)
def test_kobolds_other_layouts(figures):
    assert stages(report(saved(figures + "\n"))) == [("prompt eval", None, 600, 300), ("eval", None, 50, 2000)]


@pytest.mark.parametrize("printed", [25, 24.5])
def test_a_servers_rate_is_the_one_that_its_build_prints(printed):
    (row,) = report(saved(EVAL.replace("25.00", f"{printed:.2f}")))["phases"]
    assert (row["tokens_per_second"], row["tokens_per_second_per_request"]) == (printed, 24.5)


def test_diffusion_steps_are_parts_of_sampling():
    names = ("step 1 sampling", "step 2 sampling", "sampling")
    lines = [f"[INFO]  sd.cpp:1 - {name} completed, taking {n}.00s\n" for n, name in enumerate(names, 1)]
    assert [(row["name"], row["share"]) for row in report(saved("".join(lines)))["phases"]] == [("sampling", 1)]


def test_two_tables_of_one_paste_are_not_averaged():
    table = (IMPORTS / "sweep.md").read_text()
    result = report(saved(f"Before:\n{table}After:\n{table.replace('25.00', '50.00')}"))
    assert [row["tokens_per_second"] for row in result["stages"] if row["name"] == "tg50"] == [25, 50]


def test_backend_tests_keep_their_figures_across_a_message():
    rows = by_name(report(IMPORTS / "backend-ops.log")["rows"])
    found = {name: (row["backend"], row["calls"], row["mean_ns"]) for name, row in rows.items()}
    assert found == {"ADD": ("Vulkan0", 500_000, 2000), "MUL_MAT": ("Vulkan0", 40_000, 25_000)}


@pytest.mark.parametrize("marks", [("[50001]", "[50002]"), ("chat-1  |", "coder-1  |")])
def test_each_of_a_routers_models_has_its_rows_and_must_pass(marks):
    log = saved((IMPORTS / "router.log").read_text().replace("[50001]", marks[0]).replace("[50002]", marks[1]))
    result = report(log)
    rates = {row["settings"]: row["tokens_per_second_per_request"] for row in result["phases"] if row["name"] == "eval"}
    assert rates == {"small-q8_0": 100, "large-q4_0": 4}
    assert all(row["tokens_per_second"] for row in result["phases"]) and result["summary"]["complete"]
    assert [(row["model"], row["acceptance"]) for row in result["speculation"]] == [("large-q4_0", 0.75)]
    assert as_json("gate", "--min", "decode=5", log, status=1)["summary"]["reasons"] == ["limit"]
    assert as_json("gate", "--min", "decode=3.9", log)["summary"]["passed"]


def test_a_request_under_way_has_its_progress():
    lines = (IMPORTS / "router.log").read_text().splitlines(keepends=True)
    result = report(saved(lines[5]))
    assert stages(result) == [("eval so far", None, 100, 25_000)] and finding_ids(result) == ["unfinished-run"]


@pytest.mark.parametrize("prefix", ["", "generation ", "[llama-swap] ", "engine: INFO ", "<7>"])
def test_an_excerpt_is_complete_behind_any_prefix(prefix):
    result = report(saved(prefix + EVAL))
    assert stages(result) == [("eval", None, 50, 2000)] and result["summary"]["complete"]


@pytest.mark.parametrize(
    "line",
    [
        "vision " + EVAL,
        "thinking took 5 ms ( 1.00 ms per token, 1000.00 tokens per second)\n",
        "CtxLimit:1/2, in some new layout\n",
        "eval duration: soon\n",
        "pondered 5 tokens in 1.000 seconds, speed: 5.000 t/s\n",
        "slot print_timing: id 0 | task 1 | n_gen = many\n",
        HEADER + "| llama | 99 | tg128 | 5.00 |\n| llama | 99 | xy128 | 5.00 |\n",
    ],
)
def test_a_timing_that_is_not_understood_is_lost_and_passes_no_limit(line):
    whole, log = saved(EVAL, "whole.log"), saved(EVAL + line)
    assert report(log)["summary"]["lost"] == {"unparsed_lines": 1}
    assert as_json("gate", "--min", "decode=1", log, status=1)["summary"]["reasons"] == ["lost"]
    assert "some of its data is lost" in refusal("diff", whole, log, "--fail-above", "5%")


def test_a_load_that_is_printed_after_each_answer_counts_once():
    def run(load_ms):
        lines = (f"load time = {load_ms} ms\n", EVAL, "total time = 2100 ms\n")
        return "".join("llama_perf_context_print: " + line for line in lines)

    assert stages(report(saved(run(700) * 3 + run(300))))[0] == ("load", None, None, 1000)


@pytest.mark.parametrize("verb", ["decoded", "generated"])
def test_a_speculative_programs_checks_are_no_prompt(verb):
    summary = "encoded 10 tokens in 0.100 seconds, speed: 100.000 t/s\n"
    summary += f"{verb} 60 tokens in 3.000 seconds, speed: 20.000 t/s\nn_drafted = 80\nn_accept  = 40\n"
    context = "common_perf_print: prompt eval time = 2000.00 ms / 110 tokens\ncommon_perf_print: total time = 3200 ms\n"
    result = report(saved(summary + context))
    assert stages(result) == [("prompt eval", None, 10, 100), ("eval", None, 60, 3000)]
    assert [row["acceptance"] for row in result["speculation"]] == [0.5] and result["summary"]["complete"]


def test_prompts_that_a_log_says_are_read_again_are_a_finding():
    def request(task, prompt_ms):
        return f"slot print_timing: id 0 | task {task} |\nprompt eval time = {prompt_ms} ms / 900 tokens\n{EVAL}"

    again = "slot update_slots: id 0 | task 7 | forcing full prompt re-processing due to lack of cache data\n"
    (finding,) = report(saved(again + request(1, 500) + request(7, 3000)))["findings"]
    assert (finding["id"], finding["cost_ns"]) == ("prompt-reprocessed", 3e9)
    assert report(saved(again + request(1, 3000) + request(7, 500)))["findings"] == []


def test_a_hosts_prefix_is_no_part_of_a_diffusion_stages_name():
    lines = ("generate_image 64x64", "sampling completed, taking 2.00s", "generate_image completed in 2.50s")
    result = report(saved("".join(f"INFO [app] [I] {line} --- image.cpp:1\n" for line in lines)))
    assert stages(result) == [("generate_image", None, None, 2500), ("sampling", None, None, 2000)]
    assert result["summary"]["complete"]


def test_a_slower_decode_at_depth_fails_a_diff():
    for name, rate in (("a.md", 20), ("b.md", 10)):
        Path(name).write_text(f"{HEADER}| llama | 99 | tg64@pp512 | {rate} ± 0.10 |\n")
    (row,) = as_json("diff", "a.md", "b.md", "--fail-above", "5%", status=1)["phases"]
    assert (row["name"], row["change"]) == ("tg64 @ d512", 1)


@pytest.mark.parametrize(
    "name, rates",
    [
        ("router-two-models.log", [4000, 200, 100, 5]),
        ("bare-generation-eval.log", [200, 8]),
        ("speculative-program.log", [100, 20]),
        ("repeated-load.log", [200, 50]),
        ("no-build-line.md", [2400, 80]),
        ("tg-at-pp.md", [300, 20, 12.5]),
        ("sd-host-prefix.log", []),
        ("reprocess.log", [400, 30]),
        ("ollama.txt", [50, 10]),
        ("kobold.log", [500, 8]),
        ("batched.md", [2000, 50, 2560, 160]),
        ("sweep.md", [256, 16, 200, 12.8]),
        ("compare.md", [2000, 2200, 100, 80]),
    ],
)
def test_the_shared_cases(name, rates):
    result = report(shared_file(f"cases/pastes/{name}"))
    assert [row["tokens_per_second"] for row in result["phases"] if row["tokens"]] == pytest.approx(rates)
    assert result["summary"]["complete"] and result["summary"]["lost"] == {}
