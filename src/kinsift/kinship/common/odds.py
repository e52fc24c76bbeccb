"""Which functions are the authors' own, where the program does not say.

Each function gets a log-odds of being common from its hash, strings, constants and callers. Linkers keep a library's
functions together, so a hidden Markov model over the functions in address order then decides. Besides the own state it
has three common ones, which differ in how telling an unknown hash is: a library in the very build that is known, in a
near version, and from another compiler or processor.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift.kinship.common.knowledge import NOT_KNOWN, POPULAR
from kinsift.kinship.common.marks import Marks
from kinsift.kinship.common.pasted import pasted_functions
from kinsift.programs.program import Provenance

_CERTAIN = 1000.0
_LARGEST_EVERYDAY_NUMBER = 0xFFFF


def own_functions(marks: Marks) -> NDArray[np.bool_]:
    if marks.program.format == "script":  # no linker has put its functions in order
        return (marks.of_functions == NOT_KNOWN) & ~pasted_functions(marks)
    is_stated_own = marks.provenance == Provenance.OWN
    if (marks.provenance != Provenance.UNTOLD).all():
        return is_stated_own
    is_stated_common = (marks.provenance > Provenance.OWN) | (marks.of_packages != NOT_KNOWN)
    if (is_stated_own | is_stated_common).all():
        return is_stated_own
    is_common = is_stated_common | (marks.of_classes != NOT_KNOWN)
    stated_odds = np.select([is_stated_own, is_common], [-_CERTAIN, _CERTAIN], 0)
    return is_stated_own | _inferred_own(marks, stated_odds)


def _inferred_own(marks: Marks, stated_odds: np.ndarray) -> NDArray[np.bool_]:
    settings, sizes = marks.settings, marks.tokenizer.sizes
    is_known = marks.of_functions != NOT_KNOWN
    is_unknown = marks.is_hashed & ~is_known
    trust = np.minimum(sizes / settings.long_function, 1)

    is_named = marks.of_functions > POPULAR
    hash_odds = trust * np.select([is_named, is_known], [settings.known_hash, settings.popular_hash], 0)
    string_odds = _from_strings(marks)
    odds = stated_odds + hash_odds + string_odds + _from_constants(marks)
    odds += _from_prints(marks, (stated_odds == 0) & ~is_known)
    anchors = odds >= settings.known_string
    odds += _from_callers(marks, anchors)

    by_state = zip(settings.unknown_hash, settings.known_hash_lessened, strict=True)
    exact, near, far = (odds + unknown * is_unknown + known * trust * is_known for unknown, known in by_state)
    is_unreached = is_unknown & ~_reached_from(marks, anchors)
    far += settings.unreached * is_unreached
    own = _in_own_state(exact, near, far, settings.switch)
    own |= string_odds <= settings.surely_own

    # A generator's helpers lie among the authors' functions, and can outvote them all in a small module.
    if marks.is_generated and sizes[own].sum() < settings.least_generated * sizes.sum():
        own |= marks.is_generator[marks.of_neighbourhoods]
    is_common_by_itself = is_known | (odds >= settings.switch)
    return own & ~is_common_by_itself


def _from_strings(marks: Marks) -> np.ndarray:
    settings = marks.settings
    users, strings = marks.program.string_uses.T
    trust = np.minimum(marks.string_lengths / settings.long_string, 1)
    is_known = marks.of_strings != NOT_KNOWN
    is_telling = is_known & ~marks.is_generator[marks.of_strings]

    # Short text recurs by chance, so its weight grows faster than its length. Text that many functions use comes from
    # a macro or an inlined helper, and says little of any one of them.
    user_counts = np.bincount(strings, minlength=len(trust)).clip(1)
    odds_if_known = settings.known_string * is_telling * trust**2 / user_counts
    odds_if_unknown = settings.unknown_string * ~is_known * trust
    known = np.bincount(users, odds_if_known[strings], marks.count).clip(max=settings.strongest)
    unknown = np.bincount(users, odds_if_unknown[strings], marks.count).clip(min=-settings.strongest)

    has_unknown_text = unknown <= settings.unknown_string
    return np.where(has_unknown_text, settings.beside_unknown * known, known) + unknown


def _from_constants(marks: Marks) -> np.ndarray:
    users, values = marks.program.constants.T
    large = np.flatnonzero(np.abs(values) > _LARGEST_EVERYDAY_NUMBER)
    tokens, _ = marks.tokenizer.tokens("constants")
    is_named = marks.look_up(tokens[large]) > POPULAR
    counts = np.bincount(users[large[is_named]], minlength=marks.count)
    return np.minimum(marks.settings.known_constant * counts, marks.settings.strongest)


def _from_prints(marks: Marks, wanted: NDArray[np.bool_]) -> np.ndarray:
    tokens, functions = marks.tokenizer.tokens("function prints", wanted)
    is_known = marks.look_up(tokens) != NOT_KNOWN
    odds = np.where(is_known, marks.settings.known_print, marks.settings.unknown_print)
    return np.bincount(functions, odds, marks.count)


def _from_callers(marks: Marks, anchors: NDArray[np.bool_]) -> np.ndarray:
    """Libraries do not call their users, but for `main`. Since that has one caller, it passes nothing on."""
    callers, callees = marks.tokenizer.call_edges
    is_common = anchors
    for _ in range(marks.settings.rounds):
        is_from_common = is_common[callers] & (callers != callees)
        common_callers = np.bincount(callees, is_from_common, marks.count)
        is_common = anchors | (common_callers >= 2)
    return marks.settings.common_caller * np.minimum(common_callers, 2)


def _reached_from(marks: Marks, anchors: NDArray[np.bool_]) -> NDArray[np.bool_]:
    callers, callees = marks.tokenizer.call_edges
    is_reached = anchors.copy()
    for _ in range(marks.settings.longest_chain):
        is_reached[callees[is_reached[callers]]] = True
    return is_reached


def _in_own_state(exact: np.ndarray, near: np.ndarray, far: np.ndarray, switch: float) -> NDArray[np.bool_]:
    """Along Viterbi's path. The arguments are each function's log-odds of the common states against the own one."""
    in_own = in_exact = in_near = in_far = 0.0
    scores = []
    for exact_odds, near_odds, far_odds in zip(exact.tolist(), near.tolist(), far.tolist(), strict=True):
        switched = max(in_own, in_exact, in_near, in_far) - switch
        in_own = in_own if in_own > switched else switched
        in_exact = (in_exact if in_exact > switched else switched) + exact_odds
        in_near = (in_near if in_near > switched else switched) + near_odds
        in_far = (in_far if in_far > switched else switched) + far_odds
        scores.append((in_own, in_exact, in_near, in_far))
    path, state = [], None
    for score in reversed(scores):
        best = max(score)
        if state is None or score[state] < best - switch:
            state = score.index(best)
        path.append(state == 0)
    return np.array(path[::-1], bool)
