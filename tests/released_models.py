"""Small models of each released format, with the answers that they gave.

When the format's version rises, add its models: python tests/released_models.py. Never remake those of an old one.
"""

import dataclasses
import json
import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
import zstandard
from toy_samples import take, toy

import kinsift
from kinsift.inputs import store
from kinsift.model.file.container import FORMAT_VERSION

FOLDER = Path(__file__).parent / "released"
SETTINGS = {
    "table": {"options": {"trees": 5}},
    "sequence": {"options": {"trees": 5}},
    "graph": {"options": {"trees": 5}},
    "table-ii+mmf": {"method": "ii+mmf", "options": {"steps": 30}},
    "program": {},
}


def queries(folder, name):
    if name == "program":
        return [store.decode(path.read_bytes()) for path in sorted(folder.glob("*.stored"))]
    return take(toy(name.partition("-")[0]).test, range(0, 60, 10))


def saved_fields():
    """The fields of every data class that a model file can name. Renaming one breaks the files that hold it."""
    from kinsift.features.featurizer import Featurizer
    from kinsift.openset.detectors.detector import Detector
    from kinsift.openset.recognizer import Recognizer

    found = {}
    for package in ("features", "openset", "triage"):
        for module in pkgutil.walk_packages(import_module(f"kinsift.{package}").__path__, f"kinsift.{package}."):
            for kind in vars(import_module(module.name)).values():
                own = isinstance(kind, type) and kind.__module__ == module.name and dataclasses.is_dataclass(kind)
                if own and issubclass(kind, Featurizer | Recognizer | Detector):
                    names = [field.name for field in dataclasses.fields(kind) if field.metadata.get("saved", True)]
                    found[f"{module.name}:{kind.__name__}"] = " ".join(names)
    return found


def make(folder):
    from compiled import program

    folder.mkdir()
    programs = [
        found for name in ("alder", "birch", "elm") for _, found in kinsift.extract(program(name), program(name, 2))
    ]
    for number, found in enumerate(programs[1::2]):
        (folder / f"{number}.stored").write_bytes(store.encode(found))
    answers = {}
    for name, settings in SETTINGS.items():
        if name == "program":
            x, y = programs[:4:2], ["alder", "birch"]
        else:
            data, rows = toy(name.partition("-")[0]), np.arange(0, 120, 5)
            x, y = take(data.x, rows), data.y[rows]
        model = kinsift.OpenSetClassifier(**settings).fit(x, y)
        with tempfile.TemporaryDirectory() as scratch:
            model.save(path := Path(scratch) / "model")
            (folder / f"{name}.zst").write_bytes(zstandard.compress(path.read_bytes(), 19))
        answers[name] = [
            model.predict(queries(folder, name)).tolist(),
            model.novelty_score(queries(folder, name)).tolist(),
        ]
    (folder / "expected.json").write_text(json.dumps({"answers": answers, "fields": saved_fields()}, indent=1) + "\n")


if __name__ == "__main__":
    make(FOLDER / f"format-{FORMAT_VERSION}")
