"""Runs opscope.exe as tests/e2e/support.py runs the command for Linux."""

import contextlib
import json
import subprocess
import time

import support
from scripts import assets, wine

OPSCOPE = wine.BUILD / "opscope.exe"


def windows(command, env=None, timeout=40, **options):
    return support.execute(["wine", *command], env=wine.variables() | (env or {}), timeout=timeout, **options)


def opscope(*arguments, **options):
    return windows([OPSCOPE, *arguments], **options)


def record(command, capture="run.opscope", *flags, **options):
    return opscope("run", "-q", "-o", capture, *flags, "--", *command, **options)


def report(capture="run.opscope", *flags):
    return json.loads(opscope("report", capture, "--format", "json", *flags).stdout)


@contextlib.contextmanager
def started(command, **options):
    words = ["wine", *map(str, command)]
    with subprocess.Popen(words, env=support.environment(**wine.variables()), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def model(name="tiny"):
    return wine.windows_path(assets.synthetic_model(name))


def tool(name):
    return wine.windows_path(wine.clang_build() / f"{name}.exe")


def small_host(*flags):
    return wine.windows_path(wine.compile_for_windows("windows/small_host.c", "small_host.exe", "-municode", *flags))


def kill(image_name):
    windows(["taskkill", "/f", "/im", image_name])


def wait_until(is_so):
    deadline = time.monotonic() + 20
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)
