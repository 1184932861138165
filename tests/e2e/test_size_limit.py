"""A capture stays within its limit on disk, and keeps the totals of what it drops."""

import gzip
import os
from pathlib import Path

import pytest
from stand_ins import wait_until
from test_attach import pytestmark as needs_ptrace
from test_attach import running
from test_metrics import assert_tokens_are_the_replies, once, server_of, watched

from scripts import assets
from scripts.scraping import free_port
from support import OPSCOPE, by_name, driver, host, llama, note_ids, op_counts, opscope, record, report

SHORT_SEGMENTS = {"OPSCOPE_SEGMENT_MS": 100}


def disk_bytes(path="run.opscope"):
    return os.stat(path).st_blocks * 512


def earlier(result, kind):
    return by_name([row for row in result["earlier_totals"] if row["kind"] == kind])


def test_old_detail_goes_and_its_totals_stay():
    rounds, tokens = 16, 200
    script = f"c 0\nd {tokens}\n" * rounds
    command = driver("thin", "threads=1")
    record(
        command,
        "run.opscope",
        "--cpu",
        "every",
        "--max-size",
        "1MB",
        stdin=script,
        env=SHORT_SEGMENTS,
    )
    assert disk_bytes() < 1.6e6 and Path("run.opscope").stat().st_size > 2 * disk_bytes()
    result = report()
    assert result["summary"]["complete"] and "trimmed" in note_ids(result)
    assert result["summary"]["command"][0].endswith("drive_llama")
    assert set(result["summary"]["lost"]) <= {"splits_without_ops"}
    kept, dropped = by_name(result["phases"])["decode"], earlier(result, "phase")["decode"]
    assert 0 < kept["tokens"] < dropped["tokens"]
    assert kept["tokens"] + dropped["tokens"] == rounds * tokens
    calls = earlier(result, "op")["FLASH_ATTN_EXT"]["count"] + op_counts(result)["FLASH_ATTN_EXT"]
    assert calls == 32 * rounds * tokens
    answer = opscope(
        "query", "run.opscope", "SELECT tokens FROM earlier_totals WHERE name = 'decode'", "--format", "csv"
    )
    assert answer.stdout.split()[-1] == str(dropped["tokens"]) and "Only the newest part" in answer.stderr
    assert "Only the newest part" in opscope("export", "run.opscope", "--to", "folded", "-o", "-").stderr
    assert "Totals of the earlier part" in opscope("report", "run.opscope").stdout

    # A copy has zeroes in place of the hole.
    Path("copy.gz").write_bytes(gzip.compress(Path("run.opscope").read_bytes(), 1))
    assert report("copy.gz")["rows"] == result["rows"]
    last_half = report("run.opscope", "--from", f"-{result['summary']['wall_ns'] // 2_000_000}ms")
    assert 0 < last_half["summary"]["graph_count"] <= result["summary"]["graph_count"]


def test_a_repetition_after_the_cut_is_not_taken_for_llama_benchs_warm_up():
    model = assets.synthetic_model("thin")
    command = [llama().programs / "llama-bench", "-m", model, "-t", 1, "-p", 0, "-n", 100, "-r", 20]
    record(command, "run.opscope", "--cpu", "every", "--max-size", "1MB", env=SHORT_SEGMENTS)
    result = report()
    assert "warmup" not in by_name(result["phases"]) and earlier(result, "phase")["warmup"]["tokens"] == 1


def test_a_servers_counters_and_requests_outlast_the_limit(monkeypatch):
    port = free_port()
    monkeypatch.setenv("OPSCOPE_SEGMENT_MS", "300")
    with server_of("9222", watched(port, "--cpu", "every", "--max-size", "1MB")) as server:
        with server.kept_busy(clients=2) as replies:
            wait_until(lambda: Path("run.opscope").stat().st_size > disk_bytes() + 200_000)
        generated = sum(reply["timings"]["predicted_n"] for reply in replies)
        assert_tokens_are_the_replies(once(port, "generated_tokens_total", generated), replies)
    result = report("run.opscope", "--requests", "--top", 0)
    assert disk_bytes() < 1.2e6
    counted = earlier(result, "requests")["requests"]["count"] + len(result["requests"])
    assert counted == len(replies)


@needs_ptrace
def test_attach_has_the_limit_too(monkeypatch):
    monkeypatch.setenv("OPSCOPE_SEGMENT_MS", "100")
    with open("progress", "w") as progress, running(host("endless", ops=400), progress) as process:
        wait_until(lambda: Path("progress").stat().st_size > 0)
        command = [OPSCOPE, "attach", process.pid, "-q", "-o", "run.opscope", "--cpu", "every", "--max-size", "1MB"]
        with running(command) as attach:
            wait_until(
                lambda: Path("run.opscope").exists() and Path("run.opscope").stat().st_size > disk_bytes() + 100_000
            )
            attach.terminate()
            assert attach.wait() == 0
    assert earlier(report(), "op")["ADD"]["count"] > 0


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--max-size", "20"], "a size such as 500MB"),
        (["--max-size", "5kB"], "at least 1MB"),
        (["--max-size", "1GB", "--keep-last", "1h"], "give one of them"),
    ],
)
def test_a_bad_limit_is_refused(flags, cause):
    done = opscope("run", *flags, "--", "true", check=False)
    assert done.returncode == 2 and cause in done.stderr
