"""What one script may cost, with all its layers."""

from __future__ import annotations

from kinsift.programs.program import check_limit

MAX_SCRIPT_BYTES = 128 * 2**20
MAX_TOKENS = 4_000_000
MAX_LAYERS = 64  # within one another
MAX_VALUE_BYTES = 64 * 2**20
MAX_DECODED_BYTES = 512 * 2**20
MOST_UNREAD = 32  # constants that a script may set for others to read; more are junk
MOST_NAMED = 48  # constants whose names count as the authors'; more are the pieces that an obfuscator cut
_SPARE_STEPS = 300_000
_STEPS_PER_TOKEN = 6
_TOKENS_WITH_STEPS = 500_000


class Budget:
    def __init__(self) -> None:
        self._decoded = self._tokens = 0
        self.steps_left = _SPARE_STEPS  # of folding, which stops when they run out

    def spend_bytes(self, size: int) -> None:
        self._decoded += size
        check_value_size(size)
        check_limit(self._decoded, MAX_DECODED_BYTES, "bytes decoded from a script")

    def spend_tokens(self, count: int) -> None:
        self.steps_left += _STEPS_PER_TOKEN * max(min(count, _TOKENS_WITH_STEPS - self._tokens), 0)
        self._tokens += count
        check_limit(self._tokens, MAX_TOKENS, "tokens in a script")


def check_value_size(size: int) -> None:
    check_limit(size, MAX_VALUE_BYTES, "bytes in one constant of a script")
