"""Telling a script's language from its bytes. Prose, logs and tables are not scripts, even if they quote one."""

from __future__ import annotations

import re
from functools import cache, lru_cache

from kinsift.programs.scripts import script_encoder
from kinsift.programs.scripts.markup import is_markup, scripts_in
from kinsift.programs.scripts.signs import FOREIGN, LAUNCH, SIGNS
from kinsift.programs.scripts.text import as_text, is_text

MARKUP, ENCODED = "markup", "encoded"
_HEAD_BYTES = 1 << 16
_SHORT_HEAD = 6000  # characters, which hold enough code unless they are comments or one literal
_SAMPLE = 2500  # characters of code
_ENOUGH = 2  # a sure sign counts as two likely ones
_LEAST_CODE = 0.6  # of the lines
_LEAST_CODE_BY_SUFFIX = 0.3
_LONG_PREAMBLE = 32_000  # characters of comments, behind which only a script is likely to hide

_DOCUMENTS = ("%PDF-", "%!PS", "{\\rt")  # text that may hold a script
_SHEBANG = re.compile(r"#![ \t]*(?:\S*/)?(?:env(?: +-\S+| +\w+=\S*)* +(?:\S*/)?)?([\w.-]*)")
_ENDS_IN_LITERAL = re.compile(r'\w ?[=(] ?""\n\Z')
# A script that is cut into quoted pieces shows no signs, and its quotes may hold anything.
_PIECES = re.compile(r"""(?:\w+=(?:(?:'[^']*+'|\\')++|"[^"]*+")[;\n]\s*+){12}""")
_JOINED_BY_SHELL = re.compile(r'eval "(?:\$\{?\w+\}?){12}')
_ONLY_STORES = re.compile(
    r'(?:[\n;] ?(?:\w+ )?\$?\w++(?: ?= ?[-+*/&. "\d]++(?!\w)|=[\w ]++)?;?+){40,}+[^\n]*\n?[^\n]*\n?'
)
_NOT_CODE = r"""(?xs)
    \"\"\".*?(?:\"\"\"|\Z) | \'\'\'.*?(?:\'\'\'|\Z) | @"\n.*?(?:\n"@|\Z) | @'\n.*?(?:\n'@|\Z)
    | "(?:[^"\n\\]++|\\.?)*+(?:"|\Z)? | '(?:[^'\n\\]++|\\.)*+(?:'|\Z) | `[^`]*+`(?=[;,)])
    | /\*(?<![^\s;{}(/]/\*)(?!@cc_on).*?(?:\*/|\Z) | <\#.*?(?:\#>|\Z) | \n=(?:head|pod|item|over|begin).*?(?:\n=cut|\Z)
    | \n[ \t]*+(?:
        \#(?!include|define|ifn?def|noenv|singlei|requires|persistent) | // | @?rem\b | ::
        | '(?![^'\n]*+'[ ]?[;,+).|\[\n:-]) | ;(?![(!\w]+[({])
    )[^\n]*+
    | <<[-~]?[ ]?['"]?([a-z_]{2,})['"]?[^\n]*+\n.*?(?:\n[ \t]*\1\b|\Z) | [ ](?:\#|//)[ ][^\n]*+
    | \n(?:[a-z\d+/=]{60,}+\n)++
"""
_CODE_LINE = r"""(?x)
    [{}()\]&|.?!@$%",;/\\`^~] | \[(?![\d ]|[\w ]+\](?:[ :(]|$)) | <\? | -[a-z-] | :\w | \#\w | \+[ ]?["(] | echo\b
    | (?:
        if|else|elif|elseif|for|foreach|while|do|done|then|fi|case|esac|try|catch|except|finally|return|function|func
        |sub|end\w*|def|class|var|let|const|my|our|use|local|global|dim|set|export|import|from|print|printf|exit|goto
        |call|next|loop|wend|with|on[ ]error|option|private|public|throw|raise|break|continue|pass|new|await|async
        |switch|param|cd|rm|cp|mv|cat|chmod|mkdir|curl|wget|eval|exec|execute\w*|start|del|copy|pause|cls|shift
        |setlocal|msgbox|sleep|powershell|cmd|mshta|reg|sh|bash|sudo|unset|source|attribute|package|require
    )\b(?!(?:[ ][a-z']+,?){5})
    | [\w$]+(?:
        [ ]?[-+*&.:|]?= | [ ]?[(\[{] | \.[a-z_$] | \+\+ | :: | -> | \) | [,;]?$ | ,[ ]\S+$ | :[ ].*[,{(\[]$
        | [ ]+[-/"$%][^ ] | -[a-z]+\b(?![ ][a-z]+[ ][a-z])
    )
"""


def script_language(data: bytes, suffix: str = "") -> str | None:
    """Of a file, or of its start. The suffix counts only where the text is too short or bare to say."""
    return _language_of_head(bytes(data[:_HEAD_BYTES]), suffix.lower())


