"""Documents, shortcuts, discs and hosts around given members: by real makers where those run here.

Each function takes members by name and returns the file's bytes. None of them holds a working loader.
"""

import io
import json
import marshal
import struct
import uuid
import zlib

from input_files import written, zipped
from wrapped_files import made_by, only, stub

MACRO = b'Sub AutoOpen()\r\n    Dim words\r\n    words = "a text of the macro"\r\n    MsgBox words\r\nEnd Sub'
JAVASCRIPT = b'function greet(name) {\n  return "a text of the script, for " + name;\n}\nconsole.log(greet("you"));\n'


def compound(streams):
    return made_by(["gsf", "createole", "out", *dict.fromkeys(name.split("/")[0] for name in streams)], streams)


def vba_module(source):
    """Behind some p-code, in chunks of literals ([MS-OVBA] 2.4.1)."""
    text = b'Attribute VB_Name = "Module1"\r\n' + source
    chunks = (text[start : start + 3000] for start in range(0, len(text), 3000))
    bodies = (b"".join(b"\0" + chunk[start : start + 8] for start in range(0, len(chunk), 8)) for chunk in chunks)
    return bytes(99) + b"\1" + b"".join(struct.pack("<H", 0xB000 | len(body) - 1) + body for body in bodies)


def package(members):
    ((name, data),) = members.items()
    path = b"C:\\Temp\\" + name.encode() + b"\0"
    fields = struct.pack("<HHI", 0, 3, len(path)) + path + struct.pack("<I", len(data))
    return b"\2\0" + name.encode() + b"\0" + path + fields + data


def ole_object(members, folder=""):
    native = package(members)
    return {f"{folder}\1Ole10Native": struct.pack("<I", len(native)) + native}


def doc(members):
    return compound({"WordDocument": bytes(600), **ole_object(members, "ObjectPool/_1/")})


def ppt(members):
    storage = compound(ole_object(members))
    packed = zlib.compress(storage)
    return compound({"PowerPoint Document": struct.pack("<HHII", 0x10, 0x1011, len(packed) + 4, len(storage)) + packed})


def docx(members, parts=None):
    parts = parts or {"word/embeddings/oleObject1.bin": compound(ole_object(members))}
    return zipped({"[Content_Types].xml": b"<Types/>", "word/document.xml": b"<document/>", **parts})


def encrypted_docx(members, password="VelvetSweatshop"):
    from msoffcrypto.method.ecma376_agile import ECMA376Agile

    return ECMA376Agile.encrypt(password, io.BytesIO(docx(members)), spin_count=2)


def rtf(members, junk=b"\r\n"):
    native = package(members)
    digits = (struct.pack("<III8sIII", 0x501, 2, 8, b"Package", 0, 0, len(native)) + native).hex().encode()
    lines = junk.join(digits[start : start + 77] for start in range(0, len(digits), 77))
    return rb"{\rtf1 A letter{\object\objemb{\*\objclass Package}{\*\objdata " + lines + b"}}}"


def pdf(members, script=None, password=None):
    import pypdf
    from pypdf.generic import DictionaryObject, NameObject, TextStringObject

    writer = pypdf.PdfWriter()
    writer.add_blank_page(99, 99)
    for name, data in members.items():
        writer.add_attachment(name, data)
    if script:
        action = {NameObject("/S"): NameObject("/JavaScript"), NameObject("/JS"): TextStringObject(script.decode())}
        writer.root_object[NameObject("/OpenAction")] = DictionaryObject(action)
    if password is not None:
        writer.encrypt(password, "the owner's", algorithm="AES-128")
    return written(writer.write)


def onenote(members):
    header = uuid.UUID("7b5c52e4-d88c-4da7-aeb1-5378d02996d3").bytes_le.ljust(1024, b"\0")
    start, end = uuid.UUID("bde316e7-2665-4511-a4c4-8d4d0b7a9eac"), uuid.UUID("71fba722-0f79-4a0b-bb13-899256426b24")
    stored = (struct.pack("<Q12x", len(data)) + data + bytes(-(len(data) + 4) % 8) for data in members.values())
    return header + b"".join(start.bytes_le + each + end.bytes_le for each in stored)


