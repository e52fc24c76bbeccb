"""A layer as a row of atoms: what is left of its tokens when layout, punctuation and variables' names are gone.

A literal counts as its words. So it makes no difference where it is cut, or whether a member is written `a.b` or
`a["b"]`.
"""

from __future__ import annotations

import re
import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import integers, spread
from kinsift.programs.scripts.blobs import is_blob
from kinsift.programs.scripts.kinds import Atom
from kinsift.programs.scripts.language import words
from kinsift.programs.scripts.layers import Layer
from kinsift.programs.scripts.tokens import FOLDED_NAME, LIST_COMMA, PATTERN, TEXT, is_legible, is_name, number_of

_MOST_WORDS = 400  # of one literal
_WORD = re.compile(r"[^\W_]+(?:_+[^\W_]+)*")
# Punctuation, and what minifiers and obfuscators rewrite: declarations, joining, and the ways to say "if" and "while".
_SILENT = words("""( ) [ ] { } , ; : . ?. -> :: &. + & var let const dim
    if else && || ? ! return while for case continue void undefined""") | {"\n", LIST_COMMA}
_SPELLINGS = {"===": "==", "!==": "==", "!=": "==", ">": "<", ">=": "<="}
_COMMAND_STARTS = (";", "\n", "|", "||", "&&", "&", "{", "!", "if", "then", "else", "elif", "do", "while", "call")
_AFTER_VARIABLES = ("=", ":=", "+=", "++", "=>", ",", ")", "]", "}", ";", "in", "of")


def word_hash(word: str) -> int:
    return zlib.crc32(word.lower().encode(errors="replace"))


@dataclass
class Atoms:
    kinds: NDArray[np.uint32]
    shapes: NDArray[np.uint32]
    places: NDArray[np.int64]  # the token behind each


class Vocabulary:
    """A layer's distinct tokens, and the part that each occurrence plays."""

    def __init__(self, layer: Layer) -> None:
        self.layer, self.language = layer, layer.language
        self.distinct = list(dict.fromkeys(layer.tokens))
        self.numbers = {token: number for number, token in enumerate(self.distinct)}
        self.ids = integers(map(self.numbers.__getitem__, layer.tokens))
        kinds = np.array(list(map(self._kind, self.distinct)), np.uint32)
        self.is_text = np.array([token[0] in TEXT + PATTERN for token in self.distinct])[self.ids]
        is_named = np.array([is_name(token) for token in self.distinct])[self.ids]

        is_key = self.before(":") & self.after("{", ",") & (self.language.name == "javascript")
        is_member = (self.after(*self.language.members - {self.language.joiner}) | is_key) & is_named
        is_indexed = self.is_text & self.after("[") & self.before("]") & ~np.roll(self.after("=", "(", ",", ":"), 1)
        self.is_member = is_member | is_indexed | (is_key & self.is_text)
        kinds[self._variables(is_named & ~is_member, kinds)] = Atom.VARIABLE
        self.kinds = np.where(is_member, Atom.WORD, kinds[self.ids]).astype(np.uint32)

        if self.language.is_commands:  # these name a variable without its sigil
            is_read = self.after(",") & np.roll(self.after(TEXT + "read", TEXT + "unset"), 1)
            self.kinds[self.is_text & (self.after("for", "local", "defined") | is_read)] = Atom.VARIABLE

        self.is_command = self.after(*_COMMAND_STARTS) & (self.language.is_commands or self.language.has_sigils)
        is_called = self.before("(") | (is_indexed & np.roll(self.before("("), -1))
        is_callable = is_named | is_indexed | (self.is_text & self.language.is_commands)
        self.is_call = (is_called | self.is_command) & is_callable
        self.is_command &= self.is_call

    def among(self, *tokens: str) -> NDArray[np.bool_]:
        wanted = np.zeros(len(self.distinct), bool)
        wanted[[self.numbers[token] for token in tokens if token in self.numbers]] = True
        return wanted[self.ids]

    def before(self, *tokens: str) -> NDArray[np.bool_]:
        return np.append(self.among(*tokens)[1:], False)

    def after(self, *tokens: str) -> NDArray[np.bool_]:
        return np.append(False, self.among(*tokens)[:-1])

    def _kind(self, token: str) -> int:
        if token[0] in TEXT + PATTERN:
            return Atom.WORD
        if token in _SILENT or token[0] == FOLDED_NAME:
            return Atom.NOTHING
        if token in self.language.keywords:
            return Atom.SYNTAX
        if (number := number_of(token)) is not None:
            return Atom.NUMBER if number > 2 else Atom.SYNTAX
        if not is_name(token):
            return Atom.SYNTAX
        is_variable = self.language.has_sigils and token[0] in "$@%" and ":" not in token
        return Atom.VARIABLE if is_variable and not (self.language.name == "autoit" and token[0] == "@") else Atom.WORD

    def _variables(self, is_free: NDArray[np.bool_], kinds: NDArray[np.uint32]) -> NDArray[np.bool_]:
        """A mask over the distinct tokens: the names that the script itself gives."""
        layer, language = self.layer, self.language
        given = np.zeros(len(self.distinct), bool)
        declared = self.after(*language.declarers, *language.function_words, "class")
        if not language.has_sigils:
            declared |= self.before(
                *(_AFTER_VARIABLES if language.name == "javascript" else ("=", ":=", "+=", ",", "in"))
            )
        given[self.ids[is_free & declared]] = True
        spellings = list(layer.parameters)
        if language.is_commands:
            spellings += [TEXT + name for name, _, _ in layer.functions]
        elif not language.function_words:
            spellings += [name for name, _, _ in layer.functions]
        given[[self.numbers[name] for name in spellings if name in self.numbers]] = True
        if not language.has_sigils:
            given |= np.array([token[0] not in TEXT + PATTERN and not is_legible(token) for token in self.distinct])
        return given & (kinds == Atom.WORD)

    def atoms(self) -> Atoms:
        """Each token gives one, but a literal one for each word, and punctuation none."""
        hashes = [self._hashes(token) for token in self.distinct]
        sizes = integers(map(len, hashes))
        flat = integers(each for found in hashes for each in found)
        counts = np.where(self.kinds == Atom.VARIABLE, 1, sizes[self.ids] * (self.kinds != Atom.NOTHING))
        places = np.repeat(np.arange(len(counts)), counts)
        shapes = np.append(flat, 0)[spread((np.cumsum(sizes) - sizes)[self.ids], counts)]
        kinds = self.kinds[places]
        return Atoms(kinds, np.where(kinds == Atom.VARIABLE, 0, shapes).astype(np.uint32), places)

    def _hashes(self, token: str) -> list[int]:
        if token[0] in TEXT + PATTERN:
            text = token[1:] if token[0] == TEXT else token[1:].rpartition("/")[0]
            if is_blob(text):
                return []
            if len(text) <= 2 and text.isdecimal():  # such as the labels of flattened control flow
                return []
            found = _WORD.findall(text, 0, 20 * _MOST_WORDS)[:_MOST_WORDS]
            return list(map(word_hash, found or text.split()[:1]))
        token = _SPELLINGS.get(token, token)
        number = number_of(token)
        return [word_hash(token.strip("-_") or token if number is None else str(number))]
