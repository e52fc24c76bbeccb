"""Tiny stand-ins for the files and variables that the manual's examples take for granted."""

import json
import shutil
import zipfile
from collections import Counter

import numpy as np
import pandas as pd
import torch
from compiled import FAMILIES, lay_out, program
from PIL import Image
from running import kinsift
from toy_samples import draw

from kinsift.demo.fetch import pins

# The demo's projects that the pages name, each played by a compiled family.
CAST = dict(zip(("cffi", "msgpack", "yamlfmt", "committed", "ujson", "task"), FAMILIES, strict=False))
CLASSES, EACH = range(4), 10


def lay_out_files(folder):
    rng = np.random.default_rng(0)
    _demo(folder / "kinsift-demo")
    _programs(folder)
    _tables(folder, rng)
    _traces(folder, rng)
    _graphs(folder, rng)
    _pictures(folder, rng)
    return folder


def variables():
    rng = np.random.default_rng(0)
    (x, y), (background, background_labels) = draw("table", CLASSES, EACH, rng), draw("table", [6, 7], EACH, rng)
    return {
        "X": x,
        "y": y,
        "B": background,
        "b": background_labels,
        "U": draw("table", range(6), EACH, rng)[0],
        "images": draw("image", CLASSES, EACH, rng)[0],
        "labels": torch.arange(len(y)) // EACH,
        "x": torch.tensor(x, dtype=torch.float32),
        "network": torch.nn.Linear(x.shape[1], 6),
        "my_module": torch.nn.Linear(x.shape[1], 6),
        "training_embeddings": x,
        "embeddings": background,
        "logits": x[:, : len(CLASSES)],
        "data": program(FAMILIES[0]).read_bytes(),
    }


def _demo(folder):
    """What `kinsift demo` leaves behind, under the same names."""
    releases = Counter()
    for pin in pins():
        if pin.family in CAST:
            pin.path(folder).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(program(CAST[pin.family], releases[pin.family]), pin.path(folder))
            releases[pin.family] += 1
    kinsift("train", folder / "train", "-o", folder / "model.kinsift")
    kinsift("discover", folder / "model.kinsift", folder / "new")


def _programs(folder):
    for name in ("labelled", "samples"):
        lay_out(folder / name, FAMILIES[:3], range(2))
    shutil.copy(program(FAMILIES[4]), folder / "sample.exe")
    for release, name in enumerate(("old.exe", "new.exe")):
        shutil.copy(program(FAMILIES[0], release), folder / name)
    (folder / "team.yar").write_text("rule yamlfmt { condition: true }")
    with zipfile.ZipFile(folder / "incoming.zip", "w") as archive:
        archive.write(program(FAMILIES[0], 2), "later.exe")
        archive.write(program(FAMILIES[4], 1), "stranger.exe")


def _tables(folder, rng):
    labelled = {"samples": CLASSES, "features": CLASSES, "few": CLASSES, "goodware": [6, 7]}
    for name, classes in (labelled | {"many": range(6), "five_samples": [5]}).items():
        x, y = draw("table", classes, 5 if name == "five_samples" else EACH, rng)
        table = pd.DataFrame(x).add_prefix("feature")
        if name in labelled:
            table["family"] = y
        if name == "features":
            table["date"] = np.resize(pd.date_range("2021-01-01", periods=EACH, freq="2MS"), len(y))
        table.to_csv(folder / f"{name}.csv", index=False)


def _traces(folder, rng):
    for name, each in {"traces": EACH, "few": 4, "many": EACH, "new": 1}.items():
        traces = zip(*draw("sequence", CLASSES, each, rng), strict=True)
        lines = [json.dumps({"family": family, "calls": calls}) for calls, family in traces]
        (folder / f"{name}.jsonl").write_text("\n".join(lines))


def _graphs(folder, rng):
    for number, (graph, family) in enumerate(zip(*draw("graph", CLASSES, 4, rng), strict=True)):
        (folder / "graphs" / family).mkdir(parents=True, exist_ok=True)
        np.savetxt(folder / "graphs" / family / f"{number}.edgelist", np.transpose(graph.nonzero()), "%d")
    x, y = draw("table", CLASSES, EACH, rng)
    ids = np.arange(len(y))
    nodes = pd.DataFrame(x).add_prefix("feature").assign(id=ids, family=np.where(ids % 2, y, ""))
    nodes.to_csv(folder / "nodes.csv", index=False)
    np.savetxt(folder / "edges.txt", np.transpose([ids[:-1], ids[1:]]), "%d")


def _pictures(folder, rng):
    for name in ("pictures", "more"):
        for number, (image, family) in enumerate(zip(*draw("image", CLASSES, 4, rng), strict=True)):
            (folder / name / family).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / name / family / f"{number}.png")
