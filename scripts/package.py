"""Builds a wheel and a tarball of the same files, in dist/."""

import argparse
import io
import platform
import subprocess
import sys
import tarfile
import time
import zipfile
from pathlib import Path

from scripts import assets

MACHINES = ("x86_64", "aarch64")
DIST = assets.REPOSITORY / "dist"


def build_wheel(machine: str, both_recorders: bool) -> Path:
    tag = f"py3-none-manylinux_2_17_{machine}"
    other = next(it for it in MACHINES if it != machine) if both_recorders else ""
    settings = {
        "build-dir": f"build-wheel-{machine}",
        "wheel.tags": tag,
        "cmake.define.OPSCOPE_PORTABLE_FOR": machine,
        "cmake.define.OPSCOPE_ALSO_RECORD_ON": other or "OFF",
    }
    for old in DIST.glob(f"opscope-*{machine}.*"):
        old.unlink()
    pip = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--verbose",
        "--no-deps",
        "--no-build-isolation",
        "--wheel-dir",
        str(DIST),
    ]
    options = [f"--config-settings={name}={value}" for name, value in settings.items()]
    subprocess.run([*pip, *options, str(assets.REPOSITORY)], check=True)
    return next(DIST.glob(f"opscope-*-{tag}.whl"))


def path_in_tarball(name: str) -> str | None:
    """Where the wheel's file goes: as in a prefix, with the Python package under lib/opscope/python."""
    first, _, rest = name.partition("/")
    if first.endswith(".dist-info") or name.endswith("/"):
        return None
    return rest.removeprefix("data/") if first.endswith(".data") else f"lib/opscope/python/{name}"


def repack_as_tarball(wheel: Path, machine: str) -> Path:
    folder = f"opscope-{wheel.name.split('-')[1]}-linux-{machine}"
    tarball = DIST / f"{folder}.tar.gz"
    with zipfile.ZipFile(wheel) as source, tarfile.open(tarball, "w:gz") as target:
        for entry in source.infolist():
            if (path := path_in_tarball(entry.filename)) is None:
                continue
            member = tarfile.TarInfo(f"{folder}/{path}")
            member.size = entry.file_size
            member.mode = 0o755 if entry.external_attr >> 16 & 0o100 else 0o644
            member.mtime = int(time.mktime((*entry.date_time, 0, 0, -1)))
            target.addfile(member, io.BytesIO(source.read(entry)))
    return tarball


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("machines", nargs="*", default=[platform.machine()], help=" or ".join(MACHINES))
    parser.add_argument("--both-recorders", action="store_true", help="add the other processor's, for `run --prefix`")
    arguments = parser.parse_args()
    for machine in arguments.machines:
        if machine not in MACHINES:
            parser.error(f"there is no build for {machine}")
        wheel = build_wheel(machine, arguments.both_recorders)
        for path in (wheel, repack_as_tarball(wheel, machine)):
            print(f"{path.relative_to(assets.REPOSITORY)}: {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
