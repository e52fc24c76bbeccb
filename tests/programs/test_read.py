import hashlib
import random
import struct
from dataclasses import fields

import compiled
import numpy as np
import pytest
from program_samples import app_seeds, exports, seeds

from kinsift._util import arrays as columns
from kinsift.filetypes.identify import looks_like_program
from kinsift.programs.native import extract
from kinsift.programs.program import EXTRACTOR_VERSION, UnreadableProgram
from kinsift.programs.read import read_program

# Digests of the sample files and of what is read from them, for each extractor version.
DIGESTS = {
    1: ("a98ac916c8160c1c", "e4ce84b7df03eef3"),
    2: ("a98ac916c8160c1c", "81beee843c36aeef"),
    3: ("a98ac916c8160c1c", "a77cf4bb5080ece0"),
}


pytestmark = pytest.mark.filterwarnings(r"ignore:\d+ is not a valid:RuntimeWarning")


@pytest.fixture(scope="module")
def files():
    return seeds()


def check_contract(program):
    count = len(program.addresses)
    assert (program.addresses[1:] > program.addresses[:-1]).all()
    assert program.bounds.tolist() == sorted(program.bounds.tolist())
    assert (len(program.bounds), program.bounds[0], program.bounds[-1]) == (count + 1, 0, len(program.opcodes))
    assert len(program.shapes) == len(program.opcodes)
    for column, limit in (
        (program.calls, count),
        (program.import_calls[:, 0], count),
        (program.constants[:, 0], count),
        (program.import_calls[:, 1], len(program.imports)),
    ):
        assert ((column >= 0) & (column < limit)).all()
    kinds = [getattr(program, field.name).dtype.name for field in fields(program)[2:9]]
    assert kinds == ["uint64", "int64", "uint32", "uint32", "int32", "int32", "int64"]
    "".join([*program.imports, *program.strings, program.architecture]).encode()


def test_output_does_not_change_without_a_new_extractor_version(files):
    read, written = hashlib.sha256(), hashlib.sha256()
    for name, data in sorted(files.items()):
        program = read_program(data)
        check_contract(program)
        read.update(data if name != "apk" else b"")  # zip files hold the time
        values = [getattr(program, field.name) for field in fields(program)]
        written.update(repr([value.tolist() if isinstance(value, np.ndarray) else value for value in values]).encode())
    inputs, outputs = DIGESTS[EXTRACTOR_VERSION]
    found = read.hexdigest()[:16], written.hexdigest()[:16]
    assert found[0] == inputs, f"the samples changed: with the readers as they were, note the new digests {found}"
    assert written.hexdigest()[:16] == outputs, f"raise EXTRACTOR_VERSION, and add its digests {found}"


def test_formats_are_told_from_their_first_bytes(files):
    assert all(looks_like_program(data[:4096]) for name, data in files.items() if name != "apk")
    cape = b'{"procmemory": [{"base_addr": 1'
    for other in (
        b"",
        b"id,family\n1,a\n",
        b'{"target": {"file": {}}, "behavior": {}}',
        b"\nsome text\n",
        cape,
        b"a:12345678,1\nb:12345678,2\n",
    ):
        assert not looks_like_program(other)


def test_refusals_name_their_cause(files):
    xtensa = files["elf64"][:18] + struct.pack("<H", 94) + files["elf64"][20:]
    cases = [
        (b"", "empty"),
        (b"some text", "not a program"),
        (b"MZ" + bytes(200), "without a PE header"),
        (xtensa, "unsupported processor: Xtensa"),
    ]
    cases += [(files[name][: len(files[name]) // 2], "cut short") for name in files if name not in ("ida", "mapped-pe")]
    for data, reason in cases:
        with pytest.raises(UnreadableProgram, match=reason):
            read_program(data)


def test_too_many_functions_are_refused(files, monkeypatch):
    monkeypatch.setattr(extract, "MAX_FUNCTIONS", 10)
    with pytest.raises(UnreadableProgram, match="past the limit of 10 functions"):
        read_program(files["elf64"])


def corrupt(data, chance):
    damaged = bytearray(data)
    for _ in range(chance.choice([1, 4, 40])):
        position = chance.randrange(min(len(data), chance.choice([700, len(data)])))
        damaged[position : position + 1] = bytes([chance.choice([0, 0xFF, 0x7F, 0x80, chance.randrange(256)])])
    return bytes(damaged[: chance.randrange(1, len(data))] if chance.random() < 0.1 else damaged)


def check_corruptions(files, count, seed=0):
    for name, data in files.items():
        for number in range(seed, seed + count):
            try:
                program = read_program(
                    corrupt(data, random.Random(f"{name} {number}")),
                    base_address=number % 5 << 20 or None if number % 2 else None,
                )
            except UnreadableProgram:
                continue
            check_contract(program)


def test_damaged_files_give_a_sound_program_or_a_refusal(files):
    check_corruptions(files, 20)


def test_damaged_python_and_java_give_a_sound_program_or_a_refusal():
    check_corruptions(app_seeds(), 100)


def test_damaged_exports_give_a_sound_program_or_a_refusal():
    check_corruptions(exports(compiled.build(compiled.family_source("alder", functions=4), "pe32", "-O2")), 30)


@pytest.mark.parametrize("kind", [np.int32, np.uint32, np.int64])
def test_pairs_and_groups_agree_with_plain_loops(kind):
    chance, limits = np.random.default_rng(0), np.iinfo(kind)
    for count in (0, 1, 200):
        left = chance.integers(9, size=count)
        right = chance.choice(np.array([limits.min, limits.min + 1, 0, 7, limits.max], kind), count)
        expected = sorted(set(zip(left.tolist(), right.tolist(), strict=True)))
        assert list(map(tuple, columns.distinct_pairs(left, right).tolist())) == expected
        assert columns.places_in_runs(left).tolist() == [place for size in left for place in range(size)]
    groups = [[row for row in range(count) if left[row] == label] for label in range(9)]
    assert [rows.tolist() for rows in columns.rows_by_label(left)] == groups


def test_interval_masks_agree_with_plain_loops():
    chance = np.random.default_rng(0)
    for count in [0, 1, 2, 5, 30] * 10:
        spans = chance.integers(-5, 45, (count, 2))
        expected = [any(start <= value < end for start, end in spans) for value in range(40)]
        assert columns.covered(40, spans[:, 0], spans[:, 1]).tolist() == expected
        assert columns.within(spans, np.arange(40)).tolist() == expected
