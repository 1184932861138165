"""`run` on Windows: the program gets what it would have got alone, and its children are followed."""

import shutil
import subprocess
from pathlib import Path

import pytest
from under_wine import OPSCOPE, kill, model, opscope, record, report, small_host, started, tool, wait_until, windows

import support
from scripts import assets, wine
from support import by_name, op_counts

WORDS = ["two words", 'a "quote"', "end\\", "", "模型", "a&b|c", "%PATH%"]


def short_bench():
    return [tool("llama-bench"), "-m", model(), "-p", "0", "-n", "5", "-r", "1", "-t", "1"]


def decoded_tokens(capture="run.opscope"):
    return sum(phase["tokens"] for phase in report(capture)["phases"] if phase["name"] == "decode")


def test_words_and_bytes_pass_through():
    assert record([small_host(), "echo", *WORDS]).stdout.split("\0")[:-1] == WORDS
    every_byte = bytes(range(256)) + b"\r\n\x1a\n"
    assert record([small_host(), "copy"], stdin=every_byte).stdout == every_byte


@pytest.mark.parametrize("status", [0, 7, 1000, -1073741819])
def test_the_whole_exit_status_passes_through(status):
    Path("run.bat").write_text(
        f'@"{wine.windows_path(OPSCOPE)}" run -q -- "{small_host()}" exit {status}\n@echo %ERRORLEVEL%'
    )
    assert int(windows(["cmd", "/c", "run.bat"], check=False).stdout) == status


def test_ctrl_c_reaches_the_program_once_and_its_status_comes_back():
    line = subprocess.list2cmdline(
        [wine.windows_path(OPSCOPE), "run", "-q", "-o", "run.opscope", "--", small_host(), "wait"]
    )
    assert windows([small_host(), "interrupt", line], check=False).returncode == 41
    assert "interrupted" in opscope("report", "run.opscope").stdout


def test_the_children_of_a_batch_file_are_recorded():
    Path("two runs.bat").write_text(f"@{subprocess.list2cmdline(short_bench())}\r\n" * 2)
    assert "opscope:" not in record(["./two runs"]).stderr
    assert decoded_tokens() == 10


def test_a_program_that_is_left_running_is_recorded_to_its_end():
    command = wine.driver(wine.clang_build(), assets.synthetic_model("tiny"), 1)
    Path("in.txt").write_text("d 9\n")
    Path("later.bat").write_text(
        f"@ping -n 2 127.0.0.1 >NUL\r\n@{subprocess.list2cmdline(command)} <in.txt >out.txt\r\n"
    )
    assert "is still running" in record([small_host(), "start", "cmd /c later.bat"]).stderr
    wait_until(lambda: decoded_tokens() == 9)


@pytest.mark.parametrize("victim", ["drive_dlls.exe", "opscope.exe"])
def test_what_was_recorded_outlasts_a_kill(victim):
    command = [
        OPSCOPE,
        "run",
        "-q",
        "-o",
        "run.opscope",
        "--",
        *wine.driver(wine.clang_build(), assets.synthetic_model("tiny"), 1),
    ]
    with started(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print("d 30", file=process.stdin, flush=True)
        process.stdout.readline()
        assert "is in use" in record(["cmd", "/c", "exit"], "run.opscope", "--force", check=False).stderr
        if victim == "opscope.exe":
            wait_until(lambda: decoded_tokens() == 30)
        kill(victim)
        # The program goes with its launcher, or it would hold the pipe open.
        assert process.stdout.read() == ""
    assert decoded_tokens() == 30 and not report()["summary"]["complete"]


def test_the_c_api_records_every_thread():
    assert windows([small_host(), "api"]).stdout == "0\n"
    assert record([small_host(), "api"]).stdout == "1\n"
    result = report()
    assert by_name(result["rows"])["blur"]["calls"] == 60_000 and result["summary"]["lost"] == {}


def test_a_program_without_ggml_gets_a_note():
    done = opscope("run", "--", "cmd", "/c", "echo", "hello")
    assert done.stdout == "hello\n" and "No ggml was seen" in done.stderr and "LD_PRELOAD" not in done.stderr


@pytest.mark.skipif(not Path("/usr/lib/wine/wine").exists(), reason="needs Debian's wine32:i386")
def test_a_32_bit_program_runs_unharmed_with_a_note():
    program = small_host("-target", "x86-windows-gnu")
    done = record([program, "echo", "hello"])
    assert done.stdout == "hello\0" and "is no 64-bit program" in done.stderr
    done = record(["cmd", "/c", program, "exit", "5"], check=False)
    assert done.returncode == 5 and "1 program that the command started ran without being recorded" in done.stderr


def test_a_window_is_kept_to():
    record(short_bench(), "run.opscope", "--delay", "1h")
    assert not op_counts(report())


def test_the_users_name_and_secrets_are_not_stored():
    folder = wine.home() / "my models"
    folder.mkdir(exist_ok=True)
    shutil.copy(assets.synthetic_model("tiny-words"), folder / "tiny.gguf")
    shutil.copytree(
        wine.clang_build(),
        wine.home() / "llama",
        dirs_exist_ok=True,
        copy_function=lambda a, b: Path(b).exists() or Path(b).symlink_to(a),
    )
    program = wine.windows_path(wine.home() / "llama" / "llama-completion.exe")
    # This host's code page cannot even spell the name, so it gets the model from its own folder.
    command = [program, "-m", model("tiny-words"), "-p", "my secret", "-n", 2, "-no-cnv"]
    record(command, env={"LLAMA_API_KEY": "hunter2", "LLAMA_ARG_MODEL": wine.windows_path(folder / "tiny.gguf")})
    assert report()["summary"]["command"][:5] == [
        "~\\llama\\llama-completion.exe",
        "-m",
        model("tiny-words"),
        "-p",
        "<redacted>",
    ]
    stored = b"".join(support.unpack(chunk) for chunk in support.split_chunks(Path("run.opscope").read_bytes()))
    assert b"~\\my models\\tiny.gguf" in stored
    assert not [secret for secret in ("Zoë", "Ли", "secret", "hunter2") if secret.encode() in stored]
    opscope("export", "run.opscope", "--to", "chrome", "-o", "trace.json")
    assert "opscope-dev" not in Path("trace.json").read_text()


@pytest.mark.parametrize(
    "arguments, status, cause",
    [
        (["run", "--", "no-such-program"], 127, "it is not on the PATH"),
        (["run", "--", "notes.txt"], 126, "it is no .exe or batch file"),
        (["run", "--", "broken.exe"], 126, "cannot run broken.exe"),
        (["attach", "1"], 2, "only on Linux"),
        (["top", "1"], 2, "name the capture"),
        (["run", "--numerics", "--", "cmd"], 2, "--numerics works only on Linux"),
        (["run", "--keep-last", "1h", "--", "cmd"], 2, "--keep-last works only on Linux"),
        (["run", "--max-size", "1GB", "--", "cmd"], 2, "--max-size works only on Linux"),
        (["run", "--metrics", "9464", "--", "cmd"], 2, "--metrics works only on Linux"),
    ],
)
def test_what_cannot_be_done_is_said_in_one_line(arguments, status, cause):
    Path("notes.txt").write_text("text")
    Path("broken.exe").write_text("text")
    done = opscope(*arguments, check=False)
    assert done.returncode == status and cause in done.stderr and done.stderr.count("\n") == 1
    assert not list(Path().glob("*.opscope"))
