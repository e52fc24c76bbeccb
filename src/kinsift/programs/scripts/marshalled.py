"""A Python module as `marshal` writes it, which lacks the header of a .pyc file."""

from __future__ import annotations

import re

from kinsift.programs.bytecode.python.code import dialect

# A module takes no arguments, so zeros come first. The count of numbers before its code tells the version, and from
# 3.11 on so does the number of RESUME, its first instruction.
_MAGIC_NUMBERS = {
    rb"c\0{8}.{8}s": 62211,  # 2.7
    rb"[c\xe3]\0{16}.{8}[s\xf3]": 3439,  # 3.8 to 3.10
    rb"[c\xe3]\0{12}.{8}[s\xf3].{4}\x97": 3495,  # 3.11 and 3.12
    rb"[c\xe3]\0{12}.{8}[s\xf3].{4}\x95": 3571,  # 3.13
    rb"[c\xe3]\0{12}.{8}[s\xf3].{4}\x80": 3627,  # 3.14
    rb"[c\xe3]\0{12}.{8}[s\xf3]": 3394,  # 3.6 and 3.7
}


def magic_number_of(data: bytes) -> int | None:
    return next((magic for start, magic in _MAGIC_NUMBERS.items() if re.match(start, data, re.DOTALL)), None)


def with_header(data: bytes) -> bytes:
    """Any other data stays as it is."""
    if (magic := magic_number_of(data)) is None:
        return data
    return (magic.to_bytes(2, "little") + b"\r\n").ljust(dialect(magic).header_size, b"\0") + data
