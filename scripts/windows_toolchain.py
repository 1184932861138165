"""Sets up the compiler and the libraries for Windows on x86-64, and prints their folder, as scripts/toolchain.py does.

The compiler is Clang with MinGW-w64's headers and the UCRT, as Zig packs them. GCC's MinGW would emulate thread-local
variables with a call and an allocation, which the recorder's hooks cannot afford. Libraries with a C interface are
conda-forge's DLLs. Its C++ libraries have Microsoft's ABI, so those are compiled from Debian's sources.
"""

import importlib.util
import shlex
import shutil
import subprocess
from pathlib import Path

from scripts import downloads, toolchain

HEADER_ONLY = (*toolchain.HEADER_ONLY, "fmt")
LIBRARIES = ("icu 78.*", "libpng 1.6.*", "libsqlite", "pdcurses", "zlib")
# The name by which CMake looks for each import library, and the one that conda-forge gives it.
IMPORT_LIBRARIES = {"icuuc": "icuuc", "icui18n": "icuin", "png": "libpng16", "sqlite3": "sqlite3", "z": "zlib"}
IMPORT_LIBRARIES["ncursesw"] = "pdcurses"
DLLS = ("icuuc78", "icuin78", "libpng16", "pdcurses", "sqlite3", "zlib", "msvcp140", "vcruntime140", "vcruntime140_1")
# Of Debian 13: the path in the archive's pool, and the SHA-256.
SOURCES = {
    "googletest": (
        "g/googletest/googletest_1.16.0.orig.tar.gz",
        "2f54382b5d13d6cd0be2afc524f1e510d37f8ba78c2d439c5bea64ef37e30d01",
    ),
    "rapidcheck": (
        "r/rapidcheck/rapidcheck_0~1048-a5724ea.orig.tar.xz",
        "a56df6c2fc91ae1a49092666e8115e71801fc2976543b822a616561c8b49a4b7",
    ),
    "simdjson": (
        "s/simdjson/simdjson_3.12.3.orig.tar.gz",
        "d0af071f2f4187d8b26b556e83ef832b634bd5feb4e2f537b9dabbd334d4e334",
    ),
    "yaml-cpp": (
        "y/yaml-cpp/yaml-cpp_0.8.0+dfsg.orig.tar.xz",
        "32c85a5f36633a9005b20261b35fccb0d8ec69e9ef16c67de7d5d007944e3709",
    ),
}
# The targets that CMake's packages define, and their archives.
PACKAGES = {"GTest": {"GTest::gtest": "gtest", "GTest::gmock": "gmock"}, "rapidcheck": {"rapidcheck": "rapidcheck"}}


def zig_folder() -> Path:
    package = importlib.util.find_spec("ziglang")
    if package is None or package.origin is None:
        raise SystemExit("the compiler for Windows is missing; `scripts/setup.sh windows` installs it")
    return Path(package.origin).parent


def write_commands(tools: Path) -> str:
    """Returns what their paths begin with."""
    zig = shlex.quote(str(zig_folder() / "zig"))
    # Zig adds debug information and sanitizers unless it is told not to.
    options = "-target x86_64-windows-gnu -g0 -fno-sanitize=undefined"
    commands = {"gcc": f"cc {options}", "g++": f"c++ {options}", "ar": "ar", "ranlib": "ranlib"}
    for name, arguments in commands.items():
        command = tools / "bin" / f"mingw-{name}"
        command.write_text(f'#!/bin/sh\nexec {zig} {arguments} "$@"\n')
        command.chmod(0o755)
    return f"{tools}/bin/mingw-"


