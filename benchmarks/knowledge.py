"""What the built-in knowledge holds, how often it mistakes a token, and how fast it answers: benchmarks/knowledge.py

The mistakes are counted on random tokens. Beside the lookup stands a binary search among as many sorted 32-bit keys.
"""

import json
import time

import numpy as np
import pandas as pd

from kinsift.features.hashing import mix
from kinsift.kinship.common.knowledge import FOLDER, built_in

BATCH = 4000  # about a channel of an ordinary program


def nanoseconds_a_token(look_up, batches):
    start = time.process_time()
    for batch in batches:
        look_up(batch)
    return (time.process_time() - start) / batches.size * 1e9


def searched(keys, tokens):
    asked = (mix(tokens) >> np.uint64(32)).astype(np.uint32)
    return keys.searchsorted(asked[np.argsort(asked)])


def main():
    rng, rows = np.random.default_rng(0), {}
    batches = rng.integers(1 << 62, size=(500, BATCH))
    for name, part in built_in().parts.items():
        contents = json.loads((FOLDER / name / "about.json").read_text())["contents"]
        keys = np.sort(rng.integers(1 << 32, size=contents["tokens"], dtype=np.uint32))
        rows[name] = contents | {
            "MB": sum(file.stat().st_size for file in (FOLDER / name).iterdir()) / 1e6,
            "mistaken of a million": np.mean(part.components_of(batches.ravel()) > 0) * 1e6,
            "ns": nanoseconds_a_token(part.components_of, batches),
            "ns of a search": nanoseconds_a_token(lambda batch, keys=keys: searched(keys, batch), batches),
        }
    print(pd.DataFrame(rows).T.round(1).to_string())


if __name__ == "__main__":
    main()
