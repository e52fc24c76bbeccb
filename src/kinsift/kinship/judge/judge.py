"""The fitted judge. scripts/judge remakes it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import xxhash
from safetensors import safe_open
from safetensors.numpy import save_file

from kinsift.errors import ModelError
from kinsift.kinship.judge.facts import FACTS, pair_facts
from kinsift.kinship.judge.network import Networks, Scaling
from kinsift.kinship.judge.sides import Side
from kinsift.openset.confidence import expit

WEIGHTS = Path(__file__).with_name("judge.safetensors")
FAINT_SIMILARITY = 0.02  # pairs with less are not put before the judge, nor was it fitted on them
NAMING_SIMILARITY = 0.15  # where the judged similarity passes from strangers to kin
KIN_CHANCE = 0.5
SURE_CHANCE = 0.9


@dataclass(frozen=True)
class Judge:
    scaling: Scaling
    networks: Networks
    strangers_named: float  # its share of the strangers on bases that were kept out of its fitting
    version: str = ""

    @classmethod
    def read(cls, path: Path) -> Judge:
        with safe_open(path, "numpy") as file:
            about = json.loads(file.metadata()["about"])
            # In double precision, the order in which a machine adds them moves no verdict.
            arrays = {name: file.get_tensor(name).astype(float) for name in Scaling._fields + Networks._fields}
        if tuple(about["facts"]) != FACTS:
            raise ModelError(f"{path} was fitted on other facts than this kinsift gives it")
        scaling, networks = Scaling(*map(arrays.pop, Scaling._fields)), Networks(**arrays)
        return cls(scaling, networks, about["strangers_named"], xxhash.xxh3_64_hexdigest(path.read_bytes()))

    def write(self, path: Path) -> None:
        about = {"facts": FACTS, "strangers_named": self.strangers_named}
        weights = {name: array.astype(np.float16) for name, array in self.networks._asdict().items()}
        save_file(self.scaling._asdict() | weights, path, {"about": json.dumps(about)})

    def log_odds(self, facts: np.ndarray) -> np.ndarray:
        """For each row of facts."""
        return self.networks.log_odds(self.scaling.inputs(facts))

    def chance(self, query: Side, known: Side, similarity: float, sibling: np.ndarray | None = None) -> float:
        """That the two are of one family. `similarity` is their weighted one, and `sibling` as for `pair_facts`."""
        log_odds = self.log_odds(pair_facts(query, known, similarity, sibling)[None])[0]
        return float(expit(log_odds + faintness(similarity)))


def faintness(similarity: float | np.ndarray) -> np.ndarray:
    """Log-odds against a pair that shares little: a large model always holds some stranger that shares a trace."""
    return np.log(np.clip(similarity, FAINT_SIMILARITY, NAMING_SIMILARITY) / NAMING_SIMILARITY)


def judged_similarity(similarity: float, chance: float) -> float:
    """Strangers lie below `NAMING_SIMILARITY`, ordered by chance. Sure kin lie above, ordered by similarity."""
    if chance < KIN_CHANCE:
        return FAINT_SIMILARITY + (NAMING_SIMILARITY - FAINT_SIMILARITY) * chance / KIN_CHANCE
    sureness = min((chance - KIN_CHANCE) / (SURE_CHANCE - KIN_CHANCE), 1)
    return NAMING_SIMILARITY + (1 - NAMING_SIMILARITY) * sureness * similarity


@cache
def built_in_judge() -> Judge:
    return Judge.read(WEIGHTS)
