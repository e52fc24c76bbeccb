"""Kill `kinsift watch` again and again while files arrive, and count what is lost or doubled.

python -m benchmarks.watch_kills PROGRAM... [--kills 50]
"""

from __future__ import annotations

import argparse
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
FILES_PER_KILL = 3
LONGEST_DELAY = 1.5  # seconds after it begins to watch, which covers the work on those files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", type=Path, help="small programs, whose copies are the arrivals")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--delay", type=float, default=LONGEST_DELAY)
    options, chance = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        model, folder, log = (Path(scratch, name) for name in ("model", "incoming", "verdicts.jsonl"))
        folder.mkdir()
        subprocess.run([*KINSIFT, "new", model], check=True)
        watch = [*KINSIFT, "watch", model, folder, "--settle", "0", "--jobs", "1", "--format", "jsonl"]
        runs_with_lines = 0
        with log.open("ab") as output:
            for kill in range(options.kills):
                for number in range(kill * FILES_PER_KILL, (kill + 1) * FILES_PER_KILL):
                    content = chance.choice(options.programs).read_bytes()
                    (folder / str(number)).write_bytes(content + str(number).encode())
                size = log.stat().st_size
                with subprocess.Popen(watch, stdout=output, stderr=subprocess.PIPE) as watcher:
                    next(line for line in watcher.stderr if line.startswith(b"Watching"))
                    time.sleep(chance.uniform(0, options.delay))
                    watcher.kill()
                runs_with_lines += log.stat().st_size > size
            subprocess.run([*watch, "--once"], stdout=output, check=True)
        printed = Counter(json.loads(line)["id"] for line in log.read_text().splitlines())
        with closing(sqlite3.connect(f"{model}.collection.db")) as database:
            remembered = Counter(name for (name,) in database.execute("SELECT name FROM sightings"))
        files = list(map(str, folder.iterdir()))
    print(f"{len(files)} files, {options.kills} kills; {runs_with_lines} of the killed runs had printed lines")
    for title, counts in (("printed", printed), ("remembered", remembered)):
        lost, doubled = sum(not counts[file] for file in files), sum(counts[file] > 1 for file in files)
        print(f"{title}: {lost} lost, {doubled} doubled")


if __name__ == "__main__":
    main()
