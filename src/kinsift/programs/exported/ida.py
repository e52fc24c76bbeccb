"""IDA listings with a segment and address on every line, as in the BIG 2015 data."""

from __future__ import annotations

import re
from collections import Counter
from itertools import pairwise

from kinsift.programs.exported.disassembly import Disassembly
from kinsift.programs.program import Program, UnreadableProgram

# Most lines hold data without text, or a comment that does not matter, and never leave the regular expression.
_LINE = re.compile(
    rb"^[^\s:]+:([0-9A-F]{8,16})[ \t]++((?:[0-9A-F?]{2}(?:[ \t]++|(?=[+\r\n])))*+)(\+?)[ \t]*+"
    rb"(?!d[bwdq][ \t]++[^'\s]|align\b|;(?![^\n]*FUNCTION))([^\r\n]*)",
    re.MULTILINE,
)
_DECLARATIONS = {
    "db",
    "dw",
    "dd",
    "dq",
    "dt",
    "unicode",
    "text",
    "=",
    "equ",
    "segment",
    "ends",
    "struc",
    "label",
    "align",
}
_DIRECTIVES = {"assume", "public", "org", "end", "include", "extrn"}
_PREFIXES = {"rep", "repe", "repne", "repz", "repnz", "lock", "bnd", "notrack"}
_NOTE = re.compile(r"(START|END) OF FUNCTION CHUNK FOR (\S+)|COLLAPSED FUNCTION (?!sub_|nullsub_|unknown_)([^\s.\]]+)")
_TEXT = re.compile(r"'([^']*)'|<([^>]*)>|\b(0Dh|0Ah|9|27h)\b")
_BEFORE_COMMENT = re.compile(r"^(?:'[^']*+'|<[^<>]*+>|[^;])*+")
_WIDE_REGISTER = re.compile(r"\b(?:r[abcd]x|r[sb]p|r[sd]i)\b")


def read_ida(data: bytes, base_address: int | None = None) -> Program:
    reader = _Reader()
    for match in _LINE.finditer(data):
        address, content, more, statement = match.groups()
        reader.read(int(address, 16), content, bool(more), statement.decode("latin-1"))
    if not reader.listing.instructions:
        raise UnreadableProgram("not a program: an IDA listing without instructions")
    last = re.findall(rb"^[^\s:]+:([0-9A-F]{8,16})", data[-4096:], re.MULTILINE)
    reader.listing.end = max((int(address, 16) for address in last), default=0)
    return reader.finish().program()


