"""Makes an installed opscope self-contained, by copying the libraries that its command needs to lib/opscope/libraries.

usage: python -m scripts.bundle_libraries PREFIX TOOLCHAIN STRIP

Each copy gets a name of its own, and so do the versions of its symbols. Otherwise a GPU's driver, which `opscope peak`
loads, would get these libraries in place of the system's, and tools that check a wheel would take those versions for
demands on the system.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

# As in GLIBCXX_3.4.32. The loader compares these names, and a stored hash that is the same on both sides.
VERSION_FAMILY = re.compile(rb"(?<=\0)(GLIBCXX|CXXABI|GCC|ZLIB)(?=_[0-9][0-9.]*\0)")


class Bundler:
    def __init__(self, toolchain: Path, strip: str, destination: Path) -> None:
        self._toolchain, self._strip, self._destination = toolchain, strip, destination

    def patchelf(self, *arguments: str | Path) -> str:
        return subprocess.check_output([self._toolchain / "tools/bin/patchelf", *arguments], text=True)

    def bundle_for(self, file: Path) -> None:
        for name in self.patchelf("--print-needed", file).split():
            source = self._toolchain / "target/lib" / name
            if not source.exists():
                continue
            copy = self._destination / f"libopscope-{name.removeprefix('lib')}"
            self.patchelf("--replace-needed", name, copy.name, file)
            if not copy.exists():
                subprocess.run([self._strip, "--strip-unneeded", "-o", copy, source], check=True)
                self.patchelf("--set-soname", copy.name, copy)
                self.bundle_for(copy)
        # Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH.
        self.patchelf(
            "--force-rpath", "--set-rpath", f"$ORIGIN/{os.path.relpath(self._destination, file.parent)}", file
        )
        file.write_bytes(VERSION_FAMILY.sub(lambda family: family[0].lower(), file.read_bytes()))


def main(prefix: Path, toolchain: Path, strip: str) -> None:
    recorders = prefix / "lib" / "opscope"
    destination = recorders / "libraries"
    shutil.rmtree(destination, ignore_errors=True)
    bundler = Bundler(toolchain, strip, destination)
    # conda-forge's compiler has all that it links look for libraries in the compiler's own folder.
    for preloaded in recorders.rglob("*.so"):
        bundler.patchelf("--remove-rpath", preloaded)
    destination.mkdir()
    bundler.bundle_for(prefix / "bin" / "opscope")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
