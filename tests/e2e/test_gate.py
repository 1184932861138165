import json
import os
import signal
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from stand_ins import (
    ECHO,
    HOSTILE,
    STARTED,
    as_json,
    device,
    diffusion,
    is_running,
    refusal,
    script,
    sd_log,
    shared_file,
    start,
    wait_until,
    write_png,
)

from scripts import assets
from support import LLAMA_BUILDS, by_name, driver, llama, opscope, record

FALLBACK = "[WARN ] stable-diffusion.cpp:3180 - QCOM ML VAE decode failed: too long. Falling back to ggml.\n"


def reasons(*arguments, status=1, **options):
    return as_json("gate", *arguments, status=status, **options)["summary"]["reasons"]


def test_the_forks_own_logs():
    logs = shared_file("samples/adreno")
    assert reasons("step29", logs / "step19_run_nodbg.log") == ["unfinished"]
    assert reasons("step29", logs / "run_step20_qcomml_1024_fallback_v_phone.log") == ["fallback"]
    assert reasons("step29", logs / "step13_full_run.log", "--max", "generate_image=220s", status=0) == []
    assert reasons("step29", logs / "step13_full_run.log", "--max", "generate_image=200s") == ["limit"]


@pytest.mark.parametrize(
    "text, expected",
    [
        (sd_log(39.9), []),
        (sd_log(40.1), ["limit"]),
        (STARTED, ["unfinished"]),
        (sd_log(1) + STARTED, ["unfinished"]),
        (FALLBACK + sd_log(1), ["fallback"]),
        (sd_log(1) + "Segmentation fault (core dumped)\n", ["unfinished"]),
        (sd_log(1) + "ggml.c:1700: GGML_ASSERT(size > 0) failed\n", ["unfinished"]),
        ("", ["unreadable"]),
    ],
)
def test_a_log_is_judged_without_its_loading(text, expected):
    Path("run.log").write_text(text)
    assert reasons("Step27", "--log", "run.log", status=1 if expected else 0) == expected


@pytest.mark.parametrize("limit, status, tag", [(45, 0, None), (40, 3, "error"), (35, 1, "failure")])
def test_fresh_runs_give_an_interval_and_one_of_three_answers(limit, status, tag):
    program = diffusion("echo >> count; seconds=$((37 + $(wc -l < count)))")
    Path("a<&.toml").write_text(f"command = ['{program}']\ngate.max.generate_image = '{limit}s'\n")
    assert opscope("gate", "a<&.toml", "--json", "gate.json", "--junit", "gate.xml", check=False).returncode == status
    result = json.loads(Path("gate.json").read_text())
    check = by_name(result["checks"])["generate_image"]
    assert [run["generate_image_ns"] / 1e9 for run in result["runs"]] == [38, 39, 40, 41, 42]
    assert [check[key] / 1e9 for key in ("low", "value", "high")] == pytest.approx([38.037, 40, 41.963], abs=0.01)
    suite = ElementTree.parse("gate.xml").find("testsuite")
    assert (suite.get("name"), suite.get("tests")) == ("a<&", "4")
    assert [child.tag for child in suite.iter() if child.get("message")] == ([tag] if tag else [])


@pytest.mark.parametrize("through_prefix", [False, True])
def test_a_run_that_did_not_end_well_cannot_pass(through_prefix):
    prefix = ["--prefix", device()] if through_prefix else []
    for ending, reason, words in [
        ("kill -SEGV $$", "died", "signal 11"),
        ("echo no memory >&2; exit 3", "exit-status", "no memory"),
    ]:
        result = as_json(
            "gate", "step27", *prefix, "--", script("program", f"cat <<END\n{sd_log(1)}END\n{ending}"), status=1
        )
        assert result["summary"]["reasons"] == [reason] and words in result["checks"][0]["reason"]
    assert reasons("step27", *prefix, "--", "true") == ["missing"]


@pytest.mark.parametrize("through_prefix", [False, True])
def test_a_time_out_or_ctrl_c_stops_the_program_and_its_children(through_prefix):
    prefix = ["--prefix", device()] if through_prefix else []
    duration = f"500.{os.getpid()}"
    program = script("program", f"sleep {duration} & wait")
    assert reasons("--timeout", "0.3s", *prefix, "--", program) == ["timeout"]
    wait_until(lambda: not is_running(duration))
    process = start("gate", *prefix, "--", program)
    wait_until(lambda: is_running(duration))
    os.killpg(process.pid, signal.SIGINT)
    assert "interrupted" in process.communicate()[1] and process.returncode == 130
    wait_until(lambda: not is_running(duration))


@pytest.mark.parametrize("joins_arguments", [True, False])
def test_values_cross_a_prefix_unchanged(joins_arguments):
    Path("p.toml").write_text("[variables]\n" + "".join(f"V{i} = '''{value}'''\n" for i, value in enumerate(HOSTILE)))
    prefix = device(joins_arguments)
    script("device/my dir/it's", f"{ECHO} > 'seen $x'")
    opscope(
        "gate",
        "p.toml",
        "-n",
        1,
        "--prefix",
        prefix,
        "--directory",
        "my dir",
        "--fetch",
        "seen $x",
        "--",
        "./it's",
        *HOSTILE,
    )
    assert Path("seen $x").read_text() == "\0".join(HOSTILE * 2) + "\0"
    assert not list(Path().rglob("injected"))


def test_a_device_that_cannot_be_reached_is_an_error():
    assert "no devices found" in refusal(
        "gate", "--prefix", script("adb", "echo no devices found >&2; exit 1"), "--", "true"
    )


