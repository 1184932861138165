"""What the end-to-end tests share. They run the real command on real builds of llama.cpp."""

import json
import os
import struct
import subprocess
from collections import Counter
from pathlib import Path

from scripts import assets, newest_llama
from scripts.hosts import LlamaBuild, compile_host

BUILD = assets.REPOSITORY / os.environ.get("OPSCOPE_BUILD", "build")
OPSCOPE = BUILD / "opscope"
FIXTURES = assets.REPOSITORY / "tests" / "fixtures"
SANITIZED = "asan" in BUILD.name
MAGIC = b"\x89OPSCOPE"

# OPSCOPE_LLAMA_BUILDS may list other conda-forge builds, prefixes or build folders to hold the recorder to.
LLAMA_BUILDS = os.environ.get("OPSCOPE_LLAMA_BUILDS", "5649 7700 9222 newest").split()

# lavapipe compiles each shader at its first use, and much faster without optimising.
LAVAPIPE = {
    "VK_ICD_FILENAMES": next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*")),
    "GGML_VK_VISIBLE_DEVICES": 0,
    "GALLIVM_PERF": "nopt",
}


def llama(build="9222"):
    if build == "newest":
        return LlamaBuild.at(newest_llama.build())
    return LlamaBuild.at(assets.stock_llama(int(build)) if build.isdigit() else Path(build))


def host(scene, threads=1, graphs=10, ops=20):
    return [compile_host("ggml_host", llama()), scene, threads, graphs, ops]


def driver(model="tiny", *settings, build="9222"):
    path = assets.synthetic_model(model) if isinstance(model, str) else model
    return [compile_host("drive_llama", llama(build)), path, *settings]


def environment(**variables):
    base = {key: value for key, value in os.environ.items() if key not in ("COLUMNS", "NO_COLOR", "LANG", "LC_ALL")}
    if SANITIZED:
        # A sanitized recorder needs its runtime loaded first, and the hosts' own leaks are not ours to find.
        runtime = subprocess.check_output(["c++", "-print-file-name=libasan.so"], text=True).strip()
        variables["LD_PRELOAD"] = f"{runtime} {variables.get('LD_PRELOAD', '')}".strip()
        base["ASAN_OPTIONS"] = "detect_leaks=0:handle_segv=0:handle_abort=0:alloc_dealloc_mismatch=0"
    return base | {key: str(value) for key, value in variables.items()}


def execute(command, stdin="", check=True, env=None, timeout=300, **options):
    done = subprocess.run(
        [str(word) for word in command],
        input=stdin,
        env=environment(**(env or {})),
        capture_output=True,
        encoding="utf-8" if isinstance(stdin, str) else None,
        errors="backslashreplace" if isinstance(stdin, str) else None,
        timeout=timeout,
        **options,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def opscope(*arguments, **options):
    return execute([OPSCOPE, *arguments], **options)


def record(command, capture="run.opscope", *flags, **options):
    return opscope("run", "-q", "-o", capture, *flags, "--", *command, **options)


def start_recording(command, **options):
    arguments = [OPSCOPE, "run", "-o", "run.opscope", "--", *command]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": environment()}
    return subprocess.Popen([str(word) for word in arguments], start_new_session=True, **streams | options)


def report(capture="run.opscope", *flags):
    return json.loads(opscope("report", capture, "--format", "json", *flags).stdout)


def query(path, sql):
    return json.loads(opscope("query", path, sql, "--format", "json").stdout)["rows"]


def by_name(rows):
    named = {row["name"]: row for row in rows}
    assert len(named) == len(rows), "names repeat"
    return named


def op_counts(result):
    """With fused groups expanded."""
    counts = Counter()
    for row in result["rows"]:
        for op in row["name"].split("+") if row["kind"] == "op" else []:
            counts[op] += row["calls"]
    return counts


def note_ids(result):
    return {note["id"] for note in result["notes"]}


def split_chunks(data):
    """By the layout in docs/capture-format.md."""
    chunks = []
    while data:
        assert data[:8] == MAGIC
        size = 16 + struct.unpack_from("<I", data, 12)[0]
        chunks.append(data[:size])
        data = data[size:]
    return chunks


def unpack(chunk):
    return execute(["zstd", "-d"], stdin=chunk[16:]).stdout
