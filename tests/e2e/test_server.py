"""The requests of real llama-servers, held to the servers' own replies."""

import csv
import io
import json
import os
import random
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest
from stand_ins import as_json, refusal, wait_until
from test_export import export, perfetto_slices

from scripts import assets
from scripts.hosts import compile_host
from scripts.serving import serving
from support import (
    FIXTURES,
    LAVAPIPE,
    OPSCOPE,
    by_name,
    environment,
    llama,
    note_ids,
    opscope,
    query,
    record,
    report,
)

BUILDS = ("9222", "newest")
PARTS = ("queue_ns", "prefill_ns", "stalled_ns", "decode_ns", "drafting_ns", "sampling_ns", "shift_ns", "reply_ns")
NGRAMS = ("--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", 1, "--spec-ngram-simple-size-m", 6)


def drafts_from(model, length=4):
    return ("-md", model, "--spec-type", "draft-simple", "--spec-draft-p-min", 0, "--spec-draft-n-max", length)


def good_drafts():
    """The same weights, quantised otherwise: some of their tokens are accepted."""
    return drafts_from(assets.synthetic_model("tiny-words", "Q8_0"))


def recorded_server(build, *flags, model="tiny-words", capture="run.opscope"):
    path = assets.synthetic_model(model) if isinstance(model, str) else model
    prefix = [OPSCOPE, "run", "-q", "-o", capture, "--"]
    return serving(llama(build).programs, path, prefix, environment(), flags=["-t", 1, *flags])


def ask_at_once(server, count, answers=(20, 60), clients=8, least_letters=5, **options):
    """Texts of different lengths. Every other one is streamed."""
    choose = random.Random(1)
    asks = [
        ("".join(choose.choices("abcdefgh", k=least_letters + 3 * n)), choose.randint(*answers), n % 2 == 0)
        for n in range(count)
    ]
    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(lambda ask: server.timed(ask[0], ask[1], stream=ask[2], **options), asks))


def paired(replies, rows):
    """Fails unless every count of every request is its reply's."""

    def told(reply):
        keys = ("cache_n", "prompt_n", "predicted_n", "draft_n", "draft_n_accepted")
        return (reply["id_slot"], *(reply["timings"].get(key, 0) for key in keys))

    def found(row):
        keys = ("cached", "prompt", "generated", "drafted", "accepted")
        return (row["sequence"], *(row[f"{key}_tokens"] for key in keys))

    assert sorted(map(found, rows)) == sorted(map(told, replies))
    return list(zip(sorted(replies, key=told), sorted(rows, key=found), strict=True))


def rate_of(replies):
    """Of one request. An answer's first token comes with the prompt, and is not in `predicted_ms`."""
    timings = [reply["timings"] for reply in replies]
    return 1e3 * sum(it["predicted_n"] - 1 for it in timings) / sum(it["predicted_ms"] for it in timings)


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("kind", ["plain", "draft model", "n-grams", "context shift"])
def test_eight_clients_on_four_slots(build, kind):
    flags = {"draft model": good_drafts(), "n-grams": NGRAMS, "context shift": ["--context-shift"]}.get(kind, [])
    with recorded_server(build, "-np", 4, "-c", 1024, *flags) as server:
        replies = ask_at_once(server, 12, (260, 300) if kind == "context shift" else (30, 80))
        shifts = Path("server.log").read_text().count("slot context shift")
    result = report()
    pairs = paired(replies, result["requests"])
    wait_errors = []
    for reply, row in pairs:
        assert row["tokens_per_second"] == pytest.approx(rate_of([reply]), rel=0.03)
        assert sum(row[part] for part in PARTS) == pytest.approx(row["total_ns"], rel=0.02)
        assert min(row[part] for part in PARTS) >= 0 and row["total_ns"] / 1e6 <= reply["client_ms"] + 10
        waited_ms = reply["client_ms"] - reply["timings"]["prompt_ms"] - reply["timings"]["predicted_ms"]
        wait_errors.append(abs(row["queue_ns"] / 1e6 - waited_ms) / max(0.05 * waited_ms, 10))
        started_at = datetime.fromisoformat(row["started_at"].replace("Z", "+00:00")).timestamp()
        assert -0.01 < started_at - reply["sent_at"] < reply["client_ms"] / 1e3
    # The client's time also holds its own waits for a core, which no server sees. bench/server.py judges every request.
    assert statistics.median(wait_errors) <= 1

    rows = result["requests"]
    work = [phase for phase in result["phases"] if phase["name"] in ("prefill", "mixed", "decode")]
    assert sum(phase["tokens"] for phase in work) == sum(
        row["prompt_tokens"] + row["generated_tokens"] - 1 for row in rows
    )
    drafted, accepted = (sum(row[key] for row in rows) for key in ("drafted_tokens", "accepted_tokens"))
    assert sum(phase["computed_tokens"] - phase["tokens"] for phase in work) == drafted - accepted
    assert by_name(work)["decode"]["tokens_per_second_per_request"] == pytest.approx(rate_of(replies), rel=0.03)
    assert sum(phase["total_ns"] for phase in result["phases"]) <= 1.001 * result["summary"]["wall_ns"]
    assert sum(row["context_shifts"] for row in rows) == shifts and (shifts > 0) == (kind == "context shift")
    assert (0 < accepted < drafted) == (kind in ("draft model", "n-grams"))
    assert [(row["drafted_tokens"], row["accepted_tokens"]) for row in result["speculation"]] == [
        (drafted, accepted)
    ] * (drafted > 0)
    assert sum(row["accepted_tokens"] for row in result["draft_positions"]) == accepted
    assert result["summary"]["complete"] and result["summary"]["exit_status"] == 0


