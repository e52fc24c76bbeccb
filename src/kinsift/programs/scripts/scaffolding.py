"""What an obfuscator adds and folding cannot take away. It is told by its structure, and belongs to no family."""

from __future__ import annotations

from collections import Counter

from kinsift.programs.scripts.layers import Layer
from kinsift.programs.scripts.outline import bracket_partners
from kinsift.programs.scripts.tokens import TEXT, is_name

_FEWEST_CALLS = 8  # of a decoder
_LEAST_CONSTANT = 0.9  # of its calls
_LARGEST_DECODER = 600  # tokens
_FEWEST_HIDDEN = 10
_LEAST_HIDDEN = 0.3  # of the members that a script uses
_CHARACTER_CODES = frozenset(
    ("chr", "chrw", "[char]", "fromcharcode", "charcodeat", "asc", "ascw", "ord", "-bxor", "bitxor")
)


def drop_dead_code(layer: Layer) -> None:
    if layer.language.name == "javascript":
        _drop_dead_branches(layer)
        if layer.had_table:
            _drop_guards(layer)


def _drop_dead_branches(layer: Layer) -> None:
    """Those of conditions that folded to constants."""
    tokens = layer.tokens
    conditions = [at + 1 for at, token in enumerate(tokens) if token == "if" and tokens[at + 1] in ("true", "false")]
    partners = bracket_partners(tokens) if conditions else {}

    def end_of_statement(place: int) -> int:
        if tokens[place] == "{":
            return partners.get(place, place) + 1
        while tokens[place] not in (";", "}", "else"):
            place = max(partners.get(place, place), place) + 1
        return place + (tokens[place] == ";")

    for place in conditions:
        if tokens[place] not in ("true", "false") or tokens[place + 1] == "if":
            continue
        end = end_of_statement(place + 1)
        has_else = tokens[end] == "else"
        if tokens[place] == "false":
            layer.blank(place - 1, end + has_else)
        elif has_else:
            layer.blank(end, end_of_statement(end + 1))


def _drop_guards(layer: Layer) -> None:
    """Checks against reformatting and debugging, which come with a string table as `once(this, function () {...})`."""
    tokens = layer.tokens
    runners = set()
    for _, start, end in layer.functions:
        if tokens[start - 3 : start] == ["(", "this", ","] and tokens[start + 1 : start + 3] == ["(", ")"]:
            runners.add(tokens[start - 4])
            layer.blank(start - 4, end)
    for _, start, end in layer.functions:
        if runners.intersection(tokens[max(start - 3, 0) : start - 1]) and "=" in tokens[start - 2 : start]:
            layer.blank(start, end)


def drop_decoders(layer: Layer) -> None:
    """A function that works on character codes, and is called again and again with constants, and those constants."""
    tokens = layer.tokens
    small = {name: (start, end) for name, start, end in layer.functions if name and end - start <= _LARGEST_DECODER}
    places = (
        [at for at, token in enumerate(tokens) if token in small and tokens[at + 1][0] in "(" + TEXT] if small else []
    )
    calls = Counter(tokens[place] for place in places)
    for name in [name for name, count in calls.items() if count > _FEWEST_CALLS]:
        start, end = small[name]
        if _CHARACTER_CODES.isdisjoint(token.removeprefix(TEXT).lower() for token in tokens[start:end]):
            continue
        sites = [place for place in places if tokens[place] == name and not start <= place < end]
        constant = [(place, stop) for place in sites if (stop := _end_of_constants(tokens, place + 1))]
        if len(constant) >= max(_LEAST_CONSTANT * len(sites), _FEWEST_CALLS):
            layer.blank(start, end)
            layer.decoder_calls += len(constant)
            for place, stop in constant:
                layer.blank(place + 1, stop)


def _end_of_constants(tokens: list[str], place: int) -> int:
    """After the arguments that begin here, if they are all literals, or else 0."""
    if tokens[place][0] == TEXT:
        return place + 1
    place += 1
    while tokens[place][0] == TEXT or tokens[place][0].isdecimal() or tokens[place] in ",-[]":
        place += 1
    return place + 1 if tokens[place] == ")" and tokens[place - 1] != "(" else 0


def hides_its_words(layer: Layer) -> bool:
    """Whether the names of many of its members come from a decoder or table that could not be read.

    What can be seen of such a script is mostly the obfuscator's.
    """
    if layer.language.name != "javascript":
        return False
    tokens = layer.tokens
    hidden = shown = 0
    for place in [place for place, token in enumerate(tokens) if token == "["]:
        first, second, third = tokens[place + 1 : place + 4]
        shown += first[0] == TEXT and second == "]"
        is_given_constant = second in "([" and (
            third[0] in TEXT + "-" or third[0].isdecimal() or tokens[place + 4] == "["
        )
        hidden += is_name(first) and (is_given_constant or (second == ";" and layer.decoder_calls > 0))
    return hidden >= _FEWEST_HIDDEN and hidden >= _LEAST_HIDDEN * (hidden + shown + tokens.count("."))
