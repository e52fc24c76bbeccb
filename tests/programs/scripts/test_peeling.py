import argparse
import base64
import bz2
import gzip
import marshal
import random
import re
import zlib
from itertools import cycle
from pathlib import Path
from urllib.parse import quote

import pytest
from input_files import corrupted
from script_samples import LANGUAGES, script
from wrapped_files import zipped

from kinsift.kinship.program_tokens import ProgramTokens
from kinsift.programs.program import UnreadableProgram
from kinsift.programs.read import read_program
from kinsift.programs.scripts.peeling import payloads
from kinsift.programs.scripts.read import read_script

ARCHIVE = zipped({"books.bin": random.Random(0).randbytes(600)})


def b64(data):
    return base64.b64encode(data).decode()


def deflated(data):
    return zlib.compress(data)[2:-4]


def xored(data, key):
    return bytes(byte ^ mask for byte, mask in zip(data, cycle(key)))


def wide(data):
    return data.decode().encode("utf-16-le")


def numbers(data):
    return ",".join(map(str, data))


def pieces(data):
    chunks = [data[start : start + 4].decode().replace("'", "'\\''") for start in range(0, len(data), 4)]
    stores = "".join(f"p{number}z='{chunk}';" for number, chunk in enumerate(chunks))
    return stores + '\neval "' + "".join(f"$p{number}z" for number in range(len(chunks))) + '"'


def dictionary(data):
    words = list(dict.fromkeys(re.findall(r"\w+", data.decode())))
    text = re.sub(r"\w+", lambda word: str(words.index(word[0])), data.decode())
    return f"eval(function(p,a,c,k,e,d){{return p}}({text!r},10,{len(words)},'{'|'.join(words)}'.split('|'),0,{{}}))"


XOR_LOOP = "var k='{}',d=atob('{}'),s='';for(i in d)s+=String.fromCharCode(d.charCodeAt(i)^k.charCodeAt(i%3));"
WRAPPERS = [
    ("javascript", lambda code: f"eval(atob('{b64(code)}'));"),
    ("javascript", lambda code: f"var w = this; w['ev' + 'al'](unescape('{quote(code)}'));"),
    ("javascript", lambda code: f"new Function(String.fromCharCode({numbers(code)}))();"),
    ("javascript", lambda code: XOR_LOOP.format("Key", b64(xored(code, b"Key"))) + "eval(s);"),
    ("javascript", dictionary),
    ("powershell", lambda code: f"powershell.exe -NoP -w hidden -EncodedCommand {b64(wide(code))}"),
    ("powershell", lambda code: f'@echo off\ncmd /c "powershell -e {b64(wide(code))}"'),
    ("powershell", lambda code: f'CreateObject("WScript.Shell").Run "power" & "shell -enc {b64(wide(code))}", 0'),
    ("powershell", lambda code: f"({numbers(xored(code, b'*'))} | % {{ [char]($_ -bxor 42) }}) -join '' | IEX"),
    (
        "powershell",
        lambda code: (
            "&($ShellId[1]+$ShellId[13]+'x')(New-Object IO.StreamReader(New-Object IO.Compression.GzipStream("
            f"[IO.MemoryStream][Convert]::FromBase64String('{b64(gzip.compress(code))}'), 0))).ReadToEnd()"
        ),
    ),
    ("vbscript", lambda code: "Execute " + " & ".join(f"Chr({byte + 7} - 7)" for byte in code)),
    (
        "vbscript",
        lambda code: f"Dim s\nFor Each n In Array({numbers(b + 3 for b in code)})\ns = s & Chr(n - 3)\nNext\nExecute s",
    ),
    ("autoit", lambda code: f'Global $s = BinaryToString("0x{code.hex()}")\nExecute($s)'),
    ("perl", lambda code: f"use strict; eval(pack('H*', '{code.hex()}'));"),
    ("php", lambda code: f"<?php @eval(gzinflate(base64_decode(strrev('{b64(deflated(code[5:]))[::-1]}'))));"),
    ("shell", lambda code: f"echo {b64(bz2.compress(code))} | base64 -d | bunzip2 | sh"),
    ("shell", lambda code: f'#!/bin/sh\nbash -c "$(echo {b64(code)} | base64 --decode)"'),
    ("shell", lambda code: f"#!/bin/sh\necho {base64.b32encode(code).decode()} | base32 -d | bash"),
    ("shell", lambda code: "printf '{}' | sh".format("".join(f"\\{byte:03o}" for byte in code))),
    ("shell", pieces),
]


