import base64
import random

import pytest
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, String
from script_samples import LANGUAGES, NAMES, script

from kinsift.programs.read import read_program
from kinsift.programs.scripts.languages import LANGUAGES as TABLE
from kinsift.programs.scripts.layers import read_layer
from kinsift.programs.scripts.limits import Budget
from kinsift.programs.scripts.tokens import TEXT


def texts(language, source):
    return [token[1:] for token in read_layer(source, TABLE[language], Budget()).tokens if token[0] == TEXT]


def shapes(source):
    return read_program(source.encode()).shapes.tolist()


@pytest.mark.parametrize(
    ("language", "source"),
    [
        ("javascript", "use('le' + \"dg\" + '\\x65\\u0072')"),
        ("javascript", "use(String.fromCharCode(108, 0x65, 99 + 1, 103, 101, 114))"),
        ("javascript", "use('regdel'.split('').reverse().join(''))"),
        ("javascript", "use('l#ed#g#er'.replace(/#/g, ''))"),
        ("javascript", "var a = 'led', b = a; b += 'ger'; use(b)"),
        ("javascript", "var a = ['dger', 'le']; use(`${a[1]}${a[0]}`)"),
        ("javascript", "function glue(a, b) { return b + a } use(glue('ger', 'led'))"),
        ("javascript", "use(Buffer.from('bGVkZ2Vy', 'base64').toString())"),
        ("javascript", "use(unescape('%6c%u0065dger'))"),
        ("powershell", "use ('{1}{0}' -f 'ger', 'led')"),
        ("powershell", "use (-join [char[]](108, 101, 100, 103, 101, 114))"),
        ("powershell", "use ('regdel'[-1..-6] -join '')"),
        ("powershell", "${a b} = 'LED'.ToLower(); use \"${a b}`ger\""),
        ("powershell", "use ('lXdgXr' -replace 'x', [char](96 -bxor 5))"),
        (
            "powershell",
            "use ([System.Text.Encoding]::Unicode.GetString([Convert]::FromBase64String('bABlAGQAZwBlAHIA')))",
        ),
        ("vbscript", 'use Chr(&H6C) & Mid("xedx", 2, 2) & _\n StrReverse("reg")'),
        ("vbscript", 'Const A = "le"\nb = a\nb = b & "dger"\nuse B'),
        ("autoit", 'use(BinaryToString("0x6C6564") & StringReverse("reg"))'),
        ("autohotkey", 'use(Chr(108) . SubStr("xedger", 2))'),
        ("perl", "my $a = pack('H*', '6c65'); use_it(\"${a}dg\" . sprintf('%c%s', 101, 'r'));"),
        ("php", "<?php use_it(str_rot13('yrq') . strrev(base64_decode('cmVn')));"),
        ("python", "use(__import__('base64').b64decode('cmVnZGVs').decode()[::-1])"),
        ("shell", "a=xle; b='dg'; \"${a:1:2}\"$b$'\\x65'r"),
        ("shell", "$(echo cmVnZGVs | base64 -d | rev)"),
        ("batch", 'set k=rgdel\nset "a=%k:~4,1%e"\n%a%d^g%unset%e%k:~0,1%'),
    ],
)
def test_a_constant_is_folded_and_its_pieces_go(language, source):
    assert texts(language, source) == ["ledger"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("use(x * 2 + 'a' + 'b')", ["ab"]),
        ("use('a' + 'b'[x])", ["a", "b"]),
        ("var a = 'one'; if (x) a = 'two'; use(a)", ["one", "two"]),
        ("var a = ['one', 'two']; for (var i = 0; i < 2; i++) use(a[i])", ["one", "two"]),
        ("var a = 'outer'; function f(a) { use(a + '!') } list.map(a => a + '?'); use(a)", ["!", "?", "outer"]),
        ("function f() { use(a) } var a = 'later'", ["later"]),
    ],
)
def test_what_is_not_constant_is_left_whole(source, expected):
    assert texts("javascript", source) == expected


