import re
import shutil

import numpy as np
import pytest
import torch
from compiled import build, family_source, program
from running import kinsift, records

from kinsift.kinship.judge import alignment, profiles
from kinsift.kinship.judge.alignment import Alignment
from kinsift.kinship.judge.facts import FACTS, pair_facts
from kinsift.kinship.judge.judge import KIN_CHANCE, NAMING_SIMILARITY, built_in_judge, judged_similarity
from kinsift.kinship.judge.network import Networks, Scaling
from kinsift.kinship.judge.profiles import Profiles
from kinsift.kinship.judge.sides import Side, suits_judge
from kinsift.kinship.program_tokens import ProgramTokens
from kinsift.kinship.standing import function_standings, ranks_of
from kinsift.kinship.token_sets import TokenSet
from kinsift.programs.read import read_program


def row_of(data, name=""):
    return TokenSet.of(ProgramTokens().transform([read_program(data, name=name)]), 0)


def side_of(row):
    return Side.of(row, np.ones(len(row.tokens), int), 8)


def test_the_networks_give_the_mean_of_pytorchs():
    torch.manual_seed(0)
    linear, relu = torch.nn.Linear, torch.nn.ReLU
    peers = [torch.nn.Sequential(linear(5, 8), relu(), linear(8, 4), relu(), linear(4, 1)) for _ in range(3)]
    arrays = []
    for layers in zip(*(peer[::2] for peer in peers), strict=True):
        arrays += [torch.stack([each.weight.T for each in layers]), torch.stack([each.bias[None] for each in layers])]
    inputs = torch.randn(7, 5)
    expected = torch.stack([peer(inputs)[:, 0] for peer in peers]).mean(dim=0)
    found = Networks(*(array.detach().numpy() for array in arrays)).log_odds(inputs.numpy())
    assert found == pytest.approx(expected.detach().numpy(), abs=1e-6)


def test_a_missing_fact_is_the_mean_and_an_unheard_of_one_is_bounded():
    scaling = Scaling(units=np.ones(3), means=np.ones(3), deviations=np.full(3, 0.5))
    assert scaling.inputs(np.array([np.nan, np.e**2 - 1, 1e30])) == pytest.approx([0, 2, 5])


def test_a_block_without_counterpart_is_a_gap_and_scattered_changes_are_none():
    block, scattered = np.arange(100) >= 20, np.arange(100) % 5 > 0
    profiled = Profiles.of(np.ones((2, 100)), np.array([block, scattered], float))
    found = profiles.profile_facts(profiled, np.zeros(100, int))
    facts = dict(zip(profiles.FACTS, found.T, strict=True))
    rate = 80.25 / 100.5
    assert facts["gap tokens"].tolist() == [20, 1]
    assert facts["gap odds"] == pytest.approx(np.log((1 - rate / 8) / (1 - rate)) * np.array([20, 1]))
    assert facts["gap from an end"][0] == 0
    assert np.isnan(facts["top 3"]).all()


def test_a_run_of_matches_is_in_line_and_strays_are_not():
    first, second = np.arange(60), np.arange(60) + 100
    second[[10, 30]] = 900, 3
    aligned = Alignment.of(first, second)
    assert np.flatnonzero(~aligned.is_in_line).tolist() == [10, 30]
    assert aligned.chain[0].tolist() == np.delete(first, [10, 30]).tolist()


@pytest.mark.parametrize(("their_gap", "facing"), [(0, 20), (80, 0)])
def test_gaps_face_each_other_only_if_they_lie_on_the_same_side_of_the_shared_code(their_gap, facing):
    is_matched = [(np.arange(100) < start) | (np.arange(100) >= start + 20) for start in (0, their_gap)]
    sides = [Profiles.of(np.ones((1, 100)), each[None].astype(float)) for each in is_matched]
    found = Alignment.of(*map(np.flatnonzero, is_matched)).facing_facts(sides)[0]
    assert found[alignment.FACING_FACTS.index("tokens")] == facing


def test_the_function_that_calls_all_others_stands_on_top():
    sample = read_program(program("alder", 0).read_bytes())
    ranks = ranks_of(function_standings(sample, np.ones(len(sample.addresses), bool)))
    callers, callees = sample.calls.T
    assert ranks[np.bincount(callers).argmax()] == 1
    assert (ranks[callers] < ranks[callees]).all()


