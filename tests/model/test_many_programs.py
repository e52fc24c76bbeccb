"""Models of programs that are too large for memory, or for refitting at each edit. Here the limits are made small."""

import numpy as np
import pytest
from running import kinsift

from kinsift import OpenSetClassifier, load
from kinsift._util import large_arrays
from kinsift.inputs.options import ReadOptions
from kinsift.kinship.matching.neighbours import TokenNeighbours
from kinsift.model.recipe import Recipe
from kinsift.model.train import read_training_files, train


def test_training_through_files_gives_the_same_model(world, tmp_path, monkeypatch):
    monkeypatch.setattr(large_arrays, "MOST_BYTES_IN_MEMORY", 1000)
    monkeypatch.setattr(large_arrays, "_ENTRIES_AT_ONCE", 500)
    files = read_training_files([world / "train"], ReadOptions(), Recipe())
    model = train(files.batch, files.labels, Recipe())
    assert not files.batch.samples[0].tokens.flags.owndata
    model.save(tmp_path / "model")
    assert (tmp_path / "model").read_bytes() == (world / "model").read_bytes()


def test_one_more_sample_is_enrolled_without_trials_and_scores_as_after_training(world, model, monkeypatch):
    known, unseen = sorted((world / "train").glob("*/*")), sorted((world / "unseen").glob("*/*"))
    labels = [path.parent.name for path in known]
    trained = OpenSetClassifier().fit([*known, unseen[0]], [*labels, "added"])
    monkeypatch.setattr(TokenNeighbours, "_held_out", lambda *_: pytest.fail("the trials ran again"))
    enrolled = load(model).enroll(unseen[:1], "added")
    np.testing.assert_array_equal(enrolled.novelty_score(unseen), trained.novelty_score(unseen))
    assert enrolled.predict(unseen[:2]).tolist() == ["added", "added"]
    assert np.isnan(enrolled.model_.family_rejected).tolist() == [True, False, False, False, False]

    trained.save(model)
    kinsift("remove", model, "added")
    np.testing.assert_array_equal(load(model).novelty_score(unseen), load(world / "model").novelty_score(unseen))


def test_a_threshold_of_the_users_is_set_afresh_by_any_enrolment(world):
    model = load(world / "model")
    model.threshold_ = 0.01
    assert model.enroll([next((world / "unseen").glob("*/*"))], "added").threshold_ >= 0.5
