"""Whose code each function is: the authors', a runtime's or a library's.

What the program says of itself comes first. For the rest, each function gets a log-odds of being common from its hash,
strings, constants and callers. Linkers keep a library's functions together, so a hidden Markov model over the
functions in address order then decides. Besides the own state it has three common ones, which differ in how telling an
unknown hash is: a library in the very build that is known, in a near version, and from another compiler or processor.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from kinsift.kinship.channels.channel import Found
from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.common.knowledge import NOT_KNOWN, POPULAR, Knowledge, package_tokens
from kinsift.programs.program import Provenance

_CERTAIN = 1000.0
_FEWEST_OF_NAMED_RUNTIME = 20  # functions; fewer are start-up code, which many languages share


@dataclass(frozen=True)
class AttributionSettings:
    """Log-odds, in favour of common code where they are positive."""

    known_hash: float = 3.0
    popular_hash: float = 1.0  # generators and templates write such functions among the authors' own
    unknown_hash: tuple[float, float, float] = (-2.3, -0.6, -0.1)  # in the exact, near and far state
    known_hash_lessened: tuple[float, float, float] = (0.0, -0.7, -1.5)  # in those states
    unreached: float = -0.22  # in the far state, for a function that no chain of calls from common code leads to
    long_function: int = 24  # instructions, from which a known hash counts in full
    known_print: float = 1.0  # a hash of a function that other processors and compilers often share
    unknown_print: float = -0.1
    known_string: float = 2.5
    unknown_string: float = -1.5
    inlined: tuple[str, ...] = ("Cython runtime",)  # a generator copies their text into the authors' functions
    fewest_inlined: int = 5  # long strings of theirs, which show that a program was generated
    least_generated: float = 0.1  # the share of such a program's code that is surely the authors'
    beside_unknown: float = 0.25  # the part of known strings' odds that stays in a function with unknown ones
    surely_own: float = -3.0  # a function whose strings say so much is own, whatever its neighbours are
    long_string: int = 24  # characters, from which a string counts in full
    known_constant: float = 0.7
    common_caller: float = 1.0
    strongest: float = 6.0  # the most that one kind of evidence can add
    switch: float = 3.5  # the cost of changing state
    rounds: int = 3  # of passing evidence from callers to callees
    longest_chain: int = 8  # of calls, by which a function counts as reached from common code
    string_window: int = 8  # neighbours on each side, which decide on a string that no function refers to
    string_agreement: float = 0.7
    library_itself: float = 0.9  # of a file's exported functions, and of its code beyond runtimes


class Attribution:
    """One program's functions, strings and imports, parted into its own and the common ones."""

    def __init__(self, tokenizer: Tokenizer, knowledge: Knowledge, settings: AttributionSettings) -> None:
        self.tokenizer, self.program, self.knowledge, self.settings = tokenizer, tokenizer.program, knowledge, settings
        self.count = len(self.program.addresses)
        self.told = self.program.provenance if len(self.program.provenance) else np.zeros(self.count, np.uint8)
        self._components: dict[str, np.ndarray] = {}
        self._itself = NOT_KNOWN
        self.own_functions = self._own_functions()
        # A library's own file is its authors' code, so that a user can train on it.
        if library := self._library_itself():
            self._itself, self._components = library, {}
            self.own_functions = self._own_functions()

    def own_tokens(self, channel: str) -> Found:
        """A channel's tokens that stand in the program's own parts and are not common, and the source of each."""
        source = CHANNELS[channel].source
        if source == "import":
            tokens, sources = self.tokenizer.tokens(channel)
            kept = self.own_imports[sources]
            return tokens[kept], sources[kept]
        is_own, vouched = self.own_functions, self.told == Provenance.OWN
        if source == "string":
            is_own, vouched = self.own_strings, self._strings_used_by(vouched)
        tokens, sources = self.tokenizer.tokens(channel, is_own)
        tokens, sources = tokens[is_own[sources]], sources[is_own[sources]]
        components = self._look_up(tokens)
        # What a program vouches for is not ceded to a named library: the program may be that library.
        kept = (components == NOT_KNOWN) | vouched[sources] & self.knowledge.is_library[components]
        return tokens[kept], sources[kept]

    def components(self, channel: str) -> NDArray[np.uint8]:
        """For each of a channel's tokens, what is known to hold it."""
        if channel not in self._components:
            self._components[channel] = self._look_up(self.tokenizer.tokens(channel)[0])
        return self._components[channel]

    def _look_up(self, tokens: np.ndarray) -> NDArray[np.uint8]:
        components = self.knowledge.components_of(tokens)
        components[components == self._itself] = NOT_KNOWN
        return components

    @cached_property
    def own_strings(self) -> NDArray[np.bool_]:
        """Those that own functions use. One that no function refers to goes with its neighbours in the file."""
        own = self._strings_used_by(self.own_functions)
        used = self._strings_used_by(np.ones(self.count, bool))
        if not used.any():
            return ~own
        window, agreement = self.settings.string_window, self.settings.string_agreement
        # Text that is common anyway says little about whose data it lies in, unless its user is common too.
        is_common = self.components("strings") != NOT_KNOWN
        voters = np.flatnonzero(used | is_common & (self._string_lengths >= self.settings.long_string))
        # A generator's text lies among the authors' own.
        votes = np.append(0, np.cumsum((own | self._inlined_strings & self._is_generated)[voters]))
        place = voters.searchsorted(np.arange(len(own)))
        first, last = np.maximum(place - window, 0), np.minimum(place + window, len(voters))
        return np.where(used, own, votes[last] - votes[first] >= agreement * (last - first))

    @cached_property
    def own_imports(self) -> NDArray[np.bool_]:
        """Those that own functions call. One that no function is seen to call goes with most of the code."""
        callers, imports = self.program.import_calls.T
        sizes = self.program.full_sizes
        own = np.full(len(self.program.imports), sizes[self.own_functions].sum() > sizes.sum() / 2)
        own[imports] = False
        own[imports[self.own_functions[callers]]] = True
        return own

    def composition(self) -> dict[str, float]:
        """The shares of the instructions, such as {"Go runtime": 0.71, "libraries": 0.18, "own code": 0.11}."""
        knowledge, sizes = self.knowledge, self.program.full_sizes
        components = self._nearest_components()
        seems_runtime = (self.told == Provenance.UNTOLD) & knowledge.is_runtime[components]
        in_runtime = (self.told == Provenance.RUNTIME) | seems_runtime
        in_runtime &= ~self.own_functions
        amounts = {
            self._runtime_name(components, in_runtime): sizes[in_runtime].sum(),
            "libraries": sizes[~in_runtime & ~self.own_functions].sum(),
            "own code": sizes[self.own_functions].sum(),
        }
        total = max(sizes.sum(), 1)
        return {name: float(amount / total) for name, amount in amounts.items() if amount or name == "own code"}

    def _runtime_name(self, components: NDArray[np.uint8], in_runtime: NDArray[np.bool_]) -> str:
        if self.program.runtime:
            return f"{self.program.runtime} runtime"
        if in_runtime.sum() < _FEWEST_OF_NAMED_RUNTIME:
            return "runtime"
        return self.knowledge.names[np.bincount(components, self.program.full_sizes * in_runtime).argmax()]

    def _own_functions(self) -> NDArray[np.bool_]:
        settings, told = self.settings, self.told
        if told.all():
            return told == Provenance.OWN
        packaged = self._package_components() != NOT_KNOWN
        settled = np.select([told == Provenance.OWN, (told > Provenance.OWN) | packaged], [-_CERTAIN, _CERTAIN], 0)
        if settled.all():
            return settled < 0
        components = self._function_components()
        is_known = components != NOT_KNOWN
        is_hashed = np.zeros(self.count, bool)
        is_hashed[self.tokenizer.tokens("functions")[1]] = True
        is_unknown = is_hashed & ~is_known
        trust = np.minimum(self.tokenizer.sizes / settings.long_function, 1)
        from_hashes = trust * np.select(
            [components > POPULAR, is_known], [settings.known_hash, settings.popular_hash], 0
        )
        from_strings = self._from_strings()
        direct = settled + from_hashes + from_strings + self._from_constants()
        direct += self._from_prints((settled == 0) & ~is_known)
        anchors = direct >= settings.known_string
        evidence = direct + self._from_callers(anchors)
        by_state = zip(settings.unknown_hash, settings.known_hash_lessened, strict=True)
        exact, near, far = (evidence + unknown * is_unknown + known * trust * is_known for unknown, known in by_state)
        far += settings.unreached * (is_unknown & ~self._reached_from(anchors))
        own = _in_own_state(exact, near, far, settings.switch)
        own |= from_strings <= settings.surely_own
        # A generator's helpers lie among the authors' functions, and can outvote them all in a small module.
        sizes = self.tokenizer.sizes
        if self._is_generated and sizes[own].sum() < settings.least_generated * sizes.sum():
            own |= self._is_inlined[self._nearest_components()]
        return (settled < 0) | own & ~is_known & (evidence < settings.switch)

    def _function_components(self) -> NDArray[np.uint8]:
        components = np.zeros(self.count, np.uint8)
        components[self.tokenizer.tokens("functions")[1]] = self.components("functions")
        return components

    def _package_components(self) -> NDArray[np.uint8]:
        """By each function's namespace or package, or else the nearest one above it that is known."""
        if not self.program.packages:
            return np.zeros(self.count, np.uint8)

        @cache
        def component(package: str) -> int:
            if not package:
                return NOT_KNOWN
            found = int(self.knowledge.components_of(package_tokens([package]))[0])
            return found or component(re.sub(r"[./]?[^./]*$", "", package, count=1))

        return np.array(list(map(component, self.program.packages)), np.uint8)

    @cached_property
    def _string_lengths(self) -> NDArray[np.int64]:
        return np.fromiter(map(len, self.program.strings), np.int64, len(self.program.strings))

    @cached_property
    def _is_inlined(self) -> NDArray[np.bool_]:
        return np.isin(self.knowledge.names, self.settings.inlined)

    @property
    def _inlined_strings(self) -> NDArray[np.bool_]:
        return self._is_inlined[self.components("strings")]

    @cached_property
    def _is_generated(self) -> bool:
        telling = self._inlined_strings & (self._string_lengths >= self.settings.long_string)
        return int(telling.sum()) >= self.settings.fewest_inlined

    def _strings_used_by(self, functions: NDArray[np.bool_]) -> NDArray[np.bool_]:
        users, strings = self.program.string_uses.T
        used = np.zeros(len(self.program.strings), bool)
        used[strings[functions[users]]] = True
        return used

    def _from_strings(self) -> np.ndarray:
        settings, (users, strings) = self.settings, self.program.string_uses.T
        # Short text recurs by chance, so its weight grows faster than its length.
        trust = np.minimum(self._string_lengths / settings.long_string, 1)
        is_known = self.components("strings") != NOT_KNOWN
        # Text that many functions use comes from a macro or an inlined helper, and says little of any one of them.
        user_counts = np.bincount(strings, minlength=len(trust)).clip(1)
        tells = is_known & ~self._inlined_strings
        known = np.bincount(users, (settings.known_string * tells * trust**2 / user_counts)[strings], self.count)
        unknown = np.bincount(users, (settings.unknown_string * ~is_known * trust)[strings], self.count)
        known = np.minimum(known, settings.strongest) * np.where(
            unknown <= settings.unknown_string, settings.beside_unknown, 1
        )
        return known + np.maximum(unknown, -settings.strongest)

    def _from_constants(self) -> np.ndarray:
        users, values = self.program.constants.T
        telling = (self.components("constants") > POPULAR) & (np.abs(values) > 0xFFFF)
        return np.minimum(
            self.settings.known_constant * np.bincount(users, telling, self.count), self.settings.strongest
        )

    def _from_prints(self, wanted: NDArray[np.bool_]) -> np.ndarray:
        tokens, functions = self.tokenizer.tokens("function prints", wanted)
        odds = np.where(self._look_up(tokens) == NOT_KNOWN, self.settings.unknown_print, self.settings.known_print)
        return np.bincount(functions, odds, self.count)

    def _from_callers(self, anchors: NDArray[np.bool_]) -> np.ndarray:
        """Libraries do not call their users, but for `main`. Since that has one caller, it passes nothing on."""
        callers, callees = self.tokenizer.call_edges
        common = anchors
        for _ in range(self.settings.rounds):
            common_callers = np.bincount(callees, common[callers] & (callers != callees), self.count)
            common = anchors | (common_callers >= 2)
        return self.settings.common_caller * np.minimum(common_callers, 2)

    def _reached_from(self, anchors: NDArray[np.bool_]) -> NDArray[np.bool_]:
        (callers, callees), reached = self.tokenizer.call_edges, anchors.copy()
        for _ in range(self.settings.longest_chain):
            reached[callees[reached[callers]]] = True
        return reached

    def _nearest_components(self) -> NDArray[np.uint8]:
        """For each function, the named component of the last one up to it whose hash or strings have one."""
        components = self._function_components()
        users, strings = self.program.string_uses.T
        of_strings = self.components("strings")[strings]
        telling = (of_strings > POPULAR) & (components[users] <= POPULAR)
        telling &= self._string_lengths[strings] >= self.settings.long_string
        components[users[telling]] = of_strings[telling]
        components = np.maximum(components * (components > POPULAR), self._package_components())
        named = np.flatnonzero(components)
        if not len(named):
            return components
        return components[named[np.maximum(named.searchsorted(np.arange(self.count), "right") - 1, 0)]]

    def _library_itself(self) -> int:
        """The library that this file is, as opposed to one that it links: nearly all that it offers is that one's."""
        exported, share = self.program.exported, self.settings.library_itself
        if not len(exported) or self.own_functions[exported].mean() > 1 - share:
            return NOT_KNOWN
        components = self._nearest_components() * ~self.own_functions
        amounts = np.bincount(components, self.program.full_sizes, len(self.knowledge.names))
        library = int(np.argmax(amounts * self.knowledge.is_library))
        is_most = amounts[library] >= share * (amounts[library] + amounts[NOT_KNOWN])
        return library if is_most and np.mean(components[exported] == library) >= share / 2 else NOT_KNOWN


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
