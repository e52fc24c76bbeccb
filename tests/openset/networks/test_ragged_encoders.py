"""Graph and trace encoders through the classifier and the commands."""

import json
import sys
from functools import cache

import numpy as np
import pytest
from running import kinsift, records
from scipy import sparse
from sklearn.metrics import roc_auc_score
from toy_samples import take, toy

from kinsift import OpenSetClassifier, load
from kinsift._util.importing import naming_extras

pytest.importorskip("torch_geometric", reason="the graph encoders are an extra")
pytest.importorskip("gensim", reason="skip-gram is an extra")

CASES = {
    "gcn": ("graph", "gcn", "ce", {}),
    "graphsage": ("graph", "graphsage", "triplet+mmf", {"neighbours": 2}),
    "jknet": ("graph", "jknet", "ii+mmf", {}),
    "coarsen": ("graph", "jknet", "ce", {"readout": "coarsen", "jump": "max"}),
    "recurrent": ("graph", "gcn", "ce+mmf", {"readout": "recurrent"}),
    "lstm": ("sequence", "lstm", "ii+mmf", {"vectors": "skip-gram", "hidden": 16}),
    "gru": ("sequence", "gru", "ce", {"vectors": "glove", "vector_options": {"steps": 20}, "hidden": 16}),
    "attention": ("sequence", "lstm", "ce", {"attention": "local", "pretrain_steps": 3, "hidden": 16}),
}
every_case = pytest.mark.parametrize("case", CASES)


def fit(case, steps):
    kind, encoder, loss, options = CASES[case]
    model = OpenSetClassifier(encoder=encoder, loss=loss, options={"steps": steps} | options, device="cpu")
    return model.fit(toy(kind).x, toy(kind).y), toy(kind)


@cache
def fitted(case):
    return fit(case, 25)


def call_weights(model, trace):
    return model.input_kind.attention(model.featurizer, model.recognizer, trace)


@every_case
def test_names_known_classes_and_scores_unseen_ones_higher(case):
    model, data = fitted(case)
    assert np.mean((model.predict_nearest(data.test) == data.test_y)[~data.is_unseen]) > 0.9
    assert roc_auc_score(data.is_unseen, model.novelty_score(data.test)) > 0.75


@every_case
def test_scores_are_the_same_alone_and_after_saving(case, tmp_path):
    model, data = fitted(case)
    scores = model.novelty_score(data.test)
    model.save(tmp_path / "model")
    alone = [model.novelty_score(take(data.test, [row]))[0] for row in (0, 17, 59)]
    assert alone == pytest.approx(scores[[0, 17, 59]], abs=5e-3)
    assert load(tmp_path / "model").novelty_score(data.test) == pytest.approx(scores, abs=1e-5)


@pytest.mark.parametrize("case", ["graphsage", "lstm", "attention"])
def test_the_same_seed_gives_the_same_file(case, tmp_path):
    for name in "ab":
        fit(case, 2)[0].save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize("case", ["gcn", "gru"])
def test_a_family_can_be_enrolled(case):
    classifier, data = fitted(case)
    base, rows = classifier.model_, np.flatnonzero(data.test_y == "class5")
    model = base.with_references(base.references + base.references_for(take(data.test, rows[:5]), ["class5"] * 5))
    assert np.mean(model.families[model.judge(take(data.test, rows[5:])).nearest] == "class5") >= 0.8


@pytest.mark.parametrize("case", ["gcn", "graphsage", "coarsen", "recurrent"])
def test_node_numbering_makes_no_difference(case):
    model, data = fitted(case)
    graph = data.test[45]
    order = np.random.default_rng(0).permutation(graph.shape[0])
    first, second = model.novelty_score([graph, graph[order][:, order]])
    assert first == pytest.approx(second, abs=1e-3)


def test_empty_and_odd_samples_get_finite_scores():
    graphs = [sparse.csr_array((size, size)) for size in (0, 1, 3)]
    assert np.isfinite(fitted("coarsen")[0].novelty_score(graphs)).all()
    assert np.isfinite(fitted("attention")[0].novelty_score([[], ["never seen"], ["open"] * 33])).all()


def test_node_features_tell_apart_graphs_of_one_structure():
    rng, ring = np.random.default_rng(0), sparse.csr_array(np.roll(np.eye(6), 1, 1))
    y = np.arange(60) % 3
    graphs = [(ring, rng.normal(np.eye(3)[label], 0.2, (6, 3))) for label in y]
    model = OpenSetClassifier(encoder="gcn", kind="graph", options={"steps": 10}).fit(graphs[:45], y[:45])
    assert (model.predict_nearest(graphs[45:]) == y[45:]).all()
    with pytest.raises(ValueError, match="have 0 features, not 3"):
        model.predict([ring])


