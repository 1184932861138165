"""Logs with several runs, tables or writers in them, and traces of unusual forms. All are synthetic."""

import json
from pathlib import Path

import numpy as np
import pytest
from test_diff import diff
from test_import import IMPORTS, finding_ids, phases, times

from support import by_name, note_ids, report

HEADER = "| model | ngl | test | t/s |\n| --- | --: | --: | --: |\n"


def saved(text, name="input.log"):
    Path(name).write_text(text)
    return name


def table(rate, build=9000):
    return f"{HEADER}| llama | 99 | tg128 | {rate} ± 0.10 |\n\nbuild: abc ({build})\n"


def with_flash_attention(rate):
    return table(100) + table(rate).replace("| test", "| fa | test").replace("| tg128", "| 1 | tg128")


def of_two_files(rate):
    rows = [f'"a","{name}.gguf","512","0","{512e9 / value:.0f}","{value}"' for name, value in (("x", 100), ("y", rate))]
    return "\n".join(["build_commit,model_filename,n_prompt,n_gen,avg_ns,avg_ts", *rows, ""])


@pytest.mark.parametrize(
    ("make", "slower"),
    [
        (with_flash_attention, "tg128 fa=1"),
        (of_two_files, "pp512 model_filename=y.gguf"),
        (lambda rate: table(100) + table(rate, 9100), "tg128 build=b9100"),
    ],
)
def test_tests_of_one_name_are_told_apart(make, slower):
    result = diff(saved(make(150), "a"), saved(make(100), "b"), "--fail-above", "5%", status=1)
    changes = {row["name"]: row["change"] for row in result["phases"]}
    assert changes.pop(slower) == pytest.approx(0.5) and list(changes.values()) == [0]


def test_repeats_of_one_test_keep_its_name():
    assert {row["settings"] for row in report(saved(table(100) + table(101)))["phases"]} == {None}


def timings(tokens, token_ms, total=True):
    lines = ["prompt eval time = 100.00 ms / 10 tokens", f"eval time = {tokens * token_ms} ms / {tokens} runs"]
    lines += [f"total time = {100 + tokens * token_ms} ms"] if total else []
    return "".join(f"llama_perf_context_print: {line}\n" for line in lines)


def test_a_longer_answer_is_not_a_slower_one():
    result = diff(saved(timings(100, 10), "a"), saved(timings(200, 8), "b"), "--fail-above", "5%")
    assert by_name(result["phases"]).keys() == {"prompt eval", "eval"} and "tokens-differ" in note_ids(result)
    result = diff("a", saved(timings(100, 20), "b"), "--fail-above", "5%", status=1)
    assert by_name(result["phases"])["total"]["change"] == pytest.approx(1000 / 1100)


DIFFUSION = (IMPORTS / "diffusion.log").read_text()


@pytest.mark.parametrize(
    ("broken", "whole"),
    [
        (DIFFUSION[: DIFFUSION.index("[INFO ] stable-diffusion.cpp:800")], DIFFUSION),
        (timings(100, 10, total=False), timings(200, 8)),
        ("llama_model_loader: loaded meta data\nKilled\n", timings(200, 8)),
        (HEADER, table(100)),
    ],
    ids=["diffusion", "llama", "killed", "llama-bench"],
)
def test_a_good_run_does_not_hide_a_broken_one_before_it(broken, whole):
    result, alone = report(saved(broken + whole)), report(saved(whole))
    assert "unfinished-run" in finding_ids(result) and "unfinished-run" not in finding_ids(alone)
    if alone["summary"]["wall_ns"]:
        shares = [[(row["name"], row["share"]) for row in it["stages"] if row["share"]] for it in (result, alone)]
        assert shares[0] == shares[1]


@pytest.mark.parametrize("prefix", ["[54321] ", "[ 8080] ", "llama-server  | ", "llama_1  | ", "llama-1 | "])
@pytest.mark.parametrize("name", ["server.log", "vulkan.log"])
def test_routers_and_containers_prefixes_are_dropped(prefix, name):
    lines = (IMPORTS / name).read_text().splitlines(keepends=True)
    result, expected = report(saved("".join(prefix + line for line in lines))), report(IMPORTS / name)
    assert (times(result["rows"]), phases(result)) == (times(expected["rows"]), phases(expected))


def test_every_turn_of_a_chat_counts():
    turns = "[ Prompt: 100.0 t/s | Generation: 50.0 t/s ]\n[ Prompt: 0.0 t/s | Generation: 10.0 t/s ]\n"
    rates = {row["name"]: row["tokens_per_second"] for row in report(saved(turns))["phases"]}
    assert rates == pytest.approx({"Prompt": 100, "Generation": 2 / (1 / 50 + 1 / 10)})