@pytest.mark.parametrize("through_prefix", [False, True])
def test_the_output_must_be_new_finite_and_near_its_reference(through_prefix):
    prefix = ["--prefix", device()] if through_prefix else []
    here = Path.cwd()
    write_png("reference.png", np.full((8, 8, 3), 10, np.uint8))
    write_png("near.png", np.full((8, 8, 3), 13, np.uint8))
    np.save("broken.npy", [1, np.nan])
    image = ["-n", 2, *prefix, "--check", "out.png", "--reference", "reference.png"]
    result = as_json("gate", *image, "--max", "mae=3", "--keep", "kept", "--", "cp", here / "near.png", "out.png")
    assert by_name(result["checks"])["mae"]["value"] == pytest.approx(3)
    assert Path("kept/run-2-out.png").read_bytes() == Path("near.png").read_bytes()
    assert reasons(*image, "--min", "psnr=40", "--", "cp", here / "near.png", "out.png") == ["output"]
    assert "did not write out.png" in opscope("gate", *image, "--max", "mae=3", "--", "true", check=False).stdout
    assert reasons(*prefix, "--check", "out.npy", "--", "cp", here / "broken.npy", "out.npy") == ["not-finite"]


def test_peak_memory_is_the_programs():
    program = ["dd", "if=/dev/zero", "of=/dev/null", "bs=300M", "count=1"]
    assert reasons("-n", 1, "--max", "peak_memory=290MiB", "--", *program) == ["limit"]
    assert reasons("-n", 1, "--max", "peak_memory=1GiB", "--", *program, status=0) == []


def test_cooldown_parts_the_runs():
    opscope("gate", "-n", 2, "--cooldown", "0.3s", "--", script("program", "date +%s.%N >> times"))
    first, second = map(float, Path("times").read_text().split())
    assert second - first >= 0.3


def test_phases_come_from_the_recorder_when_a_program_logs_none():
    program = ["sh", "-c", 'printf "p 8\\nd 4\\n" | "$@"', "sh", *driver()]
    assert reasons("-n", 1, "--min", "decode=0.001", "--max", "prefill=1h", "--", *program, status=0) == []
    record(program)
    assert reasons("--min", "decode=1e9", "run.opscope") == ["limit"]


@pytest.mark.parametrize("build", [build for build in LLAMA_BUILDS if build.isdigit()])
def test_a_servers_settings_reach_llama_bench(build):
    server = [assets.stock_llama(int(build)) / "bin" / "llama-server", "-m", assets.synthetic_model("tiny")]
    settings = ["--port", "1", "--threads", "1", "--no-mmap", "-fa", *(["on"] if int(build) > 6400 else [])]
    opscope(
        "gate",
        "-n",
        1,
        "--bench",
        "-p 0 -n 4 -r 1",
        "--min",
        "decode=0.001",
        "--allow-fallback",
        "--keep",
        ".",
        "--",
        *server,
        *settings,
        env={"LLAMA_ARG_UBATCH": 32},
    )
    test = json.loads(Path("run-1-output.log").read_text().splitlines()[-1])
    assert [test[key] for key in ("n_threads", "n_ubatch", "use_mmap", "flash_attn", "n_gen")] == [
        1,
        32,
        False,
        True,
        4,
    ]


def test_the_kept_log_of_a_run_that_died_fails_too():
    program = script("dying", f"{diffusion('seconds=1')}; kill -SEGV $$")
    assert reasons("--keep", "kept", "--max", "sampling=9s", "--", program) == ["died"]
    assert reasons("--max", "sampling=9s", "kept/run-1-output.log") == ["unfinished"]


def test_a_log_of_two_runs_gives_the_time_of_one():
    Path("run.log").write_text(sd_log(1) * 2)
    assert reasons("--max", "sampling=0.6s", "run.log", status=0) == []
    assert reasons("--max", "sampling=0.4s", "run.log") == ["limit"]


def test_the_slowest_of_llama_benchs_tests_is_judged():
    rows = "".join(
        f"| m | CPU | {test} | {rate} ± 0.1 |\n" for test, rate in (("tg8", 90), ("tg8 @ d512", 30), ("tg16", 80))
    )
    Path("bench.md").write_text(
        "| model | backend | test | t/s |\n| --- | --- | --: | --: |\n" + rows + "\nbuild: abc (1)\n"
    )
    assert reasons("--min", "decode=31", "bench.md") == ["limit"]
    assert reasons("--min", "decode=29", "bench.md", status=0) == []


def test_neither_a_fetch_nor_the_results_replace_an_input():
    Path("out.txt").write_text("1 2 3")
    preset = 'command = ["sh", "-c", "echo 9 > out.txt"]\n[gate]\noutput = "out.txt"\nreference = "out.txt"\n'
    Path("p.toml").write_text(preset)
    remote = ("gate", "p.toml", "--prefix", device())
    for flags in (("--fetch", "out.txt"), ("--json", "out.txt"), ("--junit", "p.toml")):
        assert "would overwrite" in refusal(*remote, *flags)
    assert "--record works only here" in refusal(*remote, "--record")
    assert (Path("out.txt").read_text(), Path("p.toml").read_text()) == ("1 2 3", preset)


def test_a_servers_memory_is_that_of_its_whole_context():
    # Its KV cache takes 2 KiB a token, and llama-bench allocates only what its test needs.
    command = [llama().programs / "llama-server", "-m", assets.synthetic_model("tiny"), "-c", 500_000, "-t", 1]
    flags = ("-n", 1, "--allow-fallback", "--max", "peak_memory=900MiB", "--bench", "-p 0 -n 2 -r 1")
    done = opscope("gate", *flags, "--format", "json", "--", *command, "--check-tensors", check=False)
    assert json.loads(done.stdout)["summary"]["reasons"] == ["limit"]
    assert "llama-bench measures without --check-tensors; with --clients N" in done.stderr
