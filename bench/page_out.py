"""Keeps evicting a process's mapped model, or only its tensors of one prefix, until that process ends.

usage: page_out.py PID [PREFIX]   (as root)
"""

import ctypes
import functools
import mmap
import os
import select
import sys
from pathlib import Path

PROCESS_MADVISE, MADV_PAGEOUT = 440, 21


@functools.cache
def extent_of(model: str, prefix: str) -> tuple[int, int]:
    """In the file."""
    if not prefix:
        return 0, Path(model).stat().st_size
    import gguf

    tensors = [tensor for tensor in gguf.GGUFReader(model).tensors if tensor.name.startswith(prefix)]
    start = min(tensor.data_offset for tensor in tensors) // mmap.PAGESIZE * mmap.PAGESIZE
    return start, max(tensor.data_offset + tensor.n_bytes for tensor in tensors)


def main() -> None:
    pid, prefix = int(sys.argv[1]), "".join(sys.argv[2:])
    process, libc = os.pidfd_open(pid), ctypes.CDLL(None)
    # A layer must be gone again before each token.
    while not select.select([process], [], [], 0.002 if prefix else 0.2)[0]:
        for words in (line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()):
            if not words[-1].endswith(".gguf"):
                continue
            low, high = (int(address, 16) for address in words[0].split("-"))
            start, end = (low - int(words[2], 16) + offset for offset in extent_of(words[-1], prefix))
            region = (ctypes.c_size_t * 2)(max(start, low), max(min(end, high) - max(start, low), 0))
            libc.syscall(PROCESS_MADVISE, process, region, ctypes.c_size_t(1), MADV_PAGEOUT, 0)


if __name__ == "__main__":
    main()
