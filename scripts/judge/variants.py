"""Programs derived from a real one's description: edits, early releases, memory dumps and parts of libraries."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from linking import part_of
from reading import Read

from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.judge.sides import KIND_OF_CHANNEL
from kinsift.kinship.standing import function_standings
from kinsift.kinship.token_sets import CHANNEL_SHIFT, FUNCTION_CHANNEL, TokenSet, functions_of, notes_of
from kinsift.programs.program import Program

FEWEST_FILLED_IN, MOST_GENERATED_TOKENS = 12, 2000


def _is_of_kinds(row: TokenSet, *kinds: str) -> np.ndarray:
    numbers = [CHANNELS[name].number for name, kind in KIND_OF_CHANNEL.items() if kind in kinds]
    return np.isin(row.tokens >> CHANNEL_SHIFT, numbers)


def edited(program: Program, rng: np.random.Generator, *, may_lose_module: bool) -> Program:
    """With changes in some functions, the long ones above all, and perhaps without a stretch of them."""
    sizes, count = np.diff(program.bounds), len(program.addresses)
    share = 10 ** rng.uniform(min(np.log10(0.5 / count), -1), -0.4)
    is_changed = rng.random(count) < share * np.sqrt(sizes / sizes.mean())
    is_replaced = rng.random(count) < rng.uniform(0, 0.9) ** 2
    extents = is_changed * np.maximum(rng.uniform(0, 0.6, count) ** 2, is_replaced)
    program = _changed(program, extents, share / 8, rng)
    if may_lose_module and count > 30 and rng.random() < 0.6:
        program = part_of(program, _without_stretches(count, 1, 0.3, rng))
    return program


def rewritten(program: Program, rng: np.random.Generator) -> Program:
    """With a good part of its functions written anew, here and there."""
    share = rng.uniform(0.1, 0.45)
    return _changed(program, 1.0 * (rng.random(len(program.addresses)) < share), share / 2, rng)


def _changed(program: Program, extents: np.ndarray, of_loose_strings: float, rng: np.random.Generator) -> Program:
    """`extents` is the share of each function that changes."""
    sizes = np.diff(program.bounds)
    shapes = program.shapes.copy()
    touched = rng.random(len(shapes)) < (extents + 0.03 * (extents > 0)).repeat(sizes)
    shapes[touched] = rng.choice(shapes, np.count_nonzero(touched))

    def renumbered(table: np.ndarray, functions: np.ndarray) -> np.ndarray:
        is_new = rng.random((len(table), 1)) < extents[functions, None]
        return (table + is_new * rng.integers(1, 999, (len(table), 1)) * np.array([0, 1])).astype(table.dtype)

    users, used = program.string_uses.T
    chances = np.full(len(program.strings), of_loose_strings)
    chances[used] = extents[users]
    is_reworded = rng.random(len(chances)) < chances
    strings = tuple(
        _reworded(text, rng) if is_new else text for text, is_new in zip(program.strings, is_reworded, strict=True)
    )
    description = program.description
    if description is not None:
        functions = program.bounds.searchsorted(description.constants[:, 0], "right") - 1
        description = replace(description, constants=renumbered(description.constants, functions))
    constants = renumbered(program.constants, program.constants[:, 0])
    return replace(program, shapes=shapes, constants=constants, strings=strings, description=description)


def configured(program: Program, rng: np.random.Generator) -> Program:
    """The same code with other settings: a few strings that lie together."""
    start = rng.integers(len(program.strings) + 1)
    settings = range(start, start + rng.integers(1, 16))
    strings = (_reworded("", rng) if place in settings else text for place, text in enumerate(program.strings))
    return replace(program, strings=tuple(strings))


def overhauled(library: Read, rng: np.random.Generator) -> Read:
    """Without several stretches, so that two such releases differ in whole modules, as a runtime's do."""
    kept = _without_stretches(len(library.program.addresses), rng.integers(1, 7), 0.15, rng)
    numbers = np.cumsum(kept) - 1
    exports = {name: int(numbers[function]) for name, function in library.exports.items() if kept[function]}
    return Read(part_of(library.program, kept), exports)


def early_release(row: TokenSet, rng: np.random.Generator) -> TokenSet:
    """Before most of its modules were written, and with the rest much changed. It is derived from the tokens alone."""
    functions = functions_of(row.values)
    count = int(functions.max()) + 1
    is_written = _without_stretches(count, rng.integers(2, 12), 0.3, rng)
    extents = rng.random(count) ** rng.uniform(0.3, 2)
    lots = rng.random((2, len(functions)))
    is_kept = np.where(functions < 0, lots[0] < is_written.mean(), is_written[functions])
    is_changed = lots[1] < np.where(functions < 0, extents.mean() / 2, extents[functions])
    is_changed |= (row.tokens >> CHANNEL_SHIFT == FUNCTION_CHANNEL) & (extents[functions] > 0.05)
    tokens = (row.tokens ^ is_changed * rng.integers(1, 1 << 30))[is_kept]
    order = np.argsort(tokens)
    return TokenSet(tokens[order], row.values[is_kept][order])


