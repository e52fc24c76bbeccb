"""Documents, shortcuts, Outlook's mail, discs and the hosts of scripts."""

import base64
import gzip
import random
import struct
import zlib

import document_files as made
import pytest
from compiled import program
from document_files import DOCUMENTS, HOSTS, JAVASCRIPT, MACRO
from input_files import corrupted, workbook, zipped
from opened_files import contents, lines, reasons
from wrapped_files import holding, mail, nsis, stub

from kinsift.inputs.containers.documents.vba import _expanded
from kinsift.inputs.containers.xored import xored_programs
from kinsift.programs.read import read_program


@pytest.fixture(scope="module")
def payload():
    return program("alder", 0, "pe32").read_bytes()


def xored(data, key):
    return bytes(byte ^ key[place % len(key)] for place, byte in enumerate(data))


@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_document_gives_its_line_and_then_what_it_holds_once_and_damage_costs_no_line(name, payload):
    data = DOCUMENTS[name]({"a.exe": payload})
    own, *inner, member = lines(data)
    assert (own.verdict, own.origin.type) == ("container", name.split("-")[0])
    assert (member.content, member.origin.wrapped) == (payload, True)
    assert all(line.verdict == "container" for line in inner)
    assert "limit" in reasons(data, unpacked_bytes=len(payload) // 2)[-1]
    for seed in range(8):
        ids = [item.origin.id for item in lines(corrupted(data, seed))]
        assert ids and ids.count("x") <= 1 and all(id == "x" or id.startswith("x!") for id in ids)


@pytest.mark.parametrize("name", HOSTS)
def test_a_host_gives_up_its_script(name):
    own, script = lines(HOSTS[name]({"a.js": JAVASCRIPT}))
    assert (own.verdict, own.origin.type, script.content) == ("container", name, JAVASCRIPT)


@pytest.mark.parametrize("make", [made.py2exe, made.cx_freeze])
def test_a_frozen_python_app_is_one_program_without_its_freezers_code(make):
    own, app = lines(make("import tool; print('a text of the script')", {"tool": "print('a text of the module')"}))
    assert own.verdict == "container"
    assert set(read_program(app.content).strings) == {"a text of the script", "a text of the module"}


def test_a_plain_interpreter_stays_a_program_unless_it_is_only_ever_a_host():
    for marker in (b"\n---- Bun! ----\n", b"NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2:0"):
        assert contents(stub(marker)) == {"x": stub(marker)}
    (own,) = lines(stub("alias AHK_PlayMe".encode("utf-16le")))
    assert (own.verdict, own.origin.type) == ("container", "autohotkey")


def test_python_2_bytecode_is_read():
    """What Python 2.7 compiles `import os` and `print os.getcwd(), "a text of its own"` to."""

    def sized(kind, value):
        return kind + struct.pack("<I", len(value)) + value

    def listed(*values):
        return b"(" + struct.pack("<I", len(values)) + b"".join(values)

    instructions = bytes.fromhex("6400006401006c00005a00006500006a010083000047640200474864010053")
    code = b"c" + struct.pack("<4I", 0, 0, 2, 0x40) + sized(b"s", instructions)
    code += listed(b"i\xff\xff\xff\xff", b"N", sized(b"s", b"a text of its own"))
    code += listed(sized(b"t", b"os"), sized(b"t", b"getcwd")) + 3 * listed()
    code += b"R\0\0\0\0" + sized(b"t", b"<module>") + struct.pack("<I", 1) + sized(b"s", b"")
    found = read_program(b"\x03\xf3\r\n" + bytes(4) + code)
    assert (found.strings, set(found.imports)) == (("a text of its own",), {"os", "getcwd"})


def test_the_modules_of_a_project_are_one_script_in_every_kind_of_office_file():
    modules = {
        "VBA/One": made.vba_module(MACRO),
        "VBA/Empty": made.vba_module(b""),
        "VBA/Two": made.vba_module(MACRO * 60),
    }
    expected = MACRO + b"\r\n" + MACRO * 60
    assert contents(made.compound({"Workbook": bytes(99)} | modules)) == {"x!macros.vba": expected}
    zipped_form = made.docx({}, {"word/vbaProject.bin": made.compound(modules), "word/media/a.png": made.picture()})
    assert contents(zipped_form) == {"x!word/vbaProject.bin!macros.vba": expected}
    basic = b'<script:module script:name="a">' + MACRO.replace(b'"', b"&quot;") + b"</script:module>"
    assert contents(zipped({"mimetype": b"", "content.xml": b"", "Basic/Standard/a.xml": basic})) == {
        "x!macros.vba": MACRO
    }


def test_macros_expand_as_in_the_specifications_example():
    chunk = "002361616162636465826600706167686 96a0138 0861 6b6c0030 6d6e6f700671027004107273747576107778797a003c"
    assert (
        _expanded(bytes.fromhex(chunk.replace(" ", ""))) == b"#aaabcdefaaaaghijaaaaaklaaamnopqaaaaaaaaaaaarstuvwxyzaaa"
    )


@pytest.mark.parametrize("junk", [b" \t", rb"\par ", rb"{\*\note cafe}", b"{}", rb"\'ab"])
def test_junk_among_an_rtf_objects_digits_is_skipped(junk, payload):
    assert contents(made.rtf({"a.exe": payload}, junk)) == {"x!a.exe": payload}


def test_a_pdf_gives_its_scripts_and_attachments_also_if_encrypted_or_without_an_index():
    expected = {"x!a.txt": b"text", "x!scripts.js": JAVASCRIPT.strip()}
    plain = made.pdf({"a.txt": b"text"}, JAVASCRIPT)
    assert contents(plain) == contents(b"junk" + plain[: plain.rindex(b"startxref")]) == expected
    assert contents(made.pdf({"a.txt": b"text"}, JAVASCRIPT, password="")) == expected
    locked = made.pdf({"a.txt": b"text"}, JAVASCRIPT, password="secret")
    assert "--password" in reasons(locked)[0] and contents(locked, passwords=("secret",)) == expected


def test_a_command_line_is_a_script():
    arguments = '-nop -c "Write-Host (Get-Date)"'
    link = made.shortcut("..\\Windows\\powershell.exe", " " * 300 + arguments)
    assert contents(link) == {"x!command.cmdline": f"powershell.exe {arguments}".encode()}
    _, short = lines(made.shortcut("cmd.exe", "/c echo a text"))
    assert read_program(short.content, name=short.name).format == "script"
    page = b'<object><param name="Command" value="ShortCut"><param name="Item1" value=",cmd.exe,/c echo &quot;a&quot;">'
    assert contents(made.chm({"a.htm": page})) == {"x!command.cmdline": b'cmd.exe /c echo "a"'}


def test_a_document_with_nothing_inside_is_one_line():
    empty = {
        "pdf": made.pdf({}),
        "doc": made.compound({"WordDocument": random.Random(0).randbytes(5000)}),
        "docx": made.docx({}, {"word/media/a.png": made.picture()}),
        "lnk": made.shortcut("a.exe", ""),
        "chm": made.chm({"a.htm": b"<html><body>Help</body></html>"}),
        "onenote": made.onenote({"a": made.picture()}),
        "msg": made.msg({}),
    }
    for type, data in empty.items():
        assert [(own.verdict, own.origin.type) for own in lines(data)] == [("unsupported", type)]
    table = workbook([["id", "a"], ["x", 1]])
    assert contents(table) == {"x": table}


def test_every_message_of_an_mbox_is_opened():
    box = b"".join(
        b"From a@example.org Mon Jan  1 00:00:00 2024\n" + mail({"a": data}) + b"\n" for data in (b"1", b"2")
    )
    assert contents(box) == {"x!a": b"1", "x!message-2/a": b"2"}


ENCODINGS = {
    "base64": base64.b64encode,
    "lines": lambda data: b"-----BEGIN-----\n" + base64.encodebytes(data) + b"-----END-----",
    "labelled": lambda data: b"START-" + base64.b64encode(data),
    "reversed": lambda data: base64.b64encode(data)[::-1],
    "utf-16": lambda data: base64.b64encode(data).decode().encode("utf-16le"),
    "hex": lambda data: data.hex().encode(),
    "numbers": lambda data: ",".join(map(str, data)).encode(),
    "gzip": lambda data: base64.b64encode(gzip.compress(data)),
    "xor": lambda data: xored(data, b"a key"),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_encoded_program_is_found_in_any_file(encoding, payload):
    encoded = ENCODINGS[encoding](payload)
    carrier = program("birch", 0, "elf64").read_bytes()
    for front in (b"", b"<a>", made.picture("JPEG"), made.pdf({}), carrier):
        own, member = lines(front + encoded + b"</a>" * bool(front))
        assert member.content == payload and own.origin.has_members
    assert own.content.startswith(carrier) and encoded[900:1000] not in own.content


@pytest.mark.parametrize(
    ("target", "lengths"),
    [
        ("pe64", [*range(1, 17), 32]),
        ("elf64", [*range(1, 9), 10, 12, 14, 16]),
        ("elf32", [12, 16]),
        ("elf-mips", [1, 7]),
    ],
)
def test_a_program_under_a_short_key_is_found_at_any_place(target, lengths):
    plain, chance = program("alder", 0, target).read_bytes(), random.Random(0)
    for length in lengths:
        front = chance.randbytes(chance.choice([0, 77, (1 << 17) - 1]))
        (span,) = xored_programs(front + xored(plain, chance.randbytes(length)) + chance.randbytes(9))
        assert (span.start, span.decoded) == (len(front), plain)


def test_a_script_follows_the_picture_or_program_that_holds_it():
    assert contents(made.picture() + JAVASCRIPT) == {"x!overlay": JAVASCRIPT}
    _, script = lines(holding(b"\1 " + base64.b64encode(JAVASCRIPT * 9) + b" \1"))
    assert script.content == JAVASCRIPT * 9


def test_a_scrambled_script_is_found_but_plain_text_is_not_scrambled_into_one():
    script = (
        b'#!/bin/sh\nfor name in "$@"; do\n  if [ -f "$name" ]; then echo "found $name"; else exit 1; fi\ndone\n' * 3
    )
    assert contents(xored(script, b"Z")) == {"x!decoded": script}
    text = b'$schema: "http://json-schema.org/draft-06/schema#"\ntitle: a list of things\n' + 9 * b"type: object\n"
    assert contents(text) == {"x": text}


def test_an_installer_behind_a_picture_keeps_its_payload(payload):
    assert list(contents(made.picture() + nsis({"a.exe": payload})).values()) == [payload]


def test_an_encoded_bomb_does_not_cost_its_carrier_a_verdict(payload, monkeypatch):
    monkeypatch.setattr("kinsift.programs.scripts.limits.MAX_VALUE_BYTES", 100_000)
    own, bomb = lines(payload + b" " + base64.b64encode(gzip.compress(payload + bytes(200_000))))
    assert own.content.startswith(payload) and "limit" in bomb.reason


def test_layers_of_encoding_end_at_the_nesting_limit(payload):
    data = payload[:600]
    for _ in range(12):
        data = base64.b64encode(zlib.compress(zipped({"a": data})))
    assert "nesting limit" in reasons(data)[-1]
