"""How much of a program is its own. By that, a sample's companions and droppers are told from its family's code."""

from __future__ import annotations

from functools import cache

from kinsift.inputs.companions import Weight
from kinsift.kinship.program_tokens import Condensed, ProgramTokens
from kinsift.programs.program import Program


def weight_of(sample: Program | Condensed) -> Weight:
    condensed = _featurizer().condense(sample)
    own_tokens = len(condensed.tokens)
    if condensed.opaque:  # whatever it hides may well be its authors'
        return Weight(False, own_tokens, is_opaque=True)
    return Weight(condensed.is_stock or own_tokens <= _featurizer().fewest_own_tokens, own_tokens, is_opaque=False)


@cache
def _featurizer() -> ProgramTokens:
    return ProgramTokens()
