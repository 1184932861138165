"""Packs what build-windows holds as a zip and as a wheel, in dist/."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scikit_build_core.build import prepare_metadata_for_build_wheel

from scripts import assets
from scripts.package import DIST

WHEEL_FILE = "Wheel-Version: 1.0\nGenerator: opscope\nRoot-Is-Purelib: false\nTag: py3-none-win_amd64\n"
ENTRY_POINTS = "[console_scripts]\nopscope = opscope._windows_command:main\n"


def install(prefix: Path) -> None:
    command = ["cmake", "--install", assets.REPOSITORY / "build-windows", "--prefix", prefix]
    subprocess.run([*map(str, command)], check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    os.chdir(assets.REPOSITORY)
    DIST.mkdir(exist_ok=True)
    for old in DIST.glob("opscope-*win*"):
        old.unlink()
    with tempfile.TemporaryDirectory() as scratch:
        wheel = Path(scratch) / "wheel"
        wheel.mkdir()
        with contextlib.redirect_stdout(None):
            information = wheel / prepare_metadata_for_build_wheel(str(wheel))
        (information / "WHEEL").write_text(WHEEL_FILE)
        (information / "entry_points.txt").write_text(ENTRY_POINTS)
        shutil.copytree("python/opscope", wheel / "opscope", ignore=shutil.ignore_patterns("__pycache__"))
        install(wheel / "opscope" / "windows")
        subprocess.run(
            [sys.executable, "-m", "wheel", "pack", wheel, "--dest-dir", DIST], check=True, capture_output=True
        )

        folder = f"{information.stem}-windows-x86_64"
        install(Path(scratch) / folder)
        shutil.make_archive(str(DIST / folder), "zip", scratch, folder)
    for path in sorted(DIST.glob("opscope-*win*")):
        print(f"{path.relative_to(assets.REPOSITORY)}: {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
