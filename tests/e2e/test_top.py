"""`opscope top`, in a real terminal: tmux, which can say what is on its screen."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import time
from pathlib import Path

import pytest
from stand_ins import refusal, wait_until
from test_attach import pytestmark as needs_ptrace
from test_attach import thread_names
from test_metrics import server_of

from scripts import assets
from scripts.serving import serving
from support import FIXTURES, OPSCOPE, environment, execute, llama, opscope, report


class Terminal:
    def tmux(self, *words):
        return execute(["tmux", "-u", "-f", "/dev/null", "-S", "tmux.sock", *words], env={"LANG": "C.UTF-8"}).stdout

    def shows(self, pattern):
        """The match, as soon as there is one."""
        wait_until(lambda: setattr(self, "screen", self.tmux("capture-pane", "-p")) or re.search(pattern, self.screen))
        return re.search(pattern, self.screen)


@contextlib.contextmanager
def top_in_terminal(target):
    terminal = Terminal()
    command = f"TMPDIR=$PWD sh -c {shlex.quote(f'echo $$ > pid; exec {OPSCOPE} top {target}')}; echo status $?; cat"
    terminal.tmux("new-session", "-d", "-x", 110, "-y", 40, "sh", "-c", command)
    try:
        yield terminal
    finally:
        terminal.tmux("kill-server")


def test_it_follows_a_server_that_run_is_recording():
    with (
        server_of("9222", [OPSCOPE, "run", "-q", "-o", "run.opscope", "--"]) as server,
        top_in_terminal(server.process.pid) as terminal,
    ):
        with server.kept_busy(clients=6) as replies:
            terminal.shows(r"generated/s +prompt/s +running +waiting .*CPU busy\n +[\d,.]+ +[\d,.]+ +2 +[34] ")
            terminal.shows(r"Time by op, over .*\n.*\n(.*\n)*  MUL_MAT ")
            terminal.shows(r"Findings, over [\d.]+ s that ended \d+ s ago\n(.*\n)*.*-np \d")
            terminal.tmux("send-keys", "w")
            terminal.shows(r"Time by weight(.*\n)*.*blk\.\*\.")
        terminal.shows(rf"\n{len(replies):,} requests ended in the last minute\n")
        terminal.tmux("resize-window", "-x", 50, "-y", 12)
        terminal.shows(r"\n q quit +j/k scroll")
        assert terminal.screen.startswith("llama-server · recorded for 0:0")
        terminal.tmux("send-keys", "q")
        terminal.shows("status 0")


@needs_ptrace
@pytest.mark.parametrize("end", ["Ctrl-C", "killed"])
def test_it_attaches_and_leaves_the_server_as_it_was(end):
    with (
        server_of("9222", []) as server,
        server.kept_busy(pause_s=0.05) as replies,
        top_in_terminal(server.process.pid) as terminal,
    ):
        terminal.shows(r"\n  MUL_MAT ")
        assert "opscope" in thread_names(server.process.pid)
        if end == "killed":
            os.kill(int(Path("pid").read_text()), signal.SIGKILL)
        else:
            terminal.tmux("send-keys", "C-c")
            terminal.shows("status 0")
            assert not list(Path().glob("*.opscope"))
        wait_until(lambda: "opscope" not in thread_names(server.process.pid))
        served = len(replies)
        wait_until(lambda: len(replies) > served + 2)
    assert not [reply for reply in replies if "error" in reply]


@needs_ptrace
def test_a_short_look_at_a_busy_server_still_has_its_ops():
    with server_of("9222", []) as server, server.kept_busy(pause_s=0.05):
        text = opscope("top", server.process.pid, 1).stdout
    assert "\n  MUL_MAT " in text and "computed nothing" not in text


def test_a_killed_server_has_ended_and_its_last_request_counts():
    with server_of("9222", [OPSCOPE, "run", "-q", "-o", "run.opscope", "--"]) as server:
        server.timed("abc", 4)
        children = Path(f"/proc/{server.process.pid}/task/{server.process.pid}/children").read_text().split()
        (pid,) = (child for child in children if "llama-server" in thread_names(child))
        server.leave_early("def")
        os.kill(int(pid), signal.SIGKILL)
        server.process.wait()
    text = opscope("top", "run.opscope").stdout
    assert text.startswith("llama-server · ended with status 137") and "2 requests ended" in text and "Now" not in text


def test_a_server_that_went_idle_before_top_began_is_shown_as_idle():
    """The capture's date stands in for an hour of waiting."""
    with server_of("9222", [OPSCOPE, "run", "-q", "-o", "run.opscope", "--"]) as server:
        server.timed("abc", 4)
        wait_until(lambda: report().get("requests"))
        shutil.copy("run.opscope", "idle.opscope")
    os.utime("idle.opscope", (time.time() - 3600,) * 2)
    text = opscope("top", "idle.opscope", 1).stdout
    assert re.match(r"llama-server · recorded for 1:00:\d\d · idle\n", text)
    assert "at most 0 tokens/s" in text and "1 request ended" not in text
    assert re.search(r"Time by op, over [\d.]+ m?s that ended 36\d\d s ago", text)


def test_a_server_that_has_only_warmed_up_gets_no_advice():
    prefix = [OPSCOPE, "run", "-q", "-o", "run.opscope", "--"]
    with serving(llama("9222").programs, assets.synthetic_model("135M"), prefix, environment()) as server:
        text = opscope("top", server.process.pid, 6).stdout
    assert text.startswith("llama-server · recorded for") and "of warmup" not in text


def test_without_a_terminal_it_prints_one_screen():
    capture = FIXTURES / "cuda-server-waits.opscope"
    text = opscope("top", capture).stdout
    assert text.startswith("llama-server · ended with status 0") and "\x1b" not in text and "Time by op" in text
    assert f"{len(report(capture)['requests'])} requests ended" in text


def test_what_cannot_be_followed_is_refused():
    assert "only an opscope capture" in refusal("top", FIXTURES / "import" / "llama.log")
    assert "No such file" in refusal("top", "missing.opscope")
    assert "experiment" in refusal("top", FIXTURES / "experiments.opscope")
    assert "no such process" in refusal("top", 2**22 + 5)
