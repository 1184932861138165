"""`run --prefix`, through a real sshd."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from other_machine import OtherMachine
from stand_ins import ECHO, HOSTILE, device, refusal, script, wait_until
from test_attach_container import needs_namespaces

from scripts import assets
from support import (
    BUILD,
    LAVAPIPE,
    OPSCOPE,
    SANITIZED,
    by_name,
    driver,
    environment,
    execute,
    host,
    op_counts,
    opscope,
    record,
    report,
)

# A sanitized recorder does not load without the sanitizer's runtime, which the other machine does not preload.
PLAIN_RECORDER = assets.REPOSITORY / "build" / "libopscope.so"
RECORDER = ["--recorder", PLAIN_RECORDER] if SANITIZED else []
pytestmark = [
    needs_namespaces,
    pytest.mark.skipif(SANITIZED and not PLAIN_RECORDER.exists(), reason="needs the recorder that `make` builds"),
]


@pytest.fixture
def box(tmp_path_factory):
    with contextlib.closing(OtherMachine(tmp_path_factory.mktemp("box"))) as machine:
        yield machine


def words(prefix, command, *flags):
    return ["run", "--prefix", prefix, *RECORDER, "-o", "run.opscope", *flags, "--", *command]


def run_there(prefix, command, *flags, **options):
    return opscope(*words(prefix, command, "-q", "--no-peak", *flags), **options)


@contextlib.contextmanager
def started(box, command):
    arguments = map(str, [OPSCOPE, *words(box.prefix, command, "-q", "--no-peak")])
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(arguments, env=environment(), text=True, start_new_session=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def in_two_halves():
    """Computes 200 ops, waits for the file `go`, and computes 200 more."""
    work = shlex.join(map(str, host("direct"))) + " >/dev/null"
    return [
        "sh",
        "-c",
        f"{work}; echo half; until [ -e go ]; do sleep 0.1; done; {work}; echo whole; echo noted >&2; exit 3",
    ]


def test_llama_is_recorded_there_as_it_is_here_with_that_machines_roofs(box):
    assert execute([*box.ssh, f"command -v opscope || ls {BUILD}"], check=False).returncode != 0
    steps = "p 8\nd 20\n"
    done = opscope(*words(box.prefix, driver()), stdin=steps)
    record(driver(), "here.opscope", stdin=steps)
    assert "Time by op" in done.stderr
    result = report("run.opscope", "--roofline")
    assert op_counts(result) == op_counts(report("here.opscope"))
    assert [by_name(result["phases"])[phase]["tokens"] for phase in ("prefill", "decode")] == [8, 20]
    summary = result["summary"]
    assert summary["complete"] and summary["exit_status"] == 0 and summary["graph_ns"] < summary["wall_ns"] < 60e9
    assert {"memory", "f32"} <= {roof["kind"] for roof in result["roofs"]}
    assert box.leftovers() == [] and not Path(os.environ["OPSCOPE_ROOFS"]).exists()

    # The next run has them without measuring.
    run_there(box.prefix, driver(), stdin=steps)
    assert report("run.opscope", "--roofline")["roofs"] == result["roofs"]


def test_vulkan_is_timed_there(box):
    variables = [f"{name}={value}" for name, value in LAVAPIPE.items()]
    run_there(
        box.prefix, ["env", *variables, *driver("tiny", "gpu_layers=99", "flash=0")], "--gpu", "every", stdin="d 2\n"
    )
    assert {row["backend"] for row in report()["rows"] if row["name"] == "MUL_MAT"} == {"Vulkan0"}


@pytest.mark.parametrize("way", ["ssh", "joining", "passing"])
def test_arguments_variables_streams_and_status_pass_unchanged(box, way):
    """ssh and adb join their arguments for a shell, and `docker exec` passes them on."""
    prefix = box.prefix if way == "ssh" else device(joins_arguments=way == "joining")
    values = [value for value in HOSTILE if value]
    command = [
        "env",
        *(f"V{i}={value}" for i, value in enumerate(values)),
        "sh",
        "-c",
        f"{ECHO}; cat; echo oh >&2; exit 7",
        "sh",
    ]
    data = bytes(range(256)) * 100
    alone = execute([*command, *HOSTILE], stdin=data, check=False)
    done = run_there(prefix, [*command, *HOSTILE], stdin=data, check=False)
    assert (done.returncode, done.stdout.removeprefix(b"Welcome\n"), done.stderr) == (7, alone.stdout, b"oh\n")
    assert report()["summary"]["exit_status"] == 7 and not list(Path().rglob("injected"))


def test_a_preset_and_the_directory_apply_there(box):
    (box.home / "a b").mkdir()
    script(box.home / "a b" / "show", 'echo "$PWD $GGML_CUDA_DISABLE_GRAPHS ${HERE_ONLY-unset}"')
    Path("preset.toml").write_text("[variables]\nGGML_CUDA_DISABLE_GRAPHS = 1\n")
    done = run_there(box.prefix, ["./show"], "--directory", "a b", "--preset", "preset.toml", env={"HERE_ONLY": 1})
    assert done.stdout == "/home/guest/a b 1 unset\n"


def test_ctrl_c_reaches_the_program(box):
    with started(box, host("endless")) as process:
        process.stdout.read(1)
        wait_until(lambda: any(path.stat().st_size > 2000 for path in box.scratch.glob("*/capture")))
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60)[1] == "" and process.returncode == -signal.SIGINT
    result = report()
    assert op_counts(result)["ADD"] > 0 and "SIGINT" in str(result["notes"]) and box.leftovers() == []


def test_a_closed_pipe_ends_the_program_as_it_would_here(box):
    with started(box, ["yes"]) as process:
        assert process.stdout.readline() == "y\n"
        process.stdout.close()
        assert (process.wait(timeout=60), process.stderr.read()) == (-signal.SIGPIPE, "")
    assert box.leftovers() == [] and report()["summary"]["wall_ns"] > 0


def test_the_program_outlives_a_cut_connection(box):
    with started(box, in_two_halves()) as process:
        assert process.stdout.readline() == "half\n"
        box.network.cut()
        next(line for line in process.stderr if "the connection was lost and is back" in line)
        (box.home / "go").touch()
        assert (process.stdout.read(), process.stderr.read(), process.wait()) == ("whole\n", "noted\n", 3)
    assert op_counts(report()) == {"ADD": 400} and report()["summary"]["complete"] and box.leftovers() == []


def test_a_machine_that_stays_away_keeps_the_capture_and_the_error_says_how_to_get_it(box):
    with started(box, in_two_halves()) as process:
        assert process.stdout.readline() == "half\n"
        box.network.cut(stays_down=True)
        next(line for line in process.stderr if "trying again" in line)
        process.send_signal(signal.SIGINT)
        advice = process.stderr.read()
        assert process.wait() == 2
    (box.home / "go").touch()
    wait_until(lambda: list(box.scratch.glob("*/done")))
    box.network.restore()
    execute(["sh", "-c", advice.splitlines()[-1]])
    assert op_counts(report()) == {"ADD": 400} and report()["summary"]["command"][0] == "sh"


def test_a_cut_while_a_long_capture_is_fetched_loses_nothing(box):
    """The program pads its capture beyond one piece, with bytes that readers pass over."""
    work = shlex.join(map(str, host("direct")))
    padding = 'head -c 9000000 /dev/urandom | tee padding >> "$OPSCOPE_OUTPUT"'
    box.network.cut_a_download_after(3_000_000)
    run_there(box.prefix, ["sh", "-c", f"{work}; {padding}; {work}"])
    assert box.network.cuts == 1 and Path("run.opscope").read_bytes().count((box.home / "padding").read_bytes()) == 1
    assert op_counts(report()) == {"ADD": 400}


def test_a_process_that_is_left_running_keeps_its_capture(box):
    daemon = shlex.join(map(str, host("endless")))
    done = run_there(box.prefix, ["sh", "-c", f"{daemon} >log 2>&1 </dev/null & until [ -s log ]; do sleep 0.1; done"])
    assert "has left a process running" in done.stderr and len(box.leftovers()) == 1


def test_what_cannot_work_is_refused_before_anything_is_replaced(box):
    record(host("direct"))
    before = Path("run.opscope").read_bytes()
    missing = opscope(*words(box.prefix, ["llama-bench"]), check=False)
    assert missing.returncode == 127 and "no such program" in missing.stderr
    assert "no such folder" in refusal(*words(box.prefix, ["true"], "--directory", "nowhere"))
    assert opscope(*words(box.prefix, ["/etc/passwd"]), check=False).returncode == 126
    assert "Permission denied" in refusal(*words(box.prefix.replace("guest@", "stranger@"), ["true"]))
    assert "not a build of libopscope.so" in refusal("run", "--prefix", box.prefix, "--recorder", "/etc/passwd", "true")
    for option in (["--numerics"], ["--keep-last", "1s"], ["--metrics=9464"], ["--duration", "1s"]):
        assert "does not work with --prefix" in refusal(*words(box.prefix, ["true"], *option))
    assert "needs --prefix" in refusal("run", "--directory", "there", "true")
    assert Path("run.opscope").read_bytes() == before and box.leftovers() == []


def test_the_recorder_is_chosen_by_the_machines_processor():
    """A stand-in for `uname` plays the other processor, and a changed header its recorder."""
    script("tools/uname", 'case $1 in -m) echo "$(cat processor)" ;; *) echo Linux ;; esac')
    prefix = shlex.join(["env", f"PATH={Path('tools').absolute()}:{os.environ['PATH']}", f"TMPDIR={Path.cwd()}"])
    own = Path(shutil.copy(PLAIN_RECORDER, "."))
    other, code = ("aarch64", 183) if own.read_bytes()[18] == 62 else ("x86_64", 62)
    command = ["run", "-q", "--no-peak", "--prefix", prefix, "--", "sh", "-c", 'cat "${LD_PRELOAD##*:}" > copied']
    chosen = {"env": {"OPSCOPE_RECORDER": own}}

    Path("processor").write_text("riscv64")
    assert "riscv64" in refusal(*command, **chosen)
    Path("processor").write_text(other)
    assert f"no recorder for {other}" in refusal(*command, **chosen)
    assert re.search(f"is for .*, but the other machine is {other}", refusal("run", "--recorder", own, *command[1:]))
    foreign = own.read_bytes()[:18] + bytes([code]) + own.read_bytes()[19:]
    Path(other).mkdir()
    Path(other, own.name).write_bytes(foreign)
    opscope(*command, **chosen)
    assert Path("copied").read_bytes() == foreign
