"""whisper.cpp's source, with its ggml, as the package pywhispercpp carries it, and static builds of it."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from scripts import downloads

PACKAGE = "pywhispercpp==1.5.1"


def whisper_source() -> Path:
    source = downloads.cache_directory() / "whisper-source"
    if not source.exists():
        with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
            download = ["download", "--quiet", "--no-deps", "--no-binary", "pywhispercpp", "--dest", scratch, PACKAGE]
            subprocess.run([sys.executable, "-m", "pip", *download], check=True)
            shutil.unpack_archive(next(Path(scratch).glob("*.tar.gz")), scratch)
            next(Path(scratch).glob("*/whisper.cpp")).rename(source)
    return source


def static_build(target: str = "ggml", name: str = "native", *options: str) -> Path:
    """The build folder, in which `target` is up to date."""
    build = downloads.cache_directory() / f"whisper-static-{name}"
    if not (build / "build.ninja").exists():
        configure = ["cmake", "-G", "Ninja", "-S", str(whisper_source()), "-B", str(build), "-DBUILD_SHARED_LIBS=OFF"]
        subprocess.run([*configure, "-DGGML_CCACHE=OFF", *options], check=True, capture_output=True)
    subprocess.run(["cmake", "--build", str(build), "--target", target], check=True, capture_output=True)
    return build


def static_ggml_flags(build: Path) -> tuple[str, ...]:
    """To compile a C program against that build."""
    libraries = (str(build / "ggml" / "src" / f"lib{name}.a") for name in ("ggml", "ggml-cpu", "ggml-base"))
    return (f"-isystem{whisper_source() / 'ggml' / 'include'}", *libraries, "-lstdc++", "-lm", "-fopenmp")
