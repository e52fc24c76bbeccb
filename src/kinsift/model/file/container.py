"""One data-only file: safetensors for the arrays, with the JSON tree as one more, under a checksum.

In a large file, the arrays of which a command reads little have a sum for each block, and are checked as they are read.
Such a file takes edits as `amendments`.
"""

from __future__ import annotations

import json
import logging
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from kinsift import __version__
from kinsift._util.atomic import replacing
from kinsift._util.checked_arrays import CheckedArray, block_sums
from kinsift.errors import KinsiftError, ModelError
from kinsift.model.file import amendments
from kinsift.model.file.amendments import Pointer
from kinsift.model.file.layout import Layout
from kinsift.model.file.migrations import FORMAT_VERSION, migrated
from kinsift.model.file.schema import Arrays, Encoder, checksum, decode

_HEADER_KEY = "kinsift"
_POINTER_KEY = "amendment"
_TREE = "tree"
_SUMS = "sums/"  # before the name of the array whose blocks they are of
_LARGE_BYTES = 256 << 20
_MOST_GROWTH = 0.25  # of a file, by amendments
_MISFITS = (ValueError, LookupError, TypeError, RecursionError, OverflowError)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Mapped:
    """A file whose arrays are used where they lie. The system reads what is used, and shares it among processes."""

    path: Path
    status: os.stat_result
    layout: Layout
    long_arrays: WeakValueDictionary[str, CheckedArray]
    long_names: frozenset[str]


_in_use: WeakKeyDictionary[mmap.mmap, _Mapped] = WeakKeyDictionary()


def write(root: Any, path: Path, *, whole: bool = False) -> None:
    """An edit of what was read from this very file is added to it where that pays, unless `whole`."""
    if whole or not any(_amend(root, path, memory, mapped) for memory, mapped in list(_in_use.items())):
        _write_whole(root, path)


def _write_whole(root: Any, path: Path) -> None:
    import safetensors.numpy

    encoder = Encoder()
    tree, arrays = encoder.encode(root), encoder.arrays
    arrays[_TREE] = _as_array(tree)
    is_large = sum(array.nbytes for array in arrays.values()) > _LARGE_BYTES
    sums = {_SUMS + name: block_sums(arrays[name]) for name in encoder.read_in_part if is_large}
    arrays |= sums
    holds = tree.get("type") if isinstance(tree, dict) else None
    facts = {"format": FORMAT_VERSION, "written_by": __version__, "holds": holds}
    facts |= {"checksum": _checksum(facts, arrays)} | ({_POINTER_KEY: str(Pointer())} if sums else {})
    with replacing(path) as partial:
        mode = partial.stat().st_mode
        try:
            # One key only: safetensors writes several in a random order.
            safetensors.numpy.save_file(arrays, partial, {_HEADER_KEY: json.dumps(facts)})
        except safetensors.SafetensorError as error:
            raise ModelError(f"cannot write {path}: {error}") from error
        partial.chmod(mode)  # safetensors puts a private file of its own in its place


def _amend(root: Any, path: Path, memory: mmap.mmap, mapped: _Mapped) -> bool:
    """Whether `path` is that mapped file, and has taken an amendment."""
    if not (mapped.long_names and os.access(path, os.W_OK)):
        return False
    with path.open("r+b") as file:
        status = os.fstat(file.fileno())
        # Another name of the file may be somebody's backup.
        if not os.path.samestat(status, mapped.status) or status.st_nlink > 1 or not _is_intact(mapped):
            return False
        layout = Layout.of(file)
        encoder = Encoder(dict(mapped.long_arrays))
        tree = encoder.encode(root)
        if encoder.left_in_file != mapped.long_names:
            return False
        amendment = amendments.packed(encoder.arrays | {_TREE: _as_array(tree)}, _prefix(layout.viewed(memory)))
        if amendment is None or status.st_size + len(amendment) > (1 + _MOST_GROWTH) * layout.end:
            return False
        amendments.append(file, layout, _pointer_of(layout), amendment)
    return True


def _as_array(tree: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(tree, separators=(",", ":")).encode(), np.uint8)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other writers of this model waiting. The system frees the lock of a process that is killed."""
    from filelock import FileLock

    path = path.resolve()
    with FileLock(path.with_name(f".{path.name}.lock")):
        yield


def stamp_of(path: Path) -> str | None:
    """A model file's header. It holds the checksums, and so changes whenever the model does."""
    if not path.is_file():
        return None
    with path.open("rb") as file, suppress(*_MISFITS):
        return Layout.of(file).metadata[_HEADER_KEY]
    return None