@pytest.mark.parametrize("other", [("alder", 2, "pe32"), ("birch", 0, "elf64")])
def test_the_facts_of_a_pair_are_the_same_in_either_order(other):
    first, second = (side_of(row_of(program(*each).read_bytes())) for each in (("alder", 0, "elf64"), other))
    facts = pair_facts(first, second, 0.5)
    assert len(facts) == len(FACTS)
    np.testing.assert_array_equal(facts, pair_facts(second, first, 0.5))


def test_the_judged_similarity_rises_with_the_chance_and_names_from_the_chance_of_kin():
    judged = [judged_similarity(0.4, chance) for chance in np.linspace(0, 0.9, 50)]
    assert (np.diff(judged) > 0).all()
    assert judged_similarity(0.9, KIN_CHANCE - 1e-6) < NAMING_SIMILARITY == judged_similarity(0.03, KIN_CHANCE)


def test_scripts_are_not_put_before_the_judge():
    script = "".join(f"function f{n}(a) {{ return a.p{n}(a.q{n} + {n}, 'text {n}') * a.r; }}\n" for n in range(40))
    assert not suits_judge(row_of(script.encode(), "a.js"))
    assert suits_judge(row_of(program("alder", 0).read_bytes()))


def test_a_few_families_get_the_judges_own_rate(world, tmp_path):
    said = " ".join(kinsift("train", world / "new", "-o", tmp_path / "m").output.split())
    assert f"to name about {built_in_judge().strangers_named:.0%} of" in said
    assert "the judge's own rate" in said


@pytest.fixture(scope="module")
def on_one_base(tmp_path_factory):
    """Three families in two releases, on a library that kinsift has never met. A model knows alder's first."""
    folder = tmp_path_factory.mktemp("base")
    base = re.sub(r"\b(f\d+|start)\(", r"base_\1(", family_source("private base", functions=120))
    base = re.sub(r"struct state \{.*", "", base).replace("EXPORT", "LOCAL")
    for family in ("alder", "elm", "fir"):
        for release in (0, 1):
            own = family_source(family, release).replace("{ x += f0(s, x);", "{ x += base_start(s, x) + f0(s, x);")
            source = own.replace("EXPORT", "unsigned base_start(struct state *, unsigned);\nEXPORT") + base
            place = folder / ("train/alder" if (family, release) == ("alder", 0) else "new")
            place.mkdir(parents=True, exist_ok=True)
            shutil.copy(build(source, "elf64", "-O1"), place / f"{family}-{release}")
    kinsift("train", folder / "train", "-o", folder / "model")
    return folder


def test_a_stranger_on_a_familys_base_is_unknown_and_is_said_to_share_its_code(on_one_base):
    later, *strangers = records("classify", on_one_base / "model", on_one_base / "new")
    assert (later["family"], later["shares_code_with"]) == ("alder", [])
    for line in strangers:
        (shared,) = line["shares_code_with"]
        assert (line["verdict"], shared["family"]) == ("unknown", "alder")
        assert shared["share"] == pytest.approx(120 / 144, abs=0.06)
        assert f"shares {shared['share']:.0%} of its code with alder" in line["reason"]
        assert line["confidence"] < KIN_CHANCE < later["confidence"]


def test_strangers_on_one_base_are_grouped_by_family(on_one_base, model):
    files = sorted((on_one_base / "new").glob("[ef]*"))
    clusters = [line["cluster"] for line in records("discover", model, *files)]
    assert clusters[0] == clusters[1] != clusters[2] == clusters[3]
    assert None not in clusters


def test_explain_shows_what_a_stranger_shares_and_what_differs(on_one_base):
    (line,) = records("explain", on_one_base / "model", on_one_base / "new" / "elm-0")
    shared, new = ({item["text"] for item in line[part] if item["kind"] == "string"} for part in ("evidence", "new"))
    assert shared and all(text in family_source("private base", functions=120) for text in shared)
    assert new and all(text in family_source("elm") for text in new)


def test_a_stranger_that_shares_next_to_nothing_has_no_confidence(on_one_base, model):
    (line,) = records("classify", model, on_one_base / "new" / "elm-0")
    assert line["verdict"] == "unknown"
    assert line["confidence"] < 0.15


def test_one_shared_function_on_top_of_two_strangers_is_no_striking_fact():
    profiled = Profiles.of(np.ones((1, 600)), np.eye(1, 600))
    facts = dict(zip(profiles.FACTS, profiles.profile_facts(profiled, np.arange(600, 0, -1) // 3)[0], strict=True))
    assert 1 < facts["second end"] <= 2