def test_arithmetic_agrees_with_python():
    rng = random.Random(0)

    def expression(depth):
        if not depth:
            return str(rng.randint(1, 30))
        joined = f"{expression(depth - 1)} {rng.choice('+-*')} {expression(rng.randrange(depth))}"
        return rng.choice([joined, f"({joined})", f"-({joined})"])

    for _ in range(200):
        source = expression(4)
        assert texts("javascript", f"use('=' + ({source}))") == [f"={eval(source)}"], source


@pytest.mark.parametrize("language", ["javascript", "vbscript", "autoit"])
def test_literals_and_comments_are_where_pygments_finds_them(language):
    source = script(language, note='not "code"')
    found = list(get_lexer_by_name(language).get_tokens(source))
    assert any('not "code"' in text for kind, text in found if kind in Comment)
    quoted = "".join(text for kind, text in found if kind in String and kind not in String.Regex)
    assert "".join(texts(language, source)) == quoted.replace('"', "").replace("\\\\", "\\")


@pytest.mark.parametrize("language", LANGUAGES)
def test_names_comments_and_layout_make_no_difference(language):
    renamed = script(language, note="Something else entirely.", **{name: f"z{name[::-1]}" for name in NAMES})
    assert shapes(renamed.replace("\n", "\n\n").replace("\n  ", "\n\t")) == shapes(script(language))


JUNK = {
    "javascript": "var j{0} = 'filler {0}' + {0};\n",
    "powershell": "$j{0} = 'filler {0}'\n",
    "vbscript": 'j{0} = "filler {0}" & {0}\n',
    "shell": "j{0}='filler {0}'\n",
    "batch": "set j{0}=filler {0}\n",
}


@pytest.mark.parametrize("count", [100, 25_000])
@pytest.mark.parametrize("language", JUNK)
def test_unread_constants_are_junk(language, count):
    junk = "".join(map(JUNK[language].format, range(count)))
    name = "a.vbs" if language == "vbscript" else ""  # its junk could be any file of settings
    clean, padded = (read_program(text.encode(), name=name) for text in (script(language), junk + script(language)))
    assert (padded.architecture, padded.strings, padded.imports) == (language, clean.strings, clean.imports)
    assert padded.addresses[-1] == clean.addresses[-1] + count


def test_filler_functions_and_dead_branches_are_junk():
    filler = "".join(f"function j{number}(a) {{ return a.filler{number}('x') }}\n" for number in range(50))
    dead = "if ('a' === 'b') { decoy.call('never') }\n"
    assert shapes(filler + dead + script("javascript")) == shapes(script("javascript"))


def test_a_rotated_and_encoded_string_table_is_put_back():
    alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/"
    entries = ["Echo", "123456abcdef", "Ledgers weigh nothing", "77ABCdef", "Quit"]
    encoded = [base64.b64encode(entry.encode()).decode().rstrip("=").swapcase() for entry in entries]
    source = f"""
        function table() {{ const all = {encoded[3:] + encoded[:3]}; table = function () {{ return all }}; return all }}
        function read(at, key) {{ at = at - 0x64; return decode(table()[at], '{alphabet}=') }}
        (function (get, sum) {{
            const all = get();
            while (parseInt(read(0x65)) + parseInt(read(0x67)) !== sum) all['push'](all['shift']());
        }})(table, 123533);
        function near(a, b) {{ return read(b - 1, a) }}
        function unused(a) {{ return near('never', a) }}
        const alias = read;
        WScript[alias(0x64)](near('x', 0x67)); WScript[read(0x68)]();
    """
    assert texts("javascript", source) == ["Echo", "Ledgers weigh nothing", "Quit"]


def test_a_script_gives_its_functions_calls_and_strings():
    program = read_program(script("vbscript").encode())
    function = program.names.index("mycount")
    assert program.addresses[function] == 3
    assert function in program.calls[:, 1]
    assert {"createobject", "getfolder"} <= set(program.imports)
    assert {"Scripting.FileSystemObject", "bytes in the archive room"} <= set(program.strings)
    assert program.constants.tolist() == [[function, 1440]]
