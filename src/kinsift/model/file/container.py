"""One data-only file: safetensors for the arrays, with the JSON tree as one more, under a checksum."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from kinsift import __version__
from kinsift._util.atomic import replacing
from kinsift.errors import KinsiftError, ModelError
from kinsift.model.file.mapped_arrays import mapped_arrays, written_over
from kinsift.model.file.migrations import FORMAT_VERSION, migrated
from kinsift.model.file.schema import Arrays, checksum, decode, encode

_HEADER_KEY = "kinsift"
_TREE = "tree"
_LARGE_BYTES = 256 << 20
_log = logging.getLogger(__name__)


def write(root: Any, path: Path) -> None:
    tree, arrays = encode(root)
    arrays[_TREE] = np.frombuffer(json.dumps(tree, separators=(",", ":")).encode(), np.uint8)
    # One key only: safetensors writes several in a random order.
    holds = tree.get("type") if isinstance(tree, dict) else None
    facts = {"format": FORMAT_VERSION, "written_by": __version__, "holds": holds}
    header = {_HEADER_KEY: json.dumps(facts | {"checksum": _checksum(facts, arrays)})}
    with replacing(path) as partial:
        mode = partial.stat().st_mode
        try:
            safetensors.numpy.save_file(arrays, partial, header)
        except safetensors.SafetensorError as error:
            raise ModelError(f"cannot write {path}: {error}") from error
        partial.chmod(mode)  # safetensors puts a private file of its own in its place


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other writers of this model waiting. The system frees the lock of a process that is killed."""
    from filelock import FileLock

    path = path.resolve()
    with FileLock(path.with_name(f".{path.name}.lock")):
        yield


def read(path: Path, *, in_place: bool = False) -> Any:
    """With `in_place`, a large file is not copied to memory. Its user must then call `check_unchanged`."""
    with _blaming_the_file(path):
        return decode(*read_tree(path, in_place=in_place))


def read_tree(path: Path, *, in_place: bool = False) -> tuple[Any, Arrays]:
    """The file's tree and arrays in today's format."""
    if not path.is_file():
        raise ModelError(f"{path} is not a model file" if path.exists() else f"there is no model at {path}")
    with _blaming_the_file(path), safetensors.safe_open(path, "numpy", backend="pread") as file:
        if _HEADER_KEY not in (file.metadata() or {}):
            raise ModelError(f"{path} is not a kinsift model")
        header = json.loads(file.metadata()[_HEADER_KEY])
        if header["format"] > FORMAT_VERSION:
            raise ModelError(f"{path} has format {header['format']}, newer than this kinsift reads: upgrade it")
        if in_place and path.stat().st_size > _LARGE_BYTES:
            arrays = mapped_arrays(path, file)
        else:
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
        if header.pop("checksum") != _checksum(header, arrays):
            raise ModelError(f"{path} is damaged: its checksum does not match")
        _log.debug("opening %s, of format %s", path, header["format"])
        return migrated(json.loads(arrays.pop(_TREE).tobytes()), arrays, header["format"])


def _checksum(facts: dict[str, Any], arrays: Arrays) -> str:
    """It covers the header's facts too, where there are more than the format's number."""
    told = {_HEADER_KEY: np.frombuffer(json.dumps(facts).encode(), np.uint8)} if len(facts) > 1 else {}
    return checksum(arrays | told)


@contextmanager
def _blaming_the_file(path: Path) -> Iterator[None]:
    """A file may hold anything, so whatever does not fit the schema is the file's fault."""
    try:
        yield
    except KinsiftError:
        raise
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise ModelError(f"{path} is damaged or is not a kinsift model") from error


def check_unchanged() -> None:
    if path := written_over():
        raise ModelError(f"{path} was written over while it was in use: run the command again")