class _Reader:
    def __init__(self) -> None:
        self.listing = Disassembly("ida", "x86")
        self.owner: int | str | None = None  # the open function; by name for a chunk, as it may be defined later
        self.in_function = False
        self.functions: dict[str, int] = {}
        self.external: dict[str, str] = {}
        self.members: list[tuple[int | str, int]] = []
        self.transfers: list[tuple[int | str, int, str, str]] = []  # owner, address, mnemonic, name
        self.registers: dict[str, str] = {}
        self.shortened: list[int] = []
        self.continued: int | None = None  # the instruction whose bytes go on in the next line
        self.texts: list[str] = []
        self.text_is_open = False
        self.text_at: dict[int, int] = {}  # by address, an index into the texts
        self.labels: dict[str, int] = {}  # the addresses of data
        self.references: list[tuple[int | str, str]] = []  # owner, label

    def read(self, address: int, content: bytes, more: bool, statement: str) -> None:
        if statement.startswith(";"):
            return self._note(statement)
        words = statement.partition(";")[0].split()
        if not words:
            if self.continued is not None and content and b"?" not in content:
                before, mnemonic = self.listing.instructions[self.continued]
                self.listing.instructions[self.continued] = before + bytes.fromhex(content.decode()), mnemonic
            return None
        self.continued = None
        first, second = words[0], words[1] if len(words) > 1 else ""
        if second == "proc":
            self.owner, self.in_function, self.registers = address, True, {}
            self.functions[first] = address
        elif second == "endp":
            self.owner, self.in_function = None, False
        elif first == "extrn":
            name = second.rpartition(":")[0] or second
            self.external[name] = re.sub(r"^__imp_|@\d+$", "", name)
        elif first in _DECLARATIONS or second in _DECLARATIONS:
            self.labels[first] = address
            self._data(address, statement)
        elif first.endswith(":"):
            self.labels[first[:-1]] = address
            if self.owner is None:
                self.functions[first[:-1]] = address
        elif first not in _DIRECTIVES and first.isalnum() and first.islower():
            self._instruction(address, content, more, words[1:] if first in _PREFIXES and second else words)
        return None

    def _note(self, comment: str) -> None:
        if match := _NOTE.search(" ".join(comment.split())):  # IDA may write any space as a tab
            if match[3]:
                self.external[match[3]] = match[3]  # library code that the listing leaves out
            else:
                self.in_function = match[1] == "START"
                self.owner = match[2] if self.in_function else None

    def _data(self, address: int, statement: str) -> None:
        body = _BEFORE_COMMENT.findall(statement[:4096])[0]
        if "'" not in body and "unicode" not in body:
            self.text_is_open = False
            return
        parts = _TEXT.findall(body.replace("\t", " "))
        found = "".join(
            quoted or wide or chr(int(code.rstrip("h"), 16)) for quoted, wide, code in parts if quoted or wide or code
        )
        if self.text_is_open and body.split()[0] in _DECLARATIONS and len(self.texts[-1]) < 4096:
            self.texts[-1] += found
        else:
            self.text_at[address] = len(self.texts)
            self.texts.append(found)
        self.text_is_open = not body.rstrip().endswith(",0")

    def _instruction(self, address: int, content: bytes, more: bool, words: list[str]) -> None:
        mnemonic = "ret" if words[0] == "retn" else words[0]
        if self.owner is None:
            self.owner = address
        self.listing.instructions[address] = (b"" if b"?" in content else bytes.fromhex(content.decode())), mnemonic
        self.members.append((self.owner, address))
        if more:
            self.continued = address
            self.shortened.append(address)
        name = words[-1].rpartition(":")[2]
        if mnemonic == "lea" or "offset" in words:
            self.references.append((self.owner, name))
        if mnemonic == "call" or mnemonic[0] == "j":
            self.transfers.append((self.owner, address, mnemonic, self.registers.get(name, name)))
        elif mnemonic == "mov" and len(words) > 2:
            self.registers[words[1].rstrip(",")] = name
        elif mnemonic in ("push", "sub") and len(words) > 1 and _WIDE_REGISTER.match(words[1]):
            self.listing.architecture = "x86-64"
        if not self.in_function and mnemonic in ("ret", "jmp"):
            self.owner = None

    def finish(self) -> Disassembly:
        listing, functions = self.listing, self.functions
        listing.base = min(listing.instructions) & ~0xFFFF
        self._lengthen()
        # A chunk of a function that the listing lacks is a function of its own.
        for owner, address in self.members:
            if isinstance(owner, str):
                functions.setdefault(owner, address)

        def start(owner: int | str) -> int:
            return functions[owner] if isinstance(owner, str) else owner

        listing.members = [(start(owner), address) for owner, address in self.members]
        sizes = Counter(function for function, _ in listing.members)
        listing.functions = list(sizes)
        listing.strings = [(None, text) for text in self.texts]
        for owner, label in self.references:
            if (index := self.text_at.get(self.labels.get(label, -1))) is not None:
                listing.strings.append((start(owner), self.texts[index]))
        listing.imports = list(self.external.values())
        for owner, address, mnemonic, name in self.transfers:
            caller = start(owner)
            if name not in functions and (name in self.external or name.startswith("__imp_")):
                imported = self.external.get(name, name.removeprefix("__imp_"))
                listing.calls.append((caller, imported))
                listing.import_sites[address] = imported
                if mnemonic == "jmp" and sizes[caller] == 1:
                    listing.thunks[caller] = imported
            elif name in functions and (mnemonic == "call" or functions[name] != caller):
                listing.calls.append((caller, functions[name]))
        return listing

    def _lengthen(self) -> None:
        """IDA may show only the first bytes of a long instruction. The rest is a number, so zeros keep its shape."""
        instructions = self.listing.instructions
        following = dict(pairwise(sorted(instructions))) if self.shortened else {}
        for address in self.shortened:
            content, mnemonic = instructions[address]
            instructions[address] = (
                content.ljust(min(following.get(address, address + 15) - address, 15), b"\0"),
                mnemonic,
            )
