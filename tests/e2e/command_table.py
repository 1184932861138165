"""opscope's commands and options as `--help` lists them, and a quick command line that works for each command.

The tests of outputs and of option values give one option after another a value, so they cover a new option by
themselves. A new command needs a row in `LINES`.
"""

import contextlib
import functools
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pytest
from experiments import POCL
from stand_ins import device, diffusion, script, sd_log, wait_until, write_png

from scripts.hosts import compile_program
from support import BUILD, FIXTURES, environment, host, llama, opscope

MODEL = "model.gguf"
RAN = "ran"  # Every program of `LINES` makes this file as it starts.


@dataclass(frozen=True)
class Option:
    spellings: tuple
    value: str  # as the help names it, such as FILE; empty for a switch
    help: str

    @property
    def name(self):
        return next((word for word in self.spellings if word.startswith("--")), self.spellings[0])

    @property
    def choices(self):
        listed = re.search(r": ([a-z0-9-]+(?:, [a-z0-9-]+)+)$", self.help)
        return listed[1].split(", ") if listed else []


@functools.cache
def help_sections(*words):
    """The entries under each heading. One whose name is long has its help on the next line."""
    sections = {}
    for heading, body in re.findall(r"^(\S.*):\n((?:  .*\n)+)", opscope(*words, "--help").stdout, re.MULTILINE):
        for entry in re.sub(r"\n {3,}", "  ", body).splitlines() if heading != "Examples" else []:
            left, _, text = entry.strip().partition("  ")
            spellings, _, value = left.partition(" ")
            sections.setdefault(heading, []).append(Option(tuple(spellings.split(",")), value, text.strip()))
    return sections


def commands(*words):
    """Such as `report` and `flags check`. A first argument that has choices counts as a subcommand."""
    sections = help_sections(*words)
    if nested := sections.get("Commands", []) + sections.get("Subcommands", []):
        return [command for entry in nested for command in commands(*words, entry.name)]
    choices = sections["Positionals"][0].choices if "Positionals" in sections else []
    return [" ".join([*words, choice]) for choice in choices] or [" ".join(words)]


def options(command):
    entries = [entry for section in help_sections(*command.split()).values() for entry in section]
    return [entry for entry in entries if entry.name.startswith("-")]


def value_options(command):
    return [option for option in options(command) if option.value]


@dataclass(frozen=True)
class Line:
    """A command line that succeeds in the folder that `Bench` fills."""

    command: str
    arguments: tuple = ()
    settings: dict = field(default_factory=dict)  # by the options' long names; a switch has None
    program: tuple = ()
    inputs: tuple = ()  # the files that it reads, or that its program is given

    def given(self, name, value=None):
        return replace(self, settings={k: v for k, v in self.settings.items() if k != name} | {name: value})

    def words(self):
        settings = [word for pair in self.settings.items() for word in pair if word is not None]
        program = ["--", *self.program] if self.program else []
        return [*self.command.split(), *self.arguments, *settings, *program]

    def __str__(self):
        return " ".join(str(word) or "''" for word in self.words())


def reading(command, *files, **settings):
    return Line(command, files, {f"--{name.replace('_', '-')}": value for name, value in settings.items()}, (), files)


def running(command, program, settings, *inputs):
    return Line(command, (), settings, (program, "-m", MODEL), (MODEL, *inputs))


RUN = {"--no-peak": None, "--preset": "preset.toml", "--registry": "registry.toml", "--roof": "roofs.txt"}
GATE = {"--runs": 1, "--max": "sampling=9s"}
TUNE = {"--objective": "generate_image", "--try": "FAST=1", "--no-diff": None, "--preset": "preset.toml"}
REMOTE = {"--prefix": "./connect shell"}
# In place of the recorder, which takes far longer to copy.
SMALL_LIBRARY = BUILD / "libopscope-python.so"

# The first row of a command is its plain use. Later ones make options work that need another option.
LINES = {
    "run": running("run", "./ggml", RUN, "ggml", "preset.toml", "registry.toml", "roofs.txt"),
    "run --dump": running("run", "./ggml", {"--no-peak": None, "--dump": "*"}),
    "run --capture-kernels": running("run", "./opencl", {"--no-peak": None, "--capture-kernels": "*"}),
    "run --prefix": running("run", "./remote", {"--no-peak": None, "--recorder": SMALL_LIBRARY} | REMOTE),
    "attach": Line("attach", ("PID", "5ms")),
    "top": Line("top", ("PID", "5ms")),
    "report": reading("report", "a.opscope"),
    "diff": reading("diff", "a.opscope", "b.opscope"),
    "diff --run": Line("diff", (f"./ggml -m {MODEL}",) * 2, {"--run": 1}, inputs=(MODEL,)),
    "view": reading("view", "a.opscope", "b.opscope", no_open=None),
    "export": reading("export", "a.opscope", to="chrome"),
    "query": Line("query", ("a.opscope", "SELECT 1"), inputs=("a.opscope",)),
    "peak": reading("peak", cached=None),
    "bench": Line(
        "bench",
        ("a.opscope",),
        {"--build": "ggml-build", "--top": 1, "--runs": 2, "--seconds": "2ms"},
        inputs=("a.opscope",),
    ),
    "predict": Line("predict", ("a.opscope",), {"--build": "ggml-build", "--depth": 8}, inputs=("a.opscope",)),
    "doctor": running("doctor", "./ggml", {}),
    "flags list": reading("flags list"),
    "flags explain": Line("flags explain", ("GGML_CUDA_DISABLE_GRAPHS",)),
    "flags doc": reading("flags doc"),
    "flags check": reading("flags check", "preset.toml"),
    "flags migrate": reading("flags migrate", "old.sh"),
    "gate": replace(running("gate", "./timed", GATE, "timed", "preset.toml"), arguments=("preset",)),
    "gate LOG": reading("gate", "run1.log", "run2.log", max="sampling=9s"),
    "gate --prefix": running("gate", "./remote", GATE | REMOTE),
    "tune": running("tune", "./timed", TUNE, "timed", "preset.toml"),
    "tune --prefix": running("tune", "./remote", TUNE | REMOTE),
    "compare": reading("compare", "a.png", "b.png"),
    "replay": Line("replay", ("bundle",), {"--repeat": 1}, inputs=("bundle/manifest.json", "bundle/data/sum.bin")),
    "completions bash": reading("completions bash"),
    "completions zsh": reading("completions zsh"),
    "completions fish": reading("completions fish"),
    "man": reading("man"),
}


