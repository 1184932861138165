"""Keeps evicting a process's mapped model from memory until that process ends. usage: page_out.py PID (as root)"""

import ctypes
import os
import select
import sys
from pathlib import Path

PROCESS_MADVISE, MADV_PAGEOUT = 440, 21


def main() -> None:
    process = os.pidfd_open(int(sys.argv[1]))
    while not select.select([process], [], [], 0.2)[0]:
        for line in Path(f"/proc/{sys.argv[1]}/maps").read_text().splitlines():
            if line.endswith(".gguf"):
                start, end = (int(address, 16) for address in line.split()[0].split("-"))
                region = (ctypes.c_size_t * 2)(start, end - start)
                ctypes.CDLL(None).syscall(PROCESS_MADVISE, process, region, ctypes.c_size_t(1), MADV_PAGEOUT, 0)


if __name__ == "__main__":
    main()
