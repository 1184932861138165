"""The page in a user's hands: mouse, keys, links and windows of any size."""

import pytest
from pages import assert_same_totals, make_page, totals

from support import FIXTURES, driver, record, report

CUDA = FIXTURES / "cuda-exact.opscope"
GGML_VIEWS = ["Overview", "Timeline", "Layers", "Tree", "Flame", "Roofline", "Memory", "Graph", "Tables"]


def length(stretch):
    return stretch[1] - stretch[0]


def ops_of(rows):
    return [row for row in rows if row["kind"] == "op"]


def ops_as_drawn(rows):
    """On the timeline, a cold call has its whole length."""
    return [row | {"total_ns": row["total_ns"] + row["cold_ns"]} for row in ops_of(rows)]


@pytest.fixture(params=["cpu", "cuda"])
def capture(request, llama_capture):
    return llama_capture if request.param == "cpu" else CUDA


def test_zooming_panning_and_marking_a_range(capture, open_tab):
    tab = open_tab(make_page(capture), "view=timeline&phase=decode")
    mouse, keys = tab.page.mouse, tab.page.keyboard
    box = tab.page.locator(".lanes canvas").bounding_box()
    x, y = round(box["x"] + 0.8 * box["width"]), box["y"] + 80
    phase = tab.shown()

    mouse.move(x, y)
    mouse.wheel(0, -200)
    tab.page.wait_for_url(lambda url: "time=" in url)
    zoomed = tab.shown()
    assert phase[0] < zoomed[0] < zoomed[1] < phase[1]
    # It closes in on the pointer, which is right of the middle.
    assert zoomed[0] - phase[0] > 2 * (phase[1] - zoomed[1])

    mouse.down()
    mouse.move(x + 100, y)
    mouse.up()
    dragged = tab.shown()
    assert dragged[0] < zoomed[0] and length(dragged) == pytest.approx(length(zoomed), abs=2)
    keys.press("d")
    assert tab.shown()[0] > dragged[0]
    keys.press("s")
    assert length(tab.shown()) == pytest.approx(1.6 * length(zoomed), abs=4)

    keys.press("0")
    assert tab.shown() == (0, report(capture)["summary"]["wall_ns"])
    keys.down("Shift")
    mouse.move(box["x"] + 90, y)
    mouse.down()
    mouse.move(box["x"] + box["width"] - 2, y)
    mouse.up()
    start, end = tab.state()["range"].split("_")
    expected = report(capture, "--from", f"{start}ns", "--to", f"{end}ns")["rows"]
    assert totals(ops_of(tab.rows("range"))) == totals(ops_as_drawn(expected))


def test_a_token_leads_to_the_timeline_and_a_search_to_an_op(capture, open_tab):
    page = make_page(capture)
    tab = open_tab(page, "phase=decode")
    tab.page.locator("svg.steps").click(position={"x": 66, "y": 180})
    tab.wait_for("timeline")
    start, end = (int(ns) for ns in tab.state()["range"].split("_"))
    assert tab.shown()[0] < start < end < tab.shown()[1] < end + (end - start) / 10
    token = report(capture, "--from", f"{start}ns", "--to", f"{end}ns")
    assert [phase["tokens"] for phase in token["phases"] if phase["name"] == "decode"] == [1]
    assert totals(ops_of(tab.rows("range"))) == totals(ops_as_drawn(token["rows"]))

    keys = tab.page.keyboard
    keys.press("/")
    keys.type("BLK.2.ffn_d*")
    keys.press("Enter")
    calls = sum(row["calls"] for row in report(capture, "--name", "blk.2.ffn_d*")["rows"])
    assert int(tab.text("output").split()[0]) >= calls > 0
    details = tab.details()
    assert "blk.2.ffn_down.weight q4_0[" in details["sources"] and "GB/s" in details["traffic"]
    assert details["timed by"] == ("kernel trace" if capture == CUDA else "host clock")
    assert ("mul_mat_vec_q" in details.get("kernels", "")) == (capture == CUDA)
    first = tab.state()["span"]
    keys.press("Enter")
    assert tab.state()["span"] != first
    keys.press("Shift+Enter")
    assert tab.state()["span"] == first

    # The address alone brings all of it back.
    shown = tab.shown()
    tab.open(page, tab.page.evaluate("location.hash.slice(1)"))
    assert tab.details() == details and tab.shown() == pytest.approx(shown, abs=2)


def test_spans_are_painted_where_the_pointer_finds_them(open_tab):
    tab = open_tab(make_page(CUDA), "view=timeline&theme=light&op=FLASH_ATTN_EXT")
    tab.page.keyboard.press("Enter")
    tab.page.keyboard.press("f")
    tab.shown()
    span = tab.state()["span"]
    tab.page.keyboard.press("Escape")
    rows = tab.page.evaluate(
        """() => {
          const canvas = document.querySelector('.lanes canvas');
          const { data } = canvas.getContext('2d').getImageData(canvas.width * 0.8, 0, 1, canvas.height);
          return [...Array(canvas.height).keys()].filter(y => data.slice(4 * y, 4 * y + 3).join() === '230,159,0');
        }"""
    )
    canvas = tab.page.locator(".lanes canvas")
    canvas.click(position={"x": 0.8 * canvas.bounding_box()["width"], "y": rows[0] + 5})
    assert tab.state()["span"] == span and "FLASH_ATTN_EXT" in tab.text(".details h2")
    tab.page.keyboard.press("ArrowDown")
    assert tab.text(".details h2 small") == "kernel" and "grid" in tab.details()["about"]


