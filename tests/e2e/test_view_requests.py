"""The page of a server: its requests, slot by slot, and the ops of one of them."""

import json

import pytest
from pages import make_page, totals

from support import FIXTURES, report

SERVER = FIXTURES / "cuda-server-waits.opscope"


def test_a_server_opens_on_a_bar_for_each_reply(open_tab):
    replies = json.loads(SERVER.with_suffix(".json").read_text())
    tab = open_tab(make_page(SERVER), "magnify=16")
    tab.wait_for("requests")
    bars = tab.page.locator("g.request .outline").evaluate_all(
        "all => all.map(bar => ['x', 'y', 'width'].map(name => +bar.getAttribute(name)))"
    )
    lanes = sorted({y for _, y, _ in bars})
    slots = sorted({reply["slot"] for reply in replies})
    assert [text for text in tab.page.locator(".requests .tick").all_text_contents() if "slot" in text] == [
        f"slot {slot}" for slot in slots
    ]
    for slot, lane in zip(slots, lanes, strict=True):
        its = sorted((x, width) for x, y, width in bars if y == lane)
        assert len(its) == sum(reply["slot"] == slot for reply in replies)
        # A slot serves one request at a time.
        assert all(x + width <= following for (x, width), (following, _) in zip(its, its[1:], strict=False))
    assert tab.page.locator("g.latency").count() == len(replies)


def test_a_bar_is_divided_as_its_request_and_leads_to_its_ops(open_tab):
    request = max(report(SERVER, "--requests")["requests"], key=lambda it: it["stalled_ns"])
    tab = open_tab(make_page(SERVER), "all.request_ops=1&all.range=1")
    bar = f'g.request[aria-label="request {request["request"]}"]'
    widths = tab.page.locator(f"{bar} [data-part]").evaluate_all(
        "all => Object.fromEntries(all.map(part => [part.dataset.part, +part.getAttribute('width')]))"
    )
    for part in ("prefill_ns", "stalled_ns"):
        assert widths[part] / widths["decode_ns"] == pytest.approx(request[part] / request["decode_ns"])

    tab.click(bar)
    tab.page.wait_for_selector('[data-card="request"]')
    ops = totals(tab.rows("request_ops"))
    tab.click('[data-card="request"] a.button')
    tab.wait_for("timeline")
    start, end = (int(ns) for ns in tab.state()["range"].split("_"))
    assert (start, end - start) == (request["start_ns"], request["total_ns"] - request["queue_ns"])
    assert "MUL_MAT" in ops and ops == totals(row for row in tab.rows("range") if row["kind"] == "op")


def test_a_program_without_clients_has_no_view_of_requests(llama_capture, open_tab):
    assert report(llama_capture, "--requests")["requests"]
    tab = open_tab(make_page(llama_capture))
    assert tab.views()[0] == "Overview"


def test_a_note_names_the_pages_control_in_place_of_an_option(open_tab):
    assert "start later with --from" in str(report(SERVER)["notes"])
    tab = open_tab(make_page(SERVER), "view=overview")
    note = tab.text('[data-note="own-set-up"]')
    assert "sum up a later range in the timeline" in note and "--from" not in note
