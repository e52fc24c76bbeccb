"""Kill `kinsift watch` again and again while files arrive, and count what is lost or doubled.

python -m benchmarks.watch_kills PROGRAM... [--kills 50]
"""

from __future__ import annotations

import argparse
import itertools
import json
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

KINSIFT = [sys.executable, "-m", "kinsift"]
FILES_PER_KILL = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", type=Path, help="small programs, whose copies are the arrivals")
    parser.add_argument("--kills", type=int, default=50)
    options, chance = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        model, folder, log = (Path(scratch, name) for name in ("model", "incoming", "verdicts.jsonl"))
        folder.mkdir()
        subprocess.run([*KINSIFT, "new", model], check=True)
        watch = [*KINSIFT, "watch", model, folder, "--settle", "0", "--jobs", "1", "--format", "jsonl"]
        numbers, finished = itertools.count(), 0

        def arrive() -> bytes:
            """Gives what its line will hold."""
            file = folder / str(next(numbers))
            file.write_bytes(chance.choice(options.programs).read_bytes() + file.name.encode())
            return json.dumps(str(file)).encode()

        def seconds_until_printed(id: bytes) -> float:
            start = time.monotonic()
            while id not in log.read_bytes():
                time.sleep(0.01)
            return time.monotonic() - start

        with log.open("ab") as output:
            for _ in range(options.kills):
                with subprocess.Popen(watch, stdout=output, stderr=subprocess.DEVNULL) as watcher:
                    seconds_until_printed(arrive())  # its start, and what the last run left
                    usual_seconds = seconds_until_printed(arrive())
                    ids = [arrive() for _ in range(FILES_PER_KILL)]
                    time.sleep(chance.uniform(0, 2 * usual_seconds))
                    watcher.kill()
                finished += all(id in log.read_bytes() for id in ids)
            subprocess.run([*watch, "--once"], stdout=output, check=True)
        printed = Counter(json.loads(line)["id"] for line in log.read_text().splitlines())
        with closing(sqlite3.connect(f"{model}.collection.db")) as database:
            remembered = Counter(name for (name,) in database.execute("SELECT name FROM sightings"))
        files = list(map(str, folder.iterdir()))
    early = options.kills - finished
    print(f"{len(files)} files, {options.kills} kills, of which {early} came before the last files were printed")
    for title, counts in (("printed", printed), ("remembered", remembered)):
        lost, doubled = sum(not counts[file] for file in files), sum(counts[file] > 1 for file in files)
        print(f"{title}: {lost} lost, {doubled} doubled")


if __name__ == "__main__":
    main()
