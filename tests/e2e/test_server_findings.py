"""Each finding about requests, provoked on a real llama-server. bench/server_findings.py measures their advice."""

import pytest
from test_server import recorded_server

from scripts.server_troubles import clients, troubles
from support import FIXTURES, SANITIZED, report

FINDINGS = {
    "slots-full",
    "prompt-reprocessed",
    "prefill-stalls-decode",
    "speculation-loses",
    "slow-sampler",
    "slow-load",
    "unbatched",
}
TROUBLES = 9


def findings_of(model, flags, traffic):
    with recorded_server("9222", *flags, model=model) as server:
        traffic(server)
    return report()["findings"]


@pytest.mark.skipif(SANITIZED, reason="the sanitized recorder's own time would hide the troubles")
@pytest.mark.parametrize("number", range(TROUBLES))
def test_a_trouble_is_found_first_and_goes_away_with_the_advice(number):
    trouble = troubles()[number]
    first = findings_of(trouble.model, trouble.flags, trouble.traffic)[0]
    assert first["id"] == trouble.finding and first["cost_ns"] > 0 and trouble.advice in first["advice"]
    # Smaller batches make each stall shorter, but not their sum. And this sampler's model is next to nothing.
    if trouble.finding in ("prefill-stalls-decode", "slow-sampler"):
        return
    mended = findings_of(trouble.model, trouble.mended_flags, trouble.mended_traffic or trouble.traffic)
    assert trouble.finding not in {finding["id"] for finding in mended}


def test_every_finding_has_a_trouble():
    assert len(troubles()) == TROUBLES and {trouble.finding for trouble in troubles()} == FINDINGS


@pytest.mark.parametrize("slots", [1, 4])
def test_a_healthy_server_raises_none(slots):
    found = findings_of("tiny-words", ("-np", slots, "-c", 2048), clients(slots, 6 * slots, prompt=40, answer=100))
    assert not FINDINGS & {finding["id"] for finding in found}


def test_advice_does_not_name_what_is_set_already():
    flags = ("-np", 8, "-c", 2048, "--cache-ram", 8192, "--swa-full")
    document = list(range(300, 500))
    advice = {
        finding["id"]: finding["advice"]
        for finding in findings_of(
            "tiny-words", flags, lambda server: [server.timed(document, 2, cache_prompt=False) for _ in range(16)]
        )
    }
    assert "cache_prompt" in advice["prompt-reprocessed"] and "--swa-full" not in advice["prompt-reprocessed"]
    assert not any("-np" in text for text in advice.values())


def test_a_server_whose_batches_are_slower_than_single_steps_is_advised_one_slot():
    findings = report(FIXTURES / "server-slow-batches.opscope")["findings"]
    assert "Try -np 1;" in next(finding["advice"] for finding in findings if finding["id"] == "slots-full")
