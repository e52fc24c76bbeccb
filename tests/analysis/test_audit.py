import numpy as np
import pytest
from compiled import FAMILIES, program

import kinsift as library


@pytest.mark.parametrize("release", range(4))
@pytest.mark.parametrize("swap", [False, True])
def test_a_stray_in_a_family_of_four_is_named_and_makes_no_alias(release, swap):
    """The stray is the nearest neighbour of some of its true kin, which so take its wrong label."""
    files = [program(family, each) for family in FAMILIES[:5] for each in range(4)]
    labels, strays = np.repeat(FAMILIES[:5], 4), [release, 4 + release][: 1 + swap]
    labels[strays] = ["birch", "alder"][: 1 + swap]
    findings = library.OpenSetClassifier().fit(files, labels).audit()
    assert {(each.finding, each.id) for each in findings} == {("mislabelled", str(files[row])) for row in strays}
