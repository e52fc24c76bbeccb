import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from kinsift.openset.calibration import calibrate, hedged
from kinsift.openset.class_rates import class_rates
from kinsift.openset.confidence import confidence, fit_curve
from kinsift.openset.recognizer import HeldOut


def test_threshold_is_the_conformal_quantile():
    # Of 99 scores, ceil(100 * 0.95) = 95 must pass.
    calibration = calibrate(HeldOut(np.arange(99.0, 0, -1)), 0.05)
    assert calibration.threshold == 95
    assert calibration.p_values(np.array([0, 95.5, 1000])).tolist() == [1, 0.05, 0.01]


@pytest.mark.parametrize("rate", [0.02, 0.05, 0.2])
def test_fresh_known_samples_are_rejected_at_the_chosen_rate(rate):
    rng = np.random.default_rng(0)
    rejected = [1 - calibrate(HeldOut(rng.random(199)), rate).threshold for _ in range(400)]
    assert np.mean(rejected) == pytest.approx(rate, rel=0.1)


def test_room_that_no_left_out_class_uses_is_taken_up():
    known, unknown = np.linspace(0, 0.2, 50), np.linspace(0.8, 1, 50)
    assert 0.79 < calibrate(HeldOut(known, unknown), 0.05).threshold < 0.8
    assert calibrate(HeldOut(known, unknown, loosest=0.6), 0.05).threshold == 0.6


def test_the_bound_on_loosening_does_not_override_the_rate():
    assert calibrate(HeldOut(np.linspace(0, 0.8, 99), loosest=0.6), 0.05).known_rejected <= 0.05


@pytest.mark.parametrize("known", [[], [1.0], [0.1, 1.0, 1.0]])
def test_few_samples_never_make_everything_known(known):
    assert calibrate(HeldOut(np.array(known), np.ones(4)), 0.05).threshold < 1
    assert calibrate(HeldOut(np.array(known)), 0.05).threshold < np.inf


def test_a_left_out_class_is_not_judged_by_a_threshold_that_it_set():
    held_out = HeldOut(np.linspace(0, 0.2, 50), np.array([0.5, 0.5, 0.9, 0.9]), np.array([0, 0, 1, 1]))
    assert calibrate(held_out, 0.05).unknown_named == 0.5


def test_a_method_can_state_its_threshold():
    assert calibrate(HeldOut(np.linspace(0, 1, 99), floor=0.3, ceiling=0.3), 0.05).threshold == 0.3
    assert calibrate(HeldOut(np.linspace(0, 1, 99), floor=2), 0.05).threshold == 2


def test_a_weighted_score_counts_as_so_many_samples():
    scores = np.arange(1000.0)
    threshold = calibrate(HeldOut(scores, weights=np.where(scores < 500, 4.0, 1.0)), 0.05).threshold
    assert threshold == pytest.approx(875, abs=4)  # 125 of the 2,500 lie above


def test_with_many_samples_the_confidence_is_a_logistic_regression():
    rng = np.random.default_rng(0)
    novelty, margins = rng.normal(5, 2, 5000), rng.random(5000)
    right = rng.random(5000) < expit(1 + 4 * margins - 0.5 * novelty)
    features = np.column_stack([margins, novelty])
    peer = LogisticRegression(C=1e9).fit(features, right).predict_proba(features)[:, 1]
    assert confidence(fit_curve(novelty, margins, right), novelty, margins) == pytest.approx(peer, abs=0.005)


def test_a_few_right_names_leave_a_tie_doubtful_and_a_wide_margin_sure():
    curve = fit_curve(np.linspace(0, 1, 8), np.linspace(0.7, 1, 8), np.ones(8, bool))
    tie, wide = confidence(curve, np.full(2, 0.5), np.array([0, 0.6]))
    assert tie < 0.6 and wide > 0.95


def test_a_classs_rate_differs_only_where_chance_cannot_explain_it():
    classes, sizes = np.repeat(np.arange(200), 6), np.full(200, 6)
    rejected = np.random.default_rng(0).random(1200) < 0.05
    assert class_rates(rejected, classes, np.ones(1200), sizes).max() < 0.15
    rates = class_rates(rejected | (classes < 10), classes, np.ones(1200), sizes)
    assert rates[:10].min() > 0.7 and np.median(rates[10:]) < 0.05


def test_a_rate_known_from_other_data_takes_the_place_of_the_hedge():
    assert (hedged(0, 4), hedged(0, 4, usual=0.05), hedged(0, 0, usual=0.05)) == (0.1, 0.01, 0.05)
    rates = [calibrate(HeldOut(np.zeros(9), usual_named=usual), 0.05).expected_rejected for usual in (None, 0.05)]
    assert rates == [0.1, 0]
