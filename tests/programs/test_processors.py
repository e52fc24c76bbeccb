"""One source gives the same functions, calls, strings and description on every processor."""

import random
import re

import compiled
import cross_compiled
import lief
import numpy as np
import pytest
from program_samples import named_calls, source_calls

from kinsift.programs.description import OPERATIONS, Operation
from kinsift.programs.native import arm64
from kinsift.programs.program import UnreadableProgram
from kinsift.programs.read import read_program

pytestmark = pytest.mark.filterwarnings(r"ignore:\d+ is not a valid:RuntimeWarning")
every_target = pytest.mark.parametrize("target", cross_compiled.TARGETS)

FAMILY = compiled.family_source("alder")
DESCRIBED = r"""
IMPORT int open_elm(const void *, int);
struct record { unsigned pad[13], wanted; };
static const unsigned table[] = {0x77073096, 0xEE0E612C, 0x990951BA, 0x076DC419, 0x706AF48F, 0xE963A535, 9, 9};
LOCAL unsigned f1(unsigned x) { return x ^ 0x1BADB002; }
LOCAL int f2(int x) { return x == -7 ? open_elm("minus seven", x) : x; }
LOCAL unsigned f3(struct record *r) { return r->wanted; }
LOCAL unsigned f4(unsigned x) { return table[x & 7]; }
LOCAL int f5(void) { return 1 + open_elm(f1, 0); }
LOCAL int f6(int x, int y) {
    switch (x) {
        case 0: y = open_elm("zero", y); break;
        case 1: y = f2(y) * 3; break;
        case 2: y = f1(y) + 11; break;
        case 3: y = f4(y) - 2; break;
        case 4: y = f5() | y; break;
        case 5: y = open_elm("five", 5) ^ y; break;
        case 6: y = f1(f2(y)) << 2; break;
        case 7: y = f4(f1(y)) >> 3; break;
        case 8: y = f2(f4(y)) & 99; break;
        case 9: y = f2(f5()) + y; break;
        case 10: y = f1(f5()) - y; break;
    }
    return y + 1;
}
LOCAL int f7(void) {
    volatile char text[8];
    text[0] = 'b'; text[1] = 'u'; text[2] = 'i'; text[3] = 'l'; text[4] = 't'; text[5] = 0;
    return 1 + open_elm((const void *)text, 0);
}
LOCAL int f8(int x) { while (open_elm(0, x)) x++; return x; }
"""


def read(source, target):
    """The program, and the address of each function's code by its name."""
    path = cross_compiled.build(source, target, "-O2")
    binary = lief.parse(str(path))
    names = {s.name: s.value & ~1 for s in binary.symtab_symbols if re.fullmatch(r"f\d+|start", s.name)}
    if target.endswith("descriptors"):
        contents = {name: binary.get_content_from_virtual_address(address, 8) for name, address in names.items()}
        names = {name: int.from_bytes(content, "big") for name, content in contents.items()}
    return read_program(path.read_bytes()), names


@every_target
def test_functions_calls_and_strings_are_those_of_the_source(target):
    program, names = read(FAMILY, target)
    assert program.architecture == cross_compiled.TARGETS[target][0]
    assert set(program.addresses[np.diff(program.bounds) > 3].tolist()) == set(names.values())
    assert named_calls(program, names) == source_calls(FAMILY)
    used = {(int(program.addresses[function]), program.strings[index]) for function, index in program.string_uses}
    bodies = re.findall(r"LOCAL unsigned (f\d+)(.*)", FAMILY)
    expected = {(names[name], text) for name, body in bodies for text in re.findall('"(.*?)"', body)}
    assert used >= expected
    # For PowerPC, clang pools the strings and reaches them from the first one's address.
    is_pooled = target.startswith("powerpc") and target in cross_compiled.CLANG
    assert {text for _, text in used - expected} <= set(re.findall('"(.*?)"', FAMILY)[:is_pooled])


@every_target
def test_the_description_holds_what_the_source_says(target):
    program, names = read(DESCRIBED, target)
    description = program.description
    index = {name: program.addresses.tolist().index(address) for name, address in names.items()}

    def of(name, table):
        start, end = program.bounds[index[name] : index[name] + 2]
        return table[(table[:, 0] >= start) & (table[:, 0] < end)]

    ((row, constant),) = of("f1", description.constants)
    assert constant == 0x1BADB002
    assert description.operations[row] == (Operation.CONSTANT if target == "x86" else Operation.XOR)  # x is in memory
    # Without flags, a processor may add 7 and test for zero.
    assert {-7, 7} & set(of("f2", description.constants)[:, 1].tolist())
    assert of("f3", description.fields)[:, 1].tolist() == [52]
    assert set(of("f4", description.tables)[:, 1].tolist()) == {read(DESCRIBED, "x86-64")[0].description.tables[0, 1]}
    assert set(of("f5", description.taken)[:, 1].tolist()) == {index["f1"]}
    assert of("f5", description.callees)[-1, 1] == -1 - program.imports.index("open_elm")
    assert not len(of("f6", description.taken))
    if target != "arm-be8":  # there, clang's big-endian table among little-endian code is taken for Thumb code
        assert (description.operations[of("f6", description.branches)[:, 0]] == Operation.SWITCH).sum() == 11
    assert [program.strings[text] for function, text in program.string_uses if function == index["f7"]] == ["built"]
    assert any(target <= source for source, target in of("f8", description.branches))
    assert not len(of("f3", description.branches))


