"""The requests in servers' logs, and their findings. The logs are synthetic."""

import pytest
from test_import import IMPORTS
from test_import_mixed import saved

from support import query, report


def launch(slot, task):
    return f"slot launch_slot_: id  {slot} | task {task} | processing task\n"


def timings(slot, task, prompt_ms, answer_ms, tokens=100):
    head = f"slot print_timing: id  {slot} | task {task} | "
    return (
        f"{head}prompt eval time = {prompt_ms:.2f} ms / 10 tokens ( 1.00 ms per token, 1.00 tokens per second)\n"
        f"{head}       eval time = {answer_ms:.2f} ms / {tokens} tokens\n"
        f"{head}      total time = {prompt_ms + answer_ms:.2f} ms / {10 + tokens} tokens\n"
        f"slot      release: id  {slot} | task {task} | stop processing\n"
    )


def of_model(port, name, text):
    lines = f"srv    load_model: loading model '/models/{name}.gguf'\n{text}".splitlines()
    return "".join(f"[{port}] {line}\n" for line in lines)


def findings(text):
    return {finding["id"]: finding for finding in report(saved(text))["findings"]}


def test_each_request_has_its_model_slot_tokens_and_times():
    keys = (
        "model",
        "sequence",
        "prompt_tokens",
        "generated_tokens",
        "first_token_ns",
        "tokens_per_second",
        "accepted_tokens",
    )
    result = report(IMPORTS / "router.log")
    assert [tuple(row[key] for key in keys) for row in result["requests"]] == [
        ("small-q8_0", 0, 100, 101, 50e6, 100, 0),
        ("large-q4_0", 1, 100, 121, 2e9, 4, 60),
    ]
    assert all(row[key] is None for row in result["requests"] for key in ("start_ns", "queue_ns", "stalled_ns"))
    assert {row["model"]: row["p50_ns"] for row in result["request_times"] if row["name"] == "token"} == {
        "small-q8_0": 10e6,
        "large-q4_0": 250e6,
    }
    assert [row["total_ns"] for row in query(IMPORTS / "router.log", "SELECT total_ns FROM requests")] == [1050e6, 32e9]


@pytest.mark.parametrize("name, tokens", [("ollama-verbose.log", (30, 240)), ("kobold.log", (1003, 60))])
def test_other_servers_have_requests_too(name, tokens):
    rows = report(IMPORTS / name)["requests"]
    assert (sum(row["prompt_tokens"] for row in rows), sum(row["generated_tokens"] for row in rows)) == tokens


def test_a_small_models_trouble_is_not_hidden_by_a_large_models_time():
    again = "slot update_slots: id  0 | task 1 | forcing full prompt re-processing due to lack of cache data\n"
    log = of_model(50001, "wren", launch(0, 1) + again + timings(0, 1, 900, 100))
    log += of_model(50002, "bison", launch(0, 1) + timings(0, 1, 900, 90_000))
    finding = findings(log)["prompt-reprocessed"]
    assert finding["cost_ns"] == 900e6 and finding["text"].startswith("wren: ") and "bison" not in finding["text"]


@pytest.mark.parametrize("overlaps", [True, False])
def test_an_answer_that_was_slow_beside_a_long_prompt_was_stalled(overlaps):
    slow, long_prompt = timings(0, 2, 10, 9000), timings(1, 3, 8000, 10, tokens=1)
    later = launch(1, 3) + long_prompt + slow if overlaps else slow + launch(1, 3) + long_prompt
    found = findings(launch(0, 1) + timings(0, 1, 10, 1000) + launch(0, 2) + later)
    assert {key: finding["cost_ns"] for key, finding in found.items()} == (
        {"prefill-stalls-decode": 8e9} if overlaps else {}
    )


def test_requests_that_found_no_slot_and_models_that_are_loaded_again_are_findings():
    deferred = "".join(f"srv  process_sing: no slot is available, defer task, id_task = {task}\n" for task in (2, 3, 3))
    assert findings(launch(0, 1) + deferred + timings(0, 1, 10, 100))["slots-full"]["text"].startswith("2 requests")
    loads = [of_model(50000 + turn, "wren", launch(0, 1) + timings(0, 1, 10, 100)) for turn in range(3)]
    assert "3 times" in findings("".join(loads))["slow-load"]["text"] and findings("".join(loads[:2])) == {}


@pytest.mark.parametrize("counter", ["n_decoded", "n_gen"])
def test_the_line_of_each_token_in_a_verbose_log_is_no_lost_timing(counter):
    token = f"slot process_toke: id  0 | task 1 | {counter} = 1, n_remaining = 29, next token:   665 ' word'\n"
    result = report(saved(launch(0, 1) + token + timings(0, 1, 10, 1000)))
    assert result["summary"]["lost"] == {} and not result["notes"]


def test_a_cancelled_request_is_told_of():
    progress = "slot print_timing: id  0 | task 1 | n_decoded =    100, tg =  25.00 t/s\n"
    leaves = "srv          stop: cancel task, id_task = {}\n".format
    release = "slot      release: id  0 | task 1 | stop processing\n"
    log = launch(0, 1) + progress + leaves(1) + release + launch(0, 2) + timings(0, 2, 10, 1000) + leaves(2)
    result = report(saved(log))
    assert len(result["requests"]) == 1 and [note["id"] for note in result["notes"]] == ["cancelled-requests"]
    assert "1 request. One was cancelled in line 3, after at least 4.0 s" in result["notes"][0]["text"]


def test_an_ollama_requests_total_is_the_logs():
    lines = ["total duration: 9s", "load duration: 5s", "prompt eval count: 3 token(s)", "prompt eval duration: 1s"]
    (row,) = report(saved("\n".join([*lines, "eval count: 5 token(s)", "eval duration: 2s\n"])))["requests"]
    assert (row["total_ns"], row["queue_ns"], row["prefill_ns"], row["decode_ns"]) == (9e9, 6e9, 1e9, 2e9)