def chm(members):
    """Version 3, with one page of directory and nothing compressed."""

    def number(value):
        return bytes([value >> shift & 0x7F | 0x80 * bool(shift) for shift in (21, 14, 7, 0)])

    entries, offset = b"", 0
    for name, data in members.items():
        entries += bytes([len(name) + 1]) + f"/{name}".encode() + b"\0" + number(offset) + number(len(data))
        offset += len(data)
    page = struct.pack("<4sIIii", b"PMGL", 4096 - 20 - len(entries), 0, -1, -1) + entries
    directory = struct.pack("<4s6IiIIiII16xI3i", b"ITSP", 1, 84, 10, 4096, 2, 1, -1, 0, 0, -1, 1, 1033, 84, -1, -1, -1)
    directory += page.ljust(4094, b"\0") + struct.pack("<H", len(members))
    start = 120 + len(directory)
    header = struct.pack("<4s5I32x5Q", b"ITSF", 3, 96, 1, 0, 1033, 96, 24, 120, len(directory), start)
    return header + struct.pack("<IIQ8x", 0x1FE, 0, start + offset) + directory + b"".join(members.values())


def shortcut(target, arguments):
    """With a relative path and arguments ([MS-SHLLINK] 2.1 and 2.4)."""
    texts = [text for text in (target, arguments) if text]
    flags = 0x80 | 0x08 | 0x20 * bool(arguments)
    header = struct.pack("<I16sI", 76, uuid.UUID("00021401-0000-0000-c000-000000000046").bytes_le, flags)
    return (
        header.ljust(76, b"\0")
        + b"".join(struct.pack("<H", len(each)) + each.encode("utf-16le") for each in texts)
        + bytes(4)
    )


def picture(format="PNG"):
    from PIL import Image

    return written(lambda file: Image.linear_gradient("L").resize((9, 9)).save(file, format))


def msg(members):
    streams = {"__properties_version1.0": bytes(32)}
    for number, (name, data) in enumerate(members.items()):
        start = f"__attach_version1.0_#{number:08X}/__substg1.0_"
        streams |= {f"{start}37010102": data, f"{start}3707001F": name.encode("utf-16le")}
    return compound(streams)


def tnef(members):
    def attribute(tag, value):
        return struct.pack("<BII", 2, tag, len(value)) + value + struct.pack("<H", sum(value) & 0xFFFF)

    parts = [struct.pack("<IH", 0x223E9F78, 1)]
    for name, data in members.items():
        parts += [attribute(0x69002, bytes(14)), attribute(0x18010, name.encode() + b"\0"), attribute(0x6800F, data)]
    return b"".join(parts)


def fat(members):
    commands = f"mformat -C -T 512 -h 2 -s 16 -i out :: && mcopy -i out {' '.join(members)} ::"
    return made_by(["sh", "-c", commands], members, needs=["mformat"])


