"""The table of languages. How each is told from other text is in `signs`."""

from __future__ import annotations

import operator
from functools import partial

from kinsift.programs.scripts import operations as op
from kinsift.programs.scripts.escapes import backslash_before, backslashes, backticks, doubled
from kinsift.programs.scripts.language import Language, Operator, Quote, words
from kinsift.programs.scripts.operations import Operation, Pattern, arithmetic
from kinsift.programs.scripts.tokens import LIST_COMMA


def _named(*rows: tuple[str, Operation]) -> dict[str, Operation]:
    return {name: operation for names, operation in rows for name in names.split()}


def _escaped(quote: str, stop: str = "") -> str:
    return rf"{quote}(?P<body>(?:[^{quote}\\{stop}]++|\\[\s\S])*+){quote}?"


def _doubled(quote: str, stop: str = "") -> str:
    return rf"{quote}(?P<body>(?:[^{quote}{stop}]++|{quote}{quote})*+){quote}?"


def _nested(opening: str, closing: str, depth: int = 3) -> str:
    """What stands between two brackets."""
    inner = rf"|{opening}{_nested(opening, closing, depth - 1)}{closing}?" if depth else f"|{opening}"
    return rf"(?:[^{opening}{closing}\\]++|\\[\s\S]{inner})*+"


def _here_document(opening: str, tag: str) -> str:
    start = rf"{opening}['\"]?(?P<{tag}>[A-Za-z_]\w*+)['\"]?(?P<rest>[^\n]*+)\n"
    return start + rf"(?P<body>(?:(?![ \t]*+(?P={tag})\b)[^\n]*+\n)*+)(?:[ \t]*+(?P={tag}))?"


_BLOCK_COMMENT = r"/\*(?:[^*]++|\*(?!/))*+(?:\*/)?"
_NUMERIC = {
    "-": Operator(5, arithmetic(operator.sub)),
    "*": Operator(6, op.multiply),
    "/": Operator(6, arithmetic(operator.truediv)),
}
_C_OPERATORS = _NUMERIC | {"^": Operator(2, op.xor), "%": Operator(6, arithmetic(operator.mod))}
_PLUS_JOINS = {"+": Operator(5, op.add)}
_PLUS_ADDS = {"+": Operator(5, arithmetic(operator.add))}
_SIGNS = {"-": arithmetic(operator.neg), "+": op.as_number}
_CASES = _named(
    ("toLowerCase tolower lower lcase lc strtolower stringlower", str.lower),
    ("toUpperCase toupper upper ucase uc strtoupper stringupper", str.upper),
    ("trim strip", str.strip),
)

_BRACED, _PARENTHESISED = _nested(r"\{", r"\}"), _nested(r"\(", r"\)")
# A slash begins a regular expression where no value stands before it.
_NO_VALUE_BEFORE = r"(?:(?<=[(,=:\[!&|?{};~\n\t])|(?<=[,=:(&|?~!> ] )|(?<=return)|(?<=return |.split |... if )|\A)"
_SLASHED = r"/(?P<body>(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.){0,200}+\]){1,2000}+)/(?P<flags>[a-z]*+)"
_REGEX = Quote(rf"(?=/){_NO_VALUE_BEFORE}{_SLASHED}", is_regex=True)

JAVASCRIPT = Language(
    "javascript",
    keywords=words("""async await break case catch class const continue debugger default delete do else export extends
        false finally for from function if import in instanceof let new null of return static super switch this throw
        true try typeof undefined var void while with yield as get set"""),
    comments=rf"//[^\n]*+|/\*@cc_on|@\*/|{_BLOCK_COMMENT}|\A#![^\n]*+|<!--",
    quotes=(
        Quote(_escaped("'", r"\n"), backslashes),
        Quote(_escaped('"', r"\n"), backslashes),
        Quote(rf"`(?P<body>(?:[^`\\$]++|\\[\s\S]|\$\{{{_BRACED}|\$)*+)`?", backslashes, rf"\\.|\$\{{({_BRACED})\}}?"),
        _REGEX,
    ),
    names=r"(?:[^\W\d]|\$)[\w$]*+",
    members=words(". ?."),
    declarers=words("var let const"),
    function_words=words("function"),
    evaluators=words("eval Function execScript runInThisContext runInNewContext"),
    operators=_C_OPERATORS | _PLUS_JOINS | {"-": Operator(5, op.subtract_or_nan)}
    | dict.fromkeys(("==", "==="), Operator(3, operator.eq))
    | dict.fromkeys(("!=", "!=="), Operator(3, operator.ne)),
    prefixes=_SIGNS | {"!": op.negation},
    functions=_CASES | _named(
        ("fromCharCode fromCodePoint", op.characters),
        ("fromCharCode.apply", lambda _, codes: op.characters(codes)),
        ("charCodeAt", op.code_at),
        ("charAt", op.item),
        ("concat", lambda first, *rest: op.add(first, *rest) if len(rest) == 1 else op.join([first, *rest])),
        ("join", lambda items, separator=",": op.join(items, separator)),
        ("split", op.split),
        ("reverse", op.reverse),
        ("replace", partial(op.replace, count=1)),
        ("replaceAll", op.replace),
        ("slice substring", op.between),
        ("substr", op.part),
        ("atob", op.from_base64),
        ("unescape decodeURIComponent decodeURI", op.from_percents),
        ("Buffer Buffer.from toString", op.decode),
        ("inflateSync inflateRawSync gunzipSync unzipSync", op.inflate),
        ("parseInt Number", op.as_number),
        ("RegExp", lambda source, flags="": Pattern(op.as_text(source), op.as_text(flags))),
    ),
    owners=words("String Buffer zlib window globalThis"),
)  # fmt: skip

