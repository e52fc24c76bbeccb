import json

import pytest
import zstandard
from released_models import FOLDER, SETTINGS, queries, saved_fields

import kinsift
from kinsift.model.file.container import FORMAT_VERSION


def expected(version):
    return json.loads((FOLDER / f"format-{version}" / "expected.json").read_text())


@pytest.mark.filterwarnings("ignore::kinsift.model.model.ExtractorMismatchWarning")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", SETTINGS)
def test_a_released_model_opens_and_answers_as_it_did(version, name, tmp_path):
    folder = FOLDER / f"format-{version}"
    (tmp_path / "model").write_bytes(zstandard.decompress((folder / f"{name}.zst").read_bytes()))
    model, (labels, scores) = kinsift.load(tmp_path / "model"), expected(version)["answers"][name]
    assert model.predict(queries(folder, name)).tolist() == labels
    assert model.novelty_score(queries(folder, name)) == pytest.approx(scores, rel=1e-3, abs=1e-4)


def test_no_saved_class_or_field_goes_without_a_new_format():
    pytest.importorskip("torch_geometric", reason="some saved classes need the extra `learned`")
    today = saved_fields()
    for name, fields in expected(FORMAT_VERSION)["fields"].items():
        assert set(fields.split()) <= set(today.get(name, "").split()), name
