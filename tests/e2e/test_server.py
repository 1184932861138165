"""Requests in llama-server."""

from concurrent.futures import ThreadPoolExecutor

from scripts import assets
from scripts.serving import serving
from support import OPSCOPE, environment, llama, opscope, report


def recorded_server(*flags):
    prefix = [OPSCOPE, "run", "-q", "-o", "run.opscope", *flags, "--"]
    return serving(llama().programs, assets.synthetic_model("tiny"), prefix, environment())


def test_requests_match_the_replies():
    # Among them a lone token, prompts that share a beginning, and the same prompt twice.
    asks = [(list(range(20 + n % 3, 24 + 5 * n)), 1 + 3 * n) for n in range(10)] + [
        ([77], 5),
        (list(range(20, 29)), 6),
    ] * 2
    with recorded_server() as server, ThreadPoolExecutor(6) as clients:
        replies = list(clients.map(lambda ask: server.complete(*ask), asks))
    result = report()
    told = [
        (reply["id_slot"], *(reply["timings"][key] for key in ("cache_n", "prompt_n", "predicted_n")))
        for reply in replies
    ]
    found = [
        tuple(row[key] for key in ("sequence", "cached_tokens", "prompt_tokens", "generated_tokens"))
        for row in result["requests"]
    ]
    assert sorted(found) == sorted(told)
    batches_ns = sum(phase["total_ns"] for phase in result["phases"] if phase["name"] in ("prefill", "decode", "mixed"))
    assert 0 < sum(row["own_ns"] for row in result["requests"]) <= batches_ns
    assert all(0 < row["batch_share"] <= 1 for row in result["requests"])
    assert "Requests" in opscope("report", "run.opscope").stdout
