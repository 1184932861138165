"""The commands other than `run` on Windows, and the guards on files."""

import json
import os
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest
import test_golden
from under_wine import model, opscope, small_host, tool, windows

import support
from scripts import wine
from support import FIXTURES, by_name

CAPTURE = FIXTURES / "cuda-server-draft.opscope"


@pytest.mark.parametrize("program", ["unit_tests.exe", "buffer_tests.exe"])
def test_the_unit_tests_pass(program):
    done = windows([wine.BUILD / program, "--gtest_brief=1"], check=False, timeout=300)
    assert done.returncode == 0 and "[  PASSED  ]" in done.stdout, done.stdout[-4000:]


@pytest.mark.parametrize("fixture", test_golden.INPUTS)
def test_the_reports_are_the_golden_files(fixture, monkeypatch):
    monkeypatch.setattr(test_golden, "opscope", opscope)
    monkeypatch.setattr(test_golden, "UPDATES", False)
    for suffix in test_golden.FORMATS:
        test_golden.test_the_report_is_as_it_was(fixture, suffix)


@pytest.mark.parametrize(
    "arguments",
    [
        ["export", "a 模.opscope", "--to", "perfetto", "-o", "-"],
        ["export", "a 模.opscope", "--to", "chrome", "-o", "-"],
        ["diff", "a 模.opscope", "a 模.opscope", "--format", "md"],
        ["query", "a 模.opscope", "SELECT name, sum(duration_ns) FROM ops GROUP BY name", "--format", "csv"],
        ["report", "-", "--name", "*[_]MAT*"],
        ["flags", "explain", "GGML_CUDA_DISABLE_GRAPHS"],
    ],
)
def test_a_pipe_gets_the_bytes_that_it_gets_on_linux(arguments):
    shutil.copy(CAPTURE, "a 模.opscope")
    piped = CAPTURE.read_bytes() if arguments[1] == "-" else b""
    on_linux = support.opscope(*arguments, stdin=piped).stdout
    assert len(on_linux) > 100 and opscope(*arguments, stdin=piped).stdout == on_linux


def test_files_are_written_by_drive_letter_and_replace_their_own_kind():
    page, database = (wine.windows_path(Path(name)) for name in ("страница.html", "таблицы.sqlite"))
    for _ in range(2):
        opscope("view", wine.windows_path(CAPTURE), "--no-open", "-o", page)
    opscope("export", wine.windows_path(CAPTURE), "--to", "sqlite", "-o", database)
    support.opscope("view", CAPTURE, "--no-open", "-o", "linux.html")
    assert Path("страница.html").stat().st_size == pytest.approx(Path("linux.html").stat().st_size, rel=0.01)
    (count,) = sqlite3.connect("таблицы.sqlite").execute("SELECT count(*) FROM ops").fetchone()
    assert count == support.query(CAPTURE, "SELECT count(*) AS n FROM ops")[0]["n"]
    assert sorted(os.listdir()) == ["linux.html", "страница.html", "таблицы.sqlite"]


@pytest.mark.parametrize(
    "output, flags, cause",
    [
        ("notes.txt", [], "add --force"),
        ("NOTES.TXT", [], "add --force"),
        ("model.gguf", ["--force"], "would overwrite the model"),
        (".\\A.OPSCOPE", ["--force"], "which the command uses"),
        ("notes.txt:hidden", ["--force"], "Windows allows none of"),
        ("folder", ["--force"], "cannot write folder"),
        ("missing\\page.html", [], "cannot write missing"),
    ],
)
def test_no_file_of_the_users_is_replaced(output, flags, cause):
    files = {"notes.txt": b"mine", "model.gguf": b"GGUF....", "a.opscope": CAPTURE.read_bytes()}
    for name, content in files.items():
        Path(name).write_bytes(content)
    Path("folder").mkdir()
    done = opscope("view", "a.opscope", "--no-open", "-o", output, *flags, check=False)
    assert done.returncode == 2 and cause in done.stderr
    assert {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()} == files


WORDS = ["two words", 'a "quote"', "end\\", "it's ‘so’", "a&b|c", "%PATH%", "$HOME", "-o.txt", "0,1", "^!"]
VALUE = "a \"b\" & %PATH% 'c' $d"


def printed_line(program, shell):
    Path("mine.toml").write_text(f"[variables]\nVALUE = {json.dumps(VALUE)}\n")
    return opscope("run", "--preset", "mine.toml", "--print", *shell, "--", program, "echo", *WORDS).stdout.strip()


def test_cmd_runs_a_printed_preset_as_it_is():
    line = printed_line(small_host(), ["--shell", "cmd"])
    # A batch file has its own way to write a percent sign, and Wine's cmd reads it in an old code page.
    Path("line.bat").write_text("@echo off\n" + line.replace("^%", "%%").replace("‘so’", "so"))
    words = [word.replace("‘so’", "so") for word in WORDS]
    assert windows(["cmd", "/c", "line.bat"]).stdout.split("\0")[:-1] == [*words, VALUE]


