import numpy as np

from kinsift.kinship.common.pasted import in_stretches


def pasted(functions):
    """A digit is a known function's component, "?" an unknown function and "." one that is too short for a hash."""
    components = np.array([int(each) if each.isdigit() else 0 for each in functions], np.uint16)
    is_unknown = np.array([each == "?" for each in functions])
    return "".join("x" if each else "-" for each in in_stretches(components, is_unknown))


def test_what_lies_within_a_copy_is_the_librarys():
    assert pasted("???.1777??.77777?77.???.") == "-" + "x" * 21 + "--"


def test_code_between_two_copies_stays_the_authors():
    assert pasted("7" * 10 + "???.???" + "8" * 10) == "x" * 12 + "---" + "x" * 12


def test_snippets_and_popular_functions_make_no_copy():
    assert "x" not in pasted("7?" * 9 + "1?" * 20)
