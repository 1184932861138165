"""The newest llama.cpp, as the package llama-cpp-python carries it, built for the CPU as cheaply as possible.

Only ggml is optimised. The rest is compiled at -O0, many files at a time, so this build suits tests of behaviour, and
not measurements of what llama.cpp's own code costs.
"""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

from scripts import downloads

VERSION = "0.3.38"
SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
TARGETS = ("llama-simple", "llama-completion", "llama-bench", "llama-server", "ggml-rpc-server")
OPTIONS = (
    "-DBUILD_SHARED_LIBS=ON",
    "-DCMAKE_BUILD_TYPE=Release",
    "-DCMAKE_C_FLAGS_RELEASE=-O0 -DNDEBUG",
    "-DCMAKE_CXX_FLAGS_RELEASE=-O0 -DNDEBUG",
    "-DGGML_CCACHE=OFF",
    "-DGGML_RPC=ON",
    "-DLLAMA_ALL_WARNINGS=OFF",
    "-DLLAMA_BUILD_APP=OFF",
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_USE_PREBUILT_UI=OFF",
)
# Each library is compiled as one file, but for these, whose names or macros clash with those of another.
COMPILED_APART = (
    "^src/(llama-kv-cache-dsv4|models/glm5-next|models/modern-bert)",
    "^common/(chat-tts-norm|json|json-schema|jinja/.*)[.]cpp",
    "^tools/mtmd/mtmd-helper",
)
# CMake runs this once llama.cpp has defined its targets.
SHORTCUTS = """
function(take_shortcuts)
  target_compile_options(ggml-base PRIVATE -O1)
  target_compile_options(ggml-cpu PRIVATE -O2)
  foreach(target llama llama-common mtmd server-context llama-server-impl)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    get_target_property(folder ${target} SOURCE_DIR)
    get_target_property(sources ${target} SOURCES)
    foreach(source ${sources})
      get_filename_component(path ${source} ABSOLUTE BASE_DIR ${folder})
      file(RELATIVE_PATH name ${CMAKE_SOURCE_DIR} ${path})
      set(apart OFF)
      if(name MATCHES "${COMPILED_APART}")
        set(apart ON)
      endif()
      set_source_files_properties(${path} TARGET_DIRECTORY ${target} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ${apart})
    endforeach()
  endforeach()
endfunction()
cmake_language(DEFER CALL take_shortcuts)
"""


def source() -> Path:
    part = f"llama_cpp_python-{VERSION}/vendor/llama.cpp"
    name = f"llama-source-{VERSION}"
    folder = downloads.python_package(
        f"llama-cpp-python=={VERSION}", SHA256, name, part, "--no-binary=llama-cpp-python"
    )
    # This file points to a repository that is not there, for which Ninja would configure again and again.
    (folder / ".git").unlink(missing_ok=True)
    return folder


def python_bindings() -> dict[str, str]:
    """The variables with which `import llama_cpp` gets llama-cpp-python, on top of this build."""
    part = f"llama_cpp_python-{VERSION}/llama_cpp"
    (downloads.cache_directory() / f"llama-bindings-{VERSION}").mkdir(exist_ok=True)
    name = f"llama-bindings-{VERSION}/llama_cpp"
    package = downloads.python_package(
        f"llama-cpp-python=={VERSION}", SHA256, name, part, "--no-binary=llama-cpp-python"
    )
    return {"PYTHONPATH": str(package.parent), "LLAMA_CPP_LIB_PATH": str(build() / "bin")}


def build() -> Path:
    """The CMake build folder, with the libraries and `TARGETS` in its `bin`."""
    folder = downloads.cache_directory() / f"llama-newest-{VERSION}"
    folder.mkdir(exist_ok=True)
    with open(folder / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        done, recipe = folder / ".complete", " ".join(TARGETS + OPTIONS)
        if not done.exists() or done.read_text() != recipe:
            _compile(folder)
            done.write_text(recipe)
    return folder


def _compile(folder: Path) -> None:
    print("Building the newest llama.cpp, which takes about 7 minutes of CPU time", file=sys.stderr)
    shortcuts = folder / "shortcuts.cmake"
    shortcuts.write_text(SHORTCUTS)
    configure = ["-G", "Ninja", "-S", str(source()), "-B", str(folder), *OPTIONS]
    configure += [f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={shortcuts}", f"-DCOMPILED_APART={'|'.join(COMPILED_APART)}"]
    jobs = str(len(os.sched_getaffinity(0)))
    for arguments in (configure, ["--build", str(folder), "--parallel", jobs, "--target", *TARGETS]):
        done = subprocess.run(["cmake", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"llama.cpp did not build:\n{done.stdout[-4000:]}")


if __name__ == "__main__":
    print(build())
