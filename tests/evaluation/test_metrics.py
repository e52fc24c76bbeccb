import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from kinsift.evaluation.metrics import auc_at_fpr, auroc, fpr_at_tpr, mean_interval, open_set_metrics, oscr


def test_a_worked_example():
    figures = open_set_metrics(
        truth=list("aabbxx"),
        unknown=[0, 0, 0, 0, 1, 1],
        nearest=list("abbbab"),
        novelty=[0.1, 0.2, 0.3, 0.8, 0.4, 0.9],
        rejected=[0, 0, 0, 1, 0, 1],
    )
    assert figures == pytest.approx(
        {
            "auroc": 7 / 8,
            "auc_at_10_fpr": 0.05,
            "fpr_at_95_tpr": 0.25,
            "oscr": 5 / 8,
            "f1_known": 0.5,
            "f1_unknown": 0.5,
            "f1_overall": 0.5,
            "known_rejected": 0.25,
            "known_misnamed": 0.25,
            "unknown_named": 0.5,
        }
    )


def test_f1_averages_differ_by_the_unknown_class():
    figures = open_set_metrics([0, 1, 9, 9], [0, 0, 1, 1], [0, 1, 1, 1], [0, 0, 0, 1], [0, 0, 0, 1])
    assert [figures[f"f1_{name}"] for name in ("known", "unknown", "overall")] == pytest.approx([5 / 6, 2 / 3, 7 / 9])


@pytest.mark.parametrize("seed", range(8))
def test_areas_agree_with_scikit_learn_and_with_the_curve_under_ties(seed):
    rng = np.random.default_rng(seed)
    unknown, right = rng.random(200) < 0.3, rng.random(200) < 0.8
    novelty = np.round(rng.normal(unknown), seed % 3)
    assert auroc(novelty, unknown) == pytest.approx(roc_auc_score(unknown, novelty))
    standardised = roc_auc_score(unknown, novelty, max_fpr=0.1)  # McClish's rescaling, undone below
    assert auc_at_fpr(novelty, unknown) == pytest.approx(0.005 + (2 * standardised - 1) * 0.095)
    thresholds = [cut for cut in novelty if np.mean(novelty[unknown] >= cut) >= 0.95]
    assert fpr_at_tpr(novelty, unknown) == pytest.approx(np.mean(novelty[~unknown] >= max(thresholds)))
    accepted = novelty <= np.array([-np.inf, *np.unique(novelty)])[:, None]
    curve = np.trapezoid((accepted & right)[:, ~unknown].mean(1), accepted[:, unknown].mean(1))
    assert oscr(novelty, unknown, right) == pytest.approx(curve)


def test_intervals():
    assert mean_interval([0.4, 0.5, 0.6]) == pytest.approx((0.5, 0.2516, 0.7484), abs=1e-4)  # t = 4.303
    assert mean_interval([0.5], 1) == (0.5, 0, 1)


def test_both_sides_are_needed():
    with pytest.raises(ValueError, match="both known and unknown"):
        open_set_metrics([1], [False], [1], [0.0], [False])
