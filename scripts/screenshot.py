"""Takes a picture of a capture's page for the manual.

usage: python -m scripts.screenshot CAPTURE PICTURE [STATE]

STATE is the part of the page's address after `#`, such as `view=timeline`.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from scripts import assets
from scripts.browser import chromium, show


def main(capture: str, picture: str, state: str = "") -> None:
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        path = Path(scratch) / "page.html"
        subprocess.run([assets.REPOSITORY / "build/opscope", "view", capture, "--no-open", "-o", path], check=True)
        page = browser.new_page(viewport={"width": 1280, "height": 1000}, device_scale_factor=1.5)
        show(page, path, f"theme=light&{state}")
        page.screenshot(path=picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
