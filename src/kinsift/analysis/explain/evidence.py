"""What an explanation holds."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from kinsift.model.verdicts import Verdict


@dataclass(frozen=True)
class Neighbour:
    """A known sample near the one explained."""

    id: str
    sha256: str | None
    family: Any
    distance: float


@dataclass(frozen=True)
class Evidence:
    kind: str  # function, import, string, feature, call, nodes or region
    text: str
    weight: float | None = None  # for programs its part of the similarity, otherwise LIME's or the saliency's weight
    families: int | None = None  # the known families that hold it
    address: int | None = None  # of a function in this sample
    known_address: int | None = None  # of its counterpart in the nearest known sample
    part: int | None = None  # its position among the sample's functions, imports, strings or parts
    unit: str | None = None  # "line" where the addresses are a script's line numbers


@dataclass(frozen=True)
class Node:
    """A function or import next to the best matched function."""

    role: str  # centre, caller, callee or import
    text: str
    known_address: int | None = None
    unit: str | None = None


def place_of(address: int, unit: str | None) -> str:
    return f"{unit} {address}" if unit else hex(address)


@dataclass(frozen=True)
class Explanation:
    verdict: Verdict
    neighbours: list[Neighbour] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)  # for the nearest family
    new: list[Evidence] = field(default_factory=list)  # for an unknown: what sets it apart
    attended: list[Evidence] = field(default_factory=list)  # the calls that a trace encoder's attention rests on
    set_aside: dict[str, int] = field(default_factory=dict)  # counts of what is common, or not the program's own
    composition: dict[str, float] = field(default_factory=dict)  # a program's shares of runtime, libraries and own code
    neighbourhood: list[Node] = field(default_factory=list)
    saliency: np.ndarray | None = None  # of an image: height x width, from 0 to 1
    image: np.ndarray | None = None  # channels x height x width

    def record(self) -> dict[str, Any]:
        lists = ("neighbours", "evidence", "new", "attended", "neighbourhood")
        saliency = {} if self.saliency is None else {"saliency": self.saliency.astype(float).round(3).tolist()}
        listed = {name: [_present(item) for item in getattr(self, name)] for name in lists}
        return (
            self.verdict.record() | listed | {"set_aside": self.set_aside, "composition": self.composition} | saliency
        )


def _present(item: Any) -> dict[str, Any]:
    return {name: value for name, value in asdict(item).items() if value is not None and name != "part"}
