"""Real Ollama, a stripped Go program whose runner processes load ggml's CPU backend, with each of its engines."""

import random
import re
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

import pytest
from stand_ins import as_json, wait_until
from test_attach import pytestmark as needs_ptrace
from test_attach import running
from test_stacks import needs_sampling

from scripts import assets, gguf_models, ollama
from support import OPSCOPE, by_name, environment, op_counts, opscope, report

LAYERS = gguf_models.SHAPES["tiny-words"].layers
PROMPTS = ("Hello there", "Another one", "Yet more")
TOKENS = 12


def serving(engine, *prefix, **options):
    return ollama.serving(assets.synthetic_model("tiny-words"), engine, prefix, environment(), **options)


def is_idle(pid):
    """Whether all threads slept at one moment: each is asleep at two looks, and was not switched to in between."""

    def look():
        texts = [status.read_text() for status in sorted(Path(f"/proc/{pid}/task").glob("*/status"))]
        return [re.findall(r"(?:State|ctxt_switches):\s+(\w+)", text) for text in texts]

    try:
        first, second = look(), look()
    except (FileNotFoundError, ProcessLookupError):  # a thread has just ended
        return False
    return first == second and all(state == "S" for state, *_ in first)


def answer(server, prompt):
    """Random weights often choose the same word, so the probabilities are compared too."""
    reply = server.generate(prompt, TOKENS)
    # A graph that was started in advance may still be running.
    runner = server.runner()
    wait_until(lambda: is_idle(runner))
    return {key: reply[key] for key in ("response", "logprobs", "prompt_eval_count", "eval_count")}


@pytest.fixture(scope="module", params=ollama.ENGINES)
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def alone(engine, tmp_path_factory):
    """The answers to PROMPTS without opscope."""
    with serving(engine, folder=tmp_path_factory.mktemp("ollama")) as server:
        answers = [answer(server, prompt) for prompt in PROMPTS]
        assert server.engine() == engine and server.interrupt() == 0
    assert {(reply["eval_count"], len(reply["logprobs"])) for reply in answers} == {(TOKENS, TOKENS)}
    return answers


def assert_a_graph_for_each_token(result, answers, engine):
    """The graph that reads the prompt gives the first token. Ollama's own engine starts a graph before it knows
    whether the answer has ended, and so may compute one more. Each layer has 7 matrices, and the output has one."""
    graphs, tokens = result["summary"]["graph_count"], sum(reply["eval_count"] for reply in answers)
    assert tokens <= graphs <= tokens + (len(answers) if engine == "ollama" else 0)
    assert result["summary"]["lost"] == {}
    counts = op_counts(result)
    assert counts["ROPE"] == graphs * 2 * LAYERS
    assert counts["RMS_NORM"] == graphs * (2 * LAYERS + 1)
    # Without flash attention, a layer has two more products.
    assert counts["MUL_MAT"] + 2 * counts["FLASH_ATTN_EXT"] == graphs * (9 * LAYERS + 1)


def test_a_server_answers_the_same_and_ends_with_a_report_of_ops_and_weights(engine, alone):
    with serving(engine, OPSCOPE, "run", "-o", "run.opscope", "--") as server:
        assert [answer(server, prompt) for prompt in PROMPTS] == alone
        assert server.engine() == engine and server.interrupt() == 0
        assert "MUL_MAT" in server.output()
    result = report()
    assert_a_graph_for_each_token(result, alone, engine)
    weights = by_name(report("run.opscope", "--by", "weight", "--top", "0")["rows"])
    # Ollama's own engine gives its KV cache no name.
    assert not any(key.startswith("f16[") for key in weights)
    assert report("run.opscope", "--memory")["memory"][0]["kv_cache_bytes"] > 0
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        assert (
            sum(row["calls"] for key, row in weights.items() if name in key)
            == result["summary"]["graph_count"] * LAYERS
        )


def serve_eight_clients(engine, model, asks, **options):
    """Returns the replies and the report's rows, in the order of their counts of tokens, and the report."""
    prefix = (OPSCOPE, "run", "-o", "run.opscope", "--", "env", "OLLAMA_NUM_PARALLEL=4")
    with ollama.serving(assets.synthetic_model(model), engine, prefix, environment()) as server:
        # Ollama gives up on an answer that repeats one word, as random weights like to.
        options |= {"temperature": 1, "top_k": 40}
        with ThreadPoolExecutor(8) as clients:
            replies = list(clients.map(lambda ask: server.generate(*ask, **options), asks))
        assert server.engine() == engine and server.interrupt() == 0
    result = report()
    replies.sort(key=lambda reply: (reply["prompt_eval_count"], reply["eval_count"]))
    rows = sorted(
        result["requests"], key=lambda row: (row["cached_tokens"] + row["prompt_tokens"], row["generated_tokens"])
    )
    assert [row["cached_tokens"] + row["prompt_tokens"] for row in rows] == [it["prompt_eval_count"] for it in replies]
    # Ollama's own engine races to compute a token beyond the answer, and its graphs do not show whether it won.
    missing = [reply["eval_count"] - row["generated_tokens"] for reply, row in zip(replies, rows, strict=True)]
    assert set(missing) <= ({0, 1} if engine == "ollama" else {0}), missing
    return replies, rows, result


