from dataclasses import replace
from functools import cache

import compiled
import numpy as np
import pytest

from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.functions.encoder import LARGEST_ACTIVATION, built_in_encoder
from kinsift.kinship.functions.inputs import inputs_of
from kinsift.kinship.functions.outline import Outline, magnitude
from kinsift.programs.program import without_code
from kinsift.programs.read import read_program

HAND_MADE = ["number runs", "flow steps", "function prints", "import steps"]
OUTLINED = [*HAND_MADE, "function codes"]


@cache
def read(family, target="elf64"):
    return read_program(compiled.program(family, 0, target).read_bytes())


def held_share(channel, reference, query):
    tokens = np.unique(Tokenizer(reference).tokens(channel)[0])
    return np.isin(tokens, Tokenizer(query).tokens(channel)[0]).mean()


@pytest.mark.parametrize("channel", HAND_MADE)
@pytest.mark.parametrize("target", ["pe32", "elf-arm64", "elf-thumb", "elf-mips"])
def test_another_processor_shares_tokens_and_another_family_does_not(channel, target):
    least = 0.05 if channel == "function prints" else 0.3  # one number that is assembled otherwise changes a print
    assert held_share(channel, read("alder"), read("alder", target)) > least
    assert held_share(channel, read("alder"), read("birch", target)) < 0.03


@pytest.mark.parametrize("channel", OUTLINED)
@pytest.mark.parametrize("share", [0, 0.3, 0.8])
def test_a_mask_leaves_out_functions_and_changes_no_token(channel, share):
    program = read("alder")
    wanted = np.random.default_rng(0).random(len(program.addresses)) < share
    hashes, functions = Tokenizer(program).tokens(channel)
    expected = set(zip(hashes[wanted[functions]], functions[wanted[functions]], strict=True))
    assert set(zip(*Tokenizer(program).tokens(channel, wanted), strict=True)) == expected


@pytest.mark.parametrize("channel", OUTLINED)
def test_a_program_without_a_description_has_no_tokens(channel):
    for program in (replace(read("alder"), description=None), without_code("pe32", "x86", "packed")):
        hashes, functions = Tokenizer(program).tokens(channel)
        assert (len(hashes), len(functions), hashes.dtype) == (0, 0, np.int64)


def test_number_runs_ignore_the_order_of_the_code():
    def runs(*numbers):
        calls = " ".join(f"open_fir({number});" for number in numbers)
        source = f"IMPORT int open_fir(int); EXPORT int start(void) {{ {calls} return 0; }}"
        program = read_program(compiled.build(source, "elf64", "-O2").read_bytes())
        return Tokenizer(program).tokens("number runs")[0].tolist()

    first, second = runs(70, 500, 31, 1, 9000)
    assert runs(9000, 31, 70, 500, 70) == [first, second]
    assert runs(70, 500, 31, 9001)[0] == first


def test_magnitude():
    assert magnitude(np.array([0, 1, 2, 3, 6, 7])).tolist() == [0, 1, 1, 2, 2, 3]


def test_the_encoders_sums_are_exact_in_float32():
    for layer in ("first", "second", "last"):
        weights = built_in_encoder().arrays[f"{layer}.weights"]
        assert np.array_equal(weights, np.rint(weights))
        assert np.abs(weights).sum(axis=0).max() * LARGEST_ACTIVATION < 2**24


def test_the_encoder_pairs_functions_across_processors():
    def embedded(target):
        outline = Outline(read("alder", target))
        outputs = built_in_encoder().outputs(inputs_of(outline, np.arange(24)))
        return outputs / np.linalg.norm(outputs, axis=1, keepdims=True)

    # The compiler keeps the order of the source.
    nearest = (embedded("elf-thumb") @ embedded("elf64").T).argmax(axis=1)
    assert np.mean(nearest == np.arange(24)) >= 0.8


def test_codes_are_shared_by_another_build_and_not_by_another_family():
    assert held_share("function codes", read("alder"), read("alder", "pe64")) > 0.3
    assert held_share("function codes", read("alder"), read("birch", "pe64")) < 0.03


def test_a_tokenizer_serves_masks_in_any_order():
    program, rng = read("alder"), np.random.default_rng(0)
    tokens, functions = Tokenizer(program).tokens("flow steps")
    tokenizer = Tokenizer(program)
    for share in (0.3, 1, 0.95, 0.95, 0.2, 0.6):
        wanted = rng.random(len(program.addresses)) < share
        found, sources = tokenizer.tokens("flow steps", wanted)
        assert set(found[wanted[sources]]) == set(tokens[wanted[functions]])
