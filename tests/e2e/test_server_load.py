"""gate and tune drive servers: real ones, and a mock that hangs, dies and takes the times that it is told to."""

import json
import re
import signal
import socket
import sys
from pathlib import Path

import pytest
from stand_ins import as_json, refusal, script, start, wait_until

from scripts import assets, ollama
from support import by_name, environment, llama, note_ids, opscope, report

SHORT = ("--prompt-tokens", 25, "--output-tokens", 4)


def mock(*flags, name="llama-server"):
    return ["--", script(name, f'exec {sys.executable} {Path(__file__).with_name("mock_server.py")} "$@"'), *flags]


def asked():
    return [json.loads(line) for line in Path("asked.jsonl").read_text().splitlines()]


def assert_nothing_is_left():
    def is_gone(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] == "Z"
        except (FileNotFoundError, ProcessLookupError):
            return True

    wait_until(lambda: all(map(is_gone, Path("pids").read_text().split())))


def real_server(build, *flags):
    return [
        "--",
        llama(build).programs / "llama-server",
        "-m",
        assets.synthetic_model("tiny-words"),
        "-t",
        1,
        "--temp",
        0,
        *flags,
    ]


@pytest.mark.parametrize("build", ["9222", "newest"])
def test_a_real_servers_clients_count_what_its_log_and_its_capture_do(build):
    limits = ("--max", "first_token=1h", "--max", "token.p50=1h", "--min", "throughput=0.001", "--min", "decode=0.001")
    # Its own port is taken, and it has a key.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        server = real_server(
            build, "-np", 4, "-c", 1024, "--port", taken.getsockname()[1], "--api-key", "hunter2hunter2"
        )
        result = as_json(
            "gate", "-n", 1, "--clients", 6, *limits, "--record", "--allow-fallback", "--keep", "kept", *server
        )
        taken.setblocking(False)
        with pytest.raises(BlockingIOError):
            taken.accept()
    [clients], checks = result["clients"], by_name(result["checks"])
    rows = report("kept/run-1-capture.opscope")["requests"]
    assert len(rows) == clients["requests"] == 24 and clients["generated_tokens"] == sum(
        row["generated_tokens"] for row in rows
    )
    lengths = [row["cached_tokens"] + row["prompt_tokens"] for row in rows]
    assert clients["prompt_tokens"] == sum(lengths) and 200 < max(lengths) + rows[0]["generated_tokens"] <= 256
    assert max(row["cached_tokens"] for row in rows) < 20
    logged = re.findall(
        r" eval time = +([\d.]+) ms / +(\d+) tokens",
        Path("kept/run-1-output.log").read_text().replace("prompt eval", ""),
    )[-24:]
    logged_rate = 1e3 * sum(int(tokens) - 1 for _, tokens in logged) / sum(float(ms) for ms, _ in logged)
    assert checks["decode"]["value"] == pytest.approx(logged_rate, rel=0.05)
    # What a client waits for includes the queue.
    assert checks["first_token"]["value"] >= sorted(row["queue_ns"] + row["first_token_ns"] for row in rows)[22]
    assert "hunter2" not in json.dumps(result)


def test_ollama_is_driven_on_a_port_of_its_own():
    with ollama.serving(assets.synthetic_model("tiny-words"), "llama.cpp", env=environment()):
        pass
    Path("requests.txt").write_text(
        '{"prompt": "abc", "temperature": 0}\n{"messages": [{"role": "user", "content": "de"}], "temperature": 0}\n'
    )
    variables = {"HOME": Path("ollama-home").absolute(), "OLLAMA_NO_CLOUD": 1}
    flags = ("-n", 1, "--clients", 2, "--requests", "requests.txt", "--output-tokens", 5, "--min", "throughput=0.001")
    result = as_json("gate", *flags, "--allow-fallback", "--", assets.stock_ollama(), "serve", env=variables)
    assert [result["clients"][0][key] for key in ("requests", "generated_tokens")] == [2, 10]


@pytest.mark.parametrize(
    "fault, reason, words",
    [
        ("exits", "exit-status", "status 1 before it was healthy; its last line was: failed to load the model"),
        ("deaf", "unhealthy", "did not listen on port"),
        ("unhealthy", "unhealthy", "/health got status 503: Loading model"),
        ("dies", "died", "signal 11"),
        ("hangs", "timeout", "it hangs"),
        ("refuses", "request", "got status 400: the request exceeds the context"),
        ("redirects", "request", "got status 307"),
        ("cuts", "request", "was cut off"),
        ("errs", "request", "ended with an error: out of memory"),
    ],
)
def test_a_server_that_fails_is_reported_as_such_and_is_not_left_running(fault, reason, words):
    waits = fault in ("deaf", "unhealthy", "hangs")
    # On a slow machine the mock may not have come as far as its fault.
    for seconds in (1.5, 6, 24, 96) if waits else [120]:
        Path("asked.jsonl").write_text("")
        flags = ("--clients", 2, *SHORT, "--timeout", seconds, "--min", "throughput=1")
        result = as_json("gate", *flags, *mock("--fault", fault), status=1)
        if Path("pids").exists() and words in result["notes"][0]["text"]:
            break
    assert result["summary"]["reasons"] == [reason] and words in result["notes"][0]["text"]
    assert "/elsewhere" not in {request["path"] for request in asked()}
    assert_nothing_is_left()


