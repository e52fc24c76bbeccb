"""UPX itself packs the files, and their originals are the oracle."""

import random
import shutil
import struct
import subprocess
import sys
from functools import cache
from pathlib import Path

import compiled
import lief
import numpy as np
import pip
import pytest
from program_samples import without_upx_headers

from kinsift.kinship.channels.tokenizer import every_token
from kinsift.programs.read import read_program
from kinsift.programs.upx import codecs, may_be_packed, unpack

TRIPLES = ("i686-linux", "x86_64-linux", "armv7-linux-gnueabi", "aarch64-linux", "mips-linux", "mipsel-linux")
TRIPLES += ("powerpc-linux",)
SOURCE = compiled.family_source("alder", functions=60)
# Enough of it for UPX to find the file worth packing.
PADDING = f'EXPORT const char padding[40000] = "{"text to compress " * 20}";'


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    upx = shutil.which("upx") or shutil.which("upx-ucl")
    if not upx:
        pytest.skip("needs upx, which packs the files")
    path = tmp_path_factory.mktemp("upx") / "program"

    def pack(data, *options):
        path.write_bytes(data)
        path.chmod(0o755)
        subprocess.run([upx, "-q", "-1", *options, path], check=True, capture_output=True)
        return path.read_bytes()

    return pack


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elf")
    macros = '#define IMPORT\n#define EXPORT __attribute__((visibility("default")))\n#define LOCAL static\n'
    constructor = "__attribute__((constructor)) static void first(void) { open_elm(0, 0); }"
    padding = '__asm__(".text\\n.fill 80000");'  # of a library, UPX packs only what follows the first code
    (folder / "p.c").write_text(f"{macros}int open_elm(const char *, int);\n{SOURCE}\n{padding}\n{constructor}")

    @cache
    def compile_for(triple):
        compiled.zig(folder, "clang", "-target", triple, "-fPIC", "-c", "p.c", "-o", f"{triple}.o")
        return f"{triple}.o"

    def build(triple, *options):
        options = options or ("-e", "start", "--unresolved-symbols=ignore-all")
        compiled.zig(folder, "ld.lld", "--no-rosegment", "-z", "norelro", *options, compile_for(triple), "-o", "out")
        return (folder / "out").read_bytes()

    return build


def pe(target):
    return compiled.build(f"{SOURCE}\n{PADDING}", target, "-O2").read_bytes()


def tokens(data):
    return every_token(read_program(data)).tolist()


@pytest.mark.parametrize("triple", TRIPLES)
def test_an_elf_program_comes_back_byte_for_byte_with_or_without_upxs_headers(pack, elf, triple):
    original = elf(triple)
    for method in ("--nrv2b", "--nrv2d", "--nrv2e", "--lzma"):
        packed = pack(original, method)
        assert may_be_packed(packed) > may_be_packed(original)
        assert unpack(packed) == original
        assert unpack(without_upx_headers(packed)) == original


@pytest.mark.parametrize("init", [("-init", "start"), ()], ids=["init", "init array"])
@pytest.mark.parametrize("triple", TRIPLES[:4])
def test_an_elf_library_is_read_as_its_original(pack, elf, triple, init):
    original = elf(triple, "-shared", *init)
    packed = pack(original)
    assert tokens(packed) == tokens(without_upx_headers(packed)) == tokens(original)


@pytest.mark.parametrize("option", ["--nrv2b", "--nrv2d", "--nrv2e", "--lzma", "--no-filter"])
@pytest.mark.parametrize("target", ["pe32", "pe64"])
def test_a_pe_file_is_read_as_its_original_with_or_without_upxs_header(pack, target, option):
    packed = pack(pe(target), option)
    assert may_be_packed(packed) > may_be_packed(pe(target))
    assert read_program(packed).packer == "UPX"
    assert tokens(packed) == tokens(without_upx_headers(packed)) == tokens(pe(target))