@pytest.mark.parametrize("build", BUILDS)
def test_cached_and_restored_prompts_and_lone_tokens(build):
    # Among them a lone token, prompts that share a beginning, and the same prompt twice.
    asks = [(list(range(320 + n % 3, 324 + 5 * n)), 1 + 3 * n) for n in range(10)]
    asks += [([377], 5), (list(range(320, 329)), 6)] * 2
    chats = [list(range(first, first + 150)) for first in (400, 600)]
    with recorded_server(build, "-np", 2, "-c", 1024, "--cache-ram", 100) as server:
        with ThreadPoolExecutor(6) as clients:
            replies = list(clients.map(lambda ask: server.timed(*ask), asks))
        # These take turns in one slot, so each comes back from the cache in memory.
        replies += [server.timed(chats[turn % 2] + [900] * turn, 3, id_slot=-1) for turn in range(6)]
        # An answer that goes on by one token looks, by its positions, like the same request.
        first = server.timed([500, 501], 4, id_slot=0, return_tokens=True)
        replies += [first, server.timed([500, 501, *first["tokens"]], 4, id_slot=0)]
    assert replies[-1]["timings"]["prompt_n"] == 1 and replies[-3]["timings"]["cache_n"] >= 150
    assert all(row["queue_ns"] is not None for _, row in paired(replies, report()["requests"]))


@pytest.mark.parametrize("build", ["7700", "newest"])
def test_an_answer_that_stops_within_a_draft_has_the_tokens_that_were_sent(build):
    model = assets.synthetic_model("tiny-words")
    flags = ("-md", model, "--draft-p-min", 0, "--draft-max", 8) if build == "7700" else drafts_from(model, 8)
    with recorded_server(build, "-np", 1, "-c", 512, *flags) as server:
        words = server.timed("abc", 30, temperature=0, repeat_penalty=1)["content"].split()
        stops = sorted({words.index(word) for word in words[2:]} - {0, 1})[:6]
        replies = [server.timed("abc", 30, stop=[f" {words[place]}"], return_tokens=True) for place in stops]
    rows = report()["requests"][1:]
    assert [row["generated_tokens"] for row in rows] == [len(reply["tokens"]) for reply in replies]
    assert any(row["accepted_tokens"] >= row["generated_tokens"] for row in rows)


def test_a_recurrent_model_that_computes_accepted_drafts_again():
    with recorded_server(
        "newest", "-np", 2, "-c", 512, *good_drafts(), model=assets.synthetic_recurrent_model()
    ) as server:
        replies = ask_at_once(server, 4, (10, 20), 2)
    rows = report()["requests"]
    paired(replies, rows)
    assert sum(row["drafted_tokens"] - row["accepted_tokens"] for row in rows) > 0


