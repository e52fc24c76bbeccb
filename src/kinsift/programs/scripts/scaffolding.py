"""What an obfuscator adds and folding cannot take away. It is told by its structure, and belongs to no family."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise

from kinsift.programs.scripts.layers import Layer
from kinsift.programs.scripts.limits import MOST_UNREAD
from kinsift.programs.scripts.outline import bracket_partners
from kinsift.programs.scripts.tokens import TEXT, is_legible, is_name, number_of

_FEWEST_CALLS = 8  # of a decoder
_LEAST_CONSTANT = 0.9  # of its calls
_LARGEST_DECODER = 600  # tokens
_FEWEST_HIDDEN = 10
_LEAST_HIDDEN = 1.0  # uses of hidden members, for each distinct one that is shown
_FAR_ITEM = 16  # people index short records by number, and name what lies further
_ENDLESS_LOOP = TEXT + "while (true) {}"
_BEFORE_CHOICE = frozenset((*"({};,=:?", "return", "else"))
_CHARACTER_CODES = frozenset(
    ("chr", "chrw", "[char]", "fromcharcode", "charcodeat", "asc", "ascw", "ord", "-bxor", "bitxor")
)


def drop_dead_code(layer: Layer) -> None:
    _drop_filler_functions(layer)
    if layer.language.name == "javascript":
        _drop_dead_branches(layer)
        if layer.had_table:
            _drop_guards(layer)


def _drop_filler_functions(layer: Layer) -> None:
    """Many functions that nothing names, and that are stamped from a few templates, as their equal sizes show."""
    if len(layer.functions) <= MOST_UNREAD or layer.language.is_commands:
        return
    tokens = layer.tokens
    counts = Counter(tokens)
    declared = [each for each in layer.functions if tokens[each[1] + 1] == each[0]]
    unnamed = [(start, end) for name, start, end in declared if counts[name] == tokens[start:end].count(name)]
    sizes = Counter(end - start for start, end in unnamed)
    for start, end in unnamed:
        if sizes[end - start] > MOST_UNREAD // 2:
            layer.blank(start, end)


def _drop_dead_branches(layer: Layer) -> None:
    """Those of conditions that folded to constants."""
    tokens = layer.tokens
    constants = [place for place, token in enumerate(tokens) if token in ("true", "false")]
    conditions = [place for place in constants if tokens[place - 1] == "if"]
    choices = [place for place in constants if tokens[place + 1] == "?" and tokens[place - 1] in _BEFORE_CHOICE]
    partners = bracket_partners(tokens) if conditions or choices else {}

    def end_of_alternative(place: int) -> int:
        open_choices = 0
        while tokens[place] not in ";,)]}" and (open_choices or tokens[place] != ":"):
            open_choices += (tokens[place] == "?") - (tokens[place] == ":")
            place = max(partners.get(place, place), place) + 1
        return place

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
    for place in choices:
        if tokens[place + 1] == "?" and tokens[colon := end_of_alternative(place + 2)] == ":":
            layer.blank(*((place, colon) if tokens[place] == "false" else (colon, end_of_alternative(colon + 1))))


def _drop_guards(layer: Layer) -> None:
    """Checks against reformatting and debugging, which come with a string table.

    Each is `once(this, function () {...})`. One of them calls a trap for debuggers, which a timer calls too.
    """
    tokens = layer.tokens
    runners = {}
    for _, start, end in layer.functions:
        named = start - 2 - (tokens[start - 1] == "(")
        is_run_at_once = tokens[named + 1] == "=" and tokens[end + (tokens[end] == ")")] == "("
        if is_run_at_once and end - start <= _LARGEST_DECODER and TEXT + "apply" in tokens[start:end]:
            runners[tokens[named]] = start, end
    for _, start, end in layer.functions:
        for runner in runners.keys() & tokens[max(start - 5, 0) : start] if tokens[start - 2] == "this" else ():
            layer.blank(*runners[runner])
            layer.blank(start, end)
    traps = set()
    for name, start, end in layer.functions if _ENDLESS_LOOP in tokens else ():
        if name and end - start <= _LARGEST_DECODER and _ENDLESS_LOOP in tokens[start:end]:
            traps.add(name)
            layer.blank(start, end)
    for _, start, end in reversed(layer.functions) if traps else ():
        if end - start <= _LARGEST_DECODER and traps.intersection(tokens[start:end]):
            layer.blank(start, end)


def drop_decoders(layer: Layer) -> None:
    """A function that works on character codes, and is called again and again with constants, and those constants."""
    tokens = layer.tokens
    small = {name: (start, end) for name, start, end in layer.functions if name and end - start <= _LARGEST_DECODER}
    if not small:
        return
    places = [at for at, (token, after) in enumerate(pairwise(tokens)) if token in small and after[0] in "(" + TEXT]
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
    openings = [place for place, token in enumerate(tokens) if token == "[" and tokens[place + 2] in "([;"]
    hidden = sum(is_name(tokens[place + 1]) and _is_looked_up(layer, place + 2) for place in openings)
    if hidden < _FEWEST_HIDDEN:
        return False
    shown = {after for token, after in pairwise(tokens) if token == "." or (token == "[" and after[0] == TEXT)}
    return hidden >= _LEAST_HIDDEN * sum(map(is_legible, shown))


def _is_looked_up(layer: Layer, place: int) -> bool:
    """Whether a call with a constant stands here, or an item far into a table."""
    opening, first, second = layer.tokens[place : place + 3]
    if opening == ";":
        return layer.decoder_calls > 0
    if opening == "[":
        return (number_of(first) or 0) >= _FAR_ITEM
    return first[0] in TEXT + "-" or first[0].isdecimal() or second == "["
