"""The tarballs that `make dist` has built, on other C libraries and on the other processor."""

import json
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from stand_ins import script
from test_static import COUNTS, GRAPHS

from scripts import downloads, package, sources, toolchain
from scripts.hosts import SOURCES
from support import execute, op_counts

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the compilers here run on x86-64")


def unpack(machine, folder):
    shutil.unpack_archive(next(package.DIST.glob(f"opscope-*-linux-{machine}.tar.gz")), "unpacked")
    return next(Path("unpacked").iterdir()).rename(folder)


def compiler_of(machine):
    return f"{toolchain.toolchain(machine)}/tools/bin/{machine}-conda-linux-gnu-"


def sysroot_of(machine):
    return toolchain.toolchain(machine) / "tools" / f"{machine}-conda-linux-gnu" / "sysroot"


def ggml_program(name, machine, c_compiler, cxx_compiler, *link_options):
    """tests/hosts/ggml_layers.c, with a ggml that these compilers have built."""
    options = [f"-DCMAKE_C_COMPILER={c_compiler}", f"-DCMAKE_CXX_COMPILER={cxx_compiler}", "-DCMAKE_SYSTEM_NAME=Linux"]
    options += [f"-DCMAKE_SYSTEM_PROCESSOR={machine}", "-DGGML_NATIVE=OFF", "-DGGML_OPENMP=OFF"]
    include, *archives = sources.static_ggml_flags(sources.static_build("ggml", name, *options))[:4]
    subprocess.run([c_compiler, "-O2", "-c", include, SOURCES / "ggml_layers.c"], check=True)
    subprocess.run([cxx_compiler, "ggml_layers.o", *archives, "-pthread", "-ldl", *link_options, "-o", "layers"], check=True)
    return ["./layers", "CPU", GRAPHS]


def old_glibc_program(machine):
    gnu = compiler_of(machine)
    return ggml_program(f"{machine}-2.17", machine, gnu + "gcc", gnu + "g++", "-static-libstdc++", "-static-libgcc")


def assert_records(opscope, program):
    alone = execute(program).stdout
    assert execute([*opscope, "run", "-q", "-o", "run.opscope", "--", *program]).stdout == alone != ""
    result = json.loads(execute([*opscope, "report", "run.opscope", "--format", "json"]).stdout)
    assert op_counts(result) == COUNTS and result["summary"]["complete"]


def test_in_a_root_that_has_only_glibc_2_17():
    unpack("x86_64", "opscope")
    root = ["bwrap", "--ro-bind", sysroot_of("x86_64") / "lib64", "/lib64", "--proc", "/proc", "--dev", "/dev"]
    root += ["--bind", Path.cwd(), "/work", "--chdir", "/work", "--tmpfs", "/tmp"]
    assert "version 2.17" in execute([*root, "/lib64/libc.so.6"]).stdout
    assert_records([*root, "opscope/bin/opscope"], old_glibc_program("x86_64"))
    assert "GB/s" in execute([*root, "opscope/bin/opscope", "peak"]).stdout


def test_a_musl_build():
    unpack("x86_64", "opscope")
    zig = f'exec {sys.executable} -m ziglang %s -target x86_64-linux-musl "$@"'
    compilers = [script(downloads.cache_directory() / f"musl-{name}", zig % name) for name in ("cc", "c++")]
    program = ggml_program("musl", "x86_64", *compilers, "-dynamic", "-rdynamic")
    assert "ld-musl" in execute(["file", program[0]]).stdout
    assert_records(["opscope/bin/opscope"], program)


def test_the_aarch64_tarball_under_qemu():
    unpack("aarch64", "opscope")
    qemu = ["qemu-aarch64-static", "-L", sysroot_of("aarch64")]
    assert_records([*qemu, "opscope/bin/opscope"], [*qemu, *old_glibc_program("aarch64")])


def test_the_x86_tarball_records_on_aarch64_through_a_prefix():
    unpack("x86_64", "opscope")
    script("tools/uname", "case $1 in -m) echo aarch64 ;; *) echo Linux ;; esac")
    prefix = f"env PATH={Path('tools').absolute()}:/usr/bin:/bin"
    program = ["qemu-aarch64-static", "-L", sysroot_of("aarch64"), *old_glibc_program("aarch64")]
    execute(["opscope/bin/opscope", "run", "-q", "--no-peak", "-o", "run.opscope", "--prefix", prefix, "--", *program])
    result = json.loads(execute(["opscope/bin/opscope", "report", "run.opscope", "--format", "json"]).stdout)
    assert op_counts(result) == COUNTS
