"""Promise: a model that a release wrote opens, whole, in every later one."""

import json
import tempfile

import pytest
from released_models import CASES, FOLDER, newcomers, node_graph, queries, tuning_problem, unpacked

import kinsift
from kinsift.model.file.container import read, read_tree
from kinsift.model.file.types import SAVED_TYPES, class_of, name_of

pytestmark = pytest.mark.filterwarnings("ignore::kinsift.OutdatedModelWarning")
FORMATS = {folder.name: folder for folder in sorted(FOLDER.glob("format-*"))}
ANSWERS = {name: json.loads((folder / "expected.json").read_text())["answers"] for name, folder in FORMATS.items()}
every_format = pytest.mark.parametrize("format", FORMATS)
every_model = pytest.mark.parametrize(
    ("format", "name"), [(format, name) for format in FORMATS for name in ANSWERS[format] if name in CASES]
)


def opened(format, name, scratch):
    if "gcn" in name:
        pytest.importorskip("torch_geometric", reason="graph encoders need the extra `learned`")
    return kinsift.load(unpacked(FORMATS[format], name, scratch))


def format_is_outdated(format):
    with tempfile.TemporaryDirectory() as scratch:
        return read(unpacked(FORMATS[format], "program", scratch)).featurizer.is_outdated


def assert_answers(model, x, format, name):
    labels, scores = ANSWERS[format][name]
    assert model.predict(x).tolist() == labels
    # A model of program tokens gains each release's knowledge of common code, so only its names are promised.
    if name not in ("program", "program-goodware", "program-amended") or not format_is_outdated(format):
        assert model.novelty_score(x) == pytest.approx(scores, rel=1e-3, abs=1e-4)


@every_model
def test_a_released_model_answers_as_it_did_also_when_saved_again(format, name, tmp_path):
    model, x = opened(format, name, tmp_path), queries(FORMATS[format], CASES[name])
    assert_answers(model, x, format, name)
    model.save(tmp_path / "again")
    assert_answers(kinsift.load(tmp_path / "again"), x, format, name)


@every_model
def test_a_released_model_takes_enrolment_and_keeps_its_samples(format, name, tmp_path):
    model = opened(format, name, tmp_path)
    before, new = model.model_.references, newcomers(FORMATS[format], CASES[name])
    after = model.enroll(new, "newcomer").model_.references
    assert set(model.classes_) == {*before.labels, "newcomer"}
    assert len(after) > len(before)
    assert set(before.digests) <= set(after.digests)


@every_format
def test_a_released_model_of_nodes_answers_as_it_did(format, tmp_path):
    pytest.importorskip("torch_geometric", reason="graph encoders need the extra `learned`")
    model = kinsift.NodeClassifier.load(unpacked(FORMATS[format], "nodes", tmp_path))
    assert_answers(model, node_graph()[0], format, "nodes")


@every_format
def test_a_released_model_of_programs_can_learn_scripts(format, tmp_path):
    model = opened(format, "program", tmp_path).model_
    assert "script phrases" in model.featurizer.channels
    assert list(model.featurizer.channels) == list(model.recognizer.similarity.weights)


@every_format
def test_a_released_search_goes_on(format, tmp_path):
    state = unpacked(FORMATS[format], "tuning", tmp_path)
    before = read(state)
    assert before.tried == ANSWERS[format]["tuning"]
    kinsift.tune(*tuning_problem(), budget=0.01, state=state, steps=1, device="cpu")
    assert read(state).population[0].genome == before.population[0].genome


def types_in(node):
    if isinstance(node, list):
        return {name for item in node for name in types_in(item)}
    if not isinstance(node, dict):
        return set()
    return types_in(list(node.values())) | ({node["type"]} if isinstance(node.get("type"), str) else set())


def test_every_saved_type_is_in_a_released_model(tmp_path):
    files = (unpacked(folder, name, tmp_path) for format, folder in FORMATS.items() for name in ANSWERS[format])
    held = {name for file in files for name in types_in(read_tree(file)[0])}
    assert held == set(SAVED_TYPES), "add a case to tests/released_models.py, and run it"


def test_each_type_lives_where_the_table_says():
    pytest.importorskip("torch_geometric", reason="some saved classes need the extra `learned`")
    assert [name_of(class_of(name)) for name in SAVED_TYPES] == list(SAVED_TYPES)
