"""Every channel. A new one is its own file and one line here."""

from __future__ import annotations

from kinsift.kinship.channels import calls, codes, flow, instructions, numbers, prints, scripts, text
from kinsift.kinship.channels.channel import Channel
from kinsift.kinship.token_sets import MOST_CHANNELS


def by_name(*channels: Channel) -> dict[str, Channel]:
    """In the order of their numbers, which is that of a row's tokens."""
    table = {channel.name: channel for channel in sorted(channels, key=lambda channel: channel.number)}
    taken = {channel.number for channel in channels}
    if not len(table) == len(taken) == len(channels):
        raise ValueError("two channels share a name or a number")
    if not taken <= set(range(MOST_CHANNELS)):
        raise ValueError(f"a channel's number runs from 0 to {MOST_CHANNELS - 1}")
    return table


CHANNELS = by_name(
    instructions.FUNCTIONS,
    instructions.INSTRUCTION_PAIRS,
    calls.CALL_EDGES,
    calls.IMPORT_CALL_PAIRS,
    instructions.CONSTANTS,
    calls.IMPORTS,
    text.STRINGS,
    text.WORDS,
    text.NAMES,
    numbers.NUMBER_RUNS,
    flow.FLOW_STEPS,
    prints.FUNCTION_PRINTS,
    flow.IMPORT_STEPS,
    codes.FUNCTION_CODES,
    scripts.PHRASES,
    scripts.WORDS,
    scripts.VARIABLES,
    scripts.RUNS,
)