@pytest.mark.parametrize(("language", "wrap"), WRAPPERS)
def test_a_wrapped_script_is_that_script_and_nothing_of_its_wrapper(language, wrap):
    code = script(language).encode()
    wrapped = wrap(code).encode()
    program = read_program(wrapped)
    assert program.architecture == language
    assert program.shapes.tolist() == read_program(code).shapes.tolist()
    assert payloads(wrapped) == []


def layered(code, count):
    for _ in range(count):
        code = f"<?php eval(gzinflate(base64_decode('{b64(deflated(code[5:]))}')));".encode()
    return code


def test_layers_are_followed_to_the_limit():
    code = script("php").encode()
    assert read_program(layered(code, 64)).strings == read_program(code).strings
    with pytest.raises(UnreadableProgram, match="limit of 64 layers"):
        read_program(layered(code, 65))


def test_code_beside_a_small_evaluated_text_stays():
    program = read_program(f"{script('javascript')}eval(atob('{b64(b'report(`all done`)')}'));".encode())
    assert {"all done", "Scripting.FileSystemObject"} <= set(program.strings)


def test_python_layers_give_the_innermost_source():
    code = inner = b"import os\n\ndef weigh(folder):\n    return sum(map(len, os.listdir(folder)))\n"
    for _ in range(3):
        literal = b64(zlib.compress(code))
        code = f"exec(__import__('zlib').decompress(__import__('base64').b64decode('{literal}')))".encode()
    assert payloads(code) == [inner]


def test_python_under_a_lambda_is_followed():
    code = inner = b"import os\n\ndef weigh(folder):\n    return sum(map(len, os.listdir(folder)))\n"
    for _ in range(5):
        code = f"exec((_)(b'{b64(zlib.compress(code))[::-1]}'))".encode()
    assert payloads(b"_ = lambda s: __import__('zlib').decompress(unwind(s));" + code) == [inner]


def test_marshalled_python_is_read_as_a_module():
    source = "import os\nos.mkdir('the archive room')\n"
    literal = b64(marshal.dumps(compile(source, "", "exec")))
    (module,) = payloads(f"import base64, marshal\nexec(marshal.loads(base64.b64decode('{literal}')))".encode())
    assert read_program(module).strings == ("the archive room",)


def test_the_long_texts_of_ordinary_modules_hold_nothing():
    modules = sorted(Path(argparse.__file__).parent.glob("[a-d]*.py"))
    assert [path.name for path in modules if payloads(path.read_bytes())] == []


def lines(text, start, end=""):
    return "".join(f"{start}{text[at : at + 64]}{end}\n" for at in range(0, len(text), 64))


CARRIERS = [
    lambda data: f"var link = 'data:text/plain;base64,{b64(data)}'; window.open(link);",
    lambda data: f"$d = '{data.hex('-')}'; Write-Host $d",
    lambda data: f"var d = '{b64(data)}'; WScript.Echo(d.length);",
    lambda data: f"$d = [byte[]]({numbers(data)}); Write-Host $d",
    lambda data: f"$k = 7,9,11; $d = '{b64(xored(data, bytes([7, 9, 11])))}'; Invoke-Thing $d $k",
    lambda data: f"var d = '{b64(gzip.compress(data))[::-1]}'; console.log(d);",
    lambda data: f"var d = '{b64(data).replace('A', '#!')}'; console.log(d.replace(/#!/g, 'A'));",
    lambda data: f"var d = {lines(b64(data), '').split()}; for (var i in d) console.log(d[i]);",
    lambda data: 'Dim d\nd = ""\n' + lines(xored(data, b"\x5a").hex(), 'd = d & "', '"') + "WScript.Echo Len(d)\n",
    lambda data: (
        "@echo off\nexit /b\n-----BEGIN CERTIFICATE-----\n" + lines(b64(data), "") + "-----END CERTIFICATE-----\n"
    ),
    lambda data: "@echo off\n" + lines(b64(data), "echo ", ">>a.txt"),
    lambda data: "#!/bin/sh\nbase64 -d > a <<EOF\n" + lines(b64(data), "") + "EOF\n",
]


