"""Batch files and Windows command lines as neutral tokens.

cmd.exe puts variables into a line before it cuts the line into words, so constants are folded here, as text.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from kinsift.programs.program import check_limit
from kinsift.programs.scripts.languages import BATCH
from kinsift.programs.scripts.lexing import Lexed, scan
from kinsift.programs.scripts.limits import MOST_NAMED, MOST_UNREAD, Budget
from kinsift.programs.scripts.operations import replace
from kinsift.programs.scripts.tokens import FOLDED_NAME, TEXT

_LONGEST_LINE = 1 << 15
_MOST_INSERTED = 4 << 20  # cmd.exe itself takes no line of more than 8 kB
_USE = re.compile(
    r"%%~?\w|%~?[a-z]*\d|([%!])(?P<name>[^%!:\s=\"]{1,100}+)"
    r"(?::~ *(?P<start>[-+]?\d{1,6})(?:, *(?P<length>[-+]?\d{1,6}))?"
    r"|:(?P<old>[^%!=\n]{1,100}+)=(?P<new>[^%!\n]{0,200}+))?\1",
    re.IGNORECASE,
)
_SET = re.compile(
    r'(?i)(?<![^\s@&(])set +(?P<kind>/[ap] *)?(?P<quote>")?(?P<name>[^=\s"]++)=(?P<value>(?(quote)[^"]*+"?|[^&]*+))'
)
_CARET = re.compile(r'("[^"\n]*+"?)|\^(\n?.?)')
_VARIABLE = r"%%~?[a-zA-Z]++|%~?[a-z]*\d|%\*|%[^%\s\"]++%|![^!\s\"]++!"
# The rest of such a line is another language's.
_LAUNCH = r'(?i:"?(?:[^\s"]{0,80}\\)?(powershell|pwsh|mshta)(?:\.exe)?"? +([^\n]*+))'
_POWERSHELL_OPTIONS = re.compile(
    r"(?i)(?:[-/](?:(?:w[a-z]*|ex[a-z]*|ep|v[a-z]*) +\w+|no[a-z]*|[sm]ta) *)*+(?P<option>[-/][a-z]+ +)?(?P<code>.*)"
)
_QUOTED_COMMAND = re.compile(r'(?i)(cmd(?:\.exe)?"?(?: */[\w:]+)+ *)"([^\n]*)"')
_WORDS = re.compile(
    r"((?:[^\S\n]++|[@,;]|(?i:rem\b|::)[^\n]*+)*+)"
    rf"({_LAUNCH}|"
    r'(?<![^\n]):[^\s]++|\d?[<>]++&?|&&|\|\||==|[&|()\n]|(?i:set +(?:/[ap] *)?"?[^=\s"]++=)'
    r'|(?:[^\s"&|<>(),;=]++|"[^"\n]*+"?|=(?!=))++|\Z)'
)
_VARIABLES = re.compile(f"({_VARIABLE})")


class _Expander:
    def __init__(self, text: str, budget: Budget) -> None:
        self._budget, self._inserted = budget, 0
        self._values: dict[str, str] = {}
        self._settings = Counter(match["name"].lower() for match in _SET.finditer(text))
        self._used: set[str] = set()
        self._left: set[str] = set()  # names with a use that is not folded
        self._set_at: list[tuple[int, int, int, str]] = []  # line, start, end, name
        self._lines: list[str] = []
        for line in text.split("\n"):
            self._add(line)

    def _add(self, line: str) -> None:
        done, start = "", 0
        for match in _SET.finditer(line := self._expanded(line, only_inherited=True)):
            done += self._expanded(line[start : match.start()])
            statement, start = self._expanded(match[0]), match.end()
            name, value = match["name"].lower(), statement.partition("=")[2]
            value = value.removesuffix('"') if match["quote"] else value
            self._values.pop(name, None)
            if not match["kind"] and not _USE.search(value):
                self._values[name] = value
                self._set_at.append((len(self._lines), len(done), len(done) + len(statement), name))
            done += statement
        self._lines.append(done + self._expanded(line[start:]))

    def _expanded(self, text: str, only_inherited: bool = False) -> str:
        if "%" not in text and "!" not in text:
            return text
        is_dense = text.count("%") > 6
        return _USE.sub(lambda use: self._value(use, is_dense, only_inherited), text)

    def _value(self, use: re.Match[str], is_dense: bool, only_inherited: bool) -> str:
        name = (use["name"] or "").lower()
        is_cut = bool(use["start"] or use["old"])
        value = self._values.get(name, BATCH.presets.get(name) if is_cut else None)
        # One that is set in several places may hold any of their values, unless a line is spelled out of such pieces.
        if value is None or (self._settings[name] > 1 and not (is_cut or is_dense)):
            if name and name not in self._settings and not is_cut and _is_within_word(use):
                return ""
            if not only_inherited:
                self._left.add(name)
            return use[0]
        self._used.add(name)
        if use["start"]:
            value = value[int(use["start"]) :][: int(use["length"]) if use["length"] else None]
        elif use["old"]:
            value = replace(value, use["old"], use["new"])
        self._budget.spend_bytes(len(value))
        self._inserted += len(value)
        check_limit(self._inserted, _MOST_INSERTED, "bytes put in for a batch file's variables")
        return value

    def text(self) -> str:
        """Without the statements that set what was folded."""
        unused = {name for *_, name in self._set_at} - self._used - self._left
        dropped = self._used - self._left | (unused if len(unused) > MOST_UNREAD else set())
        for line, start, end, name in reversed(self._set_at):
            if name in dropped and len(self._lines[line]) <= _LONGEST_LINE:
                mark = f" {FOLDED_NAME}{name} " if name in self._used and len(self._used) <= MOST_NAMED else ""
                self._lines[line] = self._lines[line][:start] + mark + self._lines[line][end:]
        return "\n".join(self._lines)


def _is_within_word(use: re.Match[str]) -> bool:
    """A variable that nothing sets is empty, and between two letters it is there only to break up a word."""
    return use.string[use.start() - 1 : use.start()].isalpha() and use.string[use.end() : use.end() + 1].isalpha()


def lex_batch(text: str, budget: Budget) -> tuple[Lexed, str]:
    """The tokens, and the text that their offsets refer to, which has the same lines."""
    text = _QUOTED_COMMAND.sub(r"\1 \2", text)
    if "^" in text:
        text = _CARET.sub(lambda match: match[1] or _uncareted(match[2]), text)
    text = _Expander(text, budget).text()
    return scan(_WORDS, text, _translated), text


def _launched(arguments: str, is_mshta: bool) -> Sequence[str]:
    """An option and the code that follows it."""
    if is_mshta:
        scheme, colon, code = arguments.strip('"').partition("script:")
        return (TEXT + scheme.lower() + colon, ",", TEXT + code, ",") if colon else (TEXT + arguments, ",")
    match = _POWERSHELL_OPTIONS.fullmatch(arguments)
    assert match is not None
    option, code = (match["option"] or "-c").strip().lower(), match["code"]
    if option[1] == "e":
        code = code.partition(" ")[0]
    elif code.startswith('"'):
        code = code[1:].rpartition('"')[0] or code[1:]
    return (TEXT + "-" + option[1:], ",", TEXT + code.replace('\\"', '"'), ",")


def _uncareted(escaped: str) -> str:
    return "" if escaped in ("&", "|", "<", ">") else escaped


def _translated(piece: str) -> Sequence[str]:
    lowered = piece.lower()
    if " " in piece and (launch := re.fullmatch(_LAUNCH, piece)):
        return (TEXT + launch[1].lower(), ",", *_launched(launch[2].strip(), launch[1].lower() == "mshta"))
    if lowered in BATCH.keywords or piece[0] in "&|<>\n" + FOLDED_NAME or piece == "==" or lowered[:2] in ("1>", "2>"):
        return (lowered,)
    if piece in "()":
        return (";",)
    if piece[0] == ":" and len(piece) > 1:
        return ("label", lowered[1:])
    if lowered.startswith("set ") and piece.endswith("="):
        return ("set", "$" + re.split(r'[ "]', lowered[:-1])[-1], "=")
    pieces = _VARIABLES.split(piece[1:-1] if piece[0] == piece[-1] == '"' else piece.replace('"', ""))
    tokens = [
        f"${each.strip('%!').partition(':')[0].lower()}" if place % 2 else TEXT + each
        for place, each in enumerate(pieces)
    ]
    return (*(token for token in tokens if token != TEXT), ",")
