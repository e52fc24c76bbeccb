"""Far samples are never named. The conformance suite checks that of every method; this checks the guard itself."""

import numpy as np
import pytest
from toy_samples import toy

from kinsift import OpenSetClassifier


def scores_and_verdicts(x, y, queries, **settings):
    model = OpenSetClassifier(**settings).fit(x, y)
    return model.novelty_score(queries), model.predict(queries)


@pytest.mark.parametrize(("encoder", "detector"), [("mlp", "energy"), ("mlp", "max-softmax"), ("bump-mlp", "openmax")])
def test_only_far_rows_are_scored_otherwise(encoder, detector):
    data = toy("table")
    known = data.test[~data.is_unseen]
    queries = np.vstack([known, 10 * known])
    (own, named), (guarded, verdicts) = (
        scores_and_verdicts(
            data.x, data.y, queries, encoder=encoder, detector=detector, options={"steps": 60, "distance_guard": on}
        )
        for on in (False, True)
    )
    assert np.array_equal(guarded[: len(known)], own[: len(known)])
    assert np.mean(named[len(known) :] != "unknown") > 0.5
    assert set(verdicts[len(known) :]) == {"unknown"}


def test_a_wild_training_row_does_not_lift_the_guard():
    data = toy("table")
    x = np.vstack([data.x[:-1], np.full(24, -50.0)])
    settings = {"encoder": "mlp", "detector": "max-logit", "options": {"steps": 60}}
    assert set(scores_and_verdicts(x, data.y, 30 * data.test, **settings)[1]) == {"unknown"}


@pytest.mark.parametrize("parts", [{}, {"encoder": "cnn", "detector": "energy"}])
def test_far_images_are_unknown(parts):
    data = toy("image")
    _, verdicts = scores_and_verdicts(data.x / 255, data.y, data.test / 5, **parts, options={"steps": 20})
    assert set(verdicts) == {"unknown"}
