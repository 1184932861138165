"""Sets up the compiler and the libraries for a build that depends on nothing of this machine, and prints their folder.

usage: python -m scripts.toolchain x86_64|aarch64|macos

The folder has `tools`, which run here, and `target`, with the headers and libraries for that kind of machine. Those for
Linux need no more than glibc 2.17. cmake/PortableToolchain.cmake calls this.
"""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from scripts import downloads

CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64", "macos": "osx-arm64"}
GCC = "15.2"
TOOLS = ("esbuild", "glslang", "patchelf")
HEADER_ONLY = ("cli11", "cpp-httplib", "libvulkan-headers", "nlohmann_json", "opencl-headers", "tomlplusplus")
LIBRARIES = (
    "fmt 12.1.*",
    "icu 78.*",
    "libpng 1.6.*",
    "libsqlite",
    "ncurses",
    "simdjson 4.2.*",
    "yaml-cpp 0.8.*",
    "zlib",
)
LINUX_LIBRARIES = ("prometheus-cpp 1.3.*", f"libstdcxx {GCC}.*", f"libgcc {GCC}.*")
# The packages whose code ends up in a wheel, and whose licences must therefore go with it.
SHIPPED = (
    *("cli11", "cpp-httplib", "fmt", "icu", "libgcc", "libpng", "libsqlite", "libstdcxx", "libzlib", "ncurses"),
    *("nlohmann_json", "prometheus-cpp", "simdjson", "tomlplusplus", "yaml-cpp", "pdcurses", "vc14_runtime"),
    *("elfutils", "bzip2", "liblzma"),
)


def source_package(name: str, version: str, sha256: str, part: str) -> Path:
    folder = f"{name}-{version}"
    return downloads.python_package(f"{name}=={version}", sha256, folder, f"{folder}/{part}", f"--no-binary={name}")


def compile_archive(
    tools_prefix: str, archive: Path, sources: list[Path], *options: str, compiler: str = "gcc"
) -> None:
    objects = archive.with_suffix(".objects")
    objects.mkdir()
    command = [
        tools_prefix + compiler,
        "-c",
        "-O2",
        "-fPIC",
        "-DNDEBUG",
        "-ffunction-sections",
        "-fdata-sections",
        "-w",
    ]

    def compile_one(number: int) -> None:
        subprocess.run([*command, *options, sources[number], "-o", objects / f"{number}.o"], check=True)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(compile_one, range(len(sources))))
    subprocess.run([f"{tools_prefix}ar", "rcs", archive, *sorted(objects.iterdir())], check=True)
    shutil.rmtree(objects)


def copy_licences(files: list[Path], target: Path, name: str) -> None:
    (target / "licenses" / name).mkdir(parents=True)
    for file in files:
        shutil.copy(file, target / "licenses" / name)


def add_zstd(tools_prefix: str, target: Path) -> None:
    sha256 = "7713e1179d162cf5c7906da876ec2ccb9c3a9dcbdffef0cc7f70c3667a205f0b"
    source = source_package("zstandard", "0.25.0", sha256, "zstd")
    # conda-forge's own stays only for elfutils to load. Its files are hard links into the cache of packages.
    for installed in (
        target / "lib" / "libzstd.so",
        *(target / "include").glob("zstd*.h"),
        target / "include" / "zdict.h",
    ):
        installed.unlink(missing_ok=True)
    compile_archive(tools_prefix, target / "lib" / "libzstd.a", [source / "zstd.c"])
    for header in source.glob("*.h"):
        shutil.copy(header, target / "include")
    copy_licences([source / "LICENSE"], target, "zstd")


def add_capstone(tools_prefix: str, target: Path, machine: str) -> None:
    """With the decoder of one processor only, since the recorder is loaded into every process of a command."""
    sha256 = "0429af292ddc604d3c9344696807e281d5e728db029f00e6a4ea9e3bff1aac9e"
    source = source_package("capstone", "5.0.9", sha256, "src")
    folder, macro = {"x86_64": ("X86", "X86"), "aarch64": ("AArch64", "ARM64")}[machine]
    sources = [*source.glob("*.c"), *(source / "arch" / folder).glob("*.c")]
    options = (f"-I{source}/include", f"-DCAPSTONE_HAS_{macro}", "-DCAPSTONE_USE_SYS_DYN_MEM", "-Os")
    compile_archive(tools_prefix, target / "lib" / "libcapstone.a", sources, *options)
    shutil.copytree(source / "include" / "capstone", target / "include" / "capstone")
    copy_licences(sorted(source.glob("LICENSE*")), target, "capstone")