_POWERSHELL_VARIABLE = r"\$(?:\{[^}\n]{1,200}+\}|(?:(?i:env|script|global|local):)?\w++)"
_POWERSHELL_INSERTS = rf"`.|\$\(({_PARENTHESISED})\)?|({_POWERSHELL_VARIABLE})"
_COMSPEC = r"C:\WINDOWS\system32\cmd.exe"

POWERSHELL = Language(
    "powershell",
    keywords=words("""begin break catch class continue do else elseif end exit filter finally for foreach function if in
        param process return switch throw trap try until while $true $false $null $_ -eq -ne -gt -ge -lt -le -and -or
        -not"""),
    comments=r"<\#(?:[^#]++|\#(?!>))*+(?:\#>)?|\#[^\n]*+|`\n",
    quotes=(
        Quote(r"@'[ \t]*+\n(?P<body>(?:(?!'@)[^\n]*+\n)*+)(?:'@)?"),
        Quote(r'@"[ \t]*+\n(?P<body>(?:(?!"@)[^\n]*+\n)*+)(?:"@)?', backticks, _POWERSHELL_INSERTS),
        Quote(_doubled("'"), doubled("'")),
        Quote(rf'"(?P<body>(?:[^"`$]++|`[\s\S]|""|\$\({_PARENTHESISED}|\$)*+)"?', backticks, _POWERSHELL_INSERTS),
        Quote(r"(?<= )(?P<body>[A-Za-z\d+/]{40,}+=*+|https?://[^\s;)|'\"]++)"),
    ),
    names=rf"{_POWERSHELL_VARIABLE}|\[[A-Za-z][\w.]*+(?:\[\])?\]|-[A-Za-z]++|`?[^\W\d](?:\w|`\w|-(?=`?[A-Za-z]))*+",
    ignores_case=True,
    line_ends_statement=True,
    has_sigils=True,
    members=words(". ::"),
    function_words=words("function filter"),
    evaluators=words("iex invoke-expression invokescript newscriptblock"),
    operators=_NUMERIC | _PLUS_JOINS | {
        "-bxor": Operator(2, op.xor),
        "-join": Operator(3, op.join),
        "-split": Operator(3, lambda text, source: op.split(text, Pattern(source, "i"))),
        "-replace": Operator(3, op.replace_pattern),
        "-ireplace": Operator(3, op.replace_pattern),
        "-creplace": Operator(3, partial(op.replace_pattern, flags="g")),
        "-f": Operator(7, op.format_text),
        "..": Operator(8, op.number_range),
        LIST_COMMA: Operator(9, op.listed),
    },
    prefixes=_SIGNS | _named(
        ("-join", op.join),
        ("[char]", op.characters),
        ("[char[]]", op.character_list),
        ("[int] [byte] [int32]", op.as_number),
        ("[string] [byte[]] [int[]] @ $", op.same),
    ),
    functions=_CASES | _named(
        ("frombase64string", op.from_base64),
        ("fromhexstring", op.from_hex),
        ("getstring tostring", op.decode),
        ("unicode.getstring", partial(op.decode, encoding="utf16")),
        ("toint16 toint32 tobyte", op.as_number),
        ("tochar", op.characters),
        ("tochararray", op.character_list),
        ("[string].join", op.join),
        ("[string].concat", lambda *texts: op.join(texts)),
        ("[string].format", op.format_text),
        ("unescapedatastring", op.from_percents),
        ("replace", op.replace),
        ("split", op.split),
        ("substring", op.part),
        ("[scriptblock].create", op.same),
    ),
    owners=words("[convert] [string] [text.encoding] [uri] [scriptblock]"),
    presets={
        "$env:comspec": _COMSPEC,
        "$env:public": r"C:\Users\Public",
        "$pshome": r"C:\Windows\System32\WindowsPowerShell\v1.0",
        "$shellid": "Microsoft.PowerShell",
        "$verbosepreference": "SilentlyContinue",
    },
)  # fmt: skip

