"""The guard on every output: it replaces only an earlier output of its own kind, and never an input."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from kinsift.errors import SettingError

_HEAD_BYTES = 4096


@dataclass(frozen=True)
class Output:
    description: str
    signature: bytes  # a regular expression that the first bytes of such a file match

    def check(self, path: Path, inputs: Iterable[Path | None] = ()) -> None:
        """Refuse, before any long work, a place where this cannot go, or where it would destroy something else."""
        folder = path.resolve().parent
        if not folder.is_dir():
            raise SettingError(f"cannot write {path}: there is no folder {path.parent}")
        if path.exists():
            self._check_replaceable(path, inputs)
        if not os.access(folder, os.W_OK):
            raise SettingError(f"cannot write {path}: its folder is read-only")

    def _check_replaceable(self, path: Path, inputs: Iterable[Path | None]) -> None:
        if any(given and given.exists() and given.samefile(path) for given in inputs):
            raise SettingError(f"{path} is an input of this command, and would be overwritten: choose another name")
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(_HEAD_BYTES)
            if not head or re.match(self.signature, head, re.DOTALL):
                return
        raise SettingError(f"{path} exists and is not {self.description}: choose another name")


MODEL = Output("a kinsift model", rb'.{8}\{"__metadata__":\{"kinsift":"(?![^}]*holds\\": \\"search)')
SEARCH = Output("the state of a kinsift search", rb'.{8}\{"__metadata__":\{"kinsift":"(?![^}]*holds\\": \\"(?!search))')
REPORT = Output("a kinsift report", rb"<!doctype html>\n.*<title>kinsift")
RULES = Output("a file of kinsift's draft rules", rb"(?://[^\n]*\n)+rule kinsift_")
PICTURE = Output("a saliency map by kinsift", rb"\x89PNG.{29}.{4}tEXtSoftware\0kinsift")
