"""The size and speed of `opscope view`'s page, with 5 million spans and with more than it can hold."""

import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser

from bench.interleave import OPSCOPE, recorded, report, verdict
from scripts import assets
from scripts.browser import chromium, data_in, show
from scripts.hosts import LlamaBuild, compile_host

MEGABYTE = 1e6
TOKENS_PER_ROUND = 32
LOADS = 3

# Turns the wheel once a frame, from the whole run down to single ops and back. A frame's time runs from the event to
# the first task after the browser has drawn, so it holds the wait for a frame as well as the drawing.
ZOOM = """async () => {
  const canvas = document.querySelector('.lanes canvas');
  const { left, top, width } = canvas.getBoundingClientRect();
  const frames = [];
  const lengths = [];
  for (let turn = 0; turn < 120; turn++) {
    const start = performance.now();
    canvas.dispatchEvent(new WheelEvent('wheel', {
      deltaY: turn < 60 ? -65 : 65, clientX: left + width * 0.6, clientY: top + 60, cancelable: true }));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    frames.push(performance.now() - start);
    const [from, to] = canvas.dataset.shown.split('_');
    lengths.push(to - from);
  }
  return [frames, Math.max(...lengths) / Math.min(...lengths)];
}"""


def record_llama(capture: Path, least_ops: int) -> None:
    """Of a real llama.cpp on one thread, so that every span is an op with a duration of its own."""
    llama = [str(compile_host("drive_llama", LlamaBuild.at(assets.stock_llama()))), str(assets.synthetic_model("tiny"))]
    rounds = 1
    for _ in range(2):
        commands = f"d {TOKENS_PER_ROUND}\nc 0\n" * rounds
        run = recorded([*llama, "threads=1"], capture, "--cpu", "every")
        subprocess.run(run, input=commands, text=True, stdout=subprocess.DEVNULL, check=True)
        rounds = -(-least_ops // report(capture)["summary"]["op_count"])


def measure(browser: Browser, capture: Path) -> list[tuple[str, float, float]]:
    path = capture.with_suffix(".html")
    start = time.monotonic()
    subprocess.run([OPSCOPE, "view", capture, "--no-open", "-o", path], stdout=subprocess.DEVNULL, check=True)
    making_seconds = time.monotonic() - start
    (run,) = data_in(path)["runs"]
    expected = report(capture)
    held = sum(lane["count"] * (1 + lane["threads"]) for lane in run["lanes"])
    print(f"{expected['summary']['op_count']:,} ops; the page holds {held:,} spans, and took {making_seconds:.1f} s")

    first_draws = []
    for _ in range(LOADS):
        page = browser.new_page(viewport={"width": 1600, "height": 900})
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable")
        show(page, path, "view=timeline")
        first_draws.append(page.evaluate("new Promise(done => requestAnimationFrame(() => done(performance.now())))"))
        if len(first_draws) < LOADS:
            page.close()
    metrics = {metric["name"]: metric["value"] for metric in devtools.send("Performance.getMetrics")["metrics"]}
    print(f"  the tab had used {metrics['ProcessTime']:.1f} s of CPU by its first timeline")
    frames_ms, depth = page.evaluate(ZOOM)
    print(f"  zoomed in {depth:,.0f} times; 95% of frames within {statistics.quantiles(frames_ms, n=20)[-1]:.1f} ms")

    page.click("nav >> text=Tree")
    totals = page.locator('tr[aria-level="1"] td[data-key="total_ns"]').evaluate_all(
        "cells => cells.map(cell => Math.round(cell.dataset.value))"
    )
    if totals != [row["total_ns"] for row in expected["rows"]]:
        raise RuntimeError("the page's totals are not the report's")
    notes = " ".join(note["text"] for note in run["report"]["notes"])
    if (held < expected["summary"]["op_count"]) != bool(re.search(r"holds [\d,]+ of [\d,]+ spans", notes)):
        raise RuntimeError("the page must say when it leaves spans out, and only then")
    page.close()
    return [
        ("MB", path.stat().st_size / MEGABYTE, 25),
        ("seconds to the first timeline", statistics.median(first_draws) / 1000, 3),
        ("ms a frame of zooming, median", statistics.median(frames_ms), 33),
    ]


def main() -> int:
    """Captures that are named are measured in place of new ones."""
    passed = True
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        captures = [Path(name) for name in sys.argv[1:]]
        for ops in () if captures else (5_000_000, 10_000_000):
            captures.append(Path(scratch) / f"{ops}.opscope")
            record_llama(captures[-1], ops)
        for capture in captures:
            for name, value, limit in measure(browser, capture):
                print(f"  {name:40} {value:8.2f}  at most {limit:<4} {verdict(value, limit)}")
                passed &= value <= limit
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