_BASIC_OPERATORS = _NUMERIC | _PLUS_JOINS | {"&": Operator(4, op.concatenate)}
_BASIC_FUNCTIONS = _CASES | _named(
    ("chr chrw chrb", op.characters),
    ("asc ascw ord", op.code_at),
    ("strreverse stringreverse", op.reverse),
    ("replace stringreplace strreplace", lambda text, old, new="", *_: op.replace(text, old, new)),
    ("mid stringmid substr", op.part_from_one),
    ("left stringleft", lambda text, length: text[:length]),
    ("right stringright", lambda text, length: text[len(text) - length :]),
    ("len stringlen strlen", len),
)

VBSCRIPT = Language(
    "vbscript",
    keywords=words("""and as byref byval call case class const dim do each else elseif empty end endfunction endsub
        error exit exitfunction exitsub explicit false for function goto if in is let loop mod new next not nothing on
        option or private public redim resume select set step sub then to true until wend while with xor"""),
    comments=r"'[^\n]*+|(?i:\brem\b|(?<![^\n])attribute vb_)[^\n]*+|_[ \t]*+\n",
    quotes=(Quote(_doubled('"', r"\n"), doubled('"')),),
    names=r"(?i:(?:end|exit)[ \t]++(?:function|sub)\b)|&[hH][\da-fA-F]++&?|[^\W\d]\w*+\$?",
    ignores_case=True,
    line_ends_statement=True,
    joiner="&",
    declarers=words("dim redim const set let private public"),
    function_words=words("function sub"),
    function_ends=words("endfunction endsub"),
    evaluators=words("execute executeglobal eval executestatement addcode"),
    operators=_BASIC_OPERATORS | {"xor": Operator(2, op.xor), "mod": Operator(6, arithmetic(operator.mod))},
    prefixes=_SIGNS,
    functions=_BASIC_FUNCTIONS | _named(
        ("clng cint cbyte val", op.as_number),
        ("cstr", op.as_text),
        ("array", op.listed),
        ("split", lambda text, separator=" ": op.split(text, separator)),
        ("join", lambda items, separator=" ": op.join(items, separator)),
        ("unescape", op.from_percents),
    ),
    presets={"vbcrlf": "\r\n", "vbnewline": "\r\n", "vblf": "\n", "vbcr": "\r", "vbtab": "\t"},
)  # fmt: skip

AUTOIT = Language(
    "autoit",
    keywords=words("""and byref case const continueloop default dim do else elseif endfunc endif endselect endswitch
        endwith exit exitloop false for func global if in local next not or redim return select static step switch then
        to true until wend while with"""),
    comments=r"(?i:\#c(?:s|omments-start)\b[\s\S]*?(?:\#c(?:e|omments-end)|\Z))|;[^\n]*+|_[ \t]*+\n",
    quotes=(Quote(_doubled('"', r"\n"), doubled('"')), Quote(_doubled("'", r"\n"), doubled("'"))),
    names=r"[$@]\w++|[^\W\d]\w*+",
    ignores_case=True,
    line_ends_statement=True,
    has_sigils=True,
    joiner="&",
    declarers=words("dim local global const static"),
    function_words=words("func"),
    function_ends=words("endfunc"),
    evaluators=words("execute"),
    operators=_BASIC_OPERATORS,
    prefixes=_SIGNS,
    functions=_BASIC_FUNCTIONS | _named(
        ("binarytostring binary", lambda text, *_: op.from_hex(text) if text[:2] == "0x" else text),
        ("bitxor", op.xor),
        ("number int", op.as_number),
        ("dec", partial(op.as_number, base=16)),
        ("stringformat", op.format_percent),
    ),
    presets={"@crlf": "\r\n", "@lf": "\n", "@cr": "\r", "@tab": "\t"},
)  # fmt: skip

