"""One program's functions, strings and imports, parted into its own and the common ones."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kinsift.kinship.channels.channel import Found
from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.common.composition import composition
from kinsift.kinship.common.knowledge import NOT_KNOWN, Knowledge
from kinsift.kinship.common.marks import Marks
from kinsift.kinship.common.odds import own_functions
from kinsift.kinship.common.settings import AttributionSettings
from kinsift.programs.program import Provenance

_MOST_OWN_IN_STOCK = 0.02  # of the instructions: what another build of a runtime has that the known builds lack


class Attribution:
    def __init__(self, tokenizer: Tokenizer, knowledge: Knowledge, settings: AttributionSettings) -> None:
        self.tokenizer, self.program, self.settings = tokenizer, tokenizer.program, settings
        self.marks = Marks(tokenizer, knowledge.part_for(self.program), settings)
        self.own_functions = own_functions(self.marks)
        # A library's own file is its authors' code, so that a user can train on it.
        if library := self._library_itself():
            self.marks = Marks(tokenizer, self.marks.part, settings, itself=library)
            self.own_functions = own_functions(self.marks)

    @property
    def is_stock(self) -> bool:
        """Whether the file is itself a known library, or has next to no code beside runtimes and libraries."""
        sizes = self.program.full_sizes
        # A framework that the program names, such as Delphi's, is many times the size of any small app on it.
        undecided_size = sizes[self.marks.provenance <= Provenance.OWN].sum()
        is_nearly_all_common = sizes[self.own_functions].sum() <= _MOST_OWN_IN_STOCK * undecided_size
        states_own_code = (self.marks.provenance == Provenance.OWN).any()
        return self.marks.itself != NOT_KNOWN or bool(is_nearly_all_common and not states_own_code)

    def composition(self) -> dict[str, float]:
        return composition(self.marks, self.own_functions)

    def own_tokens(self, channel: str) -> Found:
        """A channel's tokens that stand in the program's own parts and are not common, and the source of each."""
        source = CHANNELS[channel].source
        if source == "import":
            tokens, sources = self.tokenizer.tokens(channel)
            kept = self.own_imports[sources]
            return tokens[kept], sources[kept]

        is_own, is_stated_own = self.own_functions, self.marks.provenance == Provenance.OWN
        if source == "string":
            is_own, is_stated_own = self.own_strings, self._strings_used_by(is_stated_own)
        tokens, sources = self.tokenizer.tokens(channel, is_own)
        in_own_part = is_own[sources]
        tokens, sources = tokens[in_own_part], sources[in_own_part]

        components = self.marks.look_up(tokens)
        # What a program states to be its own is not ceded to a named library: the program may be that library.
        is_reclaimed = is_stated_own[sources] & self.marks.part.is_library[components]
        kept = (components == NOT_KNOWN) | is_reclaimed
        return tokens[kept], sources[kept]

    @cached_property
    def own_strings(self) -> NDArray[np.bool_]:
        """Those that own functions use. One that no function refers to goes with its neighbours in the file."""
        is_used = self._strings_used_by(np.ones(self.marks.count, bool))
        if not is_used.any():
            return np.ones(len(is_used), bool)
        is_used_by_own = self._strings_used_by(self.own_functions)
        return np.where(is_used, is_used_by_own, self._lies_among_own(is_used, is_used_by_own))

    def _lies_among_own(self, is_used: NDArray[np.bool_], is_used_by_own: NDArray[np.bool_]) -> NDArray[np.bool_]:
        marks, window = self.marks, self.settings.string_window
        # Short text that is common anyway says little about whose data it lies in.
        is_long_and_common = (marks.of_strings != NOT_KNOWN) & marks.is_long_string
        voters = np.flatnonzero(is_used | is_long_and_common)
        # A generator's text lies among the authors' own.
        is_generators = marks.is_generator[marks.of_strings] & marks.is_generated
        votes_for_own = (is_used_by_own | is_generators)[voters]
        votes_so_far = np.append(0, np.cumsum(votes_for_own))

        places = voters.searchsorted(np.arange(len(is_used)))
        first = np.maximum(places - window, 0)
        last = np.minimum(places + window, len(voters))
        return votes_so_far[last] - votes_so_far[first] >= self.settings.string_agreement * (last - first)

    @cached_property
    def own_imports(self) -> NDArray[np.bool_]:
        """Those that own functions call. One that no function is seen to call goes with most of the code."""
        callers, imports = self.program.import_calls.T
        sizes = self.program.full_sizes
        is_mostly_own = sizes[self.own_functions].sum() > sizes.sum() / 2
        own = np.full(len(self.program.imports), is_mostly_own)
        own[imports] = False
        own[imports[self.own_functions[callers]]] = True
        return own

    def _strings_used_by(self, functions: NDArray[np.bool_]) -> NDArray[np.bool_]:
        users, strings = self.program.string_uses.T
        is_used = np.zeros(len(self.program.strings), bool)
        is_used[strings[functions[users]]] = True
        return is_used

    def _library_itself(self) -> int:
        """The library that this file is, as opposed to one that it links: nearly all that it offers is that one's."""
        exported, share = self.program.exported, self.settings.library_itself
        if not len(exported) or self.own_functions[exported].mean() > 1 - share:
            return NOT_KNOWN
        components = np.where(self.own_functions, NOT_KNOWN, self.marks.of_neighbourhoods)
        amounts = np.bincount(components, self.program.full_sizes, len(self.marks.part.names))
        library = int(np.argmax(amounts * self.marks.part.is_library))
        outweighs_own_code = amounts[library] >= share * (amounts[library] + amounts[NOT_KNOWN])
        holds_the_exports = np.mean(components[exported] == library) >= share / 2
        return library if outweighs_own_code and holds_the_exports else NOT_KNOWN