def is_plainly_script(data: bytes) -> bool:
    """By more signs than chance gives, where many decodings of one text are tried."""
    language = script_language(data)
    if language in (None, MARKUP, ENCODED, "php") or data.startswith(b"#!"):
        return language is not None
    return _likeliest(_code_in(as_text(data[:_HEAD_BYTES])))[1] > _ENOUGH


def is_script(head: bytes) -> bool:
    return script_language(head) is not None


def could_be_script(head: bytes) -> bool:
    """For a file whose suffix says that it is one."""
    return script_language(head, ".js") is not None


@lru_cache(4)
def _language_of_head(head: bytes, suffix: str) -> str | None:
    text = as_text(head)
    if shebang := _SHEBANG.match(text):
        return language_run_by(shebang[1])
    if not is_text(text) or text.startswith(_DOCUMENTS):
        return None
    if text.lstrip().startswith(script_encoder.MARK):
        return ENCODED
    if is_markup(text):
        return MARKUP if any(scripts_in(text)) or suffix in (".hta", ".wsf") else None
    if _PIECES.match(text) and (len(head) > _LONG_PREAMBLE or _JOINED_BY_SHELL.search(text)):
        return likeliest_language(text)
    named = next((name for name, signs in SIGNS.items() if suffix in signs.suffixes.split()), None)
    code = _code_in(text)
    if not code.strip():
        is_hidden = len(text) >= _LONG_PREAMBLE and not text.startswith("#") and not text.lstrip()[:1].isalnum()
        return named or ("javascript" if is_hidden or text[:4].lower() == "rem " else None)
    if _is_php(text):
        return "php"
    share = _share_of_code(code)
    if share >= _LEAST_CODE and "\n```" not in text[:_SHORT_HEAD] and not _compiled(FOREIGN).search(code):
        language, score = _likeliest(code)
        is_one_literal = len(text) >= _LONG_PREAMBLE and len(code) < _SAMPLE // 4 and _ENDS_IN_LITERAL.search(code)
        is_padded = len(text) >= _LONG_PREAMBLE and score > 0 and _ONLY_STORES.fullmatch(code)
        if score >= _ENOUGH or is_one_literal or is_padded:
            return language
    return named if share >= _LEAST_CODE_BY_SUFFIX else None


def likeliest_language(text: str) -> str:
    """Of text that is known to be a script, however little it shows."""
    if (shebang := _SHEBANG.match(text)) and (language := language_run_by(shebang[1])):
        return language
    if _is_php(text):
        return "php"
    if _PIECES.match(text) and _JOINED_BY_SHELL.search(text):
        return "shell"
    code = _code_in(text)
    language, score = _likeliest(code)
    if score < 2 * _ENOUGH and len(text) > _SHORT_HEAD:  # its start may be junk
        language, score = _likeliest(code + _code_in(text[-_SHORT_HEAD:].partition("\n")[2] or text[-_SAMPLE:]))
    return language if score else "javascript" if "(" in code else "batch"


def language_run_by(program: str) -> str | None:
    return next((name for name, signs in SIGNS.items() if re.fullmatch(signs.interpreters, program)), None)


def _is_php(text: str) -> bool:
    """A page or a false header may stand before the opening tag, but not a line of prose."""
    start = text[:_HEAD_BYTES].lstrip()
    if start[:5].lower() == "<?php" or re.match(r"<\?[=\s]", start):
        return True
    return start.startswith(("<", "GIF8")) and "<?php" in start.lower()


@lru_cache(1)
def _code_in(text: str) -> str:
    """A sample of it, as the signs see it."""
    size = _SHORT_HEAD
    while True:
        stripped = _compiled(_NOT_CODE).sub(_blanked, "\n" + text[:size].lower().replace("^", ""))
        lines = stripped.lstrip()[: 4 * _SAMPLE].split("\n")
        code = "\n".join(filter(None, [" ".join(line.split()) for line in lines]))
        if len(code) >= _SAMPLE // 4 or size >= len(text):
            return f"\n{code[:_SAMPLE]}\n"
        size *= 8


def _blanked(match: re.Match[str]) -> str:
    return '""' if match[0][0] in "\"'@`" else ""


def _share_of_code(code: str) -> float:
    lines = code.strip().split("\n")
    return sum(map(bool, map(_compiled(_CODE_LINE).match, lines))) / len(lines)


@lru_cache(1)
def _likeliest(code: str) -> tuple[str, int]:
    if code.count("\n") <= 4 and _compiled(LAUNCH).match(code):  # the rest of its line is another language's
        return "batch", _ENOUGH

    def count(patterns: tuple[str, ...]) -> int:
        return sum(_compiled(pattern).search(code) is not None for pattern in patterns)

    scores = {name: _ENOUGH * count(signs.sure) + count(signs.likely) for name, signs in SIGNS.items()}
    return max(scores.items(), key=lambda item: item[1])


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)
