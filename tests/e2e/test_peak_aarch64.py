"""The loops that measure an Arm processor's arithmetic roofs, under emulation."""

import re
import shutil

import pytest

from scripts import assets
from scripts.hosts import SOURCES
from support import execute

pytestmark = pytest.mark.skipif(
    not (shutil.which("aarch64-linux-gnu-g++") and shutil.which("qemu-aarch64")), reason="needs `make test-aarch64`"
)
CHAINS = 12


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    output = tmp_path_factory.mktemp("aarch64") / "loops"
    source = assets.REPOSITORY / "src"
    flags = ["-std=c++20", "-O2", "-static", "-Wall", "-Wextra", "-Werror", f"-I{source}", "-o", output]
    sources = [source / name for name in ("device/cpu_kernels.cpp", "os/linux/machine.cpp", "base/whole_file.cpp")]
    execute(["aarch64-linux-gnu-g++", *flags, SOURCES / "arithmetic_loops.cpp", *sources])
    return output


@pytest.mark.parametrize(
    ("chip", "multiply_adds"),
    [
        ("cortex-a53", {"f32": 4, "f16": 4, "int8": 8}),
        ("cortex-a76", {"f32": 4, "f16": 8, "int8": 16}),
        ("max", {"f32": 4, "f16": 8, "int8": 2 * 8 * 2}),
    ],
)
def test_each_chip_runs_the_widest_instructions_that_it_has(program, chip, multiply_adds):
    widest = {}
    for line in execute(["qemu-aarch64", "-cpu", chip, program]).stdout.splitlines():
        kind, operations = line.split()
        widest[kind] = max(widest.get(kind, 0), int(operations) / (2 * CHAINS))
    assert widest == multiply_adds


@pytest.mark.parametrize(
    "instruction",
    [r"fmla\sv(\d+).8h, v28.8h, v28.8h", *(rf"{op}\sv(\d+).4s, v28.16b, v28.16b" for op in ("sdot", "smmla"))],
)
def test_encoded_instructions_are_those_meant_and_independent(program, instruction):
    listing = execute(["aarch64-linux-gnu-objdump", "-D", "-j", ".text", program]).stdout
    assert len(set(re.findall(instruction, listing))) == CHAINS