FIRST_LINES = {line.command: line for line in reversed(LINES.values())}


def files_under(folder="."):
    return {os.path.normpath(f"{parent}/{name}") for parent, _, names in os.walk(folder) for name in names}


class Bench:
    """Fills the current folder with what `LINES` needs, runs lines there, and tells what they did to it."""

    def __init__(self):
        self.process = None
        self.kept = {}
        Path(MODEL).write_bytes(b"GGUF\3\0\0\0" + bytes(range(256)))
        for name in "ab":
            shutil.copyfile(FIXTURES / "cpu-moe.opscope", f"{name}.opscope")
            write_png(f"{name}.png", np.full((8, 8, 3), ord(name), np.uint8))
        shutil.copytree(FIXTURES / "version-1.bundle", "bundle")
        Path("ggml-build").symlink_to(llama().libraries)
        Path("run1.log").write_text(sd_log(1))
        Path("run2.log").write_text(sd_log(1))
        Path("preset.toml").write_text('description = "Mine"\n')
        Path("registry.toml").write_text('[flags.MY_FUSE]\non = "set"\npurpose = "Fuses"\n')
        Path("old.sh").write_text("export GGML_OPENCL_MLDRIFT=1\n")
        for name in ("roofs.txt", os.environ["OPSCOPE_ROOFS"]):
            Path(name).write_text("CPU:memory=40\n")
        started = f": >> {Path(RAN).absolute()}"
        script("ggml", f"{started}; exec {' '.join(map(str, host('backend', graphs=2, ops=2)))}")
        script("opencl", f"{started}; exec {compile_program('opencl_variety', ('-ldl',))} source")
        diffusion(f"{started}; seconds=${{FAST:-10}}", "timed")
        device()
        # It writes every file on the device anew, so that each can be fetched.
        diffusion(f"{started}; seconds=${{FAST:-10}}; touch *", "device/remote")
        self.keep()

    def keep(self):
        """Takes the folder as it now is for the state to go back to."""
        self.kept = {name: (Path(name).read_bytes(), os.stat(name).st_mode) for name in files_under()}
        self.entries = set(os.listdir())

    def pid(self):
        if self.process is None:
            with tempfile.TemporaryFile() as log:
                command = map(str, host("endless", graphs=1, ops=2))
                self.process = subprocess.Popen(command, env=environment(), stdout=log)
                wait_until(lambda: os.fstat(log.fileno()).st_size)
        return self.process.pid

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def run(self, line, env=None, **options):
        words = line.words() if isinstance(line, Line) else line
        words = [self.pid() if word == "PID" else word for word in words]
        return opscope(*words, check=False, env=POCL | (env or {}), **options)

    def succeed(self, line, **options):
        done = self.run(line, **options)
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        return done

    def harmed(self):
        return [
            name
            for name, (content, mode) in self.kept.items()
            if not os.path.exists(name) or (Path(name).read_bytes(), os.stat(name).st_mode) != (content, mode)
        ]

    def new_files(self):
        return sorted(files_under() - set(self.kept) - {RAN})

    def restore(self):
        for name in set(os.listdir()) - self.entries:
            shutil.rmtree(name) if os.path.isdir(name) and not os.path.islink(name) else os.unlink(name)
        for name in self.new_files():
            os.unlink(name)
        for name in self.harmed():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(self.kept[name][0])
            os.chmod(name, self.kept[name][1])

    def faults_of_refusal(self, line, *said, unsaid=None, **options):
        """What keeps the line from being an error that says these words before anything runs or is written."""
        done = self.run(line, **options)
        faults = [f"changed {name}" for name in self.harmed()]
        if done.returncode <= 0:
            faults.append(f"status {done.returncode}")
        elif not all(word in done.stderr for word in said) or (unsaid and unsaid in done.stderr):
            faults.append(f"said {done.stderr[-160:]!r}")
        faults += ["ran the program"] * os.path.exists(RAN) + [f"left {name}" for name in self.new_files()[:2]]
        self.restore()
        return [f"{line}: {', '.join(faults)}"] if faults else []


@pytest.fixture(name="bench")
def bench_fixture():
    with contextlib.closing(Bench()) as made:
        yield made


def assert_none(faults):
    if faults:
        pytest.fail("\n".join([f"{len(faults)} faults:", *faults[:40]]), pytrace=False)