@pytest.mark.parametrize("command", [("gate",), ("tune", "--try", "-np=2")])
def test_an_interrupted_load_stops_its_server(command):
    process = start(*command, "--clients", 2, *SHORT, *mock("--first-ms", 1e6))
    wait_until(Path("asked.jsonl").exists)
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate()[1] and process.returncode == 130
    assert_nothing_is_left()


def test_another_server_is_found_by_the_port_that_it_listens_on_and_no_proxy_is_used():
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        variables = dict.fromkeys(
            ("http_proxy", "HTTP_PROXY", "ALL_PROXY"), f"http://127.0.0.1:{proxy.getsockname()[1]}"
        )
        as_json("gate", "-n", 1, "--clients", 1, *SHORT, *mock("--api-key", "k1,k2", name="own-server"), env=variables)
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert {(request["key"], request["model"]) for request in asked()} == {("Bearer k1", "only")}


def test_latencies_are_at_least_those_that_the_server_takes():
    flags = (
        "-n",
        1,
        "--clients",
        4,
        "--request-count",
        8,
        *SHORT,
        "--max",
        "first_token.p95=110ms",
        "--min",
        "throughput=1",
    )
    result = as_json("gate", *flags, *mock("-np", 2, "--first-ms", 50, "--token-ms", 20), status=1)
    [clients] = result["clients"]
    # Each request holds one of the two slots for 110 ms, and all but the first two wait for one.
    assert clients["first_token_p95_ns"] >= 150e6 and clients["tokens_per_second"] <= 8 * 4 / 0.44
    assert result["summary"]["reasons"] == ["limit"] and clients["prompt_tokens"] == 8 * 25
    assert len({request["prompt"] for request in asked()}) == len(asked())


def test_at_a_rate_requests_do_not_wait_for_answers():
    result = as_json("gate", "-n", 1, "--rate", 100, "--request-count", 20, *SHORT, *mock("-np", 1, "--first-ms", 50))
    # The last is due after 190 ms, and answered after a second at the earliest.
    assert result["clients"][0]["first_token_p95_ns"] >= 700e6


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_users_requests_are_sent_as_they_are(encoding):
    chat = {"messages": [{"role": "user", "content": 'é "quoted"\nline'}], "max_tokens": 3, "top_k": 7}
    lines = [
        json.dumps(chat),
        "",
        'Plain "text" é',
        json.dumps({"custom_id": "1", "body": {"prompt": "batch"}}),
        '"a string"',
    ]
    Path("requests.jsonl").write_text("\r\n".join(lines), encoding=encoding)
    as_json("gate", "-n", 1, "--requests", "requests.jsonl", *mock())
    first, *others = asked()[-4:]
    assert first["path"] == "/v1/chat/completions" and chat.items() <= first.items() and first["stream"]
    assert [(it["prompt"], it["max_tokens"]) for it in others] == [
        ('Plain "text" é', 128),
        ("batch", 128),
        ("a string", 128),
    ]


@pytest.mark.parametrize(
    "flags, cause",
    [
        (("--clients", 0), "--clients takes a whole number from 1"),
        (("--rate", "nan"), "--rate takes requests a second"),
        (("--clients", 2, "--rate", 2), "either --clients or --rate"),
        (("--clients", 2, "--bench", "-n 4"), "either --bench"),
        (("--clients", 2, "--prefix", "sh -c"), "--prefix"),
        (("--clients", 2, "--min", "first_token=5"), "first_token takes a maximum"),
        (("--clients", 2, "--max", "token.p200=5s"), "no statistic token.p200"),
        (("--requests", "missing.jsonl"), "missing.jsonl"),
        (("--requests", "broken.jsonl"), "broken.jsonl:2 begins like JSON"),
        (("--requests", "other.jsonl"), "other.jsonl has neither"),
        (("--requests", "choices.jsonl"), "choices.jsonl:2 asks for several answers"),
        (("--requests", "prompts.jsonl"), "prompts.jsonl:2 asks for several answers"),
    ],
)
def test_a_bad_load_is_refused_before_a_server_starts(flags, cause):
    Path("broken.jsonl").write_text('{"prompt": "a"}\n{"prompt": "b')
    Path("other.jsonl").write_text('{"input": "a"}\n')
    Path("choices.jsonl").write_text('{"prompt": "a", "n": 1}\n{"prompt": "a", "n": 2}\n')
    Path("prompts.jsonl").write_text('{"prompt": [5, 6]}\n{"prompt": ["a", "b"]}\n')
    assert cause in refusal("gate", *flags, *mock()) and not Path("pids").exists()


