"""Time kinsift's ii loss and detectors beside pytorch-ood's, in turns, on random data, in CPU time.

OMP_NUM_THREADS=1 python benchmarks/pytorch_ood_speed.py
"""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

import torch

from kinsift.detectors import KNearest, Mahalanobis, OpenMax
from kinsift.losses import IILoss

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from pytorch_ood_peer import import_peer

peer = import_peer()


def race(title, theirs, ours, repeats):
    best = [float("inf")] * 2
    for _ in range(repeats):
        for side, work in enumerate([theirs, ours]):
            started = time.process_time()
            work()
            best[side] = min(best[side], time.process_time() - started)
    print(f"| {title} | {best[0] * 1e3:.2f} | {best[1] * 1e3:.2f} | {best[0] / best[1]:.1f} |", flush=True)


def clusters(samples, classes, dimension):
    labels = torch.arange(samples) % classes
    return 4 * torch.eye(classes, dimension)[labels] + torch.randn(samples, dimension), labels


def descend(loss, embeddings, labels):
    embeddings.grad = None
    loss(embeddings, labels).backward()


def peer_features(detector, values, labels, queries):
    return detector.fit_features(values, labels).predict_features(queries)


def peer_logits(detector, values, labels, queries):
    return detector.fit_logits(values, labels).predict_logits(queries)


def our_scores(detector, values, labels, queries):
    return detector.fit(values, labels).novelty_score(queries)


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    torch.manual_seed(0)
    print("| Task | pytorch-ood, ms | kinsift, ms | Ratio |\n|---|---|---|---|")
    for classes, dimension in [(6, 6), (6, 128), (100, 6), (100, 128)]:
        embeddings, labels = clusters(256, classes, dimension)
        losses = peer.loss.IILoss(classes, dimension), IILoss()
        sides = (partial(descend, loss, embeddings.requires_grad_(), labels) for loss in losses)
        race(f"ii, {classes} classes, {dimension} dimensions", *sides, 100)
    for samples, classes in [(2000, 6), (20_000, 6), (20_000, 100)]:
        size = f"{samples} samples, {classes} classes"
        embedded = *clusters(samples, classes, 128), clusters(samples // 10, classes, 128)[0]
        logits = *clusters(samples, classes, classes), clusters(samples // 10, classes, classes)[0]
        pairs = [
            (f"k-nearest, k = {k}", peer_features, peer.detector.KNN(None, k), KNearest(k=k, normalize=True), embedded)
            for k in ([1, 50] if classes == 6 else [])
        ]
        pairs.append(("Mahalanobis", peer_features, peer.detector.Mahalanobis(None), Mahalanobis(), embedded))
        pairs.append(
            ("OpenMax", peer_logits, peer.detector.OpenMax(None, 20, 3), OpenMax(distance="euclidean"), logits)
        )
        for name, call, theirs, ours, data in pairs:
            quick = name == "Mahalanobis" or samples <= 2000
            race(
                f"{name}, {size}",
                partial(call, theirs, *data),
                partial(our_scores, ours, *data),
                1 if name == "OpenMax" else 10 if quick else 3,
            )


if __name__ == "__main__":
    main()
