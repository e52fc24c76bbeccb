import random
import re
import struct

import compiled
import iced_x86
import lief
import numpy as np
import pytest
from program_samples import mapped, named_calls, source_calls, symbols, universal

from kinsift.programs.native.x86_state import STATE
from kinsift.programs.program import UnreadableProgram
from kinsift.programs.read import read_program

SOURCE = compiled.family_source("alder")
X86 = ("elf64", "elf32", "pe64", "pe32")
NO_UNWIND = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")


def read(source, target, *flags):
    program = read_program(compiled.build(source, target, *flags).read_bytes())
    return program, symbols(compiled.build(source, target, *flags, strip=False))


def own_addresses(program):
    """Without PE's import thunks and zig's branch thunks on ARM64, which only jump."""
    return set(program.addresses[np.diff(program.bounds) > 3].tolist())


@pytest.mark.parametrize("flags", [("-O0",), ("-O2", "-fasynchronous-unwind-tables"), ("-Os", *NO_UNWIND)], ids=str)
@pytest.mark.parametrize("target", compiled.TARGETS)
def test_functions_calls_imports_and_strings_are_those_of_the_source(target, flags):
    program, names = read(SOURCE, target, *flags)
    assert own_addresses(program) == set(names.values())
    assert named_calls(program, names) == source_calls(SOURCE)
    assert {name for name in program.imports if name[0] != "_"} == {
        callee for _, callee in source_calls(SOURCE) if "_" in callee
    }
    literals = set(re.findall('"(.*?)"', SOURCE))
    assert literals <= set(program.strings)
    assert len(program.strings) <= len(literals) + 2
    assert program.opaque is None


@pytest.mark.parametrize("target", [target for target in compiled.TARGETS if "macho" not in target])
def test_functions_that_nothing_calls_are_found_without_unwind_tables(target):
    source = SOURCE.rpartition("EXPORT")[0]
    program, names = read(source, target, "-O2", *NO_UNWIND)
    assert own_addresses(program) == set(names.values())


@pytest.mark.parametrize("target", [*X86, "elf-arm64", "elf-arm"])
def test_a_tail_call_is_a_call_and_ends_its_function(target):
    source = """
    IMPORT int open_elm(int);
    LOCAL int f1(int x) { return open_elm(x * 77); }
    EXPORT int start(int x) { return f1(x ^ 5); }
    """
    program, names = read(source, target, "-O2", *NO_UNWIND)
    assert named_calls(program, names) == {("start", "f1"), ("f1", "open_elm")}


def test_a_table_among_the_code_yields_no_functions_and_its_neighbours_survive():
    source = r"""
    IMPORT int open_elm(int);
    __asm__(".intel_syntax noprefix\n .globl _f1, _f2\n"
            "_f1: mov eax, [esp+4]\n movzx eax, byte ptr [eax+bytes]\n jmp [eax*4+table]\n"
            "one: mov eax, 1\n ret\n two: mov eax, 2\n ret\n"
            "table: .long one, two\n bytes: .byte 0, 1, 0xC3, 0x55, 0xC3, 1, 0xB8\n"
            "_f2: push 7\n call [__imp__open_elm]\n pop ecx\n ret\n .att_syntax");
    int f1(int), f2(void);
    EXPORT int start(int x) { return f1(x) + f2(); }
    """
    program, names = read(source, "pe32", "-O2")
    assert own_addresses(program) == {names[name] for name in ("f1", "f2", "start")}
    assert np.diff(program.bounds)[:2].tolist() == [7, 4]
    assert ("f2", "open_elm") in named_calls(program, names)


def test_chained_unwind_entries_are_one_function():
    data = bytearray(compiled.build(SOURCE, "pe64", "-O2", "-fasynchronous-unwind-tables").read_bytes())
    whole = read_program(bytes(data))

    binary = lief.PE.parse(bytes(data))
    table = binary.get_section(".pdata").offset
    first, second = struct.unpack_from("<3I", data, table), struct.unpack_from("<3I", data, table + 12)
    # Unwind information for the second entry, written over the first string: chained, with no codes.
    place = data.index(whole.strings[0].encode()) + 3 & ~3
    struct.pack_into("<4I", data, place, 0x21, *first)
    struct.pack_into("<I", data, table + 20, binary.offset_to_virtual_address(place) % binary.imagebase)
    joined = read_program(bytes(data))
    assert set(whole.addresses.tolist()) - set(joined.addresses.tolist()) == {binary.imagebase + second[0]}
    assert len(joined.opcodes) == len(whole.opcodes)


@pytest.mark.parametrize("target", ["elf64", "elf32", "elf-arm64", "elf-arm", "elf-mips"])
def test_an_elf_file_without_section_headers_keeps_its_calls(target):
    data = bytearray(compiled.build(SOURCE, target, "-O2").read_bytes())
    wide = data[4] == 2
    for start, size in ((40, 8), (60, 4)) if wide else ((32, 4), (48, 4)):
        data[start : start + size] = bytes(size)
    program = read_program(bytes(data))
    assert named_calls(program, symbols(compiled.build(SOURCE, target, "-O2", strip=False))) == source_calls(SOURCE)
    assert not set(program.imports) & set(program.strings)


