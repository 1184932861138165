"""Captures to read in pieces. OPSCOPE_PIECE_KB makes short ones fall into pieces as long ones do."""

import json
import time
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from scripts import assets
from scripts.serving import serving
from support import BUILD, FIXTURES, OPSCOPE, SANITIZED, environment, execute, llama, opscope

WHOLE = {"OPSCOPE_PIECE_KB": 4 << 20}
PIECES = {"OPSCOPE_PIECE_KB": 256}
# A sanitized build reads some thirty times more slowly, so it gets less of the same.
REPEATED = ["cpu-moe", "cuda-sampled"] + ([] if SANITIZED else ["cuda-every", "cuda-cpu-moe"])
REQUESTS, LONG_ANSWER = (24, 100) if SANITIZED else (240, 1800)
COUNTS = ("calls", "context", "graphs", "tokens", "bytes", "flops", "depth", "request", "generated_tokens")
PERCENTILES = ("median_ns", "p99_ns")


def lengthened(fixture, times, folder=Path()):
    """A synthetic run in which the fixture's process does its work that many times."""
    path = folder / f"{fixture}.opscope"
    execute([BUILD / "lengthen", FIXTURES / f"{fixture}.opscope", path, times])
    return path


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """A real server with more clients than slots, and its replies. One request is far longer than the others."""
    folder = tmp_path_factory.mktemp("served")
    prefix = [OPSCOPE, "run", "-q", "-o", "run.opscope", "--"]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        with (
            serving(
                llama("newest").programs, assets.synthetic_model("tiny"), prefix, environment(), context=8192
            ) as server,
            server.kept_busy(6, pause_s=0.1) as replies,
        ):
            while len(replies) < REQUESTS // 4:
                time.sleep(0.05)
            replies.append(server.complete(list(range(20, 40)), LONG_ANSWER))
            while len(replies) < REQUESTS:
                time.sleep(0.05)
    return folder / "run.opscope", replies


@pytest.fixture(scope="session")
def long_runs(served, tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    return {name: lengthened(name, 40, folder) for name in REPEATED} | {"server": served[0]}


@pytest.fixture(params=[*REPEATED, "server"])
def long_run(request, long_runs):
    return long_runs[request.param]


def as_json(env, *arguments):
    return json.loads(opscope(*arguments, "--format", "json", env=env).stdout)


def assert_same_rows(found, expected, where, is_sampled=False):
    """Counts and texts are equal, and percentiles within the 1% that the manual allows. Rates follow from the others.

    Times differ a little, because each piece works out the length of a tick and a GPU's offset for itself. Rows that
    are nearly tied may then change places. Each piece also judges for itself which GPU samples were disturbed.
    """

    def identity(row):
        return [
            str(value)
            for key, value in row.items()
            if (isinstance(value, str) or key in COUNTS) and key != "started_at"
        ]

    assert sorted(map(identity, found)) == sorted(map(identity, expected)), where
    for ours, theirs in zip(sorted(found, key=identity), sorted(expected, key=identity), strict=True):
        if theirs.get("started_at"):
            apart = datetime.fromisoformat(ours["started_at"]) - datetime.fromisoformat(theirs["started_at"])
            assert abs(apart) <= timedelta(milliseconds=2), (where, ours)  # each rounds two clocks
        for key in (key for key in theirs if key.endswith("_ns") and ours[key] != theirs[key]):
            is_of_one_call = key in ("min_ns", "max_ns", "mean_ns", *PERCENTILES)
            if is_sampled and is_of_one_call:
                continue
            margin = 0.02 if is_sampled else 0.01 if key in PERCENTILES else 0.001
            rounding_ns = 2 if is_of_one_call else max(500, ours.get("calls") or 0)
            assert ours[key] == pytest.approx(theirs[key], rel=margin, abs=rounding_ns), (where, ours)
