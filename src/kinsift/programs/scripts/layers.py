"""One text of one language, from its characters to its folded tokens."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinsift.programs.scripts.folding import find_folds
from kinsift.programs.scripts.language import Language
from kinsift.programs.scripts.lexing import Lexed, lexer_of
from kinsift.programs.scripts.limits import Budget
from kinsift.programs.scripts.outline import Outline
from kinsift.programs.scripts.sweeping import Folds, swept
from kinsift.programs.scripts.tokens import EDGE, PADDING

_TOKENS_PER_LAYER = 400  # what an empty one costs


@dataclass
class Layer:
    language: Language
    tokens: list[str]
    lines: NDArray[np.int64]  # for each token
    functions: list[tuple[str, int, int]]  # the name, first token and end of each
    parameters: set[str]
    unread_values: list[str]
    had_table: bool  # of strings, which were put back
    decoder_calls: int = 0  # whose arguments could not be decoded

    def blank(self, start: int, end: int) -> None:
        self.tokens[start:end] = [EDGE] * (end - start)


def read_layer(text: str, language: Language, budget: Budget) -> Layer:
    (lexed, offsets), text = _lexed(text, language, budget)
    budget.spend_tokens(len(lexed) + _TOKENS_PER_LAYER)
    outline = Outline([EDGE] * PADDING + lexed + [EDGE] * PADDING, language)
    folds = Folds() if language.name == "batch" else find_folds(outline, budget)  # batch is folded as text
    tokens, origins = swept(outline.tokens, folds)
    line_ends = np.flatnonzero(np.frombuffer(text.encode("latin-1", "replace"), np.uint8) == ord("\n"))
    lines = np.pad(line_ends.searchsorted(offsets) + 1, PADDING, constant_values=(1, len(line_ends) + 1))
    functions = outline.functions.values()
    starts = origins.searchsorted([each.start for each in functions]).tolist()
    ends = origins.searchsorted([each.end for each in functions]).tolist()
    spans = zip(map(outline.given_name, functions), starts, ends, strict=True)
    left = [(name, start, end) for name, start, end in spans if start < end]
    parameters = {name for each in functions for name in each.parameters}
    return Layer(language, tokens, lines[origins], left, parameters, folds.unread_values, bool(folds.table_parts))


def _lexed(text: str, language: Language, budget: Budget) -> tuple[Lexed, str]:
    if language.is_commands and "\0" in text:  # an archive or a program is appended
        text = text[: text.rfind("\n", 0, text.index("\0")) + 1]
    text = text.replace("\0", "")
    if language.name == "batch":
        from kinsift.programs.scripts.batch import lex_batch

        return lex_batch(text, budget)
    if language.name == "shell":
        from kinsift.programs.scripts.shell import lex_shell

        return lex_shell(text), text
    return lexer_of(language)(text), text
