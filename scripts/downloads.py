"""Packages from conda-forge, PyPI and Debian, fetched once and then cached. Needs no conda or micromamba."""

import asyncio
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any


def cache_directory() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opscope-dev"
    directory = Path(os.environ.get("OPSCOPE_DEV_CACHE") or default)
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def solve_conda(specs: Sequence[str], platform: str | None = None, system: dict[str, str] | None = None) -> list[Any]:
    """The packages that meet `specs`, for this machine or for a `platform` with a `system` like {"__glibc": "2.17"}."""
    import rattler

    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in (system or {}).items()
    ]
    options = {"virtual_packages": virtual or rattler.VirtualPackage.detect()}
    platforms = [platform, "noarch"] if platform else None
    return list(asyncio.run(rattler.solve(["conda-forge"], specs, platforms=platforms, **options)))


def install_conda(records: list[Any], prefix: Path, platform: str | None = None) -> None:
    import rattler

    asyncio.run(
        rattler.install(
            records, prefix, platform=platform and rattler.Platform(platform), show_progress=sys.stderr.isatty()
        )
    )


def conda_package(spec: str, name: str, *also: str) -> Path:
    """The prefix of an environment with this conda-forge package."""
    prefix = cache_directory() / name
    marker = prefix / ".complete"
    if not marker.exists():
        print(f"Getting {spec} from conda-forge", file=sys.stderr)
        install_conda(solve_conda([spec, *also]), prefix)
        marker.touch()
    return prefix


def python_package(spec: str, sha256: str, name: str, part: str, *options: str) -> Path:
    """The folder `part` of a wheel or source package, unpacked and not installed. `options` are pip's."""
    folder = cache_directory() / name
    if folder.exists():
        return folder
    print(f"Getting {spec} from PyPI", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        wanted, download, unpacked = (Path(scratch) / step for step in ("wanted.txt", "download", "unpacked"))
        wanted.write_text(f"{spec} --hash=sha256:{sha256}\n")
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--require-hashes", *options]
        subprocess.run([*pip, "-r", str(wanted), "--dest", str(download)], check=True)
        archive = next(download.iterdir())
        shutil.unpack_archive(archive, unpacked, "zip" if archive.suffix == ".whl" else None)
        (unpacked / part).rename(folder)
    return folder


def debian_mirror() -> str:
    if chosen := os.environ.get("OPSCOPE_DEBIAN_MIRROR"):
        return chosen
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.check_output(command, text=True).split() if shutil.which(command[0]) else []
    if not mirrors:
        raise SystemExit("apt knows no mirror of Debian; run `apt-get update`, or set OPSCOPE_DEBIAN_MIRROR to one")
    return mirrors[0]


def debian_source(path_in_pool: str, sha256: str) -> Path:
    """The folder of an upstream archive such as s/simdjson/simdjson_3.12.3.orig.tar.gz, unpacked."""
    name = Path(path_in_pool).name
    folder = cache_directory() / name.partition(".orig.")[0].replace("~", "-")
    if folder.exists():
        return folder
    print(f"Getting {name} from Debian", file=sys.stderr)
    with urllib.request.urlopen(f"{debian_mirror().rstrip('/')}/pool/main/{path_in_pool}") as reply:
        content = reply.read()
    if hashlib.sha256(content).hexdigest() != sha256:
        raise SystemExit(f"{name} is not the file that was expected: its SHA-256 differs")
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        archive, unpacked = Path(scratch) / name, Path(scratch) / "unpacked"
        archive.write_bytes(content)
        shutil.unpack_archive(archive, unpacked)
        entries = list(unpacked.iterdir())
        (entries[0] if len(entries) == 1 else unpacked).rename(folder)
    return folder
