"""Tiny models of each released format, which together hold every saved type, and the answers that they gave.

`python tests/released_models.py VERSION` adds the missing models of the installed format, nearly all through the
public interface. It never remakes one: a released file must stay as its release wrote it.
"""

import json
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import zstandard
from toy_samples import graph, take, toy

import kinsift
from kinsift.inputs import store
from kinsift.kinship.matching import neighbours
from kinsift.losses import TripletLoss, WithMMF
from kinsift.model import enroll as edits
from kinsift.model.file import container
from kinsift.model.model import Model
from kinsift.samples import Batch

FOLDER = Path(__file__).parent / "released"
TRAINING_ROWS, QUERY_ROWS = np.arange(0, 120, 5), range(0, 60, 10)
FEW_TREES = {"options": {"trees": 5}}
TINY = {"steps": 4, "dimension": 8, "encoder_options": {"hidden": 4}}
TINY_MLP = TINY | {"encoder_options": {"hidden": (8,)}}


@dataclass(frozen=True)
class Case:
    input: str  # a kind of toy samples, "frame" or "program"
    settings: dict = field(default_factory=dict)
    extra: tuple[str, ...] = ()  # the further arguments of `fit`
    edit: bool = False  # whether a family is enrolled and another renamed before saving
    amend: bool = False  # whether it is saved as a large model would be, and then edited in its file
    copies: int = 0  # if any, so many noisy ones of every training row take the place of a few rows


def _network(method, *extra, edit=False, **options):
    return Case("table", {"method": method, "options": TINY | options}, extra, edit)


_PLAIN_NETWORKS = ["distribution-network", "rlcn", "odin", "doc", "g-openmax", "gan-mdfm", "confident"]
_DETECTORS = ["centroid", "knn", "mahalanobis", "max-softmax", "max-logit", "energy", "openmax"]
CASES = {
    "table": Case("table", FEW_TREES),
    "table-screened": Case("table", FEW_TREES, copies=5),
    "sequence": Case("sequence", FEW_TREES),
    "graph": Case("graph", FEW_TREES),
    "table-ii+mmf": Case("table", {"method": "ii+mmf", "options": {"steps": 30}}),
    "program": Case("program"),
    "program-goodware": Case("program", {"views": "code,strings"}, ("background",)),
    "program-amended": Case("program", amend=True),
    "program-osnn": Case("program", {"method": "osnn"}),
    "program-gcn": Case("program", {"encoder": "gcn", "options": TINY | {"token_size": 4}}),
    "frame-edited": Case("frame", FEW_TREES, edit=True),
    "image": Case("image", {"options": {"steps": 2, "effort": "light", "mirror": False}}),
    "graph-gcn": Case("graph", {"encoder": "gcn", "options": TINY}),
    "sequence-gru": Case("sequence", {"encoder": "gru", "options": TINY}),
    "sequence-projected": Case("sequence", {"method": "random-projection", "options": TINY | {"projections": 16}}),
    "sparse-doc": Case("sparse", {"method": "doc", "options": TINY}),
    **{name: Case("table", {"detector": name, "options": TINY_MLP}, edit=name == "energy") for name in _DETECTORS},
    **{name: _network(name) for name in _PLAIN_NETWORKS},
    **{name: _network(name, "background") for name in ("outlier-exposure", "entropic", "objectosphere")},
    **{name: _network(name, "unlabelled") for name in ("osbp", "ocn-pcn")},
    **{name: _network(name, edit=True, episodes=2, **TINY_MLP) for name in ("maml", "meta-lstm")},
    **{name: Case("table", {"method": name, "options": {"bags": 2, "trees_per_bag": 2}}) for name in ("cow", "cow-pc")},
    "evs": _network("evs", top=3),
    "odn": _network("odn", "background", edit=True, opening_steps=2),
    "doc-one-class": _network("doc-one-class", "background", "background_labels"),
    "asg": _network("asg", rounds=1, points=8, search_steps=2),
    "counterfactual": _network("counterfactual", counterfactuals=8, search_steps=2),
    "aae": _network("aae", "unlabelled", pretrain_steps=2, **TINY_MLP),
    "loss-module": Case("table", {"loss": WithMMF(TripletLoss()), "options": TINY_MLP}),
    "osnn": Case("table", {"method": "osnn"}),
    "srosr": Case("table", {"method": "srosr"}),
}


def programs(folder):
    """Later releases of alder, birch and elm, as the store of that format holds them."""
    return [store.decode(path.read_bytes()) for path in sorted(folder.glob("*.stored"))]