def test_attention_falls_on_the_calls_that_tell_the_class():
    rng = np.random.default_rng(0)
    traces = [rng.choice(list("abcdefgh"), 40).tolist() for _ in range(90)]
    y, places = np.arange(90) % 3, rng.integers(40, size=90)
    for trace, label, place in zip(traces, y, places, strict=True):
        trace[place] = f"mark{label}"
    options = {"attention": "additive", "steps": 80, "hidden": 16}
    model = OpenSetClassifier(encoder="lstm", options=options).fit(traces[:75], y[:75]).model_
    weights = np.array([call_weights(model, trace) for trace in traces[75:]])
    assert weights.sum(1) == pytest.approx(1, abs=1e-4)
    assert np.isin(weights.argmax(1) - places[75:], range(4)).mean() > 0.6  # a state remembers the last few calls
    assert call_weights(fitted("gru")[0].model_, traces[0]) is None


def test_a_long_trace_is_read_in_blocks():
    model, sizes = fitted("attention")[0], []
    rnn = model.model_.recognizer.net.encoder.rnn
    with rnn.register_forward_hook(lambda _, inputs, __: sizes.append(inputs[0].shape[:2].numel())):
        assert np.isfinite(model.novelty_score([np.random.default_rng(0).integers(200, size=100_000).tolist()])).all()
    assert sum(sizes) > 90_000
    assert max(sizes) <= 32_768


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("table", {"encoder": "gcn"}, "takes graphs or programs"),
        ("graph", {"encoder": "gru"}, "takes traces"),
        ("graph", {"encoder": "gcn", "options": {"readout": "mean"}}, "readout must be one of sum"),
        ("graph", {"encoder": "gcn", "options": {"layers": 0}}, "layers must be"),
        ("graph", {"encoder": "gcn", "options": {"jump": "max"}}, "jump"),
        ("graph", {"method": "maml", "encoder": "gcn"}, "prepares encoders of vectors"),
        ("sequence", {"encoder": "gru", "options": {"vectors": "line"}}, "vectors must be one of"),
        (
            "sequence",
            {"encoder": "gru", "options": {"vectors": "glove", "vector_options": {"x": 1}}},
            "glove has no option x: it takes",
        ),
        ("sequence", {"encoder": "gru", "options": {"readout": "sum"}}, "no option readout"),
    ],
)
def test_unfit_settings_are_refused_by_name(kind, settings, message):
    with pytest.raises(ValueError, match=message):
        OpenSetClassifier(**settings).fit(toy(kind).x, toy(kind).y)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim.models", None)
    with pytest.raises(ModuleNotFoundError, match=r"needs gensim: pip install 'kinsift\[learned\]'"):
        fit("lstm", 1)
    with pytest.raises(KeyError), naming_extras():
        raise KeyError


def test_commands_pretrain_on_unlabelled_traces_and_explain(tmp_path):
    data = toy("sequence")
    files = {
        "train": [{"family": family, "calls": calls} for calls, family in zip(data.x, data.y, strict=True)],
        "more": [{"calls": calls} for calls in data.unlabelled],
        "one": [{"calls": data.test[0]}],
    }
    for name, rows in files.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    train, more, one = (tmp_path / f"{name}.jsonl" for name in files)
    options = ["--encoder", "lstm", "--option", "attention=global", "--option", "steps=8", "--option", "hidden=16"]
    kinsift("train", train, "-o", tmp_path / "model", "--unlabelled", more, *options)
    [explanation] = records("explain", tmp_path / "model", one)
    assert explanation["nearest"] == data.test_y[0]
    call, place = explanation["attended"][0]["text"].split(" at ")
    assert place == str(call_weights(load(tmp_path / "model").model_, data.test[0]).argmax())
    assert call == data.test[0][int(place)]


def test_commands_train_a_graph_encoder_on_programs(world, tmp_path):
    options = ["--encoder", "jknet", "--option", "steps=15", "--option", "opcodes=skip-gram", "--option", "apis=line"]
    kinsift("train", world / "train", "-o", tmp_path / "model", *options)
    lines = records("classify", tmp_path / "model", world / "train")
    assert all(line["nearest"] in line["id"] for line in lines)
    assert records("explain", tmp_path / "model", lines[0]["id"])[0]["neighbours"]
