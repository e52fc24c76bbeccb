"""Following a script into the texts that it evaluates, and finding what its constants hold."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice

from kinsift.programs.program import UnreadableProgram, check_limit
from kinsift.programs.scripts import script_encoder
from kinsift.programs.scripts.blobs import (
    LONGEST_KEY,
    SHORTEST_BLOB,
    blocks_in,
    decoded,
    is_binary_file,
    is_blob,
    runs_in,
    without_runs,
)
from kinsift.programs.scripts.detection import likeliest_language, script_language
from kinsift.programs.scripts.evaluated import Evaluated, evaluated_texts
from kinsift.programs.scripts.languages import LANGUAGES
from kinsift.programs.scripts.layers import Layer, read_layer
from kinsift.programs.scripts.limits import MAX_LAYERS, MAX_SCRIPT_BYTES, Budget
from kinsift.programs.scripts.markup import is_markup, scripts_in
from kinsift.programs.scripts.marshalled import with_header
from kinsift.programs.scripts.padding import without_padding
from kinsift.programs.scripts.scaffolding import drop_dead_code, drop_decoders, hides_its_words
from kinsift.programs.scripts.text import as_text, is_text
from kinsift.programs.scripts.tokens import TEXT

_LARGEST_STUB = 600  # tokens of a wrapper that decodes what it evaluates
_LEAST_PACKED = 0.5  # of a packed script's characters are encoded
_LEAST_WRAPPED = 0.25  # of a wrapper's characters are the text that it evaluates
_MOST_BLOBS = 500  # of one layer, the largest first
_MOST_SCRAMBLED = 8  # of these, for which keys are tried
_MOST_KEYS = 32
_SEARCHED = 1 << 20  # characters
_SHORTEST_CARRIED = 200  # characters of a script that folding brings out
_LONG_WORD = re.compile(r"[A-Za-z]{5,20}")
_ENCODED_LAYER = "a little code that runs an encoded script"
_HIDDEN_WORDS = "an obfuscator whose strings cannot be decoded without running it"
_PUNCTUATION = frozenset(";,\n()[]{}")


@dataclass
class Peeled:
    outer_language: str = ""
    language: str = ""  # of its largest layer
    layers: list[Layer] = field(default_factory=list)  # without those that only wrap another
    payloads: dict[bytes, None] = field(default_factory=dict)
    hidden_by: str = ""  # what keeps a layer from being read


def payloads(data: bytes) -> list[bytes]:
    """The programs, archives, documents and other scripts that a script's constants hold."""
    found = list(peel(bytes(data)).payloads)
    # The first piece of one that is put together begins as the whole does.
    return [each for each in found if not any(other is not each and other.startswith(each) for other in found)]


@lru_cache(1)  # a script is opened and then read
def peel(data: bytes) -> Peeled:
    check_limit(len(data), MAX_SCRIPT_BYTES, "bytes of a script")
    try:
        return _Peeler(as_text(data)).peel()
    except RecursionError as error:
        raise UnreadableProgram("past the limit of nesting in a script") from error


class _Peeler:
    def __init__(self, source: str) -> None:
        self._source = source
        self._budget = Budget()
        self._peeled = Peeled()

    def peel(self) -> Peeled:
        peeled, text = self._peeled, self._source
        for language, script, line in scripts_in(text) if is_markup(text) else [("", text, 1)]:
            if script_encoder.MARK in script[:200]:
                script = script_encoder.with_blocks_decoded(script)
            script = without_padding(script)
            language = language or likeliest_language(script)
            peeled.language = peeled.outer_language = peeled.outer_language or language
            for layer in self._layers(script, language, 0):
                layer.lines += line - 1
                peeled.layers.append(layer)
        if peeled.layers:
            peeled.language = max(peeled.layers, key=lambda layer: len(layer.tokens)).language.name
        return peeled

    def _layers(self, text: str, language: str, depth: int) -> list[Layer]:
        check_limit(depth, MAX_LAYERS, "layers in a script")
        if depth and language == "php" and not text.lstrip().startswith("<?"):
            text = "<?php " + text
        layer = read_layer(text, LANGUAGES[language], self._budget)
        drop_dead_code(layer)
        inner, unresolved = self._follow_evaluators(layer, depth)
        blobs = _blobs(layer, text, bool(unresolved))
        contents = self._contents(blobs, text, _keys(layer) if blobs else [])
        _drop_carried(layer, contents.keys())
        drop_decoders(layer)

        own_size = _size([layer])
        is_small = own_size <= _LARGEST_STUB
        is_stub = False
        evaluates = {each.language: int(layer.lines[each.start]) for each in unresolved}
        for blob, content in contents.items():
            runs = None if is_binary_file(content) else script_language(content)
            if runs in evaluates:
                inner += self._evaluated(as_text(content), runs, evaluates[runs], depth)
                is_stub |= is_small and len(blob) >= _LEAST_WRAPPED * len(text)
            else:
                self._peeled.payloads[with_header(content)] = None

        is_wrapper = is_stub or (bool(inner) and _size(inner) >= own_size)
        undecoded = sum(len(blob) for blob in blobs if blob not in contents and is_blob(blob))
        if not is_wrapper and unresolved and is_small and not contents and undecoded >= _LEAST_PACKED * len(text):
            self._peeled.hidden_by, is_wrapper = _ENCODED_LAYER, True
        elif not is_wrapper and hides_its_words(layer):
            self._peeled.hidden_by, is_wrapper = _HIDDEN_WORDS, True
        # Python has a reader of its own, to which the text goes as a member.
        if language == "python" and depth and not is_wrapper and self._is_carried(text):
            self._peeled.payloads[_as_bytes(text)] = None
        return inner if is_wrapper else [layer, *inner]

    def _is_carried(self, text: str) -> bool:
        """As opposed to a few plain lines that a module evaluates."""
        is_most = len(text) >= _LEAST_PACKED * len(self._source)
        return len(text) >= SHORTEST_BLOB and (is_most or _is_hidden(text, self._source))

    def _follow_evaluators(self, layer: Layer, depth: int) -> tuple[list[Layer], list[Evaluated]]:
        """The layers that they are given as constants, which are taken out of this one, and the other evaluators."""
        inner, unresolved = [], []
        for each in list(evaluated_texts(layer.tokens, layer.language)):
            if each.text is None or not is_text(each.text):
                unresolved.append(each)
            else:
                inner += self._evaluated(each.text, each.language, int(layer.lines[each.start]), depth)
                layer.blank(each.start, each.end)
        return inner, unresolved

    def _evaluated(self, text: str, language: str, line: int, depth: int) -> list[Layer]:
        """Its lines are all that of the evaluator, the only one that the file has for them."""
        layers = self._layers(text.replace("\r\n", "\n"), language, depth + 1)
        for layer in layers:
            layer.lines[:] = line
        return layers

    def _contents(self, blobs: list[str], source: str, keys: list[bytes]) -> dict[str, bytes]:
        """Of those that hold a program, archive, document or script."""
        contents: dict[str, bytes] = {}
        for rank, blob in enumerate(blobs):
            if any(blob.strip() in whole for whole in islice(contents, _MOST_SCRAMBLED)):  # one line of a larger one
                continue
            data = _as_bytes(blob)
            if is_binary_file(data) or (_is_hidden(blob, source) and script_language(data)):
                contents[blob] = data
            elif content := decoded(data, keys, self._budget, tries_keys=rank < _MOST_SCRAMBLED):
                contents[blob] = content
        return contents