def _toy_rows(input, samples, rows):
    if input != "frame":
        return take(samples, rows)
    frame = pd.DataFrame(take(samples, rows)).add_prefix("column ")
    return frame.assign(
        packer=np.where(frame["column 0"] > 1, "upx", "none"), size=frame["column 1"].where(frame["column 2"] > 0)
    )


def _toy(input):
    return toy("table" if input == "frame" else input)


def queries(folder, case):
    return programs(folder) if case.input == "program" else _toy_rows(case.input, _toy(case.input).test, QUERY_ROWS)


def newcomers(folder, case):
    """Samples of a family that no model holds."""
    if case.input == "program":
        return programs(folder)[2:]
    return _toy_rows(case.input, _toy(case.input).test, range(51, 57))


def node_graph():
    rng = np.random.default_rng(0)
    edges = graph(2, rng)
    labels = np.arange(edges.shape[0]) % 3
    return (edges, np.eye(3)[labels] + rng.normal(0, 0.1, (len(labels), 3))), labels


def tuning_problem():
    data = toy("table")
    return data.x, data.y


def unpacked(folder, name, scratch):
    path = Path(scratch) / name
    path.write_bytes(zstandard.decompress((folder / f"{name}.zst").read_bytes()))
    return path


def _extracted(name, release):
    from compiled import program

    return next(kinsift.extract(program(name, release)))[1]


def _fitted(case):
    classifier = kinsift.OpenSetClassifier(**case.settings, device="cpu")
    if case.input == "program":
        extra = {name: [_extracted("cedar", 0)] for name in case.extra}
        releases = (0,) if case == CASES["program"] else (0, 1)
        x = [_extracted(name, release) for name in ("alder", "birch") for release in releases]
        return classifier.fit(x, np.repeat(["alder", "birch"], len(releases)), **extra)
    data = _toy(case.input)
    extra = {name: getattr(data, name)[::5] for name in case.extra}
    if case.copies:
        x = np.tile(data.x, (case.copies, 1))
        return classifier.fit(x + np.random.default_rng(0).normal(size=x.shape), np.tile(data.y, case.copies))
    classifier.fit(_toy_rows(case.input, data.x, TRAINING_ROWS), data.y[TRAINING_ROWS], **extra)
    if case.edit:
        classifier.enroll(_toy_rows(case.input, data.test, range(41, 46)), "class4").rename("class0", "renamed")
    return classifier


@patch.multiple(container, _LARGE_BYTES=0, _MOST_GROWTH=10)
@patch.object(neighbours, "MOST_UNMEASURED", 10)
def _amended(classifier, path):
    classifier.save(path)
    model = edits.remove_samples(Model.load(path, in_place=True), ["0"]).after
    edits.enroll(model, Batch.of("program", [_extracted("cedar", 0)]), "ash").after.save(path)
    assert Model.load(path).recognizer.index.changed
    return kinsift.load(path)


def _write(folder, name, scratch):
    """Write one file to `scratch`, and return its answers."""
    if name == "tuning":
        return kinsift.tune(*tuning_problem(), budget=0.01, state=scratch, steps=1, device="cpu").tuning_.tried
    if name == "nodes":
        x, labels = node_graph()
        model = kinsift.NodeClassifier(options=TINY, device="cpu").fit(x, labels)
    else:
        model, x = _fitted(CASES[name]), queries(folder, CASES[name])
    if name in CASES and CASES[name].amend:
        model = _amended(model, scratch)
    else:
        model.save(scratch)
    return [model.predict(x).tolist(), model.novelty_score(x).tolist()]


def add_missing(folder):
    folder.mkdir(exist_ok=True)
    for number, name in enumerate(("alder", "birch", "elm")):
        if not (path := folder / f"{number}.stored").exists():
            path.write_bytes(store.encode(_extracted(name, 2)))
    record = folder / "expected.json"
    answers = json.loads(record.read_text())["answers"] if record.exists() else {}
    for name in (*CASES, "nodes", "tuning"):
        if name not in answers:
            with tempfile.TemporaryDirectory() as scratch:
                answers[name] = _write(folder, name, path := Path(scratch) / "model")
                (folder / f"{name}.zst").write_bytes(zstandard.compress(path.read_bytes(), 19))
            lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(answer)}" for name, answer in answers.items())
            record.write_text(f'{{"answers": {{\n{lines}\n}}}}\n')


if __name__ == "__main__":
    add_missing(FOLDER / f"format-{sys.argv[1]}")
