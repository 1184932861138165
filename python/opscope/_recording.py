"""Records this very process, and marks its phases.

The recorder is loaded and started from here, through the function that `opscope attach` calls by ptrace. A process
`opscope hold` creates the capture and keeps it within its size; the recording lasts as long as that holds its lock.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from typing import IO, Any, Literal

from opscope import _command
from opscope._command import Error, PathLike
from opscope._results import Run

# As in src/capture/control.h.
PREPARE, START, WITHDRAW, IS_RECORDING, HOOKED_VERSION = 1, 3, 4, 6, 7
STEP, EVERY_CPU_GRAPH, LATER_MODULES = 1, 2, 4
BUSY = -2

START_SECONDS = 10
_this_thread = threading.local()
Control = Callable[[int, "bytes | None", int], int]


@functools.cache
def _api() -> ctypes.CDLL:
    suffix = ".dll" if sys.platform == "win32" else ".so"
    library = ctypes.CDLL(str(_command.library("libopscope-python" + suffix)))
    library.opscope_python_phase_begin.argtypes = [ctypes.c_char_p]
    library.opscope_python_phase_begin.restype = ctypes.c_uint64
    library.opscope_python_end.argtypes = [ctypes.c_uint64]
    library.opscope_python_end.restype = None
    return library


@contextlib.contextmanager
def phase(name: str) -> Iterator[None]:
    """Marks a stretch that reports and diffs keep apart. It does nothing unless this process is being recorded."""
    scope = _api().opscope_python_phase_begin(name.encode(errors="replace"))
    open_phases: list[object] = vars(_this_thread).setdefault("open_phases", [])
    open_phases.append(this := object())
    try:
        yield
    finally:
        _api().opscope_python_end(scope)
        is_nested = open_phases[-1] is this
        open_phases.remove(this)
        if scope and not is_nested:
            warnings.warn(
                f"the phase {name!r} overlaps a later one on its thread, which gets the graphs of both. "
                "With asyncio, put no `await` within a phase",
                RuntimeWarning,
                stacklevel=3,
            )


def _control_function(recorder: str | None) -> Any:
    """That of the recorder at this path or, for None, of one that is loaded already."""
    # Libraries that are loaded later announce themselves to the recorder only if it is global.
    function = getattr(ctypes.CDLL(recorder, ctypes.RTLD_GLOBAL), "opscope_control", None)
    if function is not None:
        function.argtypes = [ctypes.c_uint8, ctypes.c_char_p, ctypes.c_uint64]
        function.restype = ctypes.c_int64
    return function


@contextlib.contextmanager
def _bindings_hooked(control: Control) -> Iterator[None]:
    """ctypes keeps the address of each function that it has looked up, and so would call past the recorder's hooks."""
    changed = []
    for library in [it for it in gc.get_objects() if issubclass(type(it), ctypes.CDLL)]:
        for name, function in list(vars(library).items()):
            if name.startswith(("ggml_", "llama_", "whisper_", "new_sd_ctx")) and isinstance(
                function, library._FuncPtr
            ):
                address = ctypes.c_uint64.from_address(ctypes.addressof(function))
                changed.append((function, address, address.value))
                address.value = control(HOOKED_VERSION, name.encode(), address.value)
    try:
        yield
    finally:
        for _function, address, original in changed:
            address.value = original


def _read_path(stream: IO[bytes]) -> str:
    path = bytearray()
    while (byte := stream.read(1)) not in (b"", b"\0"):
        path += byte
    return os.fsdecode(bytes(path))


def _prepare(control: Control, detail: int) -> None:
    entries = control(PREPARE, None, detail)
    if entries == BUSY:
        raise Error("this process is being recorded already")
    if entries < 0:
        raise Error("this process has loaded the recorder of another version of opscope")
    if entries > 0:
        control(WITHDRAW, None, 0)
        raise Error(
            "this process has loaded a static ggml, which cannot be patched safely from within; "
            "use `opscope attach`, or start Python with `opscope run`"
        )


def _start(control: Control, path: str) -> None:
    if control(START, os.fsencode(path), 0) != 0:
        control(WITHDRAW, None, 0)
        raise Error("this process has no memory or thread to spare for the recorder")
    deadline = time.monotonic() + START_SECONDS
    while not control(IS_RECORDING, None, 0):
        if time.monotonic() > deadline:
            raise Error(f"the recorder did not start; can {path} be written?")
        time.sleep(0.002)


def _stop(control: Control, holder: subprocess.Popen[bytes]) -> None:
    holder.send_signal(signal.SIGINT)
    # Asking wakes the writer, which would otherwise let the run go on for up to 125 ms.
    while control(IS_RECORDING, None, 0) and holder.poll() is None:
        time.sleep(0.001)
    if complaint := holder.communicate()[1]:
        warnings.warn(_command.message_in(complaint, holder.returncode), RuntimeWarning, stacklevel=4)


@contextlib.contextmanager
def record(
    output: PathLike | None = None,
    *,
    cpu: Literal["sampled", "every"] = "sampled",
    step: bool = False,
    max_size: str | None = None,
    peak: bool = True,
    force: bool = False,
) -> Iterator[Run]:
    """Records what this process computes within the block, on any thread. The run is whole once the block has ended.

    The arguments are the options of `opscope run`. Without `output`, the capture gets a new name in the current folder.
    """
    if sys.platform != "linux":
        raise Error("record() works only on Linux; elsewhere, put `opscope run --` before the Python command")
    if cpu not in ("sampled", "every"):
        raise Error(f"cpu is 'sampled' or 'every', not {cpu!r}")
    # A module with the C API also counts as something to record, before any ggml is loaded.
    _api()
    options = {"output": output and os.fspath(output), "max_size": max_size, "no_peak": not peak, "force": force}
    arguments = [str(_command.command()), "hold", str(os.getpid()), *_command.as_options(options)]
    detail = LATER_MODULES | STEP * step | EVERY_CPU_GRAPH * (cpu == "every")
    # Before the capture is created, so that a refusal replaces no earlier one.
    control = _control_function(None) or _control_function(
        os.environ.get("OPSCOPE_RECORDER") or str(_command.library("libopscope.so"))
    )
    _prepare(control, detail)
    pipe = subprocess.PIPE
    holder = subprocess.Popen(arguments, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
    assert holder.stdin and holder.stdout
    path = _read_path(holder.stdout)
    if not path:
        control(WITHDRAW, None, 0)
        raise Error(_command.message_in(holder.communicate()[1], holder.returncode).replace("--force", "force=True"))
    recorded_pid = os.getpid()
    try:
        with _bindings_hooked(control):
            _start(control, path)
            os.write(holder.stdin.fileno(), b"\n")
            yield Run(path)
    finally:
        # A forked child leaves the block too, but the recording is its parent's.
        if os.getpid() == recorded_pid:
            _stop(control, holder)
