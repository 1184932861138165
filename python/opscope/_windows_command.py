"""The command `opscope` that the wheel for Windows installs.

On Windows, opscope.exe needs DLLs beside it, which must not lie among an environment's own. So it stays in the package,
and this runs it.
"""

import ctypes
import signal
import subprocess
import sys

from opscope import _command


def main() -> int:
    # Ctrl-C reaches every program of the console, and it is for the command to decide what that means.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    # Python exits only with a signed status, and a crash has one such as 0xC0000005.
    return ctypes.c_int32(subprocess.call([_command.command(), *sys.argv[1:]])).value
