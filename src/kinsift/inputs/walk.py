"""The files under the paths that a user names."""

from __future__ import annotations

import io
import os
import re
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from kinsift.samples import Failure, Origin

if TYPE_CHECKING:
    from kinsift.programs.program import Program

PATH_SEPARATORS = re.compile(r"[/\\!]")


@dataclass(frozen=True)
class File:
    """A file on disk, or an archive's member held in memory."""

    id: str
    content: Path | bytes
    size: int
    family: str | None = None
    given: bool = False  # named by the user, not found in a folder
    details: Origin | None = None  # set by unpacking, after which `content` is unpacked and without what it carried
    program: Program | None = None  # of a script, which is read as it is opened
    parts: tuple[Path, ...] = ()  # of a split archive, in order; `content` is the one that a user would open

    @classmethod
    def described(cls, origin: Origin, content: bytes) -> File:
        return cls(origin.id, content, len(content), origin.family, details=origin)

    @property
    def name(self) -> str:
        return PATH_SEPARATORS.split(self.id)[-1]

    @property
    def origin(self) -> Origin:
        return self.details or Origin(self.id, family=self.family)

    def open(self) -> BinaryIO:
        return self.content.open("rb") if isinstance(self.content, Path) else io.BytesIO(self.content)

    def read(self, size: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(size)


def printable_name(name: str | Path) -> str:
    """The name with bytes that are not UTF-8 spelled out, so that it can be written anywhere."""
    return (
        str(name)
        .encode("utf-8", "surrogatepass" if os.name == "nt" else "surrogateescape")
        .decode("utf-8", "backslashreplace")
    )


def describe_os_error(error: OSError) -> str:
    return f"cannot be read: {(error.strerror or str(error)).lower()}"


def walk(paths: Sequence[Path]) -> Iterator[File | Failure]:
    """Every file, in name order, with the top-level folder that holds it as its family. Links are followed."""
    for root in paths:
        yield from _walk(Path(root))


def _walk(root: Path) -> Iterator[File | Failure]:
    followed: set[tuple[int, int]] = set()
    stack: list[tuple[Path, str | None, tuple[tuple[int, int], ...]]] = [(root, None, ())]
    while stack:
        path, family, ancestors = stack.pop()
        origin = Origin(printable_name(path), family=family)
        try:
            status = path.stat()
            if stat.S_ISREG(status.st_mode):
                yield File(origin.id, path, status.st_size, family, given=not ancestors)
            elif not stat.S_ISDIR(status.st_mode):
                yield Failure(origin, "not a regular file (a pipe, socket or device)")
            elif (folder := (status.st_dev, status.st_ino)) in ancestors:
                yield Failure(origin, "a link loop: it leads back to a folder that holds it")
            elif path.is_symlink() and folder in followed:
                yield Failure(origin, "a second link to a folder that has been read")
            else:
                if path.is_symlink():
                    followed.add(folder)
                if len(ancestors) == 1:
                    family = printable_name(path.name)
                children = sorted(path.iterdir(), key=lambda child: child.name, reverse=True)
                stack += [(child, family, (*ancestors, folder)) for child in children]
        except OSError as error:
            yield Failure(origin, describe_os_error(error))
