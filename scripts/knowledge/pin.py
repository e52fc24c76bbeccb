"""Fill in the checksums that a manifest lacks: python scripts/knowledge/pin.py WORK MANIFEST...

A Debian suite keeps only its latest revision of a package. A Debian row without a checksum takes that revision, and
with --renew every Debian row does.
"""

from __future__ import annotations

import argparse
import csv
import sys
from pathlib import Path

from debian_index import index_of
from registries import Package, checksum_of, fetch_all


def pin(manifest: Path, work: Path, renew: bool) -> bool:
    """Whether every row is pinned now."""
    with manifest.open(newline="", encoding="utf-8") as file:
        rows = [{"sha256": ""} | row for row in csv.DictReader(file)]
    for row in rows:
        if row["registry"] == "debian" and (renew or not row["sha256"]):
            entry = index_of(row["platform"], work).entries.get(row["package"])
            row |= {"version": entry.package.version, "sha256": entry.package.sha256} if entry else {"sha256": ""}

    unpinned = [row for row in rows if not row["sha256"]]
    failures = fetch_all(map(Package.of, unpinned), work)
    for row in unpinned:
        if (package := Package.of(row)) in failures:
            print(f"{package}: {failures[package]}", file=sys.stderr)
        else:
            row["sha256"] = checksum_of(package.archive(work))

    columns = [*(name for name in rows[0] if name != "sha256"), "sha256"]
    with manifest.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return not failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("manifests", nargs="+", type=Path)
    parser.add_argument("--renew", action="store_true")
    arguments = parser.parse_args()
    pinned = [pin(manifest, arguments.work.resolve(), arguments.renew) for manifest in arguments.manifests]
    sys.exit(not all(pinned))


if __name__ == "__main__":
    main()