@pytest.mark.parametrize("build", BUILDS)
def test_embeddings_generate_nothing(build):
    texts = ["a", "abc" * 5, "abc" * 5 + "d", "efg" * 30]
    with recorded_server(build, "-np", 2, "-c", 1024, "--embeddings", "--pooling", "mean") as server:
        counts = [server.ask("/v1/embeddings", {"input": text})["usage"]["prompt_tokens"] for text in texts]
        both = server.ask("/v1/embeddings", {"input": ["hh" * 4, "gg" * 9]})["usage"]["prompt_tokens"]
        server.ask("/v1/embeddings", {"input": [400]})
    result = report()
    lengths = [row["cached_tokens"] + row["prompt_tokens"] for row in result["requests"]]
    assert lengths[:4] == counts and len(lengths) == 7 and sum(lengths[4:6]) == both and lengths[6] == 1
    assert {row["generated_tokens"] for row in result["requests"]} == {0} and result["speculation"] == []
    assert all(row["queue_ns"] is not None for row in result["requests"]) and "decode" not in by_name(
        result["phases"][3:]
    )


@pytest.mark.parametrize("build", BUILDS)
def test_a_client_that_leaves_keeps_its_own_arrival(build):
    # Prompts of token ids have no text by whose length they could be told apart. Every other client leaves.
    def ask(number):
        prompt, sent_at = list(range(300 + 20 * number, 305 + 21 * number)), time.time()
        (server.leave_early if number % 2 else lambda tokens: server.timed(tokens, 30))(prompt)
        return sent_at

    with recorded_server(build, "-np", 1, "-c", 4096, "--threads-http", 16) as server:
        with ThreadPoolExecutor(3) as clients:
            sent_at = list(clients.map(ask, range(9)))
        server.timed(list(range(900, 950)), 1)
    rows = sorted(report()["requests"], key=lambda row: row["prompt_tokens"])[:9]
    assert [row["outcome"] for row in rows] == ["answered", "cut off"] * 4 + ["answered"]
    arrived_at = [datetime.fromisoformat(row["started_at"].replace("Z", "+00:00")).timestamp() for row in rows]
    assert all(arrived > sent - 0.003 for arrived, sent in zip(arrived_at, sent_at, strict=True))
    assert all(row["queue_ns"] >= 0 for row in rows)


def test_the_further_choices_of_a_prompt_wait_for_it_too():
    with recorded_server("9222", "-np", 2, "-c", 1024) as server:
        server.ask("/v1/completions", {"prompt": "abc" * 60, "n": 2, "max_tokens": 5, "ignore_eos": True})
    first, second = report()["requests"]
    assert (second["queue_ns"], second["generated_tokens"]) == (first["queue_ns"], 5)
    assert second["first_token_ns"] >= first["first_token_ns"] > 0
    assert sum(second[part] for part in PARTS) == pytest.approx(second["total_ns"], rel=0.02)


def test_a_request_that_outlasts_the_recording_has_its_wait_and_is_unfinished():
    with recorded_server("9222", "-np", 1, "-c", 65536) as server, ThreadPoolExecutor(1) as client:
        server.timed("abc", 5)
        endless = client.submit(server.timed, "defgh", 60_000)
        wait_until(lambda: any(slot["is_processing"] and slot["next_token"][0]["n_decoded"] for slot in server.slots()))
        wait_until(lambda: len(report()["requests"]) == 2)
        result = report()
        os.killpg(server.process.pid, signal.SIGKILL)
        assert endless.exception()
    answered, unfinished = result["requests"]
    assert (answered["outcome"], unfinished["outcome"]) == ("answered", "unfinished") and unfinished["queue_ns"] >= 0
    assert by_name(result["request_times"])["total"]["max_ns"] == pytest.approx(answered["total_ns"], rel=1e-6)


def test_a_routers_models_are_kept_apart():
    Path("models").mkdir()
    for name, size in (("quick", "tiny-words"), ("slow", "thin-words")):
        Path(f"models/{name}.gguf").symlink_to(assets.synthetic_model(size))
    with recorded_server("9222", "--models-dir", "models", "-np", 2, "-c", 512, model=None) as server:
        replies = {name: ask_at_once(server, 4, clients=2, model=name) for name in ("quick", "slow")}
    result = report()
    decoding = [phase for phase in result["phases"] if phase["name"] == "decode"]
    for phase, its_replies in zip(decoding, replies.values(), strict=True):
        paired(its_replies, [row for row in result["requests"] if row["context"] == phase["context"]])
        assert phase["tokens_per_second_per_request"] == pytest.approx(rate_of(its_replies), rel=0.03)
    between = statistics.fmean(map(rate_of, replies.values()))
    assert as_json("gate", "--min", f"decode={between}", "run.opscope", status=1)["summary"]["reasons"] == ["limit"]
    assert result["summary"]["complete"]


