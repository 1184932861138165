"""Compiles the small programs in tests/hosts against a given build of llama.cpp."""

import hashlib
import subprocess
from dataclasses import dataclass
from pathlib import Path

from scripts import assets, downloads

SOURCES = assets.REPOSITORY / "tests" / "hosts"


@dataclass(frozen=True)
class LlamaBuild:
    includes: tuple[Path, ...]
    libraries: Path
    programs: Path

    @staticmethod
    def at(directory: Path) -> "LlamaBuild":
        """`directory` is an installed prefix, or a CMake build folder of llama.cpp."""
        cache = directory / "CMakeCache.txt"
        if not cache.exists():
            return LlamaBuild((directory / "include",), directory / "lib", directory / "bin")
        entry = next(line for line in cache.read_text().splitlines() if line.startswith("CMAKE_HOME_DIRECTORY"))
        source = Path(entry.split("=", 1)[1])
        return LlamaBuild((source / "include", source / "ggml" / "include"), directory / "bin", directory / "bin")


def _compile(name: str, flags: list[str], output_name: str, compiler: str = "cc") -> Path:
    source = SOURCES / f"{name}.{'cpp' if compiler == 'c++' else 'c'}"
    command = [compiler, "-O2", "-Wall", "-Wextra", "-Werror", "-Wno-deprecated-declarations", str(source), *flags]
    text = b"".join(path.read_bytes() for path in (source, *sorted(SOURCES.glob("*.h"))))
    key = hashlib.sha256(text + " ".join(command).encode()).hexdigest()[:12]
    output = downloads.cache_directory() / "hosts" / key / output_name
    if not output.exists():
        output.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([*command, "-o", str(output)], check=True)
    return output


def linking_to(build: LlamaBuild, with_llama: bool) -> list[str]:
    flags = [f"-isystem{include}" for include in build.includes]
    flags += [f"-L{build.libraries}", f"-Wl,-rpath,{build.libraries.resolve()}", "-Wl,--allow-shlib-undefined"]
    return [*flags, "-pthread", "-ldl", "-lggml", "-lggml-base", "-lggml-cpu", *(["-lllama"] if with_llama else [])]


def compile_host(name: str, build: LlamaBuild, extra_flags: tuple[str, ...] = ()) -> Path:
    return _compile(name, [*linking_to(build, with_llama="llama" in name), *extra_flags], name)


def compile_library(name: str, flags: tuple[str, ...] = ()) -> Path:
    return _compile(name, ["-shared", "-fPIC", "-ldl", *flags], f"lib{name}.so")


def compile_program(name: str, flags: tuple[str, ...] = (), compiler: str = "cc") -> Path:
    return _compile(name, list(flags), name, compiler)
