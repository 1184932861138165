"""`opscope attach`, on real processes."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest
from stand_ins import wait_until
from test_static import static_layers

from scripts import assets
from scripts.serving import footprint, serving
from support import OPSCOPE, driver, environment, host, llama, op_counts, opscope, report

SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
pytestmark = pytest.mark.skipif(
    SCOPE.exists() and int(SCOPE.read_text()) > (2 if os.geteuid() == 0 else 0),
    reason="kernel.yama.ptrace_scope forbids attaching",
)


@contextlib.contextmanager
def running(command, stdout=subprocess.DEVNULL, **options):
    with subprocess.Popen([str(word) for word in command], env=environment(), stdout=stdout, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def thread_names(pid):
    names = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            names.append((task / "comm").read_text().strip())
    return names


def attach_until_ops(pid, table="rows"):
    """A busy machine may give the process no whole graph in a short time."""
    for seconds in (0.2, 1, 5):
        opscope("attach", pid, seconds, "-q", "-o", "run.opscope")
        if op_counts(result := report()) and result[table]:
            return result
    raise AssertionError("no op was recorded")


def read_only_memory(pid, name):
    """The code and the import tables of the files whose name has this in it."""
    parts = []
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            begin, end = (int(word, 16) for word in line.split()[0].split("-"))
            if name in line.split("/")[-1] and line.split()[1].startswith("r-"):
                memory.seek(begin)
                parts.append(memory.read(end - begin))
    assert parts
    return b"".join(parts)


def test_a_busy_server_is_recorded_again_and_again_and_left_as_it_was():
    with serving(llama().programs, assets.synthetic_model("tiny"), env=environment()) as server:
        pid = server.process.pid
        tables = read_only_memory(pid, "libggml"), read_only_memory(pid, "libllama.so")
        with server.kept_busy() as replies:
            wait_until(lambda: len(replies) > 8)
            before = footprint(pid)
            for _ in range(5):
                result = attach_until_ops(pid, "requests")
                assert result["summary"]["complete"] and result["summary"]["lost"] == {}
                assert result["summary"]["command"][0].endswith("llama-server")
                assert footprint(pid)[:2] == before[:2]
        assert [reply for reply in replies if "error" in reply] == []
        assert (read_only_memory(pid, "libggml"), read_only_memory(pid, "libllama.so")) == tables


def test_a_static_program_that_never_sleeps_is_patched_and_restored():
    with running([static_layers(), "CPU", 10**9, 1]) as process:
        wait_until(lambda: int(Path(f"/proc/{process.pid}/stat").read_text().split()[13]) > 10)
        code = read_only_memory(process.pid, "ggml_layers")
        for _ in range(2):
            result = attach_until_ops(process.pid)
            assert op_counts(result)["MUL_MAT"] == 3 * result["summary"]["graph_count"]
        assert read_only_memory(process.pid, "ggml_layers") == code and process.poll() is None


def test_a_thread_that_is_borrowed_in_a_read_goes_on_reading():
    command = [str(word) for word in driver("tiny", "hash=1")]
    alone = subprocess.run(command, input="d 2\nd 3\n", capture_output=True, text=True, check=True).stdout.split()[-1]
    with subprocess.Popen(
        command, env=environment(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        print("d 2", file=process.stdin, flush=True)
        process.stdout.readline()
        opscope("attach", process.pid, "10ms", "-q", "-o", "run.opscope")
        assert process.communicate("d 3\n")[0].split()[-1] == alone


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_recorder_leaves_when_the_command_is_stopped(ending):
    with open("progress", "w") as progress, running(host("endless"), progress) as process:
        # Its libraries are mapped well before the loader has finished with them.
        wait_until(lambda: Path("progress").stat().st_size > 0)
        command = [OPSCOPE, "attach", process.pid, "-o", "run.opscope"]
        with running(command, stderr=subprocess.PIPE, text=True) as attached:
            assert "Ctrl-C" in attached.stderr.readline()
            wait_until(lambda: op_counts(report()))
            second = opscope("attach", process.pid, 1, "-o", "second.opscope", check=False)
            assert "being recorded already" in second.stderr and not Path("second.opscope").exists()
            attached.send_signal(ending)
            assert attached.wait() == (0 if ending == signal.SIGINT else -ending)
        wait_until(lambda: "opscope" not in thread_names(process.pid))
        assert report()["summary"]["complete"] and process.poll() is None


def test_what_cannot_be_attached_to_is_named():
    def refusal(pid):
        done = opscope("attach", pid, 1, check=False)
        assert done.returncode == 2 and not list(Path().glob("*.opscope"))
        return done.stderr

    with running(["sleep", "infinity"]) as process:
        wait_until(lambda: "State:\tS" in Path(f"/proc/{process.pid}/status").read_text())
        assert "has not loaded ggml" in refusal(process.pid) and process.poll() is None
        process.send_signal(signal.SIGSTOP)
        wait_until(lambda: "State:\tT" in Path(f"/proc/{process.pid}/status").read_text())
        assert "kill -CONT" in refusal(process.pid)
    assert "no such process" in refusal(process.pid)
