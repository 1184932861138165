"""`--metrics`, on real servers and under a real Prometheus."""

import contextlib
import json
import os
import signal
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest
from stand_ins import refusal, start, wait_until
from test_attach import pytestmark as needs_ptrace
from test_attach import running
from test_attach_container import needs_namespaces
from test_server import NGRAMS, ask_at_once

from scripts import assets, ollama
from scripts.scraping import fetch, free_port, scrape
from scripts.serving import serving
from support import OPSCOPE, environment, execute, host, llama, note_ids, report

RULES = assets.REPOSITORY / "docs" / "prometheus-rules.yml"
TIMINGS = {
    "cached": "cache_n",
    "prompt": "prompt_n",
    "generated": "predicted_n",
    "drafted": "draft_n",
    "accepted": "draft_n_accepted",
}


def watched(port, *flags):
    return [OPSCOPE, "run", "-q", "-o", "run.opscope", "--metrics", port, *flags, "--"]


def server_of(build, prefix, *flags):
    model = assets.synthetic_model("tiny-words")
    return serving(llama(build).programs, model, prefix, environment(), flags=["-t", 1, "-np", 2, "-c", 1024, *flags])


def once(port, name, value):
    """The metrics, as soon as that one has reached the value."""
    found = {}

    def has_reached():
        found.update(scrape(port))
        time.sleep(0.1)
        return found.get(name, 0) >= value

    wait_until(has_reached)
    return found


def assert_tokens_are_the_replies(metrics, replies):
    assert {kind: metrics[f"{kind}_tokens_total"] for kind in TIMINGS} == {
        kind: sum(reply["timings"].get(key, 0) for reply in replies) for kind, key in TIMINGS.items()
    }


@contextlib.contextmanager
def prometheus_scraping(ports):
    """Yields a function that answers a query with its series' values, by instance."""
    targets = [f"127.0.0.1:{port}" for port in ports]
    jobs = [{"job_name": "llama", "static_configs": [{"targets": targets}]}]
    settings = {"global": {"scrape_interval": "1s"}, "rule_files": [str(RULES)], "scrape_configs": jobs}
    Path("prometheus.yml").write_text(json.dumps(settings))
    own_port = free_port()

    def ask(expression):
        with contextlib.suppress(OSError):
            series = json.loads(fetch(own_port, f"/api/v1/query?query={quote(expression)}"))["data"]["result"]
            return {it["metric"].get("instance"): float(it["value"][1]) for it in series}

    command = [
        "env",
        "-u",
        "LD_PRELOAD",
        assets.prometheus() / "prometheus",
        f"--web.listen-address=127.0.0.1:{own_port}",
    ]
    # Debian's build would otherwise use the settings and the data of the system's own Prometheus.
    with running([*command, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]):
        yield ask


def test_prometheus_scrapes_two_servers(tmp_path, monkeypatch):
    ports, replies = {"9222": free_port(), "newest": free_port()}, {}
    with contextlib.ExitStack() as stack:
        ask = stack.enter_context(prometheus_scraping(ports.values()))
        for build, port in ports.items():
            (tmp_path / build).mkdir()
            monkeypatch.chdir(tmp_path / build)
            server = stack.enter_context(server_of(build, watched(port), *(NGRAMS if build == "newest" else ())))
            replies[build] = ask_at_once(server, 10, clients=5) + [server.timed("a secret prompt", 5) for _ in range(2)]
        generated = {
            f"127.0.0.1:{ports[build]}": sum(it["timings"]["predicted_n"] for it in replies[build]) for build in ports
        }
        wait_until(lambda: ask("sum(opscope_requests_total)") == {None: 24})
        assert ask("opscope_generated_tokens_total") == generated
        assert ask("sum(opscope_generated_tokens_total)") == {None: sum(generated.values())}
        found = {build: once(port, "phase_seconds_total decode", 1e-9) for build, port in ports.items()}
        for port in ports.values():
            assert "secret" not in (text := fetch(port)) and "synthetic" not in text
            execute([assets.prometheus() / "promtool", "check", "metrics"], stdin=text, env={"LD_PRELOAD": ""})
    execute([assets.prometheus() / "promtool", "check", "rules", RULES])
    assert found["newest"]["accepted_tokens_total"] > 0 and found["9222"]["cached_tokens_total"] > 0
    for build, metrics in found.items():
        assert_tokens_are_the_replies(metrics, replies[build])
        assert (
            metrics["requests_total answered"] == 12 and metrics["requests_running"] == metrics["requests_waiting"] == 0
        )
        result = report(tmp_path / build / "run.opscope")
        for name, key in (("queue", "queue_ns"), ("duration", "total_ns")):
            assert 1e9 * metrics[f"request_{name}_seconds_sum"] == pytest.approx(
                sum(it[key] for it in result["requests"]), rel=0.01
            )
        assert metrics["request_duration_seconds_sum"] <= sum(it["client_ms"] + 10 for it in replies[build]) / 1e3
        times_ns = Counter()
        for row in result["rows"]:
            times_ns[row["name"]] += row["total_ns"] + (row["cold_ns"] or 0)
        assert 1e9 * metrics["op_seconds_total CPU MUL_MAT"] == pytest.approx(times_ns["MUL_MAT"], rel=0.2)


