"""Cluster ids that outlive a run."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from kinsift._util.atomic import replacing
from kinsift.errors import SettingError
from kinsift.model.file.container import locked

FORMAT_VERSION = 1

# From a sample's content hash to the id of the cluster that it was last in.
Ledger: TypeAlias = dict[str, str]


def name_clusters(clusters: Sequence[Sequence[str]], ledger: Ledger) -> list[str]:
    """Each old id goes to the cluster that holds most of its members. Other clusters are named by their content."""
    claims = sorted(
        (-count, old, min(members), number)
        for number, members in enumerate(clusters)
        for old, count in Counter(ledger[member] for member in set(members) if member in ledger).items()
    )
    ids: dict[int, str] = {}
    claimed = set()
    for _, old, _, number in claims:
        if number not in ids and old not in claimed:
            ids[number] = old
            claimed.add(old)
    taken = set(ledger.values())
    for number, members in enumerate(clusters):
        seed = min(members)
        while number not in ids:
            seed = hashlib.sha256(seed.encode()).hexdigest()
            if (name := f"c-{seed[:8]}") not in taken:
                ids[number] = name
                taken.add(name)
        ledger.update(dict.fromkeys(members, ids[number]))
    return [ids[number] for number in range(len(clusters))]


@contextmanager
def kept_in(path: Path) -> Iterator[Ledger]:
    """The ledger in a file, written back if it changes."""
    with locked(path):
        before = _read(path) if path.exists() else {}
        ledger = dict(before)
        yield ledger
        if ledger != before:
            with replacing(path) as partial:
                partial.write_text(json.dumps({"format": FORMAT_VERSION, "clusters": ledger}, sort_keys=True, indent=0))


def _read(path: Path) -> Ledger:
    try:
        content = json.loads(path.read_bytes())
        if content["format"] <= FORMAT_VERSION and all(isinstance(id, str) for id in content["clusters"].values()):
            return content["clusters"]
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise SettingError(f"{path} is not a ledger of cluster ids that this kinsift reads: move it, or give --ledger")