def test_powershell_runs_a_printed_preset_as_it_is():
    Path("show").write_text('#!/bin/sh\nshift; printf "%s\\0" "$@" "$VALUE"\n')
    Path("show").chmod(0o755)
    Path("line.ps1").write_text(printed_line("./show", []))
    env = {
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": 1,
        "POWERSHELL_TELEMETRY_OPTOUT": 1,
        "POWERSHELL_UPDATECHECK": "Off",
    }
    done = support.execute([wine.powershell(), "-NoProfile", "-File", "line.ps1"], env=env)
    assert done.stdout.split("\0")[:-1] == [*WORDS, VALUE]


def bench(*flags):
    return [tool("llama-bench"), "-m", model("thin"), "-p", "0", "-n", "16", "-r", "2", *flags]


def test_flags_are_looked_for_in_the_programs_dlls():
    env = {"GGML_CUDA_DISABLE_GRAPHS": 1, "GGML_SCHED_DEBUG": 1}
    result = json.loads(opscope("flags", "check", "--format", "json", "--", *bench(), env=env, check=False).stdout)
    assert [(it["id"], it["flag"]) for it in result["problems"]] == [("not-in-program", "GGML_CUDA_DISABLE_GRAPHS")]


def test_a_gate_passes_and_fails():
    statuses = [
        opscope(
            "gate", "--min", f"decode={least}", "--max", "peak_memory=1GiB", "--", *bench("-t", 1), check=False
        ).returncode
        for least in (1, 9_000_000)
    ]
    assert statuses == [0, 1]


def test_a_server_is_gated_under_load():
    command = [tool("llama-server"), "-m", model("tiny-words"), "-t", 1, "-np", 2]
    load = ("--clients", 2, "--request-count", 4, "--prompt-tokens", 16, "--output-tokens", 8)
    assert json.loads(opscope("gate", *load, "--min", "throughput=1", "--format", "json", "--", *command).stdout)[
        "summary"
    ]["passed"]


def test_tune_saves_a_preset_that_gate_takes():
    opscope("tune", "--try=-t=1,2", "--budget", "20s", "-o", "best.toml", "--", *bench())
    assert opscope("gate", "best.toml", "--min", "decode=1").returncode == 0
    assert "llama-bench" in opscope("run", "--preset", "best.toml", "--print").stdout


def test_diff_runs_two_commands_through_cmd():
    sides = [subprocess.list2cmdline(bench("-t", threads)) for threads in "12"]
    assert "MUL_MAT" in opscope("diff", "--run", 1, *sides).stdout


def test_peak_measures_the_roofs_that_it_measures_on_linux():
    def roofs(run):
        return {
            (it["kind"], it["threads"])
            for it in json.loads(run("peak", "--format", "json").stdout)["roofs"]
            if it["device"] == "CPU"
        }

    assert roofs(opscope) == roofs(support.opscope) != set()


def test_doctor_finds_ggml_and_its_backends():
    result = json.loads(opscope("doctor", "--format", "json", "--", tool("llama-server")).stdout)
    assert result["summary"]["recordable"] and {"CPU", "rpc"} == set(by_name(result["backends"]))
    assert by_name(result["machine"])["recorder"]["state"].endswith("opscope-recorder.dll")


def test_the_zip_and_the_wheel_need_nothing_else(tmp_path):
    (archive,), (wheel,) = (
        (wine.BUILD.parent / "dist").glob(f"opscope-*{end}") for end in ("-x86_64.zip", "win_amd64.whl")
    )
    shutil.unpack_archive(archive, "unpacked")
    windows([wine.python(), "-m", "venv", "venv"], timeout=120)
    windows(["venv/Scripts/python.exe", "-m", "pip", "install", "--no-index", wine.windows_path(wheel)], timeout=120)
    for command in (next(Path("unpacked").glob("*/bin/opscope.exe")), Path("venv/Scripts/opscope.exe")):
        done = windows([command, "run", "--no-peak", "-o", "run.opscope", "--", *bench("-t", 1)])
        assert "MUL_MAT" in done.stderr
        assert windows([command, "run", "-q", "--", small_host(), "exit", 7], check=False).returncode == 7
    script = "import opscope; print(opscope.open('run.opscope').summary['graph_count'])"
    assert int(windows(["venv/Scripts/python.exe", "-c", script]).stdout) == support.report()["summary"]["graph_count"]
    Path("marks.py").write_text("import opscope\nwith opscope.phase('mine'):\n    pass\n")
    windows(["venv/Scripts/opscope.exe", "run", "-q", "-o", "marks.opscope", "--", "venv/Scripts/python", "marks.py"])
    assert "mine" in support.opscope("report", "marks.opscope").stdout
