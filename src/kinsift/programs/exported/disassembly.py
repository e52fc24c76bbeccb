"""From another tool's functions and calls to a `Program`.

Their instruction bytes go through our own decoders, so that a model trained on programs can judge exports of them.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field, fields

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct_pairs, find, integers, pairs, spread
from kinsift.programs.bytecode.methods import link
from kinsift.programs.description import Description
from kinsift.programs.literals import keep_strings, string_uses
from kinsift.programs.native.code import Code, Flow, sweep
from kinsift.programs.native.describe import describe
from kinsift.programs.native.functions import Functions
from kinsift.programs.native.image import Image, Region
from kinsift.programs.native.skimming import NOTHING_SKIMMED
from kinsift.programs.native.switches import Switches
from kinsift.programs.program import MAX_FUNCTIONS, MAX_INSTRUCTIONS, Program, check_limit, too_little_code
from kinsift.programs.tokens import name_hash

MAX_SPAN = 2**30
_SHA256 = re.compile("[0-9a-fA-F]{64}")
_DECODED = ("x86", "x86-64", "arm64")


@dataclass
class Disassembly:
    format: str
    architecture: str
    base: int | None = None  # with `end`, the addresses that the program takes up
    end: int = 0
    functions: list[int] = field(default_factory=list)
    instructions: dict[int, tuple[bytes, str]] = field(default_factory=dict)  # address: bytes, mnemonic
    members: list[tuple[int, int]] = field(default_factory=list)  # (function, address of an instruction)
    calls: list[tuple[int, int | str]] = field(default_factory=list)  # (function, function or import)
    thunks: dict[int, str] = field(default_factory=dict)  # function: the import that it only jumps to
    imports: list[str] = field(default_factory=list)  # beyond those called
    import_sites: dict[int, str] = field(default_factory=dict)  # address of an instruction: the import that it calls
    strings: list[tuple[int | None, str]] = field(default_factory=list)  # (function that uses it, if known; text)
    sample_hash: str = ""  # of the file that was disassembled, of whatever kind
    own_names: list[str] = field(default_factory=list)

    def program(self) -> Program:
        check_limit(len(self.functions), MAX_FUNCTIONS, "functions")
        check_limit(len(self.members), MAX_INSTRUCTIONS, "instructions")
        starts = sorted(set(self.functions))
        number = {address: index for index, address in enumerate(starts)}
        ordered = sorted(self.instructions)
        code, image = self._decode(ordered)
        members = np.array(self.members, np.uint64).reshape(-1, 2)
        addresses = np.array(starts, np.uint64)
        function, row = distinct_pairs(
            find(addresses, members[:, 0]), find(np.array(ordered, np.uint64), members[:, 1])
        ).T
        real = (
            (function >= 0)
            & (code.opcode[row] != name_hash("nop"))
            & (code.flow[row] != Flow.NOP)
            & (code.flow[row] < Flow.TRAP)
        )
        function, row = function[real], row[real]

        callees = [
            callee if isinstance(callee, str) else self.thunks.get(callee, number.get(callee))
            for _, callee in self.calls
        ]
        callers = np.array([number[caller] for caller, _ in self.calls], np.int64)
        calls, import_calls, imports = link(callers, np.arange(len(callers)), [*callees, *self.imports])
        code.keep(row)
        bounds = np.searchsorted(function, np.arange(len(starts) + 1))
        has_constant = code.constant != 0
        texts = [text for _, text in self.strings]
        strings = keep_strings(texts, self.own_names, imports)
        users = integers(-1 if user is None else number[user] for user, _ in self.strings)
        return Program(
            format=self.format,
            architecture=self.architecture,
            addresses=addresses,
            bounds=bounds,
            opcodes=code.opcode,
            shapes=code.shape,
            calls=calls,
            import_calls=import_calls,
            constants=distinct_pairs(function[has_constant], code.constant[has_constant]),
            imports=imports,
            strings=strings,
            opaque=too_little_code(len(row)),
            string_uses=string_uses(users[users >= 0], np.flatnonzero(users >= 0), texts, strings),
            sample_sha256=self.sample_hash.lower() if _SHA256.fullmatch(self.sample_hash) else None,
            description=self._describe(image, code, starts, bounds, imports) if image else None,
        )

    def _describe(
        self, image: Image, code: Code, starts: list[int], bounds: NDArray, imports: tuple[str, ...]
    ) -> Description:
        """Without the data, constant tables and the cases of switches stay unknown."""
        offsets = integers(min(max(start - image.base, -1), MAX_SPAN) for start in starts)
        functions = Functions(offsets, bounds, pairs())
        index = {name: -1 - number for number, name in enumerate(imports)}
        rows = code.having(Flow.CALL, Flow.CALL_INDIRECT, Flow.BRANCH, Flow.JUMP, Flow.JUMP_INDIRECT)
        targets = np.where(code.target[rows] >= 0, find(offsets, code.target[rows]), -1)
        targets[(targets == functions.owners(rows)) & (code.flow[rows] >= Flow.BRANCH)] = -1
        callees = []
        for row, site, target in zip(rows.tolist(), code.address[rows].tolist(), targets.tolist(), strict=True):
            name = self.import_sites.get(site + image.base) or (target >= 0 and self.thunks.get(starts[target]))
            if name or target >= 0:
                callees.append((row, index[name] if name else target))
        return describe(image, code, functions, Switches(pairs(), pairs()), pairs(callees), NOTHING_SKIMMED)

    def _decode(self, ordered: list[int]) -> tuple[Code, Image | None]:
        """A row for each address. Without its bytes, an instruction is known by its mnemonic alone."""
        listed = [self.instructions[address] for address in ordered]
        hashes = {mnemonic: name_hash(mnemonic) for mnemonic in {mnemonic for _, mnemonic in listed}}
        opcode = np.array([hashes[mnemonic] for _, mnemonic in listed], np.uint32)
        code = Code.blank(len(listed))
        code.opcode[:] = code.shape[:] = opcode
        if not listed or self.architecture not in _DECODED:
            return code, None
        base = min(ordered[0], ordered[0] if self.base is None else self.base)
        check_limit(ordered[-1] - base, MAX_SPAN, "bytes of address space")
        offsets = (np.array(ordered, np.uint64) - np.uint64(base)).astype(np.int64)
        contents = [b"" if mnemonic == "nop" else content[:16] for content, mnemonic in listed]
        ends = offsets + [len(content) for content in contents]
        image = self._image(base, ends, contents)
        code.address[:], code.target[:] = offsets, -1
        pending = np.flatnonzero(ends > offsets)
        has_bytes = len(pending) > 0
        # Whole stretches first, since neighbours inform a shape; then whatever that left out of step, singly.
        for singly in (False, True):
            if len(pending):
                apart = np.flatnonzero((offsets[pending[1:]] != ends[pending[:-1]]) | singly)
                pieces = np.column_stack([offsets[pending[np.r_[0, apart + 1]]], ends[pending[np.r_[apart, -1]]]])
                decoded = sweep(image, pieces.tolist())
                decoded.keep(np.argsort(decoded.address, kind="stable"))
                decoded.keep(decoded.opcode != name_hash("invalid"))
                rows = decoded.row_at(offsets[pending])
                for column in (column.name for column in fields(Code)):
                    getattr(code, column)[pending[rows >= 0]] = getattr(decoded, column)[rows[rows >= 0]]
                pending = pending[rows < 0]
        return code, image if has_bytes else None

    def _image(self, base: int, ends: NDArray, contents: list[bytes]) -> Image:
        lengths = np.array([len(content) for content in contents])
        memory = np.zeros(ends.max(), np.uint8)
        memory[spread(ends - lengths, lengths)] = np.frombuffer(b"".join(contents), np.uint8)
        region = Region(0, memory.data, executable=True, size=min(self.end - base, MAX_SPAN))
        word = 4 if self.architecture == "x86" else 8
        return Image(self.format, self.architecture, base, word, [region], movable=base < 2**16)
