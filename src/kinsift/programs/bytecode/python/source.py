"""Python source: how it is told from other text, and its code objects. It is compiled, and never run."""

from __future__ import annotations

import re
import warnings
from importlib.util import MAGIC_NUMBER
from types import CodeType

from kinsift.programs.bytecode.python.code import Code
from kinsift.programs.library_names import library_names
from kinsift.programs.program import UnreadableProgram, check_limit

MAX_SOURCE_BYTES = 32 * 2**20
MAX_PIECES = 10_000
_MAGIC = int.from_bytes(MAGIC_NUMBER[:2], "little")
_SHEBANG = re.compile(rb"#![^\n]*\bpython[\d.w]*\b")
_FIRST_IMPORT = re.compile(
    rb"""(?:\xef\xbb\xbf)?
    (?: \s++ | \#[^\n]*+ | __\w++[ ]*=[^\n]*+ | r?+(?>\"\"\".*?\"\"\"|'''.*?''') )*+
    (?: from[ ]+[\w.]++[ ]+import[ ]+[\w(*] | import[ ]+(?P<module>\w++)[\w.]*+(?:[ ]+as[ ]+\w++)?[ ]*[,;\#\r\n] )""",
    re.VERBOSE | re.DOTALL,
)
_TOP_LEVEL_STATEMENT = re.compile(rb"^(?=(?:async def|def|class|import|from|if) )", re.MULTILINE)


def is_python_source(head: bytes) -> bool:
    """Other languages have `import x` too, so there `x` must be a module that Python is known for."""
    if _SHEBANG.match(head):
        return True
    if not (match := _FIRST_IMPORT.match(head)):
        return False
    module = (match["module"] or b"").decode()
    return not module or bool(library_names().whose("Python", module))


def compile_source(source: bytes) -> Code:
    """Where the syntax is older or newer than this interpreter's, the top-level statements that it knows."""
    check_limit(len(source), MAX_SOURCE_BYTES, "bytes of Python source")
    if whole := _compile(source):
        return whole
    pieces = _TOP_LEVEL_STATEMENT.split(source)
    check_limit(len(pieces), MAX_PIECES, "statements in Python source with errors")
    sound = b"".join(piece for piece in pieces if _compile(piece))
    if not sound.strip() or not (partial := _compile(sound)):
        raise UnreadableProgram("damaged, or not Python 3: its source has syntax errors")
    return partial


def _compile(source: bytes) -> Code | None:
    with warnings.catch_warnings(action="ignore"):
        try:
            return _convert(compile(source, "", "exec", dont_inherit=True, optimize=0))
        except (SyntaxError, ValueError, RecursionError, MemoryError):  # the last two are the parser's limits of depth
            return None


def _convert(code: CodeType) -> Code:
    return Code(_MAGIC, code.co_name, code.co_flags, code.co_code, tuple(map(_constant, code.co_consts)), code.co_names)


def _constant(value: object) -> object:
    if isinstance(value, CodeType):
        return _convert(value)
    if isinstance(value, slice):
        value = (value.start, value.stop, value.step)
    if isinstance(value, tuple | frozenset):
        return tuple(map(_constant, value))
    return value.encode(errors="surrogatepass").decode(errors="replace") if isinstance(value, str) else value