def test_rows_that_share_their_line_are_read_or_counted():
    block = "Vulkan Timings:\n helloADD: 10 x 5 us = 50 us\nTheMUL: 10 x 1 us = 10 us\nTotal time: 60 us.\n"
    assert times(report(saved(block))["rows"]) == {"ADD": (10, 50_000), "MUL": (10, 10_000)}
    behind = table(100).replace("| llama", "Compiling shaders...| llama")
    assert phases(report(saved(behind))) == {"tg128": 1_280_000_000}
    broken = table(100) + table(50).replace("| tg128", "|Compiling shaders...\n tg128")
    assert report(saved(broken))["summary"]["lost"] == {"unparsed_lines": 1}


def test_rows_lost_from_a_block_are_noticed():
    block = "Vulkan Timings:\nADD: 3 x 3.33333 us\nMUL: 10 x 1 us\nTotal time: 20 us.\n"
    assert "missing-rows" not in note_ids(report(saved(2 * block)))
    assert "missing-rows" in note_ids(report(saved(block + block.replace("MUL: 10 x 1 us\n", ""))))


def test_the_servers_padded_labels_of_2024():
    line = "INFO [  print_timings] prompt eval time     =  15.62 ms / 12 tokens | tid=1\n"
    assert phases(report(saved(line))) == {"prompt eval": 15_620_000}


@pytest.mark.parametrize(
    "line", ["[00:00.000 --> 00:02.000] We fell back to CPU.", "main: fell back to hostile ground"]
)
def test_speech_is_no_fallback(line):
    assert finding_ids(report(saved(f"{line}\n{timings(1, 1)}"))) == []


def test_a_first_stack_with_spaces_is_not_taken_for_a_title():
    result = report(saved("Profile of run 3\n<module> (a.py:3) 900\nmy main 50\nmy main;step 100\n"))
    assert (result["summary"]["weight"], result["summary"]["lost"]) == (1050, {})


def span(name, start_us, duration_us, category=""):
    return {"ph": "X", "name": name, "ts": start_us, "dur": duration_us, "pid": 1, "tid": 1, "cat": category}


@pytest.mark.parametrize("key", ["backend", "layer"])
def test_nested_ops_count_once_in_a_row_that_holds_them_all(key):
    (row,) = report(saved(json.dumps([span("a", 0, 100), span("b", 0, 90), span("c", 0, 80)])), "--by", key)["rows"]
    assert (row["total_ns"], row["share"]) == (100_000, 1)


def test_events_on_lines_and_categories_that_kineto_also_has():
    events = [span("a", 0, 100, "Trace"), span("b", 100, 200, "Runtime"), span("c", 300, 300, "x")]
    for text in (json.dumps(events), "".join(json.dumps(event) + "\n" for event in events)):
        result = report(saved(text))
        assert times(result["rows"]) == {"a": (1, 100_000), "b": (1, 200_000), "c": (1, 300_000)}
        assert result["summary"]["complete"]


def test_a_trace_of_annotations_says_where_to_see_them():
    assert "only-tasks" in note_ids(report(saved(json.dumps([span("step", 0, 100, "user_annotation")]))))


@pytest.mark.parametrize("shapes", [([64, 1], [1, 32]), ([32], [5, 1, 1]), ([8, 4], []), ([2, 1, 4], [3, 1])])
def test_a_broadcast_sum_has_an_operation_for_each_result(shapes):
    event = span("aten::add", 0, 100, "cpu_op") | {"args": {"Input Dims": shapes, "Input type": ["float", "float"]}}
    (row,) = report(saved(json.dumps({"schemaVersion": 1, "traceEvents": [event]})))["rows"]
    assert row["flops"] == np.prod(np.broadcast_shapes(*shapes))


@pytest.mark.parametrize(
    ("op", "listed", "a", "b"),
    [
        ("MatMul", [[64, 32], [32]], (64, 32), (32,)),
        ("MatMul", [[32], [32, 8]], (32,), (32, 8)),
        ("MatMul", [[4, 32]], (4, 32), (32, 8)),
        ("Gemm", [[4, 32], [1, 8]], (4, 32), (32, 8)),
        ("Gemm", [[4, 32], [8, 32], [8]], (4, 32), (32, 8)),
    ],
)
def test_onnx_products_of_vectors_and_of_packed_weights(op, listed, a, b):
    a, b = np.ones(a, np.float32), np.ones(b, np.float32)
    result = a @ b
    args = {"op_name": op, "provider": "CPUExecutionProvider", "input_type_shape": [{"float": dims} for dims in listed]}
    args["output_type_shape"] = [{"float": result.shape}]
    (row,) = report(saved(json.dumps([span("p_kernel_time", 0, 100, "Node") | {"args": args}])))["rows"]
    assert (row["flops"], row["bytes"]) == (2 * result.sum(), a.nbytes + b.nbytes + result.nbytes)
