import signal

import pytest
from experiments import example, small_bundle  # noqa: F401
from long_runs import long_run, long_runs, served  # noqa: F401
from pages import chromium, open_tab  # noqa: F401

from support import FIXTURES, OPSCOPE, driver, record, report

# A test run in the background inherits an ignored SIGINT, and would pass that on to the programs that it interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPSCOPE_ROOFS", str(tmp_path / "roofs"))
    monkeypatch.setenv("OPSCOPE_COMMAND", str(OPSCOPE))


@pytest.fixture(scope="session", autouse=True)
def fixtures_stay_as_they_are():
    before = set(FIXTURES.rglob("*"))
    yield
    assert set(FIXTURES.rglob("*")) == before


@pytest.fixture(scope="session")
def llama_capture(tmp_path_factory):
    """A prompt of 8 tokens, then 40 decoded, on the four layers of the tiny model."""
    capture = tmp_path_factory.mktemp("shared") / "llama.opscope"
    # On a busy machine a first call may be preempted, and count as cold. Cold calls are tested on fixtures.
    for _ in range(5):
        record(driver(), capture, stdin="p 8\nd 40\n", env={"OPSCOPE_ROOFS": capture.parent / "roofs"})
        if not any(row["cold_ns"] for row in report(capture)["rows"]):
            break
    return capture
