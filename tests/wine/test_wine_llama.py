"""Real Windows builds of llama.cpp under the recorder, held against their own figures and against Linux."""

import contextlib
import json
import re
import shutil
import subprocess
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from test_cuda import OPS, RUNS
from test_vulkan import LOGGER_NAMES, vulkan_ops
from under_wine import OPSCOPE, kill, model, opscope, record, report, started, tool, wait_until, windows

import support
from scripts import assets, wine
from scripts.scraping import free_port
from support import LAVAPIPE, by_name, note_ids, op_counts

SCRIPT = "p 8\nd 20\n"


def hashes(done):
    return [line.split()[1] for line in done.stdout.splitlines()]


def bench(*flags):
    return [tool("llama-bench"), "-m", model("135M"), "-t", 2, "-o", "json", *flags]


def test_llama_benchs_phases_are_its_own_and_its_ops_those_on_linux():
    flags = ("-p", 128, "-n", 64, "-r", 2, "-fa", 1)
    prefill, decode = json.loads(record(bench(*flags)).stdout)
    result = report("run.opscope", "--all")
    phases = {phase["name"]: phase for phase in result["phases"]}
    for name, test in (("prefill", prefill), ("decode", decode)):
        assert phases[name]["tokens"] == 2 * (test["n_prompt"] + test["n_gen"])
        assert phases[name]["total_ns"] == pytest.approx(sum(test["samples_ns"]), rel=0.02)
    assert result["summary"]["complete"] and result["summary"]["lost"] == {} and result["notes"] == []
    assert "RMS_NORM+MUL" in by_name(result["rows"])

    linux = [support.llama("newest").programs / "llama-bench", "-m", assets.synthetic_model("135M"), "-t", 2, *flags]
    support.record(linux, "linux.opscope")
    assert op_counts(result) == op_counts(support.report("linux.opscope"))
    for capture in ("run.opscope", "linux.opscope"):
        for form in ("text", "json"):
            arguments, width = (
                ("report", capture, "--all", "--format", form),
                {"COLUMNS": 120, "OPSCOPE_NO_SIDE_FILES": 1},
            )
            assert opscope(*arguments, env=width).stdout == support.opscope(*arguments, env=width).stdout


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("build", [wine.clang_build, wine.msvc_build])
def test_a_binding_gets_the_same_logits_and_the_ops_that_ggml_counts_on_linux(build, threads):
    command = wine.driver(build(), assets.synthetic_model("tiny-moe"), threads)
    assert hashes(record(command, stdin=SCRIPT)) == hashes(windows(command, stdin=SCRIPT))
    result = report("run.opscope", "--all")
    counted = support.execute(support.driver("tiny-moe", "callback=1", build="newest"), stdin=SCRIPT).stdout
    assert op_counts(result) == {op: int(calls) for op, calls in re.findall(r"^op (\w+) (\d+)", counted, re.MULTILINE)}
    assert result["notes"] == [] and result["summary"]["lost"] == {}
    assert by_name(result["phases"])["decode"]["tokens"] == 20
    if threads > 1:
        rows = report("run.opscope", "--by", "thread")["rows"]
        assert len(rows) == threads and all(row["wait_ns"] > 0 for row in rows)


def test_the_buffers_are_those_on_linux():
    record(wine.driver(wine.clang_build(), assets.synthetic_model("tiny"), 1), stdin=SCRIPT)
    support.record(support.driver("tiny", "context=512", build="newest"), "linux.opscope", stdin=SCRIPT)
    usages = "SELECT DISTINCT usage FROM buffers ORDER BY usage"
    assert support.query("run.opscope", usages) == support.query("linux.opscope", usages) != []


def test_the_text_is_byte_for_byte_that_of_the_run_without_opscope():
    command = [tool("llama-completion"), "-m", model("tiny-words"), "-p", "one two", "-n", 40, "-s", 1, "-no-cnv"]
    plain = windows(command, stdin=b"").stdout
    assert len(plain) > 100 and record(command, stdin=b"").stdout == plain
    assert by_name(report()["phases"])["decode"]["tokens"] == 39


@contextlib.contextmanager
def serving(*launcher):
    port = free_port()
    command = [
        *launcher,
        tool("llama-server"),
        "-m",
        model("deep-words"),
        "--port",
        port,
        "-np",
        2,
        "-c",
        1024,
        "-t",
        1,
    ]

    def ask(route, body=None):
        request = urllib.request.Request(f"http://127.0.0.1:{port}{route}", body and json.dumps(body).encode())
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as reply:
            return json.load(reply)

    def is_healthy():
        with contextlib.suppress(OSError):
            return ask("/health")

    with open("server.log", "w") as log, started(command, stdout=log, stderr=log, stdin=subprocess.DEVNULL) as process:
        try:
            wait_until(is_healthy)
            yield lambda words: ask("/completion", {"prompt": "one two " * words, "n_predict": 80, **SAMPLING})
        finally:
            kill("llama-server.exe")
            process.wait(60)


