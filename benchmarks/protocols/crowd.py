"""Score the kinsift command on a crowd: hundreds of families of one sample each, and as many strangers.

python -m benchmarks.protocols.crowd CORPUS -- --views code,imports
Arguments after -- go to `kinsift train`. A family is a Debian source package. The known families' Debian 11 builds
(GCC 10) train, and every family's Debian 13 build (GCC 14, four years later) tests. Families with one `kin` value
share their authors' code, so a name among them is neither right nor wrong.
Missing builds are first fetched into CORPUS through apt-get, with lists of its own. Nothing is installed or run.
"""

from __future__ import annotations

import argparse
import hashlib
import io
import os
import subprocess
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from .executables import renamed
from .manifests import CROWD, Row, read_manifest
from .programs import by_name, kinsift, own_and_train_arguments
from .score import ranking_figures

TRAINED, TESTED = "bullseye", "trixie"


def store(row: Row, suite: str, data: bytes, corpus: Path) -> None:
    """Keep a build without its own name, which would give its family away."""
    names = {"family": row["family"], "archive_member": row["program"], "version": row["package"]}
    seed = hashlib.sha256(f"{row['family']}.{suite}".encode()).hexdigest()
    (corpus / f"{row['family']}.{suite}").write_bytes(renamed(data, names | {"sha256": seed}))


def program_in(package: Path, name: str) -> bytes:
    content = subprocess.run(["dpkg-deb", "--fsys-tarfile", package], check=True, capture_output=True).stdout
    places = tuple(f"{folder}/{name}" for folder in ("bin", "games"))
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        member = tar.extractfile(next(m for m in tar if m.isfile() and m.name.endswith(places)))
        assert member is not None
        return member.read()


def fetch(rows: list[Row], suite: str, corpus: Path) -> None:
    missing = [row for row in rows if not (corpus / f"{row['family']}.{suite}").exists()]
    if not missing:
        return
    corpus.mkdir(parents=True, exist_ok=True)
    mirrors = subprocess.run(
        ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"], capture_output=True, text=True
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "lists/partial").mkdir(parents=True)
        (folder / "sources").write_text(f"deb [arch=amd64 trusted=yes] {mirrors.stdout.split()[0]} {suite} main\n")
        apt = [
            "apt-get",
            "-qq",
            f"-oDir::State::Lists={folder}/lists",
            f"-oDir::Cache={folder}",
            "-oDir::State::Status=/dev/null",
        ]
        apt += [
            f"-oDir::Etc::SourceList={folder}/sources",
            "-oDir::Etc::SourceParts=/none",
            "-oDir::Cache::pkgcache=cache.bin",
        ]
        subprocess.run([*apt, "update"], check=True, capture_output=True)

        def fetch_some(some: list[Row]) -> None:
            subprocess.run(
                [*apt, "download", *(row["package"] for row in some)], check=True, cwd=folder, capture_output=True
            )
            for row in some:
                (package,) = folder.glob(f"{row['package']}_*.deb")
                store(row, suite, program_in(package, row["program"]), corpus)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(fetch_some, (missing[i : i + 50] for i in range(0, len(missing), 50))))


def verdicts(rows: list[Row], corpus: Path, train_args: list[str]) -> pd.DataFrame:
    known = [row for row in rows if row["known"] == "1"]
    fetch(known, TRAINED, corpus)
    fetch(rows, TESTED, corpus)
    with tempfile.TemporaryDirectory(dir=corpus.parent) as folder:
        work = Path(folder)
        (work / "test").mkdir()
        for row in known:
            (work / "train" / row["family"]).mkdir(parents=True)
            os.link(corpus / f"{row['family']}.{TRAINED}", work / "train" / row["family"] / "sample")
        for row in rows:
            os.link(corpus / f"{row['family']}.{TESTED}", work / "test" / row["family"])
        kinsift("train", work / "train", "-o", work / "model", "--seed", 0, *train_args)
        lines = kinsift("classify", work / "model", work / "test", "--format", "jsonl")
    table = pd.DataFrame(rows).set_index("family", drop=False)
    got = by_name([line for line in lines if not line.get("parent")]).loc[table.index]
    table = table.assign(
        unknown=table.known != "1", score=got.score.astype(float), nearest=got.nearest, verdict=got.verdict
    )
    table["right"], table["named"] = table.nearest == table.family, table.verdict == "known"
    return without_forks(table)


def without_forks(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out the files whose nearest family is a fork of their own."""
    kin = table.kin.where(table.kin != "", table.family)
    return table[table.right | (table.nearest.map(kin) != kin)]


def figures(tested: pd.DataFrame) -> dict[str, float]:
    score, right, unknown, named = (tested[name].to_numpy() for name in ("score", "right", "unknown", "named"))
    score = np.nan_to_num(score, nan=np.nanmax(score) + 1)  # a file without a score counts as most novel
    return ranking_figures(score, right, unknown) | {
        "known_named_rightly": (named & right)[~unknown].mean(),
        "known_named_wrongly": (named & ~right)[~unknown].mean(),
        "unknown_named": named[unknown].mean(),
    }


def main() -> None:
    own, train_args = own_and_train_arguments()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--each", type=Path, help="write every file's verdict to this CSV file")
    args = parser.parse_args(own)
    tested = verdicts(read_manifest(CROWD), args.corpus.resolve(), train_args)
    if args.each:
        tested.to_csv(args.each, index=False)
    print(pd.Series(figures(tested)).round(4).to_string())


if __name__ == "__main__":
    main()
