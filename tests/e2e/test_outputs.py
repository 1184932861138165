"""What every output does with the place that it is given."""

import os
import select
import stat
import tty
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
from command_table import LINES, RAN, Line, assert_none, bench_fixture, options  # noqa: F401

from support import OPSCOPE, execute


@dataclass(frozen=True)
class Output:
    line: Line
    option: str
    kind: str  # Outputs of one kind replace each other.
    suffix: str = ""

    @property
    def path(self):
        return "out" + self.suffix

    def to(self, path=None):
        return self.line.given(self.option, path or self.path)


EXPORT_FORMATS = next(option for option in options("export") if option.name == "--to").choices
OUTPUTS = {f"export-{to}": Output(LINES["export"].given("--to", to), "--output", to) for to in EXPORT_FORMATS} | {
    "run": Output(LINES["run"], "--output", "capture", ".opscope"),
    "run-profile-json": Output(LINES["run"], "--profile-output", "ggml-json", ".json"),
    "run-profile-text": Output(LINES["run"], "--profile-output", "ggml-text", ".txt"),
    "run-page": Output(LINES["run"], "--html-viewer", "page", ".html"),
    "attach": Output(LINES["attach"], "--output", "capture", ".opscope"),
    "attach-page": Output(LINES["attach"], "--html-viewer", "page", ".html"),
    "report-page": Output(LINES["report"], "--html-viewer", "page", ".html"),
    "report-chrome": Output(LINES["report"], "--chrome-trace", "chrome", ".json"),
    "report-ops": Output(LINES["report"], "--export-ops", "ops", ".txt"),
    "view": Output(LINES["view"], "--output", "page", ".html"),
    "gate-json": Output(LINES["gate"], "--json", "verdict", ".json"),
    "gate-junit": Output(LINES["gate"], "--junit", "junit", ".xml"),
    "tune": Output(LINES["tune"], "--output", "preset", ".toml"),
    "compare": Output(LINES["compare"], "--output", "difference", ".png"),
    "replay-npy": Output(LINES["replay"], "--output", "memory", ".npy"),
    "replay-tensor": Output(LINES["replay"], "--output", "memory", ".tensor"),
    "replay-raw": Output(LINES["replay"], "--output", "memory", ".bin"),
}
MINE = b"mine, and not opscope's\n"


def each_output(wanted=lambda output: True):
    chosen = {name: output for name, output in OUTPUTS.items() if wanted(output)}
    return pytest.mark.parametrize("output", chosen.values(), ids=chosen)


def write_anew(bench, output, line=None):
    """Writes over what is at the output's path, whose time tells that it happened."""
    os.utime(output.path, (1, 1))
    bench.succeed(line or output.to())
    assert os.stat(output.path).st_mtime > 1 and Path(output.path).read_bytes() not in (b"", MINE)


def litter(bench, *expected):
    """A run's capture has a default name when another of its outputs is under test."""
    return [name for name in bench.new_files() if name not in expected and not name.endswith(".opscope")]


@each_output()
def test_it_replaces_an_empty_file_and_then_its_own_and_keeps_the_mode(bench, output):
    Path(output.path).touch()
    for mode in (0o640, 0o604):
        os.chmod(output.path, mode)
        write_anew(bench, output)
        assert stat.S_IMODE(os.stat(output.path).st_mode) == mode
    assert not litter(bench, output.path)


@each_output()
def test_it_replaces_a_foreign_file_only_by_force(bench, output):
    Path(output.path).write_bytes(MINE)
    bench.keep()
    assert_none(bench.faults_of_refusal(output.to(), output.path, "--force"))
    write_anew(bench, output, output.to().given("--force"))
    assert not litter(bench)


def test_it_replaces_another_commands_output_only_if_that_is_of_its_kind(bench):
    for name, output in OUTPUTS.items():
        bench.succeed(output.to(name + output.suffix))
    one_of_each_kind = {output.kind: name + output.suffix for name, output in OUTPUTS.items()}
    faults = []
    for output in OUTPUTS.values():
        for kind, made in one_of_each_kind.items():
            # A file's name must not matter, so each gets the extension that the output would have.
            path = f"a-{kind}{output.suffix}"
            os.rename(made, path)
            Path(RAN).unlink(missing_ok=True)
            if kind != output.kind:
                bench.keep()
                faults += bench.faults_of_refusal(output.to(path), path, "--force")
            elif (done := bench.run(output.to(path))).returncode != 0:
                faults.append(f"{output.to(path)}: {done.stderr}")
            os.rename(path, made)
    assert_none(faults)


