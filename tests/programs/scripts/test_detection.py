import json

import pytest
from script_samples import LANGUAGES, script

from kinsift.filetypes.identify import looks_like_program
from kinsift.programs.read import read_program
from kinsift.programs.scripts.detection import script_language

NOT_SCRIPTS = {
    "prose": "Set the table, and call me when the guests come.\nIf it rains then we eat inside.\n" * 9,
    "markdown": f"# Ledgers\n\n```js\n{script('javascript')}```\n",
    "manual": "Install the tool as follows, and then run it on a folder of your own choice.\n" * 12 + script("shell"),
    "log": '2026-01-04 12:00:01 INFO powershell -enc AAAA; var x = eval("1"); Invoke-Thing\n' * 20,
    "table": "id,command\n" + "7,powershell -c Invoke-WebRequest\n" * 20,
    "json": json.dumps({"scripts": [script(each) for each in LANGUAGES]}, indent=1),
    "c": "#include <stdio.h>\nint main(void) {\n  const int n = 3;\n  return n == 3;\n}\n",
    "ini": "[Service]\nUser=/nobody\nExecStart=/bin/true >/dev/null\n",
    "page": "<html><body><p>No code here.</p><script src='a.js'></script></body></html>",
    "nim": "proc twice*(n: int): int =\n  if n < 0:\n    return 0\n  else:\n    return 2 * n\n",
    "ruby": "#!/usr/bin/ruby\nputs 1\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("language", LANGUAGES)
def test_a_script_is_the_same_program_under_any_name_and_encoding(language, encoding):
    plain = read_program(script(language).encode())
    saved = read_program(script(language).replace("\n", "\r\n").encode(encoding), name="holiday.jpg")
    assert (saved.format, saved.architecture, saved.opaque) == ("script", language, None)
    assert saved.shapes.tolist() == plain.shapes.tolist()


@pytest.mark.parametrize("kind", NOT_SCRIPTS)
def test_other_text_is_no_script(kind):
    assert script_language(NOT_SCRIPTS[kind].encode()) is None


@pytest.mark.parametrize("kind", ["prose", "log", "table"])
def test_a_suffix_does_not_make_it_one(kind):
    assert not looks_like_program(NOT_SCRIPTS[kind].encode(), "a.js")


def test_a_suffix_decides_where_the_text_is_too_bare():
    assert [looks_like_program(b"go(1)\n", name) for name in ("a.txt", "a.JS")] == [False, True]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_python_needs_no_shebang_or_leading_import(encoding):
    source = "limit = 3\n\ndef greet(name):\n    print('Good morning, ' + name)\n"
    program = read_program(source.encode(encoding))
    assert program.architecture == "python"
    assert "Good morning, " in program.strings


@pytest.mark.parametrize(
    ("language", "page"),
    [
        ("javascript", "<!doctype html>\n<html>\n<script>{}</script></html>"),
        ("javascript", '<?xml version="1.0"?>\n<svg>\n<script><![CDATA[{}]]></script></svg>'),
        ("vbscript", '<html><hta:application id="a"/>\n\n<script language="VBScript">{}</script></html>'),
        ("vbscript", '<job id="a">\n\n<script language="VBScript">{}</script></job>'),
    ],
)
def test_a_page_is_its_scripts_with_the_pages_line_numbers(language, page):
    alone, within = (read_program(text.encode()) for text in (script(language), page.format(script(language))))
    assert within.shapes.tolist() == alone.shapes.tolist()
    assert within.addresses.tolist() == (alone.addresses + 2).tolist()


def test_the_script_encoder_is_undone():
    # The example in the manual of Didier Stevens' decode-vbe: MsgBox "Hello".
    encoded = bytes.fromhex("23407E5E4467414141413D3D5C6B6F244B362C4A437F565E474A7141514141413D3D5E237E40")
    assert read_program(encoded).strings == ("Hello",)
