"""The rates that `train` prints are promises."""

import re

import numpy as np
import pandas as pd
import pytest
from made_collections import collection
from running import kinsift, records
from sklearn.datasets import make_blobs

from kinsift import OpenSetClassifier, load
from kinsift.errors import SettingError
from kinsift.model.outlook import cautions, outlook


def fitted(x, y, dates=None, **settings):
    return OpenSetClassifier(options={"trees": 30}, **settings).fit(x, y, dates=dates)


def rejected(model, x):
    return np.mean(model.predict(x) == model.unknown_label_)


def sampling_error(rate, *counts):
    return 3 * np.sqrt(rate * (1 - rate) * sum(1 / count for count in counts))


@pytest.mark.parametrize("seed", range(100, 124))
def test_the_rates_hold_on_random_collections(seed):
    made = collection(seed)
    model, families = fitted(made.x, made.y), len(made.originals)
    expected = outlook(model.model_)
    if made.originals.max() > 1:
        rate, held_out = expected.known_rejected, len(model.model_.calibration.known)
        assert abs(rejected(model, made.fresh(600)) - rate) <= sampling_error(rate, held_out, 600)
    if families >= 3:
        rate = expected.unknown_named  # which may err on the high side
        assert (
            -0.3 - 1 / families < 1 - rejected(model, made.strangers(600)) - rate <= sampling_error(rate, families, 600)
        )
    assert np.array_equal(model.predict(made.x[:: 1 + len(made.y) // 300]), made.y[:: 1 + len(made.y) // 300])


@pytest.mark.parametrize(("copies", "jitter"), [(5, 1e-3), (5, 0.05), (30, 1e-2)])
def test_near_duplicates_do_not_tighten_the_threshold(copies, jitter):
    x, y = make_blobs(1120, 8, centers=4, center_box=(-4, 4), random_state=0)
    rows = np.repeat(np.arange(120), copies)
    model = fitted(x[rows] + np.random.default_rng(0).normal(0, jitter, (len(rows), 8)), y[rows])
    assert rejected(model, x[120:]) < 0.1


def test_unrelated_variants_of_a_family_are_not_taken_for_copies():
    x, variant = make_blobs(1800, 10, centers=60, cluster_std=0.2, random_state=0)
    trained = (variant < 40) & (np.arange(1800) < 1200)
    model = fitted(x[trained], variant[trained] % 4)
    assert rejected(model, x[(variant < 40) & ~trained]) < 0.1
    assert rejected(model, x[variant >= 40]) > 0.95


@pytest.mark.parametrize("others", [150, 3000])
def test_a_small_varied_family_gets_a_rate_of_its_own(others, tmp_path):
    spreads = [1, 1, 1, 5]
    x, y = make_blobs([others] * 3 + [314], 10, cluster_std=spreads, center_box=(-4, 4), shuffle=False, random_state=1)
    table = pd.DataFrame(x).add_prefix("c").assign(family=np.array(["b", "c", "d", "varied"])[y])
    table[:-300].to_csv(tmp_path / "train.csv", index=False)
    said = kinsift("train", tmp_path / "train.csv", "-o", tmp_path / "m", "--option", "trees=30").stderr
    printed = int(re.search(r"about (\d+)% of varied", " ".join(said.split()))[1]) / 100
    model = load(tmp_path / "m")
    assert printed == pytest.approx(rejected(model, table[-300:].drop(columns="family")), abs=0.25)
    assert records("info", tmp_path / "m")[0]["family_rejected"]["varied"] == pytest.approx(printed, abs=0.01)
    assert model.rename("varied", "a").model_.family_rejected[0] == pytest.approx(printed, abs=0.01)


def test_a_small_family_is_lent_the_room_that_strangers_leave():
    x, y = make_blobs([200] * 5 + [320], 30, cluster_std=[1] * 5 + [1.8], shuffle=False, random_state=0)
    model = fitted(x[:-300], y[:-300])
    assert model.model_.recognizer.class_offsets.nonzero()[0].tolist() == [5]
    assert rejected(model, x[-300:]) < 0.15
    assert rejected(model, make_blobs(300, 30, centers=300, random_state=1)[0]) > 0.95


@pytest.mark.parametrize("labels", [[0], [0] * 40, [0, 1], [0, 1] * 20])
def test_one_or_two_distinct_rows_name_themselves_and_no_stranger(labels):
    rng = np.random.default_rng(0)
    x = rng.normal(0, 3, (2, 8))[labels]
    model = fitted(x, labels)
    assert model.predict(x).tolist() == labels
    assert rejected(model, rng.normal(0, 3, (100, 8))) == 1


def test_a_family_of_one_sample_is_said_to_be_unmeasured():
    model = fitted(*make_blobs([50, 50, 50, 1], 5, random_state=0)).model_
    assert any(re.search("unmeasured.*: 3.$", line) for line in cautions(model, outlook(model)))


def wrong_names(verdicts, y):
    return np.mean([each.family != label for each, label in zip(verdicts, y, strict=True) if each.verdict == "known"])


def test_confidence_is_the_chance_of_a_right_name_and_doubtful_names_are_ambiguous():
    x, y = make_blobs(4000, 6, centers=6, cluster_std=6, random_state=0)
    model = fitted(x[:1500], y[:1500])
    verdicts, y = model.classify(x[1500:]), y[1500:]
    confidence = np.array([each.confidence for each in verdicts])
    right = np.array([each.nearest for each in verdicts]) == y
    assert right.mean() < 0.85
    for fifth in np.array_split(np.argsort(confidence), 5):
        assert confidence[fifth].mean() == pytest.approx(right[fifth].mean(), abs=0.08)
    assert wrong_names(verdicts, y) < 0.1
    ambiguous = np.mean([each.verdict == "ambiguous" for each in verdicts])
    assert ambiguous == pytest.approx(model.model_.calibration.known_ambiguous, abs=0.07)


def test_with_dates_the_latest_period_sets_the_threshold_and_the_confidence():
    rng = np.random.default_rng(0)
    month, y = np.repeat(np.arange(24), 60), np.arange(1440) % 6
    walks = rng.normal(0, 1, (24, 6, 10)).cumsum(axis=0)  # each family drifts
    x = walks[month, y] + rng.normal(0, 0.2, (1440, 10))
    dates, past = np.datetime64("2020-01") + month, month < 20
    blind, dated = fitted(x[past], y[past]), fitted(x[past], y[past], dates[past].astype("datetime64[D]"))
    assert rejected(blind, x[~past]) > 0.2
    assert rejected(dated, x[~past]) < 0.1
    assert wrong_names(dated.classify(x[~past]), y[~past]) < 0.1
    assert rejected(dated.enroll(x[:1] + 50, 6), x[~past]) < 0.1


def test_dates_that_part_the_families_are_no_help_and_no_harm():
    x, y = make_blobs(400, 5, centers=4, random_state=0)
    assert fitted(x, y, [f"202{label}-01-01" for label in y]).threshold_ == fitted(x, y).threshold_


@pytest.mark.parametrize("bound", [0.05, 0.2])
def test_the_share_of_unknowns_named_can_be_bounded(bound, tmp_path):
    x, y = make_blobs(6000, 8, centers=200, cluster_std=3, random_state=0)
    known = y < 60
    assert 1 - rejected(fitted(x[known], y[known]), x[~known]) > 0.35
    np.savez(tmp_path / "rows.npz", X=x[known], family=y[known])
    kinsift("train", tmp_path / "rows.npz", "-o", tmp_path / "m", "--max-unknown-named", bound, "--option", "trees=30")
    model = load(tmp_path / "m")
    for each in (model.model_, model.enroll(x[y == 60], "60").model_):
        assert outlook(each).unknown_named == pytest.approx(bound, abs=0.01)
    assert bound / 4 < 1 - rejected(model, x[y > 60]) < bound + 0.03
    assert model.max_unknown_named == bound


@pytest.mark.parametrize("settings", [{"max_unknown_named": 0.1}, {"max_unknown_named": 5}])
def test_a_bound_that_cannot_be_kept_is_refused(settings):
    with pytest.raises(SettingError, match="share of unknowns"):
        fitted(*make_blobs(40, centers=2, random_state=0), **settings)