AUTOHOTKEY = Language(
    "autohotkey",
    keywords=words("""and break case catch class continue else false finally for global gosub goto if in local loop not
        or return static switch throw true try until while"""),
    comments=rf"(?<!\S);[^\n]*+|(?<![^\n]){_BLOCK_COMMENT}",
    quotes=(Quote(r'"(?P<body>(?:[^"`\n]++|`.|"")*+)"?', backticks),),
    ignores_case=True,
    line_ends_statement=True,
    joiner=".",
    declarers=words("global local static"),
    operators=_NUMERIC | _PLUS_ADDS | {".": Operator(4, op.concatenate), "^": Operator(4, op.xor)},
    prefixes=_SIGNS,
    functions=_BASIC_FUNCTIONS,
)

_SIGIL_INSERTS = r"\\.|\{(\$\w++)\}|(\$\{\w++\}|\$[^\W\d]\w*+)"
_SINGLE_QUOTED = Quote(_escaped("'"), backslash_before("\\'"))
_DOUBLE_QUOTED = Quote(_escaped('"'), backslashes, _SIGIL_INSERTS)
_DOT_JOINS = _C_OPERATORS | _PLUS_ADDS | {".": Operator(5, op.concatenate)}
_PERL_AND_PHP_FUNCTIONS = _CASES | _named(
    ("chr", op.characters),
    ("ord", op.code_at),
    ("substr", op.part),
    ("sprintf", op.format_percent),
    ("pack", op.pack),
    ("decode_base64 base64_decode", op.from_base64),
    ("uncompress gzinflate gzuncompress gzdecode bzdecompress", op.inflate),
    ("uri_unescape urldecode rawurldecode", op.from_percents),
)
_PERL_BRACKETS = ((r"\{", r"\}"), (r"\(", r"\)"), (r"\[", r"\]"))


def _perl_quotes(operator: str, is_regex: bool = False) -> tuple[Quote, ...]:
    start = rf"(?=[qm])(?<![\w$@%&>-])(?:{operator})"
    bracketed = [rf"{start} ?{left}(?P<body>{_nested(left, right)}){right}?" for left, right in _PERL_BRACKETS]
    return tuple(
        Quote(pattern, is_regex=is_regex) for pattern in (*bracketed, *(start + _escaped(mark) for mark in "/!"))
    )


PERL = Language(
    "perl",
    keywords=words("""and cmp do else elsif eq for foreach ge gt if last le local lt my ne next no not or our package
        return sub undef unless until use while $_ @_ shift defined"""),
    comments=r"\#[^\n]*+|(?<![^\n])=[a-z][\s\S]*?(?:\n=cut\b|\Z)|(?<![^\n])__(?:END|DATA)__\b[\s\S]*+",
    quotes=(
        _SINGLE_QUOTED,
        _DOUBLE_QUOTED,
        Quote(_escaped("`"), backslashes, _SIGIL_INSERTS),
        Quote(_here_document(r"<<~?(?=['\"A-Z])", "tag"), inserts=_SIGIL_INSERTS),
        *_perl_quotes("q[qwx]?"),
        *_perl_quotes("m|qr", is_regex=True),
        Quote(
            r"(?=[mqsty])(?<![\w$@%&>-])(?:m|qr|(?P<twice>s|tr|y))(?P<mark>[/|!#%@,])(?P<body>(?:(?!(?P=mark))\\?+.){0,500}+"
            r"(?(twice)(?P=mark)(?:(?!(?P=mark))\\?+.){0,500}+))(?P=mark)[a-z]*+",
            is_regex=True,
        ),
        _REGEX,
    ),
    names=r"\$\{\w++\}|\$\#?\w++|[@%][^\W\d]\w*+|\$[#'\"`/!@&;,.]|[^\W\d]\w*+",
    has_sigils=True,
    joiner=".",
    members=words("-> ::"),
    declarers=words("my our local"),
    function_words=words("sub"),
    evaluators=words("eval"),
    operators=_DOT_JOINS | {"x": Operator(6, op.multiply)},
    prefixes=_SIGNS,
    functions=_PERL_AND_PHP_FUNCTIONS | _named(
        ("reverse", op.reverse),
        ("join", lambda separator, *items: op.join(items, separator)),
        ("hex", partial(op.as_number, base=16)),
    ),
    owners=words("MIME Compress"),
)  # fmt: skip

