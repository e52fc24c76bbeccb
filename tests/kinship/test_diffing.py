"""Pairs of functions against the linker's symbols, and changes against edits of the source."""

import itertools
import re
from dataclasses import replace

import compiled
import numpy as np
import pytest
from program_samples import SOURCES, symbols
from script_samples import script

import kinsift
from kinsift.kinship.diffing.scorer import chances
from kinsift.programs.read import read_program

SOURCE = compiled.family_source("alder")


def built(source=SOURCE, target="elf64", level="-O2"):
    """The stripped program, and the name at each address."""
    names = symbols(compiled.build(source, target, level, strip=False))
    program = read_program(compiled.build(source, target, level).read_bytes())
    return program, {address: name for name, address in names.items()}


def named_changes(old, new):
    (old_program, old_names), (new_program, new_names) = old, new
    changes = [each for each in kinsift.diff(old_program, new_program).changes if each.kind == "function"]
    return {(old_names.get(each.old), new_names.get(each.new)): each for each in changes}


def differing(changes):
    return {names: each.change for names, each in changes.items() if each.change != "same"}


def bodies(source):
    return dict(re.findall(r"(?m)^\w+ unsigned (\w+)(\(.*)$", source))


def with_function(body, *others):
    """The family's source with one more function, `extra`."""
    helpers = "".join(f"LOCAL unsigned {name}(unsigned x) {{ return x * {len(name)}0007u + 1; }}\n" for name in others)
    return f"{SOURCE}\n{helpers}EXPORT unsigned extra(struct state *s, unsigned x) {{ {body} return x; }}"


@pytest.mark.parametrize("target", ["elf64", "pe32"])
def test_a_release_changes_what_its_source_changes(target):
    later = compiled.family_source("alder", 1)
    changes = named_changes(built(target=target), built(later, target))
    before, after = bodies(SOURCE), bodies(later)
    rewritten = {name for name in before if before[name] != after[name]}
    assert rewritten > {"start"}
    assert {old for (old, _), each in changes.items() if old and each.change != "same"} == rewritten
    assert all(old == new for old, new in changes if old and new)
    assert {changes[None, name].change for name in after.keys() - before.keys()} == {"added"}


@pytest.mark.parametrize("target", ["elf-arm64", "elf-thumb", "elf-mips", "pe32", "macho64"])
def test_functions_are_paired_across_processors_and_formats(target):
    changes = named_changes(built(), built(target=target))
    assert {(name, name) for name in bodies(SOURCE)} <= changes.keys()


def test_functions_are_paired_across_options():
    assert {(name, name) for name in bodies(SOURCE)} <= named_changes(built(), built(level="-O0")).keys()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x += open_elm(0, 8080);", "x += open_elm(0, 9090);"),
        ('x += open_elm("first.example", x);', 'x += open_elm("second.example", x);'),
        ("x += open_elm(0, x);", "x += read_elm(0, x);"),
        ("x += f1(s, x) + 7;", "x += f2(s, x) + 7;"),
    ],
)
@pytest.mark.parametrize("target", ["elf64", "elf-arm64"])
def test_one_small_edit_is_seen_and_its_absence_too(before, after, target):
    def source(step):
        declared = "IMPORT int open_elm(const char *, int), read_elm(const char *, int);"
        return declared + with_function(f'x ^= open_elm("a lasting message", 74565); {step} s->m3 = x ^ 0x5bd1e995;')

    old = built(source(before))
    assert named_changes(old, built(source(before), target))["extra", "extra"].change == "same"
    edited = named_changes(old, built(source(after), target))
    assert edited["extra", "extra"].change == "changed"
    assert 0.3 < edited["extra", "extra"].similarity < 1
    if target == "elf64":
        assert differing(edited).keys() == {("extra", "extra")}


def test_two_numbers_that_swap_places_are_a_change():
    old, new = (built(with_function(f"x = f1(s, {a}) - f2(s, {b});")) for a, b in ((1001, 2003), (2003, 1001)))
    assert differing(named_changes(old, new)) == {("extra", "extra"): "changed"}


def test_identical_functions_are_told_apart_by_their_callers():
    """The twins lie in opposite orders, so neither their code nor their places can pair them."""
    twins = ["one", "two", "six", "ten"]
    callers = "".join(
        f"EXPORT unsigned by_{name}(struct state *s, unsigned x) {{ return f{at}(s, {name}(x) ^ 13579{at}u) * 3; }}\n"
        for at, name in enumerate(twins)
    )
    old, new = (built(with_function("", *order) + callers) for order in (twins, twins[::-1]))
    assert {(name, name) for name in twins} <= named_changes(old, new).keys()


def test_strangers_share_no_function():
    changes = named_changes(built(), built(compiled.family_source("birch")))
    assert {names for names in changes if all(names)} <= {("start", "start")}  # it calls the others in turn


def test_copies_that_nothing_tells_apart_neither_come_nor_go():
    program, _ = built(with_function("", *map("".join, itertools.product("abcdefg", repeat=2))))
    assert kinsift.diff(program, program).counts()["same"] == len(program.addresses) == 75


def test_without_strings_or_imports_the_code_alone_pairs():
    def bare(program, names):
        program = program.without_strings([True] * len(program.strings))
        return replace(program, imports=("",) * len(program.imports)), names

    changes = named_changes(bare(*built()), bare(*built(target="elf-arm")))
    assert {(name, name) for name in bodies(SOURCE)} <= changes.keys()


def test_a_renamed_function_of_a_script_is_the_same_and_an_edited_one_is_not():
    def read(text):
        return read_program(text.encode(), name="a.js")

    old = read(script("javascript"))
    renamed = kinsift.diff(old, read(script("javascript", count="weigh", files="entries")))
    assert {each.change for each in renamed.changes} == {"same"}
    edited = kinsift.diff(old, read(script("javascript").replace("1440", "86400")))
    assert [(each.change, each.old, each.new) for each in edited.changes if each.change != "same"] == [
        ("changed", 3, 3)
    ]
    assert edited.old.unit == "line"


def test_a_literal_of_an_assembly_is_tied_to_its_method():
    data = (SOURCES / "Sample.dll").read_bytes()
    old = read_program(data)
    (text,) = old.strings
    new = read_program(data.replace(text.encode("utf-16-le"), text.upper().encode("utf-16-le")))
    function, came, went = (each for each in kinsift.diff(old, new).changes if each.change != "same")
    assert (function.change, function.came, function.went) == ("changed", [text.upper()], [text])
    assert [(each.change, each.text) for each in (came, went)] == [("added", text.upper()), ("removed", text)]


def test_different_kinds_of_program_are_compared_by_their_text_alone():
    found = kinsift.diff(built()[0], read_program(script("javascript").encode(), name="a.js"))
    assert {each.change for each in found.changes} == {"added", "removed"}
    assert "different kinds" in found.notes[0]


def test_the_chances_are_exact_where_the_candidates_form_no_circle():
    old, new, odds = np.array([0, 0, 1, 1, 2]), np.array([0, 1, 1, 2, 2]), np.array([3.0, 9.0, 0.5, 4.0, 20.0])
    choices = [np.array(chosen) for chosen in itertools.product([False, True], repeat=len(odds))]
    allowed = [each for each in choices if len(set(old[each])) == len(set(new[each])) == each.sum()]
    weights = [odds[each].prod() for each in allowed]
    assert chances(odds, old, new) == pytest.approx(np.average(allowed, axis=0, weights=weights))