@pytest.mark.parametrize("build", BUILDS)
def test_a_useless_draft_is_slower_by_the_servers_own_ratio(build):
    # Of runs that other programs have disturbed, diff rightly says little, and asks for a repeat.
    for _ in range(4):
        rates = []
        for name, flags in (("plain", ()), ("draft", drafts_from(assets.synthetic_model("thin-words"), 6))):
            with recorded_server(build, "-np", 1, "-c", 512, *flags, capture=f"{name}.opscope") as server:
                rates.append(rate_of(ask_at_once(server, 3, (30, 40), 1)))
        if "disturbed" not in note_ids(as_json("diff", "plain.opscope", "draft.opscope")):
            break
    result = as_json("diff", "plain.opscope", "draft.opscope", "--fail-above", "20%", status=1)
    decode = by_name(result["phases"])["decode"]
    assert decode["verdict"] == "slower" and 1 + decode["change"] == pytest.approx(rates[0] / rates[1], rel=0.05)
    assert "(drafting)" in next(finding["text"] for finding in result["findings"] if "decode" in finding["text"])
    limit = f"decode={statistics.geometric_mean(rates)}"
    assert as_json("gate", "--min", limit, "plain.opscope")["summary"]["passed"]
    assert as_json("gate", "--min", limit, "draft.opscope", status=1)["summary"]["reasons"] == ["limit"]


@pytest.mark.parametrize("build", BUILDS)
def test_a_draft_model_that_is_never_sure_enough_has_no_requests_of_its_own(build):
    flags = (*drafts_from(assets.synthetic_model("thin-words")), "--spec-draft-p-min", 0.99)
    with recorded_server(build, "-np", 2, "-c", 1024, *flags) as server:
        replies = ask_at_once(server, 4, (20, 30), 2)
    assert not any("draft_n" in reply["timings"] for reply in replies)
    result = report()
    paired(replies, result["requests"])
    (drafts,) = result["speculation"]
    assert drafts["drafted_tokens"] == 0 and drafts["drafting_ns"] > 0 and drafts["speedup"] < 1


@pytest.mark.parametrize("build", BUILDS)
def test_a_log_and_its_own_capture_agree(build):
    # The log's time of a prompt begins up to a few milliseconds before its first batch, so the prompts are long.
    with recorded_server(build, "-np", 4, "-c", 1024, *good_drafts()) as server:
        replies = ask_at_once(server, 8, (8, 16), least_letters=180)
    result = as_json("diff", "server.log", "run.opscope")
    assert {phase["name"]: phase["verdict"] for phase in result["phases"]} == dict.fromkeys(
        ("prefill", "decode"), "within noise"
    )
    assert abs(by_name(result["phases"])["decode"]["change"]) < 0.01
    logged, keys = report("server.log"), ("drafted_tokens", "accepted_tokens", "acceptance")
    assert [[row[key] for key in keys] for row in logged["speculation"]] == [
        [row[key] for key in keys] for row in report()["speculation"]
    ]
    # The requests' times overlap, so the log gives the rate of one and not that of all.
    decode = by_name(logged["phases"])["eval"]
    assert decode["tokens_per_second"] is None
    assert decode["tokens_per_second_per_request"] == pytest.approx(rate_of(replies), rel=0.001)


def test_requests_are_in_sql_csv_and_perfetto_and_their_tokens_are_nowhere():
    with recorded_server("9222", "-np", 2, "-c", 512) as server:
        ask_at_once(server, 6, (5, 10))
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait() == 0
    result = report()
    rows = result["requests"]
    assert result["summary"]["complete"] and "incomplete" not in note_ids(result)
    assert [row["request"] for row in result["slowest_requests"]] == [
        row["request"] for row in sorted(rows, key=lambda row: -row["total_ns"])
    ]
    times = by_name(result["request_times"])
    assert times["queue"]["max_ns"] == pytest.approx(max(row["queue_ns"] for row in rows), rel=1e-6)
    assert times["total"]["p50_ns"] == pytest.approx(statistics.median_low(row["total_ns"] for row in rows), rel=1e-6)
    keys = ("request", "started_at", "generated_tokens", "queue_ns", "stalled_by")
    expected = [{key: row[key] for key in keys} for row in rows]
    assert query("run.opscope", f"select {', '.join(keys)} from requests") == expected
    table = csv.DictReader(io.StringIO(opscope("report", "run.opscope", "--requests", "--format", "csv").stdout))
    assert [(int(row["request"]), int(row["total_ns"])) for row in table] == [
        (row["request"], row["total_ns"]) for row in rows
    ]
    slices = {name: ns for name, _, ns in perfetto_slices(export("run.opscope", "perfetto"))[0]}
    for row in rows:
        assert slices[f"request {row['request']}"] == row["first_token_ns"] + row["generation_ns"]
        assert slices[f"request {row['request']} waits"] == row["queue_ns"]


