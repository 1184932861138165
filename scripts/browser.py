"""Pages in a real Chromium, for the tests, the benchmark and the README's picture."""

import base64
import json
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Page, sync_playwright


@contextmanager
def chromium() -> Iterator[Browser]:
    """The system's own, or else the one that `playwright install` fetched."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("google-chrome"))


def show(page: Page, path: Path, fragment: str = "") -> None:
    """Returns once the view has been drawn."""
    page.goto(f"{path.resolve().as_uri()}#{fragment}")
    page.wait_for_selector("main[data-view]")


def data_in(path: Path) -> Any:
    """What the page holds, other than its spans."""
    (packed,) = re.findall(r'id="page-data">([^<]*)<', path.read_text(encoding="utf-8"))
    return json.loads(zlib.decompress(base64.b64decode(packed)))
