"""Four writers share a collection, and are killed at random moments. Prints what was acknowledged and what is left.

python tests/killed_writers.py FOLDER [KILLS]

It is a program of its own so that its writers can be forks, which start at once.
"""

import json
import os
import random
import signal
import sys
import time
import traceback
from itertools import count
from pathlib import Path

from compiled import FAMILIES, program

import kinsift
from kinsift.analysis.collection.collection import Collection
from kinsift.analysis.collection.database import Database
from kinsift.analysis.discover.discovery import remembered_verdicts
from kinsift.analysis.discover.grouping import group_pending
from kinsift.samples import Batch, Origin

WRITERS = 4
BATCH = 3
LONGEST_LIFE = 0.08  # in seconds, after which the next writer is killed


def write_for_ever(model, programs, folder, writer):
    """As `classify --collection` does, again and again. A verdict that it hands out is acknowledged."""
    collection, chance = Collection(model, Database(folder / "collection")), random.Random(writer)
    log = os.open(folder / "acknowledged", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    for run in count():
        chosen = chance.choices(list(programs), k=BATCH)
        origins = [Origin(family, f"{writer:032x}{run * BATCH + row:032x}") for row, (family, _) in enumerate(chosen)]
        for verdict in remembered_verdicts(collection, [Batch("program", origins, [programs[key] for key in chosen])]):
            os.write(log, f"{verdict.sha256}\n".encode())


def forked(task, *arguments):
    if pid := os.fork():
        return pid
    try:
        task(*arguments)
    finally:
        traceback.print_exc()
        os._exit(1)


def killed(pid):
    """Whether it was still at work."""
    os.kill(pid, signal.SIGKILL)
    return os.WIFSIGNALED(os.waitpid(pid, 0)[1])


def main(folder, kills):
    paths = {(family, release): program(family, release) for family in FAMILIES[:5] for release in range(2)}
    programs = dict(zip(paths, (found for _, found in kinsift.extract(*paths.values())), strict=True))
    known = [key for key in programs if key[0] in FAMILIES[:2]]
    classifier = kinsift.OpenSetClassifier().fit([programs[key] for key in known], [family for family, _ in known])
    classifier.discover(list(programs.values()))  # so that no writer has anything left to import
    model, chance, journal = classifier.model_, random.Random(0), folder / "collection-journal"
    writers = [forked(write_for_ever, model, programs, folder, number) for number in range(WRITERS)]
    at_work = in_transaction = 0
    for kill in range(kills):
        time.sleep(chance.uniform(0, LONGEST_LIFE))
        deadline = time.monotonic() + 1
        while kill % 2 and not journal.exists() and time.monotonic() < deadline:
            time.sleep(0.001)  # every other kill waits for a moment at which the file is being written
        # A fifth of the kills take all four, and so surely the one that writes.
        for place in range(WRITERS) if kill % 5 == 0 else [chance.randrange(WRITERS)]:
            at_work += killed(writers[place])
            in_transaction += journal.exists()
            writers[place] = forked(write_for_ever, model, programs, folder, WRITERS * (kill + 1) + place)
    at_work += sum(map(killed, writers))

    database = Database(folder / "collection")
    group_pending(Collection(model, database))
    acknowledged = set((folder / "acknowledged").read_text().split())
    whole = """SELECT key FROM samples JOIN features ON features.sample = samples.number
        JOIN sightings ON sightings.sample = samples.number"""
    facts = {
        "kills": WRITERS + sum(WRITERS if kill % 5 == 0 else 1 for kill in range(kills)),
        "at work": at_work,
        "during a write": in_transaction,
        "acknowledged": len(acknowledged),
        "lost": len(acknowledged - set(database.column(whole))),
        "half written": len(set(database.column("SELECT key FROM samples")) - set(database.column(whole))),
        "unindexed": database.column("SELECT total(length(indexed) / 8) - (SELECT count(*) FROM tokens) FROM features")[
            0
        ],
        "integrity": database.column("PRAGMA integrity_check"),
        "clusters": database.query("""SELECT DISTINCT name, cluster FROM sightings
            JOIN samples ON samples.number = sample WHERE groupable ORDER BY 1"""),
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 100)
