"""Random collections of Gaussian families, with duplicates and near-duplicates, and fresh samples to test them on."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Collection:
    x: np.ndarray
    y: np.ndarray
    originals: np.ndarray  # how many independent samples each family has
    centres: np.ndarray
    spreads: np.ndarray
    separation: float
    rng: np.random.Generator

    def members(self, families):
        noise = self.rng.normal(size=(len(families), self.centres.shape[1]))
        return self.centres[families] + self.spreads[families, None] * noise

    def fresh(self, count):
        """Of the families that can be tested, in proportion to their sizes."""
        shares = self.originals * (self.originals > 1)
        return self.members(self.rng.choice(len(shares), count, p=shares / shares.sum()))

    def strangers(self, count):
        """Each of a family of its own."""
        centres, spreads = _families(count, self.centres.shape[1], self.separation, self.rng)
        return centres + spreads[:, None] * self.rng.normal(size=centres.shape)


def _families(count, width, separation, rng):
    return rng.normal(0, separation, (count, width)), np.exp(rng.normal(0, 0.2, count))


def _log_uniform(low, high, rng, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def collection(seed, most_rows=30_000):
    """1 to 200 families of 1 to 20,000 rows. The largest are cut down to about `most_rows` in all."""
    rng = np.random.default_rng(seed)
    families, width = int(_log_uniform(1, 201, rng)), int(_log_uniform(4, 48, rng))
    separation = _log_uniform(1, 5, rng)
    sizes = _log_uniform(1, _log_uniform(4, 60_000, rng), rng, families).astype(int).clip(1, 20_000)
    while sizes.sum() > most_rows:
        sizes[sizes.argmax()] //= 2
    copies = rng.choice([1, 3, 6])
    originals = np.maximum(sizes // copies, 1)
    made = Collection(None, None, originals, *_families(families, width, separation, rng), separation, rng)
    labels = np.repeat(np.arange(families), originals)
    picks = np.repeat(np.arange(len(labels)), rng.integers(1, 2 * copies, len(labels)))
    jitter = _log_uniform(1e-4, 3e-2, rng) * (rng.random((len(picks), 1)) < 0.7)  # the rest are exact
    made.x = made.members(labels)[picks] + jitter * rng.normal(size=(len(picks), width))
    made.y = labels[picks]
    return made