def read(path: Path, *, in_place: bool = False) -> Any:
    """With `in_place`, a large file is not copied to memory. Its user must then call `check_unchanged`."""
    with _blaming_the_file(path):
        return decode(*read_tree(path, in_place=in_place))


def read_tree(path: Path, *, in_place: bool = False) -> tuple[Any, Arrays]:
    """The file's tree and arrays in today's format."""
    if not path.is_file():
        raise ModelError(f"{path} is not a model file" if path.exists() else f"there is no model at {path}")
    with _blaming_the_file(path), path.open("rb") as file:
        layout = Layout.of(file)
        if _HEADER_KEY not in layout.metadata:
            raise ModelError(f"{path} is not a kinsift model")
        version = _facts_of(layout)["format"]
        if version > FORMAT_VERSION:
            raise ModelError(f"{path} has format {version}, newer than this kinsift reads: upgrade it")
        arrays = _arrays_in(file, path, layout, in_place)
    with _blaming_the_file(path):
        _log.debug("opening %s, of format %s", path, version)
        return migrated(json.loads(arrays.pop(_TREE).tobytes()), arrays, version)


def _arrays_in(file: BinaryIO, path: Path, layout: Layout, in_place: bool) -> Arrays:
    facts, status = _facts_of(layout), os.fstat(file.fileno())
    may_go_on = facts.pop(_POINTER_KEY, None) is not None
    if status.st_size < layout.end or (status.st_size > layout.end and not may_go_on):
        raise ValueError("the arrays do not fill the file")
    is_mapped = in_place and status.st_size > _LARGE_BYTES
    memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if is_mapped else None
    arrays = layout.copied(file) if memory is None else layout.viewed(memory)
    if facts.pop("checksum") != _checksum(facts, arrays):
        raise ModelError(f"{path} is damaged: its checksum does not match")
    long = {name: CheckedArray(arrays[name], arrays[_SUMS + name], str(path)) for name in _long_names(arrays)}
    if any(pointer := _pointer_of(layout)):
        arrays = amendments.read(file, pointer, _prefix(arrays))
    if memory is None:
        return arrays | {name: np.asarray(array) for name, array in long.items()}
    _in_use[memory] = _Mapped(path, status, layout, WeakValueDictionary(long), frozenset(long))
    return arrays | long


def _facts_of(layout: Layout) -> dict[str, Any]:
    return dict(json.loads(layout.metadata[_HEADER_KEY]))


def _pointer_of(layout: Layout) -> Pointer:
    return Pointer.of(_facts_of(layout).get(_POINTER_KEY, ""))


def _long_names(arrays: Arrays) -> list[str]:
    return [name for name in arrays if _SUMS + name in arrays]


def _prefix(arrays: Arrays) -> bytes:
    long = {each for name in _long_names(arrays) for each in (name, _SUMS + name)}
    return amendments.prefix_of(array for name, array in arrays.items() if name not in long)


def _checksum(facts: dict[str, Any], arrays: Arrays) -> str:
    """It covers the header's facts too, where there are more than the format's number.

    Of a long array it covers the type and the sums. The layout fixes its length.
    """
    told = {_HEADER_KEY: np.frombuffer(json.dumps(facts).encode(), np.uint8)} if len(facts) > 1 else {}
    return checksum(arrays | told | {name: arrays[name][:0] for name in _long_names(arrays)})


@contextmanager
def _blaming_the_file(path: Path) -> Iterator[None]:
    """A file may hold anything, so whatever does not fit the schema is the file's fault."""
    try:
        yield
    except KinsiftError:
        raise
    except _MISFITS as error:
        raise ModelError(f"{path} is damaged or is not a kinsift model") from error


def check_unchanged() -> None:
    for mapped in list(_in_use.values()):
        if not _is_intact(mapped):
            raise ModelError(f"{mapped.path} was written over while it was in use: run the command again")


def _is_intact(mapped: _Mapped) -> bool:
    """Whether its arrays still are what they were. So they are if it has been replaced or amended, as kinsift does."""
    try:
        then, now = mapped.status, mapped.path.stat()
        if not os.path.samestat(then, now) or (then.st_mtime_ns, then.st_size) == (now.st_mtime_ns, now.st_size):
            return True
        with mapped.path.open("rb") as file:
            is_same = _facts_of(Layout.of(file))["checksum"] == _facts_of(mapped.layout)["checksum"]
        return bool(mapped.long_names) and is_same and now.st_size >= mapped.layout.end
    except OSError:
        return True
    except _MISFITS:
        return False
