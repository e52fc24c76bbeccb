"""`kinsift diff` on stripped builds, against their symbols: python -m benchmarks.diff_pairs WORK MODULES

MODULES is the corpus of `benchmarks.protocols.fetch modules`. Each of its Linux modules that has symbols is compared
with its family's next. The other builds are those that scripts/diff keeps for testing, and are fetched into WORK.
It needs llvm-strip and c++filt, and its part `mcrit` needs mcrit==1.9.0.

A function counts from 64 bytes on; scripts/diff/symbols.py has the rules. "every function" is `diff --libraries`.
"own functions" is the default, where a true pair is not asked for if both its functions were set aside as common.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import groupby, pairwise
from pathlib import Path
from statistics import median

from typer.testing import CliRunner

from kinsift.cli.main import app

from .protocols.manifests import MODULES, path_of, read_manifest
from .protocols.timing import timed

sys.path.append(str(Path(__file__).parents[1] / "scripts" / "diff"))
from comparisons import Comparison, comparisons
from symbols import Score, score, symbols_of, true_pairs

RELEASES = "modules, releases"
MEGABYTE, TIMED_PAIRS, REPEATS = 1_000_000, 3, 3
LARGEST_FOR_MCRIT = 400_000  # bytes, stripped
MCRIT_THRESHOLDS = range(50, 101, 5)
symbols = cache(symbols_of)


def neighbouring_releases(corpus: Path) -> Iterator[Comparison]:
    rows = [row for row in read_manifest(MODULES) if row["format"] == "elf64" and symbols(path_of(row, corpus))]
    rows.sort(key=lambda row: (row["family"], int(row["version_rank"])))
    for family, own in groupby(rows, lambda row: row["family"]):
        for old, new in pairwise(own):
            yield Comparison(RELEASES, family, path_of(old, corpus), path_of(new, corpus))


def stripped(path: Path, work: Path) -> Path:
    copy = work / "stripped" / path.name
    if not copy.exists():
        copy.parent.mkdir(exist_ok=True)
        subprocess.run(["llvm-strip", path, "-o", copy], check=True)
    return copy


def diff_lines(old: Path, new: Path, *options: str) -> list[dict]:
    result = CliRunner().invoke(
        app, ["diff", str(old), str(new), "--format", "jsonl", *options], catch_exceptions=False
    )
    return [line for line in map(json.loads, result.stdout.splitlines()) if line["kind"] == "function"]


def pairs_in(lines: list[dict]) -> dict[int, int]:
    return {line["old"]: line["new"] for line in lines if line["change"] in ("same", "changed")}


def measure(comparison: Comparison, work: Path) -> dict[str, Score]:
    files = [stripped(path, work) for path in (comparison.old, comparison.new)]
    old, new = symbols(comparison.old), symbols(comparison.new)
    every, own = diff_lines(*files, "--libraries"), diff_lines(*files)
    old_common, new_common = ({line[side] for line in every} - {line[side] for line in own} for side in ("old", "new"))
    asked = {
        first for first, second in true_pairs(old, new).items() if not (first in old_common and second in new_common)
    }
    return {"every function": score(pairs_in(every), old, new), "own functions": score(pairs_in(own), old, new, asked)}


def show(title: str, scores: list[Score]) -> None:
    total, scored = sum(scores, Score()), [each for each in scores if each.wanted]
    if scored:
        means = (sum(getattr(each, name) for each in scored) / len(scored) for name in ("precision", "recall"))
        print(
            f"{title:42} {len(scored):3} comparisons, {total.wanted:6,} pairs: precision {total.precision:.3f}, recall "
            f"{total.recall:.3f}; mean of comparisons {' and '.join(f'{mean:.3f}' for mean in means)}; "
            f"{total.wrong} wrong, {total.renamed} of them perhaps renamed",
            flush=True,
        )


def accuracy(found: list[Comparison], work: Path, by_project: bool) -> None:
    timed("kinsift", "extract", *{stripped(path, work) for each in found for path in (each.old, each.new)})
    scores = defaultdict(list)
    for comparison in found:
        for listed, result in measure(comparison, work).items():
            scores[f"{comparison.kind}, {listed}"].append(result)
            if by_project:
                scores[f"{comparison.kind}, {listed}: {comparison.project}"].append(result)
    for title in sorted(scores):
        show(title, scores[title])


def speed(found: list[Comparison], work: Path) -> None:
    """Of the whole command, on the comparisons whose files are nearest to a megabyte, one for a project."""
    files = [(each.project, stripped(each.old, work), stripped(each.new, work)) for each in found]
    files.sort(key=lambda each: max(abs(path.stat().st_size - MEGABYTE) for path in each[1:]))
    nearest = [each for place, each in enumerate(files) if each[0] not in {other[0] for other in files[:place]}]
    for project, old, new in nearest[:TIMED_PAIRS]:
        runs = []
        for _ in range(REPEATS):
            start = time.perf_counter()
            seconds, _ = timed("kinsift", "diff", old, new, "--no-cache", "--format", "jsonl")
            runs.append((seconds, time.perf_counter() - start))
        cpu, wall = map(median, zip(*runs, strict=True))
        sizes = " and ".join(f"{path.stat().st_size / MEGABYTE:.2f}" for path in (old, new))
        print(f"{project}, {sizes} MB: {cpu:.2f} CPU seconds, {wall:.2f} s at a load of {os.getloadavg()[0]:.1f}")


def mcrit_matches(old: Path, new: Path) -> list[tuple[float, int, int]]:
    """(score, old address, new address), best first and then in the order of the code."""
    from .protocols.mcrit_baseline import memory_worker

    worker = memory_worker()
    for path in (old, new):
        worker.addBinarySample(path.read_bytes(), None, path.name, None, False, None, None)
    addresses = {each.function_id: each.offset for each in worker._storage.getFunctionsBySampleId(1)}
    functions = worker.getMatchesForSampleVs(0, 1)["matches"]["functions"]
    found = [(match[3], each["offset"], addresses[match[2]]) for each in functions for match in each["matches"]]
    return sorted(found, key=lambda match: (-match[0], *match[1:]))


def one_to_one(matches: list[tuple[float, int, int]], threshold: float) -> dict[int, int]:
    pairs, taken = {}, set()
    for similarity, old, new in matches:
        if similarity >= threshold and old not in pairs and new not in taken:
            pairs[old] = new
            taken.add(new)
    return pairs


def beside_mcrit(found: list[Comparison], work: Path) -> None:
    """On each family's middle comparison. MCRIT gets its best threshold, and its start-up is not timed."""
    import mcrit.Worker  # noqa: F401

    ours, theirs, our_seconds, their_seconds = [], defaultdict(list), 0.0, 0.0
    for _, group in groupby((each for each in found if each.kind == RELEASES), lambda each: each.project):
        own = list(group)
        comparison = own[len(own) // 2]
        files = [stripped(path, work) for path in (comparison.old, comparison.new)]
        if max(path.stat().st_size for path in files) > LARGEST_FOR_MCRIT:
            continue
        truth = symbols(comparison.old), symbols(comparison.new)
        seconds, printed = timed("kinsift", "diff", *files, "--libraries", "--no-cache", "--format", "jsonl")
        lines = [line for line in map(json.loads, printed.splitlines()) if line["kind"] == "function"]
        ours.append(score(pairs_in(lines), *truth))
        start = time.process_time()
        matches = mcrit_matches(*files)
        our_seconds, their_seconds = our_seconds + seconds, their_seconds + time.process_time() - start
        for threshold in MCRIT_THRESHOLDS:
            theirs[threshold].append(score(one_to_one(matches, threshold), *truth))
    best = min(theirs, key=lambda threshold: sum(theirs[threshold], Score()).errors)
    for name, scores, seconds in (("kinsift", ours, our_seconds), (f"MCRIT from {best}", theirs[best], their_seconds)):
        show(f"{name}: {sum(scores, Score()).errors} errors, {seconds:.1f} CPU s", scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--parts", nargs="+", choices=("accuracy", "speed", "mcrit"), default=("accuracy", "speed"))
    parser.add_argument("--by-project", action="store_true")
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    os.environ["KINSIFT_CACHE"] = str(work / "store")
    found = [*neighbouring_releases(arguments.corpus.resolve()), *comparisons("tests", work)]
    if "accuracy" in arguments.parts:
        accuracy(found, work, arguments.by_project)
    if "speed" in arguments.parts:
        speed(found, work)
    if "mcrit" in arguments.parts:
        beside_mcrit(found, work)


if __name__ == "__main__":
    main()
