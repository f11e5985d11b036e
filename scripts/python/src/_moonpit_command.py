"""The `moonpit` command. It stands outside the package, so that starting it imports nothing of deepagents."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "moonpit", "bin", "moonpit")
    os.execv(program, [program, *sys.argv[1:]])
