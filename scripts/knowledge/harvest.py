"""Choose packages by the rules in rules.py, and pin them in harvest.csv: python scripts/knowledge/harvest.py WORK"""

from __future__ import annotations

import argparse
import csv
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from debian_index import Entry, Index, index_of
from registries import Package, run
from rules import RULES, WINDOWS_RULE, WINDOWS_USERS, Rule
from sources import CHOSEN, HARVEST, read_rows

ROOT = Path(__file__).parents[2]
TESTED = Path(__file__).with_name("tested.txt")
_MOST_PACKAGES = 4  # of one project, under one rule


def tested_names() -> set[str]:
    """The projects whose programs a protocol tests, or the judge is fitted on."""
    names = {line for line in TESTED.read_text("utf-8").splitlines() if not line.startswith("#")}
    for manifest in [*ROOT.glob("benchmarks/protocols/manifests/*.csv"), *ROOT.glob("scripts/judge/*.csv")]:
        names |= {row[column] for row in read_rows(manifest) for column in ("family", "package") if column in row}
    return set(map(bare, names))


def bare(name: str) -> str:
    """Without what Debian adds to the name of a language's package."""
    name = name.lower().replace("_", "-")
    return re.sub(r"^(python3?|node|libjs|php|haskell)-|^lib(?=.*-(perl|java)$)|-(perl|java)$", "", name)


def projects_of(rule: Rule, index: Index, tested: set[str]) -> Iterator[list[Entry]]:
    """The packages that the rule takes of each project, in the order of the projects' users."""
    projects = defaultdict(list)
    for entry in index.entries.values():
        # A native library is not the program that its project is tested by. In the other parts it may well be.
        may_be_tested = rule.role == "project" or rule.part != "native"
        is_tested = may_be_tested and bool({bare(entry.source), bare(entry.package.name)} & tested)
        if rule.takes(entry, index) and not is_tested:
            projects[entry.source].append(entry)

    def users(*entries: Entry) -> int:
        return len(set().union(*(index.users[entry.package.name] for entry in entries)))

    def rank(source: str) -> tuple[int, int]:
        # Few packages depend on a static library, so it goes by the users of its whole project.
        return -users(*index.by_source[source]) * (rule.is_compiled is None), zlib.crc32(source.encode())

    used = [source for source in projects if users(*projects[source]) >= rule.fewest_users]
    for source in sorted(used, key=rank)[: rule.most_projects]:
        yield sorted(projects[source], key=lambda entry: (-users(entry), entry.package.name))[:_MOST_PACKAGES]


def _row(rule: Rule, project: str, author: str, package: Package) -> dict[str, str]:
    pin = {"version": package.version, "platform": package.platform, "sha256": package.sha256}
    return {"rule": rule.name, "project": project, "author": author, "package": package.name} | pin


def from_conda(work: Path) -> Iterator[dict[str, str]]:
    rule = WINDOWS_RULE
    (platform,) = rule.platforms
    solving = [
        "create",
        "--dry-run",
        "--json",
        "--prefix",
        work / "unmade",
        "-c",
        "conda-forge",
        "--platform",
        platform,
    ]
    records = json.loads(run("env", "CONDA_OVERRIDE_WIN=10", "micromamba", *solving, *WINDOWS_USERS))["actions"]["LINK"]
    taken = [
        each
        for each in sorted(records, key=lambda each: each["name"])
        if each["subdir"] == platform
        and re.fullmatch(rule.packages, each["name"])
        and each["size"] <= rule.largest_package
    ]
    for each in taken[: rule.most_projects]:
        package = Package("conda", each["name"], each["version"], f"{platform}/{each['build']}", each["sha256"])
        yield _row(rule, each["name"], "", package)


def from_debian(work: Path) -> Iterator[dict[str, str]]:
    tested = tested_names()
    taken = {(row["package"], row["platform"]) for row in read_rows(CHOSEN)}
    for rule in RULES.values():
        for platform in rule.platforms:
            entries = (entry for project in projects_of(rule, index_of(platform, work), tested) for entry in project)
            for entry in sorted(entries, key=lambda entry: entry.package.name):
                package = entry.package
                if (package.name, platform) not in taken:
                    taken.add((package.name, platform))
                    yield _row(rule, entry.source, entry.author, package)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    work = parser.parse_args().work.resolve()
    rows = [*from_debian(work), *from_conda(work)]
    with HARVEST.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    print(f"{len(rows):,} packages of {len({row['project'] for row in rows}):,} projects")


if __name__ == "__main__":
    main()
