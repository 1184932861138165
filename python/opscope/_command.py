"""Finds and runs the command that was installed with this package."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Union

PathLike = Union[str, "os.PathLike[str]"]


class Error(Exception):
    """What opscope refused or could not do. The message names the cause."""


def command() -> Path:
    """An installer puts `bin` in a folder above this package, whichever of its schemes it follows.

    The wheel for Windows has the command inside the package.
    """
    if chosen := os.environ.get("OPSCOPE_COMMAND"):
        return Path(chosen).absolute()
    if (on_windows := Path(__file__).absolute().parent / "windows" / "bin" / "opscope.exe").is_file():
        return on_windows
    for folder in Path(__file__).absolute().parents:
        if (folder / "bin" / "opscope").is_file() and (folder / "lib" / "opscope").is_dir():
            return folder / "bin" / "opscope"
    raise Error("cannot find the command bin/opscope; install the wheel again, or set OPSCOPE_COMMAND to its path")


def library(name: str) -> Path:
    """Beside the command in a build folder, and under lib/opscope once installed."""
    folder = command().resolve().parent
    return folder / name if (folder / name).exists() else folder.parent / "lib" / "opscope" / name


def as_options(values: Mapping[str, object]) -> list[str]:
    """{"by": "layer", "all": True, "phase": ["a", "b"]} becomes --by=layer --all --phase=a --phase=b."""
    words = []
    for name, value in values.items():
        option = "--" + name.replace("_", "-")
        for item in value if isinstance(value, (list, tuple)) else [value]:
            if item is not None and item is not False:
                words.append(option if item is True else f"{option}={item}")
    return words


def message_in(stderr: bytes, status: int) -> str:
    return stderr.decode(errors="replace").strip().removeprefix("opscope: ") or f"opscope ended with status {status}"


def run(arguments: Sequence[PathLike], good_statuses: Sequence[int] = (0,)) -> subprocess.CompletedProcess[bytes]:
    # Some sections of a report save pictures beside the file, which reading a table must not do.
    variables = os.environ | {"OPSCOPE_NO_SIDE_FILES": "1"}
    done = subprocess.run(
        [command(), *arguments], stdin=subprocess.DEVNULL, capture_output=True, env=variables, check=False
    )
    if done.returncode not in good_statuses:
        raise Error(message_in(done.stderr, done.returncode))
    return done
