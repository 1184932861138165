"""Programs and devices for the tests of flags, gate and tune. They state their times, so no clock decides a test."""

import json
import os
import struct
import subprocess
import time
import zlib
from pathlib import Path

import numpy as np
import pytest

from support import OPSCOPE, environment, opscope

HOSTILE = ["two words", "it's", 'say "hi"', "$(touch injected)", "`touch injected`", "a\\b", "*", "a\nb", "", "$HOME;é"]
# Prints its arguments, and the variables V0 to V9, each with a NUL after it.
ECHO = 'printf "%s\\0" "$@" ' + " ".join(f'"${{V{i}-missing}}"' for i in range(10))
STARTED = "[INFO ] stable-diffusion.cpp:3100 - generating image: 1/1 - seed 42\n"


def sd_log(seconds):
    return (
        "[INFO ] model.cpp:1629 - loading tensors completed, taking 500.00s\n"
        + STARTED
        + "[INFO ] stable-diffusion.cpp:3200 - sampling completed, taking 0.50s\n"
        + "[INFO ] stable-diffusion.cpp:3300 - decode_first_stage completed, taking 0.25s\n"
        + f"[INFO ] stable-diffusion.cpp:3600 - generate_image completed in {seconds}s\n"
    )


def script(name, body):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def diffusion(body, name="program"):
    """`body` sets `seconds`."""
    return script(name, f"{body}\ncat <<END\n{sd_log('${seconds}')}END")


def device(joins_arguments=True):
    """Like ssh or adb shell: another folder, none of our variables, and processes that outlive the connection."""
    Path("device").mkdir(exist_ok=True)
    start = 'sh -c "$*"' if joins_arguments else '"$@"'
    return (
        script(
            "connect",
            f'shift; echo Welcome; cd {Path("device").absolute()} && exec env -i PATH="$PATH" setsid -w {start}',
        ).as_posix()
        + " shell"
    )


def shared_file(name):
    if "OPSCOPE_SHARED" not in os.environ:
        pytest.skip("OPSCOPE_SHARED does not name the folder of other people's samples")
    return Path(os.environ["OPSCOPE_SHARED"]) / name


def as_json(command, *arguments, status=0, **options):
    done = opscope(command, "--format", "json", *arguments, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def refusal(*arguments, **options):
    done = opscope(*arguments, check=False, **options)
    assert done.returncode == 2, done.stdout + done.stderr
    return done.stderr


def start(*arguments):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([OPSCOPE, *map(str, arguments)], env=environment(), start_new_session=True, **streams)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(word):
    def command_of(process):
        try:
            return (process / "cmdline").read_bytes().split(b"\0")
        except OSError:
            return []

    return any(command_of(process)[:2] == [b"sleep", word.encode()] for process in Path("/proc").glob("[0-9]*"))


def write_png(path, pixels):
    """Grey, RGB or RGBA, of 8 or 16 bits, by the PNG specification."""
    pixels = np.atleast_3d(pixels)
    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, {1: 0, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(pixels.dtype.newbyteorder(">")).tobytes() for row in pixels)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    body = b"".join(struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    Path(path).write_bytes(b"\x89PNG\r\n\x1a\n" + body)
