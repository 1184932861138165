"""What the tests of secrets share: programs under any name, and every output of opscope as searchable text."""

import base64
import functools
import gzip
import re
import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from stand_ins import diffusion, write_png

from support import BUILD, MAGIC, driver, execute, opscope, split_chunks

MODEL = "tiny.gguf"


def stand_in(program, prelude=""):
    """The first words of a command that decodes one token, whatever follows them.

    It is a script, which states its time as `FAST` seconds or 10, and writes its arguments to `../received`. It starts
    a real host under the same name and with the same arguments. That host takes its first argument for the model, so a
    subcommand is a link to one.
    """
    name, *subcommand = program.split()
    host, model = driver()
    first = subcommand[0] if subcommand else MODEL
    for link, target in [(Path("../real", name), host), (Path(first), model)]:
        link.parent.mkdir(exist_ok=True)
        if not link.exists():
            link.symlink_to(target)
    write_png("../image.png", np.zeros((8, 8, 3), np.uint8))
    body = f"""{prelude}
printf '%s\\0' "$@" > ../received
cp ../image.png output.png
echo 'd 1' | ../real/{name} {"" if subcommand else MODEL} "$@" > /dev/null || exit
seconds=${{FAST:-10}}"""
    diffusion(body, f"../bin/{name}")
    return [f"../bin/{name}", *subcommand]


def received():
    return Path("../received").read_text().split("\0")[:-1]


def unpacked(path):
    """A file's bytes as Latin-1, with all that is compressed in it unpacked."""
    data = Path(path).read_bytes()
    if data.startswith(MAGIC):
        data = execute(["zstd", "-d"], stdin=b"".join(chunk[16:] for chunk in split_chunks(data))).stdout
    elif data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    elif str(path).endswith(".html"):
        parts = re.split(rb'<script type="application/octet-stream"[^>]*>([^<]*)</script>', data)
        assert len(parts) > 1, "the page's data is stored in a new way"
        data = b"\n".join(zlib.decompress(base64.b64decode(it)) if i % 2 else it for i, it in enumerate(parts))
    return data.decode("latin-1")


@functools.cache
def choices(command, option):
    """From the help, so that a new format is searched too."""
    text = re.sub(r"\n {3,}", " ", opscope(command, "--help").stdout)
    return re.search(rf"^ +{option} .*: ([\w, -]+)$", text, re.MULTILINE)[1].split(", ")


class Outputs:
    """Runs opscope in the current folder, and keeps what it prints."""

    def __init__(self):
        self.printed = {}

    def opscope(self, *arguments, **options):
        done = opscope(*arguments, **options)
        name = " ".join(map(str, arguments)).split(" -- ")[0]
        self.printed[f"the output of `{name[:60]}` ({len(self.printed)})"] = done.stdout + done.stderr
        return done

    def record(self, command, capture="run.opscope", *flags, **options):
        return self.opscope("run", "--no-peak", "-o", capture, *flags, "--", *command, **options)

    def preload(self, command, capture, env):
        recorder = {"LD_PRELOAD": BUILD / "libopscope.so", "OPSCOPE_OUTPUT": Path(capture).absolute()}
        self.printed["the preloaded recorder's stderr"] = execute(command, env=env | recorder).stderr

    def reports(self, source, every_format=True):
        """Without `every_format`, a format may refuse the source, as `dot` does one that has no graph."""
        for form in choices("report", "--format"):
            self.opscope("report", source, "--format", form, *["--all"] * (form != "dot"), check=every_format)

    def diffs(self, a, b):
        for form in choices("diff", "--format"):
            self.opscope("diff", a, b, "--format", form)

    def shared(self, source, other=None, every_format=True):
        """Makes the pages and the exports, and returns them as `texts` does."""
        Path("shared").mkdir()
        self.opscope("view", source, "--no-open", "-o", "shared/view.html")
        self.opscope("report", source, "--html-viewer", "shared/report.html")
        if other:
            self.opscope("view", source, other, "--no-open", "-o", "shared/diff.html")
        for form in choices("export", "--to"):
            self.opscope("export", source, "--to", form, "-o", f"shared/{form}", check=every_format)
        return files("shared")

    def texts(self):
        return self.printed | files(".")


def files(folder):
    """All but a preset's private side file, whose purpose is to hold secrets."""
    paths = [path for path in sorted(Path(folder).rglob("*")) if path.is_file() and not path.is_symlink()]
    return {str(path): unpacked(path) for path in paths if not path.name.endswith(".private.toml")}


def holding(outputs, *secrets):
    return [f"{secret} is in {name}" for secret in secrets for name, text in outputs.items() if secret in text]


def assert_no_leaks(leaks):
    if leaks:
        pytest.fail("\n".join([f"{len(leaks)} leaks:", *(line[:300] for line in leaks[:30])]), pytrace=False)


def as_input(fixture, name):
    """Copies it outside of the folder that is searched, and returns its whole path."""
    path = Path("..", name).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(fixture, path)


@pytest.fixture(name="outputs")
def outputs_fixture(tmp_path, monkeypatch):
    """Works in a folder of its own, so that programs and inputs can lie beside it without being searched."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return Outputs()
