"""Score the kinsift command across processors: one source, built by Debian for each.

python -m benchmarks.protocols.processors PROCESSORS --seeds 0 1 2 -- --views code
Arguments after -- go to `kinsift train`. Each seed makes a third of the programs unknown, trains on the others' x86-64
builds, and tests on every other processor's. Import names are respelled in each file, since a static build has none.
Missing builds are first fetched into PROCESSORS through apt-get, with lists of its own. Nothing is installed or run.
"""

from __future__ import annotations

import argparse
import io
import os
import random
import re
import string
import subprocess
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from .executables import figures
from .manifests import PROCESSORS, Row, read_manifest
from .programs import by_name, kinsift, own_and_train_arguments

TRAINED, TESTED = "amd64", ("i386", "armhf", "arm64", "mipsel", "ppc64el")


def respell_imports(path: Path) -> None:
    sections = subprocess.run(["readelf", "-SW", path], check=True, capture_output=True, text=True).stdout
    start, size = (int(field, 16) for field in re.findall(r"\.dynstr +STRTAB +\w+ (\w+) (\w+)", sections)[0])
    data, letters = bytearray(path.read_bytes()), string.ascii_letters.encode()
    table = bytes.maketrans(letters, bytes(random.Random(path.name).sample(letters, len(letters))))
    data[start : start + size] = data[start : start + size].translate(table)
    path.write_bytes(data)


def fetch(rows: list[Row], corpus: Path) -> None:
    """Store each build as CORPUS/<package>.<architecture>."""
    missing = [
        (row, arch) for row in rows for arch in (TRAINED, *TESTED) if not (corpus / f"{row['package']}.{arch}").exists()
    ]
    if not missing:
        return
    corpus.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "partial").mkdir()
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={folder}", f"-oDir::Cache={folder}"]
        apt += [f"-oAPT::Architectures::={arch}" for arch in (TRAINED, *TESTED)]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run(
            [*apt, "download", *(f"{row['package']}:{arch}" for row, arch in missing)], check=True, cwd=folder
        )
        for row, arch in missing:
            (package,) = Path(folder).glob(f"{row['package']}_*_{arch}.deb")
            content = subprocess.run(["dpkg-deb", "--fsys-tarfile", package], check=True, capture_output=True).stdout
            with tarfile.open(fileobj=io.BytesIO(content)) as tar:
                member = tar.extractfile(
                    next(m for m in tar if m.isfile() and m.name.endswith(f"bin/{row['program']}"))
                )
                assert member is not None
                (corpus / f"{row['package']}.{arch}").write_bytes(member.read())
            respell_imports(corpus / f"{row['package']}.{arch}")


def verdicts(rows: list[Row], corpus: Path, seed: int, train_args: list[str]) -> pd.DataFrame:
    names = np.random.default_rng(seed).permutation(sorted(row["package"] for row in rows))
    known = names[: round(len(names) * 2 / 3)]
    tested = pd.DataFrame([(name, arch) for name in names for arch in TESTED], columns=["family", "processor"])
    files = tested.family + "." + tested.processor
    with tempfile.TemporaryDirectory(dir=corpus.parent) as folder:
        work = Path(folder)
        for name in known:
            (work / "train" / name).mkdir(parents=True)
            os.link(corpus / f"{name}.{TRAINED}", work / "train" / name / "sample")
        kinsift("train", work / "train", "-o", work / "model", "--seed", 0, *train_args)
        got = by_name(kinsift("classify", work / "model", *(corpus / f for f in files), "--format", "jsonl")).loc[files]
    score = got.score.to_numpy(float)
    return tested.assign(
        unknown=~tested.family.isin(known),
        score=np.nan_to_num(score, nan=np.nanmax(score) + 1),  # a file without a score counts as most novel
        right=got.nearest.to_numpy() == tested.family.to_numpy(),
        named=(got.verdict == "known").to_numpy(),
    )


def measure(rows: list[Row], corpus: Path, seeds: list[int], train_args: list[str]) -> pd.DataFrame:
    """Means over the seeds for each processor, and the mean of those."""
    fetch(rows, corpus)
    parts = (part for seed in seeds for part in verdicts(rows, corpus, seed, train_args).groupby("processor"))
    table = pd.DataFrame([{"processor": name} | figures(part) for name, part in parts]).groupby("processor").mean()
    return pd.concat([table, table.mean().to_frame("mean").T])


def main() -> None:
    own, train_args = own_and_train_arguments()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--manifest", type=Path, default=PROCESSORS)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    args = parser.parse_args(own)
    table = measure(read_manifest(args.manifest), args.corpus.resolve(), args.seeds, train_args)
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