def test_a_gpu_servers_requests_and_waits_are_those_of_its_clients():
    timings = json.loads((FIXTURES / "cuda-server-waits.json").read_text())
    replies = [{"id_slot": it["slot"], "timings": it} for it in timings]
    for reply, row in paired(replies, report(FIXTURES / "cuda-server-waits.opscope")["requests"]):
        told = reply["timings"]
        waited_ms = told["client_ms"] - told["prompt_ms"] - told["predicted_ms"]
        assert row["tokens_per_second"] == pytest.approx(rate_of([reply]), rel=0.03)
        assert row["queue_ns"] / 1e6 == pytest.approx(waited_ms, rel=0.05, abs=10)
        assert sum(row[part] for part in PARTS) / 1e6 == pytest.approx(told["client_ms"], rel=0.02)


def test_an_older_captures_drafts_are_counted_from_its_positions():
    capture = FIXTURES / "cuda-server-draft.opscope"
    told = json.loads(capture.with_suffix(".json").read_text())
    rows = report(capture)["requests"]
    paired([{"id_slot": reply["slot"], "timings": reply} for reply in told], rows)
    assert {row["queue_ns"] for row in rows} == {None}


def test_an_older_capture_whose_answers_end_in_a_draft_gives_no_rate_and_no_verdict():
    capture = FIXTURES / "server-drafts-unread.opscope"
    result = report(capture)
    decode = next(phase for phase in result["phases"] if phase["name"] == "decode")
    assert decode["computed_tokens"] > 0 and "tokens-unknown" in note_ids(result)
    assert [decode[key] for key in ("tokens", "tokens_per_second", "tokens_per_second_per_request")] == [None] * 3
    assert [row["generated_tokens"] for row in result["requests"]] == [None, None]
    assert result["speculation"][0]["acceptance"] is None
    assert as_json("gate", "--min", "decode=0.001", capture, status=1)["summary"]["reasons"] == ["missing"]
    assert "decode" not in by_name(as_json("diff", capture, capture)["phases"])
    assert "how much of each draft was accepted" in refusal("diff", capture, capture, "--fail-above", "5%")


# Sequences 0 and 1 reach the same position, and then 0 ends. Sequence 2 is shifted, and 0 is given a cached prefix.
UNSEEN_BATCHES = ["0:6", "0:1 1:3 2:9", "1:1 2:1", "1:1 2:1", "1:1 2:1", "1:1 2:1", "1:1 2:1", "1:1 2:1", "shift 2:5"]
UNSEEN_BATCHES += ["1:1 2:1", "keep 0:4", "0:3 2:1", "0:1 2:1", "0:1"]


@pytest.mark.parametrize("gpu_layers, unified, flash", [(0, 0, 0), (0, 1, 1), (0, 0, 1), (3, 1, 0)])
def test_requests_come_from_the_graphs_inputs_where_no_call_is_seen(gpu_layers, unified, flash):
    command = [compile_host("unseen_llama", llama()), assets.synthetic_model("tiny"), gpu_layers, unified, flash]
    record(command, stdin="\n".join(UNSEEN_BATCHES) + "\n", env=LAVAPIPE if gpu_layers else {})
    result = report()
    keys = ("cached_tokens", "prompt_tokens", "generated_tokens", "context_shifts")
    found = sorted(tuple(row[key] for key in keys) for row in result["requests"])
    assert found == [(0, 3, 8, 0), (0, 6, 2, 0), (0, 9, 10, 1), (4, 3, 3, 0)]
    assert any(row["backend"].startswith("Vulkan") for row in result["rows"] if row["backend"]) == (gpu_layers > 0)
