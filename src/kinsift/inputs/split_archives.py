"""Split archives among the files on disk."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from kinsift.inputs.containers.volumes import Volume, belong_together, check_complete, joined, volume_named
from kinsift.inputs.options import Limits
from kinsift.inputs.walk import File, printable_name
from kinsift.samples import Failure

_HEAD_BYTES = 32


def with_parts(files: Iterable[File | Failure]) -> Iterator[File | Failure]:
    """Any part stands for its whole archive, which comes once, under the name of the part that one would open."""
    sets_in = lru_cache(1)(_sets_in)
    taken: set[Path] = set()
    for file in files:
        if not (isinstance(file, File) and isinstance(file.content, Path) and (volume := volume_named(file.name))):
            yield file
            continue
        parts = sets_in(file.content.parent).get((volume.whole, volume.scheme), ())
        if file.content not in parts:
            yield file
        elif file.content not in taken:
            taken.update(parts)
            main = parts[-1 if volume.scheme == "zip" else 0]
            yield replace(file, id=printable_name(main), content=main, size=_size(parts), parts=parts)


def _size(parts: tuple[Path, ...]) -> int:
    with suppress(OSError):  # reading them will say so
        return sum(part.stat().st_size for part in parts)
    return 0


def _sets_in(folder: Path) -> dict[tuple[str, str], tuple[Path, ...]]:
    """The parts of each split archive, in order."""
    named: dict[tuple[str, str], dict[int, Path]] = defaultdict(dict)
    with suppress(OSError):
        for path in folder.iterdir():
            if (volume := volume_named(path.name)) and path.is_file():
                named[volume.whole, volume.scheme][volume.number] = path
    ordered = {key: tuple(path for _, path in sorted(paths.items())) for key, paths in named.items() if len(paths) > 1}
    return {key: parts for key, parts in ordered.items() if _are_parts(key[1], parts)}


def _are_parts(scheme: str, paths: tuple[Path, ...]) -> bool:
    with suppress(OSError):
        heads = [File("", path, 0).read(_HEAD_BYTES) for path in paths]
        return belong_together(scheme, heads, [path.stat().st_size for path in paths])
    return False


def put_together(file: File, limits: Limits) -> File:
    """In memory, but for a RAR archive, whose reader opens the other parts by their names."""
    volumes: list[Volume] = [volume for part in file.parts if (volume := volume_named(part.name))]
    if not volumes:
        return file
    check_complete(volumes)
    if volumes[0].scheme == "rar":
        return file
    limits.check_file_size(file.size)
    data = joined(volumes[0].scheme, [part.read_bytes() for part in file.parts])
    return replace(file, content=data, size=len(data), parts=())
