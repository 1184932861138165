"""What the tests of the page share: a tab in a real Chromium that must raise no error and make no request."""

from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from scripts import browser
from support import SANITIZED, llama, opscope

MARKUP = "</script><img/src=x/onerror=alert(1)><!--"


def make_page(*arguments, name="page.html"):
    opscope("view", *arguments, "--no-open", "-o", name)
    return Path(name)


class Tab:
    def __init__(self, page):
        self.page = page
        self.faults = []
        self.opened = set()
        page.set_default_timeout(60_000)
        page.on("console", lambda message: self.faults.append(message.text))
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("dialog", lambda dialog: self.faults.append(dialog.message))
        page.on("request", lambda request: request.url.split("#")[0] in self.opened or self.faults.append(request.url))

    def open(self, path, fragment=""):
        self.opened.add(path.resolve().as_uri())
        self.page.goto("about:blank")
        browser.show(self.page, path, fragment)

    def click(self, selector):
        """Without Playwright's wait for two still frames, which is most of a test's time."""
        self.page.locator(selector).first.dispatch_event("click")

    def views(self):
        return self.page.locator(".navigation nav a").all_text_contents()

    def go(self, title):
        self.click(f'.navigation nav a:text-is("{title}")')
        self.wait_for(title.lower())

    def wait_for(self, view):
        self.page.wait_for_selector(f'main[data-view="{view}"]')

    def state(self):
        return dict(parse_qsl(self.page.evaluate("location.hash.slice(1)")))

    def text(self, selector):
        return self.page.locator(selector).first.text_content()

    def rows(self, table, row="tr"):
        """The values behind a table's cells, by their keys in `report --format json`."""
        return self.page.locator(f'[data-table="{table}"] tbody {row}').evaluate_all(
            """rows => rows.map(row => Object.fromEntries([...row.querySelectorAll('[data-key]')].map(
                 ({ dataset: { key, value }, classList }) =>
                   [key, value === undefined ? null : classList.contains('text') ? value : Number(value)])))"""
        )

    def shown(self):
        """The stretch that the timeline has drawn, in nanoseconds."""
        text = self.page.evaluate(
            """new Promise(done => requestAnimationFrame(() => requestAnimationFrame(
                 () => done(document.querySelector('.lanes canvas').dataset.shown))))"""
        )
        return tuple(int(ns) for ns in text.split("_"))

    def details(self):
        return self.page.locator(".details dt").evaluate_all(
            "terms => Object.fromEntries(terms.map(term => [term.textContent, term.nextSibling.textContent]))"
        )


@pytest.fixture(scope="module")
def chromium():
    # Fetching it needs an event loop, and Playwright occupies this thread's.
    llama()
    if SANITIZED:
        yield None
        return
    with browser.chromium() as launched:
        yield launched


@pytest.fixture
def open_tab(chromium):
    tabs = []

    def open_tab(path, fragment="", width=1300, **options):
        if SANITIZED:
            pytest.skip("the page was made, and a browser runs no sanitized code")
        tabs.append(Tab(chromium.new_page(viewport={"width": width, "height": 900}, **options)))
        tabs[-1].open(path, fragment)
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.page.close()
        assert tab.faults == []


def assert_same_rows(shown, reported):
    """The page shows some of a table's columns. An id that is a number is text to it."""
    assert len(shown) == len(reported) > 0
    for row, expected in zip(shown, reported, strict=True):
        assert row == {key: str(expected[key]) if isinstance(row[key], str) else expected[key] for key in row}


def totals(rows):
    """Calls and nanoseconds by name, over all backends."""
    sums = {}
    for row in rows:
        calls, total_ns = sums.get(row["name"], (0, 0))
        sums[row["name"]] = calls + row["calls"], total_ns + row["total_ns"]
    return sums


def assert_same_totals(shown, reported):
    """The report rounds each backend's row, and the page only their sum."""
    expected = totals(reported)
    assert expected and totals(shown) == {name: pytest.approx(pair, abs=1.5) for name, pair in expected.items()}
