"""A draft rule, and what a rule is made for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from kinsift.kinship.holdings import Holdings


@dataclass(frozen=True)
class Rule:
    text: str
    members_matched: int
    members_scanned: int
    known_matched: int
    known_scanned: int
    cluster_size: int = 0
    notes: list[str] = field(default_factory=list)  # what to know before deploying it

    def summary(self) -> str:
        members, known = "was tested on no member", "was tested on no known sample: give some with --known"
        if self.members_scanned:
            members = f"matches {self.members_matched} of {self.members_scanned} members"
        if 0 < self.members_scanned < self.cluster_size:
            members = (
                f"was tested on {self.members_scanned} of the {self.cluster_size} members "
                f"and matches {self.members_matched}"
            )
        if self.known_scanned:
            known = f"matches {self.known_matched} of {self.known_scanned} known samples"
        return "; ".join([f"{members}, and {known}", *self.notes])


@dataclass(frozen=True)
class Subject:
    """A family or a cluster. Its members go by their SHA-256."""

    name: str
    is_family: bool
    size: int
    members: Sequence[str]  # those that are best read first come first
    at_hand: Sequence[str]  # those of them whose files are likely to be found, in the same order
    holdings: Callable[[], Holdings]  # of all of a family's rows, or of some of a cluster's
    kept_strings: Callable[[], Sequence[Sequence[str]]] = tuple  # what the collection has of some members
    largest_file: int = 0  # in bytes, by the collection
