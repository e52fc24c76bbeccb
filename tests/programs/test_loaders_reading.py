"""Files that are bent as far as their loaders allow, or inflated."""

import random
import struct

import compiled
import lief
import numpy as np
import pytest
from inflated import PLACES, inflated
from program_samples import SOURCES, android_manifest, apk, zipped

from kinsift.filetypes.identify import type_within
from kinsift.programs.padding.removal import without_padding, without_trailing_padding
from kinsift.programs.read import read_program


def sample(target):
    return compiled.program("alder", 0, target).read_bytes()


def assert_same(program, expected):
    assert np.array_equal(program.shapes, expected.shapes)
    assert (program.imports, set(program.strings)) == (expected.imports, set(expected.strings))


def changed(data, place, layout, change):
    copy = bytearray(data)
    struct.pack_into(layout, copy, place, change(struct.unpack_from(layout, data, place)[0]))
    return bytes(copy)


SECTION_BENDS = {
    "offset": (20, lambda offset: offset + 0x123),
    "size in memory, within the last page": (8, lambda size: (size - 1) // 4096 * 4096 + 1),
    "no size in memory": (8, lambda _: 0),
    "stored size, within the last sector": (16, lambda size: size - 511),
    "stored size, past the file": (16, lambda _: 0xFFFF0000),
}
# By their place in the optional header of a PE32 file.
HEADER_BENDS = {"code size": 4, "code address": 20, "checksum": 64, "directories": 92, "export size": 100}
HEADER_BENDS |= {"import size": 108, "exceptions": 120, "exception size": 124, "debug": 144, "slots' size": 196}


@pytest.mark.parametrize("bend", SECTION_BENDS)
@pytest.mark.parametrize("name", [b".text\0", b".rdata\0"])
def test_a_section_is_rounded_as_windows_rounds_it(name, bend):
    data, (field, change) = sample("pe32"), SECTION_BENDS[bend]
    assert_same(read_program(changed(data, data.index(name) + field, "<I", change)), read_program(data))


@pytest.mark.parametrize("value", [0x1000, 0x7FFFFFF0])
@pytest.mark.parametrize("field", HEADER_BENDS)
def test_a_pe_field_that_windows_ignores_changes_nothing(field, value):
    data = sample("pe32")
    place = int.from_bytes(data[0x3C:0x40], "little") + 24 + HEADER_BENDS[field]
    assert_same(read_program(changed(data, place, "<I", lambda _: value)), read_program(data))


def test_an_assembly_may_state_too_few_directories():
    data = (SOURCES / "Sample.dll").read_bytes()
    place = int.from_bytes(data[0x3C:0x40], "little") + 24 + 92
    assert_same(read_program(changed(data, place, "<I", lambda _: 2)), read_program(data))


@pytest.mark.parametrize(("name", "field", "value"), [(".text", 32, 64), (".text", 16, 8), (".rodata", 4, 0)])
def test_false_elf_sections_count_as_none(name, field, value):
    data = sample("elf64")
    binary = lief.ELF.parse(data)
    place = binary.header.section_header_offset + 64 * [each.name for each in binary.sections].index(name) + field
    bare = changed(changed(data, 40, "<Q", lambda _: 0), 60, "<I", lambda _: 0)
    assert_same(read_program(changed(data, place, "<I", lambda _: value)), read_program(bare))


@pytest.mark.parametrize("pattern", [b"\0", b"\x90", random.Random(0).randbytes(333)], ids=["zeros", "nops", "block"])
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("target", ["pe32", "pe64", "elf64"])
def test_padding_changes_nothing(target, place, pattern):
    padded = inflated(
        sample(target), place, (pattern * (2 << 20))[: 2 << 20] if len(pattern) == 1 else (pattern * 7000)[: 2 << 20]
    )
    assert len(without_padding(padded)) < len(sample(target)) + (1 << 16)
    assert_same(read_program(padded), read_program(sample(target)))


def test_much_random_padding_is_cut_out_too():
    padded = inflated(sample("pe32"), "new section", np.random.default_rng(0).bytes(20 << 20))
    assert len(without_padding(padded)) < 5 << 20
    assert np.array_equal(read_program(padded).shapes, read_program(sample("pe32")).shapes)


def test_only_padding_at_the_very_end_goes_before_the_search():
    padded = sample("pe32") + b"payload" + bytes(20 << 20)
    shorter = without_trailing_padding(padded)
    assert padded.startswith(shorter)
    assert len(sample("pe32")) + len(b"payload") < len(shorter) < 2 << 20
    assert without_trailing_padding(padded + b"payload") == padded + b"payload"


@pytest.mark.parametrize(
    ("field", "layout", "value"),
    [(6, "<H", 255), (16, "<I", 0), (20, "<I", 3), (20, "<I", 2**31), (24, "<I", 3), (24, "<I", 2**31), (34, "<H", 9)],
    ids=["version", "checksum", "small packed size", "large packed size", "small size", "large size", "disc"],
)
def test_an_app_is_read_whatever_its_directory_claims(field, layout, value):
    data = apk()
    entry = data.rindex(b"PK\1\2", 0, data.rindex(b"classes.dex"))
    assert_same(read_program(changed(data, entry + field, layout, lambda _: value)), read_program(data))


@pytest.mark.parametrize(("before", "after"), [(b"", bytes(200_000)), (b"junk" * 999, b""), (b"PK\3\4junk", b"PK\5\6")])
def test_an_app_is_read_between_other_bytes(before, after):
    assert_same(read_program(before + apk() + after), read_program(apk()))


def test_an_extra_field_may_claim_more_than_there_is():
    data = zipped({"AndroidManifest.xml": b"", "classes.dex": (SOURCES / "main.dex").read_bytes()})
    entry, end = data.rindex(b"PK\1\2"), data.rindex(b"PK\5\6")
    bent = changed(data[:end] + b"\xfe\xca\xff\xff" + data[end:], entry + 30, "<H", lambda _: 4)
    assert_same(read_program(changed(bent, end + 4 + 12, "<I", lambda size: size + 4)), read_program(data))


def test_a_split_apk_is_one_app():
    manifest = {"AndroidManifest.xml": android_manifest("org.example")}
    splits = {
        "split_camera.apk": zipped(manifest | {"classes.dex": (SOURCES / "second.dex").read_bytes()}),
        "split_config.en.apk": zipped(manifest),
        "base.apk": zipped(manifest | {"classes.dex": (SOURCES / "main.dex").read_bytes()}),
    }
    assert_same(read_program(zipped(splits)), read_program(apk()))


@pytest.mark.parametrize(
    ("names", "is_one_app"),
    [
        ("manifest.json icon.png org.example.apk config.arm64_v8a.apk", True),
        ("manifest.json org.example.apk Android/obb/org.example/main.1.obb", True),
        ("toc.pb splits/base-master.apk splits/base-xxhdpi.apk", True),
        ("manifest.json org.example.apk org.other.apk", False),
        ("a/base.apk a/split_config.en.apk b/base.apk", False),
        ("base.apk split_config.en.apk dropper.exe", False),
        ("one.apk", False),
    ],
)
def test_a_collection_of_apps_is_no_split_apk(names, is_one_app):
    assert (type_within("zip", names.split()) is not None) == is_one_app
