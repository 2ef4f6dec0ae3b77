"""The container of a saved model: JSON with a version and a checksum, and arrays inside it."""

import base64
import hashlib
import json
import math
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fitline.core.summary.double_double import DoubleDouble
from fitline.errors import ModelFileError, quoted
from fitline.tables.write.atomic import MODEL, PathLike, atomic

FORMAT, VERSION = "fitline-model", 2
_DTYPES = {"f": "<f8", "i": "<i8"}
_MOST_CELLS = 1 << 31


def _encoded(value: Any) -> Any:
    """Special values become objects with one key that starts with "$"; other keys get "$$"."""
    if isinstance(value, DoubleDouble):
        return {"$twofold": [_encoded(value.hi), _encoded(value.lo)]}
    if isinstance(value, np.ndarray):
        dtype = _DTYPES[value.dtype.kind]
        packed = zlib.compress(np.ascontiguousarray(value, dtype).tobytes(), 1)
        return {"$array": [dtype, list(value.shape), base64.b64encode(packed).decode()]}
    if isinstance(value, Mapping):
        keys = (f"${key}" if key.startswith("$") else key for key in value)
        return dict(zip(keys, map(_encoded, value.values()), strict=True))
    if isinstance(value, list | tuple):
        return [_encoded(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": repr(value)}
    return value


def _decoded(value: Any) -> Any:
    match value:
        case {"$twofold": [hi, lo]}:
            hi = _decoded(hi)
            return DoubleDouble(hi, _decoded(lo).reshape(hi.shape))
        case {"$array": ["<f8" | "<i8" as dtype, shape, text]} if (
            0 <= math.prod(map(int, shape)) < _MOST_CELLS
        ):
            raw = zlib.decompressobj().decompress(base64.b64decode(text), 8 * math.prod(shape) + 1)
            return np.frombuffer(raw, dtype).reshape(shape).copy()
        case {"$float": text}:
            return float(text)
        case dict():
            return {key.removeprefix("$"): _decoded(item) for key, item in value.items()}
        case list():
            return [_decoded(item) for item in value]
    return value


def _checksum(model: Any) -> str:
    return hashlib.sha256(json.dumps(model, separators=(",", ":")).encode()).hexdigest()


def write_archive(path: PathLike, kind: str, content: Mapping[str, Any]) -> None:
    model = _encoded({"kind": kind, **content})
    document = {"format": FORMAT, "version": VERSION, "sha256": _checksum(model), "model": model}
    with atomic(path, MODEL) as stream:
        stream.write(json.dumps(document, indent=1, allow_nan=False).encode() + b"\n")


def read_archive(path: PathLike) -> dict[str, Any]:
    name = quoted(path, 200)
    try:
        with Path(path).expanduser().open("rb") as stream:
            start = stream.read(200)
            document = json.loads(start + stream.read()) if b"{" in start else None
    except OSError as error:
        raise ModelFileError(f"Cannot read the model {name}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise damaged(path, "it is cut short, or is not JSON") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError(f"{name} is not a fitline model. Make one with save(), or --save.")
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise ModelFileError(
            f"{name} was saved by a newer fitline, in format {version}; this one reads up to "
            f"format {VERSION}. Upgrade fitline."
        )
    known = type(version) is int and version >= 1
    if not known or document.get("sha256") != _checksum(document.get("model")):
        raise damaged(path, "its contents do not match their checksum")
    return _decoded(document["model"])


def damaged(path: PathLike, reason: str) -> ModelFileError:
    return ModelFileError(
        f"The model {quoted(path, 200)} is damaged: {reason}. Restore it, or fit again."
    )
