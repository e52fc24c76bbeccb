import numpy as np
import pytest

from kinsift.openset.calibration import calibrate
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
