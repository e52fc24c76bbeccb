"""Rebuild the built-in knowledge of common code: python scripts/knowledge/build.py WORK [--parts native ...]

It needs Debian's apt-get, micromamba, pip, npm, make, the compilers that uclibc.py names with their kernel headers,
MinGW-w64, and the `test` extra. WORK keeps what was fetched and read, so a second run does only what is new.
"""

from __future__ import annotations

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from assembly import assemble
from registries import fetch_all
from rich.progress import track
from source_tokens import cached_tokens, read_source
from sources import Source, read_sources

from kinsift.kinship.common.knowledge import FOLDER, PARTS


def failure_of(source: Source, work: Path) -> str | None:
    try:
        read_source(source, work)
    except OSError as error:
        return f"{source.package}: {error}"
    return None


def read_all(sources: list[Source], work: Path, jobs: int | None) -> list[str]:
    """Fetch and read the sources that `work` has no tokens of. Gives the reasons for those that failed."""
    unread = [source for source in sources if not cached_tokens(source, work).exists()]
    unfetched = fetch_all((source.package for source in unread), work)
    unread = [source for source in unread if source.package not in unfetched]
    with ProcessPoolExecutor(jobs) as pool:
        failures = list(track(pool.map(partial(failure_of, work=work), unread), "reading", len(unread)))
    return [*(f"{package}: {reason}" for package, reason in unfetched.items()), *filter(None, failures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--output", type=Path, default=FOLDER)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    sources = [source for source in read_sources() if source.part in (None, *arguments.parts)]
    if failures := read_all(sources, work, arguments.jobs):
        sys.exit(
            "\n".join([*failures, "A Debian package that has left its suite needs harvest.py, or pin.py --renew."])
        )
    for name in arguments.parts:
        part, contents = assemble(name, sources, work)
        part.write(arguments.output / name, contents)
        print(name, contents)


if __name__ == "__main__":
    main()
