"""Draw the Debian packages that the judge learns from, by rule, and write them to debian.csv.

    python scripts/judge/choose.py WORK

No source package that a benchmark tests is drawn.
"""

from __future__ import annotations

import csv
import hashlib
import re
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from debian import Archive

HERE = Path(__file__).parent
MANIFESTS = HERE.parents[1] / "benchmarks" / "protocols" / "manifests"
RELEASES = ("bullseye", "bookworm", "trixie")
PROCESSORS = ("i386", "arm64", "armhf", "mipsel")
MOST_PACKAGES_OF_SOURCE = 6  # a larger source is a suite, whose build tools say little of any one package
LIBRARIES = 70
# The programs of the transformed cases, and programs that share their authors with a benchmark's.
ALSO_TESTED = """clirr ditaa jardiff nanook sqlline stegosuite zabbix cpulimit ncompress netcat netcat-openbsd
pwgen redir tldr tldr-hs haskell-tldr gearhead2 a7xpg parsec47 tumiki-fighters torus-trooper titanion mu-cade projectl
val-and-rick tatan ii-esu pyyaml python-msgpack python-psutil python-cffi python-regex ninja-build"""


class Rule(NamedTuple):
    built_with: str  # a regular expression over the source's build dependencies
    named: str  # and one over the package's name
    sizes: tuple[int, int]  # of the package, in kB
    count: int


_PROGRAM = r"(?!lib|python|ruby|php|lua|gir1|r-|node-|fp-)(?!.*-(dev|dbg|doc|data|common|prof)$)"
RULES = {
    "ocaml": Rule(r"\b(dh-ocaml|ocaml(-nox)?)\b", _PROGRAM, (200, 2500), 55),
    "haskell": Rule(r"\bghc\b", _PROGRAM, (200, 2500), 50),
    "pascal": Rule(r"\b(fpc|fp-compiler|lcl|lazarus)", _PROGRAM, (30, 6000), 24),
    "d": Rule(r"\b(ldc|gdc|default-d-compiler|dh-dlang)\b", _PROGRAM, (30, 2500), 10),
    "ada": Rule(r"\bgnat\b", _PROGRAM, (30, 800), 6),
    "nim": Rule(r"\bnim\b", _PROGRAM, (30, 800), 6),
    "go": Rule(r"\bgolang-(go|any)\b", _PROGRAM, (400, 3000), 55),
    "rust": Rule(r"\b(dh-)?cargo\b", _PROGRAM, (100, 1800), 45),
    "cython": Rule(r"\bcython3\b", "python3-", (12, 250), 50),
    "vala": Rule(r"\bvalac\b", _PROGRAM, (20, 200), 20),
    "static": Rule(r"\b(dietlibc-dev|musl-tools)\b", _PROGRAM, (10, 600), 10),
    "dotnet": Rule(r"\b(cli-common-dev|mono-devel)\b", r"(?!.*-(dev|doc)$)", (20, 400), 30),
    "java": Rule(r"\b(default-jdk|javahelper|maven-debian-helper)", r"lib.*-java$", (30, 400), 70),
    "python": Rule("dh-python", "python3-", (15, 80), 60),
    "c": Rule("", _PROGRAM, (8, 350), 620),
}


def tested_names(manifests: list[Path]) -> set[str]:
    names = set(ALSO_TESTED.split())
    for path in manifests:
        with path.open(newline="", encoding="utf-8") as file:
            names |= {
                row.get(column) or "" for row in csv.DictReader(file) for column in ("family", "package", "program")
            }
    return names - {""}


def drawn_order(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()


def platforms_of(name: str, base: str, packages: dict[str, dict]) -> list[str]:
    """The first and last release of every package, the middle one of some, and other processors for some."""
    lot = drawn_order(name)[1]
    releases = [release for release in RELEASES if name in packages[release]]
    if base in ("c", "java", "python") and len(releases) == len(RELEASES) and lot % 4:
        releases.remove("bookworm")
    others = {"c": 2 * (lot % 4 == 0), "ocaml": lot % 2, "pascal": 1, "rust": lot % 2}.get(base, 0)
    processors = [PROCESSORS[(lot // 4 + step) % len(PROCESSORS)] for step in range(others)]
    return [f"{release}/amd64" for release in releases] + [f"bookworm/{processor}" for processor in processors]


def chosen_programs(work: Path, tested: set[str]) -> list[dict[str, str]]:
    packages = {
        each: {r["Package"]: r for r in Archive(f"{each}/amd64", work).records("Packages")} for each in RELEASES
    }
    sources = {record["Package"]: record for record in Archive("bookworm/amd64", work).records("Sources")}
    source_of = {name: record.get("Source", name).split()[0] for name, record in packages["bookworm"].items()}
    taken = tested | {source_of[name] for name in tested if name in source_of}
    rows, counts, linked = [], Counter(), Counter()
    for name in sorted(packages["bookworm"], key=drawn_order):
        record, source = packages["bookworm"][name], sources.get(source_of[name])
        if source is None or source["Package"] in taken or name.removeprefix("python3-") in tested:
            continue
        is_portable = record["Architecture"] == "all"
        bases = [base for base, rule in RULES.items() if re.search(rule.built_with, source.get("Build-Depends", ""))]
        base = next(base for base in bases if base != "python" or is_portable)
        rule = RULES[base]
        is_compiled = base in ("java", "dotnet", "python") or not is_portable
        is_compiled &= base != "c" or "libc6" in record.get("Depends", "")
        fits = rule.sizes[0] <= int(record["Size"]) / 1000 <= rule.sizes[1] and re.match(rule.named, name)
        has_releases = sum(name in each for each in packages.values()) >= (3 if base == "c" else 2)
        is_small_source = source["Binary"].count(",") < MOST_PACKAGES_OF_SOURCE
        if is_compiled and fits and has_releases and is_small_source and counts[base] < rule.count:
            taken.add(source["Package"])
            counts[base] += 1
            platforms = " ".join(platforms_of(name, base, packages))
            rows.append({"base": base, "family": source["Package"], "package": name, "platforms": platforms})
            linked.update(re.findall(r"\blib[\w.+-]+", record.get("Depends", "")) if base == "c" else ())
    return rows + chosen_libraries(linked, packages)


def chosen_libraries(linked: Counter, packages: dict[str, dict]) -> list[dict[str, str]]:
    """Those that the programs link most, which the derived static builds take in."""
    rows = []
    for name in ["musl", *(name for name, _ in linked.most_common())]:
        spellings = {release: name if name in packages[release] else f"{name}t64" for release in RELEASES}
        records = [packages[release].get(spelling) for release, spelling in spellings.items()]
        if all(records) and (name == "libc6" or int(records[0]["Size"]) < 900_000) and len(rows) < 3 * LIBRARIES:
            for release, spelling in spellings.items():
                others = [
                    f"bookworm/{each}" for each in PROCESSORS if release == "bookworm" and name in ("musl", "libc6")
                ]
                platforms = " ".join([f"{release}/amd64", *others])
                rows.append({"base": "library", "family": name, "package": spelling, "platforms": platforms})
    return rows


def main() -> None:
    tested = tested_names(list(MANIFESTS.glob("*.csv")))
    rows = sorted(chosen_programs(Path(sys.argv[1]), tested), key=lambda row: list(row.values()))
    with (HERE / "debian.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main()