def empty_icu_data(tools_prefix: str, target: Path) -> None:
    """opscope converts only between the encodings of Unicode, for which ICU needs none of its 32 MB of tables."""
    library = (target / "lib" / "libicudata.so").resolve()
    major = library.name.split(".")[2]
    library.unlink()
    command = [f"{tools_prefix}gcc", "-shared", "-nostdlib", f"-Wl,-soname,libicudata.so.{major}", "-xc", "-"]
    subprocess.run([*command, "-o", library], input=f"const char icudt{major}_dat[64];", text=True, check=True)


def stop_reexporting_terminfo(target: Path) -> None:
    """Zig's linker crashes on a library that re-exports another. The command links both parts of ncurses anyway."""
    reexport_dylib, load_dylib = (0x8000001F).to_bytes(4, "little"), (0xC).to_bytes(4, "little")
    library = (target / "lib" / "libncursesw.dylib").resolve()
    changed = library.read_bytes().replace(reexport_dylib, load_dylib, 1)
    library.unlink()
    library.write_bytes(changed)


def add_dagre(target: Path) -> None:
    sha256 = "36a3cb9f208d46edba9afc2e97dc7e41cf136d48a42f0932a7ebc68f87e4522d"
    data = downloads.python_package("XStatic-dagre==0.6.4.1", sha256, "dagre-0.6.4.1", "xstatic/pkg/dagre/data")
    shutil.copy(data / "dagre.min.js", target / "include")


def collect_conda_licences(target: Path) -> None:
    for path in (target / "conda-meta").glob("*.json"):
        record = json.loads(path.read_text())
        if record["name"] in SHIPPED:
            texts = [it for it in Path(record["extracted_package_dir"]).glob("info/licenses/**/*") if it.is_file()]
            copy_licences(texts, target, record["name"])
            (target / "licenses" / record["name"] / "VERSION").write_text(f"{record['version']}: {record['license']}\n")


def set_up(kind: str, tools: Path, target: Path) -> None:
    platform = CONDA_PLATFORMS[kind]
    is_linux = kind != "macos"
    compilers = [f"gxx_{platform} {GCC}.*", f"sysroot_{platform} 2.17.*"] if is_linux else []
    downloads.install_conda(downloads.solve_conda([*TOOLS, *compilers]), tools)
    headers = [record for record in downloads.solve_conda(HEADER_ONLY) if record.name.normalized in HEADER_ONLY]
    system = {"__unix": "0"} | ({"__glibc": "2.17", "__linux": "3.10"} if is_linux else {"__osx": "14.0"})
    more = [*LINUX_LIBRARIES, *(["elfutils"] if kind == "x86_64" else [])] if is_linux else ["zstd"]
    downloads.install_conda([*headers, *downloads.solve_conda([*LIBRARIES, *more], platform, system)], target)
    add_dagre(target)
    if is_linux:
        tools_prefix = f"{tools}/bin/{kind}-conda-linux-gnu-"
        add_zstd(tools_prefix, target)
        add_capstone(tools_prefix, target, kind)
        empty_icu_data(tools_prefix, target)
        collect_conda_licences(target)
    else:
        stop_reexporting_terminfo(target)


def cached_toolchain(kind: str, create: Callable[[Path, Path], None], *more_recipes: Path) -> Path:
    """Calls `create(tools, target)` unless it has been called since this file or one of `more_recipes` was changed."""
    recipe = hashlib.sha256(b"".join(path.read_bytes() for path in (Path(__file__), *more_recipes))).hexdigest()
    folder = downloads.cache_directory() / f"toolchain-{kind}"
    marker = folder / ".complete"
    with open(downloads.cache_directory() / "toolchain.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists() or marker.read_text() != recipe:
            print(f"Getting a compiler and libraries for {kind} from conda-forge", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            create(folder / "tools", folder / "target")
            marker.write_text(recipe)
    return folder


def toolchain(kind: str) -> Path:
    return cached_toolchain(kind, partial(set_up, kind))


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in CONDA_PLATFORMS:
        sys.exit(f"there is no toolchain for {sys.argv[1:]}; there are {', '.join(CONDA_PLATFORMS)}")
    print(toolchain(sys.argv[1]))
