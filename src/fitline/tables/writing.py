"""Write output files: whole or not at all, and never over an input."""

import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from fitline.errors import OptionError, quoted

PathLike = str | os.PathLike[str]


def refuse_overwrite(output: PathLike, inputs: Iterable[PathLike]) -> None:
    target = Path(output).expanduser()
    if not target.parent.is_dir() or target.is_dir():
        problem = "it is a folder" if target.is_dir() else "its folder does not exist"
        raise OptionError(f"Cannot write {quoted(output, 200)}: {problem}.")
    for path in inputs:
        if target.exists() and os.path.exists(path) and target.samefile(path):
            raise OptionError(
                f"{quoted(output, 200)} is an input, and would be overwritten. Choose another name."
            )


@contextmanager
def atomic(output: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[IO[bytes]]:
    """A file that takes the place of `output` only once it is complete."""
    refuse_overwrite(output, inputs)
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