PHP = Language(
    "php",
    keywords=words("""abstract and array as break case catch class const continue default do else elseif endforeach
        endif extends false final finally fn for foreach function global if implements instanceof namespace new null or
        private protected public return self static switch throw true try use var while $this"""),
    comments=rf"(?://|\#)(?:[^\n?]++|\?(?!>))*+|{_BLOCK_COMMENT}|\A<\?(?i:php)?",
    quotes=(
        _SINGLE_QUOTED,
        _DOUBLE_QUOTED,
        Quote(_here_document("<<<[ ]?", "tag"), inserts=_SIGIL_INSERTS),
        Quote(r"(?:\?>|\A)(?P<body>(?:[^<]++|<(?!\?))*+)(?:<\?(?i:php|=)?|\Z)"),
    ),
    names=r"\$?[^\W\d]\w*+",
    has_sigils=True,
    joiner=".",
    members=words("-> ::"),
    function_words=words("function"),
    evaluators=words("eval assert create_function"),
    operators=_DOT_JOINS,
    prefixes=_SIGNS | {"@": op.same},
    functions=_PERL_AND_PHP_FUNCTIONS | _named(
        ("strrev", op.reverse),
        ("str_rot13", op.rot13),
        ("hex2bin", op.from_hex),
        ("str_replace", lambda old, new, text: op.replace(text, old, new)),
        ("implode join", op.join),
        ("explode", lambda separator, text: op.split(text, separator)),
        ("array", op.listed),
    ),
)  # fmt: skip


def _python_quotes(prefix: str, is_raw: bool) -> tuple[Quote, ...]:
    tripled = [
        rf"{mark * 3}(?P<body>(?:[^{mark}\\]++|\\[\s\S]|{mark}(?!{mark * 2}))*+)(?:{mark * 3})?" for mark in "'\""
    ]
    patterns = [prefix + pattern for pattern in (*tripled, _escaped("'", r"\n"), _escaped('"', r"\n"))]
    return tuple(Quote(pattern) if is_raw else Quote(pattern, backslashes) for pattern in patterns)


PYTHON = Language(
    "python",
    keywords=words("""and as assert break class continue def del elif else except False finally for from global if
        import in is lambda None not or pass raise return True try while with yield"""),
    comments=r"\#[^\n]*+|\\\n",
    quotes=(*_python_quotes("[bBuU]?", is_raw=False), *_python_quotes("(?i:b?r|rb)", is_raw=True)),
    line_ends_statement=True,
    evaluators=words("exec eval"),
    operators=_C_OPERATORS | _PLUS_JOINS,
    prefixes=_SIGNS,
    functions=_CASES | _named(
        ("chr bytes bytearray", op.characters),
        ("ord", op.code_at),
        ("int", op.as_number),
        ("join", lambda separator, items: op.join(items, separator)),
        ("split", op.split),
        ("replace", op.replace),
        ("format", op.format_text),
        ("reversed", op.reverse),
        ("b64decode urlsafe_b64decode standard_b64decode decodebytes a2b_base64", op.from_base64),
        ("b32decode", op.from_base32),
        ("b85decode", op.from_base85),
        ("b16decode fromhex unhexlify a2b_hex", op.from_hex),
        ("decompress", op.inflate),
        ("decode str", op.decode),
        ("compile encode", op.same),
    ),
    owners=words("base64 binascii bytes bytearray bz2 codecs gzip lzma zlib __import__"),
)  # fmt: skip

# The words of these two are cut by `shell` and `batch`.
SHELL = Language(
    "shell",
    keywords=words("case do done elif else esac fi for function if in select then until while local ! { }"),
    line_ends_statement=True,
    has_sigils=True,
    is_commands=True,
    joiner="&.",
    members=frozenset(),
    declarers=words("local"),
    function_words=words("function"),
    evaluators=words("eval"),
    operators={"&.": Operator(5, op.concatenate)},
    functions=_named(
        ("part", op.part),
        ("replace", op.replace),
        ("unescape", backslashes),
        ("base64", op.from_base64),
        ("xxd", op.from_hex),
        ("rev", op.reverse),
        ("gunzip gzip zcat bunzip2 bzip2 xz unxz", op.inflate),
    ),
)

BATCH = Language(
    "batch",
    keywords=words("call defined do else equ errorlevel exist for geq goto gtr if in leq lss neq not set"),
    ignores_case=True,
    line_ends_statement=True,
    has_sigils=True,
    is_commands=True,
    members=frozenset(),
    function_words=words("label"),
    presets={
        "comspec": _COMSPEC,
        "public": r"C:\Users\Public",
        "programfiles": r"C:\Program Files",
        "commonprogramfiles": r"C:\Program Files\Common Files",
        "programdata": r"C:\ProgramData",
        "systemroot": r"C:\WINDOWS",
        "windir": r"C:\WINDOWS",
        "os": "Windows_NT",
    },
)

LANGUAGES = {
    each.name: each for each in (JAVASCRIPT, POWERSHELL, VBSCRIPT, AUTOIT, AUTOHOTKEY, PERL, PHP, PYTHON, SHELL, BATCH)
}