def test_requests_of_eight_clients_on_four_slots_match_their_replies(engine):
    asks = [(chr(65 + number) + "x" * (number * 5 % 12), 24 + number * 7 % 16) for number in range(10)]
    replies, rows, result = serve_eight_clients(engine, "deep-words", asks)
    # Ollama's count includes the token that the prompt gave, and its time does not. Its time also leaves out sampling,
    # where a single request may wait for a core, so the median is judged.
    errors = [
        abs(row["tokens_per_second"] * reply["eval_duration"] / (1e9 * (reply["eval_count"] - 1)) - 1)
        for row, reply in zip(rows, replies, strict=True)
    ]
    assert statistics.median(errors) <= 0.03 and max(errors) <= 0.1, errors
    for row in rows:
        assert row["queue_ns"] is None
        parts_ns = sum(row[part] for part in ("prefill_ns", "stalled_ns", "decode_ns", "shift_ns"))
        assert parts_ns == pytest.approx(row["first_token_ns"] + row["generation_ns"], rel=0.02)
    phases = by_name(result["phases"])
    assert phases["decode"]["tokens"] > 2 * phases["decode"]["graphs"]
    delivered = sum(row["prompt_tokens"] + row["generated_tokens"] - 1 for row in rows)
    assert sum(phase["tokens"] for phase in result["phases"]) == delivered
    assert sum(phase["total_ns"] for phase in result["phases"]) <= 1.001 * result["summary"]["wall_ns"]
    assert result["summary"]["complete"]


def test_a_request_survives_context_shifts(engine):
    _, rows, _ = serve_eight_clients(engine, "deep-words", [("A", 80), ("Bxxxx", 70)], num_ctx=64)
    assert all(row["context_shifts"] >= 1 and row["shift_ns"] > 0 for row in rows)


def test_a_prompt_that_changes_early_is_found_to_be_read_again(engine):
    document = "".join(random.Random(1).choices("abcdefghij", k=900))
    with serving(engine, OPSCOPE, "run", "-o", "run.opscope", "--") as server:
        for turn in "KLMNOP":
            server.generate(document[:30] + turn * 3 + document[30:], 2, num_ctx=2048)
        assert server.interrupt() == 0
    result = report()
    before = result["requests"][0]["prompt_tokens"] - 873
    assert [row["first_new_position"] for row in result["requests"][1:]] == [before] * 5
    assert result["findings"][0]["id"] == "prompt-reprocessed"
    assert f"began to differ at position {before}," in result["findings"][0]["text"]


@needs_ptrace
def test_a_runner_is_attached_to_and_goes_on_answering_the_same(engine, alone):
    with serving(engine) as server:
        assert answer(server, PROMPTS[0]) == alone[0]
        runner = server.runner()
        with running([OPSCOPE, "attach", runner, "-o", "run.opscope"], stderr=PIPE, text=True) as attached:
            assert "Ctrl-C" in attached.stderr.readline()
            # The recorder lets the process settle, and puts it in the capture when it begins.
            wait_until(lambda: report()["summary"]["process_count"] == 1)
            assert answer(server, PROMPTS[1]) == alone[1]
            attached.send_signal(signal.SIGINT)
            assert attached.wait(60) == 0, attached.stderr.read()
        assert answer(server, PROMPTS[2]) == alone[2]
        assert server.runner() == runner and server.engine() == engine
    assert_a_graph_for_each_token(report(), alone[1:2], engine)


def test_doctor_says_that_its_ops_can_be_recorded():
    result = as_json("doctor", "--", assets.stock_ollama())
    assert result["summary"]["recordable"]
    assert "every op" in by_name(result["backends"])["CPU"]["method"]
    assert "not recorded" not in opscope("doctor", "--", assets.stock_ollama()).stdout


@needs_sampling
def test_dense_samples_of_stacks_change_no_answer_and_name_ggmls_kernels(engine, alone):
    with serving(engine, OPSCOPE, "run", "-q", "--stacks", "-o", "run.opscope", "--") as server:
        answers = [answer(server, prompt) for prompt in PROMPTS]
        end = time.monotonic() + 2
        while time.monotonic() < end:
            server.generate(PROMPTS[0], 100)
        assert server.interrupt() == 0
    assert answers == alone
    rows = report("run.opscope", "--by", "function")["rows"]
    assert any(row["name"].startswith("ggml_") and row["module"].startswith("libggml-cpu") for row in rows)
