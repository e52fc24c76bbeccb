"""Losses for your own PyTorch loop: each is a module, called as `loss(embeddings, labels)`."""

from kinsift._util.importing import naming_extras

with naming_extras():
    from kinsift.openset.losses.arcface import ArcFaceLoss
    from kinsift.openset.losses.center import CenterLoss, TripletCenterLoss
    from kinsift.openset.losses.ii import IILoss
    from kinsift.openset.losses.mmf import MaxFLoss, MinFLoss, MMFLoss, WithMMF
    from kinsift.openset.losses.triplet import TripletLoss

__all__ = [
    "ArcFaceLoss",
    "CenterLoss",
    "IILoss",
    "MMFLoss",
    "MaxFLoss",
    "MinFLoss",
    "TripletCenterLoss",
    "TripletLoss",
    "WithMMF",
]