def test_one_of_several_models_must_be_chosen_and_a_load_must_fit_a_slot():
    assert "--served-model: a, b" in refusal("gate", "--clients", 1, *mock("--models", "a,b"))
    assert_nothing_is_left()
    as_json("gate", "-n", 1, "--served-model", "b", *SHORT, *mock("--models", "a,b"))
    assert {request["model"] for request in asked()} == {"b"}
    result = as_json("gate", "--prompt-tokens", 2000, *mock(), status=1)
    assert "a slot holds 1024 tokens" in result["notes"][0]["text"]


def test_tune_gives_the_most_throughput_within_a_latency_limit_and_a_preset_that_gates():
    # With these the mock's throughput follows its slots, and a client waits for a slot unless each has one.
    server = mock("-np", 1, "-c", 512, "--first-ms", 60, "-m", "model.gguf")
    load = ("--clients", 8, "--request-count", 8, "--output-tokens", 2)
    result = as_json("tune", *load, "--try", "-np=2,8", "--no-diff", "-o", "tuned.toml", *server)
    assert (result["summary"]["objective"], result["summary"]["winner"]) == ("throughput", "-np 8 -c 4096")
    # Every candidate got prompts that fit the smallest slot.
    assert len({len(request["prompt"]) for request in asked() if request["max_tokens"] == 2}) == 1
    preset = Path("tuned.toml").read_text()
    assert "clients = 8" in preset and "prompt_tokens = 54" in preset and "min.throughput" in preset
    assert as_json("gate", "tuned.toml", "-n", 1, "--min", "throughput=1")["clients"][0]["requests"] == 8
    assert_nothing_is_left()


@pytest.mark.parametrize("key", ["max.first_token.p50", 'max."first_token.p50"'])
def test_a_presets_limit_may_name_a_percentile(key):
    Path("limits.toml").write_text(f'[gate]\nrequest_count = 2\noutput_tokens = 2\n{key} = "1h"\n')
    result = as_json("gate", "limits.toml", "-n", 1, *mock())
    assert by_name(result["checks"])["first_token.p50"]["limit"] == 3600e9


def test_a_candidate_within_the_limit_beats_a_faster_baseline_that_is_not():
    # The baseline makes many more tokens a second, but is late with each answer's first.
    server = script(
        "llama-server",
        'case "$*" in *"-b 1"*) set -- --token-ms 100 "$@" ;; *) set -- --first-ms 400 "$@" ;; esac\n'
        f'exec {sys.executable} {Path(__file__).with_name("mock_server.py")} "$@"',
    )
    load = ("--clients", 1, "--request-count", 1, "--prompt-tokens", 9, "--output-tokens", 8)
    result = as_json("tune", *load, "--max", "first_token=390ms", "--try", "-b=1", "--no-diff", "--", server)
    assert result["summary"]["winner"] == "-b 1" and result["summary"]["speedup"] < 1
    assert "baseline-over-limit" in note_ids(result)


def bench_command(*server_flags, program="llama-server", **variables):
    """What gate runs in the place of a server whose llama-bench has the newest help, and only writes down its words."""
    real = llama("newest").programs
    for name in ("llama-bench", "llama-completion"):
        script(f"bin/{name}", f'case "$*" in --help) exec {real}/{name} --help ;; esac; echo "$*" > bench-words')
    script("bin/llama-server", "exit 1")
    script("bin/llama", 'tool=$1; shift; exec "$(dirname "$0")/llama-$tool" "$@"')
    command = [Path("bin").absolute() / program.split()[0], *program.split()[1:], "-m", "model.gguf", *server_flags]
    done = opscope("gate", "-n", 1, "--", *command, env=variables, check=False)
    return Path("bench-words").read_text() if Path("bench-words").exists() else "", done.stderr


def test_llama_bench_fits_the_model_as_the_server_would():
    assert " -fitt 1024 -fitc 4096 " in bench_command()[0]
    assert " -fitt 300 -fitc 9000 " in bench_command("--fit", "on", "-fitt", 300, "-c", 9000, program="llama serve")[0]
    assert " -fitt 2048 " in bench_command(LLAMA_ARG_FIT_TARGET=2048)[0]
    assert (
        "-fitt"
        not in bench_command("--fit", "off")[0] + bench_command("-ngl", 3)[0] + bench_command(LLAMA_ARG_FIT=0)[0]
    )


def test_llama_bench_keeps_each_variable_or_is_refused():
    assert "nothing like LLAMA_ARG_SPEC_TYPE" in bench_command(LLAMA_ARG_SPEC_TYPE="ngram-mod")[1]
    assert "margin of its own" in bench_command("-fitt", "100,200")[1] and not Path("bench-words").exists()
    words, said = bench_command(
        LLAMA_ARG_KV_OFFLOAD=0, LLAMA_ARG_REPACK="false", LLAMA_ARG_CACHE_RAM=0, LLAMA_ARG_THREADS=3
    )
    assert (
        all(part in words for part in (" -nkvo 1 ", " --repack 0 ", " -t 3 ")) and "without LLAMA_ARG_CACHE_RAM" in said
    )