def _drop_carried(layer: Layer, blobs: Collection[str]) -> None:
    """What a script carries is not its own, and neither is encoded data within its literals."""
    long = {token for token in layer.tokens if len(token) > SHORTEST_BLOB}
    left = {token: TEXT if token[1:] in blobs else without_runs(token) for token in long if token[0] == TEXT}
    if any(len(rest) < len(token) for token, rest in left.items()):
        layer.tokens = [left.get(token, token) for token in layer.tokens]


def _size(layers: list[Layer]) -> int:
    return sum(len(layer.tokens) - sum(map(_PUNCTUATION.__contains__, layer.tokens)) for layer in layers)


def _is_hidden(text: str, source: str) -> bool:
    """Whether the source does not show most of its first words."""
    words = set(_LONG_WORD.findall(text, 0, 2000)[:12])
    return 2 * sum(source.find(word, 0, _SEARCHED) < 0 for word in words) > len(words)


def _as_bytes(text: str) -> bytes:
    try:
        return text.encode("latin-1")
    except UnicodeEncodeError:
        return text.encode(errors="replace")


def _blobs(layer: Layer, source: str, evaluates: bool) -> list[str]:
    """The constants that may hold something, the largest first."""
    texts = {token[1:] for token in set(layer.tokens) if token[0] == TEXT and len(token) > SHORTEST_BLOB}
    texts.update(text for text in layer.unread_values if len(text) >= SHORTEST_BLOB)
    texts.update(_joined_lists(layer.tokens))
    blocks = {*blocks_in(source), *(run for text in texts if not is_blob(text) for run in runs_in(text))}
    wanted = [
        text for text in texts if is_blob(text) or (evaluates or not is_text(text) or len(text) >= _SHORTEST_CARRIED)
    ]
    return sorted(blocks.union(wanted), key=lambda text: (-len(text), text))[:_MOST_BLOBS]


def _joined_lists(tokens: list[str]) -> list[str]:
    """A blob may be cut into a list of pieces, which a loop joins."""
    found = []
    for start in [place for place, token in enumerate(tokens) if token == "["]:
        end = start + 1
        while tokens[end][0] == TEXT and tokens[end + 1] == ",":
            end += 2
        if end > start + 4 and is_blob(text := "".join([token[1:] for token in tokens[start + 1 : end : 2]])):
            found.append(text)
    return found


def _keys(layer: Layer) -> list[bytes]:
    texts = [token[1:] for token in dict.fromkeys(layer.tokens) if token[0] == TEXT] + layer.unread_values
    keys = [_as_bytes(text) for text in texts if 2 <= len(text) <= LONGEST_KEY]
    tokens = layer.tokens
    for start in [place for place, token in enumerate(tokens) if token in "[(" and tokens[place + 1].isdecimal()]:
        numbers = tokens[start + 1 : start + 2 * LONGEST_KEY + 2 : 2]
        count = next((place for place, token in enumerate(numbers) if not token.isdecimal() or len(token) > 3), 0)
        keys.insert(0, bytes(int(token) & 0xFF for token in numbers[:count]))
    return [key for key in dict.fromkeys(keys) if len(key) > 1][:_MOST_KEYS]
