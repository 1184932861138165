"""`attach` from outside a container, for which bubblewrap stands in."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest
from stand_ins import wait_until
from test_attach import attach_until_ops, running, thread_names
from test_attach import pytestmark as needs_ptrace

from scripts import downloads
from scripts.serving import footprint
from support import BUILD, OPSCOPE, execute, host, op_counts, opscope

ISOLATED = ["bwrap", "--unshare-all", "--die-with-parent", "--ro-bind", "/", "/"]
needs_namespaces = pytest.mark.skipif(
    execute([*ISOLATED, "--proc", "/proc", "true"], check=False).returncode != 0,
    reason="this machine does not let bubblewrap make namespaces",
)
pytestmark = [needs_ptrace, needs_namespaces]


@contextlib.contextmanager
def contained(*mounts):
    """Yields the pid of a busy program, as it is outside. No file system of its container can be written."""
    command = host("endless")
    hidden = [
        "--tmpfs",
        BUILD,
        "--remount-ro",
        BUILD,
        "--ro-bind",
        downloads.cache_directory(),
        downloads.cache_directory(),
    ]
    with open("progress", "w") as progress, running([*ISOLATED, *hidden, *mounts, "--chdir", "/", *command], progress):
        wait_until(lambda: Path("progress").stat().st_size > 0)
        own = os.stat("progress")
        for path in Path("/proc").glob("[0-9]*/comm"):
            with contextlib.suppress(OSError):
                if path.read_text() == "ggml_host\n" and os.path.samestat(own, (path.parent / "fd/1").stat()):
                    pid = int(path.parent.name)
        yield pid


@pytest.mark.parametrize("sees_capture", [False, True])
def test_a_process_that_can_neither_see_opscope_nor_write_a_file_is_recorded(sees_capture):
    with contained("--proc", "/proc", *([] if sees_capture else ["--tmpfs", Path.cwd()])) as pid:
        assert not Path(f"/proc/{pid}/root{BUILD}/libopscope.so").exists()
        before = footprint(pid)[:2]
        for _ in range(3):
            result = attach_until_ops(pid)
            assert result["summary"]["complete"] and result["summary"]["lost"] == {}
            assert op_counts(result)["ADD"] == 20 * result["summary"]["graph_count"]
            assert footprint(pid)[:2] == before
        mapped = {
            line.split()[4] for line in Path(f"/proc/{pid}/maps").read_text().splitlines() if "libopscope" in line
        }
        assert len(mapped) == 1


def test_a_killed_attach_leaves_nothing_in_the_container():
    with contained("--proc", "/proc") as pid:
        before = footprint(pid)[:2]
        with running([OPSCOPE, "attach", pid, "-o", "run.opscope"], stderr=subprocess.DEVNULL) as attach:
            wait_until(lambda: Path("run.opscope").exists() and Path("run.opscope").stat().st_size > 5000)
            attach.send_signal(signal.SIGKILL)
        wait_until(lambda: "opscope" not in thread_names(pid))
        assert footprint(pid)[:2] == before


def test_a_container_without_proc_is_refused_and_runs_on():
    with contained("--tmpfs", "/proc") as pid:
        assert "mount one in its container" in opscope("attach", pid, 1, check=False).stderr
        progress = Path("progress").stat().st_size
        wait_until(lambda: Path("progress").stat().st_size > progress)
