import itertools
import math

import pytest
import torch

from kinsift.losses import (
    ArcFaceLoss,
    CenterLoss,
    IILoss,
    MaxFLoss,
    MinFLoss,
    MMFLoss,
    TripletCenterLoss,
    TripletLoss,
    WithMMF,
)
from kinsift.openset.losses.registry import parse_loss

# Class means: 3 -> (2, -1), 7 -> (-3, 0.5), 9 -> (0.25, 1.5).
WORKED = torch.tensor([[1.0, -1], [3, -1], [-3, 0.5], [0.25, 1.5]]), torch.tensor([3, 3, 7, 9])


def random_batch(seed, size=14, classes=4):
    generator = torch.Generator().manual_seed(seed)
    embeddings = torch.randn(size, 3, dtype=torch.float64, generator=generator).requires_grad_()
    return embeddings, torch.randint(classes, (size,), generator=generator)


def every_loss():
    torch.manual_seed(0)
    plain = [IILoss(), *(TripletLoss(mining=mining) for mining in ("semi-hard", "hard", "all"))]
    plain += [kind(10, 3) for kind in (CenterLoss, TripletCenterLoss, ArcFaceLoss)]
    return [*plain, *map(WithMMF, plain), MMFLoss(), MaxFLoss(), MinFLoss(), MMFLoss("mean"), MMFLoss(signed=True)]


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (MinFLoss(), 1),
        (MaxFLoss(), -1.5),
        (MMFLoss(), -0.5),
        (MMFLoss("mean"), (1 + 0.5 + 0.25) / 3 - (2 + 3 + 1.5) / 3),
        (MaxFLoss(signed=True), -0.5 + 0.25),
        (IILoss(), 2 / 4 - (1.75**2 + 2.5**2)),
        (WithMMF(IILoss(), 0.4), 2 / 4 - (1.75**2 + 2.5**2) - 0.2),
    ],
)
def test_worked_values(loss, expected):
    assert loss(*WORKED).item() == pytest.approx(expected)


def test_center_losses_worked_values():
    embeddings, labels = torch.tensor([[1.0, 0], [0, 2]]), torch.tensor([0, 1])
    center, triplet_center = CenterLoss(2, 2), TripletCenterLoss(2, 2, margin=1)
    center.centers.data = triplet_center.centers.data = torch.tensor([[0.0, 0], [1, 1]])
    assert center(embeddings, labels).item() == pytest.approx((0.5 + 1) / 2)
    assert triplet_center(embeddings, labels).item() == pytest.approx((1 + 0) / 2)


def test_arcface_widens_the_true_angle():
    loss = ArcFaceLoss(2, 2, margin=0.5, scale=4)
    loss.directions.data = torch.tensor([[2.0, 0], [0, 3]])
    value = loss(5 * torch.tensor([[math.cos(0.6), math.sin(0.6)]]), torch.tensor([0]))
    assert value.item() == pytest.approx(math.log1p(math.exp(4 * math.sin(0.6) - 4 * math.cos(1.1))), rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_triplet_mining_matches_plain_loops(seed):
    z, y = random_batch(seed)
    d = (z[:, None] - z).square().sum(2).tolist()
    terms = {"semi-hard": [], "hard": [], "all": []}
    for anchor in range(len(y)):
        positives = [d[anchor][n] for n in range(len(y)) if y[n] == y[anchor] and n != anchor]
        negatives = [d[anchor][n] for n in range(len(y)) if y[n] != y[anchor]]
        terms["semi-hard"] += [p - min((n for n in negatives if n > p), default=max(negatives)) for p in positives]
        terms["hard"] += [max(positives) - min(negatives)] if positives else []
        terms["all"] += [p - n for p, n in itertools.product(positives, negatives) if p - n + 1 > 0]
    for mining, values in terms.items():
        expected = sum(max(value + 1, 0) for value in values) / len(values)
        assert TripletLoss(1, mining)(z, y).item() == pytest.approx(expected)


@pytest.mark.parametrize("loss", every_loss(), ids=lambda loss: type(loss).__name__)
def test_gradients_match_finite_differences(loss):
    z, y = random_batch(1, size=8, classes=3)
    assert torch.autograd.gradcheck(lambda z: loss.double()(z, y), z)


@pytest.mark.parametrize("labels", [[4, 4, 4, 4], [0, 1, 2, 3], [9, 2, 9, 2], [5]], ids=str)
@pytest.mark.parametrize("spread", [1, 0])
def test_awkward_batches_stay_finite(labels, spread):
    for loss in every_loss():
        embeddings = (spread * torch.randn(len(labels), 3)).requires_grad_()
        value = loss(embeddings, torch.tensor(labels))
        value.backward()
        assert value.shape == ()
        assert all(each.isfinite().all() for each in [value, embeddings.grad, *(p.grad for p in loss.parameters())])


def test_mixed_precision():
    for loss in every_loss():
        embeddings = torch.randn(12, 3).requires_grad_()
        with torch.autocast("cpu", torch.bfloat16):
            value = loss(embeddings @ torch.eye(3), torch.arange(12) % 3)
        value.backward()
        assert embeddings.grad.isfinite().all()


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="N x D embeddings and N labels"):
        IILoss()(torch.zeros(4, 2), torch.zeros(3))
    with pytest.raises(ValueError, match="no loss 'ii\\+nope'"):
        parse_loss("ii+nope")


@pytest.mark.parametrize("classes", [6, 100])
def test_ii_and_its_gradient_agree_with_pytorch_ood(peer, classes):
    z, y = torch.randn(400, 6, generator=torch.Generator().manual_seed(0)).requires_grad_(), torch.arange(400) % classes
    ours, theirs = IILoss()(z, y), peer.loss.IILoss(classes, 6)(z, y)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, z), torch.autograd.grad(theirs, z))


def test_center_agrees_with_pytorch_ood_up_to_scale(peer):
    z, y = torch.randn(40, 3), torch.arange(40) % 5
    ours, theirs = CenterLoss(5, 3), peer.loss.CenterLoss(5, 3)
    ours.centers.data = theirs.centers.params.data
    torch.testing.assert_close(ours(z, y) * 2 / 5, theirs(theirs.distance(z), y))
