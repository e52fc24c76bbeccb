"""What holds for every registered method. A new line in the registry is tested with no change here."""

import copy
import dataclasses
import inspect
from functools import cache

import numpy as np
import pytest
from library_classes import classes_in, modules_in
from scipy import sparse
from sklearn.metrics import roc_auc_score
from toy_samples import KINDS, Toy, take, toy

from kinsift import OpenSetClassifier, extract, load
from kinsift._util.fields import setting_names
from kinsift.errors import SettingError
from kinsift.model.file.schema import encode
from kinsift.openset.detectors.detector import Detector
from kinsift.openset.detectors.registry import DETECTORS
from kinsift.openset.methods.registry import METHODS
from kinsift.openset.recognizer import Recognizer

STEPS, FEW_STEPS = 60, 2


@cache
def toy_programs():
    """Three known families, an unseen one and two of the background."""
    compiled = pytest.importorskip("compiled", reason="needs ziglang to build programs")

    def releases(families, numbers):
        paths = [compiled.program(family, number) for family in families for number in numbers]
        return [next(extract(path))[1] for path in paths], np.repeat(families, len(numbers))

    names = compiled.FAMILIES
    test = releases(names[:4], [3])
    return Toy(*releases(names[:3], range(3)), *test, *releases(names[4:6], range(2)), test[0])


def problem(kind):
    return toy_programs() if kind == "program" else toy(kind)


@dataclasses.dataclass(frozen=True)
class Case:
    method: str
    kind: str
    detector: str | None = None
    encoder: str | None = None

    def __str__(self):
        return f"{self.detector or self.encoder or self.method}-{self.kind}"

    def unfitted(self, steps):
        takes_steps = self.detector or self.encoder or self.kind == "image" or _takes_steps(METHODS[self.method])
        options = {"steps": steps} if takes_steps else None
        parts = {"detector": self.detector, "encoder": self.encoder}
        return OpenSetClassifier(self.method, **parts, options=options, device="cpu", random_state=3)

    def extra(self):
        data = problem(self.kind)
        return {
            None: {},
            "background": {"background": data.background},
            "labelled-background": {"background": data.background, "background_labels": data.background_labels},
            "unlabelled": {"unlabelled": data.unlabelled},
        }[METHODS[self.method].needs]

    def fit(self, steps, x=None, y=None):
        data = problem(self.kind)
        return self.unfitted(steps).fit(data.x if x is None else x, data.y if y is None else y, **self.extra())


def _takes_steps(method):
    try:
        method.build(steps=STEPS)
    except SettingError:
        return False
    return True


CASES = [
    *(Case("default", kind) for kind in (*KINDS, "sparse")),
    *(Case(name, "table") for name in METHODS if name != "default"),
    *(Case("default", "table", detector) for detector in DETECTORS),
]
WHOLE_SAMPLE_CASES = [
    Case("default", "program"),
    Case("default", "sequence", encoder="gru"),
    *(Case("default", kind, encoder="gcn") for kind in ("graph", "program")),
    *(Case(name, kind) for name in METHODS if name != "default" for kind in ("graph", "program")),
]
every_case = pytest.mark.parametrize("case", CASES, ids=str)


@cache
def fitted(case):
    return case.fit(STEPS)


