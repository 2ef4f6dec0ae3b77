"""The signals and the standard output of the command's own process."""

import os
import signal
import sys


def stop_like_an_interrupt() -> None:
    """Let a request to terminate unwind the stack, so that drafts are removed."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def ignore_stops() -> None:
    """From here to its end, the process is not interrupted. A caller of `main` is left alone."""
    if signal.getsignal(signal.SIGTERM) is signal.default_int_handler:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)


def discard_output() -> None:
    """Python flushes standard output at exit, and would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