@pytest.mark.parametrize("filter_id", [0x11, 0x12, 0x13, 0x14, 0x15, 0x16, 0x24, 0x25, 0x26, 0x46, 0x49])
def test_every_x86_filter_is_undone(pack, filter_id):
    packed = pack(pe("pe32"), f"--filter={filter_id}")
    assert packed[packed.index(b"UPX!") + 28] == filter_id
    code, original_code = (lief.PE.parse(data).get_section(".text") for data in (unpack(packed), pe("pe32")))
    assert bytes(code.content) == bytes(original_code.content)


def test_resources_and_overlay_come_back(pack):
    launcher = Path(pip.__file__).parent / "_vendor" / "distlib" / "t32.exe"
    original = launcher.read_bytes() + b"an overlay"

    def leaves(data):
        binary = lief.PE.parse(data)
        return [bytes(leaf.content) for kind in binary.resources.childs for name in kind.childs for leaf in name.childs]

    image = unpack(pack(original))
    assert image.endswith(b"an overlay")
    assert leaves(image) == leaves(original) != []
    assert tokens(image) == tokens(original)


def test_a_wide_header_that_also_reads_as_a_narrow_one_is_wide(pack, elf):
    original = bytearray(elf("x86_64-linux"))
    table = original[struct.unpack_from("<Q", original, 40)[0] :]
    struct.pack_into("<Q", original, 40, 32 << 16)  # a narrow header has the number 32 in its third byte
    original = bytes(original.ljust(32 << 16, b"\0") + table)
    assert unpack(pack(original)) == original


def test_a_library_that_carries_a_packed_program_is_not_that_program(pack, elf):
    carrier = bytearray(elf("x86_64-linux", "-shared"))
    carrier[60:62] = bytes(2)  # no section table
    assert unpack(bytes(carrier) + pack(elf("x86_64-linux"))) is None


def test_a_damaged_or_oversized_stream_stays_opaque(pack, monkeypatch):
    packed = pack(pe("pe32"))
    assert read_program(packed[:2000] + bytes(500) + packed[2500:]).opaque.startswith("packed with UPX")
    monkeypatch.setattr(codecs, "MAX_BYTES", 10_000)
    assert read_program(packed).opaque.startswith("packed with UPX")


@pytest.mark.parametrize("method", codecs.NRV)
def test_noise_never_takes_the_nrv_decoder_out_of_bounds(method):
    from kinsift.programs.upx import nrv

    chance, memory = random.Random(method), np.zeros(3000, np.uint8)
    for size in range(200):
        source = np.frombuffer(b"\xff" * (size % 40) + chance.randbytes(size), np.uint8)
        assert nrv.decode(source, memory[1000:2000], (method - 2) // 3, (4, 1, 2)[(method - 2) % 3]) <= 1000
    assert not memory[:1000].any()
    assert not memory[2000:].any()


def test_a_plain_program_does_not_load_the_decoder():
    files = [str(compiled.program("alder", 0, target)) for target in ("pe32", "elf64")]
    script = "import sys; from kinsift.programs.read import read_program as read\n"
    script += f"for path in {files}: assert read(open(path, 'rb').read()).packer is None\n"
    subprocess.run([sys.executable, "-c", script + "assert 'kinsift.programs.upx.nrv' not in sys.modules"], check=True)


def test_other_packers_are_named():
    data = compiled.program("alder", 0, "pe32").read_bytes()
    text = lief.PE.parse(data).get_section(".text")
    assert read_program(data.replace(b".reloc\0\0", b".aspack\0")).opaque is None
    encrypted = bytearray(data.replace(b".reloc\0\0", b".aspack\0"))
    encrypted[text.offset : text.offset + text.size] = random.Random(0).randbytes(text.size)
    assert read_program(bytes(encrypted)).opaque.startswith("packed with ASPack: ")
    started = bytearray(data.replace(b".text\0", b".vmp1\0"))
    struct.pack_into("<I", started, struct.unpack_from("<I", data, 0x3C)[0] + 40, text.virtual_address)
    assert read_program(bytes(started)).opaque == "packed with VMProtect"