def contents(value):
    """Something that compares equal only if the samples are the same, down to their types."""
    if isinstance(value, dict):
        return {name: contents(each) for name, each in value.items()}
    if isinstance(value, list):
        return [contents(each) for each in value]
    if sparse.issparse(value):
        return [contents(part) for part in (value.data, value.indices, value.indptr)]
    return (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value


def parts_of(component):
    """It, and the methods and detectors that it holds."""
    yield component
    for value in vars(component).values():
        if isinstance(value, Recognizer | Detector):
            yield from parts_of(value)


def test_no_method_or_detector_goes_untested():
    """The source is searched for them, so one that is missing from its registry is noticed."""
    classes = [cls for module in modules_in("kinsift.openset") for cls in classes_in(module)]
    written = {cls for cls in classes if issubclass(cls, Recognizer | Detector) and not inspect.isabstract(cls)}
    cases = [*CASES, *(case for case in WHOLE_SAMPLE_CASES if case.method == "default")]
    tested = {type(part) for case in cases for part in parts_of(fitted(case).model_.recognizer)}
    # The first is a base of others, and the second has an interface and tests of its own.
    assert {cls.__name__ for cls in written - tested} == {"Classifier", "NodeNetwork"}


@pytest.mark.parametrize("case", WHOLE_SAMPLE_CASES, ids=str)
def test_graphs_and_programs_are_learned_judged_alone_and_saved(case, tmp_path):
    if case.encoder == "gcn":
        pytest.importorskip("torch_geometric", reason="the graph encoders are an extra")
    model, data = fitted(case), problem(case.kind)
    scores = model.novelty_score(data.test)
    assert np.isfinite(scores).all()
    accuracy = np.mean((model.predict_nearest(data.test) == data.test_y)[~data.is_unseen])
    assert accuracy > (0.6 if (case.encoder, case.kind) == ("gcn", "program") else 0.9)  # from a handful of graphs
    tolerance = {"rel": 1e-4, "abs": 1e-3 * scores.std()}
    assert model.novelty_score(data.test[-1:]) == pytest.approx(scores[-1:], **tolerance)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").novelty_score(data.test) == pytest.approx(scores, **tolerance)


@pytest.mark.parametrize("case", [*CASES, *WHOLE_SAMPLE_CASES[:4]], ids=str)
def test_fitting_changes_no_setting(case):
    def settings(component):
        return {name: encode(getattr(component, name))[0] for name in setting_names(component)}

    model = fitted(case).model_
    featurizer, recognizer = model.recipe.build(model.kind)
    assert settings(model.recognizer) == settings(recognizer)
    assert settings(model.featurizer) == settings(featurizer)


@every_case
def test_known_classes_are_named_and_unseen_ones_score_higher(case):
    model, data = fitted(case), toy(case.kind)
    scores = model.novelty_score(data.test)
    assert np.isfinite(scores).all()
    assert roc_auc_score(data.is_unseen, scores) > 0.75
    assert np.mean((model.predict_nearest(data.test) == data.test_y)[~data.is_unseen]) > 0.9
    assert set(model.predict(data.test)) <= {*data.y, "unknown"}


@every_case
def test_a_sample_is_judged_alone_as_in_a_batch(case):
    model, test = fitted(case), toy(case.kind).test
    scores, verdicts = model.novelty_score(test), model.predict(test)
    tolerance = 1e-3 * scores.std()  # matrix products round differently with their size
    for rows in [0], [len(scores) - 1], list(range(len(scores) - 1, 0, -7)):
        assert model.novelty_score(take(test, rows)) == pytest.approx(scores[rows], rel=1e-4, abs=tolerance)
        assert list(model.predict(take(test, rows))) == list(verdicts[rows])


@every_case
def test_a_saved_model_answers_the_same(case, tmp_path):
    model, test = fitted(case), toy(case.kind).test
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model").set_params(device="cpu")
    assert loaded.novelty_score(test) == pytest.approx(model.novelty_score(test), rel=1e-5, abs=1e-6)
    assert list(loaded.predict(test)) == list(model.predict(test))


@every_case
def test_the_same_seed_gives_the_same_model_and_inputs_are_untouched(case):
    data = toy(case.kind)
    before = contents(copy.deepcopy(vars(data)))
    first, second = case.fit(FEW_STEPS), case.fit(FEW_STEPS)
    assert np.array_equal(first.novelty_score(data.test), second.novelty_score(data.test))
    assert first.threshold_ == second.threshold_
    assert contents(vars(data)) == before


@every_case
def test_a_class_of_one_sample_gives_finite_scores(case):
    data = toy(case.kind)
    model = case.fit(FEW_STEPS, y=np.array(["lone", *data.y[1:]]))
    assert "lone" in model.classes_
    assert np.isfinite(model.novelty_score(data.test)).all()


# The presets are the papers' exact recipes, and OpenMax's own score does not grow with distance.
@pytest.mark.parametrize(
    "case", [case for case in CASES if case.kind in ("table", "sparse") and case.method != "openmax"], ids=str
)
def test_far_points_are_unknown(case):
    model, data = fitted(case), toy(case.kind)
    far = np.random.default_rng(0).choice([-1e4, 1e4], (20, data.x.shape[1]))
    assert model.novelty_score(far).min() > model.novelty_score(data.test)[~data.is_unseen].max()
    assert set(model.predict(far)) == {"unknown"}


def far_in_one_respect(kind):
    """Known samples, changed only in what all the known classes share or lack."""
    data = toy(kind)
    known = take(data.test, np.flatnonzero(~data.is_unseen))
    if kind == "sequence":
        return [trace + [f"new{step}" for step in range(100)] for trace in known]
    if kind == "graph":
        knot = sparse.csr_array(np.random.default_rng(0).random((200, 200)) < 0.03)
        return [sparse.block_diag([graph, knot], format="csr") for graph in known]
    if kind == "image":
        return np.where(np.arange(16) < 8, known, 255).astype(np.uint8)
    shift = np.tile(np.eye(24)[23], (known.shape[0], 1)) * 7  # 25 standard deviations beyond the range
    return known + (sparse.csr_array(shift) if kind == "sparse" else shift)


@pytest.mark.parametrize("case", [case for case in CASES if case.method != "openmax"], ids=str)
def test_samples_that_are_far_in_one_respect_are_unknown(case):
    assert np.mean(fitted(case).predict(far_in_one_respect(case.kind)) != "unknown") <= 0.05


def unfit_inputs(kind):
    """Samples, and words of which the error must hold one. The last of them is wrong only for a fitted model."""
    x = toy(kind).x
    yield take(x, []), "empty|no (samples|traces|graphs|images)|0 sample"
    if kind == "sequence":
        yield [["open", np.inf], *x[1:]], "text or whole numbers"
        yield [[["open"], ["read"]], *x[1:]], "text or whole numbers"
    elif kind == "graph":
        yield [x[0] * np.inf, *x[1:]], "infinit"
        yield [x[0][:, :-1], *x[1:]], "square"
    else:
        infinite = x.astype(float)
        (infinite.data if sparse.issparse(x) else infinite.reshape(-1))[0] = np.inf
        yield infinite, "infinit"
        yield x[:, :-1], "features|shape|pixels| x "


@every_case
def test_unfit_input_is_refused_with_the_cause(case):
    inputs = list(unfit_inputs(case.kind))
    for samples, words in inputs:
        with pytest.raises(ValueError, match=words):
            fitted(case).predict(samples)
    for samples, words in inputs[:-1]:
        count = samples.shape[0] if sparse.issparse(samples) else len(samples)
        with pytest.raises(ValueError, match=words):
            case.fit(FEW_STEPS, samples, toy(case.kind).y[:count])
    with pytest.raises(ValueError, match=r"labels|numbers of samples"):
        case.fit(FEW_STEPS, y=toy(case.kind).y[:-1])


@pytest.mark.parametrize("case", [case for case in CASES if METHODS[case.method].needs], ids=str)
def test_missing_extra_data_is_asked_for(case):
    with pytest.raises(ValueError, match=r"background|unlabelled"):
        case.unfitted(FEW_STEPS).fit(toy(case.kind).x, toy(case.kind).y)
