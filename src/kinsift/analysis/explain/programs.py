"""Evidence for programs. The similarity is a sum over shared tokens, so each function's or string's part is exact."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kinsift._util.arrays import distinct_pairs
from kinsift.analysis.explain.evidence import Evidence, Explanation, Node, place_of
from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.kinship.matching.pairing import Counterpart, counterparts
from kinsift.kinship.program_tokens import ProgramTokens
from kinsift.kinship.token_sets import CHANNEL_SHIFT, IDENTITY_CHANNEL, as_rows
from kinsift.model.references import References
from kinsift.programs.program import Program

KINDS = ("function", "import", "string")
MOST_FAMILIES = 2  # what more hold is library code, and is set aside
NEIGHBOURHOOD = 5
LONGEST_TEXT = 120
_KIND_OF_CHANNEL = np.zeros(IDENTITY_CHANNEL, int)
_KIND_OF_CHANNEL[[each.number for each in CHANNELS.values()]] = [KINDS.index(each.source) for each in CHANNELS.values()]
_WHOLE_ITEM = np.isin(
    np.arange(IDENTITY_CHANNEL), [CHANNELS[name].number for name in ("functions", "imports", "strings")]
)


class ProgramEvidence:
    """One program's own tokens, each tied to the functions, imports or strings that it occurs in."""

    def __init__(self, program: Program, featurizer: ProgramTokens, recognizer: MatchesTokens) -> None:
        self.program, self.recognizer = program, recognizer
        self.unit = "line" if program.format == "script" else None
        self.attribution = featurizer.attribute(program)
        found = featurizer.occurrences(self.attribution)
        self.tokens, values = featurizer.row(self.attribution, found)
        self.query = as_rows([self.tokens], [values])
        self.token, self.source = distinct_pairs(self.tokens.searchsorted(found.tokens), found.sources).T.copy()
        self.channel = self.tokens[self.token] >> CHANNEL_SHIFT
        self.kind = _KIND_OF_CHANNEL[self.channel]
        self.holders = recognizer.holders(self.tokens)[self.token]

    def _set_aside(self) -> dict[str, int]:
        """How many functions, imports and strings are common code's, or are held by many families or by goodware."""
        attribution = self.attribution
        own = [
            attribution.own_functions.copy(),
            attribution.own_imports.copy(),
            np.zeros(len(self.program.strings), bool),
        ]
        own[KINDS.index("string")][attribution.own_tokens("strings")[1]] = True
        widely_held = _WHOLE_ITEM[self.channel] & (self.holders > MOST_FAMILIES)
        for number, mask in enumerate(own):
            mask[self.source[widely_held & (self.kind == number)]] = False
        return {kind: int(np.count_nonzero(~mask)) for kind, mask in zip(KINDS, own, strict=True)}

    def explained(self, explanation: Explanation, references: References, nearest: int | None, top: int) -> Explanation:
        explanation = replace(explanation, set_aside=self._set_aside(), composition=self.attribution.composition())
        if explanation.verdict.verdict == "unknown":
            explanation = replace(explanation, new=self.new(top))
        if nearest is None:
            return explanation
        paired = self._counterparts(references, nearest)
        evidence = self._shared(nearest, paired, top)
        centre = next((item.part for item in evidence if item.kind == "function"), None)
        neighbourhood = [] if centre is None else self._neighbourhood(centre, paired)
        return replace(explanation, evidence=evidence, neighbourhood=neighbourhood)

    def new(self, top: int) -> list[Evidence]:
        """The largest functions, imports and strings that no known family holds."""
        unseen = _WHOLE_ITEM[self.channel] & (self.holders == 0)
        novel = np.bincount(self.source, (self.holders == 0) & (self.kind == 0))
        found = []
        for number, kind in reversed(list(enumerate(KINDS))):
            parts = self.source[unseen & (self.kind == number)].tolist()
            parts.sort(key=lambda part: -(novel[part] if kind == "function" else min(len(self._text(kind, part)), 60)))
            found += [replace(self._item(kind, part), families=0) for part in parts[:top]]
        return found

    def _shared(self, nearest: int, paired: dict[int, Counterpart], top: int) -> list[Evidence]:
        shares = self.recognizer.shares(self.query, nearest)[self.token] / np.bincount(self.token)[self.token]
        found = []
        for number, kind in enumerate(KINDS):
            mine = (self.kind == number) & (shares > 0)
            if not mine.any():
                continue
            weights = np.bincount(self.source[mine], shares[mine])
            families = np.full(len(weights), 255, np.uint8)
            np.minimum.at(families, self.source[mine], self.holders[mine])
            # An item that is shared whole is as common as it is, whatever its pieces are.
            whole = mine & _WHOLE_ITEM[self.channel]
            families[self.source[whole]] = self.holders[whole]
            shown = np.zeros(len(weights), bool)
            shown[[part for part in paired if part < len(shown)] if kind == "function" else self.source[whole]] = True
            ranked = np.lexsort((-weights, families))
            for part in ranked[(shown & (families <= MOST_FAMILIES))[ranked]][:top].tolist():
                item = replace(self._item(kind, part), weight=float(weights[part]), families=int(families[part]))
                if kind == "function":
                    address, identical = paired[part]
                    text = f"{item.text}, {'identical' if identical else 'similar'}"
                    item = replace(item, known_address=address, text=text)
                found.append(item)
        return sorted(found, key=lambda item: (item.families, -(item.weight or 0)))

    def _counterparts(self, references: References, row: int) -> dict[int, Counterpart]:
        assert references.landmarks is not None
        landmarks = references.landmarks[[row]]
        return counterparts(self.tokens[self.token], self.source, landmarks, self.recognizer.weights_of)

    def _neighbourhood(self, centre: int, paired: dict[int, Counterpart]) -> list[Node]:
        program = self.program

        def node(role: str, function: int) -> Node:
            place = place_of(int(program.addresses[function]), self.unit)
            return Node(role, place, paired.get(function, (None,))[0], self.unit)

        nodes = [node("centre", centre)]
        for role, side in (("caller", 0), ("callee", 1)):
            linked = set(program.calls[program.calls[:, 1 - side] == centre, side].tolist()) - {centre}
            nodes += [node(role, f) for f in sorted(linked, key=lambda f: (f not in paired, f))[:NEIGHBOURHOOD]]
        imports = np.unique(program.import_calls[program.import_calls[:, 0] == centre, 1])[:NEIGHBOURHOOD]
        return nodes + [Node("import", self._text("import", part)) for part in imports]

    def _item(self, kind: str, part: int) -> Evidence:
        if kind != "function":
            return Evidence(kind, self._text(kind, part), part=part)
        address = int(self.program.addresses[part])
        return Evidence(kind, self._text(kind, part), address=address, part=part, unit=self.unit)

    def _text(self, kind: str, part: int) -> str:
        if kind == "function":
            count = self.program.bounds[part + 1] - self.program.bounds[part]
            size = f"{count} {'tokens' if self.unit else 'instructions'}"
            name = self.program.names[part][:LONGEST_TEXT] if self.program.names else ""
            return f"{name}, {size}" if name else size
        return (self.program.imports if kind == "import" else self.program.strings)[part][:LONGEST_TEXT]
