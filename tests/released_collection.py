"""Tiny collections of each released format, made with the first released models, and what they held.

`python tests/released_collection.py` writes those of the installed format. A released one must never be remade.
The ledgers beside them are what kinsift 0.1.0 wrote for `discover(unseen(name), ledger=...)`.
"""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import zstandard
from compiled import program
from released_models import FOLDER, unpacked
from toy_samples import toy

import kinsift

MODELS = ("program", "table")


def released_model(name, scratch):
    return kinsift.load(unpacked(FOLDER / "format-1", name, scratch))


def unseen(name):
    """Two families that the model lacks, one after the other."""
    if name == "program":
        return [program(family, release) for family in ("elm", "fir") for release in range(3)]
    return toy("table").test[40:]


if __name__ == "__main__":
    from kinsift.analysis.collection.database import FORMAT_VERSION

    (folder := FOLDER / f"collection-{FORMAT_VERSION}").mkdir(exist_ok=True)
    held = {}
    for name in MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            samples = unseen(name)
            if name == "program":  # under names that tell nothing of this machine
                samples = [
                    Path(shutil.copy(path, Path(scratch) / f"{row}.bin")).name for row, path in enumerate(samples)
                ]
            with contextlib.chdir(scratch):
                found = released_model(name, scratch).discover(samples[:-1], collection="collection")
                (folder / f"{name}.zst").write_bytes(zstandard.compress(Path("collection").read_bytes(), 19))
            held[name] = found.membership
    (folder / "expected.json").write_text(json.dumps(held) + "\n")
