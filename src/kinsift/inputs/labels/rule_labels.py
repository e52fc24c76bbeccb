"""YARA rules in place of a label file: a sample's family is that of the rules that match it."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from kinsift.errors import InputError
from kinsift.inputs.labels.label_file import LabelFile
from kinsift.inputs.labels.label_rows import Label, LabelRows
from kinsift.inputs.labels.rule_names import bare_name, family_of_rule, is_malpedia_name
from kinsift.inputs.notes import some
from kinsift.inputs.walk import File, printable_name

RULE_SUFFIXES = (".yar", ".yara")
SCAN_SECONDS = 60
_NO_FAMILY = ""
# Rules for THOR and LOKI use these. They stay empty, since a file's name says nothing of its family.
_EXTERNAL_VARIABLES = ("filename", "filepath", "extension", "filetype", "owner")


def holds_rules(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in RULE_SUFFIXES


class RuleLabels(LabelFile):
    def __init__(self, path: Path, files: Iterable[File]) -> None:
        """`files` are all that the inputs hold, unpacked."""
        name = printable_name(path)
        rules, broken = _compiled(path)
        matches, self._timed_out = _matches(rules, files)
        every_rule = {rule for found in matches.values() for rule in found}
        self._nameless = sorted({rule for rule, family in every_rule if family is None})
        spellings = _one_spelling_each({family for _, family in every_rule if family})
        labels = []
        for sha256, found in matches.items():
            families = {spellings[family] for _, family in found if family}
            # A member that no rule matches says so itself, or it would take the label of what holds it.
            labels += [Label((sha256,), family) for family in sorted(families or {_NO_FAMILY})]
        self._broken_rules = broken
        super().__init__(name, LabelRows(labels, [], ("sha256",), own_keys=1))

    def unmatched(self) -> list[str]:
        return []  # every row is of a file that was met, if only of a document

    def notes(self) -> list[str]:
        listed = {
            f"rules of {self.name} could not be compiled": self._broken_rules,
            'rules match but name no one family, which `family = "NAME"` in their meta would': self._nameless,
            f"files took over {SCAN_SECONDS} seconds to scan, and have no label": self._timed_out,
        }
        return [f"{len(items)} {text}: {some(items)}" for text, items in listed.items() if items]


def _compiled(path: Path) -> tuple[Any, list[str]]:
    """The rules, and the faults of those that are left out."""
    import yara_x

    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    sources = [file for file in found if file.suffix.lower() in RULE_SUFFIXES and file.is_file()]
    if not sources:
        raise InputError(f"there are no YARA rules at {printable_name(path)}")
    compiler = yara_x.Compiler(relaxed_re_syntax=True)
    for variable in _EXTERNAL_VARIABLES:
        compiler.define_global(variable, "")
    for folder in dict.fromkeys(source.parent for source in sources):
        compiler.add_include_dir(str(folder))
    for number, source in enumerate(sources):
        compiler.new_namespace(f"file{number}")
        with suppress(yara_x.CompileError):  # the other rules of the file are kept
            compiler.add_source(source.read_text("utf-8-sig", errors="replace"), origin=printable_name(source))
    faults = [f"{error['title']} (line {error.get('line')})" for error in compiler.errors()]
    return compiler.build(), faults


def _matches(rules: Any, files: Iterable[File]) -> tuple[dict[str, set[tuple[str, str | None]]], list[str]]:
    """By SHA-256, each matching rule's name and family. Also the ids of the files that took too long."""
    import yara_x

    scanner = yara_x.Scanner(rules)
    scanner.set_timeout(SCAN_SECONDS)
    matches: dict[str, set[tuple[str, str | None]]] = defaultdict(set)
    timed_out = []
    for file in files:
        try:
            data = file.read()
            found = matches[file.origin.sha256 or hashlib.sha256(data).hexdigest()]
            matching = scanner.scan(data).matching_rules
        except OSError:
            continue  # reading it as a sample will say why
        except yara_x.TimeoutError:
            timed_out.append(file.id)
            continue
        found |= {(rule.identifier, family_of_rule(rule.identifier, dict(rule.metadata))) for rule in matching}
    return matches, timed_out


def _one_spelling_each(families: set[str]) -> dict[str, str]:
    """Sources spell a family differently. Malpedia's name is preferred, unless it has one for each of two platforms."""
    alike = defaultdict(list)
    for family in sorted(families):
        alike[bare_name(family)].append(family)
    spellings: dict[str, str] = {}
    for names in alike.values():
        of_malpedia = list(filter(is_malpedia_name, names))
        others = [name for name in names if name not in of_malpedia]
        spellings |= {name: name for name in of_malpedia}
        spellings |= {name: of_malpedia[0] if len(of_malpedia) == 1 else others[0] for name in others}
    return spellings
