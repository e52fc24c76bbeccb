"""Thinning keeps every variant, and a model always knows its own samples."""

import shutil

import numpy as np
import pandas as pd
import pytest
from compiled import lay_out, program
from running import kinsift
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import make_blobs

from kinsift import OpenSetClassifier, load
from kinsift.errors import ModelError
from kinsift.model.enroll import enroll_references, remove_samples
from kinsift.openset.numerics.cover import farthest_first
from kinsift.openset.numerics.digests import row_digests
from kinsift.openset.numerics.sketch import sketched
from kinsift.openset.thinning import by_coverage

RNG = np.random.default_rng(0)
COMMON, FAMILY = make_blobs([3000, 100, 100], 80, cluster_std=0.3, center_box=(-5, 5), shuffle=False, random_state=0)
RARE, NEW = RNG.uniform(-5, 5, (2, 20, 80))
X, Y = np.vstack([COMMON, RARE]), np.append(FAMILY, [0] * 20)


def test_farthest_first_leaves_no_point_farther_than_it_says():
    points = RNG.normal(size=(500, 3)).astype("f4")
    centres, radii, gaps = farthest_first(points, 60)
    assert len(set(centres)) == 60
    assert (cdist(points, points[centres], "sqeuclidean").min(axis=1) <= gaps + 1e-5).all()
    assert gaps.max() <= radii.min()


def test_a_sketch_keeps_distances():
    x = RNG.normal(size=(30, 900))
    assert np.median(np.abs(pdist(sketched(x)) / pdist(x) - 1)) < 0.1


@pytest.mark.parametrize("variants", [3, 70])
def test_every_variant_of_a_family_of_token_sets_keeps_a_representative(variants):
    variant = np.append(np.zeros(1000, int), np.arange(1, variants))
    tokens = RNG.integers(1 << 62, size=(variants, 100))[variant]
    tokens[:, :3] = RNG.integers(1 << 62, size=(len(variant), 3))
    x = sparse.csr_array(
        (
            RNG.integers(1, 1 << 32, tokens.size, np.uint32) >> RNG.integers(0, 30, tokens.size),
            tokens.ravel(),
            100 * np.arange(len(variant) + 1),
        ),
        (len(variant), 1 << 62),
    )
    kept = by_coverage(sketched(x), np.zeros(len(variant), int), row_digests(x), 100, 100)
    assert len(kept.rows) == 100
    assert set(variant[kept.rows]) == set(range(variants))
    assert kept.weights.sum() == pytest.approx(len(variant))


@pytest.mark.parametrize("option", ["max_class_rows=300", "max_rows=500"])
def test_rare_variants_of_a_thinned_family_are_learned(option, tmp_path):
    np.savez(tmp_path / "rows.npz", X=X, family=Y)
    said = kinsift("train", tmp_path / "rows.npz", "-o", tmp_path / "m", "--option", option, "--option", "trees=30")
    assert "chosen to cover their variants: 0 (300 of" in " ".join(said.stderr.split())
    model = load(tmp_path / "m")
    assert set(model.predict(RARE + RNG.normal(0, 0.05, RARE.shape))) == {"0"}
    assert set(model.predict(NEW)) == {"unknown"}
    assert set(model.enroll(NEW, "0").predict(np.vstack([RARE, NEW]) + 0.01)) == {"0"}


def test_a_thinned_collection_keeps_the_printed_rate():
    x, y = make_blobs([9000] + [30] * 12, 6, cluster_std=3, random_state=0)
    model = OpenSetClassifier(options={"max_rows": 800, "trees": 30}).fit(x[:6000], y[:6000])
    assert np.mean(model.predict(x[6000:]) == -1) == pytest.approx(
        model.model_.calibration.expected_rejected, abs=0.025
    )


def test_enrolled_and_training_samples_keep_their_names_even_among_overlapping_families():
    x, y = make_blobs(900, 3, centers=3, cluster_std=9, random_state=0)
    model = OpenSetClassifier(options={"max_class_rows": 50, "trees": 20}).fit(x[:890], y[:890])
    verdicts = model.enroll(x[890:], 7).classify(x)
    assert [each.family for each in verdicts] == [*y[:890], *[7] * 10]
    assert (model.novelty_score(x) <= model.threshold_).all()


def test_a_sample_held_under_two_families_is_ambiguous():
    x, y = make_blobs(60, centers=3, random_state=0)
    model = OpenSetClassifier().fit(np.vstack([x, np.full((3, 2), 30)]), [*y, 2, 0, 2])
    (verdict,) = model.classify(np.full((1, 2), 30))
    assert (verdict.verdict, verdict.nearest, verdict.confidence) == ("ambiguous", 2, pytest.approx(2 / 3))


def test_a_sample_is_removed_by_its_id_and_enrolled_again_from_its_features():
    model = OpenSetClassifier(options={"trees": 10}).fit(*make_blobs(60, centers=3, random_state=0)).model_
    sample = model.references[np.array([model.references.ids.index("7")])]
    without = remove_samples(model, ["7"]).after
    assert sorted(map(int, without.references.ids)) == [*range(7), *range(8, 60)]
    with pytest.raises(ModelError, match="no sample"):
        remove_samples(without, ["7"])
    assert (
        enroll_references(without, sample, sample.labels[0]).after.calibration.threshold == model.calibration.threshold
    )


def test_a_family_of_programs_keeps_its_unrelated_variants_when_it_is_thinned(tmp_path):
    for target in ("elf64", "pe32"):
        lay_out(tmp_path / "train", ["alder"], range(4), target)
    for variant in ("birch", "cedar"):
        shutil.copy(program(variant), tmp_path / "train" / "alder" / variant)
    said = kinsift("train", tmp_path / "train", "-o", tmp_path / "m", "--option", "max_rows=6").stderr
    assert "4 samples of the largest families were left out" in said
    later = [program(family, 1) for family in ("birch", "cedar", "dogwood")]
    assert load(tmp_path / "m").predict(later).tolist() == ["alder", "alder", "unknown"]


def test_a_row_with_stray_text_does_not_stop_the_thinning(tmp_path):
    table = pd.DataFrame(X[:, :6]).add_prefix("c").assign(family=Y).astype(object)
    table.loc[[5, 3001], "c2"] = "oops"
    table.to_csv(tmp_path / "rows.csv", index=False)
    kinsift("train", tmp_path / "rows.csv", "-o", tmp_path / "m", "--option", "max_rows=400", "--option", "trees=5")
    references = load(tmp_path / "m").model_.references
    assert references.x.shape[1] == 6
    assert references.weights.sum() == pytest.approx(len(Y), abs=20)
