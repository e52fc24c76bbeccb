"""A file of draft YARA rules. It ends in a seal, by which a later run can tell whether anyone has edited it."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from kinsift._util import destinations
from kinsift._util.atomic import replacing
from kinsift.analysis.rules.rule import Rule
from kinsift.errors import SettingError

_SEAL = "// kinsift replaces this file only as long as it is unedited: {}\n"
# What kinsift wrote before it sealed its drafts.
_UNSEALED = re.compile(
    rb"(?:// (?:matches|was tested)[^\n]*\nrule kinsift_\w+\n\{\n    meta:\n"
    rb'        description = "Draft by kinsift. Test it on goodware before use."\n    strings:\n'
    rb"(?:        \$p\d+ = [^\n]*\n)+    condition:\n        \d+ of them\n\}\n\n?)+"
)


def check_rules_file(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    destinations.RULES.check(path, inputs)
    held = _content(path)
    if held and not _is_sealed(held) and not _UNSEALED.fullmatch(held):
        raise SettingError(f"{path} has been edited since kinsift wrote it: choose another name, or move it away")


def rules_text(rules: Iterable[Rule]) -> str:
    return "\n".join(f"// {rule.summary()}\n{rule.text}" for rule in rules)


def write_rules_file(path: Path, rules: str) -> list[str]:
    """Gives notes for the user."""
    check_rules_file(path)
    held, content, notes = _content(path), rules.encode("ascii"), []
    if held and held != content and not _is_sealed(held):
        notes.append(
            f"An earlier kinsift wrote {path}, which may have been edited: it is now {destinations.set_aside(path)}."
        )
    with replacing(path) as partial:
        partial.write_bytes(_sealed(content) if content else b"")
    return notes


def _content(path: Path) -> bytes:
    return path.read_bytes().replace(b"\r\n", b"\n") if path.exists() else b""


def _sealed(content: bytes) -> bytes:
    return content + _SEAL.format(hashlib.sha256(content).hexdigest()[:16]).encode()


def _is_sealed(content: bytes) -> bool:
    return content == _sealed(content[: -len(_sealed(b""))])
