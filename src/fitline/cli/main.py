"""The `fitline` command: parse the arguments, run one command, and report errors plainly."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from fitline.cli.arguments import build_parser
from fitline.cli.process import discard_output, stop_like_an_interrupt
from fitline.errors import FitlineError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if argv is None:
        # The fits share out their own work; idle BLAS threads would only slow the start.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        stop_like_an_interrupt()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        gc.disable()  # imports make many objects and no garbage
        module = "predicting" if arguments.command == "predict" else "fitting"
        commands = import_module(f"fitline.cli.{module}")
        if argv is None:
            gc.freeze()
        gc.enable()

        getattr(commands, arguments.command)(arguments)
        sys.stdout.flush()
        if argv is None:
            gc.freeze()  # the process is ending, and need not look for garbage first
    except FitlineError as error:
        from fitline.tables.display import printable

        print("fitline: error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return 1
    except MemoryError:
        reason = "there is not enough memory for a model with this many columns"
        print(f"fitline: error: {reason}.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("fitline: interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:  # as in `fitline predict ... | head`
        discard_output()
        return 141
    except OSError as error:  # as when standard output is on a full disk
        print(f"fitline: error: {error.strerror or error}.", file=sys.stderr)
        return 1
    return 0
