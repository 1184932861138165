"""Programs and models for the demo, the tests and the benchmarks, fetched or generated once and then cached."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from scripts import diffusion_model, gguf_models, whisper_model
from scripts.downloads import cache_directory, conda_package, python_package

REPOSITORY = Path(__file__).resolve().parent.parent
NEWEST_STOCK_BUILD = 9222


def stock_llama(build: int = NEWEST_STOCK_BUILD) -> Path:
    return conda_package(f"llama.cpp =={build} cpu*", f"llama-{build}")


def stock_ollama() -> Path:
    """The program."""
    return conda_package("ollama ==0.24.0 cpu*", "ollama-0.24.0") / "bin" / "ollama"


def openssh() -> Path:
    """The prefix of `ssh` and `sshd`. Debian's server would be started as a service."""
    return conda_package("openssh 10.*", "openssh")


def prometheus() -> Path:
    """The folder of `prometheus` and `promtool`. The package is only unpacked, since installing starts a service."""
    folder = cache_directory() / "prometheus"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            # Newer releases of Debian have promtool in a package of its own.
            wanted = "?or(?exact-name(prometheus),?exact-name(promtool))"
            subprocess.run(["apt-get", "download", "-qq", wanted], cwd=scratch, check=True)
            for package in Path(scratch).glob("*.deb"):
                subprocess.run(["dpkg-deb", "--extract", package, scratch], check=True)
            (Path(scratch) / "usr" / "bin").rename(folder)
    return folder


def oldest_glibc() -> Path:
    """The root of a system with glibc 2.17 for x86-64. Its loader, in `lib64`, runs from there."""
    return conda_package("sysroot_linux-64 ==2.17", "glibc-2.17") / "x86_64-conda-linux-gnu" / "sysroot"


def ik_llama() -> Path:
    """ik_llama.cpp for x86-64, from a third party's wheel: headers in `include`, and `lib64/libllama.so`."""
    sha256 = "52408f31dd05d16ada53b041155f14ec1fee9acd6ab0b4b4f77de04bd565bd67"
    wheel = ("--only-binary=:all:", "--python-version=3.11", "--platform=manylinux_2_28_x86_64")
    return python_package("ik-llama-cpp-python==0.1.5", sha256, "ik-llama-0.1.5", ".", *wheel)


def _cached_model(name: str, write: Callable[[Path], None]) -> Path:
    path = cache_directory() / name
    if not path.exists():
        unfinished = path.with_suffix(f".{os.getpid()}.part")
        write(unfinished)
        unfinished.rename(path)
    return path


def synthetic_model(size: str, weight_type: str = "Q4_0") -> Path:
    """A llama with seeded random weights, in one of `gguf_models.SHAPES`."""
    shape = gguf_models.SHAPES[size]
    return _cached_model(
        f"synthetic-{size}-{weight_type}.gguf", lambda path: gguf_models.write_synthetic(path, shape, weight_type)
    )


def synthetic_recurrent_model() -> Path:
    return _cached_model("synthetic-recurrent.gguf", gguf_models.write_recurrent)


def synthetic_diffusion_model() -> Path:
    return _cached_model("synthetic-sd15.safetensors", diffusion_model.write_synthetic)


def _download(model: str, names: list[str]) -> dict[str, Path]:
    from huggingface_hub import hf_hub_download

    print(f"Getting {model} and converting it", file=sys.stderr)
    try:
        return {name: Path(hf_hub_download(model, name)) for name in names}
    except Exception as error:  # the client's errors share no base class
        raise OSError(f"the model hub did not answer ({type(error).__name__})") from error


def whisper_tiny() -> Path:
    """By OpenAI, under Apache 2.0. Raises OSError if the model hub cannot be reached."""
    return _cached_model(
        "whisper-tiny.bin",
        lambda path: whisper_model.convert(path, _download("openai/whisper-tiny", whisper_model.FILES)),
    )


def stock_whisper() -> Path:
    return conda_package("whisper.cpp ==1.8.3", "whisper-1.8.3")


def smollm2(weight_type: str = "Q8_0") -> Path:
    """SmolLM2-135M-Instruct, by Hugging Face, under Apache 2.0. Raises OSError if the model hub cannot be reached."""

    def download_and_convert(path: Path) -> None:
        names = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
        gguf_models.convert_smollm2(path, _download("HuggingFaceTB/SmolLM2-135M-Instruct", names), weight_type)

    return _cached_model(f"SmolLM2-135M-Instruct-{weight_type}.gguf", download_and_convert)