@pytest.mark.parametrize("content", [ARCHIVE, script("perl").encode()], ids=["archive", "script"])
@pytest.mark.parametrize("carry", CARRIERS)
def test_what_a_script_carries_is_found_and_is_not_its_own(carry, content):
    carrier = carry(content).encode()
    assert payloads(carrier) == [content]
    assert all(len(text) < 40 for text in read_script(carrier).strings)


@pytest.mark.parametrize("language", LANGUAGES)
def test_an_ordinary_script_carries_nothing(language):
    assert payloads(script(language).encode()) == []


def test_a_wrapper_that_cannot_be_undone_is_packed():
    secret = b64(random.Random(0).randbytes(3000))
    source = f"{script('javascript')}eval(decrypt('{secret}', navigator.userAgent));"
    assert read_program(source.encode()).opaque == "packed: a little code that runs an encoded script"


def test_a_script_whose_members_come_from_an_unknown_decoder_is_packed():
    calls = "".join(f"x[look({number})](y[look({number + 1})]);" for number in range(30))
    assert read_program(f"{script('javascript')}{calls}".encode()).opaque.startswith("packed: an obfuscator")


def test_an_unknown_decoder_and_its_arguments_are_no_ones_code():
    decoder = "Function unmask(s)\nFor Each c In s\nunmask = unmask & Chr(Asc(c) Xor salt)\nNext\nEnd Function\n"
    calls = "".join(f'MsgBox unmask("scrambled {number}")\n' for number in range(12))
    program = read_program((script("vbscript") + decoder + calls).encode())
    assert program.strings == read_program(script("vbscript").encode()).strings
    assert "asc" not in program.imports


@pytest.mark.parametrize(
    "bomb",
    [
        lambda: "var a = 'xxxxxxxx';" + "a = a + a;" * 60 + "eval(a);",
        lambda: "Invoke-Expression ('x' * 99999999999)",
        lambda: "Invoke-Expression (1..99999999999)",
        lambda: "@echo off\nset a=xxxxxxxx\n" + "set a=%a%%a%%a%%a%\n" * 30,
        lambda: f"<?php eval(gzinflate(base64_decode('{b64(deflated(bytes(65 << 20)))}')));",
    ],
)
def test_a_decoding_bomb_is_refused(bomb):
    with pytest.raises(UnreadableProgram, match="past the limit"):
        read_program(bomb().encode())


def test_a_script_that_evaluates_itself_ends():
    program = read_program(b"function f(a) { return f(a) + f(a) } var s = 'eval(s)'; eval(s); console.log(f('x'));")
    assert program.opaque.startswith("too little code")


def test_a_script_whose_last_token_is_the_name_of_its_function_is_read():
    damaged = corrupted(script("javascript").encode(), "javascript8441")  # a broken quote swallows what follows
    assert read_script(damaged).architecture == "javascript"


def test_corrupted_scripts_are_read_or_refused():
    seeds = [script(language) for language in LANGUAGES] + [wrap(script(each).encode()) for each, wrap in WRAPPERS]
    programs = []
    for number in range(300):
        try:
            programs.append(read_script(corrupted(seeds[number % len(seeds)].encode(), str(number))))
        except UnreadableProgram as refusal:
            assert "Python" in str(refusal)
    assert ProgramTokens().transform(programs).shape[0] > 290
