"""Count the unrelated scripts and text files that a model of scripts and native programs names.

python -m benchmarks.script_strangers ARCHIVE FOLDER... --programs /usr/bin --count 3000

The model learns the known families of the script protocol's ARCHIVE, and programs drawn at random as one family each.
It then judges text files drawn at random from the FOLDERs. A named file is a copy, or a version, if it and the
family's sample share a fifth of the word 3-grams of the smaller one, without comments.
"""

import argparse
import random
import re
import tempfile
from collections import Counter
from pathlib import Path

from .protocols.programs import kinsift
from .protocols.scripts import read_archive

PROGRAMS = 20
LARGEST = 150_000  # bytes
LEAST_COPIED = 0.2
COMMENTS = re.compile(rb"(?ms)^\s*(?:/\*.*?\*/|(?:#|//)[^\n]*)")


def drawn(folders, count, wanted):
    files = sorted(path for folder in folders for path in folder.rglob("*"))
    random.Random(0).shuffle(files)
    found = {}
    for path in files:
        if len(found) == count:
            break
        if path.is_file() and 0 < path.stat().st_size <= LARGEST and wanted(data := path.read_bytes()):
            found.setdefault(data, path)
    return {path: data for data, path in found.items()}


def is_copy(first, second):
    words = (re.findall(rb"\w+", COMMENTS.sub(b"", data)) for data in (first, second))
    ours, theirs = (set(zip(each, each[1:], each[2:], strict=False)) for each in words)
    return len(ours & theirs) >= LEAST_COPIED * min(len(ours), len(theirs))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("archive", type=Path)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--programs", type=Path, default=Path("/usr/bin"))
    parser.add_argument("--count", type=int, default=3000, help="of text files, from each folder")
    arguments = parser.parse_args()
    table = read_archive(arguments.archive)
    known = table[(table.age == "old") & (table.variant == "plain") & ~table.unknown]
    families = {row.family: (name, row.data) for name, row in known.iterrows()}
    programs = drawn([arguments.programs], PROGRAMS, lambda data: data.startswith(b"\x7fELF"))
    families |= {f"program-{path.name}": ("sample", data) for path, data in programs.items()}
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        for family, (file, data) in families.items():
            (work / "train" / family).mkdir(parents=True)
            (work / "train" / family / file).write_bytes(data)
        kinsift("train", work / "train", "-o", work / "model")
        for number, folder in enumerate(arguments.folders):
            files = list(drawn([folder], arguments.count, lambda data: b"\0" not in data).items())
            (tested := work / str(number)).mkdir()
            for place, (path, data) in enumerate(files):
                (tested / f"{place}-{path.name}").write_bytes(data)
            counts = Counter()
            for line in kinsift("classify", work / "model", tested, "--format", "jsonl"):
                path, data = files[int(line["id"].removeprefix(f"{tested}/").partition("-")[0])]
                outcome = line["verdict"]
                if outcome == "known":
                    outcome = "a copy" if is_copy(data, families[line["family"]][1]) else "NAMED"
                    print(f"{outcome}: {path} as {line['family']}, score {line['score']:.2f}")
                counts[outcome] += 1
            print(folder, dict(counts), flush=True)


if __name__ == "__main__":
    main()