def lookalike(row: TokenSet, model: TokenSet, rng: np.random.Generator) -> TokenSet:
    """With a part of the model's style, and a few of its functions: what is left of a runtime that is nearly known."""
    tokens = row.tokens.copy()
    is_style = [_is_of_kinds(each, "style") for each in (row, model)]
    is_taken = is_style[0] & (rng.random(len(tokens)) < 10 ** rng.uniform(-2, -0.6))
    _overwrite(tokens, is_taken, rng.permutation(model.tokens[is_style[1]]))
    for number in range(rng.integers(4)):
        on_top = number == 0 and rng.random() < 0.5
        ours, theirs = (_of_one_function(each, rng, on_top=on_top) for each in (row, model))
        _overwrite(tokens, ours, model.tokens[theirs])
    tokens, places = np.unique(tokens, return_index=True)
    return TokenSet(tokens, row.values[places])


def could_be_generated(row: TokenSet) -> bool:
    """Whether it is small, and yet has enough text and numbers to be another program without them."""
    filled_in = min(_is_of_kinds(row, kind).sum() for kind in ("text", "numbers"))
    return bool(filled_in >= FEWEST_FILLED_IN and len(row.tokens) <= MOST_GENERATED_TOKENS)


def regenerated(row: TokenSet, rng: np.random.Generator) -> TokenSet:
    """Code of the same shape, with other text and other numbers throughout, as a generator writes it for another."""
    kept_shares = np.ones(len(row.tokens))
    kept_shares[_is_of_kinds(row, "text", "words", "numbers")] = rng.uniform(0, 0.05)
    kept_shares[_is_of_kinds(row, "whole functions")] = rng.uniform(0, 0.9)
    kept_shares[_is_of_kinds(row, "style")] = rng.uniform(0.2, 1)
    kept_shares[row.tokens >> CHANNEL_SHIFT == CHANNELS["flow steps"].number] = rng.uniform(0, 0.3)
    is_replaced = rng.random(len(row.tokens)) >= kept_shares
    # Only the low bits change, so a token stays within its channel's sample.
    tokens = row.tokens ^ is_replaced * rng.integers(1, 1 << 20, len(row.tokens))
    tokens, places = np.unique(tokens, return_index=True)
    return TokenSet(tokens, row.values[places])


def _of_one_function(row: TokenSet, rng: np.random.Generator, *, on_top: bool) -> np.ndarray:
    functions = functions_of(row.values)
    has_standing = (functions >= 0) & (row.tokens >> CHANNEL_SHIFT != FUNCTION_CHANNEL)
    merits = has_standing * (on_top * notes_of(row.values) + rng.random(len(functions)))
    return (functions >= 0) & (functions == functions[merits.argmax()])


def _overwrite(tokens: np.ndarray, is_replaced: np.ndarray, others: np.ndarray) -> None:
    """Each by one of the same channel, while they last."""
    for channel in np.unique(others >> CHANNEL_SHIFT):
        taken = others[others >> CHANNEL_SHIFT == channel]
        places = np.flatnonzero(is_replaced & (tokens >> CHANNEL_SHIFT == channel))[: len(taken)]
        tokens[places] = taken[: len(places)]


def topmost(program: Program) -> int:
    """Of its longer functions."""
    sizes = np.diff(program.bounds)
    return int(np.argmax(function_standings(program, sizes > 0) * (sizes >= 40)))


def shrunk(program: Program, count: int) -> Program:
    """A tiny app: its topmost function, and the next few."""
    top, places = topmost(program), np.arange(len(program.addresses))
    tiny = part_of(program, (places >= top) & (places < top + count))
    called = np.unique(tiny.import_calls[:, 1])
    imports = tuple(name if place in called else "" for place, name in enumerate(tiny.imports))
    return replace(tiny, imports=imports).without_strings(
        ~np.isin(np.arange(len(tiny.strings)), tiny.string_uses[:, 1])
    )


def _without_stretches(count: int, stretches: int, longest: float, rng: np.random.Generator) -> np.ndarray:
    kept = np.ones(count, bool)
    for length in (count * rng.uniform(0.02, longest, stretches)).astype(int):
        start = rng.integers(count // 10, count - length)
        kept[start : start + length] = False
    return kept


def dumped(program: Program, rng: np.random.Generator) -> Program:
    """Without imports or a table of functions, so that some are lost or cut otherwise, and with stray text."""
    sizes = np.diff(program.bounds)
    shapes = program.shapes.copy()
    is_miscut = (rng.random(len(sizes)) < 10 ** rng.uniform(-2.3, -0.8)) & (sizes > 0)
    shapes[program.bounds[1:][is_miscut] - 1] += 1
    description = program.description
    if description is not None:
        description = replace(description, callees=description.callees[description.callees[:, 1] >= 0])
    stray = (*program.imports, *(_reworded("", rng) for _ in range(int(10 ** rng.uniform(0, 2.5)))))
    strings = program.strings + tuple(text for text in stray if text not in program.strings[:99])
    program = replace(
        program,
        shapes=shapes,
        description=description,
        strings=strings,
        imports=(),
        import_calls=program.import_calls[:0],
    )
    return part_of(program, rng.random(len(sizes)) > 10 ** rng.uniform(-2.3, -1))


def with_encrypted_strings(program: Program, rng: np.random.Generator) -> Program:
    """A few stay readable, as those of a protector's own stub do."""
    return replace(
        program, strings=tuple(text if rng.random() < 0.03 else _reworded("", rng) for text in program.strings)
    )


def _reworded(text: str, rng: np.random.Generator) -> str:
    return f"{text[: len(text) // 2]} w{rng.integers(1 << 40):x}"
