"""Takes the README's picture of a capture, such as the demo's. usage: python -m scripts.screenshot CAPTURE"""

import subprocess
import sys
import tempfile
from pathlib import Path

from scripts import assets
from scripts.browser import chromium, show


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        path = Path(scratch) / "page.html"
        subprocess.run([assets.REPOSITORY / "build/opscope", "view", sys.argv[1], "--no-open", "-o", path], check=True)
        page = browser.new_page(viewport={"width": 1280, "height": 1000}, device_scale_factor=1.5)
        show(page, path, "theme=light")
        page.screenshot(path=assets.REPOSITORY / "docs/page.png")


if __name__ == "__main__":
    main()
