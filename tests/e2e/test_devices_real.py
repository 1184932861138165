"""Real splits of llama.cpp over two of lavapipe's devices, and over two RPC servers on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import time

import pytest

from scripts import assets
from scripts.scraping import free_port
from support import (
    LAVAPIPE,
    OPSCOPE,
    by_name,
    driver,
    environment,
    execute,
    llama,
    op_counts,
    opscope,
    query,
    record,
    report,
)

TWO_GPUS = LAVAPIPE | {"GGML_VK_VISIBLE_DEVICES": "0,0"}
# As on two machines. Linux would wake a server on its client's core, and the client would stand still meanwhile.
ON_CLIENTS_CORE, ON_SERVERS_CORE = (["taskset", "-c", pick(os.sched_getaffinity(0))] for pick in (min, max))


def llama_bench(build, model, *flags):
    return [llama(build).programs / "llama-bench", "-m", assets.synthetic_model(model), "-t", 1, "-r", 1, *flags]


def findings_of(result):
    return {finding["id"]: finding["text"] for finding in result["findings"]}


def test_nine_tenths_of_the_layers_on_one_of_two_like_devices_are_uneven():
    command = llama_bench("9222", "thin", "-ngl", 99, "-ts", "9/1", "-p", 32, "-ub", 8, "-n", 0)
    record(command, env=TWO_GPUS)
    result = report()
    first, second = result["devices"]
    assert (first["backend"], second["backend"]) == ("Vulkan0", "Vulkan1")
    # Of 32 layers and the output, llama.cpp gives the first device 30.
    assert first["busy_ns"] > 4 * second["busy_ns"] > 0 and first["memory_bytes"] > 0
    assert second["waits_most_for"].startswith("Vulkan0")
    assert (
        "Vulkan0 works for" in findings_of(result)["uneven-split"] and "-ts 1/1" in findings_of(result)["uneven-split"]
    )
    assert "Devices" in opscope("report", "run.opscope").stdout


def test_a_tensor_split_over_vulkan_keeps_its_logits_and_has_each_devices_share():
    command = driver("tiny", "gpu_layers=99", "split_mode=3", "hash=1")
    plain = execute(command, stdin="d 5\n", env=TWO_GPUS)
    assert record(command, stdin="d 5\n", env=TWO_GPUS).stdout.split()[1] == plain.stdout.split()[1]
    for backend in ("Vulkan0", "Vulkan1"):
        result = report("run.opscope", "--backend", backend, "--phase", "decode")
        # Each of the four layers has seven products and two all-reduces, and the output one product.
        assert (op_counts(result)["MUL_MAT"], op_counts(result)["ALL_REDUCE"]) == (5 * (4 * 7 + 1), 5 * 4 * 2)
        assert by_name(result["rows"])["ALL_REDUCE"]["bytes"] == 5 * 4 * 2 * 256 * 4


@contextlib.contextmanager
def rpc_server(capture):
    port = free_port()
    server = [llama("newest").programs / "ggml-rpc-server", "-H", "127.0.0.1", "-p", port, "-t", 1]
    command = [str(word) for word in (*ON_SERVERS_CORE, OPSCOPE, "run", "-q", "-o", capture, "--", *server)]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield f"127.0.0.1:{port}"
        finally:
            process.send_signal(signal.SIGTERM)


@pytest.fixture(scope="module")
def rpc(tmp_path_factory):
    """The captures of a client and of its two servers, which have had another client before it."""
    captures = [tmp_path_factory.mktemp("rpc") / f"{name}.opscope" for name in ("client", "first", "second")]
    with rpc_server(captures[1]) as first, rpc_server(captures[2]) as second:
        command = llama_bench("newest", "135M", "-rpc", f"{first},{second}", "-ngl", 99, "-ts", "9/1")
        command += ["-p", 32, "-ub", 8, "-n", 8]
        execute(command)
        record([*ON_CLIENTS_CORE, *command], captures[0])
    return captures


def test_a_client_alone_knows_its_servers_splits_and_not_how_busy_they_were(rpc):
    result = report(rpc[0], "--phase", "prefill")
    assert [(row["backend"][:3], row["busy_ns"]) for row in result["devices"]] == [("RPC", None)] * 2
    assert "-ts 1/1" in findings_of(result)["uneven-split"]


def test_the_servers_ops_join_their_client(rpc):
    client, first, second = rpc
    result = report(client, second, first, "--phase", "decode", "--time", "--devices")
    assert result["notes"] == [] and op_counts(result)["MUL_MAT"] == 8 * (30 * 7 + 1)
    for device, server in zip(result["devices"], (first, second), strict=True):
        # The run's last eight graphs are the second client's tokens.
        own = query(server, "SELECT duration_ns FROM spans WHERE kind = 'split' ORDER BY id DESC LIMIT 8")
        assert device["in_splits_ns"] == pytest.approx(sum(row["duration_ns"] for row in own), rel=0.02)
        assert 0.8 * device["in_splits_ns"] < device["busy_ns"] <= device["in_splits_ns"]
        assert device["description"].startswith("1 thread")
    # The servers take turns at each token. One is off the path only while the client itself has no core.
    on_path_ns = {row["name"]: row["total_ns"] for row in result["critical_path"]}
    for device in result["devices"]:
        assert 0.5 * device["busy_ns"] < on_path_ns[device["backend"]] <= device["busy_ns"] + 1
    assert "-ts 1/1" in findings_of(report(client, first, second, "--phase", "prefill"))["uneven-split"]

    opscope("export", client, "--rpc-server", first, "--to", "sqlite", "-o", "joined.sqlite")
    is_outside = "ops.start_ns < steps.start_ns OR ops.start_ns > steps.start_ns + steps.duration_ns"
    sql = f"SELECT count(*) AS ops, sum({is_outside}) AS outside"
    (placed,) = query(
        "joined.sqlite",
        f"{sql} FROM ops JOIN steps ON steps.id = step WHERE backend LIKE 'RPC%' AND ops.phase = 'decode'",
    )
    assert placed["ops"] > 1000 and placed["outside"] == 0


def test_captures_that_do_not_belong_together_are_refused(rpc):
    client, first, _ = rpc
    assert "name the client's capture first" in opscope("report", first, client, check=False).stderr
    record(driver(), stdin="d 2\n")
    assert "computed none of that client's graphs" in opscope("report", client, "run.opscope", check=False).stderr
