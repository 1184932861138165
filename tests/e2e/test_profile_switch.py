"""GGML_PROFILE and --profile, on stock builds that have no profiler of their own."""

import json
import shlex
from pathlib import Path

import pytest

from scripts import assets
from support import BUILD, by_name, driver, execute, llama, op_counts, opscope, record, report

TOKENS = "d 3\n"


def preloaded(value, command=None, **options):
    Path("tmp").mkdir(exist_ok=True)
    variables = {"LD_PRELOAD": BUILD / "libopscope.so", "GGML_PROFILE": value, "TMPDIR": "tmp"}
    done = execute(command or driver(), stdin=TOKENS, env=variables, **options)
    assert not list(Path("tmp").iterdir())
    return done


@pytest.mark.parametrize("value", ["1", "stdout", ""])
def test_the_summary_follows_the_programs_own_output(value):
    own = execute(driver(), stdin=TOKENS).stdout
    before, summary = preloaded(value).stdout.split("\n=== Profiling Summary ===\n")
    assert len(before.splitlines()) == len(own.splitlines()) and "[OP  ] backend 0 MUL_MAT " in summary


@pytest.mark.parametrize(
    "name, source", [("p.json", "ggml-profiler"), ("p.txt", "ggml-profiler-text"), ("0", "ggml-profiler")]
)
def test_a_file_holds_what_a_capture_would(name, source):
    assert "Profiling" not in preloaded(name).stdout
    record(driver(), stdin=TOKENS)
    result = report(name)
    assert result["summary"]["source"] == source and op_counts(result) == op_counts(report())


def test_a_shell_around_the_program_writes_nothing():
    preloaded("p.json", ["sh", "-c", '"$@"; mv p.json first.json', "sh", *driver()])
    assert json.loads(Path("first.json").read_text())["records"][0]["tensor_name"] and not Path("p.json").exists()


def test_run_takes_the_profilers_flags_and_its_variable():
    done = record(driver(), "run.opscope", "--profile", stdin=TOKENS)
    assert "=== Profiling Summary ===" in done.stderr and "Profiling" not in done.stdout
    record(driver(), "run.opscope", "--profile", "--profile-output", "p.json", stdin=TOKENS)
    assert by_name(report("p.json")["rows"])["MUL_MAT"]["total_ns"] == by_name(report()["rows"])["MUL_MAT"]["total_ns"]
    done = opscope("run", "-q", "--", *driver(), stdin=TOKENS, env={"GGML_PROFILE": "1"})
    assert done.stdout.count("=== Profiling Summary ===") == 1


@pytest.mark.parametrize("switches", [["--profile"], ["--profile", "--profile-output", "my profile.json"]])
def test_a_stock_build_that_refuses_the_switches_gets_the_command_that_works(switches):
    bench = [llama().programs / "llama-bench", "-m", assets.synthetic_model("tiny"), "-p", 0, "-n", 2, "-r", 1]
    done = record([*bench, *switches], check=False)
    words = shlex.split(done.stderr.splitlines()[-1])
    assert done.returncode == 1 and words == [
        "opscope",
        "run",
        "-q",
        "-o",
        "run.opscope",
        *switches,
        "--",
        *map(str, bench),
    ]
    done = opscope(*words[1:])
    assert "Profiling Summary" in done.stderr or op_counts(report("my profile.json"))
    assert "opscope run" not in record(["sh", "-c", "exit 1", "--profile"], check=False).stderr
