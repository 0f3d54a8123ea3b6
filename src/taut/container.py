"""The envelope of a model file: safetensors, with one JSON header entry and a checksum.

A document is a tree of dictionaries, lists, scalars and numeric arrays. Each array goes into a
tensor named after its place in the tree, and `{"$tensor": name}` stands for it in the header.
"""

import hashlib
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from taut import __version__
from taut.errors import InputError
from taut.text import printable

FORMAT_VERSION = 1
HEADER_KEY = "taut"
# Whatever walks a loaded model recurses, and must stay within the interpreter's stack.
_DEEPEST = 128
# What comes of using a value of the wrong type, size or depth.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)

type Document = dict[str, Any]
type Tensors = dict[str, NDArray[Any]]


def pack(document: Document) -> bytes:
    tensors: Tensors = {}
    header = {key: _to_header(value, key, tensors) for key, value in document.items()}
    header |= {"format_version": FORMAT_VERSION, "written_by": f"taut {__version__}"}
    header["checksum"] = _checksum(header, tensors)
    return safetensors.numpy.save(tensors, metadata={HEADER_KEY: _canonical(header)})


def unpack(file: Path) -> Document:
    # Python's error for a missing or unreadable file is clearer than safetensors' is.
    file.open("rb").close()
    try:
        with safe_open(file, "np") as opened:
            header = _versioned_header(opened.metadata(), file)
            tensors = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
        # A tensor without entries may claim any length, and so stand for any number of rows.
        if max(map(_extent, tensors.values()), default=0) > file.stat().st_size:
            raise damaged(file, "an array is larger than the file")
        if header.pop("checksum") != _checksum(header, tensors):
            raise damaged(file, "its checksum does not match")
        return {key: _from_header(value, tensors) for key, value in header.items()}
    except InputError:
        raise
    except (SafetensorError, OSError, *MALFORMED) as error:
        raise InputError(
            f"{printable(str(file))} is not a taut model file, or it is damaged or cut short. "
            "Check the name, or copy or fit the model again."
        ) from error


def damaged(file: Path, reason: str) -> InputError:
    return InputError(f"{printable(str(file))} is damaged: {reason}. Copy or fit the model again.")


def _versioned_header(metadata: dict[str, str] | None, file: Path) -> Document:
    header: Document = json.loads((metadata or {})[HEADER_KEY])
    # Before the checksum, since a later format may compute that differently.
    version = header["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(
            f"{printable(str(file))} was saved by a newer taut, in format version {version}; "
            f"taut {__version__} reads up to version {FORMAT_VERSION}. Upgrade taut to load it."
        )
    return header


def _extent(tensor: NDArray[Any]) -> int:
    return math.prod(max(side, 1) for side in tensor.shape)


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def _checksum(header: Document, tensors: Tensors) -> str:
    digest = hashlib.sha256(_canonical(header).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(_canonical([name, tensor.dtype.name, tensor.shape]).encode())
        digest.update(tensor.data)
    return f"sha256:{digest.hexdigest()}"


def _to_header(value: Any, name: str, tensors: Tensors) -> Any:
    if isinstance(value, dict):
        return {key: _to_header(item, f"{name}.{key}", tensors) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_header(item, f"{name}.{i}", tensors) for i, item in enumerate(value)]
    if isinstance(value, np.ndarray):
        # safetensors writes the raw buffer, so any other layout would be saved scrambled.
        tensors[name] = np.asarray(value, dtype=value.dtype.newbyteorder("<"), order="C")
        return {"$tensor": name}
    scalar = value.item() if isinstance(value, np.generic) else value
    if isinstance(scalar, float) and not math.isfinite(scalar):
        return {"$float": repr(scalar)}
    return scalar


def _from_header(value: Any, tensors: Tensors, depth: int = 0) -> Any:
    if depth > _DEEPEST:
        raise ValueError("the header is nested too deeply")
    if isinstance(value, list):
        return [_from_header(item, tensors, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    if "$tensor" in value:
        # Each is used once, so that a small file cannot stand for a huge model.
        return tensors.pop(value["$tensor"])
    if "$float" in value:
        return float(value["$float"])
    return {key: _from_header(item, tensors, depth + 1) for key, item in value.items()}
