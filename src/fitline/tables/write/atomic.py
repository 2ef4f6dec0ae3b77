"""Write output files: whole or not at all, and only over a file of their own kind."""

import os
import re
import secrets
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from fitline.errors import DataError, OptionError, quoted

PathLike = str | os.PathLike[str]


class OutputKind(NamedTuple):
    """What an output is called, and how to tell that a file is one."""

    name: str
    recognises: Callable[[Path], bool]


def starts_with(pattern: bytes, size: int = 1000) -> Callable[[Path], bool]:
    def recognises(path: Path) -> bool:
        with path.open("rb") as stream:
            return re.match(pattern, stream.read(size), re.DOTALL) is not None

    return recognises


MODEL = OutputKind("a fitline model", starts_with(rb'\W*\{\s*"format":\s*"fitline-model"'))
REPORT = OutputKind(
    "a fitline report", starts_with(rb'\s*<!doctype html>.*<body class="fitline">', 2 << 20)
)
PICTURE = OutputKind("a picture", starts_with(rb"\x89PNG|%PDF|.*<svg"))


def refuse_overwrite(output: PathLike, kind: OutputKind, inputs: Iterable[PathLike] = ()) -> None:
    """An input of "-" is standard input, which may have been redirected from the output."""
    target, name = Path(output).expanduser(), quoted(output, 200)
    if not target.parent.is_dir() or target.is_dir():
        problem = "it is a folder" if target.is_dir() else "its folder does not exist"
        raise OptionError(f"Cannot write {name}: {problem}.")
    if not target.is_file() or not target.stat().st_size:
        return
    for path in ("/dev/stdin" if path == "-" else path for path in inputs):
        if os.path.exists(path) and target.samefile(path):
            raise OptionError(f"{name} is an input, and would be overwritten. Choose another name.")
    try:
        recognised = kind.recognises(target)
    except OSError as error:
        raise OptionError(f"Cannot write {name}: {error.strerror}.") from None
    if not recognised:
        raise OptionError(
            f"{name} exists and is not {kind.name}, so it was not overwritten. Choose another "
            "name, or delete it first."
        )


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Wait until no other process holds the file, to read it and then replace it."""
    if sys.platform == "win32":  # a file that is open there cannot be replaced
        from filelock import FileLock

        with FileLock(f"{os.path.realpath(os.path.expanduser(path))}.lock"):
            yield
        return
    import fcntl

    target = Path(path).expanduser()
    while target.is_file():
        with target.open("r+b" if os.access(target, os.W_OK) else "rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX)
            # The process before us may have put another file in its place.
            if os.path.samestat(os.fstat(stream.fileno()), target.stat()):
                yield
                return
    yield


@contextmanager
def atomic(output: PathLike, kind: OutputKind) -> Iterator[IO[bytes]]:
    """A file that takes the place of `output` only once it is complete."""
    refuse_overwrite(output, kind)
    target = Path(output).expanduser()
    if target.exists() and not target.is_file():  # a device or a pipe
        with target.open("wb") as stream:
            yield stream
        return
    target = target.resolve()
    draft = target.with_name(f".fitline-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:
        raise OptionError(f"Cannot write {quoted(output, 200)}: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)


def no_room_for(what: str, error: OSError) -> DataError:
    return DataError(
        f"Cannot keep {what} in {tempfile.gettempdir()}: {error.strerror}. "
        "Point the variable TMPDIR at a disk with more room."
    )