def test_a_selection_carries_to_every_view(open_tab):
    tab = open_tab(make_page(CUDA), "phase=decode")
    tab.click('[data-table="rows"] td[data-value="FLASH_ATTN_EXT"]')

    def lit(selector):
        marks = tab.page.locator(f"{selector}:not(.dim)")
        return {label.split()[0].strip(",") for label in marks.evaluate_all("all => all.map(m => m.ariaLabel)")}

    for title, marks in (("Layers", ".cell"), ("Roofline", ".point"), ("Graph", ".node")):
        tab.go(title)
        assert lit(marks) == {"FLASH_ATTN_EXT"}
    tab.go("Flame")
    assert lit(".frame") == {"all", "decode", "FLASH_ATTN_EXT"}
    tab.go("Tree")
    assert [row["name"] for row in tab.rows("tree", "tr.on")] == ["FLASH_ATTN_EXT"]
    tab.go("Timeline")
    attention = report(CUDA, "--phase", "decode", "--name", "FLASH_ATTN_EXT")["rows"]
    assert_same_totals(ops_of(tab.rows("range")), attention)
    tab.page.go_back()
    tab.wait_for("tree")


def test_a_finding_leads_to_its_evidence(open_tab):
    record(driver("tiny", "threads=1"), stdin="d 32\nc 0\n" * 50)
    # Against such roofs, any product is slow.
    roofs = [word for kind in ("memory", "f32", "f16", "int8") for word in ("--roof", f"CPU:{kind}=9000000")]
    findings = report("run.opscope", *roofs)["findings"]
    tab = open_tab(make_page("run.opscope", *roofs))
    texts = tab.page.locator(".findings li > div:first-child").evaluate_all(
        "all => all.map(finding => [...finding.children].map(part => part.textContent).join(' '))"
    )
    assert [text.replace("\xa0", " ") for text in texts] == [found["text"].replace("`", "") for found in findings]
    tab.click('[data-finding="below-roof"] a')
    tab.wait_for("roofline")
    assert tab.state()["op"] == "MUL_MAT" and tab.state()["phase"] == "decode"
    assert tab.page.locator(".roof").count() >= 2 and tab.page.locator(".point:not(.dim)").count() > 0


def test_the_tree_sorts_and_opens_by_keys(open_tab):
    tab = open_tab(make_page(CUDA))
    keys = tab.page.keyboard
    keys.press("4")
    tab.wait_for("tree")
    tab.page.focus('[data-focus="sort tree calls"]')
    keys.press("Enter")
    calls = [row["calls"] for row in tab.rows("tree", 'tr[aria-level="1"]')]
    assert calls == sorted(calls, reverse=True) and calls[0] > calls[-1]
    tab.page.focus(".tree tbody tr")
    keys.press("ArrowLeft")
    assert tab.rows("tree", 'tr[aria-level="2"]') == []
    for key in ("ArrowDown", "ArrowRight", "ArrowDown", "Enter"):
        keys.press(key)
    assert tab.state()["backend"] == "CUDA0" and tab.state()["op"] == tab.rows("tree")[1]["name"]


@pytest.mark.parametrize(("width", "scheme"), [(1300, "light"), (380, "dark")])
def test_every_view_fits_its_window_in_the_systems_theme(width, scheme, open_tab):
    tab = open_tab(make_page(FIXTURES / "cuda-cpu-moe.opscope"), width=width, color_scheme=scheme)
    assert tab.views() == GGML_VIEWS
    for title in GGML_VIEWS:
        tab.go(title)
        assert (
            tab.page.evaluate("[document.body, document.querySelector('main')].map(e => e.scrollWidth)") == [width] * 2
        )
        assert not any(word in tab.page.inner_html("main") for word in ("NaN", "undefined", "Infinity"))
    assert tab.page.get_attribute("html", "data-theme") == scheme
    tab.page.keyboard.press("t")
    assert tab.page.get_attribute("html", "data-theme") == tab.state()["theme"] != scheme


def test_a_mangled_address_still_opens_every_view(open_tab):
    keys = ["time", "range", "span", "phase", "zoom", "run", "by", "rows", "device", "nodes", "sort.rows", "layer"]
    tab = open_tab(make_page(CUDA), "&".join(f"{key}=9_-1e999" for key in keys) + "&theme=%ff&view=constructor")
    for title in GGML_VIEWS:
        tab.go(title)
        assert tab.page.locator("main :is(.card, canvas)").count() > 0