@pytest.mark.parametrize("target", ["x86", "x86-64", "arm64", "mips", "powerpc", "riscv32"])
def test_a_wide_constant_gives_the_same_halves_on_narrow_and_wide_processors(target):
    source = "LOCAL unsigned long long f1(unsigned long long x) { return x ^ 0x1122334455667788; }"
    assert set(read(source, target)[0].description.constants[:, 1].tolist()) == {0x11223344, 0x55667788}


def test_blocks_begin_at_functions_at_labels_and_after_jumps():
    source = '__asm__(".globl f1; f1: test %edi, %edi; je 1f; inc %eax; 2: dec %edi; jne 2b; 1: ret");'
    program, _ = read(source, "x86-64")
    assert program.description.block_starts(program.bounds).tolist() == [0, 2, 3, 5]
    assert program.description.branches.tolist() == [[1, 5], [4, 3]]


@pytest.mark.parametrize(
    ("target", "code", "texts"),
    [
        ("x86", "push $0x6c6c; push $0x642e3233; push $0x72657375", ["user32.dll"]),
        ("x86", "movb $'b', 5(%esp); movb $'a', 4(%esp); movb $'d', 7(%esp); movb $'c', 6(%esp)", ["abcd"]),
        ("x86", "; ".join(f"mov $'{c}', %eax; mov %ax, {2 * n}(%esp)" for n, c in enumerate("wide")), ["wide"]),
        ("x86-64", "movabs $0x2068637465727473, %rax; mov %rax, (%rsp); movl $0x74756f20, 7(%rsp)", ["stretch out"]),
        (
            "x86",
            "; call f1; ".join(f"movl $0x{c * 4}, (%esp); movb $0x{c}, 4(%esp)" for c in ("61", "62")),
            ["aaaaa", "bbbbb"],
        ),
        ("x86", "movl $0x46464952, (%esp); movl $65, 8(%esp); movl $66, 12(%esp); push $67; push $68", []),
    ],
)
def test_strings_built_on_the_stack(target, code, texts):
    program, _ = read(f'__asm__(".globl f1; .hidden f1; f1: {code}; ret");', target)
    assert [text for text in program.strings if "lld" not in text.lower()] == texts


@pytest.mark.parametrize("target", ["m68k", "powerpc64-descriptors", "sh4", "sparc64", "riscv64", "mips64"])
def test_without_section_headers_functions_and_calls_stay(target):
    _, names = read(FAMILY, target)
    data = bytearray(cross_compiled.build(FAMILY, target, "-O2").read_bytes())
    for start, size in ((40, 8), (60, 4)) if data[4] == 2 else ((32, 4), (48, 4)):
        data[start : start + size] = bytes(size)
    assert named_calls(read_program(bytes(data)), names) == source_calls(FAMILY)


def check_corruptions(data, seeds):
    """Damage to the headers, and noise in place of code, give a consistent program or a refusal."""
    text = lief.parse(data).get_section(".text").offset
    for seed in seeds:
        chance, damaged = random.Random(seed), bytearray(data)
        for _ in range(chance.choice([1, 4, 40])):
            damaged[chance.randrange(chance.choice([700, len(data)]))] = chance.choice([0, 0xFF, chance.randrange(256)])
        if seed % 2:
            start, size = text + chance.randrange(1000), chance.choice([8, 200, 2000])
            damaged[start : start + size] = chance.randbytes(size)
        try:
            program = read_program(bytes(damaged))
        except UnreadableProgram as error:
            assert "outside the file" not in str(error) or seed % 2 == 0, seed
            continue
        if description := program.description:
            assert len(description.operations) == len(program.opcodes)
            assert (description.operations < OPERATIONS).all()
            assert np.array_equal(*(program.bounds.searchsorted(end, "right") for end in description.branches.T))
            assert (description.callees[:, 1] < len(program.addresses)).all()


@every_target
def test_corruptions_never_crash(target):
    check_corruptions(cross_compiled.build(FAMILY, target, "-O2").read_bytes(), range(12))


def test_stock_registers_change_no_name_or_shape_on_arm64():
    words = np.random.default_rng(0).integers(1 << 32, size=200_000)
    stock = arm64._with_stock_registers(words)
    words, stock = words[words != stock], stock[words != stock]
    assert len(words) > 10_000
    np.testing.assert_array_equal(arm64._PROCESSOR.name(stock), arm64._PROCESSOR.name(words))
