"""Pairs as a model meets them: a query with its own family's sample, and with the most similar stranger."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from rows import Row
from variants import could_be_generated, lookalike, regenerated

from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.judge.facts import FACTS, pair_facts
from kinsift.kinship.judge.judge import FAINT_SIMILARITY
from kinsift.kinship.judge.sides import Side, suits_judge
from kinsift.kinship.matching.similarity import Similarity
from kinsift.kinship.matching.token_index import TokenIndex
from kinsift.kinship.token_sets import CHANNEL_SHIFT, FUNCTION_CHANNEL, TokenSet, as_rows, functions_of, token_values

RUNTIMES = ("ocaml", "haskell", "pascal", "rust", "cython", "go", "vala", "libc6", "musl", "java", "dotnet", "python")
RARE_RUNTIMES = ("ada", "d", "nim", "static")
VIEWS = {"code,imports,strings": 0.6, "code,imports": 0.25, "code": 0.15}
OLD_MODELS = 0.1  # the share whose rows have no standings
SIBLING_MODELS = 0.4  # the share that hold a second sample of each family
MISLABELLED = 0.05  # the share of second samples that are a stranger's on the same base
ALIASES = 0.04  # the share of families that a model holds under two names
LOOKALIKES = 0.4  # the share of families that meet a stranger with a trace of their code
GENERATED = 0.25  # the share of small families that meet a stranger from the same generator
# Packages that hold the same authors' code, and so are no strangers. Model-labelled, from the closest pairs' names.
SAME_AUTHORS = (
    ("sdb", "mono-debugger-libs", "cecil-flowanalysis", "gtk-sharp-beans", "gio-sharp"),
    ("itk3", "itk4"),
    ("pystemmer", "pypi-pystemmer"),
    ("statsprocessor", "maskprocessor"),
    ("hts-nim-tools", "mosdepth"),
    ("rust-cbindgen", "rust-cbindgen-web"),
    ("golang-github-golang-protobuf-1-3", "golang-github-golang-protobuf-1-5"),
    ("rust-sequoia-keyring-linter", "rust-sequoia-sop", "rust-sequoia-sqv"),
    ("haskell-debian", "cabal-debian"),
)
_AUTHORS = {family: group[0] for group in SAME_AUTHORS for family in group}
_SIMILARITY = Similarity()


class Size(NamedTuple):
    """Of a kind of model, in families."""

    chance: float  # that it is drawn
    on_each_base: int
    made_bases: int
    plain_c: int


MODELS = {"lone": Size(0.84, 1, 12, 8), "few": Size(0.14, 3, 10, 30), "crowd": Size(0.02, 4, 20, 400)}


class Family(NamedTuple):
    """One that a model knows."""

    rows: list[int]
    is_modular: bool = False  # whether all apps under its start count as its builds, each with another module


class Drawer:
    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self.of_family, self.on_base = defaultdict(list), defaultdict(lambda: defaultdict(list))
        for number, row in enumerate(rows):
            self.of_family[row.family, row.is_blind].append(number)
            self.on_base[row.base, row.is_blind][row.family].append(number)
        self.made_bases = sorted({row.base for row in rows} - {*RUNTIMES, *RARE_RUNTIMES, "c"})

    def pairs(self, seed: int) -> pd.DataFrame:
        """Those of one model, with their facts."""
        rng = np.random.default_rng(seed)
        model = rng.choice(list(MODELS), p=[size.chance for size in MODELS.values()])
        views = rng.choice(list(VIEWS), p=list(VIEWS.values()))
        is_blind, is_old = rng.random() < 0.6, rng.random() < OLD_MODELS
        families = self._families(MODELS[model], is_blind, rng)
        if rng.random() < SIBLING_MODELS:
            families = [self._with_sibling(family, rng) for family in families]
        queries = {query for family in families for query in self._queries(self.rows[family.rows[0]], rng)}
        queries -= {row for family in families for row in family.rows}
        lookalikes = [each for family in families for each in self._lookalikes(self.rows[family.rows[0]], rng)]
        table = self.pairs_met(families, [self.rows[row] for row in sorted(queries)] + lookalikes, views, is_old=is_old)
        return table.assign(seed=seed, model=model, views=views, is_blind=is_blind, is_old=is_old)

    def pairs_met(self, families: list[Family], queries: list[Row], views: str, *, is_old: bool) -> pd.DataFrame:
        numbers = [row for family in families for row in family.rows]
        classes = np.arange(len(families)).repeat([len(family.rows) for family in families])
        known = [self.rows[row] for row in numbers]
        sets = [_in_views(row.tokens, views) for row in known]
        sets = list(map(_without_standings, sets)) if is_old else sets
        x = as_rows(*map(list, zip(*sets, strict=True)))
        index = TokenIndex.build(x, classes, np.empty(0, np.int64), _SIMILARITY, len(known))
        sides = [Side.of(each, index.holders_of(each.tokens), _SIMILARITY.most_classes) for each in sets]
        names = np.array([row.family for row in known])
        is_modular = np.array([family.is_modular for family in families])[classes]
        modular_bases = np.where(is_modular, [row.base for row in known], "")

        described, facts = [], []
        for query in queries:
            tokens = _in_views(query.tokens, views)
            holders = index.holders_of(tokens.tokens)
            side = Side.of(tokens, holders, _SIMILARITY.most_classes)
            is_kin = (names == query.family) | (modular_bases == query.base)
            for place, similarity in _met(index, tokens, holders, is_kin):
                if not is_kin[place] and _authors(query) == _authors(known[place]):
                    continue  # neither kin nor strangers
                siblings = [sets[each].tokens for each in np.flatnonzero(classes == classes[place]) if each != place]
                is_judged = similarity >= FAINT_SIMILARITY and suits_judge(tokens) and suits_judge(sets[place])
                untold = np.full(len(FACTS), np.nan)
                facts.append(pair_facts(side, sides[place], similarity, *siblings) if is_judged else untold)
                described.append((*query[:4], *known[place][:4], is_kin[place], is_judged, bool(siblings), similarity))
        columns = [f"{side}_{name}" for side in ("query", "known") for name in Row._fields[:4]]
        table = pd.DataFrame(described, columns=[*columns, "is_kin", "is_judged", "has_sibling", "weighted"])
        return table.join(pd.DataFrame(np.array(facts, np.float32), columns=FACTS))

    def _families(self, size: Size, is_blind: bool, rng: np.random.Generator) -> list[Family]:
        made = rng.choice(self.made_bases, size.made_bases, replace=False)
        chosen: dict[str, int] = {}
        for base in (*RUNTIMES, rng.choice(RARE_RUNTIMES), *made, "c"):
            families = self.on_base[base, is_blind]
            for family in rng.permutation(list(families))[: size.plain_c if base == "c" else size.on_each_base]:
                chosen[family] = rng.choice([row for row in families[family] if self.rows[row].kind != "encrypted"])
        aliases = [rng.choice(self.of_family[family, is_blind]) for family in chosen if rng.random() < ALIASES]
        return [Family([row]) for row in (*chosen.values(), *aliases)]

    def _with_sibling(self, family: Family, rng: np.random.Generator) -> Family:
        row = self.rows[family.rows[0]]
        on_its_base = self.on_base[row.base, row.is_blind]
        is_modular = row.kind == "templated" and rng.random() < 0.6
        is_anothers = is_modular or rng.random() < MISLABELLED
        names = [name for name in on_its_base if (name != row.family) == is_anothers]
        others = [each for name in names for each in on_its_base[name] if each not in family.rows]
        return Family([*family.rows, rng.choice(others)], is_modular) if others else family

    def _queries(self, known: Row, rng: np.random.Generator) -> list[int]:
        relatives = rng.permutation(self.of_family[known.family, known.is_blind])
        on_its_base = [row for row in relatives if self.rows[row].base == known.base]
        # The knowledge may hold the runtime of one release and not that of another.
        seen_otherwise = [row for row in self.of_family[known.family, not known.is_blind] if rng.random() < 0.06]
        others = self.on_base[known.base, known.is_blind]
        strangers = [family for family in rng.permutation(list(others)) if family != known.family]
        kin = [*on_its_base[:2], *relatives[:1], *seen_otherwise[:1]]
        return kin + [rng.choice(others[family]) for family in strangers[:3]]

    def _lookalikes(self, known: Row, rng: np.random.Generator) -> Iterator[Row]:
        others = self.on_base[known.base, known.is_blind]
        stranger = self.rows[rng.choice(others[rng.choice(list(others))])]
        is_usable = stranger.family != known.family and suits_judge(stranger.tokens) and suits_judge(known.tokens)
        if is_usable and rng.random() < LOOKALIKES:
            yield stranger._replace(kind="lookalike", tokens=lookalike(stranger.tokens, known.tokens, rng))
        if could_be_generated(known.tokens) and rng.random() < GENERATED:
            yield known._replace(family="generated", kind="regenerated", tokens=regenerated(known.tokens, rng))


def _authors(row: Row) -> str:
    """A program and its cut-down self have the same."""
    family = row.family.split()[0]
    return _AUTHORS.get(family, family)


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