SAMPLING = {"ignore_eos": True, "temperature": 0, "cache_prompt": False}


def requests_so_far():
    return report("run.opscope", "--requests", "--top", 0).get("requests", [])


def test_a_servers_requests_are_its_replies_and_outlast_its_being_killed():
    with serving() as complete:
        plain = complete(30)["content"]
    with serving(OPSCOPE, "run", "-q", "-o", "run.opscope", "--") as complete:
        replies = [complete(30), *ThreadPoolExecutor(2).map(complete, range(31, 35))]
        wait_until(lambda: len(requests_so_far()) == len(replies))
        watched = opscope("top", "run.opscope", 1).stdout
    assert replies[0]["content"] == plain and "MUL_MAT" in watched
    requests = sorted(requests_so_far(), key=lambda it: it["prompt_tokens"])
    timings = [reply["timings"] for reply in replies]
    assert [(it["prompt_tokens"], it["generated_tokens"]) for it in requests] == [
        (it["prompt_n"], it["predicted_n"]) for it in timings
    ]
    # The wait is known only where the sockets' functions were hooked.
    assert all(it["queue_ns"] is not None for it in requests)
    own_ns = 1e6 * sum(it["prompt_ms"] + it["predicted_ms"] for it in timings)
    assert sum(it["total_ns"] - it["queue_ns"] for it in requests) == pytest.approx(own_ns, rel=0.02)
    assert not report()["summary"]["complete"]


@pytest.fixture(scope="module")
def fake_cuda():
    driver = wine.compile_for_windows("fake_cuda_driver.c", "nvcuda.dll", "-shared")
    build = wine.clang_build()
    flags = (f"-isystem{assets.stock_llama() / 'include'}", f"-L{build}", "-lggml", "-lggml-base", "-lpthread")
    host = wine.compile_for_windows("fake_cuda_host.c", "fake_cuda_host.exe", *flags)
    for dll in (driver, *(build / f"{it}.dll" for it in ("ggml", "ggml-base", "ggml-cpu-x64", "libomp"))):
        shutil.copy(dll, host.parent)
    return wine.windows_path(host)


@pytest.mark.parametrize("scene", ["graphs", "series", "eager"])
def test_cuda_ops_get_their_kernels_times_when_that_is_asked_for(fake_cuda, scene):
    command = [fake_cuda, scene, RUNS]
    assert record(command, "run.opscope", "--gpu", "sampled").stdout == windows(command).stdout
    rows = by_name(report()["rows"])
    for name, (calls, duration_ns) in OPS.items():
        assert (rows[name]["backend"], rows[name]["calls"]) == ("CUDA0", calls * RUNS)
        assert rows[name]["median_ns"] == pytest.approx(duration_ns, rel=0.02, abs=1000)


def test_cuda_gets_only_splits_by_default(fake_cuda):
    record([fake_cuda, "graphs", RUNS])
    result = report("run.opscope", "--time")
    assert not op_counts(result) and "cuda-not-asked-for" in note_ids(result)
    assert [(it["backend"], it["splits"]) for it in result["splits"]] == [("CUDA0", RUNS)]


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="Wine needs a display for Vulkan; install xvfb")
def test_vulkans_ops_are_those_that_ggmls_logger_counts(tmp_path):
    command = wine.driver(wine.vulkan_build(), assets.synthetic_model("tiny"), 1)
    # Wine's server is tied to the display that it started with, so this has a server of its own.
    own_prefix = tmp_path / "prefix"
    subprocess.run(["cp", "-a", wine.prefix(), own_prefix], check=True)
    with subprocess.Popen(["Xvfb", "-displayfd", "1"], stdout=subprocess.PIPE, text=True) as display:
        env = LAVAPIPE | {"DISPLAY": f":{display.stdout.readline().strip()}", "WINEPREFIX": own_prefix}
        try:
            logged = windows(command, stdin="d 6\n", env=env | {"GGML_VK_PERF_LOGGER": 1})
            assert hashes(record(command, stdin="d 6\n", env=env)) == hashes(logged)
        finally:
            display.terminate()
    counts = Counter()
    for name, count in re.findall(r"^([A-Z_]+).*: (\d+) x [\d.e+]+ us", logged.stderr, re.MULTILINE):
        counts[LOGGER_NAMES.get(name, name)] += int(count)
    assert counts.total() > 200
    assert {name: row["calls"] for name, row in vulkan_ops(report()).items()} == counts
    kernels = report("run.opscope", "--by", "kernel")
    assert "swiglu_f32" in {row["name"] for row in kernels["rows"]} and "vulkan-labels" not in note_ids(kernels)
