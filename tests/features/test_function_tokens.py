from dataclasses import replace
from functools import cache

import compiled
import numpy as np
import pytest

from kinsift.features.functions.flow import flow_steps, import_steps
from kinsift.features.functions.numbers import number_runs, stored_text
from kinsift.features.functions.outline import Outline, magnitude, windows
from kinsift.features.functions.prints import function_prints
from kinsift.programs.program import without_code
from kinsift.programs.read import read_program

FINDERS = [number_runs, flow_steps, function_prints, import_steps]


@cache
def read(family, target="elf64"):
    return read_program(compiled.program(family, 0, target).read_bytes())


def held_share(find, reference, query):
    tokens = np.unique(find(Outline(reference))[0])
    return np.isin(tokens, find(Outline(query))[0]).mean()


@pytest.mark.parametrize("find", FINDERS)
@pytest.mark.parametrize("target", ["pe32", "elf-arm64", "elf-thumb", "elf-mips"])
def test_another_processor_shares_tokens_and_another_family_does_not(find, target):
    least = 0.05 if find is function_prints else 0.3  # one number that is assembled otherwise changes a print
    assert held_share(find, read("alder"), read("alder", target)) > least
    assert held_share(find, read("alder"), read("birch", target)) < 0.03


@pytest.mark.parametrize("find", FINDERS)
@pytest.mark.parametrize("share", [0, 0.3, 0.8])
def test_a_mask_leaves_out_functions_and_changes_no_token(find, share):
    program = read("alder")
    wanted = np.random.default_rng(0).random(len(program.addresses)) < share
    hashes, functions = find(Outline(program))
    expected = set(zip(hashes[wanted[functions]], functions[wanted[functions]], strict=True))
    assert set(zip(*find(Outline(program, wanted)), strict=True)) == expected


@pytest.mark.parametrize("find", FINDERS)
def test_a_program_without_a_description_has_no_tokens(find):
    for program in (replace(read("alder"), description=None), without_code("pe32", "x86", "packed")):
        hashes, functions = find(Outline(program))
        assert (len(hashes), len(functions), hashes.dtype) == (0, 0, np.uint64)


def test_stored_text_is_the_same_in_bytes_and_in_words():
    text = b"kernel32.dll"

    def tokens(kind, width):
        values = [int.from_bytes(text[at : at + width], "little") for at in range(0, len(text), width)]
        stores = " ".join(f"b[{place}] = {value};" for place, value in enumerate(values))
        source = f"""IMPORT int open_fir(volatile void *);
            EXPORT int start(void) {{ volatile {kind} b[16]; {stores} return open_fir(b) + 1; }}"""
        return stored_text(Outline(read_program(compiled.build(source, "elf64", "-O2").read_bytes())))[0]

    expected = windows(np.frombuffer(text, np.uint8), np.zeros(len(text)), 6)[0]
    assert len(expected) == 7
    assert tokens("char", 1).tolist() == tokens("int", 4).tolist() == expected.tolist()


def test_windows_stay_within_one_owner():
    hashes, owners = windows(np.array([5, 6, 7, 5, 6, 9]), np.array([0, 0, 0, 2, 2, 3]), 2)
    assert owners.tolist() == [0, 0, 2]
    assert hashes[0] == hashes[2] != hashes[1]


def test_magnitude():
    assert magnitude(np.array([0, 1, 2, 3, 6, 7])).tolist() == [0, 1, 1, 2, 2, 3]