def test_the_queue_shows_while_it_lasts_and_counters_outlive_a_trimmed_capture():
    port = free_port()
    with server_of("9222", watched(port, "--keep-last", "1s")) as server:
        with server.kept_busy(clients=6) as replies, socket.create_connection(("127.0.0.1", port)) as stalled:
            stalled.sendall(b"GET /metr")
            wait_until(lambda: (now := scrape(port)).get("requests_waiting", 0) >= 3 and now["requests_running"] == 2)
            once(port, "finding slots-full", 1)
        assert not [reply for reply in replies if "error" in reply]
        assert_tokens_are_the_replies(once(port, "requests_total answered", len(replies)), replies)
    assert len(report()["requests"]) < len(replies) and "trimmed" in note_ids(report())


def test_ollamas_tokens_are_counted():
    port = free_port()
    with ollama.serving(assets.synthetic_model("tiny-words"), "llama.cpp", watched(port), environment()) as server:
        generated = sum(server.generate(prompt, 12)["eval_count"] for prompt in ("Hello there", "Another one"))
        metrics = once(port, "generated_tokens_total", generated)
        assert metrics["generated_tokens_total"] == generated and "requests_waiting" not in metrics


@needs_ptrace
def test_attach_serves_metrics_and_its_death_ends_them():
    port = free_port()
    with server_of("9222", []) as server, ThreadPoolExecutor(1) as pool:
        attached = start("attach", server.process.pid, "-o", "run.opscope", "--metrics", port)
        assert "recording" in attached.stderr.readline()
        time.sleep(0.5)
        replies = ask_at_once(server, 4)
        assert_tokens_are_the_replies(
            once(port, "generated_tokens_total", sum(it["tokens_predicted"] for it in replies)), replies
        )
        os.kill(attached.pid, signal.SIGKILL)
        attached.communicate()
        wait_until(lambda: isinstance(pool.submit(fetch, port).exception(), OSError))
        assert server.timed("abc", 4)["tokens_predicted"] == 4


def test_a_port_alone_is_on_loopback_and_is_not_shared():
    port = free_port()
    with running([*watched(port), "sh", "-c", "touch started; exec cat"], stdin=-1):
        wait_until(Path("started").exists)
        listening = [row.split()[1] for row in Path("/proc/net/tcp").read_text().splitlines() if row.split()[3] == "0A"]
        assert [address for address in listening if address.endswith(f":{port:04X}")] == [f"0100007F:{port:04X}"]
        assert "in use" in refusal("run", "--metrics", port, "--", "touch", "ran") and not Path("ran").exists()
        assert scrape(port)["generated_tokens_total"] == 0
    assert "experiment" in refusal("run", "--metrics", port, "--numerics", "--", *host("backend"))


@needs_namespaces
def test_a_full_disk_stops_the_figures_and_not_the_server():
    port = free_port()
    disk = Path("disk").absolute()
    disk.mkdir()
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", 128 << 10, "--tmpfs", disk]
    command = [*small_disk, OPSCOPE, "run", "-q", "-o", disk / "run.opscope", "--metrics", port, "--"]
    with server_of("9222", command) as server:
        reply = server.complete([20, 21, 22], 8)
        once(port, "generated_tokens_total", 8)
        with server.kept_busy(clients=2) as replies:
            wait_until(lambda: "No space left" in Path("server.log").read_text())
            answered = len(replies)
            wait_until(lambda: len(replies) > answered + 10)
        assert [it for it in replies if "error" in it] == []
        assert server.complete([20, 21, 22], 8)["tokens"] == reply["tokens"]
        metrics = scrape(port)
        assert metrics["capture_disk_free_bytes"] == 0 and metrics["generated_tokens_total"] >= 8
