"""The evolutionary search."""

import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from running import kinsift, records
from toy_samples import toy

from kinsift.evaluation.tuning import Tuning, _CandidateTrainer, search, tune
from kinsift.model.file import container as model_file
from kinsift.model.recipe import Recipe
from kinsift.openset.training.evolution import POPULATION, SHAPES, Candidate, Genome, Search, mutated
from kinsift.samples import Batch, Origin

FOUNDER = Genome("mlp", SHAPES["mlp"], 3e-3)
DATA = toy("table")
BATCH = Batch("table", [Origin(str(row)) for row in range(len(DATA.y))], DATA.x)


def judged_by_rule(candidate):
    genome = candidate.genome
    score = (genome.loss == "ii") + (genome.detector == "centroid") + len(genome.shape["hidden"])
    return replace(candidate, rounds=candidate.rounds + 1, score=score)


def evolved(found, generations):
    for _ in range(generations):
        found.advance(FOUNDER, judged_by_rule)
    return found


def test_tournaments_climb_and_a_saved_search_goes_on_the_same_way(tmp_path):
    whole = evolved(Search("", 0), 400)
    assert len(whole.population) == POPULATION
    assert whole.best.score >= 5 > judged_by_rule(Candidate(FOUNDER)).score
    model_file.write(evolved(Search("", 0), 150), tmp_path / "state")
    assert evolved(model_file.read(tmp_path / "state"), 250) == whole


@pytest.mark.parametrize("encoder", SHAPES)
def test_mutations_reach_every_gene_and_leave_the_parent_alone(encoder):
    rng, before = np.random.default_rng(0), repr(SHAPES)
    parent = Genome(encoder, SHAPES[encoder], 3e-3)
    children = [mutated(parent, rng) for _ in range(60)]
    assert repr(SHAPES) == before
    assert all(
        any(getattr(child, gene) != getattr(parent, gene) for child in children) for gene in list(vars(parent))[1:]
    )
    assert all(any(child.shape[name] != value for child in children) for name, value in parent.shape.items())


def test_a_child_starts_from_those_weights_of_its_parent_that_fit():
    trainer = _CandidateTrainer(BATCH, DATA.y, Recipe(encoder="mlp"), 10, "cpu")
    parent = trainer.trained(Candidate(replace(FOUNDER, learning_rate=0.05)))
    still = replace(FOUNDER, learning_rate=1e-9, shape={"hidden": [256, 16]})
    child = trainer.trained(replace(parent, genome=still))
    first = next(name for name in parent.weights[0] if name.startswith("encoder"))
    assert child.weights[0][first] == pytest.approx(parent.weights[0][first], abs=1e-6)
    assert child.rounds == 2


def test_an_interrupted_search_resumes_but_only_on_its_own_data(tmp_path):
    def interrupt_at(count):
        def progress(task, done, total):
            if f"candidate {count}," in task:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            search(BATCH, DATA.y, 1e6, state=tmp_path / "state", steps=2, progress=progress)
        return model_file.read(tmp_path / "state")

    first, second = interrupt_at(3), interrupt_at(4)
    assert (first.tried, second.tried) == (2, 3)
    assert [each.seconds for each in second.population[:2]] == [each.seconds for each in first.population]
    with pytest.raises(ValueError, match="not a search on these samples"):
        search(replace(BATCH, samples=DATA.x[::-1] ** 2), DATA.y, 1, state=tmp_path / "state", steps=2)


def test_the_default_stays_unless_it_is_beaten():
    network = Recipe(encoder="mlp")
    assert Tuning(network, 0.9, 0.9, 1).recipe == Recipe()
    assert Tuning(network, 0.91, 0.9, 1).recipe == network
    model = tune(DATA.x, DATA.y, budget=0.01, steps=1)
    assert (model.tuning_.tried, model.encoder) == (1, None)
    assert model.score(DATA.test, DATA.test_y) > 0.8


def test_the_command_writes_a_model_and_prints_arguments_that_train_takes(tmp_path):
    table, model = tmp_path / "samples.csv", tmp_path / "model"
    pd.DataFrame(DATA.x).add_prefix("x").assign(family=DATA.y).to_csv(table, index=False)
    said = kinsift("tune", table, "-o", model, "--budget", 0.01, "--steps", 2).stderr
    assert len(records("classify", model, table)) == len(DATA.y)
    kinsift("train", table, "-o", model, *shlex.split(said.split("networks: ")[1].splitlines()[0]))
    with pytest.raises(ValueError, match="not the state of a kinsift search"):
        kinsift("tune", table, "-o", model, "--state", table)
