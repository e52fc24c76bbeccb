"""Encoders for your own PyTorch loop, each built as `Encoder(shape_of_one_sample, dimension)`."""

from kinsift._util.importing import naming_extras

with naming_extras():
    from kinsift.openset.encoders.bump_mlp import BumpMLP
    from kinsift.openset.encoders.cnn import FastCNN, PooledCNN
    from kinsift.openset.encoders.mlp import MLP
    from kinsift.openset.encoders.paper import PaperCNN, PaperMLP
    from kinsift.openset.encoders.resnet import ResNet

__all__ = ["MLP", "BumpMLP", "FastCNN", "PaperCNN", "PaperMLP", "PooledCNN", "ResNet"]
