from dataclasses import replace

import numpy as np
import pytest
from compiled import program

from kinsift.features.call_graph import CallGraphVector
from kinsift.kinship.channels.channel import ChannelSettings
from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.program_tokens import ProgramTokens
from kinsift.programs.program import Program, without_code
from kinsift.programs.read import read_program


def tiny():
    """Functions 0 and 1 use the same opcodes. Both call 2, and 0 calls an import twice."""
    opcodes = np.array([1, 2, 2, 1, 1, 7], np.uint32)
    calls, import_calls = np.array([[0, 2], [1, 2]], np.int32), np.array([[0, 0], [0, 0]], np.int32)
    addresses, bounds, constants = np.array([16, 32, 48], np.uint64), np.array([0, 2, 5, 6]), np.array([[2, 99999]])
    texts = ("Sleep",), ("hello there world", "hello")
    return Program("pe32", "x86", addresses, bounds, opcodes, opcodes, calls, import_calls, constants, *texts)


def test_call_graph_vector_counts_clusters_and_the_calls_between_them():
    counts = CallGraphVector(bits=10).counts(tiny())
    vertices, edges = counts[:1024], counts[1024:].reshape(1024, 1024)
    assert sorted(vertices[vertices > 0]) == [1, 1, 2]
    assert edges.sum() == 4
    assert edges[vertices.argmax(), vertices == 1].tolist() == [2, 2]


def test_tokens_per_channel():
    every_pair = {"instruction pairs": ChannelSettings(version=1, most_tokens=384, finder={"sampling": 1})}
    tokenizer = Tokenizer(replace(tiny(), names=("run", "", "stop")), every_pair)
    counts = [len(np.unique(tokenizer.tokens(name)[0])) for name in CHANNELS]
    # No long function; pairs 1-2, 2-1 and 1-1; no edge between importers; Sleep-Sleep; a constant; an import;
    # two strings; three words; two names.
    assert counts[:9] == [0, 3, 0, 1, 1, 1, 2, 3, 2]


def test_tokens_do_not_depend_on_addresses_or_on_views_left_out():
    original = read_program(program("alder").read_bytes())
    changed = replace(original, addresses=original.addresses + np.uint64(4096))
    changed = replace(changed, strings=tuple(text[::-1] for text in changed.strings))
    x = ProgramTokens(("imports", "code")).transform([original, changed])
    assert x[[0]].indices[:-1].tolist() == x[[1]].indices[:-1].tolist() != []  # the last token is its identity


def test_a_program_without_code_has_features():
    empty = without_code("pe32", "x86", "packed")
    assert (ProgramTokens().transform([empty]).nnz, ProgramTokens().landmarks([empty]).nnz) == (1, 0)
    assert not CallGraphVector().transform([empty]).any()


def test_a_wrong_view_is_refused():
    with pytest.raises(ValueError, match="code, imports, strings"):
        ProgramTokens(("exports",))