def add_dlls(tools_prefix: str, target: Path) -> None:
    for name, conda_name in IMPORT_LIBRARIES.items():
        shutil.copy(target / "Library" / "lib" / f"{conda_name}.lib", target / "lib" / f"lib{name}.a")
    shutil.copytree(target / "Library" / "include", target / "include", dirs_exist_ok=True)
    (target / "dlls").mkdir()
    for name in DLLS:
        shutil.copy(target / "Library" / "bin" / f"{name}.dll", target / "dlls")
    # As on Linux, ICU's 32 MB of tables are left out.
    source = target / "icu_data.c"
    source.write_text("__declspec(dllexport) const char icudt78_dat[64] = {0};\n")
    subprocess.run([f"{tools_prefix}gcc", "-shared", "-Os", "-s", source, "-o", "icudt78.dll"], cwd=target, check=True)
    shutil.move(target / "icudt78.dll", target / "dlls")


def add_cpp_libraries(tools_prefix: str, target: Path) -> None:
    source = {name: downloads.debian_source(*place) for name, place in SOURCES.items()}
    for headers in (
        *(source["googletest"] / part / "include" for part in ("googletest", "googlemock")),
        *(source[name] / "include" for name in ("rapidcheck", "yaml-cpp")),
    ):
        shutil.copytree(headers, target / "include", dirs_exist_ok=True)
    shutil.copy(source["simdjson"] / "singleheader" / "simdjson.h", target / "include")

    def compile_library(name: str, files: list[Path], *options: str) -> None:
        archive = target / "lib" / f"lib{name}.a"
        toolchain.compile_archive(tools_prefix, archive, files, f"-I{target}/include", *options, compiler="g++")

    compile_library("simdjson", [source["simdjson"] / "singleheader" / "simdjson.cpp"])
    yaml_files = sorted((source["yaml-cpp"] / "src").glob("*.cpp"))
    compile_library("yaml-cpp", yaml_files, "-DYAML_CPP_STATIC_DEFINE", "-include", "cstdint", "-O1")
    for name, part in (("gtest", "googletest"), ("gmock", "googlemock")):
        folder = source["googletest"] / part
        compile_library(name, [folder / "src" / f"{name}-all.cc"], f"-I{folder}", "-O0")
    compile_library("rapidcheck", sorted((source["rapidcheck"] / "src").rglob("*.cpp")), "-O0")
    for name in ("simdjson", "yaml-cpp"):
        toolchain.copy_licences([source[name] / "LICENSE"], target, name)


def write_cmake_packages(target: Path) -> None:
    texts = {"fmt": "add_library(fmt::fmt INTERFACE IMPORTED)\n"}
    texts["fmt"] += "target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)\n"
    for package, archives in PACKAGES.items():
        texts[package] = "".join(
            f"add_library({name} STATIC IMPORTED)\n"
            f"set_target_properties({name} PROPERTIES IMPORTED_LOCATION [[{target}/lib/lib{archive}.a]])\n"
            for name, archive in archives.items()
        )
    for package, text in texts.items():
        folder = target / "lib" / "cmake" / package
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (folder / f"{package}Config.cmake").write_text(text)


def set_up(tools: Path, target: Path) -> None:
    downloads.install_conda(downloads.solve_conda(("esbuild", "glslang")), tools)
    tools_prefix = write_commands(tools)
    headers = [record for record in downloads.solve_conda(HEADER_ONLY) if record.name.normalized in HEADER_ONLY]
    downloads.install_conda([*headers, *downloads.solve_conda(LIBRARIES, "win-64", {"__win": "10"})], target)
    toolchain.add_dagre(target)
    toolchain.add_zstd(tools_prefix, target)
    toolchain.add_capstone(tools_prefix, target, "x86_64")
    add_dlls(tools_prefix, target)
    add_cpp_libraries(tools_prefix, target)
    write_cmake_packages(target)
    toolchain.collect_conda_licences(target)
    toolchain.copy_licences([zig_folder() / "lib" / "libcxx" / "LICENSE.TXT"], target, "libc++")
    toolchain.copy_licences([zig_folder() / "lib" / "libc" / "mingw" / "COPYING"], target, "mingw-w64")


def windows_toolchain() -> Path:
    return toolchain.cached_toolchain("windows", set_up, Path(__file__))


if __name__ == "__main__":
    print(windows_toolchain())
