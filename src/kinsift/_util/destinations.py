"""The guard on every output: it replaces only an earlier output of its own kind, and never an input."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from kinsift._util.atomic import replacing
from kinsift.errors import SettingError

_HEAD_BYTES = 4096


@dataclass(frozen=True)
class Output:
    description: str
    signature: bytes  # a regular expression that the first bytes of such a file match

    def check(self, path: Path, inputs: Iterable[Path | None] = ()) -> None:
        """Refuse, before any long work, a place where this cannot go, or where it would destroy something else.

        `inputs` include the files that the command makes for itself, such as a collection.
        """
        folder = path.resolve().parent
        if not folder.is_dir():
            raise SettingError(f"cannot write {path}: there is no folder {path.parent}")
        if any(given and is_same_file(given, path) for given in inputs):
            raise SettingError(f"{path} is an input of this command, and would be overwritten: choose another name")
        if path.exists():
            self._check_replaceable(path)
        if not os.access(folder, os.W_OK):
            raise SettingError(f"cannot write {path}: its folder is read-only")

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        """As `atomic.replacing`, with a second check: another file may have taken the place during the work."""
        with replacing(path) as partial:
            yield partial
            self.check(path)

    def _check_replaceable(self, path: Path) -> None:
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(_HEAD_BYTES)
            if not head or re.match(self.signature, head, re.DOTALL):
                return
        raise SettingError(f"{path} exists and is not {self.description}: choose another name")


def is_same_file(first: Path, second: Path) -> bool:
    """Also if it has yet to be made."""
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def set_aside(path: Path) -> Path:
    """Copy a file that is about to be replaced to a free name beside it."""
    names = (path.with_name(f"{path.name}.replaced-{number}") for number in count(1))
    copy = next(name for name in names if not os.path.lexists(name))
    with replacing(copy) as partial:
        shutil.copy2(path, partial)
    return copy


MODEL = Output("a kinsift model", rb'.{8}\{"__metadata__":\{"kinsift":"(?![^}]*holds\\": \\"search)')
SEARCH = Output("the state of a kinsift search", rb'.{8}\{"__metadata__":\{"kinsift":"(?![^}]*holds\\": \\"(?!search))')
REPORT = Output("a kinsift report", rb"<!doctype html>\n.*<title>kinsift")
RULES = Output("a file of kinsift's draft rules", rb"(?://[^\n]*\n)+rule kinsift_")
PICTURE = Output("a saliency map by kinsift", rb"\x89PNG.{29}.{4}tEXtSoftware\0kinsift")