def disc(members):
    volume = fat(members)
    table = struct.pack("<446xB3sB3sII48x", 0, b"\xfe\xff\xff", 1, b"\xfe\xff\xff", 64, len(volume) // 512)
    return (table + b"\x55\xaa").ljust(64 * 512, b"\0") + volume


def virtual_disc(members, format="vpc", options="subformat=dynamic"):
    return made_by(
        ["qemu-img", "convert", "-f", "raw", "-O", format, "-o", options, "in", "out"], {"in": disc(members)}
    )


def asar(members):
    files, offset = {}, 0
    for name, data in members.items():
        *folders, last = name.split("/")
        folder = files
        for each in folders:
            folder = folder.setdefault(each, {"files": {}})["files"]
        folder[last] = {"size": len(data), "offset": str(offset)}
        offset += len(data)
    table = json.dumps({"files": files}, separators=(",", ":")).encode()
    padded = table + bytes(-len(table) % 4)
    return struct.pack("<4I", 4, len(padded) + 8, len(padded) + 4, len(table)) + padded + b"".join(members.values())


def node_app(members):
    """Node.js writes the blob."""
    settings = {"s.json": b'{"main": "a.js", "output": "out"}'}
    blob = made_by(["node", "--experimental-sea-config", "s.json"], {"a.js": only(members)}, settings)
    return stub(b"NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2:1") + blob


def pkg_app(members):
    """With --compress GZip (pkg's lib/producer.ts)."""
    files, body, short_names = {}, b"", {"": "0", "snapshot": "1"}
    for name, data in members.items():
        packed = zlib.compress(data, wbits=31)
        files[f"0/1/{short_names.setdefault(name, str(len(short_names)))}"] = {"1": [len(body), len(packed)]}
        body += packed
    tables = "\n,\n".join(
        json.dumps(each, separators=(",", ":")) for each in (files, "/snapshot/a", {}, short_names, 1)
    )
    start = "(function(process, require, console, EXECPATH_FD, PAYLOAD_POSITION, PAYLOAD_SIZE) { return (function () {"
    return stub(b"host") + body + f"{start}\n}})(function (exports) {{\n}},\n{tables}\n);\n}})".encode()


def bun_app(members):
    graph = records = b""
    for name, data in members.items():
        path = f"/$bunfs/root/{name}".encode()
        records += struct.pack("<4I20x", len(graph), len(path), len(graph) + len(path), len(data))
        graph += path + data
    summary = struct.pack("<QIII4x", len(graph + records), len(graph), len(records), 0)
    return stub(b"host") + graph + records + summary + b"\n---- Bun! ----\n"


def deno_app(members):
    def sized(data):
        return struct.pack("<Q", len(data)) + data

    tree, offset = [], 0
    for name, data in members.items():
        tree.append({"File": {"n": name, "o": [offset, len(data)]}})
        offset += len(data)
    sections = sized(b'{"argv":[]}'), bytes(20), sized(json.dumps(tree).encode()), sized(b"".join(members.values()))
    return stub(b"host") + b"d3n0l4nd" + b"".join(sections) + b"d3n0l4nd"


def autoit(members):
    """Version EA05, stored. The cipher is its own inverse."""
    from autoit_ripper.utils import decrypt_mt as cipher

    def text(value, length_key, key):
        return struct.pack("<I", len(value) ^ length_key) + cipher(value, len(value) + key)

    compiled = bytes.fromhex("a3484bbe986c4aa9994c530a86d6487d") + b"AU3!EA05" + bytes(16)
    for name, data in members.items():
        label = b">AUTOIT SCRIPT<" if name.endswith(".au3") else name.encode()
        compiled += cipher(b"FILE", 0x16FA) + text(label, 0x29BC, 0xA25E) + text(name.encode(), 0x29AC, 0xF25E)
        compiled += struct.pack("<B3I16x", 0, *[len(data) ^ 0x45AA] * 2, zlib.adler32(data) ^ 0xC3D2)
        compiled += cipher(data, 0x22AF)
    return stub("/AutoIt3ExecuteLine".encode("utf-16le")) + compiled + b"AU3!EA05"


def autohotkey(members):
    """As releases from 1.1.34 compile it: the script is the raw resource number 1."""
    import lief

    binary = lief.PE.parse(stub("status alias AHK_PlayMe".encode("utf-16le")))
    address, script = binary.optional_header.sizeof_image, only(members)
    levels = ((10, 24 | 1 << 31), (1, 48 | 1 << 31), (1033, 72))
    tree = b"".join(struct.pack("<14xHII", 1, number, child) for number, child in levels)
    section = lief.PE.Section(".rsrc")
    section.content = list(tree + struct.pack("<II8x", address + 88, len(script)) + script)
    section.characteristics = 0x40000040
    binary.add_section(section)
    program = bytearray(binary.write_to_bytes())
    struct.pack_into("<II", program, int.from_bytes(program[0x3C:0x40], "little") + 136, address, 88 + len(script))
    return bytes(program)


def pyc(source):
    from importlib.util import MAGIC_NUMBER

    return MAGIC_NUMBER + bytes(12) + marshal.dumps(compile(source, "x", "exec"))


def py2exe(script, modules):
    code = marshal.dumps([compile("import sys", "boot_common.py", "exec"), compile(script, "x", "exec")])
    resource = struct.pack("<4I", 0x78563412, 0, 0, len(code)) + b"\0" + code + b"\0"
    return stub(b"PYTHONSCRIPT\0" + resource) + zipped({f"{name}.pyc": pyc(source) for name, source in modules.items()})


def cx_freeze(script, modules):
    sources = {"__startup__": "import sys", "__init__tool": "import os", "__main__tool": script, **modules}
    return zipped({f"{name}.pyc": pyc(source) for name, source in sources.items()})


DOCUMENTS = {
    "doc": doc,
    "ppt": ppt,
    "docx": docx,
    "ole-encrypted": encrypted_docx,
    "activemime": lambda members: b"ActiveMime".ljust(50, b"\0") + zlib.compress(compound(ole_object(members))),
    "rtf": rtf,
    "pdf": pdf,
    "onenote": onenote,
    "chm": chm,
    "lnk": lambda members: shortcut("a.txt", "") + only(members),
    "image": lambda members: picture() + only(members),
    "msg": msg,
    "tnef": tnef,
    "disc-fat": fat,
    "disc": disc,
    "vhd": virtual_disc,
    "vhd-fixed": lambda members: virtual_disc(members, options="subformat=fixed"),
    "vhdx": lambda members: virtual_disc(members, "vhdx", "block_size=1M"),
}
HOSTS = {
    "asar": asar,
    "node": node_app,
    "pkg": pkg_app,
    "bun": bun_app,
    "deno": deno_app,
    "autoit": autoit,
    "autohotkey": autohotkey,
}
