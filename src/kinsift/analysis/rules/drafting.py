"""From subjects to rules. A first scan shows which patterns the files really hold, and a second checks the rules."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kinsift._util.progress import Progress, silent
from kinsift.analysis.rules.choosing import FEWEST_MATCHES, Group, groups_of
from kinsift.analysis.rules.files import FilesAtHand, Sample, paths_of
from kinsift.analysis.rules.guards import Form, form_of_file, size_guard
from kinsift.analysis.rules.patterns import Pattern
from kinsift.analysis.rules.rule import Rule, Subject
from kinsift.analysis.rules.source import probe_source, rule_names, rule_source
from kinsift.analysis.rules.witnesses import Witness, read_witnesses
from kinsift.filetypes.identify import is_zipped_program
from kinsift.model.model import Model

SCAN_SECONDS = 60


@dataclass
class _Draft:
    subject: Subject
    witnesses: list[Witness]
    held: dict[str, set[str]] = field(default_factory=dict)  # by scanned member, the patterns' sources
    forms: list[Form] = field(default_factory=list)  # of those members
    in_others: set[str] = field(default_factory=set)
    likest_other: tuple[int, str] = (0, "")  # how many patterns it holds, and which file it is

    def __post_init__(self) -> None:
        self.patterns: dict[str, Pattern] = {}
        offered = (pattern for witness in self.witnesses for pattern in witness.patterns)
        for pattern in sorted(offered, key=lambda pattern: pattern.rank):
            self.patterns.setdefault(pattern.source, pattern)
        self.sources = list(self.patterns)

    def groups(self, *, whoever_holds_them: bool = False) -> list[Group]:
        """A member whose file is not at hand is taken to hold what it offers, unless it is compressed."""
        unscanned = [each for each in self.witnesses if each.sha256 not in self.held and not _is_zipped(each.form)]
        members = [*self.held.values(), *({pattern.source for pattern in each.patterns} for each in unscanned)]
        usable = [each for each in self.patterns.values() if whoever_holds_them or each.source not in self.in_others]
        return groups_of(usable, members)

    def all_forms(self) -> list[Form]:
        return self.forms + [each.form for each in self.witnesses if each.form and each.sha256 not in self.held]


def draft_rules(
    model: Model,
    subjects: Sequence[Subject],
    files: FilesAtHand,
    named: Mapping[str, str] | None = None,
    progress: Progress = silent,
) -> dict[str, Rule | str]:
    """By subject, its rule or else why it has none. `named` are the families of the batch's known files, by hash.

    No rule may match another subject's member, a named file, a training file, or anything under `files.known`.
    """
    references = model.references
    members = {sha256 for subject in subjects for sha256 in subject.members}
    own_ids = (id for id, sha256 in zip(references.ids, references.sha256, strict=True) if sha256 in members)
    witnesses = read_witnesses(model, subjects, files, [*files.inputs, *paths_of(own_ids)], progress)
    drafts = {subject.name: _Draft(subject, witnesses[subject.name]) for subject in subjects}
    roles = {sha256: f"which is named {family}" for sha256, family in (named or {}).items()}
    roles |= {sha256: f"of {label}" for sha256, label in zip(references.sha256, references.labels, strict=True)}
    scan = _Scan(drafts, files, roles, progress)
    scan.probe([*files.inputs, *paths_of(references.ids)])

    groups = {name: draft.groups() for name, draft in drafts.items()}
    sources = {
        name: rule_source(scan.identifiers[name], draft.subject, groups[name], draft.all_forms())
        for name, draft in drafts.items()
        if groups[name]
    }
    matched, alarms = scan.check(sources)
    found: dict[str, Rule | str] = {}
    for name, draft in drafts.items():
        if name in sources:
            known = len(scan.known - draft.held.keys())
            counts = matched[name], len(draft.held), alarms[name], known, draft.subject.size
            found[name] = Rule(sources[name], *counts, _notes(draft, groups[name]))
        else:
            found[name] = _why_none(draft)
    return found


class _Scan:
    """`roles` say of each known file, by its hash, whose it is."""

    def __init__(
        self, drafts: Mapping[str, _Draft], files: FilesAtHand, roles: Mapping[str, str], progress: Progress
    ) -> None:
        self.drafts, self.files, self.roles, self.progress = drafts, files, roles, progress
        self.identifiers = rule_names(drafts)
        self.owners: dict[str, list[str]] = defaultdict(list)
        for name, draft in drafts.items():
            for sha256 in draft.subject.members:
                self.owners[sha256].append(name)
        self.known: set[str] = set()  # the known files that were scanned
        self._paths_with_hits: list[Path] = []

    def probe(self, paths: Sequence[Path]) -> None:
        probes = {name: probe_source(self.identifiers[name], each.sources) for name, each in self.drafts.items()}
        probes = {name: source for name, source in probes.items() if self.drafts[name].sources}
        for done, (sample, hits) in enumerate(self._matches(probes, self._samples(paths))):
            self.progress("trying patterns", done, 0)
            owners = self.owners.get(sample.sha256, [])
            if sample.sha256 in self.roles or not owners:
                self.known.add(sample.sha256)
            if hits:
                self._paths_with_hits.append(sample.path)
            for name in {*owners, *hits}:
                draft = self.drafts[name]
                held = {draft.sources[int(identifier[2:])] for identifier in hits.get(name, ())}
                if name in owners:
                    draft.held[sample.sha256] = held
                    draft.forms.append(form_of_file(sample))
                else:
                    draft.in_others |= held
                    draft.likest_other = max(draft.likest_other, (len(held), self._described(sample)))

    def check(self, rules: Mapping[str, str]) -> tuple[Counter[str], Counter[str]]:
        """For each rule, the members and the known files that it matches. One without any pattern cannot match."""
        matched: Counter[str] = Counter()
        alarms: Counter[str] = Counter()
        for sample, hits in self._matches(rules, self.files.samples(self._paths_with_hits)):
            owners = self.owners.get(sample.sha256, [])
            matched.update(hits.keys() & owners)
            alarms.update(hits.keys() - owners if sample.sha256 in self.known else ())
        return matched, alarms

    def _samples(self, paths: Sequence[Path]) -> Iterator[Sample]:
        """The batch's other files, and whatever has taken a training file's place, say nothing."""
        seen = set()
        for sample in self.files.samples(paths):
            if sample.sha256 in self.owners or sample.sha256 in self.roles:
                seen.add(sample.sha256)
                yield sample
        yield from (sample for sample in self.files.samples(self.files.known) if sample.sha256 not in seen)

    def _described(self, sample: Sample) -> str:
        owners = [f"of {name}" for name in self.owners.get(sample.sha256, [])]
        return f"{sample.file.id}, {self.roles.get(sample.sha256) or next(iter(owners), 'which was given as known')}"

    def _matches(
        self, sources: Mapping[str, str], samples: Iterable[Sample]
    ) -> Iterator[tuple[Sample, dict[str, list[str]]]]:
        """For each file, the subjects whose rule matches it, with the patterns found."""
        import yara_x

        if not sources:
            return
        scanner = yara_x.Scanner(yara_x.compile("\n".join(sources.values())))
        scanner.set_timeout(SCAN_SECONDS)
        scanner.max_matches_per_pattern(1)
        names = {self.identifiers[name]: name for name in sources}
        for sample in samples:
            try:
                rules = scanner.scan(sample.data).matching_rules
            except yara_x.TimeoutError:
                continue  # and so it is not counted as scanned
            yield sample, {names[r.identifier]: [p.identifier for p in r.patterns if p.matches] for r in rules}


def _is_zipped(form: Form | None) -> bool:
    return form is not None and (form.type == "zip" or is_zipped_program(form.type))


def _notes(draft: _Draft, groups: Sequence[Group]) -> list[str]:
    forms, notes = draft.all_forms(), []
    guards = {"header": bool(forms), "size": bool(size_guard(forms, draft.subject.largest_file))}
    if lacking := " or ".join(name for name, is_known in guards.items() if not is_known):
        notes.append(f"it has no guard on {lacking}, since no member's file is at hand")
    if any(form.is_packed for form in forms):
        notes.append("it is for unpacked files, and some members were packed")
    if any(form.is_wrapped for form in forms):
        notes.append("it is for the programs themselves, and not for the installers or documents that held some")
    if all(group.letter == "c" for group in groups):
        notes.append("it rests on code, which another compiler will change")
    return notes


def _why_none(draft: _Draft) -> str:
    if not draft.witnesses:
        advice = ": give some of its files with --samples" * draft.subject.is_family
        return f"no member's file is at hand, and a model keeps only hashes of text and code{advice}"
    if draft.groups(whoever_holds_them=True):
        count, file = draft.likest_other
        return f"{count} of its {len(draft.patterns)} patterns are also in {file}; that may be a relative"
    if (forms := draft.all_forms()) and all(map(_is_zipped, forms)):
        return "its files are compressed archives, whose text YARA cannot see"
    offered = [{pattern.source for pattern in witness.patterns} for witness in draft.witnesses]
    if groups_of(list(draft.patterns.values()), offered):
        return "its text is encoded or put together at run time, and YARA sees only the bytes of the file"
    code = "" if draft.held else ", and code can be taken only from a member's file"
    return (
        f"it has fewer than {FEWEST_MATCHES} telling strings or functions beside those that libraries and "
        f"other families hold{code}"
    )