def test_constants_are_values_and_never_addresses():
    source = """
    IMPORT int open_elm(const char *, int);
    EXPORT int start(int x) { return open_elm("text", x ^ 0x1BADB002) * -77; }
    """
    for target in X86:
        assert {0x1BADB002, -77} <= set(read(source, target, "-O2")[0].constants[:, 1].tolist())
    assert len(read(source, "pe32", "-O2")[0].constants) == 2


def test_shapes_agree_across_widths_and_containers():
    source = "struct s { void *a, *b, *c; }; EXPORT void start(struct s *p) { p->c = p->b; }"
    shapes = [read(source, target, "-O2", "-fomit-frame-pointer")[0].shapes[-3:].tolist() for target in X86]
    assert all(found == shapes[0] for found in shapes)
    other = read(source.replace("p->b;", "p->a;"), "elf64", "-O2", "-fomit-frame-pointer")[0].shapes.tolist()
    assert other[1:] == shapes[0][1:]
    assert other[0] != shapes[0][0]


@pytest.mark.parametrize("target", [*X86, "elf-arm64", "macho64"])
def test_strings_are_wide_too_split_where_joined_and_never_the_programs_own_names(target):
    source = """
    IMPORT int open_elm(const void *);
    static const char joined[] = {"first part" "second part" "third part" "\\xff"};
    static const char *const parts[] = {joined, joined + 10, joined + 21};
    static const unsigned short wide[] = u"wide words";
    EXPORT int exported_name(void) {
        open_elm(parts); open_elm(wide); open_elm("MODULE"); return open_elm("exported_name");
    }
    """
    assert set(read(source, target, "-O0")[0].strings) == {"first part", "second part", "third part", "wide words"}


def test_a_universal_file_reads_the_same_in_any_order():
    intel, arm = (compiled.program("alder", 0, target).read_bytes() for target in ("macho64", "macho-arm64"))
    for data in (universal(intel, arm), universal(arm, intel)):
        assert np.array_equal(read_program(data).shapes, read_program(intel).shapes)
    assert read_program(universal(arm)).architecture == "arm64"


def test_a_dump_of_a_relocated_program_reads_as_the_file_does():
    data = compiled.program("alder", 0, "pe32").read_bytes()
    on_disk, base = read_program(data), 0x6A000000
    memory = mapped(data, base)
    dumped = read_program(memory, base_address=base)
    assert np.array_equal(dumped.addresses - base, on_disk.addresses - 0x10000000)
    assert np.array_equal(dumped.shapes, on_disk.shapes)
    assert (dumped.imports, dumped.strings) == (on_disk.imports, on_disk.strings)
    assert np.array_equal(read_program(data, base_address=base).addresses, on_disk.addresses)


@pytest.mark.parametrize(("target", "architecture"), [("pe32", "x86"), ("pe64", "x86-64")])
def test_a_dump_without_headers_is_read_at_its_base_address(target, architecture):
    names = symbols(compiled.build(SOURCE, target, "-O2", strip=False))
    memory = bytes(4096) + mapped(compiled.build(SOURCE, target, "-O2").read_bytes())[4096:]
    program = read_program(memory, base_address=min(names.values()) & ~0xFFFF)
    assert program.architecture == architecture
    assert set(names.values()) <= set(program.addresses.tolist())
    assert len(own_addresses(program)) <= len(names) + 3
    assert named_calls(program, names) == source_calls(SOURCE)
    assert set(re.findall('"(.*?)"', SOURCE)) <= set(program.strings)


def test_data_given_as_a_dump_is_never_judged():
    chance = random.Random(0)
    for data in (chance.randbytes(300_000), SOURCE.encode() * 9, np.arange(99_999, dtype="<u4").tobytes(), bytes(9999)):
        try:
            assert read_program(data, base_address=0x400000).opaque
        except UnreadableProgram as error:
            assert "not a program" in str(error)


def test_the_decoders_state_has_the_layout_that_we_read():
    for instruction in iced_x86.Decoder(64, random.Random(0).randbytes(20_000), ip=0x1000):
        (state,) = np.frombuffer(instruction.__getstate__(), STATE)
        assert (state["next_ip"], state["length"], state["code"]) == (
            instruction.next_ip,
            instruction.len,
            instruction.code,
        )
        assert (state["base"], state["index"]) == (instruction.memory_base, instruction.memory_index)
        assert 1 << state["scale"] == instruction.memory_index_scale
        assert state["kinds"].tolist() == [instruction.op_kind(n) for n in range(4)]
        assert state["registers"].tolist() == [instruction.op_register(n) for n in range(4)]
        assert int(state["displacement"]) % 2**64 == instruction.memory_displacement
        assert int(state["immediate"]) % 2**32 == instruction.immediate32
        assert (state["flags"] >> 5 & 7 >= 5) == (instruction.segment_prefix >= iced_x86.Register.FS)