@each_output()
def test_a_link_stays_a_link(bench, output):
    Path("elsewhere").mkdir()
    Path("elsewhere", output.path).touch()
    Path(output.path).symlink_to(f"elsewhere/{output.path}")
    for _ in range(2):
        write_anew(bench, output)
        assert Path(output.path).is_symlink()
    assert not litter(bench, output.path, f"elsewhere/{output.path}")


@each_output(lambda output: output.line.inputs)
def test_an_input_is_known_through_a_link(bench, output):
    source = output.line.inputs[0]
    os.symlink(source, "soft" + output.suffix)
    os.link(source, "hard" + output.suffix)
    bench.keep()
    faults = []
    for path in ("soft" + output.suffix, "hard" + output.suffix, f"device/../{source}", os.path.abspath(source)):
        for line in (output.to(path), output.to(path).given("--force")):
            faults += bench.faults_of_refusal(line, unsaid="--force")
    assert_none(faults)


@each_output()
def test_a_place_that_cannot_be_written_is_refused_before_any_work(bench, output):
    places = (f"missing/{output.path}", f"a.png/{output.path}", "device")
    assert_none([fault for path in places for fault in bench.faults_of_refusal(output.to(path), path)])


# A capture is written in place, and a program that runs would meet the limit before its output does.
@each_output(lambda output: output.line.command in ("export", "report", "view", "compare"))
def test_a_write_that_fails_keeps_the_old_file_and_leaves_nothing(bench, output):
    bench.succeed(output.to())
    bench.keep()
    half = os.path.getsize(output.path) // 2
    done = execute(["prlimit", f"--fsize={half}", OPSCOPE, *output.to().words()], check=False)
    assert (bench.harmed(), bench.new_files()) == ([], [])
    assert done.returncode > 0 and output.path in done.stderr


def written_through(reader, bench, line):
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(bench.succeed, line)
        data = b""
        while (was_running := not running.done()) or select.select([reader], [], [], 0.1)[0]:
            if not was_running or select.select([reader], [], [], 0.02)[0]:
                data += os.read(reader, 1 << 16)
        running.result()
    return data


@each_output(lambda output: output.kind != "capture")
def test_a_pipe_and_a_device_are_written_in_place(bench, output):
    os.mkfifo("pipe" + output.suffix)
    pipe = os.open("pipe" + output.suffix, os.O_RDWR)
    terminal, device = os.openpty()
    tty.setraw(device)
    os.symlink(os.ttyname(device), "terminal" + output.suffix)
    try:
        piped = written_through(pipe, bench, output.to("pipe" + output.suffix))
        shown = written_through(terminal, bench, output.to("terminal" + output.suffix))
    finally:
        for descriptor in (pipe, terminal, device):
            os.close(descriptor)
    bench.succeed(output.to())
    assert piped[:8] == shown[:8] == Path(output.path).read_bytes()[:8]
    assert Path("pipe" + output.suffix).is_fifo() and Path("terminal" + output.suffix).is_symlink()


# These choose their form by the file's extension, which `-` has not.
@each_output(lambda output: output.option != "--profile-output" and output.suffix not in (".npy", ".tensor"))
def test_a_dash_is_standard_output_and_never_a_file(bench, output):
    bench.succeed(output.to())
    done = bench.run(output.to("-"), stdin=b"")
    assert not Path("-").exists()
    # Standard output is taken where a program or a report writes to it.
    if done.returncode == 0 or output.line.command in ("export", "view"):
        assert Path(output.path).read_bytes()[:8] in done.stdout


@pytest.mark.parametrize(
    ("name", "start"), [("part-2", b"GGUF"), ("ggml-base.bin", b"lmgg"), ("a.safetensors", b"\x08")]
)
def test_force_replaces_no_model_even_if_the_command_does_not_name_it(name, start):
    Path(name).write_bytes(start + bytes(64))
    done = execute([OPSCOPE, "run", "--force", "-o", name, "--", "true"], check=False)
    assert done.returncode == 2 and f"the model {name}" in done.stderr
    assert Path(name).read_bytes() == start + bytes(64)
