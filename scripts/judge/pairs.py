"""Pairs as a model meets them: a query with its own family's sample, and with the most similar stranger."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from rows import Row

from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.judge.facts import FACTS, Side, pair_facts, suits_judge
from kinsift.kinship.judge.judge import FAINT_SIMILARITY
from kinsift.kinship.matching.similarity import Similarity
from kinsift.kinship.matching.token_index import TokenIndex
from kinsift.kinship.token_sets import CHANNEL_SHIFT, FUNCTION_CHANNEL, TokenSet, as_rows, functions_of, token_values

RUNTIMES = ("ocaml", "haskell", "pascal", "rust", "cython", "go", "vala", "libc6", "musl", "java", "dotnet", "python")
VIEWS = {"code,imports,strings": 0.6, "code,imports": 0.25, "code": 0.15}
# For each kind of model: how often it is drawn, its families on each base, its libraries and its plain C families.
MODELS = {"lone": (0.8, 1, 12, 10), "few": (0.18, 3, 10, 30), "crowd": (0.02, 4, 20, 400)}
OLD_MODELS = 0.12  # the share whose rows have no standings
ALIASES = 0.04  # the share of families that a model holds under two names
_SIMILARITY = Similarity()


class Drawer:
    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self.of_family, self.on_base = defaultdict(list), defaultdict(lambda: defaultdict(list))
        for number, row in enumerate(rows):
            self.of_family[row.family, row.is_blind].append(number)
            self.on_base[row.base, row.is_blind][row.family].append(number)
        self.other_bases = sorted({row.base for row in rows} - {*RUNTIMES, "c"})

    def pairs(self, seed: int) -> pd.DataFrame:
        """Those of one model, with their facts."""
        rng = np.random.default_rng(seed)
        model = rng.choice(list(MODELS), p=[each[0] for each in MODELS.values()])
        views = rng.choice(list(VIEWS), p=list(VIEWS.values()))
        is_blind, is_old = rng.random() < 0.6, rng.random() < OLD_MODELS
        known = self._known(model, is_blind, rng)
        queries = sorted({query for row in known for query in self._queries(self.rows[row], rng)} - set(known))
        sets = [_in_views(self.rows[row].tokens, views) for row in known]
        sets = list(map(_without_standings, sets)) if is_old else sets
        x = as_rows(*map(list, zip(*sets, strict=True)))
        index = TokenIndex.build(x, np.arange(len(known)), np.empty(0, np.int64), _SIMILARITY, len(known))
        families = np.array([self.rows[row].family for row in known])
        sides = [Side.of(each, index.holders_of(each.tokens), _SIMILARITY.most_classes) for each in sets]

        described, facts = [], []
        for query in (self.rows[number] for number in queries):
            tokens = _in_views(query.tokens, views)
            holders = index.holders_of(tokens.tokens)
            side = Side.of(tokens, holders, _SIMILARITY.most_classes)
            for place, similarity in _met(index, tokens, holders, families == query.family):
                other = self.rows[known[place]]
                if query.family != other.family and query.family.split()[0] == other.family.split()[0]:
                    continue  # a program and its cut-down self are neither kin nor strangers
                is_judged = similarity >= FAINT_SIMILARITY and suits_judge(tokens) and suits_judge(sets[place])
                facts.append(pair_facts(side, sides[place], similarity) if is_judged else np.full(len(FACTS), np.nan))
                described.append((*query[:4], *other[:4], query.family == other.family, is_judged, similarity))
        columns = [f"{side}_{name}" for side in ("query", "known") for name in Row._fields[:4]]
        table = pd.DataFrame(described, columns=[*columns, "is_kin", "is_judged", "weighted"])
        table = table.assign(seed=seed, model=model, views=views, is_blind=is_blind, is_old=is_old)
        return table.join(pd.DataFrame(np.array(facts, np.float32), columns=FACTS))

    def _known(self, model: str, is_blind: bool, rng: np.random.Generator) -> list[int]:
        _, on_each, libraries, plain = MODELS[model]
        bases = [*RUNTIMES, *rng.choice(self.other_bases, libraries, replace=False), "c"]
        chosen: dict[str, int] = {}
        for base in bases:
            families = self.on_base[base, is_blind]
            for family in rng.permutation(list(families))[: plain if base == "c" else on_each]:
                chosen[family] = rng.choice([row for row in families[family] if self.rows[row].kind != "encrypted"])
        aliases = [rng.choice(self.of_family[family, is_blind]) for family in chosen if rng.random() < ALIASES]
        return [*chosen.values(), *aliases]

    def _queries(self, known: Row, rng: np.random.Generator) -> list[int]:
        relatives = rng.permutation(self.of_family[known.family, known.is_blind])
        on_its_base = [row for row in relatives if self.rows[row].base == known.base]
        others = self.on_base[known.base, known.is_blind]
        strangers = [family for family in rng.permutation(list(others)) if family != known.family]
        return [*on_its_base[:2], *relatives[:1], *(rng.choice(others[family]) for family in strangers[:3])]


def _met(index: TokenIndex, query: TokenSet, holders: np.ndarray, is_kin: np.ndarray) -> Iterator[tuple[int, float]]:
    weights = _SIMILARITY.token_weights(holders)
    rows, shared, _ = index.candidates(query.tokens, weights)
    similarities = np.zeros(len(is_kin))
    evidence = _SIMILARITY.evidence(shared, _SIMILARITY.sizes(query, weights), index.sizes_of(rows))
    similarities[rows] = _SIMILARITY.of(evidence)
    for among in (is_kin, ~is_kin):
        if among.any():
            best = int(np.where(among, similarities, -1).argmax())
            yield best, similarities[best]


def _in_views(row: TokenSet, views: str) -> TokenSet:
    numbers = [channel.number for channel in CHANNELS.values() if channel.view in views.split(",")]
    kept = np.isin(row.tokens >> CHANNEL_SHIFT, numbers)
    return TokenSet(row.tokens[kept], row.values[kept])


def _without_standings(row: TokenSet) -> TokenSet:
    plain = row.values & ~np.uint32(0xFF) | token_values(np.minimum(functions_of(row.values), 0)) & 1
    return TokenSet(row.tokens, np.where(row.tokens >> CHANNEL_SHIFT == FUNCTION_CHANNEL, row.values, plain))
